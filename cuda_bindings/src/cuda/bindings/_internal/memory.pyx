# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of addresses, buffers and strings to C pointers, and the scratch memory that backs them during a call."""

import os
import sys

from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_CheckBuffer,
    PyObject_GetBuffer,
)
from cpython.exc cimport PyErr_Clear
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.string cimport memcpy, memset, strlen

from cuda.bindings._internal.cpython cimport has_int_slot
from cuda.bindings._internal.numbers cimport to_integer

from cuda.bindings._internal.utils import ArgumentError

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* length)

cdef enum:
    MAX_TEXT_SIZE = 1 << 30
    MAX_CACHED_TEXT_LENGTH = 1024  # Longer strings are encoded, because PyUnicode_AsUTF8AndSize caches a copy.


cdef class HeapBlock:
    """Zero-initialized heap memory that is freed with this object."""

    def __dealloc__(self):
        PyMem_Free(self.bytes)


cdef HeapBlock new_heap_block(size_t size):
    cdef HeapBlock block = HeapBlock.__new__(HeapBlock)
    block.bytes = <char*>PyMem_Calloc(size, 1)
    if block.bytes == NULL:
        raise MemoryError(f"cannot allocate {size} bytes for arguments")
    return block


cdef class BufferExport:
    """Holds a buffer export, which prevents the exporter from being resized or freed."""

    cdef Py_buffer view

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef void* allocate_zeroed_array(Scratch* scratch, size_t count, size_t size) except? NULL:
    """Return a zeroed array of `count` elements of `size` bytes, or NULL if `count` is 0."""
    if count == 0:
        return NULL
    if (count | size) >> 31 and count > (<size_t>-1 >> 1) // size:
        raise OverflowError(f"an array cannot have {<Py_ssize_t>count} elements")
    if count * size > scratch.free_bytes:
        return allocate_heap_block(scratch, count * size)
    return memset(allocate_scratch(scratch, count * size), 0, count * size)


cdef void* allocate_heap_block(Scratch* scratch, size_t size) except NULL:
    cdef HeapBlock block = new_heap_block(size)
    retain_object(scratch, block)
    return block.bytes


cdef int retain_object(Scratch* scratch, object value) except -1:
    if scratch.retained_objects == NULL:
        retained_objects = [value]
        Py_INCREF(retained_objects)
        scratch.retained_objects = <PyObject*>retained_objects
    else:
        (<list>scratch.retained_objects).append(value)
    return 0


cdef void release_scratch(Scratch* scratch) noexcept:
    cdef int slot
    if not is_persistent(scratch):
        for slot in range(scratch.free_buffer_slots, INLINE_BUFFER_COUNT):
            PyBuffer_Release(&scratch.buffers[slot])
    Py_XDECREF(scratch.retained_objects)


cdef Py_buffer* acquire_buffer(object value, int flags, Scratch* scratch) except NULL:
    """Acquire the buffer of `value` until `scratch` ends."""
    cdef BufferExport export
    if scratch.free_buffer_slots > 0:
        PyObject_GetBuffer(value, &scratch.buffers[scratch.free_buffer_slots - 1], flags)
        scratch.free_buffer_slots -= 1
        return &scratch.buffers[scratch.free_buffer_slots]
    export = BufferExport.__new__(BufferExport)
    PyObject_GetBuffer(value, &export.view, flags)
    retain_object(scratch, export)
    return &export.view


cdef void* to_address_slow(
    object value, size_t size, bint written, Scratch* scratch, const char* argument_label
) except? NULL:
    cdef Py_buffer* view
    if value is None:
        return NULL
    if not PyObject_CheckBuffer(value):
        if not has_int_slot(value):
            raise_buffer_type_error(value, "an address, a contiguous buffer or None", argument_label)
        return <void*>to_integer(value, 8, False, argument_label)
    view = acquire_buffer(value, PyBUF_STRIDES, scratch)
    if view.ndim == 0:
        if is_instance_of_loaded_class(value, "numbers", "Integral"):
            return <void*>to_integer(value, 8, False, argument_label)
        if is_instance_of_loaded_class(value, "ctypes", "c_void_p"):
            return (<void**>view.buf)[0]
        if is_instance_of_loaded_class(value, "ctypes", "_CFuncPtr"):
            return (<void**>view.buf)[0]
    if not (view.ndim == 1 and view.strides and view.strides[0] == view.itemsize or PyBuffer_IsContiguous(view, b"A")):
        raise ValueError(f"{argument_label.decode()} must be contiguous. Pass a contiguous copy.")
    if <size_t>view.len < size:
        raise ValueError(f"{argument_label.decode()} has {view.len} bytes, but the call needs {size}")
    # NVIDIA's API uses `bytes` as an output buffer, as in `nvrtcGetPTX(program, b" " * size)`.
    if written and view.readonly and not isinstance(value, bytes):
        raise_read_only_error(argument_label)
    if written and size and is_interned_bytes(value):
        raise ValueError(
            f"{argument_label.decode()} is a one-byte bytes object, which the interpreter shares. Pass a bytearray."
        )
    return view.buf


cdef bint is_instance_of_loaded_class(object value, str module, str name) except -1:
    """Return whether `value` is an instance of `module.name`, without importing `module`."""
    loaded_module = sys.modules.get(module)
    return loaded_module is not None and isinstance(value, getattr(loaded_module, name))


cdef inline bint is_interned_bytes(object value) except -1:
    return type(value) is bytes and len(<bytes>value) <= 1


cdef void* to_output_buffer(object value, size_t size, Scratch* scratch, const char* argument_label) except? NULL:
    # An empty string output is one NUL, which must not be written to a bytes object that the interpreter shares.
    if size <= 1 and is_interned_bytes(value):
        return allocate_scratch(scratch, 1)
    return to_address(value, size, True, scratch, argument_label)


cdef void* to_writable_buffer(object value, size_t size, Scratch* scratch, const char* argument_label) except? NULL:
    if isinstance(value, bytes):
        raise_read_only_error(argument_label)
    return to_address(value, size, True, scratch, argument_label)


cdef int raise_buffer_type_error(object value, str expected, const char* argument_label) except -1:
    raise ArgumentError(f"{argument_label.decode()} must be {expected}, not {type(value).__name__}")


cdef int raise_read_only_error(const char* argument_label) except -1:
    raise ValueError(f"{argument_label.decode()} is read-only. Pass a writable buffer, such as a bytearray.")


cdef void* to_text(object value, Scratch* scratch, const char* argument_label) except NULL:
    cdef char* text
    cdef Py_ssize_t length = 0
    if type(value) is str and len(<str>value) < MAX_CACHED_TEXT_LENGTH:
        text = <char*>PyUnicode_AsUTF8AndSize(value, &length)
        if text == NULL:
            PyErr_Clear()
        elif strlen(text) == <size_t>length:
            return memcpy(allocate_scratch(scratch, length + 1), text, length + 1)
    if not isinstance(value, bytes):
        if isinstance(value, str):
            value = (<str>value).encode("utf-8", "surrogateescape")
        elif isinstance(value, bytearray):
            value = bytes(value)
        elif isinstance(value, os.PathLike):
            value = os.fsencode(value)
        else:
            raise_buffer_type_error(value, "bytes, str or a path", argument_label)
        retain_object(scratch, value)
    elif is_persistent(scratch):
        retain_object(scratch, value)
    text = <bytes>value
    # Allow trailing NULs and spaces: outputs such as that of cuDeviceGetPCIBusId are passed back as inputs.
    if strlen(text) < <size_t>len(<bytes>value) and value[strlen(text):].strip(b"\0 "):
        raise ValueError(
            f"{argument_label.decode()} has a NUL at byte {strlen(text)}, which would truncate the C string"
        )
    return text


cdef void* allocate_text_buffer(size_t size, Scratch* scratch, const char* argument_label) except NULL:
    if size > MAX_TEXT_SIZE:
        raise ValueError(
            f"{argument_label.decode()} must be 0 to {<size_t>MAX_TEXT_SIZE} bytes long, not {<Py_ssize_t>size}"
        )
    return memset(allocate_scratch(scratch, size + 1), 0, size + 1)


cdef void* allocate_padded_text(size_t size, Scratch* scratch, const char* argument_label) except NULL:
    return memset(allocate_text_buffer(size, scratch, argument_label), b" ", size)

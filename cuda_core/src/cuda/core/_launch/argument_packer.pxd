# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t

from cuda.core._interop.element_type cimport ElementType
from cuda.core._runtime.stream_state cimport StreamState

cdef struct ParameterConverter:
    int offset
    int float_size  # the size of the float type that a Python float is stored as directly, or 0
    int64_t min_int  # a Python int from min_int to max_int is stored directly
    int64_t max_int
    PyObject* copied_type  # the ScalarTypeInfo of the last argument that was copied bitwise
    PyObject* adapter  # the ArrayAdapter of the last array argument
    bint accepts_address  # a Buffer is passed as its address
    bint accepts_array  # so is an array: the parameter is not known to be a number
    bint is_record  # the parameter is a struct or a vector, so it accepts a buffer of its size
    bint is_written  # the pointer is not const
    bint has_stores  # the kernel can store through the pointer
    bint rejects_immutable  # `has_stores`, or `is_written` if the kernel has no PTX to analyze
    ElementType element
    ElementType pointee

cdef class ArgumentPacker:
    cdef readonly object signature
    cdef ParameterConverter* converters
    cdef set checked_records  # of (parameter index, class, dtype or None) whose fields match
    cdef Py_ssize_t count
    cdef size_t size

# The arguments of one launch. It owns its references from pack_arguments() until release_packed_arguments().
cdef struct PackedArguments:
    void** pointers
    PyObject** allocations
    Py_ssize_t allocation_count
    PyObject* external_arrays  # null, or an ExternalArrayArguments
    bint requires_ordering  # whether any of `allocations` requires stream ordering
    void* heap_storage  # null, or the heap block that is used if inline_storage is too small
    long double inline_storage[800]  # 512 scalars, aligned to 16

cdef int pack_arguments(
    ArgumentPacker packer, PyObject** values, Py_ssize_t count, StreamState stream, PackedArguments* packed
) except -1


cdef inline void release_packed_arguments(PackedArguments* packed) noexcept:
    cdef Py_ssize_t index
    for index in range(packed.allocation_count):
        Py_XDECREF(packed.allocations[index])
    Py_XDECREF(packed.external_arrays)
    if packed.heap_storage != NULL:
        PyMem_Free(packed.heap_storage)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stream-ordered host functions (cuLaunchHostFunc) and the built-in host copy function."""

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy, memmove

from cuda.core._base.cpython cimport Py_IsFinalizing
from cuda.core._memory.buffer cimport Buffer, get_allocation, to_byte_count
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport announce_launch, enqueue_release
from cuda.core._runtime.process cimport check_status, enter_host_callback, exit_host_callback
from cuda.core._runtime.stream_state cimport StreamState, find_tracking_event, is_complete
from cuda.core._runtime.texture_registry cimport record_launch
from cuda.core._stream cimport Stream, bind_stream, wrap_foreign_stream

import ctypes
import numbers
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

    from cuda.core.graph import GraphBuilder
    from cuda.core.typing import IsStreamType

cdef extern from "Python.h":
    void PyErr_WriteUnraisable(void* context)
    void* PyObject_CallNoArgs(void* function)
    void Py_DecRef(void* result)
    ctypedef struct Py_buffer:
        void* buf
    Py_buffer* PyMemoryView_GET_BUFFER(object view)

cdef struct HostCopyArguments:
    uintptr_t dst
    uintptr_t src
    size_t nbytes

cdef object FunctionPointer = ctypes._CFuncPtr


cdef class HostCall(PendingRelease):
    """A CUhostFn and its user data. `owner` references the objects that the two pointers refer to."""


cdef void call_python_function(void* function) noexcept nogil:
    cdef void* result
    if Py_IsFinalizing():
        return
    with gil:
        enter_host_callback()
        result = PyObject_CallNoArgs(function)
        if result == NULL:
            PyErr_WriteUnraisable(function)
        Py_DecRef(result)
        exit_host_callback()


cdef void call_and_release(void* call) noexcept nogil:
    enter_host_callback()
    (<HostCall>call).function((<HostCall>call).data)
    exit_host_callback()
    enqueue_release(call)


cdef void copy_on_host(void* record) noexcept nogil:
    cdef HostCopyArguments copy
    memcpy(&copy, record, sizeof(HostCopyArguments))
    if copy.nbytes:
        memmove(<void*>copy.dst, <void*>copy.src, copy.nbytes)


HOST_COPY_FN: Callable[..., None] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(<size_t>copy_on_host)


cdef HostCall create_host_call(object fn, object user_data):
    cdef HostCall call = HostCall.__new__(HostCall)
    cdef bytearray data = None
    if not PyObject_TypeCheck(fn, <PyTypeObject*>FunctionPointer):
        if not callable(fn):
            raise TypeError(f"fn must be callable, not a {type(fn).__name__}")
        if user_data is not None:
            raise ValueError("user_data is only supported with ctypes function pointers. Use functools.partial().")
        call.function, call.data, call.owner = call_python_function, <void*>fn, fn
        return call
    if fn.restype is not None or tuple(fn.argtypes or ()) != (ctypes.c_void_p,):
        raise TypeError("a ctypes function must be a CUhostFn: ctypes.CFUNCTYPE(None, ctypes.c_void_p)")
    call.function = (<cy.CUhostFn*><size_t>ctypes.addressof(fn))[0]
    if call.function == NULL:
        raise ValueError("fn is a null function pointer")
    if isinstance(user_data, int):
        call.data = <void*><uintptr_t>user_data
    elif user_data is not None:
        data = bytearray(memoryview(user_data))
        call.data = <char*>data if data else NULL
    if call.function == copy_on_host and (
        call.data == NULL or (data is not None and len(data) != sizeof(HostCopyArguments))
    ):
        raise ValueError("HOST_COPY_FN requires user_data from pack_host_copy_args(), or the address of such a record")
    call.owner = fn, data, retain_copy_operands(user_data) if isinstance(user_data, CopyRecord) else None
    return call


def get_python_callback(function: int, data: int) -> Callable[[], object] | None:
    """Return the Python callable of a host node, or None for a C function. The node's graph owns the callable."""
    return <object><void*><size_t>data if function == <size_t>call_python_function else None


def host_launch(
    stream: Stream | GraphBuilder | IsStreamType, fn: Callable[..., object], *, user_data: object = None
) -> None:
    """Enqueue `fn` in `stream`. It runs on a driver thread, blocks later work in `stream`, and must not call CUDA.

    `fn` is either a Python callable without parameters, whose exceptions are passed to sys.unraisablehook, or a ctypes
    `void (*)(void*)`. A ctypes function receives `user_data`, which is an address or a bytes-like object that is
    copied.
    """
    if not isinstance(stream, Stream):
        if hasattr(stream, "_capture_stream"):
            stream.callback(fn, user_data=user_data)
            return
        stream = wrap_foreign_stream(stream)
    cdef HostCall call = create_host_call(fn, user_data)
    cdef StreamState stream_state = bind_stream(stream, -1)
    cdef cy.CUstreamCaptureStatus capture_status = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef bint is_enqueued = False
    call.context = stream_state.context
    announce_launch()
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    Py_INCREF(call)
    try:
        # `fn` may block indefinitely. Record an event first, so that releases of earlier uses do not depend on `fn`.
        if stream_state.allows_lazy_event_record and not is_complete(stream_state, stream_state.submitted_sequence):
            find_tracking_event(stream_state, stream_state.submitted_sequence)
        with nogil:
            status = cy.cuStreamIsCapturing(stream_state.handle, &capture_status)
            if status == cy.CUDA_SUCCESS and capture_status == cy.CU_STREAM_CAPTURE_STATUS_NONE:
                status = cy.cuLaunchHostFunc(stream_state.handle, call_and_release, <void*>call)
                is_enqueued = status == cy.CUDA_SUCCESS
    finally:
        if not is_enqueued:
            Py_DECREF(call)
        pop_context_if_pushed(is_pushed)
    check_status(status, "launching a host function")
    if capture_status != cy.CU_STREAM_CAPTURE_STATUS_NONE:
        raise RuntimeError("The stream is capturing a graph. Pass its GraphBuilder to host_launch() instead.")
    record_launch(stream_state, False)


class CopyRecord(bytes):
    """A packed HostCopyArguments struct. `owners` keeps the destination and the source alive."""

    owners: tuple[object, object]

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


cdef list retain_copy_operands(object record):
    """Return references to the operands of `record`. They cannot be resized while these references exist."""
    cdef HostCopyArguments copy
    cdef uintptr_t address = 0
    memcpy(&copy, <const char*>record, sizeof(HostCopyArguments))
    references = []
    for owner, name, packed_address in zip(record.owners, ("dst", "src"), (copy.dst, copy.src)):
        if not isinstance(owner, (int, Allocation)):
            owner = memoryview(owner)
            resolve_copy_operand(owner, name, copy.nbytes, &address)
            if copy.nbytes and address != packed_address:
                raise BufferError(f"{name} was resized after pack_host_copy_args(). Pack it again.")
        references.append(owner)
    return references


def pack_host_copy_args(dst: object, src: object, nbytes: int) -> bytes:
    """Return the `user_data` for HOST_COPY_FN, in the layout of struct.pack("@PPN", dst, src, nbytes).

    `dst` and `src` are each an address, a host-accessible Buffer or a contiguous bytes-like object. The result keeps
    them alive, and so does a launch that uses it. Resizing either before the copy has run raises BufferError. This
    function makes no CUDA call.
    """
    cdef HostCopyArguments copy
    copy.nbytes = to_byte_count(nbytes)
    dst_owner = resolve_copy_operand(dst, "dst", copy.nbytes, &copy.dst)
    src_owner = resolve_copy_operand(src, "src", copy.nbytes, &copy.src)
    if max(copy.dst, copy.src) - min(copy.dst, copy.src) < copy.nbytes:
        raise ValueError(f"dst and src overlap: they start at {copy.dst:#x} and {copy.src:#x}, for {nbytes} bytes")
    record = CopyRecord((<char*>&copy)[:sizeof(HostCopyArguments)])
    record.owners = dst_owner, src_owner
    return record


cdef object resolve_copy_operand(object value, str name, size_t required_size, uintptr_t* address):
    """Validate the copy operand `value`, store its address in `address`, and return the object that owns the memory."""
    cdef Allocation allocation
    size = required_size
    if isinstance(value, Buffer):
        value = allocation = get_allocation(<Buffer>value)
        if allocation.resource is not None and not allocation.resource.is_host_accessible:
            raise ValueError(f"{name} is not host-accessible. Use Buffer.copy_to() for device memory.")
        address[0], size = allocation.address, allocation.size
    elif isinstance(value, int) and not isinstance(value, bool):
        address[0] = value
    elif isinstance(value, (numbers.Integral, ctypes._SimpleCData, ctypes._Pointer)):
        raise TypeError(
            f"{name} has type {type(value).__name__}, which could mean an address or a buffer. Pass an int or bytes."
        )
    else:
        view = memoryview(value)
        if not view.c_contiguous or (name == "dst" and view.readonly):
            raise BufferError(f"{name} must be C-contiguous{' and writable' * (name == 'dst')}")
        address[0], size = <uintptr_t>PyMemoryView_GET_BUFFER(view).buf, view.nbytes
    if size < required_size:
        raise ValueError(f"nbytes is {required_size}, which exceeds the {size} bytes of {name}")
    if required_size and not address[0]:
        raise ValueError(f"{name} is a null address")
    return value

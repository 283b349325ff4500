# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Export of an Allocation as a DLPack capsule, which retains it until the consumer calls the deleter."""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport Py_IsFinalizing
from cuda.core._base.dlpack cimport (
    DLPACK_FLAG_BITMASK_READ_ONLY,
    DLManagedTensor,
    kDLCUDA,
    kDLCUDAManaged,
)
from cuda.core._runtime.allocation cimport FOLLOW_FRAMEWORK
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter, get_active_adapters, get_framework_stream_state
from cuda.core._runtime.ordering cimport (
    add_framework_stream,
    record_implicit_use,
    wait_for_pending_uses,
    wait_for_producers,
)
from cuda.core._runtime.process cimport can_release
from cuda.core._runtime.stream_state cimport (
    assign_sequence_number,
    get_foreign_stream_state,
    is_capturing,
    is_default_stream,
)
from cuda.core._runtime.use_tracker cimport record_stream_use

cdef extern from "Python.h":
    bint Py_IsInitialized() noexcept nogil
    bint PyCapsule_IsValid(PyObject* capsule, const char* name) noexcept
    void* PyCapsule_GetPointer(PyObject* capsule, const char* name) noexcept

# The shape and strides arrays follow this struct in the same heap block.
cdef struct ExportedTensor:
    DLManagedTensor unversioned
    DLManagedTensorVersioned versioned
    PyObject* allocation
    PyObject* consumer
    bint is_implicit  # core chose `consumer`, so later uses of `allocation` must wait for it


cdef int check_export_arguments(tuple device, object dl_device, object copy) except -1:
    if copy or (dl_device is not None and tuple(dl_device) != device):
        raise BufferError(
            f"export requires copy=False and dl_device={device}, but got copy={copy} and dl_device={dl_device}"
        )
    return 0


cdef object export_dlpack(
    Allocation allocation,
    DLTensor* tensor,
    tuple shape,
    tuple strides,
    bint is_read_only,
    object max_version,
    object stream,
):
    """Return a DLPack capsule for `allocation`, and make the consumer's `stream` wait for its recorded uses.

    The caller sets the address, device and data type in `tensor`. If `shape` is None, the tensor is one-dimensional
    with `allocation.size` elements. If `strides` is None, the tensor is C-contiguous.
    """
    if max_version is not None and not isinstance(max_version, (tuple, list)):
        raise BufferError(f"max_version must be a (major, minor) tuple or None, not {max_version!r}")
    cdef bint is_versioned = max_version is not None and <long>max_version[0] >= 1
    cdef Py_ssize_t axis, rank = 1 if shape is None else len(shape)
    cdef int64_t contiguous_stride = 1
    cdef StreamState consumer = None
    if is_read_only and not is_versioned:
        raise BufferError(f"exporting read-only memory requires max_version >= (1, 0), not {max_version}")
    # The consumer may outlive the Buffer, so destroying the Buffer must not add a free node to a capture.
    allocation.capture_id = 0
    if tensor.device.device_type in (kDLCUDA, kDLCUDAManaged) and stream != -1:
        consumer = order_consumer_stream(
            allocation,
            stream or cy.CU_STREAM_LEGACY,
            tensor.device.device_id if tensor.device.device_type == kDLCUDA else -1,
        )
    cdef ExportedTensor* exported = <ExportedTensor*>calloc(1, sizeof(ExportedTensor) + 2 * rank * sizeof(int64_t))
    if exported == NULL:
        raise MemoryError
    Py_INCREF(allocation)
    exported.allocation = <PyObject*>allocation
    if consumer is not None and consumer.allows_lazy_event_record:
        Py_INCREF(consumer)
        exported.consumer = <PyObject*>consumer
        adjust_consumer_count(allocation, consumer, 1)
    tensor.ndim, tensor.shape, tensor.strides = rank, <int64_t*>(exported + 1), <int64_t*>(exported + 1) + rank
    exported.unversioned.dl_tensor, exported.unversioned.manager_ctx = tensor[0], exported
    exported.unversioned.deleter = delete_unversioned
    exported.versioned.dl_tensor, exported.versioned.manager_ctx = tensor[0], exported
    exported.versioned.deleter = delete_versioned
    exported.versioned.flags = DLPACK_FLAG_BITMASK_READ_ONLY if is_read_only else 0
    exported.versioned.version.major, exported.versioned.version.minor = 1, 3
    if is_versioned:
        capsule = PyCapsule_New(&exported.versioned, "dltensor_versioned", <void (*)(object) noexcept>delete_unconsumed)
    else:
        capsule = PyCapsule_New(&exported.unversioned, "dltensor", <void (*)(object) noexcept>delete_unconsumed)
    for axis in range(rank - 1, -1, -1):
        tensor.shape[axis] = <int64_t>allocation.size if shape is None else <int64_t>shape[axis]
        tensor.strides[axis] = contiguous_stride if strides is None else <int64_t>strides[axis]
        contiguous_stride *= tensor.shape[axis]
    return capsule


cdef DLManagedTensorVersioned* take_exported_tensor(object capsule) except NULL:
    """Consume a versioned `capsule` from export_dlpack(), for a consumer that did not choose its stream."""
    cdef DLManagedTensorVersioned* managed = <DLManagedTensorVersioned*>PyCapsule_GetPointer(
        <PyObject*>capsule, "dltensor_versioned"
    )
    PyCapsule_SetName(capsule, "used_dltensor_versioned")
    (<ExportedTensor*>managed.manager_ctx).is_implicit = True
    return managed


cdef Allocation find_exported_allocation(DLManagedTensorVersioned* managed):
    """Return the Allocation of `managed` if export_dlpack() created it, or else None."""
    if managed.deleter != delete_versioned:
        return None
    return <Allocation>(<ExportedTensor*>managed.manager_ctx).allocation


cdef StreamState order_consumer_stream(Allocation allocation, size_t stream, int device_id):
    """Make the consumer's `stream` wait for the pending uses of `allocation`, and return its StreamState.

    Return None if deallocation need not wait for `stream`: either CUDA has not used the memory, or `stream` is the
    current stream of the framework that owns the memory.
    """
    cdef StreamState consumer
    cdef FrameworkAdapter adapter = allocation.adapter
    if adapter is not None and allocation.framework_device_id >= 0:
        device_id = allocation.framework_device_id
    elif allocation.last_stream is None:
        if allocation.release is None or allocation.release.context is None:
            return None
        device_id = allocation.release.context.device_id if device_id < 0 else device_id
    elif device_id < 0:
        with cython.critical_section(allocation):
            device_id = allocation.last_stream.context.device_id
    consumer = get_consumer_stream(stream, device_id)
    wait_for_pending_uses(consumer, allocation)
    if adapter is not None:
        producers = add_framework_stream(None, consumer, adapter, allocation.framework_device_id)
        if producers is None and allocation.use_policy == FOLLOW_FRAMEWORK:
            return None
        wait_for_producers(consumer, producers)
    return consumer


cdef StreamState get_consumer_stream(size_t stream, int device_id):
    """Return the StreamState of the handle `stream`.

    A stream that belongs to core, torch or CuPy is still valid when the consumer releases the array.
    """
    cdef FrameworkAdapter adapter
    if not is_default_stream(<cy.CUstream>stream):
        for adapter in get_active_adapters():
            if adapter.get_current_stream(device_id) == stream:
                return get_framework_stream_state(adapter, stream, device_id)
    return get_foreign_stream_state(stream, device_id)


cdef int adjust_consumer_count(Allocation allocation, StreamState consumer, int delta) except -1:
    cdef dict counts = {} if allocation.consumer_streams is None else None
    with cython.critical_section(allocation):
        if allocation.consumer_streams is None:
            allocation.consumer_streams = counts
        if count := allocation.consumer_streams.pop(consumer, 0) + delta:
            allocation.consumer_streams[consumer] = count
    return 0


cdef int record_consumer_work(Allocation allocation, StreamState consumer, bint is_implicit) except -1:
    """Record all work now in `consumer` as a use of `allocation`. If `is_implicit`, later uses wait for it."""
    cdef uint64_t sequence = assign_sequence_number(consumer)
    record_stream_use(allocation, consumer, sequence)
    if is_implicit and (<size_t>consumer.handle == cy.CU_STREAM_LEGACY or not is_capturing(consumer)):
        record_implicit_use(allocation, consumer, sequence)
    return 0


cdef void release_export(ExportedTensor* exported) noexcept:
    """Release the references in `exported`, and record all work now in the consumer's stream as a use."""
    cdef Allocation allocation = <Allocation>exported.allocation
    cdef StreamState consumer = None if exported.consumer == NULL else <StreamState>exported.consumer
    Py_XDECREF(exported.consumer)
    Py_XDECREF(exported.allocation)
    if consumer is not None and can_release(allocation):
        adjust_consumer_count(allocation, consumer, -1)
        record_consumer_work(allocation, consumer, exported.is_implicit)


cdef void delete_export(ExportedTensor* exported) noexcept nogil:
    # A consumer may call the deleter from any thread, even after interpreter finalization.
    if Py_IsInitialized() and not Py_IsFinalizing():
        with gil:
            release_export(exported)
    free(exported)


cdef void delete_unversioned(DLManagedTensor* managed) noexcept nogil:
    delete_export(<ExportedTensor*>managed.manager_ctx)


cdef void delete_versioned(DLManagedTensorVersioned* managed) noexcept nogil:
    delete_export(<ExportedTensor*>managed.manager_ctx)


cdef void delete_unconsumed(PyObject* capsule) noexcept:
    """Delete the tensor of an unconsumed `capsule`. A consumer renames the capsule when it takes ownership."""
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_unversioned(<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor"))

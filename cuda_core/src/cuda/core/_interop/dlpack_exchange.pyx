# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""DLPack's C exchange API (DLPackExchangeAPI) for StridedMemoryView.

A consumer passes no stream. It enqueues its work in the producer's work stream: the current stream of torch or CuPy,
or else the legacy default stream. An export makes that stream wait for the view's pending uses; the host never waits.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t
from libc.string cimport memset

from cuda.core._base.dlpack cimport (
    DLDevice,
    DLDeviceType,
    DLManagedTensorVersioned,
    DLPackExchangeAPI,
    DLTensor,
    ErrorCallback,
    kDLCPU,
    kDLCUDA,
    kDLCUDAManaged,
)
from cuda.core._interop.array_import cimport ImportedDLPackTensor, get_view_allocation
from cuda.core._interop.view_export cimport export_view
from cuda.core._interop.view_import cimport StridedView, read_managed_tensor
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._memory.dlpack_export cimport (
    export_dlpack,
    find_exported_allocation,
    get_consumer_stream,
    record_consumer_work,
    take_exported_tensor,
)
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter, get_active_adapters
from cuda.core._runtime.stream_state cimport StreamState, resolve_foreign_stream
from cuda.core._stream cimport wrap_stream_state

import math

import numpy as np

from cuda.core._runtime import factories

cdef enum:
    DATA_ALIGNMENT = 256  # of DLTensor.data

cdef tuple VERSION = (1, 3)
cdef DLPackExchangeAPI table
cdef object view_class = None


def create_exchange_capsule(cls: type) -> object:
    """Return the capsule of the function table. Tensors are imported as instances of `cls`."""
    global view_class
    view_class = cls
    table.header.version.major, table.header.version.minor = VERSION
    table.managed_tensor_allocator = allocate_tensor
    table.managed_tensor_from_py_object_no_sync = export_owning_tensor
    table.managed_tensor_to_py_object_no_sync = import_owning_tensor
    table.dltensor_from_py_object_no_sync = export_borrowed_tensor
    table.current_work_stream = query_work_stream
    return PyCapsule_New(&table, "dlpack_exchange_api", NULL)


cdef inline int require_pointer(void* pointer, str name) except -1:
    if pointer == NULL:
        raise RuntimeError(f"{name} must not be null in a call to the DLPack C exchange API")
    return 0


cdef StridedView require_view(void* py_object):
    require_pointer(py_object, "py_object")
    if not isinstance(<object>py_object, StridedView):
        raise TypeError(f"py_object must be a StridedMemoryView, not {type(<object>py_object).__name__}")
    return <StridedView>py_object


cdef size_t get_work_stream(int device_type, int device_id) except? 0:
    cdef FrameworkAdapter adapter
    cdef size_t handle
    if device_type in (kDLCUDA, kDLCUDAManaged):
        for adapter in get_active_adapters():
            if handle := adapter.get_current_stream(device_id):
                return handle
    return 0


cdef int query_work_stream(DLDeviceType device_type, int32_t device_id, void** out) except -1 with gil:
    require_pointer(out, "out_current_stream")
    out[0] = <void*>get_work_stream(device_type, device_id)
    return 0


cdef int export_owning_tensor(void* py_object, DLManagedTensorVersioned** out) except -1 with gil:
    require_pointer(out, "out")
    out[0] = NULL
    cdef StridedView view = require_view(py_object)
    out[0] = take_exported_tensor(export_view(view, VERSION, get_work_stream(view.device_type, view.ordinal)))
    return 0


cdef int export_borrowed_tensor(void* py_object, DLTensor* out) except -1 with gil:
    """The view retains its first export to each stream, which holds the shape and the strides that `out` points to."""
    require_pointer(out, "out")
    cdef StridedView view = require_view(py_object)
    stream = get_work_stream(view.device_type, view.ordinal)
    capsule = export_view(view, VERSION, stream)
    with cython.critical_section(view):
        if view.borrowed_exports is None:
            view.borrowed_exports = {}
    capsule = view.borrowed_exports.setdefault(stream, capsule)
    out[0] = (<DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")).dl_tensor
    return 0


cdef int import_owning_tensor(DLManagedTensorVersioned* managed, void** out) except -1 with gil:
    """As with torch's table, the caller still owns `managed` after a failure."""
    require_pointer(out, "out_py_object")
    out[0] = NULL
    require_pointer(managed, "tensor")
    cdef StridedView view = view_class.__new__(view_class)
    cdef ImportedDLPackTensor imported = read_managed_tensor(view, managed)
    cdef StreamState stream
    view.allocation = find_exported_allocation(managed)
    if view.device_type == kDLCUDA:
        # The work that produces the tensor may be pending in the work stream.
        stream = get_consumer_stream(resolve_foreign_stream(get_work_stream(kDLCUDA, view.ordinal)), view.ordinal)
        if stream.allows_lazy_event_record:
            record_consumer_work(get_view_allocation(view), stream, True)
    imported.managed, imported.is_versioned = managed, True
    Py_INCREF(view)
    out[0] = <PyObject*>view
    return 0


cdef int allocate_tensor(
    DLTensor* prototype, DLManagedTensorVersioned** out, void* error_context, ErrorCallback set_error
) noexcept with gil:
    try:
        require_pointer(out, "out")
        out[0] = NULL
        require_pointer(prototype, "prototype")
        out[0] = take_exported_tensor(allocate_capsule(prototype))
        return 0
    except BaseException as error:
        if set_error != NULL:
            kind, message = type(error).__name__.encode(), str(error).encode()
            set_error(error_context, kind, message)
        return -1


cdef object allocate_capsule(DLTensor* prototype):
    """Return a capsule of new C-contiguous memory with the dtype, shape and device of `prototype`."""
    cdef DLTensor tensor
    cdef DLDevice device = prototype.device
    cdef size_t stream = resolve_foreign_stream(get_work_stream(device.device_type, device.device_id))
    cdef tuple shape = tuple([prototype.shape[axis] for axis in range(prototype.ndim)])
    if min(shape, default=0) < 0:
        raise ValueError(f"cannot allocate a tensor of shape {shape}: an extent is negative")
    size = (math.prod(shape) * prototype.dtype.bits * prototype.dtype.lanes + 7) // 8
    if device.device_type == kDLCUDA:
        buffer = allocate_on_device(size, get_consumer_stream(stream, device.device_id))
    elif device.device_type == kDLCPU:
        memory = np.empty(size + DATA_ALIGNMENT, "u1")
        buffer = Buffer.from_handle(memory.ctypes.data + -memory.ctypes.data % DATA_ALIGNMENT, size, owner=memory)
    else:
        raise BufferError(
            f"cannot allocate a tensor on DLPack device type {device.device_type}: expected kDLCPU or kDLCUDA"
        )
    cdef Allocation allocation = get_allocation(<Buffer?>buffer)
    memset(&tensor, 0, sizeof(tensor))
    tensor.data, tensor.device, tensor.dtype = <void*>allocation.address, device, prototype.dtype
    return export_dlpack(allocation, &tensor, shape, None, False, VERSION, stream)


cdef object allocate_on_device(object size, StreamState stream):
    # A default stream refers to the current context.
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        return factories.Device(stream.context.device_id).allocate(size, stream=wrap_stream_state(stream))
    finally:
        pop_context_if_pushed(is_pushed)

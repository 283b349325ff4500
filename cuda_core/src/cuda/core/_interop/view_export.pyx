# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Export of a StridedMemoryView as a DLPack capsule."""

from libc.stdint cimport int64_t
from libc.string cimport memset

cimport cuda.bindings.cydriver as cy
from cuda.core._base.dlpack cimport DLTensor, kDLCUDA, kDLCUDAManaged
from cuda.core._interop.array_import cimport get_view_allocation
from cuda.core._interop.dtype_info cimport NO_DLPACK_CODE
from cuda.core._interop.view_import cimport get_layout, read_any_interface
from cuda.core._layout cimport StridedLayout
from cuda.core._memory.dlpack_export cimport export_dlpack
from cuda.core._runtime.allocation cimport Allocation


cdef object export_view(StridedView view, object max_version, object stream):
    """The consumer's `stream` waits for the producer and for the recorded uses of `view`."""
    cdef DLTensor tensor
    cdef StridedLayout layout = get_layout(view)
    if view.code == NO_DLPACK_CODE:
        raise BufferError(f"DLPack has no type for a view whose dtype is {view.cached_dtype}")
    cdef Allocation allocation = get_view_allocation(view)
    cdef bint is_on_device = view.device_type in (kDLCUDA, kDLCUDAManaged)
    if view.base_layout is not None and allocation.adapter is None and is_on_device and stream != -1:
        order_after_producer(view.exporting_obj, stream or cy.CU_STREAM_LEGACY)
    memset(&tensor, 0, sizeof(tensor))
    tensor.data = <void*>view.array.address
    tensor.device.device_type, tensor.device.device_id = view.device_type, view.ordinal
    tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes = view.code, view.bits, view.lanes
    shape, strides = layout.shape, layout.strides
    return export_dlpack(allocation, &tensor, shape, strides, view.array.is_read_only, max_version, stream)


cdef int order_after_producer(object producer, int64_t stream) except -1:
    """Import the array `producer` again, so that its library makes `stream` wait for its pending work."""
    if producer is None:
        return 0
    try:
        read_any_interface(StridedView.__new__(StridedView), producer, stream)
    except BufferError:
        # `producer` supports only one export, which was ordered when the view was created.
        pass
    return 0

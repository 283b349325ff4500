# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport int64_t, uint64_t

from cuda.core._base.dlpack cimport DLManagedTensorVersioned
from cuda.core._interop.array_import cimport ImportedDLPackTensor, View
from cuda.core._interop.dtype_info cimport DtypeInfo
from cuda.core._layout cimport StridedLayout
from cuda.core._memory.buffer cimport Buffer

cdef class StridedView(View):
    cdef StridedLayout layout
    cdef StridedLayout base_layout  # the layout of the imported array, or None for a view of a Buffer
    cdef uint64_t base  # the address that slice offsets are relative to
    cdef object cached_dtype
    cdef int device_type, ordinal  # the DLPack device
    cdef int code, bits, lanes  # the DLPack data type
    cdef dict borrowed_exports  # by stream handle: the capsule that a non-owning DLTensor of the view points into

cdef int64_t parse_stream_ptr(object stream) except? -3
cdef StridedView read_any_interface(StridedView view, object obj, int64_t stream)
cdef bint read_dlpack(StridedView view, object obj, int64_t stream) except -1
cdef ImportedDLPackTensor read_managed_tensor(StridedView view, DLManagedTensorVersioned* managed)
cdef StridedView read_host_interface(StridedView view, object obj)
cdef StridedView read_cuda_interface(StridedView view, object obj, int64_t stream)
cdef int read_buffer(StridedView view, Buffer buffer, StridedLayout layout) except -1
cdef StridedView apply_layout(StridedView view, StridedLayout layout, DtypeInfo dtype_info)


cdef inline StridedLayout get_layout(StridedView view):
    if view.layout is None:
        raise ValueError("This StridedMemoryView was constructed without an array, so it has no layout.")
    return view.layout

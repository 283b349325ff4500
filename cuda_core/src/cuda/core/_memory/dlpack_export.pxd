# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._base.dlpack cimport DLManagedTensorVersioned, DLTensor
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.stream_state cimport StreamState

cdef int check_export_arguments(tuple device, object dl_device, object copy) except -1
cdef object export_dlpack(
    Allocation allocation,
    DLTensor* tensor,
    tuple shape,
    tuple strides,
    bint is_read_only,
    object max_version,
    object stream,
)
cdef DLManagedTensorVersioned* take_exported_tensor(object capsule) except NULL
cdef Allocation find_exported_allocation(DLManagedTensorVersioned* managed)
cdef StreamState get_consumer_stream(size_t stream, int device_id)
cdef int record_consumer_work(Allocation allocation, StreamState consumer, bint is_implicit) except -1

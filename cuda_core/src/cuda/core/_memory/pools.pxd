# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer
from cuda.core._memory.resource cimport DeviceAccessibleResource
from cuda.core._runtime.process cimport Resource
from cuda.core._runtime.stream_state cimport StreamState
from cuda.core._runtime.use_tracker cimport UseTracker

cdef class Pool(Resource):
    cdef cy.CUmemoryPool handle
    cdef bint is_owned
    cdef bint is_mapped
    cdef bint can_be_emptied  # whether cuMemPoolTrimTo can release all reserved memory
    cdef UseTracker frees  # the stream-ordered frees of this pool; None unless `is_owned`
    cdef object ipc_handle  # an IPCAllocationHandle, or None unless the pool is IPC-enabled
    cdef object __weakref__

cdef class PoolResource(DeviceAccessibleResource):
    cdef Pool pool
    cdef object cached_attributes
    cdef int default_device_id

cdef class ShareableResource(PoolResource):
    cdef int grant_default_device_access(self) except -1

cdef Pool wrap_driver_pool(tuple result)
cdef Pool create_pool(
    cy.CUmemAllocationType allocation_type,
    cy.CUmemLocationType location_type,
    int location_id,
    size_t max_size,
    bint is_ipc_enabled,
)
cdef Pool get_open_pool(PoolResource resource)
cdef Buffer wrap_pool_memory(PoolResource resource, Pool pool, cy.CUdeviceptr address, size_t size, StreamState stream)
cdef Buffer allocate_from_pool(PoolResource resource, object size, object stream)

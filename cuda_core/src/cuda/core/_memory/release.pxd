# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.deferred_release cimport PendingRelease
from cuda.core._runtime.stream_state cimport StreamState, assign_sequence_number, record_submission
from cuda.core._runtime.use_tracker cimport UseTracker, record_stream_use

cdef class MemoryRelease(PendingRelease):
    cdef object resource
    cdef UseTracker pool_frees  # set if `owner` is a pool, which must outlive the free
    cdef object ipc_state  # a SharedAllocation or an AllocationAlias
    cdef bint has_new_stream

    cdef StreamState bind_deallocation_stream(self)
    cdef int order_uses(self, StreamState stream, bint may_block) except -1
    cdef bint free_in_stream(self, StreamState stream, bint may_block) except -1
    cdef bint free_unused(self) except -1
    cdef bint try_revoke(self) except -1
    cdef int record_free(self, StreamState stream) except -1

cdef class UserResourceRelease(MemoryRelease):
    pass

cdef MemoryRelease set_resource(Allocation allocation, object resource, StreamState stream, ContextState context)
cdef int set_deallocation_stream_state(Allocation allocation, StreamState stream) except -1
cdef int free_in_capture(Allocation allocation, bint accepts_any_capture) except -1
cdef int free_async(cy.CUdeviceptr address, StreamState stream, bint is_graph_memory) except -1


cdef inline int record_allocation(Allocation allocation, StreamState stream) except -1:
    """Record a stream-ordered allocation as the first use of `allocation`.

    A borrowed `stream` must outlive the allocation, so recording its tracking event can be deferred.
    """
    if <size_t>stream.handle == cy.CU_STREAM_PER_THREAD:
        return record_stream_use(allocation, stream, record_submission(stream))
    return record_stream_use(allocation, stream, assign_sequence_number(stream))

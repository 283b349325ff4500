# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.deferred_release cimport PendingRelease
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter
from cuda.core._runtime.stream_state cimport StreamState
from cuda.core._runtime.use_tracker cimport UseTracker

cdef enum:
    UNKNOWN_DEVICE = -2

cdef enum UsePolicy:
    RECORD_USES
    RECORD_AND_RETAIN_OWNER  # the garbage collector could otherwise finalize the owner while the memory is in use
    FOLLOW_FRAMEWORK  # every use is ordered with the framework's current stream, so none is recorded

cdef class Allocation(UseTracker):
    cdef cy.CUdeviceptr address
    cdef size_t size
    cdef int device_id
    cdef bint is_known_managed
    cdef object resource
    cdef object owner
    cdef PendingRelease release  # None if core frees nothing, or has submitted it
    cdef UsePolicy use_policy
    cdef FrameworkAdapter adapter  # if `framework_array` holds the memory and its framework has a current stream
    cdef object framework_array
    cdef int framework_device_id
    cdef bint is_view  # writes through it count as modifications of `framework_array`
    cdef StreamState implicit_stream  # of the last call that was given no stream
    cdef uint64_t implicit_sequence
    cdef bint requires_ordering  # whether `adapter` or `implicit_stream` has been set
    cdef uint64_t capture_id  # of the capture that allocated it, while closing its Buffer adds a free node
    cdef dict consumer_streams  # the number of live DLPack exports to each stream
    cdef str invalid_reason  # the error for further uses, once the memory has been returned

cdef int set_pending_uses(PendingRelease release, UseTracker tracker) except -1
cdef Allocation create_allocation(cy.CUdeviceptr address, size_t size, int device_id)
cdef int set_owner(Allocation allocation, object owner, object array) except -1
cdef PendingRelease detach_release(Allocation allocation)
cdef int record_consumer_uses(Allocation allocation) except -1


cdef inline Allocation require_valid_allocation(Allocation allocation):
    if allocation.invalid_reason is not None:
        raise RuntimeError(allocation.invalid_reason)
    return allocation

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.deferred_release cimport has_pending_releases, queue_status

cdef enum:
    MAX_UNPOLLED_COUNT = 64

# The state of one allocation's retries. All of it is zero before the first attempt.
cdef struct AllocationRetry:
    int attempt_count
    uint64_t sequence  # the last one at the first failure
    double deadline
    bint is_drained

cdef int poll_and_limit() except -1
cdef bint reclaim_memory(AllocationRetry* retry) except -1
cdef int limit_synchronizing_releases() except -1
cdef int limit_pending_unloads() except -1


cdef inline int process_before_allocation() except -1:
    return poll_and_limit() if has_pending_releases() else 0


cdef inline int limit_pending_releases() except -1:
    """For calls that have submitted work. It may block, so a finalizer must not call it."""
    # A worker that competes for the GIL cannot keep up with a loop of launches, so the loop polls too.
    if queue_status.pending_bytes > queue_status.review_bytes or queue_status.unpolled_count >= MAX_UNPOLLED_COUNT:
        poll_and_limit()
    return 0


cdef inline bint should_retry_allocation(cy.CUresult status, AllocationRetry* retry) except -1:
    if status != cy.CUDA_ERROR_OUT_OF_MEMORY:
        return False
    return reclaim_memory(retry)

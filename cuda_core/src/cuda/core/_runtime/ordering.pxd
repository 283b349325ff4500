# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

from cuda.core._runtime.allocation cimport FOLLOW_FRAMEWORK, RECORD_AND_RETAIN_OWNER, Allocation
from cuda.core._runtime.backpressure cimport limit_pending_releases
from cuda.core._runtime.deferred_release cimport create_retention, defer_release
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter
from cuda.core._runtime.stream_state cimport StreamState, record_submission
from cuda.core._runtime.use_tracker cimport record_stream_use

cdef list add_producer_stream(
    list producers, StreamState stream, FrameworkAdapter adapter, size_t handle, int device_id
)
cdef list add_framework_stream(list producers, StreamState stream, FrameworkAdapter adapter, int device_id)
cdef list add_allocation_producers(list producers, StreamState stream, Allocation allocation)
cdef list wait_for_producers(StreamState stream, list producers)
cdef int order_producers_after(StreamState stream, list producers) except -1
cdef int wait_for_pending_uses(StreamState stream, Allocation allocation) except -1
cdef int record_implicit_use(Allocation allocation, StreamState stream, uint64_t sequence) except -1
cdef int retain_in_capture(StreamState stream, object objects) except -1
cdef list begin_batch_use(StreamState stream, tuple allocations)
cdef int end_batch_use(StreamState stream, tuple allocations, list producers) except -1


cdef inline uint64_t record_allocation_use(Allocation allocation, StreamState stream, uint64_t sequence) except? 0:
    """Record the work that was just submitted. Pass 0 for `sequence` at first, and then the previous result."""
    if allocation.use_policy == FOLLOW_FRAMEWORK:
        return sequence
    if sequence == 0:
        sequence = record_submission(stream)
    record_stream_use(allocation, stream, sequence)
    if allocation.use_policy == RECORD_AND_RETAIN_OWNER:
        defer_release(create_retention(allocation.owner, 0, 0), stream, sequence)
    return sequence


cdef inline list begin_use(StreamState stream, Allocation first, Allocation second):
    """Call it before submitting work on one or two allocations, and pass the result to end_use() afterwards."""
    if first.requires_ordering or (second is not None and second.requires_ordering):
        return begin_batch_use(stream, (first,) if second is None else (first, second))
    return None


cdef inline int end_use(
    StreamState stream, bint is_captured, Allocation first, Allocation second, list producers
) except -1:
    if is_captured or producers is not None:
        return end_batch_use(stream, (first,) if second is None else (first, second), producers)
    cdef uint64_t sequence = record_allocation_use(first, stream, 0)
    if second is not None:
        record_allocation_use(second, stream, sequence)
    return limit_pending_releases()

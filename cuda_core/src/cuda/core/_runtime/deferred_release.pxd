# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from posix.unistd cimport usleep

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport Resource
from cuda.core._runtime.sequence_heap cimport SequenceHeap
from cuda.core._runtime.stream_state cimport StreamState
from cuda.core._runtime.use_tracker cimport UseTracker

cdef enum:
    MAX_PENDING_BYTES = 512 << 20
    POLL_MICROSECONDS = 50

cdef enum ReleaseCost:
    NONBLOCKING
    SYNCHRONIZING  # may wait for the whole device, so it has a worker thread of its own
    UNLOADING  # likewise, but postponed until the device has been synchronized

cdef class PendingRelease(Resource):
    cdef ContextState context  # current while the methods run and `owner` is dropped; None if they need no context
    cdef object owner  # retained until the release is finished
    cdef uint64_t address
    cdef size_t size
    cdef StreamState stream  # if prepare() orders the release after all the work in a stream
    cdef list uses  # the (StreamState, sequence number) pairs to wait for before run()
    cdef ReleaseCost cost
    cdef int incomplete_use_count
    cdef uint64_t last_sequence  # of its uses
    cdef uint64_t pending_sequence  # the last one assigned when it became pending
    cdef bint frees_through_owner  # dropping `owner` is what frees the memory
    cdef bint is_prepared
    cdef bint is_pending
    cdef PyObject* next_incoming

    cdef bint prepare(self, bint may_block) except -1
    cdef bint run(self) except -1
    cdef int discard(self) except -1
    cdef str get_operation(self)

cdef class StreamReleases:
    cdef StreamState stream
    cdef SequenceHeap heap  # of PendingRelease
    cdef object events  # a deque of TrackingEvent, in increasing sequence
    cdef uint64_t last_sequence
    cdef uint64_t recorded_sequence
    cdef size_t batched_bytes
    cdef int unrecorded_pass_count

cdef class DeferredReleaseQueue:
    cdef object streams  # a deque of StreamReleases, polled in rotation
    cdef object retries  # this and the next two are deques of PendingRelease
    cdef object synchronizing
    cdef object unloads
    cdef size_t unload_bytes
    cdef size_t ready_count  # in `synchronizing`, or taken from it and running
    cdef size_t ready_bytes
    cdef double last_launch_time
    cdef double yield_deadline  # 0 unless the synchronizing worker is running a release
    cdef uint64_t released_bytes  # in total
    cdef int processing_thread_count
    cdef uint64_t worker_step_count  # odd while the polling worker holds releases that it has dequeued
    cdef uint64_t stalled_step

cdef struct QueueStatus:
    size_t pending_count
    size_t pending_bytes
    size_t synchronizing_count  # of the pending releases, those whose cost is SYNCHRONIZING
    size_t review_bytes  # limit_pending_releases() applies the limit when pending_bytes exceeds this
    size_t unpolled_count  # the releases that have become pending since an application thread last polled
    PyObject* incoming  # a lock-free stack of PendingRelease, which holds a reference to each

cdef DeferredReleaseQueue queue
cdef QueueStatus queue_status
# The launches made while a SYNCHRONIZING release is pending.
cdef UseTracker later_launches

cdef int submit_release(PendingRelease release) except -1
cdef void enter_explicit_close() noexcept
cdef void exit_explicit_close() noexcept
cdef void enqueue_release(void* release) noexcept nogil
cdef PendingRelease create_retention(object owner, uint64_t address, size_t size)
cdef int defer_release(PendingRelease release, StreamState stream, uint64_t sequence) except -1
cdef int process_pending_releases(StreamState stream) except -1
cdef int process_after_context_sync() except -1
cdef bint can_process() noexcept
cdef int process_queue(StreamState stream, bint polls_all_streams) except -1
cdef list list_streams()
cdef uint64_t get_next_sequence(StreamReleases releases) noexcept
cdef int run_ready_releases() except -1
cdef int run_unloads() except -1
cdef int yield_to_synchronizing_release() except -1


cdef inline bint has_pending_releases() noexcept:
    return queue_status.pending_count != 0 or queue_status.incoming != NULL


cdef inline int process_after_sync(StreamState stream) except -1:
    """Run the releases that are ready for `stream`, which may be None, and for a bounded number of other streams."""
    return process_pending_releases(stream) if has_pending_releases() else 0


cdef inline int announce_launch() except -1:
    """Call it before launching a kernel, a graph or a host function, and record_launch() afterwards."""
    return yield_to_synchronizing_release() if queue_status.synchronizing_count else 0


cdef inline size_t get_review_bytes(size_t pending_bytes) noexcept:
    # The step is geometric, so that the reviews take linear time in total.
    return max(<size_t>MAX_PENDING_BYTES, pending_bytes + max(<size_t>MAX_PENDING_BYTES // 4, pending_bytes // 4))


cdef inline int sleep_briefly() except -1:
    with nogil:
        usleep(POLL_MICROSECONDS)
    return PyErr_CheckSignals()

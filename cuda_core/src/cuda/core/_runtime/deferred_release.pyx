# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The DeferredReleaseQueue, which owns every release that cannot happen immediately.

A finalizer passes a PendingRelease to submit_release(). The queue runs the steps that neither block nor depend on
incomplete work, and stores the record otherwise. Synchronizations, allocations and two worker threads advance it later.

The queue's lock is a critical section on the queue object. No code inside it calls the driver or creates a container
between a test and the update that depends on it, because either can switch threads or start the garbage collector.
"""

cimport cython
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.time cimport monotonic

from cuda.core._base.cpython cimport Py_IsFinalizing
from cuda.core._runtime.context_state cimport is_context_alive, pop_context_if_pushed, query_context, try_push_context
from cuda.core._runtime.process cimport (
    advance_counter,
    can_release,
    enter_relaxed_capture_mode,
    increment_counter,
    is_in_host_callback,
    process,
    restore_capture_mode,
)
from cuda.core._runtime.sequence_heap cimport get_first_sequence, pop_entry, push_entry
from cuda.core._runtime.stream_state cimport TrackingEvent, find_tracking_event, is_complete, poll_tracking_event
from cuda.core._runtime.use_tracker cimport clear_uses, get_pending_uses
from cuda.core._runtime.worker cimport Worker, initialize_worker, is_worker_thread, stop_worker, wake_worker

import atexit
import os
from collections import deque, namedtuple

from cuda.core._base.errors import CUDAError, warn_from_finalizer

cdef extern from * nogil:
    """
    static _Thread_local int processing_depth, explicit_close_depth;
    #define exchange_pointer(slot, value) __atomic_exchange_n(slot, value, __ATOMIC_ACQ_REL)
    #define compare_exchange_pointer(slot, expected, value) \\
        __atomic_compare_exchange_n(slot, expected, value, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
    """
    int processing_depth
    int explicit_close_depth
    PyObject* exchange_pointer(PyObject** slot, PyObject* value)
    bint compare_exchange_pointer(PyObject** slot, PyObject** expected, PyObject* value)

cdef enum:
    # Recording an event costs half as much as a launch, so small releases share one.
    MAX_BATCH_BYTES = 1 << 20
    MAX_BATCH_COUNT = 32
    # Streams polled and failed retries, so that the cost of a call or a pass does not grow with the queue.
    MAX_POLLS_PER_CALL = 8
    MAX_POLLS_PER_WORKER_PASS = 256
    MAX_CASCADE_DEPTH = 3
    # Recording in the legacy stream invalidates a capture that another thread begins in a blocking stream at that
    # instant. The worker therefore leaves it to the application's own calls for this many passes.
    LEGACY_RECORD_PASS_COUNT = 6

# In seconds. Work may be waiting for the calling thread, so no wait is unlimited.
cdef double WORKER_TIMEOUT = 0.5
cdef double YIELD_TIMEOUT = 0.05
# The time since the last launch began, after which it has been recorded.
cdef double QUIET_PERIOD = 0.005

PendingReleaseStatistics = namedtuple("PendingReleaseStatistics", ["object_count", "byte_count"], module=__name__)


cdef class PendingRelease(Resource):
    """What remains to be done for an object that is no longer referenced. This base class only retains `owner`."""

    cdef bint prepare(self, bint may_block) except -1:
        """The first step. Returns True if it has finished the release in stream order."""
        return False

    cdef bint run(self) except -1:
        """Release, now that `uses` are complete. Returns False to be called again later."""
        return True

    cdef int discard(self) except -1:
        """Called instead of run() if `context` has been destroyed."""
        return 0

    cdef str get_operation(self):
        return f"freeing {self.size} bytes at {self.address:#x}"


cdef class StreamReleases:
    """The releases that wait for one stream. `stream` is None once there are no more."""


cdef class DeferredReleaseQueue:
    """There is one, `queue`. Its counters are in `queue_status`, where inline functions can read them."""

    def __cinit__(self):
        self.streams, self.retries, self.synchronizing, self.unloads = deque(), deque(), deque(), deque()


cdef object popleft = deque.popleft
queue = DeferredReleaseQueue()
later_launches = UseTracker()
cdef Worker polling_worker
cdef Worker synchronizing_worker
queue_status.review_bytes = MAX_PENDING_BYTES


def get_pending_release_statistics() -> PendingReleaseStatistics:
    """The number of objects that are waiting to be released, and the bytes that they hold.

    Memory that several launches retain counts once for each of them.
    """
    with cython.critical_section(queue):
        object_count, byte_count = queue_status.pending_count, queue_status.pending_bytes
    return PendingReleaseStatistics(object_count, byte_count)


# Submitting

cdef PendingRelease create_retention(object owner, uint64_t address, size_t size):
    """Return a record that only retains `owner`, which holds `size` bytes at `address`."""
    cdef PendingRelease release = PendingRelease.__new__(PendingRelease)
    release.owner, release.address, release.size, release.frees_through_owner = owner, address, size, True
    return release


cdef int submit_release(PendingRelease release) except -1:
    """The entry point for finalizers. It never blocks, and reports a failure as a CUDAWarning."""
    if not can_release(release):
        return 0
    if is_in_host_callback():
        return hand_to_worker(release)
    return advance_release(release, SYNCHRONIZING if explicit_close_depth else NONBLOCKING)


cdef void enter_explicit_close() noexcept:
    """Until exit_explicit_close(), a release that this thread submits may block, as the caller of close() expects."""
    global explicit_close_depth
    explicit_close_depth += 1


cdef void exit_explicit_close() noexcept:
    global explicit_close_depth
    explicit_close_depth -= 1


cdef void enqueue_release(void* release) noexcept nogil:
    """Steals a reference to a PendingRelease. Needs neither the GIL nor the driver, so the driver can call it."""
    cdef PyObject* head = NULL
    if Py_IsFinalizing():
        return
    (<PendingRelease>release).next_incoming = NULL
    while not compare_exchange_pointer(&queue_status.incoming, &head, <PyObject*>release):
        (<PendingRelease>release).next_incoming = head
    wake_worker(&polling_worker)


cdef int hand_to_worker(PendingRelease release) except -1:
    mark_pending(release)
    Py_INCREF(release)
    enqueue_release(<void*>release)
    return 0


cdef int defer_release(PendingRelease release, StreamState stream, uint64_t sequence) except -1:
    """Run `release` once the work up to `sequence` in `stream` is complete."""
    release.incomplete_use_count, release.context = 1, stream.context
    return wait_for_use(release, stream, sequence)


cdef int wait_for_use(PendingRelease release, StreamState stream, uint64_t sequence) except -1:
    cdef StreamReleases releases, created = None
    cdef bint is_batch_full
    release.last_sequence = max(release.last_sequence, sequence)
    mark_pending(release)
    while True:
        with cython.critical_section(queue):
            if stream.pending_releases is None and created is not None:
                stream.pending_releases = created
                queue.streams.append(created)
            releases = <StreamReleases>stream.pending_releases
            if releases is not None:
                push_entry(releases.heap, sequence, release)
                releases.last_sequence = max(releases.last_sequence, sequence)
                releases.batched_bytes += max(release.size, <size_t>MAX_BATCH_BYTES // MAX_BATCH_COUNT)
                is_batch_full = releases.batched_bytes >= MAX_BATCH_BYTES
                break
        created = StreamReleases.__new__(StreamReleases)
        created.stream, created.heap, created.events = stream, SequenceHeap(), deque()
    if is_batch_full or not stream.allows_lazy_event_record:
        add_checkpoint(releases, stream, releases.last_sequence if is_batch_full else sequence)
    wake_worker(&polling_worker)
    return 0


cdef int add_checkpoint(StreamReleases releases, StreamState stream, uint64_t sequence) except -1:
    """Ensure that `releases.events` covers `sequence`, unless no event can be recorded in `stream` now."""
    cdef TrackingEvent event
    if sequence <= releases.recorded_sequence:
        return 0
    try:
        event = find_tracking_event(stream, sequence)
    except CUDAError:
        # The context has a sticky error, which the application's own calls report.
        return 0
    with cython.critical_section(queue):
        if event is not None and event.sequence > releases.recorded_sequence:
            releases.recorded_sequence, releases.batched_bytes, releases.unrecorded_pass_count = event.sequence, 0, 0
            releases.events.append(event)
    return 0


cdef inline void mark_pending(PendingRelease release) noexcept:
    with cython.critical_section(queue):
        if not release.is_pending:
            release.is_pending = True
            release.pending_sequence = process.sequence_number
            queue_status.synchronizing_count += release.cost == SYNCHRONIZING
            queue_status.pending_count += 1
            queue_status.unpolled_count += 1
            queue_status.pending_bytes += release.size


# Running one release

cdef int advance_release(PendingRelease release, ReleaseCost max_cost) except -1:
    """Run the steps of `release` that are possible now, and queue it for the rest."""
    cdef cy.CUresult status = cy.CUDA_SUCCESS
    cdef bint is_pushed = False, is_finished = True
    if release.context is not None:
        status = query_context(release.context)
        if status == cy.CUDA_SUCCESS:
            status = try_push_context(release.context, &is_pushed)
    if status == cy.CUDA_ERROR_NOT_PERMITTED and not is_worker_thread():
        # This is a host function that another library launched.
        return hand_to_worker(release)
    try:
        if status == cy.CUDA_ERROR_CONTEXT_IS_DESTROYED:
            release.discard()
        elif release.context is None:
            is_finished = run_steps(release, max_cost)
        else:
            is_finished = run_steps_in_relaxed_mode(release, max_cost)
    except Exception as error:
        warn_from_finalizer(release.get_operation(), error)
    finally:
        if is_finished:
            finish_release(release)
        pop_context_if_pushed(is_pushed)
    return 0


cdef inline bint run_steps_in_relaxed_mode(PendingRelease release, ReleaseCost max_cost) except -1:
    cdef bint is_finished
    cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
    try:
        is_finished = run_steps(release, max_cost)
        if is_finished:
            # Its finalizer may free memory, for which it needs this context and this capture mode.
            release.owner = None
    finally:
        restore_capture_mode(mode)
    return is_finished


cdef bint run_steps(PendingRelease release, ReleaseCost max_cost) except -1:
    """Returns True if `release` is finished. Otherwise it has been queued, and another thread may be running it."""
    cdef list uses
    if not release.is_prepared:
        release.is_prepared = True
        if release.prepare(max_cost != NONBLOCKING):
            return True
    if release.uses:
        uses, release.uses = release.uses, None
        release.incomplete_use_count = len(uses)
        for stream, sequence in uses:
            wait_for_use(release, <StreamState>stream, sequence)
        return False
    if release.cost <= max_cost and release.run():
        return True
    mark_pending(release)
    if release.cost == UNLOADING:
        with cython.critical_section(queue):
            queue.unload_bytes += release.size
            queue.unloads.append(release)
    elif release.cost == SYNCHRONIZING:
        with cython.critical_section(queue):
            queue.ready_count += 1
            queue.ready_bytes += release.size
            queue.synchronizing.append(release)
        wake_worker(&synchronizing_worker)
    else:
        with cython.critical_section(queue):
            queue.retries.append(release)
        wake_worker(&polling_worker)
    return False


cdef int finish_release(PendingRelease release) except -1:
    release.owner = None
    if release.is_pending:
        with cython.critical_section(queue):
            release.is_pending = False
            queue.released_bytes += release.size
            queue_status.synchronizing_count -= release.cost == SYNCHRONIZING
            queue_status.pending_count -= 1
            queue_status.pending_bytes -= release.size
            queue_status.review_bytes = min(queue_status.review_bytes, get_review_bytes(queue_status.pending_bytes))
        if release.cost == SYNCHRONIZING and queue_status.synchronizing_count == 0:
            clear_uses(later_launches)
    return 0


# Processing the queue

cdef inline object pop_first(object items):
    with cython.critical_section(queue):
        return popleft(items) if items else None


cdef inline void toggle_worker_step() noexcept:
    """Called before and after dequeuing and running releases."""
    if is_worker_thread():
        increment_counter(&queue.worker_step_count)


cdef int process_incoming() except -1:
    cdef PyObject* pointer = exchange_pointer(&queue_status.incoming, NULL)
    cdef list releases = []
    while pointer != NULL:
        releases.append(<object>pointer)
        Py_DECREF(<object>pointer)
        pointer = (<PendingRelease>pointer).next_incoming
    while releases:
        advance_release(<PendingRelease>releases.pop(), NONBLOCKING)
    return 0


cdef int process_stream(StreamReleases releases) except -1:
    cdef StreamState stream
    cdef TrackingEvent event
    cdef PendingRelease release
    with cython.critical_section(queue):
        stream = releases.stream
    if stream is None:
        return 0
    if not is_context_alive(stream.context):
        advance_counter(&stream.completed_sequence, releases.last_sequence)
    elif releases.last_sequence > releases.recorded_sequence and not is_complete(stream, releases.last_sequence):
        releases.unrecorded_pass_count += 1
        if (
            <size_t>stream.handle != cy.CU_STREAM_LEGACY
            or not is_worker_thread()
            or releases.unrecorded_pass_count >= LEGACY_RECORD_PASS_COUNT
        ):
            add_checkpoint(releases, stream, get_next_sequence(releases))
            add_checkpoint(releases, stream, releases.last_sequence)
    while (event := get_first_event(releases)) is not None and poll_tracking_event(stream, event):
        with cython.critical_section(queue):
            if releases.events and releases.events[0] is event:
                popleft(releases.events)
    cdef bint is_pushed = False
    toggle_worker_step()
    try:
        while (release := pop_completed_release(releases, stream)) is not None:
            # Pushed once, instead of by each release.
            if not is_pushed and stream.context.generation == process.generation:
                try_push_context(stream.context, &is_pushed)
            advance_release(release, NONBLOCKING)
    finally:
        toggle_worker_step()
        pop_context_if_pushed(is_pushed)
    return 0


cdef uint64_t get_next_sequence(StreamReleases releases) noexcept:
    with cython.critical_section(queue):
        return get_first_sequence(releases.heap)


cdef TrackingEvent get_first_event(StreamReleases releases):
    with cython.critical_section(queue):
        return <TrackingEvent>releases.events[0] if releases.events else None


cdef PendingRelease pop_completed_release(StreamReleases releases, StreamState stream):
    """Return a release whose last incomplete use was in `stream` and is now complete, or None."""
    cdef PendingRelease release
    with cython.critical_section(queue):
        while releases.heap.count and is_complete(stream, get_first_sequence(releases.heap)):
            release = <PendingRelease>pop_entry(releases.heap)
            release.incomplete_use_count -= 1
            if release.incomplete_use_count == 0:
                return release
        if releases.heap.count == 0 and releases.stream is not None:
            releases.stream = stream.pending_releases = None
    return None


cdef StreamReleases rotate_streams():
    """Return the stream that was polled least recently, and remove those that have no releases."""
    cdef StreamReleases releases
    with cython.critical_section(queue):
        while queue.streams:
            releases = <StreamReleases>popleft(queue.streams)
            if releases.stream is not None:
                queue.streams.append(releases)
                return releases
    return None


cdef list list_streams():
    cdef list result = []
    with cython.critical_section(queue):
        result += queue.streams
    return result


cdef int process_retries(Py_ssize_t max_failure_count) except -1:
    cdef PendingRelease release
    cdef Py_ssize_t remaining_count = len(queue.retries), failure_count = 0
    while remaining_count and failure_count < max_failure_count and (release := pop_first(queue.retries)) is not None:
        advance_release(release, NONBLOCKING)
        remaining_count -= 1
        failure_count += release.is_pending
    return 0


cdef int process_queue(StreamState stream, bint polls_all_streams) except -1:
    """Run the nonblocking releases that are ready."""
    global processing_depth
    cdef StreamReleases releases = None
    cdef Py_ssize_t _index, max_poll_count = MAX_POLLS_PER_WORKER_PASS if is_worker_thread() else MAX_POLLS_PER_CALL
    cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
    processing_depth += 1
    with cython.critical_section(queue):
        queue.processing_thread_count += 1
        if not is_worker_thread():
            queue_status.unpolled_count = 0
    try:
        if queue_status.incoming != NULL:
            toggle_worker_step()
            try:
                process_incoming()
            finally:
                toggle_worker_step()
        if stream is not None:
            with cython.critical_section(queue):
                releases = <StreamReleases>stream.pending_releases
            if releases is not None:
                process_stream(releases)
        if polls_all_streams:
            for releases in list_streams():
                process_stream(releases)
        for _index in range(1 if polls_all_streams else min(len(queue.streams), max_poll_count)):
            if (releases := rotate_streams()) is not None:
                process_stream(releases)
        process_retries(max_poll_count)
    finally:
        with cython.critical_section(queue):
            queue.processing_thread_count -= 1
        processing_depth -= 1
        restore_capture_mode(mode)
    return 0


cdef bint can_process() noexcept:
    """False inside a release, whose `deallocate` or finalizer may call back into core."""
    return not (processing_depth or is_worker_thread() or is_in_host_callback())


cdef int wait_for_worker_step() except -1:
    """The worker may have dequeued a release that the caller's synchronization has completed."""
    cdef uint64_t current_step = queue.worker_step_count
    if current_step % 2 == 0 or current_step == queue.stalled_step:
        return 0
    cdef double deadline = monotonic() + WORKER_TIMEOUT
    while queue.worker_step_count == current_step:
        if monotonic() > deadline:
            queue.stalled_step = current_step
            break
        sleep_briefly()
    return 0


cdef int process_pending_releases(StreamState stream) except -1:
    if can_process():
        process_queue(stream, False)
        wait_for_worker_step()
    return 0


cdef int process_after_context_sync() except -1:
    """The device is idle, so the releases that would wait for it run too."""
    cdef double deadline
    cdef int _round
    # One release can drop the last reference to another object.
    for _round in range(MAX_CASCADE_DEPTH):
        if not has_pending_releases() or not can_process():
            break
        process_queue(None, True)
        wait_for_worker_step()
        deadline = monotonic() + WORKER_TIMEOUT
        run_ready_releases()
        while queue.ready_count and monotonic() < deadline:
            sleep_briefly()
        run_unloads()
    return 0


cdef int run_synchronizing_release() except -1:
    cdef PendingRelease release = pop_first(queue.synchronizing)
    if release is None:
        return 0
    try:
        if is_worker_thread():
            release.uses = [use for use in get_pending_uses(later_launches) if use[1] > release.pending_sequence]
        advance_release(release, SYNCHRONIZING)
    finally:
        with cython.critical_section(queue):
            queue.ready_count -= 1
            queue.ready_bytes -= release.size
    return 0


cdef int run_ready_releases() except -1:
    cdef Py_ssize_t _index
    for _index in range(len(queue.synchronizing)):
        run_synchronizing_release()
    return 0


cdef int yield_to_synchronizing_release() except -1:
    with cython.critical_section(queue):
        queue.last_launch_time = monotonic()
    while monotonic() < queue.yield_deadline:
        sleep_briefly()
    return 0


cdef int run_unloads() except -1:
    cdef PendingRelease release
    cdef Py_ssize_t _index
    for _index in range(len(queue.unloads)):
        if (release := pop_first(queue.unloads)) is not None:
            with cython.critical_section(queue):
                queue.unload_bytes -= release.size
            advance_release(release, UNLOADING)
    return 0


# The worker threads

cdef bint run_worker_pass() except -1:
    process_queue(None, False)
    return len(queue.streams) or len(queue.retries)


cdef bint run_synchronizing_releases() except -1:
    """While cuMemFreeHost and similar calls wait for the device, they block the driver calls of every other thread.

    A kernel that the program launched after dropping the object may be waiting for such a call. So a release first
    waits for those launches, and a launch that begins during the release lets it reach the driver first.
    """
    while queue.synchronizing:
        with cython.critical_section(queue):
            queue.yield_deadline = monotonic() + YIELD_TIMEOUT
        try:
            if monotonic() < queue.last_launch_time + QUIET_PERIOD:
                return True
            run_synchronizing_release()
        finally:
            queue.yield_deadline = 0
    return False


def _initialize_workers() -> None:
    initialize_worker(&polling_worker, run_worker_pass)
    initialize_worker(&synchronizing_worker, run_synchronizing_releases)


def _stop_workers() -> None:
    stop_worker(&polling_worker)
    stop_worker(&synchronizing_worker)


_initialize_workers()
os.register_at_fork(after_in_child=_initialize_workers)
atexit.register(_stop_workers)

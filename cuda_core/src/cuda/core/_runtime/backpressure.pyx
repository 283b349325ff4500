# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The limits on what the DeferredReleaseQueue holds. Calls that submit work or allocate enforce them."""

cimport cython
from cpython.object cimport PyObject
from cpython.time cimport monotonic

from cuda.core._base.cpython cimport get_reference_count
from cuda.core._runtime.deferred_release cimport (
    MAX_PENDING_BYTES,
    PendingRelease,
    StreamReleases,
    can_process,
    get_next_sequence,
    get_review_bytes,
    list_streams,
    process_queue,
    queue,
    run_ready_releases,
    run_unloads,
    sleep_briefly,
)
from cuda.core._runtime.process cimport process

# For each of the two kinds of release that wait for the device.
cdef enum:
    MAX_BLOCKING_COUNT = 64
    MAX_BLOCKING_BYTES = 64 << 20

# In seconds. Work may be waiting for the calling thread, so no wait is unlimited.
cdef double BACKPRESSURE_TIMEOUT = 1
cdef double RECLAIM_TIMEOUT = 10


cdef dict find_waiting_releases():
    """Return the releases that wait for a recorded event, each with its owner's identity and reference count."""
    cdef StreamReleases releases
    cdef dict result = {}
    cdef size_t index
    cdef PyObject* owner
    for releases in list_streams():
        # No thread can finish a release, and so drop its owner, while it is in a heap.
        entries = []
        with cython.critical_section(queue):
            for index in range(releases.heap.count):
                if releases.heap.entries[index].sequence <= releases.recorded_sequence:
                    owner = <PyObject*>(<PendingRelease>releases.heap.entries[index].item).owner
                    entries.append(<object>releases.heap.entries[index].item)
                    entries.append(<size_t>owner)
                    entries.append(get_reference_count(owner))
        result.update(zip(entries[::3], zip(entries[1::3], entries[2::3])))
    return result


cdef size_t count_reclaimable_bytes() except? 0:
    """Return the bytes that waiting would free, other than those of the most recent submission.

    Memory that the application still references does not count: its owner has references outside the queue, or
    several launches retain the same address.
    """
    cdef PendingRelease release
    cdef dict releases = find_waiting_releases(), address_counts = {}, owner_counts = {}
    cdef uint64_t last_sequence = 0
    cdef size_t byte_count = 0
    for release, (owner_id, _reference_count) in releases.items():
        last_sequence = max(last_sequence, release.last_sequence)
        owner_counts[owner_id] = owner_counts.get(owner_id, 0) + 1
        address_counts[release.address] = address_counts.get(release.address, 0) + (release.size != 0)
    for release, (owner_id, reference_count) in releases.items():
        if release.last_sequence != last_sequence and address_counts[release.address] <= 1:
            if not release.frees_through_owner or reference_count <= owner_counts[owner_id]:
                byte_count += release.size
    return byte_count


cdef bint can_make_progress(uint64_t sequence) except -1:
    """Whether waiting would finish a release that is running, or that waits for work up to `sequence`."""
    cdef StreamReleases releases
    for releases in list_streams():
        if 0 < get_next_sequence(releases) <= min(sequence, releases.recorded_sequence):
            return True
    return queue.ready_count or queue.processing_thread_count


cdef int wait_for_released_bytes(uint64_t total_bytes, uint64_t sequence, double deadline) except -1:
    """Process the queue until `released_bytes` reaches `total_bytes`, or no progress is possible."""
    while queue.released_bytes < total_bytes and monotonic() < deadline and can_make_progress(sequence):
        sleep_briefly()
        process_queue(None, True)
    return 0


cdef int poll_and_limit() except -1:
    if not can_process():
        return 0
    if queue_status.pending_bytes <= queue_status.review_bytes:
        return process_queue(None, False)
    process_queue(None, True)
    cdef uint64_t released_bytes = queue.released_bytes
    cdef size_t byte_count = count_reclaimable_bytes()
    if byte_count > MAX_PENDING_BYTES:
        released_bytes += byte_count - MAX_PENDING_BYTES
        wait_for_released_bytes(released_bytes, process.sequence_number, monotonic() + BACKPRESSURE_TIMEOUT)
    with cython.critical_section(queue):
        queue_status.review_bytes = get_review_bytes(queue_status.pending_bytes)
    return 0


cdef bint reclaim_memory(AllocationRetry* retry) except -1:
    """For an allocation that has failed: wait until more pending memory is freed. Returns whether to try again."""
    if retry.attempt_count == 0:
        retry.deadline, retry.is_drained = monotonic() + RECLAIM_TIMEOUT, not can_process()
    if retry.is_drained:
        return False
    cdef uint64_t released_bytes = queue.released_bytes
    process_queue(None, True)
    run_ready_releases()
    if retry.attempt_count == 0:
        retry.sequence = process.sequence_number
    else:
        wait_for_released_bytes(released_bytes + 1, retry.sequence, retry.deadline)
    retry.attempt_count += 1
    retry.is_drained = monotonic() >= retry.deadline or not can_make_progress(retry.sequence)
    return True


cdef int limit_synchronizing_releases() except -1:
    """For allocating memory whose free synchronizes. A program that launches continuously never lets the worker run."""
    process_before_allocation()
    if (queue.ready_count >= MAX_BLOCKING_COUNT or queue.ready_bytes >= MAX_BLOCKING_BYTES) and can_process():
        run_ready_releases()
    return 0


cdef int limit_pending_unloads() except -1:
    """For loading code, which can itself wait for the device."""
    if len(queue.unloads) >= MAX_BLOCKING_COUNT or queue.unload_bytes >= MAX_BLOCKING_BYTES:
        run_unloads()
    return 0

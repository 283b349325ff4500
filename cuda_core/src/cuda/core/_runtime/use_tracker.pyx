# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The incomplete work that uses a resource."""

cimport cython

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport is_context_alive
from cuda.core._runtime.process cimport enter_relaxed_capture_mode, is_in_host_callback, restore_capture_mode
from cuda.core._runtime.stream_state cimport TrackingEvent, find_tracking_event, is_complete, poll_tracking_event

cdef enum:
    MIN_PRUNING_THRESHOLD = 16


cdef class UseTracker(Resource):
    """The last use of a resource in each stream."""


cdef int record_other_stream_use(UseTracker tracker, StreamState stream, uint64_t sequence) except -1:
    cdef StreamState previous
    cdef dict uses = {} if tracker.other_stream_uses is None else None
    with cython.critical_section(tracker):
        previous = tracker.last_stream
        if previous is stream:
            sequence = max(sequence, tracker.last_sequence)
        elif previous is not None and not is_complete(previous, tracker.last_sequence):
            if tracker.other_stream_uses is None:
                tracker.other_stream_uses = uses
            tracker.other_stream_uses[previous] = max(tracker.other_stream_uses.get(previous, 0), tracker.last_sequence)
        tracker.last_stream, tracker.last_sequence = stream, sequence
    uses = tracker.other_stream_uses
    if uses is not None and len(uses) >= max(tracker.pruning_threshold, <Py_ssize_t>MIN_PRUNING_THRESHOLD):
        prune_completed_uses(tracker)
    return 0


cdef int prune_completed_uses(UseTracker tracker) except -1:
    """Long-lived memory must not retain every stream that has used it."""
    cdef StreamState stream
    cdef TrackingEvent event
    cdef dict uses = tracker.other_stream_uses
    if is_in_host_callback():
        return 0
    with cython.critical_section(tracker):
        snapshot = uses.copy()
    cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
    try:
        for stream, sequence in snapshot.items():
            if not is_complete(stream, sequence) and is_context_alive(stream.context):
                event = find_tracking_event(stream, sequence)
                if event is None or not poll_tracking_event(stream, event):
                    continue
            with cython.critical_section(tracker):
                if uses.get(stream) == sequence:
                    del uses[stream]
    finally:
        restore_capture_mode(mode)
    tracker.pruning_threshold = 2 * len(uses)
    return 0


cdef list get_pending_uses(UseTracker tracker):
    """Return each (StreamState, sequence number) that is not known to be complete. Makes no driver call."""
    cdef StreamState stream
    cdef uint64_t sequence
    cdef list uses = []
    cdef dict other_uses = None
    with cython.critical_section(tracker):
        stream, sequence = tracker.last_stream, tracker.last_sequence
        if tracker.other_stream_uses:
            other_uses = tracker.other_stream_uses.copy()
    if stream is not None and not is_complete(stream, sequence):
        uses.append((stream, sequence))
    if other_uses is not None:
        for stream, sequence in other_uses.items():
            if not is_complete(stream, sequence):
                uses.append((stream, sequence))
    return uses


cdef int clear_uses(UseTracker tracker) except -1:
    # The streams are deallocated outside the critical section.
    cdef dict removed_uses = {}
    with cython.critical_section(tracker):
        _previous, tracker.last_stream = tracker.last_stream, None
        if tracker.other_stream_uses is not None:
            removed_uses.update(tracker.other_stream_uses)
            tracker.other_stream_uses.clear()
    return 0

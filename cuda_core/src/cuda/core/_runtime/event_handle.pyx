# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The owner of a CUevent. Observing an event's completion advances the stream in which it was recorded."""

cimport cython

from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport process_after_sync, submit_release
from cuda.core._runtime.owned_handle cimport HandleRelease, create_handle_release, release_handle
from cuda.core._runtime.process cimport (
    advance_counter,
    can_release,
    check_status,
    enter_relaxed_capture_mode,
    is_in_host_callback,
    process,
    restore_capture_mode,
)
from cuda.core._runtime.stream_state cimport (
    get_weak_reference,
    is_complete,
    is_handle_capturing,
    push_context_if_default_stream,
)

exported_handles = {}


cdef cy.CUresult destroy_event(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuEventDestroy(<cy.CUevent>handle)


cdef class ExportedEventRelease(HandleRelease):
    """Waits for the importers and for the event itself, so that a later import can treat the event as complete."""

    cdef bint run(self) except -1:
        with nogil:
            status = cy.cuEventQuery(<cy.CUevent>self.handle)
        if status == cy.CUDA_ERROR_NOT_READY or not self.owner.try_revoke():
            return False
        exported_handles.pop(self.owner.export_id, None)
        return HandleRelease.run(self)


@cython.no_gc
cdef class EventHandle(Resource):
    def __dealloc__(self):
        cdef HandleRelease release
        if self.handle == NULL or self.is_borrowed or not can_release(self):
            return
        if self.ipc_export is None and self.ipc_import_lock is None:
            release_handle(destroy_event, self.handle, self.context, "destroying an event")
            return
        cls = HandleRelease if self.ipc_export is None else ExportedEventRelease
        release = create_handle_release(cls, destroy_event, self.handle, self.context, "destroying an event")
        release.owner = self.ipc_export or self.ipc_import_lock
        submit_release(release)


cdef cy.CUresult record_event_handle(EventHandle event, StreamState stream) except? cy.CUDA_ERROR_NOT_FOUND:
    """Record `event`, and remember which tracked work its completion proves complete."""
    cdef uint64_t sequence = process.sequence_number
    cdef bint is_tracked = not is_complete(stream, stream.submitted_sequence)
    cdef bint is_pushed = push_context_if_default_stream(stream)
    event.sequence = 0
    try:
        with nogil:
            status = cy.cuEventRecord(event.handle, stream.handle)
            is_tracked = is_tracked and status == cy.CUDA_SUCCESS and not is_handle_capturing(stream.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    if is_tracked:
        reference = get_weak_reference(stream)
        with cython.critical_section(event):
            event.stream_reference, event.sequence = reference, sequence
    return status


cdef StreamState get_recording_stream(EventHandle event, uint64_t* sequence):
    """Return the stream whose work up to `sequence` precedes `event`, or None if that is unknown."""
    if event.sequence == 0 or event.is_recorded_externally or event.flags & cy.CU_EVENT_INTERPROCESS:
        return None
    with cython.critical_section(event):
        reference, sequence[0] = event.stream_reference, event.sequence
    return reference()


cdef int synchronize_event(EventHandle event, str operation) except -1:
    cdef uint64_t sequence = 0, later_sequence = 0
    cdef StreamState stream = get_recording_stream(event, &sequence)
    with nogil:
        status = cy.cuEventSynchronize(event.handle)
    check_status(status, operation)
    # Another thread may have recorded the event again before the driver read it.
    if stream is not None and get_recording_stream(event, &later_sequence) is stream and later_sequence == sequence:
        advance_counter(&stream.completed_sequence, sequence)
    return process_after_sync(stream)


cdef int complete_event(EventHandle event) except -1:
    """After a successful query of `event`: advance the stream in which it was recorded."""
    cdef uint64_t sequence = 0
    cdef StreamState stream = get_recording_stream(event, &sequence)
    if stream is None or is_complete(stream, sequence) or is_in_host_callback():
        return 0
    cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
    try:
        # It may have been recorded again since that query.
        with nogil:
            status = cy.cuEventQuery(event.handle)
        if status == cy.CUDA_SUCCESS:
            # This does not block. Memory pools and compute-sanitizer observe completion only in a synchronization.
            synchronize_event(event, "querying an event")
    finally:
        restore_capture_mode(mode)
    return 0


cdef EventHandle new_event_handle(ContextState context, unsigned int flags):
    cdef EventHandle event = EventHandle.__new__(EventHandle)
    event.context, event.flags = context, flags
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        with nogil:
            status = cy.cuEventCreate(&event.handle, flags)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "creating an event")
    return event

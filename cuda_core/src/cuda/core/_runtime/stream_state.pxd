# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState, push_context_if_needed
from cuda.core._runtime.event_pool cimport EventPool
from cuda.core._runtime.process cimport Resource, advance_counter, increment_counter, process

cdef enum:
    DEPENDENCY_SLOT_COUNT = 8

# The stream waits for the work up to `sequence` in `producer`. Sequence numbers increase across all streams, so an
# entry that outlives its producer covers no work of a later StreamState at the same address.
cdef struct Dependency:
    void* producer
    uint64_t sequence

cdef class TrackingEvent:
    cdef cy.CUevent handle
    cdef EventPool pool
    cdef uint64_t sequence  # it completes after all of its stream's work up to this sequence number

cdef class StreamState(Resource):
    cdef cy.CUstream handle
    cdef ContextState context  # None until bind_context(), and always for a default stream's token
    cdef object owner
    cdef bint is_owned
    cdef bint is_registered
    cdef bint allows_lazy_event_record
    cdef StreamState registered_state  # for a borrowed handle that is in the stream registry
    cdef uint64_t submitted_sequence
    cdef uint64_t completed_sequence
    cdef TrackingEvent tracking_event  # the most recent
    cdef Dependency dependencies[DEPENDENCY_SLOT_COUNT]
    cdef unsigned int dependency_count
    cdef object pending_releases  # managed by the DeferredReleaseQueue
    cdef list retained_objects  # of the graph that a GraphBuilder is capturing in this stream
    cdef object weak_reference
    cdef object __weakref__

cdef StreamState borrow_stream(cy.CUstream handle, object owner)
cdef StreamState resolve_stream(StreamState stream, int device_id)
cdef StreamState get_default_stream_state(cy.CUstream handle, ContextState context)
cdef StreamState get_foreign_stream_state(size_t handle, int device_id)
cdef StreamState get_release_stream(ContextState context)
cdef StreamState find_registered_stream(cy.CUstream handle)
cdef int register_stream(StreamState stream) except -1
cdef object get_weak_reference(StreamState stream)
cdef bint is_capturing(StreamState stream) except -1
cdef uint64_t get_capture_id(StreamState stream) except? 0
cdef TrackingEvent record_tracking_event(StreamState stream)
cdef TrackingEvent find_tracking_event(StreamState stream, uint64_t sequence)
cdef bint poll_tracking_event(StreamState stream, TrackingEvent event) except -1
cdef int wait_for_event(StreamState stream, cy.CUevent event) except -1
cdef void record_dependency(StreamState stream, StreamState producer, uint64_t sequence) noexcept
cdef bint is_ordered_after(StreamState stream, StreamState producer, uint64_t sequence) noexcept
cdef int insert_stream_dependency(StreamState stream, StreamState producer) except -1
cdef bint insert_use_dependency(StreamState stream, StreamState producer, uint64_t sequence) except -1
cdef int order_handle_after(cy.CUstream handle, StreamState producer) except -1


cdef inline bint is_default_stream(cy.CUstream handle) noexcept:
    return <size_t>handle <= 2


cdef inline size_t resolve_foreign_stream(size_t handle) noexcept:
    """For another library, 0 is the legacy default stream, whichever stream it is for the bindings."""
    return handle or <size_t>cy.CU_STREAM_LEGACY


cdef inline bint push_context_if_default_stream(StreamState stream) except -1:
    """The driver takes the context from the handle of any other stream."""
    if not is_default_stream(stream.handle):
        return False
    return push_context_if_needed(stream.context)


cdef inline bint is_handle_capturing(cy.CUstream handle) noexcept nogil:
    """As is_capturing(), for a caller that has pushed the context and released the GIL."""
    cdef cy.CUstreamCaptureStatus state = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef cy.CUresult status = cy.cuStreamIsCapturing(handle, &state)
    return state != cy.CU_STREAM_CAPTURE_STATUS_NONE or status == cy.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT


cdef inline StreamState bind_context(StreamState stream, int device_id):
    """Return a state with a context. A default stream uses the current context, or else that of `device_id`."""
    if stream.context is not None and stream.context.generation == process.generation:
        return stream
    return resolve_stream(stream, device_id)


cdef inline bint is_complete(StreamState stream, uint64_t sequence) noexcept:
    """Whether the work up to `sequence` is known to be complete. Makes no driver call."""
    return sequence <= stream.completed_sequence or sequence <= stream.context.completed_sequence


cdef inline uint64_t assign_sequence_number(StreamState stream) noexcept:
    """Return a sequence number that follows all the work that has been submitted to `stream`."""
    cdef uint64_t sequence = increment_counter(&process.sequence_number)
    advance_counter(&stream.submitted_sequence, sequence)
    return sequence


cdef inline uint64_t record_submission(StreamState stream) except 0:
    """Return the sequence number of the work that was just submitted to `stream`, which must not be capturing."""
    cdef uint64_t sequence = assign_sequence_number(stream)
    if not stream.allows_lazy_event_record:
        record_tracking_event(stream)
    return sequence

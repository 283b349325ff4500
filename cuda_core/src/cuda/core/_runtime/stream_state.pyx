# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The progress of each stream, and dependencies between streams.

Work that uses a tracked resource gets a sequence number. Waiting for it or polling it requires a tracking event, which
is recorded only when needed. That is impossible for a borrowed stream, which its owner may destroy, and for a
per-thread default stream, which other threads cannot access. Those record an event with each submission.
"""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef
from versioned cimport cuStreamGetCaptureInfo

from cuda.core._base.cpython cimport Py_IsFinalizing
from cuda.core._runtime.context_state cimport (
    get_context_state,
    get_current_context,
    get_primary_context,
    is_context_alive,
    pop_context_if_pushed,
)
from cuda.core._runtime.event_pool cimport acquire_event, recycle_event
from cuda.core._runtime.process cimport (
    check_status,
    ensure_driver_initialized,
    enter_relaxed_capture_mode,
    raise_driver_error,
    require_same_process,
    restore_capture_mode,
)

import threading

from cuda.bindings import driver
from cuda.core._base.errors import handle_return

# Its dictionary has this thread's per-thread default stream for each ContextState.
cdef object per_thread_streams = threading.local()
# By handle: weak references to the streams that other libraries can name and whose lifetime core knows.
cdef dict stream_registry = {}
cdef int null_stream_alias = 0


@cython.no_gc
@cython.freelist(8)
cdef class TrackingEvent:
    """An event from its context's pool. It is recorded once, and returns to the pool with its last reference."""

    def __dealloc__(self):
        if self.handle != NULL:
            recycle_event(self.pool, self.handle)


@cython.no_gc_clear
cdef class StreamState(Resource):
    def __dealloc__(self):
        if self.is_registered and not Py_IsFinalizing():
            # `owner` still holds the stream, so no other stream has this handle.
            if stream_registry.get(<size_t>self.handle) is self.weak_reference:
                stream_registry.pop(<size_t>self.handle, None)


cdef StreamState borrow_stream(cy.CUstream handle, object owner):
    """Makes no driver call."""
    cdef StreamState stream = StreamState.__new__(StreamState)
    stream.handle, stream.owner = handle, owner
    return stream


cdef object get_weak_reference(StreamState stream):
    if stream.weak_reference is None:
        reference = PyWeakref_NewRef(stream, None)
        with cython.critical_section(stream):
            if stream.weak_reference is None:
                stream.weak_reference = reference
    return stream.weak_reference


cdef int register_stream(StreamState stream) except -1:
    """Make every borrower of the handle share `stream`. The handle must stay valid while `stream` exists."""
    if not stream.is_registered:
        stream_registry[<size_t>stream.handle] = get_weak_reference(stream)
        stream.is_registered = True
    return 0


cdef StreamState find_registered_stream(cy.CUstream handle):
    reference = stream_registry.get(<size_t>handle)
    cdef StreamState stream = None if reference is None else reference()
    return stream if stream is not None and is_context_alive(stream.context) else None


cdef StreamState resolve_stream(StreamState stream, int device_id):
    cdef cy.CUcontext handle = NULL
    cdef ContextState context
    cdef StreamState registered = stream.registered_state
    if registered is not None:
        require_same_process(registered.context)
        return registered
    ensure_driver_initialized()
    if is_default_stream(stream.handle):
        context = get_current_context()
        if context is None and device_id < 0:
            raise_driver_error(cy.CUDA_ERROR_INVALID_CONTEXT, "using a default stream")
        return get_default_stream_state(stream.handle, get_primary_context(device_id) if context is None else context)
    require_same_process(stream if stream.context is None else <Resource>stream.context)
    registered = find_registered_stream(stream.handle)
    if registered is None:
        with nogil:
            status = cy.cuStreamGetCtx(stream.handle, &handle)
        check_status(status, "finding the context of a stream")
        context = get_context_state(handle)
    with cython.critical_section(stream):
        if stream.context is None and stream.registered_state is None:
            if registered is None:
                stream.context = context
            else:
                stream.registered_state = registered
    return stream if stream.registered_state is None else stream.registered_state


cdef StreamState get_default_stream_state(cy.CUstream handle, ContextState context):
    cdef StreamState stream
    if handle == NULL:
        handle = <cy.CUstream><size_t>resolve_null_stream(context)
    if <size_t>handle == cy.CU_STREAM_LEGACY:
        if context.legacy_stream is None:
            stream = borrow_stream(handle, None)
            stream.context, stream.allows_lazy_event_record = context, True
            with cython.critical_section(context):
                if context.legacy_stream is None:
                    context.legacy_stream = stream
        return <StreamState>context.legacy_stream
    streams = per_thread_streams.__dict__
    stream = streams.get(context)
    if stream is None:
        stream = streams[context] = borrow_stream(handle, None)
        stream.context = context
    return stream


cdef StreamState get_foreign_stream_state(size_t handle, int device_id):
    """Return the bound state of another library's stream. A default stream is that of the primary context."""
    cdef cy.CUstream stream = <cy.CUstream>resolve_foreign_stream(handle)
    if is_default_stream(stream):
        return get_default_stream_state(stream, get_primary_context(device_id))
    return resolve_stream(borrow_stream(stream, None), device_id)


cdef StreamState get_release_stream(ContextState context):
    """Return core's private stream for freeing memory that is no longer in use. It lasts as long as its context."""
    if context.green != NULL:
        context = get_primary_context(context.device_id)
    if context.release_stream is not None:
        return <StreamState>context.release_stream
    cdef StreamState stream = borrow_stream(NULL, None)
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        with nogil:
            status = cy.cuStreamCreate(&stream.handle, cy.CU_STREAM_NON_BLOCKING)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "creating a stream")
    stream.context, stream.allows_lazy_event_record = context, True
    with cython.critical_section(context):
        if context.release_stream is None:
            context.release_stream = stream
    if context.release_stream is not stream:
        with nogil:
            cy.cuStreamDestroy(stream.handle)
    return <StreamState>context.release_stream


cdef int resolve_null_stream(ContextState context) except -1:
    """Return the default stream that handle 0 denotes. The bindings choose it at their first call."""
    global null_stream_alias
    cdef bint is_pushed
    if not null_stream_alias:
        is_pushed = push_context_if_needed(context)
        try:
            null_id = handle_return(driver.cuStreamGetId(0), "identifying stream 0")
            legacy_id = handle_return(driver.cuStreamGetId(cy.CU_STREAM_LEGACY), "identifying the legacy stream")
        finally:
            pop_context_if_pushed(is_pushed)
        null_stream_alias = cy.CU_STREAM_LEGACY if null_id == legacy_id else cy.CU_STREAM_PER_THREAD
    return null_stream_alias


cdef bint is_capturing(StreamState stream) except -1:
    """Whether work that is submitted to `stream` would join or invalidate a capture."""
    cdef bint result, is_pushed = push_context_if_default_stream(stream)
    try:
        with nogil:
            result = is_handle_capturing(stream.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    return result


cdef uint64_t get_capture_id(StreamState stream) except? 0:
    """Returns 0 unless `stream` is capturing. Its context must be current."""
    cdef cy.CUstreamCaptureStatus state = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef cy.cuuint64_t capture_id = 0
    with nogil:
        cuStreamGetCaptureInfo(stream.handle, &state, &capture_id, NULL, NULL, NULL, NULL)
    return capture_id if state == cy.CU_STREAM_CAPTURE_STATUS_ACTIVE else 0


cdef TrackingEvent record_event(StreamState stream, bint* is_captured):
    """Record a pooled event. With `is_captured`, also report whether that happened inside a capture."""
    cdef TrackingEvent event = TrackingEvent.__new__(TrackingEvent)
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        event.pool = stream.context.event_pool
        event.handle = acquire_event(event.pool)
        event.sequence = process.sequence_number
        with nogil:
            status = cy.cuEventRecord(event.handle, stream.handle)
            if is_captured != NULL:
                is_captured[0] = is_handle_capturing(stream.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "recording an event")
    return event


cdef TrackingEvent publish_tracking_event(StreamState stream, TrackingEvent event):
    with cython.critical_section(stream):
        previous = stream.tracking_event  # deallocated outside the critical section
        if previous is None or previous.sequence <= event.sequence:
            stream.tracking_event = event
    return event


cdef TrackingEvent record_tracking_event(StreamState stream):
    """`stream` must not be capturing."""
    return publish_tracking_event(stream, record_event(stream, NULL))


cdef TrackingEvent find_tracking_event(StreamState stream, uint64_t sequence):
    """Return an event that covers `sequence`, and record one if necessary.

    Returns None if that is impossible now: `stream` is capturing, or is another thread's per-thread default stream.
    """
    cdef bint is_captured = False
    with cython.critical_section(stream):
        event = stream.tracking_event
    if event is not None and event.sequence >= sequence:
        return event
    if <size_t>stream.handle == cy.CU_STREAM_PER_THREAD:
        if per_thread_streams.__dict__.get(stream.context) is not stream:
            return None
    if is_capturing(stream):
        return None
    # Another thread may begin a capture in between, which a query of the captured event would invalidate.
    event = record_event(stream, &is_captured)
    return None if is_captured or was_captured(event) else publish_tracking_event(stream, event)


cdef bint was_captured(TrackingEvent event) except -1:
    """Whether `event` was recorded inside a capture that has since ended."""
    cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
    try:
        with nogil:
            status = cy.cuEventQuery(event.handle)
    finally:
        restore_capture_mode(mode)
    return status == cy.CUDA_ERROR_CAPTURED_EVENT or status == cy.CUDA_ERROR_INVALID_VALUE


cdef bint poll_tracking_event(StreamState stream, TrackingEvent event) except -1:
    """Return whether `event` is complete, and if so advance `stream`. Requires the relaxed capture mode.

    After a kernel has failed, every event counts as complete.
    """
    if is_complete(stream, event.sequence):
        return True
    with nogil:
        status = cy.cuEventQuery(event.handle)
        # This does not block. Memory pools and compute-sanitizer observe completion only in a synchronization.
        if status == cy.CUDA_SUCCESS:
            cy.cuEventSynchronize(event.handle)
    if status == cy.CUDA_ERROR_NOT_READY or status == cy.CUDA_ERROR_NOT_PERMITTED:
        return False
    advance_counter(&stream.completed_sequence, event.sequence)
    return True


cdef int wait_for_event(StreamState stream, cy.CUevent event) except -1:
    cdef bint is_pushed = push_context_if_default_stream(stream)
    try:
        with nogil:
            status = cy.cuStreamWaitEvent(stream.handle, event, 0)
    finally:
        pop_context_if_pushed(is_pushed)
    return check_status(status, "making a stream wait")


cdef void record_dependency(StreamState stream, StreamState producer, uint64_t sequence) noexcept:
    """Remember that `stream` waits for the work up to `sequence` in `producer`. The oldest entry is evicted."""
    cdef int index
    cdef Dependency* dependency = NULL
    with cython.critical_section(stream):
        for index in range(DEPENDENCY_SLOT_COUNT):
            if stream.dependencies[index].producer == <void*>producer:
                dependency = &stream.dependencies[index]
        if dependency == NULL:
            dependency = &stream.dependencies[stream.dependency_count % DEPENDENCY_SLOT_COUNT]
            stream.dependency_count += 1
            dependency.producer, dependency.sequence = <void*>producer, 0
        dependency.sequence = max(dependency.sequence, sequence)


cdef bint is_ordered_after(StreamState stream, StreamState producer, uint64_t sequence) noexcept:
    """Whether the next work in `stream` is known to run after the work up to `sequence` in `producer`."""
    cdef int index
    cdef bint result = stream is producer or is_complete(producer, sequence)
    if not result:
        with cython.critical_section(stream):
            for index in range(DEPENDENCY_SLOT_COUNT):
                if stream.dependencies[index].producer == <void*>producer:
                    result = stream.dependencies[index].sequence >= sequence
    return result


cdef int insert_stream_dependency(StreamState stream, StreamState producer) except -1:
    """Order the next work in `stream` after all the work that is now in `producer`."""
    cdef uint64_t sequence = process.sequence_number
    cdef bint is_tracked = not is_complete(producer, producer.submitted_sequence)
    cdef TrackingEvent event
    if is_default_stream(stream.handle) and stream.context is not producer.context:
        # The two calls need different contexts.
        event = record_event(producer, NULL)
        wait_for_event(stream, event.handle)
        is_tracked = is_tracked and not is_capturing(producer)
    else:
        is_tracked = record_and_wait(stream.handle, producer, is_tracked)
    if is_tracked:
        record_dependency(stream, producer, sequence)
    return 0


cdef inline bint record_and_wait(cy.CUstream handle, StreamState producer, bint checks_capture) except -1:
    """Make `handle` wait for `producer`. With `checks_capture`, returns whether that happened outside a capture."""
    cdef cy.CUevent event = NULL
    cdef bint is_pushed = push_context_if_needed(producer.context)
    try:
        event = acquire_event(producer.context.event_pool)
        with nogil:
            status = cy.cuEventRecord(event, producer.handle)
            if status == cy.CUDA_SUCCESS:
                status = cy.cuStreamWaitEvent(handle, event, 0)
            checks_capture = checks_capture and not is_handle_capturing(producer.handle)
    finally:
        if event != NULL:
            recycle_event(producer.context.event_pool, event)
        pop_context_if_pushed(is_pushed)
    check_status(status, "making a stream wait for another")
    return checks_capture


cdef bint insert_use_dependency(StreamState stream, StreamState producer, uint64_t sequence) except -1:
    """Order the next work in `stream`, which must not be capturing, after `sequence` in `producer`.

    Returns False if find_tracking_event() finds no event for it.
    """
    if is_ordered_after(stream, producer, sequence) or not is_context_alive(producer.context):
        return True
    cdef TrackingEvent event = find_tracking_event(producer, sequence)
    if event is None:
        return False
    wait_for_event(stream, event.handle)
    record_dependency(stream, producer, event.sequence)
    return True


cdef int order_handle_after(cy.CUstream handle, StreamState producer) except -1:
    """As insert_stream_dependency(), for a raw handle. Captured work cannot wait for work outside the capture."""
    cdef bint is_possible, is_pushed = push_context_if_needed(producer.context)
    try:
        with nogil:
            is_possible = not is_handle_capturing(handle) or (
                <size_t>producer.handle != cy.CU_STREAM_LEGACY and is_handle_capturing(producer.handle)
            )
        if is_possible:
            record_and_wait(handle, producer, False)
    finally:
        pop_context_if_pushed(is_pushed)
    return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Deallocation of memory through its resource.

If the deallocation stream is known to be ordered after every use, the free is submitted to that stream. Otherwise the
deferred release queue frees the memory once the uses are complete, because a stream wait could add a dependency on
unrelated later work. Stream waits are inserted only for a user-defined resource, whose deallocate() must be called
without delay.
"""

from libc.stdint cimport uint64_t

from cuda.core._memory.resource cimport (
    CALL_DEALLOCATE,
    FREE_GRAPH_MEMORY,
    FREE_SYNCHRONOUSLY,
    FreePolicy,
    MemoryResource,
)
from cuda.core._runtime.context_state cimport is_context_alive, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport SYNCHRONIZING, defer_release
from cuda.core._runtime.process cimport can_release, check_status, is_in_host_callback, process
from cuda.core._runtime.stream_state cimport (
    TrackingEvent,
    bind_context,
    find_tracking_event,
    get_capture_id,
    get_default_stream_state,
    get_release_stream,
    insert_use_dependency,
    is_capturing,
    is_complete,
    is_default_stream,
    is_handle_capturing,
    is_ordered_after,
    poll_tracking_event,
    push_context_if_default_stream,
)
from cuda.core._runtime.worker cimport is_worker_thread
from cuda.core._stream cimport wrap_stream_state


cdef class MemoryRelease(PendingRelease):
    """Frees nothing itself, but retains `owner` until the work now in the deallocation stream is complete."""

    cdef bint prepare(self, bint may_block) except -1:
        cdef StreamState stream = self.bind_deallocation_stream()
        if self.uses:
            self.uses = [use for use in self.uses if not is_use_ordered(self, stream, <tuple>use)]
        if self.uses:
            self.order_uses(stream, may_block)
        if not self.uses and self.free_in_stream(stream, may_block):
            self.record_free(stream)
            return True
        # The deallocation stream may contain unrecorded uses, such as a kernel that received the raw address.
        self.uses = [*(self.uses or ()), (stream, assign_sequence_number(stream))]
        return False

    cdef bint run(self) except -1:
        return self.try_revoke() and self.free_unused()

    cdef StreamState bind_deallocation_stream(self):
        cdef StreamState stream = bind_context(self.stream, -1)
        if <size_t>stream.handle == cy.CU_STREAM_PER_THREAD:
            # CU_STREAM_PER_THREAD denotes the stream of the calling thread, not of the allocating thread.
            return get_default_stream_state(stream.handle, stream.context)
        return stream

    cdef int order_uses(self, StreamState stream, bint may_block) except -1:
        """Order pending uses before `stream` where possible, and remove those from `uses`."""
        return 0

    cdef bint free_in_stream(self, StreamState stream, bint may_block) except -1:
        """Free the memory on `stream`, which is ordered after every use. Return False if that is not possible now."""
        return False

    cdef bint free_unused(self) except -1:
        """Free the memory after every use has completed. Return False to request a later retry."""
        if self.ipc_state is not None:
            self.ipc_state.mark_freed()
        return True

    cdef bint try_revoke(self) except -1:
        return self.ipc_state is None or self.ipc_state.try_revoke()

    cdef int record_free(self, StreamState stream) except -1:
        """Retain the pool and the IPC import lock until the free just submitted to `stream` is complete."""
        cdef PendingRelease release
        import_lock = None if self.ipc_state is None else self.ipc_state.mark_freed()
        if self.pool_frees is None and import_lock is None:
            return 0
        cdef uint64_t sequence = record_submission(stream)
        if self.pool_frees is not None:
            record_stream_use(self.pool_frees, stream, sequence)
        if import_lock is not None:
            release = ImportLockRelease.__new__(ImportLockRelease)
            release.owner = import_lock
            defer_release(release, stream, sequence)
        return 0


cdef class ImportLockRelease(PendingRelease):
    cdef bint run(self) except -1:
        self.owner.unlock()
        return True


cdef inline bint is_use_ordered(MemoryRelease release, StreamState stream, tuple use) except -1:
    cdef StreamState producer = <StreamState>use[0]
    # Two Stream objects that borrow one handle have separate states. Equal handles identify the same stream only if the
    # deallocation stream is still the allocation stream, whose handle cannot have been reused.
    if producer.handle == stream.handle and not is_default_stream(stream.handle) and not release.has_new_stream:
        return True
    return is_ordered_after(stream, producer, use[1])


cdef class StreamOrderedRelease(MemoryRelease):
    cdef bint is_graph_memory

    cdef bint free_in_stream(self, StreamState stream, bint may_block) except -1:
        cdef cy.CUresult status = cy.CUDA_SUCCESS
        cdef bint is_captured, is_pushed
        # A worker thread submits nothing to the application's streams, in which a capture may begin at any time.
        if is_worker_thread() or (self.ipc_state is not None and (is_capturing(stream) or not self.try_revoke())):
            return False
        is_pushed = stream.context is not self.context and push_context_if_needed(stream.context)
        try:
            with nogil:
                is_captured = is_handle_capturing(stream.handle)
                if not is_captured and self.address:
                    status = cy.cuMemFreeAsync(self.address, stream.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        # cuMemFreeAsync fails inside a host function, or if another thread has just begun a capture. free_unused() then
        # retries and reports any persistent error.
        return not is_captured and (
            status == cy.CUDA_SUCCESS or (self.is_graph_memory and status == cy.CUDA_ERROR_INVALID_VALUE)
        )

    cdef bint free_unused(self) except -1:
        cdef StreamState stream = get_release_stream(self.context)
        free_async(self.address, stream, self.is_graph_memory)
        self.record_free(stream)
        return True


cdef int free_async(cy.CUdeviceptr address, StreamState stream, bint is_graph_memory) except -1:
    if address == 0:
        return 0
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        with nogil:
            status = cy.cuMemFreeAsync(address, stream.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    # Graph memory needs a free only if a launch left it allocated; otherwise the driver rejects the address.
    if not (is_graph_memory and status == cy.CUDA_ERROR_INVALID_VALUE):
        check_status(status, "freeing memory")
    return 0


cdef class SynchronousRelease(MemoryRelease):
    cdef bint free_in_stream(self, StreamState stream, bint may_block) except -1:
        if not may_block or is_capturing(stream):
            return False
        return call_deallocate(self, wrap_stream_state(self.stream))

    cdef bint free_unused(self) except -1:
        return call_deallocate(self, None)


cdef class UserResourceRelease(MemoryRelease):
    cdef bint prepare(self, bint may_block) except -1:
        if self.context is None:
            # CUDA has not used the memory, and there may be no driver.
            return call_deallocate(self, wrap_stream_state(self.stream))
        return MemoryRelease.prepare(self, may_block)

    cdef int order_uses(self, StreamState stream, bint may_block) except -1:
        if not is_capturing(stream):
            self.uses = [use for use in self.uses if not insert_use_dependency(stream, use[0], use[1])]
        elif may_block:
            # A capture cannot wait for work outside it.
            self.uses = [use for use in self.uses if not synchronize_use(use[0], use[1])]
        return 0

    cdef bint free_in_stream(self, StreamState stream, bint may_block) except -1:
        # A user-defined resource may deallocate during a capture, but not from a worker thread, which does not
        # participate in the capture.
        if (is_worker_thread() and is_capturing(stream)) or not self.try_revoke():
            return False
        return call_deallocate(self, wrap_stream_state(self.stream))

    cdef int record_free(self, StreamState stream) except -1:
        if self.pool_frees is not None and is_capturing(stream):
            return 0
        return MemoryRelease.record_free(self, stream)

    cdef bint free_unused(self) except -1:
        cdef StreamState stream = self.bind_deallocation_stream()
        if is_capturing(stream):
            return False
        call_deallocate(self, wrap_stream_state(self.stream))
        self.record_free(stream)
        return True

    cdef int discard(self) except -1:
        # Device-accessible memory was destroyed with the context, and its address may have been reused.
        if not self.resource.is_device_accessible:
            call_deallocate(self, wrap_stream_state(self.stream))
        return 0


cdef bint call_deallocate(MemoryRelease release, object stream) except -1:
    cdef ContextState context = release.stream.context
    cdef bint is_pushed = False
    if stream is not None and context is not None and context.generation == process.generation:
        # A default stream is passed as a special handle, which denotes the stream of the current context.
        is_pushed = push_context_if_default_stream(release.stream)
    try:
        release.resource.deallocate(release.address, release.size, stream=stream)
    finally:
        pop_context_if_pushed(is_pushed)
    return True


cdef bint synchronize_use(StreamState stream, uint64_t sequence) except -1:
    cdef TrackingEvent event = find_tracking_event(stream, sequence)
    if event is None:
        return False
    with nogil:
        cy.cuEventSynchronize(event.handle)
    return poll_tracking_event(stream, event)


cdef MemoryRelease set_resource(Allocation allocation, object resource, StreamState stream, ContextState context):
    """Set `resource` as the deallocator of `allocation` and `stream` as its deallocation stream.

    `context` is None if CUDA has not been initialized or no context is current.
    """
    cdef FreePolicy policy = CALL_DEALLOCATE
    cdef MemoryRelease release
    if isinstance(resource, MemoryResource) and context is not None:
        policy = (<MemoryResource>resource).free_policy
    if policy == CALL_DEALLOCATE:
        release = UserResourceRelease.__new__(UserResourceRelease)
    elif policy == FREE_SYNCHRONOUSLY:
        release = SynchronousRelease.__new__(SynchronousRelease)
        release.cost = SYNCHRONIZING
    else:
        release = StreamOrderedRelease.__new__(StreamOrderedRelease)
        (<StreamOrderedRelease>release).is_graph_memory = policy == FREE_GRAPH_MEMORY
    release.address, release.size = allocation.address, allocation.size
    release.resource, release.stream, release.context = resource, stream, context
    allocation.resource, allocation.release = resource, release
    return release


cdef int set_deallocation_stream_state(Allocation allocation, StreamState stream) except -1:
    if not isinstance(allocation.release, MemoryRelease):
        return 0
    cdef MemoryRelease release = <MemoryRelease>allocation.release
    cdef StreamState previous = release.stream
    if previous is stream:
        return 0
    if previous.context is not None and not previous.allows_lazy_event_record and not is_in_host_callback():
        # record_allocation() has recorded no event, and the stream's owner may now destroy it.
        if not is_complete(previous, previous.submitted_sequence) and is_context_alive(previous.context):
            find_tracking_event(previous, previous.submitted_sequence)
    release.stream, release.has_new_stream = stream, True
    return 0


cdef int free_in_capture(Allocation allocation, bint accepts_any_capture) except -1:
    """Add a free node for graph memory to the capture that allocated it, or to any if `accepts_any_capture`.

    The free cannot be deferred until the last reference is released, because the captured work holds a reference.
    """
    if allocation.release is None or not can_release(allocation) or is_in_host_callback():
        return 0
    cdef StreamState stream = bind_context(allocation.release.stream, allocation.device_id)
    cdef uint64_t capture_id
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        capture_id = get_capture_id(stream)
    finally:
        pop_context_if_pushed(is_pushed)
    if capture_id == allocation.capture_id or (capture_id and accepts_any_capture):
        free_async(allocation.address, stream, False)
        allocation.release = None
    return 0

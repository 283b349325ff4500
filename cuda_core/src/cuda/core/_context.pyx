# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The public Context class, and the green contexts that core creates."""

cimport cython
from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport (
    get_primary_context,
    is_context_alive,
    pop_context,
    pop_context_if_pushed,
    push_context,
    push_context_if_needed,
    register_green_context,
)
from cuda.core._runtime.deferred_release cimport (
    SYNCHRONIZING,
    PendingRelease,
    process_after_context_sync,
    submit_release,
)
from cuda.core._runtime.event_pool cimport EventPool, destroy_pooled_events
from cuda.core._runtime.process cimport (
    advance_counter,
    check_status,
    process,
    raise_closed_error,
    require_same_process,
    warn_on_error,
)

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from cuda.core._device_resources import DeviceResources
    from cuda.core._stream import Stream, StreamOptions

cdef object CUcontext = driver.CUcontext


def __getattr__(name: str) -> object:
    """NVIDIA's core defines ContextOptions in this module. It is imported on first use, to keep Device() fast."""
    if name != "ContextOptions":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cuda.core._device_resources import ContextOptions

    return ContextOptions


cdef class GreenContextRelease(PendingRelease):
    cdef cy.CUgreenCtx green
    cdef cy.CUcontext handle
    cdef EventPool event_pool

    cdef bint run(self) except -1:
        # No stream of the context remains, but their work may still be running.
        push_context(self.handle)
        try:
            with nogil:
                cy.cuCtxSynchronize()
            destroy_pooled_events(self.event_pool)
        finally:
            pop_context()
        with nogil:
            status = cy.cuGreenCtxDestroy(self.green)
        warn_on_error(status, self.get_operation())
        return True

    cdef str get_operation(self):
        return "destroying a green context"


@cython.no_gc
cdef class GreenContextOwner:
    cdef GreenContextRelease release

    def __dealloc__(self):
        submit_release(self.release)


cdef ContextState new_green_context(int device_id, size_t descriptor):
    cdef ContextState state = ContextState.__new__(ContextState)
    cdef GreenContextRelease release = GreenContextRelease.__new__(GreenContextRelease)
    # Its memory belongs to the primary context, whose reset destroys it too.
    state.device_id, release.context = device_id, get_primary_context(device_id)
    with nogil:
        status = cy.cuGreenCtxCreate(
            &state.green, <cy.CUdevResourceDesc>descriptor, device_id, cy.CU_GREEN_CTX_DEFAULT_STREAM
        )
        if status == cy.CUDA_SUCCESS:
            status = cy.cuCtxFromGreenCtx(&state.handle, state.green)
        if status == cy.CUDA_SUCCESS:
            status = cy.cuCtxGetId(state.handle, &state.id)
    check_status(status, "creating a green context")
    release.green, release.handle, release.event_pool = state.green, state.handle, state.event_pool
    release.cost = SYNCHRONIZING
    cdef GreenContextOwner owner = GreenContextOwner.__new__(GreenContextOwner)
    owner.release, state.owner = release, owner
    register_green_context(state)
    return state


cdef Context wrap_context(ContextState state):
    cdef Context wrapper, created = None
    while True:
        with cython.critical_section(state):
            wrapper = <Context>state.wrapper
            if wrapper is not None and wrapper.state is not None:
                return wrapper
            if created is not None:
                state.wrapper = created
                return created
        created = Context.__new__(Context)
        created.state = state


cdef int synchronize_context(ContextState context) except -1:
    cdef uint64_t sequence = process.sequence_number
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        with nogil:
            status = cy.cuCtxSynchronize()
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "waiting for a device")
    advance_counter(&context.completed_sequence, sequence)
    process_after_context_sync()
    return 0


cdef ContextState get_open_context_state(Context context):
    if context.state is None:
        raise_closed_error(context)
    is_context_alive(context.state)
    require_same_process(context.state)
    return context.state


cdef class Context:
    """A CUDA context. Obtain one from a Device, Stream or Event. Device.create_context() creates a green context."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("A Context cannot be created directly. Use Device.context or Device.create_context().")

    def create_stream(self, options: StreamOptions | dict[str, object] | None = None) -> Stream:
        """Create a stream whose work runs on this green context's partition (cuGreenCtxStreamCreate)."""
        return factories.create_green_stream(self, options)

    @property
    def is_green(self) -> bool:
        """Whether this is a green context, which runs on a partition of its device."""
        return self.state is not None and self.state.green != NULL

    @property
    def resources(self) -> DeviceResources:
        """The multiprocessors and work queues that this context uses."""
        from cuda.core._device_resources import get_device_resources

        return get_device_resources(get_open_context_state(self).device_id, self)

    @property
    def handle(self) -> driver.CUcontext | None:
        return None if self.state is None else CUcontext(<size_t>self.state.handle)

    @property
    def is_closed(self) -> bool:
        return self.state is None

    def close(self) -> None:
        """Release this reference. Objects that were created in the context remain valid."""
        cdef cy.CUcontext current = NULL
        if self.state is not None and self.state.owner is not None and self.state.generation == process.generation:
            cy.cuCtxGetCurrent(&current)
            if current == self.state.handle:
                raise RuntimeError("A green context cannot be closed while it is current. Call set_current() first.")
        self.state = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Context):
            return NotImplemented
        return self.state is (<Context>other).state

    def __hash__(self) -> int:
        return hash(self.state)

    def __repr__(self) -> str:
        if self.state is None:
            return "<Context closed>"
        kind = " green" if self.is_green else ""
        return f"<Context handle={<size_t>self.state.handle:#x} device={self.state.device_id}{kind}>"

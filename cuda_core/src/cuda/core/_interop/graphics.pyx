# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""OpenGL interoperability: buffers and images that are registered with CUDA."""

cimport cython

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer
from cuda.core._runtime.allocation cimport Allocation, create_allocation, record_consumer_uses
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    get_primary_context,
    pop_context_if_pushed,
    push_context_if_needed,
)
from cuda.core._runtime.deferred_release cimport submit_release
from cuda.core._runtime.ordering cimport wait_for_pending_uses
from cuda.core._runtime.owned_handle cimport HandleRelease, create_handle_release
from cuda.core._runtime.process cimport Resource, can_release, check_status, raise_closed_error, require_same_process
from cuda.core._runtime.stream_state cimport StreamState, record_submission
from cuda.core._runtime.use_tracker cimport record_stream_use
from cuda.core._stream cimport bind_stream, get_stream_state

import operator
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import create_driver_error

if TYPE_CHECKING:
    from cuda.core._stream import Stream

REGISTER_FLAGS = {"none": 0, "read_only": 1, "write_discard": 2, "surface_load_store": 4, "texture_gather": 8}
UNMAPPED_MESSAGE = "This view refers to OpenGL memory that has been unmapped. Map its GraphicsResource again."
GL_CONTEXT_HINT = "The OpenGL context that owns the object must be current in this thread and use this device."


cdef cy.CUresult unregister_resource(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuGraphicsUnregisterResource(<cy.CUgraphicsResource>handle)


@cython.no_gc_clear
cdef class Registration(Resource):
    cdef cy.CUgraphicsResource handle
    cdef ContextState context
    cdef StreamState map_stream

    def __dealloc__(self):
        if self.handle != NULL and can_release(self):
            operation = "unregistering a graphics resource"
            submit_release(
                create_handle_release(HandleRelease, unregister_resource, self.handle, self.context, operation)
            )


cdef class MappedBuffer(Buffer):
    """The Buffer of a mapped GraphicsResource. close() unmaps it, and its views raise until it is mapped again."""

    cdef Registration registration

    @property
    def owner(self) -> None:
        return None

    def close(self, stream: Stream | None = None) -> None:
        """Unmap the memory after its recorded uses, on `stream` or else on the stream that mapped it."""
        if self.allocation is not None:
            unmap_resource(self.registration, self.allocation, stream)
            self.allocation = self.registration = None


cdef int unmap_resource(Registration registration, Allocation allocation, object stream) except -1:
    cdef StreamState stream_state = registration.map_stream
    if stream is not None:
        stream_state = bind_stream(stream, registration.context.device_id)
    record_consumer_uses(allocation)
    wait_for_pending_uses(stream_state, allocation)
    cdef bint is_pushed = push_context_if_needed(registration.context)
    try:
        with nogil:
            status = cy.cuGraphicsUnmapResources(1, &registration.handle, stream_state.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "unmapping a graphics resource")
    # Clear `owner` so that remaining views do not defer unregistration, which requires a live OpenGL object and
    # context.
    allocation.invalid_reason, allocation.owner = UNMAPPED_MESSAGE, None
    return 0


cdef GraphicsResource register_resource(object register_function, tuple gl_arguments, object flags):
    cdef GraphicsResource resource = GraphicsResource.__new__(GraphicsResource)
    cdef Registration registration = Registration.__new__(Registration)
    flag_bits = 0
    for flag in () if flags is None else (flags,) if isinstance(flags, str) else flags:
        if flag not in REGISTER_FLAGS:
            raise ValueError(f"Unknown register flag {flag!r}: the flags are {', '.join(REGISTER_FLAGS)}")
        flag_bits |= REGISTER_FLAGS[flag]
    gl_arguments = tuple([operator.index(argument) for argument in gl_arguments])
    registration.context = get_current_context() or get_primary_context(0)
    cdef bint is_pushed = push_context_if_needed(registration.context)
    try:
        status, handle = register_function(*gl_arguments, flag_bits)
    finally:
        pop_context_if_pushed(is_pushed)
    if status:
        raise create_driver_error(status, f"registering OpenGL object {gl_arguments[0]}", GL_CONTEXT_HINT)
    registration.handle = <cy.CUgraphicsResource><size_t>int(handle)
    resource.registration = registration
    return resource


cdef class GraphicsResource:
    """An OpenGL buffer or image registered with CUDA. Create one with from_gl_buffer() or from_gl_image()."""

    cdef Registration registration
    cdef MappedBuffer mapped_buffer
    cdef Allocation allocation  # of the most recent mapping
    cdef object context_manager_stream
    cdef object __weakref__

    def __init__(self) -> None:
        raise RuntimeError(
            "A GraphicsResource cannot be constructed directly. Use from_gl_buffer() or from_gl_image()."
        )

    @classmethod
    def from_gl_buffer(
        cls, gl_buffer: int, *, flags: str | tuple[str, ...] | list[str] | None = None, stream: Stream | None = None
    ) -> GraphicsResource:
        """Register an OpenGL buffer. If `stream` is set, `with` maps the buffer on it and yields the Buffer."""
        if stream is not None:
            get_stream_state(stream)
        cdef GraphicsResource resource = register_resource(driver.cuGraphicsGLRegisterBuffer, (gl_buffer,), flags)
        resource.context_manager_stream = stream
        return resource

    @classmethod
    def from_gl_image(
        cls, image: int, target: int, *, flags: str | tuple[str, ...] | list[str] | None = None
    ) -> GraphicsResource:
        """Register an OpenGL texture or renderbuffer. `target` is its OpenGL target, such as GL_TEXTURE_2D."""
        return register_resource(driver.cuGraphicsGLRegisterImage, (image, target), flags)

    def map(self, *, stream: Stream) -> Buffer:
        """Map the resource for work submitted to `stream` after this call. Closing the returned Buffer unmaps it."""
        cdef Registration registration = get_registration(self)
        cdef StreamState stream_state = bind_stream(stream, registration.context.device_id)
        cdef Allocation allocation = self.allocation
        cdef cy.CUdeviceptr address = 0
        cdef size_t size = 0
        if self.is_mapped:
            raise RuntimeError("This GraphicsResource is already mapped. Close its Buffer, or call unmap().")
        cdef bint is_pushed = push_context_if_needed(registration.context)
        try:
            with nogil:
                status = cy.cuGraphicsMapResources(1, &registration.handle, stream_state.handle)
                if status == cy.CUDA_SUCCESS:
                    status = cy.cuGraphicsResourceGetMappedPointer(&address, &size, registration.handle)
                    if status != cy.CUDA_SUCCESS:
                        cy.cuGraphicsUnmapResources(1, &registration.handle, stream_state.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "mapping a graphics resource as a Buffer")
        if allocation is None or (allocation.address, allocation.size) != (address, size):
            allocation = self.allocation = create_allocation(address, size, registration.context.device_id)
        allocation.invalid_reason, allocation.owner, registration.map_stream = None, registration, stream_state
        # Only this stream is ordered after OpenGL's work, so record a use for DLPack consumers to wait for.
        record_stream_use(allocation, stream_state, record_submission(stream_state))
        self.mapped_buffer = MappedBuffer.__new__(MappedBuffer)
        self.mapped_buffer.allocation, self.mapped_buffer.registration = allocation, registration
        return self.mapped_buffer

    def unmap(self, *, stream: Stream | None = None) -> None:
        """Close the Buffer that map() returned."""
        get_registration(self)
        if not self.is_mapped:
            raise RuntimeError("This GraphicsResource is not mapped.")
        self.mapped_buffer.close(stream)

    def close(self, stream: Stream | None = None) -> None:
        """Unmap the resource if it is mapped, and unregister it."""
        if self.mapped_buffer is not None:
            self.mapped_buffer.close(stream)
        self.registration = self.mapped_buffer = self.allocation = self.context_manager_stream = None

    def __enter__(self) -> GraphicsResource | Buffer:
        return self if self.context_manager_stream is None else self.map(stream=self.context_manager_stream)

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_mapped(self) -> bool:
        return self.mapped_buffer is not None and self.mapped_buffer.allocation is not None

    @property
    def is_closed(self) -> bool:
        return self.registration is None

    @property
    def handle(self) -> int:
        """The CUgraphicsResource."""
        return 0 if self.registration is None else <size_t>self.registration.handle

    @property
    def resource_handle(self) -> int:
        """The same as `handle`."""
        return self.handle

    def __repr__(self) -> str:
        if self.registration is None:
            return "<GraphicsResource closed>"
        return f"<GraphicsResource handle={self.handle:#x}{' mapped' if self.is_mapped else ''}>"


cdef Registration get_registration(GraphicsResource resource):
    if resource.registration is None:
        raise_closed_error(resource)
    require_same_process(resource.registration.context)
    return resource.registration

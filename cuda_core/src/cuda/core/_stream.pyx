# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The public Stream class, the default streams, and the conversion of foreign streams."""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport get_environment_dict
from cuda.core._context cimport get_open_context_state, wrap_context
from cuda.core._context cimport Context as ContextWrapper
from cuda.core._event cimport Event, get_event_handle, new_event
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport process_after_sync
from cuda.core._runtime.event_handle cimport EventHandle, get_recording_stream, record_event_handle
from cuda.core._runtime.owned_handle cimport own_handle
from cuda.core._runtime.process cimport advance_counter, check_status, process
from cuda.core._runtime.stream_state cimport (
    borrow_stream,
    get_default_stream_state,
    insert_stream_dependency,
    is_default_stream,
    push_context_if_default_stream,
    record_dependency,
    register_stream,
    wait_for_event,
)

import functools
import operator
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.environment import envvar_bool
from cuda.core._base.errors import InvalidValueError, convert_options, handle_return
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from collections.abc import Generator

    from cuda.core._context import Context
    from cuda.core._device import Device
    from cuda.core._device_resources import DeviceResources
    from cuda.core._event import EventOptions
    from cuda.core.typing import IsStreamType


@dataclass
class StreamOptions:
    """A `nonblocking` stream does not synchronize with the legacy default stream. Lower `priority` values run first."""

    nonblocking: bool = True
    priority: int | None = None


cdef class Stream:
    """A CUDA stream. Obtain one from Device.create_stream()."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("A Stream cannot be created directly. Use Device.create_stream() or Stream.from_handle().")

    @staticmethod
    def from_handle(handle: int | driver.CUstream) -> Stream:
        """Wrap a CUstream without taking ownership. Its owner must not destroy it while the wrapper is in use."""
        return new_stream_wrapper(borrow_stream(<cy.CUstream><size_t>PyNumber_Index(handle), None))

    def __cuda_stream__(self) -> tuple[int, int]:
        get_stream_state(self)
        return 0, export_handle(self)

    def sync(self) -> None:
        """Wait for all work in the stream (cuStreamSynchronize)."""
        cdef StreamState state = bind_stream(self, -1)
        cdef uint64_t sequence = process.sequence_number
        cdef bint is_pushed = push_context_if_default_stream(state)
        try:
            with nogil:
                status = cy.cuStreamSynchronize(state.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "waiting for a stream")
        advance_counter(&state.completed_sequence, sequence)
        process_after_sync(state)

    def __await__(self) -> Generator[Any, None, None]:
        """Wait for the work that has been submitted so far, without blocking the asyncio event loop."""
        from cuda.core._async_wait import wait_for_stream

        return wait_for_stream(bind_stream(self, -1)).__await__()

    def record(self, event: Event | None = None, options: EventOptions | dict[str, object] | None = None) -> Event:
        """Record `event`, or a new event with these `options`, and return it (cuEventRecord)."""
        cdef StreamState state = bind_stream(self, -1)
        if event is None:
            event = new_event(state.context, options)
        elif not isinstance(event, Event):
            raise TypeError(f"event must be an Event or None, not {type(event).__name__}")
        elif (<Event>event).flags & cy.CU_EVENT_INTERPROCESS:
            raise TypeError("An IPC-enabled event cannot be recorded again. Use record(options=...) for a new one.")
        cdef EventHandle event_handle = get_event_handle(<Event>event)
        status = record_event_handle(event_handle, state)
        cdef int device_id = state.context.device_id
        if status != cy.CUDA_SUCCESS and event_handle.context.device_id != device_id:
            check_status(status, f"recording an event of device {event_handle.context.device_id} on device {device_id}")
        check_status(status, "recording an event")
        return event

    def wait(self, event_or_stream: Event | IsStreamType) -> None:
        """Order later work after an event, or after the work submitted to another stream (cuStreamWaitEvent)."""
        cdef StreamState state = bind_stream(self, -1)
        cdef EventHandle event_handle
        cdef StreamState producer
        cdef uint64_t sequence = 0
        if isinstance(event_or_stream, Event):
            event_handle = get_event_handle(<Event>event_or_stream)
            producer = get_recording_stream(event_handle, &sequence)
            wait_for_event(state, event_handle.handle)
            if producer is not None:
                record_dependency(state, producer, sequence)
        elif isinstance(event_or_stream, Stream):
            insert_stream_dependency(state, bind_stream(event_or_stream, -1))
        elif hasattr(event_or_stream, "__cuda_stream__"):
            insert_stream_dependency(state, bind_stream(wrap_foreign_stream(event_or_stream), -1))
        else:
            raise ValueError(f"a stream can wait for an Event or a stream, not a {type(event_or_stream).__name__}")

    def create_graph_builder(self) -> Any:
        """Create a GraphBuilder that captures the work submitted to this stream."""
        get_stream_state(self)
        return factories.create_builder(self, False)

    def close(self) -> None:
        """Release this reference. The stream is destroyed with its last reference; submitted work still runs."""
        if self is not LEGACY and self is not PER_THREAD:
            self.state = None

    @property
    def is_closed(self) -> bool:
        return self.state is None

    @property
    def handle(self) -> driver.CUstream:
        return CUstream(export_handle(self))

    @property
    def is_nonblocking(self) -> bool:
        """Whether the stream runs without synchronizing with the legacy default stream."""
        cdef unsigned int flags = 0
        check_status(cy.cuStreamGetFlags(bind_stream(self, -1).handle, &flags), "reading a stream's flags")
        return (flags & cy.CU_STREAM_NON_BLOCKING) != 0

    @property
    def priority(self) -> int:
        """The stream's priority. A lower value has precedence."""
        cdef int priority = 0
        check_status(cy.cuStreamGetPriority(bind_stream(self, -1).handle, &priority), "reading a stream's priority")
        return priority

    @property
    def context(self) -> Context:
        return wrap_context(bind_stream(self, -1).context)

    @property
    def device(self) -> Device:
        return factories.Device(bind_stream(self, -1).context.device_id)

    @property
    def resources(self) -> DeviceResources:
        """The multiprocessors and work queues that this stream's context uses."""
        return self.context.resources

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stream):
            return NotImplemented
        return get_handle_address(self) == get_handle_address(<Stream>other)

    def __hash__(self) -> int:
        return hash(get_handle_address(self))

    def __repr__(self) -> str:
        return "<Stream closed>" if self.state is None else f"<Stream handle={get_handle_address(self):#x}>"


cdef inline size_t get_handle_address(Stream stream) noexcept:
    return 0 if stream.state is None else <size_t>stream.state.handle


cdef size_t export_handle(Stream stream) except? 0:
    if stream.state is not None and stream.state.is_owned:
        register_stream(stream.state)
    return get_handle_address(stream)


cdef Stream new_stream_wrapper(StreamState state):
    cdef Stream stream = Stream.__new__(Stream)
    stream.state = state
    return stream


cdef dict environment = get_environment_dict()
cdef bytes PER_THREAD_VARIABLE = b"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
cdef object CUstream = driver.CUstream
cdef Stream LEGACY = new_stream_wrapper(borrow_stream(<cy.CUstream>cy.CU_STREAM_LEGACY, None))
cdef Stream PER_THREAD = new_stream_wrapper(borrow_stream(<cy.CUstream>cy.CU_STREAM_PER_THREAD, None))
LEGACY_DEFAULT_STREAM: Stream = LEGACY
PER_THREAD_DEFAULT_STREAM: Stream = PER_THREAD


cdef Stream get_default_stream():
    setting = environment.get(PER_THREAD_VARIABLE)
    return PER_THREAD if setting is not None and parse_per_thread_setting(setting) else LEGACY


@functools.lru_cache(maxsize=1)
def parse_per_thread_setting(setting: bytes) -> bool:
    """`setting` is the cache key."""
    return envvar_bool(PER_THREAD_VARIABLE.decode())


cdef Stream get_context_default_stream(ContextState context):
    """Return a default stream that is bound to `context`, regardless of the current context."""
    return new_stream_wrapper(get_default_stream_state(get_default_stream().state.handle, context))


cdef Stream wrap_stream_state(StreamState state):
    if is_default_stream(state.handle) and state.handle != NULL:
        return LEGACY if <size_t>state.handle == cy.CU_STREAM_LEGACY else PER_THREAD
    return new_stream_wrapper(state)


cdef cy.CUresult destroy_stream(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuStreamDestroy(<cy.CUstream>handle)


cdef Stream new_stream(ContextState context, object options):
    cdef unsigned int flags = cy.CU_STREAM_NON_BLOCKING
    cdef int priority = 0
    cdef StreamState state = StreamState.__new__(StreamState)
    if options is not None:
        options = convert_options(StreamOptions, options)
        flags = cy.CU_STREAM_NON_BLOCKING if options.nonblocking else cy.CU_STREAM_DEFAULT
        if options.priority is not None:
            priority = validate_priority(context, options.priority)
        if context.green != NULL and not options.nonblocking:
            raise ValueError("a green context's streams must be non-blocking: nonblocking cannot be False")
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        with nogil:
            if context.green == NULL:
                status = cy.cuStreamCreateWithPriority(&state.handle, flags, priority)
            else:
                status = cy.cuGreenCtxStreamCreate(&state.handle, context.green, flags, priority)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "creating a stream")
    state.context, state.is_owned, state.allows_lazy_event_record = context, True, True
    state.owner = own_handle(destroy_stream, state.handle, context, "destroying a stream")
    return new_stream_wrapper(state)


def create_green_stream(context: Context, options: object) -> Stream:
    cdef ContextState state = get_open_context_state(<ContextWrapper?>context)
    if state.green == NULL:
        raise RuntimeError("Context.create_stream() is only for green contexts. Use Device.create_stream().")
    return new_stream(state, options)


cdef int validate_priority(ContextState context, object priority) except? -1:
    """Raise for an out-of-range `priority`, which the driver would clamp silently."""
    is_pushed = push_context_if_needed(context)
    try:
        result = driver.cuCtxGetStreamPriorityRange()
    finally:
        pop_context_if_pushed(is_pushed)
    least, greatest = handle_return(result, "reading the range of priorities")
    if not greatest <= operator.index(priority) <= least:
        raise InvalidValueError(
            f"priority {priority} is out of range: this device has {greatest} (highest) to {least} (lowest)"
        )
    return priority


cdef Stream wrap_foreign_stream(object foreign):
    """Return a Stream that retains `foreign`, an object with __cuda_stream__."""
    if isinstance(foreign, Stream) or hasattr(foreign, "_capture_stream"):
        return new_stream_wrapper(get_stream_state(foreign))
    protocol = getattr(foreign, "__cuda_stream__", None)
    if protocol is None:
        raise TypeError(f"a stream must be a Stream or have __cuda_stream__, which a {type(foreign).__name__} lacks")
    if not callable(protocol):
        warnings.warn("__cuda_stream__ must be a method, not an attribute", DeprecationWarning, stacklevel=1)
    description = protocol() if callable(protocol) else protocol
    if not isinstance(description, (tuple, list)) or len(description) != 2 or description[0] != 0:
        raise RuntimeError(f"__cuda_stream__ must return (0, handle), not {description!r}")
    return new_stream_wrapper(borrow_stream(<cy.CUstream><size_t>int(description[1]), foreign))


cdef Stream get_capture_stream(object builder):
    stream = getattr(builder, "_capture_stream", None)
    if not isinstance(stream, Stream):
        raise_stream_type_error(builder)
    return <Stream>stream


cdef int raise_stream_type_error(object value) except -1:
    raise TypeError(
        f"stream must be a Stream or a GraphBuilder, not {type(value).__name__}. "
        "Use Device().default_stream, Device().create_stream(foreign_stream) or Stream.from_handle(address)."
    )

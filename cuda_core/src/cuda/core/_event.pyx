# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The public Event class, and its export to other processes."""

cimport cython

from cuda.core._context cimport get_open_context_state, wrap_context
from cuda.core._context cimport Context as ContextWrapper
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.event_handle cimport complete_event, exported_handles, new_event_handle, synchronize_event
from cuda.core._runtime.process cimport check_status, raise_closed_error

import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.errors import UnavailableAttributeError, convert_options, handle_return
from cuda.core._device_properties import find_device_id
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from collections.abc import Generator

    from cuda.core._context import Context
    from cuda.core._device import Device

IPC_FORMAT = 1
cdef object CUevent = driver.CUevent
# By export ID. cuIpcOpenEventHandle fails in the exporting process, so an import there reuses the exported event.
cdef object exported_events = weakref.WeakValueDictionary()


@dataclass
class EventOptions:
    """`timing_enabled` allows events to be subtracted. With `blocking_sync`, sync() blocks instead of spinning.

    `ipc_enabled` allows other processes to wait for an event that Stream.record() creates.
    """

    timing_enabled: bool | None = False
    blocking_sync: bool | None = False
    ipc_enabled: bool | None = False


cdef class IPCEventDescriptor:
    """A picklable IPC handle of an event. Obtain one from Event.ipc_descriptor."""

    cdef bytes handle
    cdef bint is_blocking_sync
    cdef str device_uuid
    cdef tuple export_id

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("An IPCEventDescriptor cannot be created directly. Use Event.ipc_descriptor.")

    def __reduce__(self) -> tuple[object, ...]:
        return restore_descriptor, (IPC_FORMAT, self.handle, self.is_blocking_sync, self.device_uuid, self.export_id)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, IPCEventDescriptor):
            return NotImplemented
        return self.handle == (<IPCEventDescriptor>other).handle

    def __hash__(self) -> int:
        return hash(self.handle)


def restore_descriptor(version: int, *fields: Any) -> IPCEventDescriptor:
    if version != IPC_FORMAT:
        raise ValueError(f"this event was pickled in format {version}, by a newer cuda-core")
    cdef IPCEventDescriptor descriptor = IPCEventDescriptor.__new__(IPCEventDescriptor)
    descriptor.handle, descriptor.is_blocking_sync, descriptor.device_uuid, descriptor.export_id = fields
    if len(descriptor.handle) != sizeof(cy.CUipcEventHandle):
        raise ValueError(f"an event's IPC handle has {sizeof(cy.CUipcEventHandle)} bytes, not {len(descriptor.handle)}")
    return descriptor


def restore_event(descriptor: IPCEventDescriptor) -> Event:
    return Event.from_ipc_descriptor(descriptor)


cdef EventHandle import_event(IPCEventDescriptor descriptor, unsigned int flags):
    from cuda.core._runtime.ipc_refcount import lock_import

    cdef cy.CUipcEventHandle handle = (<const cy.CUipcEventHandle*><const char*>descriptor.handle)[0]
    cdef EventHandle event = EventHandle.__new__(EventHandle)
    device = factories.Device(find_device_id(descriptor.device_uuid))
    event.context, event.flags = get_open_context_state(<ContextWrapper>device.context), flags
    event.ipc_import_lock = lock_import(descriptor.export_id)
    if event.ipc_import_lock is None:
        # The exporter destroyed the event after it completed. An unrecorded event also counts as complete.
        return new_event_handle(event.context, flags)
    if (exported_handle := exported_handles.get(descriptor.export_id)) is not None:
        event.handle, event.is_borrowed = <cy.CUevent><size_t>exported_handle, True
        return exported_events.setdefault(descriptor.export_id, event)
    cdef bint is_pushed = push_context_if_needed(event.context)
    try:
        with nogil:
            status = cy.cuIpcOpenEventHandle(&event.handle, handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "importing an event, whose own process must still be running,")
    return event


cdef Event new_event(ContextState context, object options):
    cdef Event event = Event.__new__(Event)
    event.flags = cy.CU_EVENT_DISABLE_TIMING
    if options is not None:
        options = convert_options(EventOptions, options)
        event.flags = (0 if options.timing_enabled else <unsigned int>cy.CU_EVENT_DISABLE_TIMING) | (
            <unsigned int>cy.CU_EVENT_BLOCKING_SYNC if options.blocking_sync else 0
        )
        if options.ipc_enabled:
            if options.timing_enabled:
                raise TypeError("An IPC-enabled event cannot use timing: timing_enabled must be False.")
            event.flags |= cy.CU_EVENT_INTERPROCESS
    event.event_handle = new_event_handle(context, event.flags)
    return event


cdef inline bint has_flag(Event event, unsigned int flag) except -1:
    if event.event_handle is None:
        raise_closed_error(event)
    return (event.flags & flag) != 0


@cython.no_gc
cdef class Event:
    """A CUDA event. Obtain one from Stream.record() or Device.create_event()."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("An Event cannot be created directly. Use Stream.record() or Device.create_event().")

    def sync(self) -> None:
        """Wait for the work that precedes the event (cuEventSynchronize)."""
        synchronize_event(get_event_handle(self), "waiting for an event")

    def __await__(self) -> Generator[Any, None, None]:
        """Wait like sync(), without blocking the asyncio event loop."""
        from cuda.core._async_wait import wait_for_event

        return wait_for_event(get_event_handle(self)).__await__()

    @classmethod
    def from_ipc_descriptor(cls, ipc_descriptor: IPCEventDescriptor) -> Event:
        """Import an event that another process exported (cuIpcOpenEventHandle). The exporter may have closed it."""
        if not isinstance(ipc_descriptor, IPCEventDescriptor):
            raise TypeError(f"ipc_descriptor must be an IPCEventDescriptor, not {type(ipc_descriptor).__name__}")
        cdef IPCEventDescriptor descriptor = ipc_descriptor
        cdef Event event = Event.__new__(Event)
        event.flags = cy.CU_EVENT_INTERPROCESS | cy.CU_EVENT_DISABLE_TIMING
        if descriptor.is_blocking_sync:
            event.flags |= cy.CU_EVENT_BLOCKING_SYNC
        event.event_handle = exported_events.get(descriptor.export_id)
        if event.event_handle is None:
            event.event_handle = import_event(descriptor, event.flags)
        event.descriptor, event.is_imported = descriptor, True
        return event

    @property
    def ipc_descriptor(self) -> IPCEventDescriptor:
        """The descriptor to pass to from_ipc_descriptor() in another process."""
        cdef EventHandle event_handle = get_event_handle(self)
        cdef cy.CUipcEventHandle handle
        if not self.is_ipc_enabled:
            raise UnavailableAttributeError(
                "This Event is not IPC-enabled. Use Stream.record(options={'ipc_enabled': True})."
            )
        if self.descriptor is None:
            is_pushed = push_context_if_needed(event_handle.context)
            try:
                with nogil:
                    status = cy.cuIpcGetEventHandle(&handle, event_handle.handle)
            finally:
                pop_context_if_pushed(is_pushed)
            check_status(status, "exporting an event")
            data = (<char*>&handle)[:sizeof(handle)]
            if event_handle.ipc_export is None:
                from cuda.core._runtime.ipc_refcount import IpcExport

                ipc_export = IpcExport()
                with cython.critical_section(event_handle):
                    if event_handle.ipc_export is None:
                        event_handle.ipc_export = ipc_export
            export_id = event_handle.ipc_export.export_id
            exported_handles[export_id] = <size_t>event_handle.handle
            exported_events[export_id] = event_handle
            fields = data, self.is_blocking_sync, self.device.uuid, export_id
            self.descriptor = restore_descriptor(IPC_FORMAT, *fields)
        return self.descriptor

    def __reduce__(self) -> tuple[object, ...]:
        if not self.is_ipc_enabled:
            raise TypeError("Only an IPC-enabled Event can be pickled: Stream.record(options={'ipc_enabled': True}).")
        return restore_event, (self.ipc_descriptor,)

    def close(self) -> None:
        self.event_handle = None

    @property
    def is_done(self) -> bool:
        """Whether the work that precedes the event is complete (cuEventQuery). It does not block."""
        cdef EventHandle event_handle = get_event_handle(self)
        with nogil:
            status = cy.cuEventQuery(event_handle.handle)
        if status == cy.CUDA_ERROR_NOT_READY:
            return False
        check_status(status, "querying an event")
        complete_event(event_handle)
        return True

    @property
    def is_timing_enabled(self) -> bool:
        return not has_flag(self, cy.CU_EVENT_DISABLE_TIMING)

    @property
    def is_blocking_sync(self) -> bool:
        """Whether sync() blocks the thread instead of spinning."""
        return has_flag(self, cy.CU_EVENT_BLOCKING_SYNC)

    @property
    def is_ipc_enabled(self) -> bool:
        return has_flag(self, cy.CU_EVENT_INTERPROCESS)

    @property
    def is_closed(self) -> bool:
        return self.event_handle is None

    @property
    def handle(self) -> driver.CUevent:
        if self.event_handle is None:
            return CUevent(0)
        self.event_handle.is_recorded_externally = True
        return CUevent(<size_t>self.event_handle.handle)

    @property
    def context(self) -> Context | None:
        """The event's context, or None for an event that was imported from an IPC descriptor."""
        cdef EventHandle event_handle = get_event_handle(self)
        return None if self.is_imported else wrap_context(event_handle.context)

    @property
    def device(self) -> Device | None:
        """The event's device, or None for an event that was imported from an IPC descriptor."""
        cdef EventHandle event_handle = get_event_handle(self)
        return None if self.is_imported else factories.Device(event_handle.context.device_id)

    def __sub__(self, other: Event) -> float:
        """Return the elapsed time from `other` to this event, in milliseconds (cuEventElapsedTime)."""
        if not isinstance(other, Event):
            return NotImplemented
        cdef EventHandle end = get_event_handle(self), start = get_event_handle(<Event>other)
        if (end.flags | start.flags) & cy.CU_EVENT_DISABLE_TIMING:
            raise RuntimeError("Both Events must be created with timing enabled: EventOptions(timing_enabled=True).")
        result = driver.cuEventElapsedTime(<size_t>start.handle, <size_t>end.handle)
        if result[0] == cy.CUDA_ERROR_INVALID_HANDLE:
            raise RuntimeError("Both Events must be recorded before they can be subtracted. Use Stream.record().")
        if result[0] == cy.CUDA_ERROR_NOT_READY:
            raise RuntimeError("One or both events have not completed. Call sync() on them first.")
        return handle_return(result, "timing two events")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Event):
            return NotImplemented
        return self.event_handle is (<Event>other).event_handle

    def __hash__(self) -> int:
        return hash(self.event_handle)

    def __repr__(self) -> str:
        if self.event_handle is None:
            return "<Event closed>"
        return f"<Event handle={<size_t>self.event_handle.handle:#x}>"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Event Management section of cuda.h."""

from ..model.allocation import HostMapping
from ..model.commands import wait_for_command
from ..model.context import get_current_context
from ..model.errors import DriverError, raise_unless
from ..model.event import EVENT_EXTERNAL, Event, EventRecordTask, IpcEvent
from ..model.stream import Stream, check_allowed_during_capture
from .dispatch import export_as, export_function

_DISABLE_TIMING, _INTERPROCESS = 2, 4


@export_function
def cuEventCreate(flags: int) -> Event:
    context = get_current_context()
    raise_unless(flags <= 7 and (flags & _DISABLE_TIMING or not flags & _INTERPROCESS))
    return IpcEvent(context, flags, HostMapping(16, shareable=True)) if flags & _INTERPROCESS else Event(context, flags)


@export_function
def cuEventDestroy_v2(event: Event) -> None:
    del event.context.finalizers[event]
    event.unregister()


@export_function
def cuEventRecord(event: Event, stream: Stream) -> None:
    cuEventRecordWithFlags(event, stream, 0)


@export_function
def cuEventRecordWithFlags(event: Event, stream: Stream, flags: int) -> None:
    raise_unless(flags <= EVENT_EXTERNAL)
    raise_unless(
        event.context is stream.context, "INVALID_HANDLE", "the event and the stream belong to different contexts"
    )
    if flags:
        stream.get_active_capture()
        stream.submit(EventRecordTask(event))
    elif stream.capture:
        event.capture_record = stream.get_active_capture(), dict(stream.capture_dependencies)
    else:
        event.record(stream.enqueue())


@export_function
def cuEventQuery(event: Event) -> None:
    command = event.get_command_for_host()
    check_allowed_during_capture("cuEventQuery")
    event.context.error_state.raise_if_faulted(is_sync_point=True)
    raise_unless(not command or command.completed_at, "NOT_READY")


@export_function
def cuEventSynchronize(event: Event) -> None:
    command = event.get_command_for_host()
    check_allowed_during_capture("cuEventSynchronize")
    wait_for_command(command, event.context.error_state)


@export_as("cuEventElapsedTime cuEventElapsedTime_v2")
def cuEventElapsedTime(start: Event, end: Event) -> float:
    start_command, end_command = start.get_command_for_host(), end.get_command_for_host()
    raise_unless(
        not (start.flags | end.flags) & _DISABLE_TIMING,
        "INVALID_HANDLE",
        "the start or end event has the flag CU_EVENT_DISABLE_TIMING",
    )
    raise_unless(
        start.context is end.context, "INVALID_HANDLE", "the start and end events belong to different contexts"
    )
    if not start_command or not end_command:
        raise DriverError("INVALID_HANDLE", "the start or end event has not been recorded")
    if not start_command.completed_at or not end_command.completed_at:
        raise DriverError("NOT_READY")
    return 1000 * (end_command.completed_at - start_command.completed_at)

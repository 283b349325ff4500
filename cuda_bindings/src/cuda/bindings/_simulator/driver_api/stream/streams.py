# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stream Management: creation, queries, synchronization, attributes and callbacks."""

import ctypes
from functools import partial

from cuda.bindings import driver

from ...model.commands import CommandSteps, enqueue_host_call
from ...model.context import STREAM_PRIORITIES, Context, get_current_context
from ...model.errors import raise_unless
from ...model.event import EVENT_EXTERNAL, Event, EventWaitTask
from ...model.graph import Edges
from ...model.state import state
from ...model.stream import STREAM_PER_THREAD, Capture, Stream, check_allowed_during_capture, end_capture
from ...model.structs import struct_to_bytes
from ..dispatch import export_function

_STREAM_ATTRIBUTES = (
    "ACCESS_POLICY_WINDOW",
    "SYNCHRONIZATION_POLICY",
    "PRIORITY",
    "MEM_SYNC_DOMAIN_MAP",
    "MEM_SYNC_DOMAIN",
)


@export_function
def cuStreamCreate(flags: int) -> Stream:
    return cuStreamCreateWithPriority(flags, 0)


@export_function
def cuStreamCreateWithPriority(flags: int, priority: int) -> Stream:
    context = get_current_context()
    raise_unless(flags <= 1)
    return Stream(context, flags, priority)


@export_function
def cuStreamDestroy_v2(handle: int) -> None:
    raise_unless(handle > STREAM_PER_THREAD, "INVALID_HANDLE", "a default stream cannot be destroyed")
    stream = Stream.from_handle(handle)
    if stream.capture and stream.capture.origin is stream:
        end_capture(stream.capture)
    del stream.context.finalizers[stream]
    stream.context.get_pending_commands()  # Also discards the context's references to idle streams.
    stream.unregister()


@export_function
def cuStreamGetPriority(stream: Stream) -> int:
    return stream.priority


@export_function
def cuStreamGetFlags(stream: Stream) -> int:
    return stream.check_not_capturing().flags


@export_function
def cuStreamGetId(stream: Stream) -> int:
    return stream.check_not_capturing().id


@export_function
def cuStreamGetDevice(stream: Stream) -> int:
    return stream.check_not_capturing().context.device.ordinal


@export_function
def cuStreamGetCtx(stream: Stream) -> Context:
    return stream.context


@export_function
def cuStreamGetCtx_v2(stream: Stream) -> tuple[Context, int]:
    return stream.context, 0


@export_function
def cuStreamQuery(stream: Stream) -> None:
    commands = stream.get_dependencies()
    check_allowed_during_capture("cuStreamQuery")
    stream.context.error_state.raise_if_faulted(is_sync_point=True)
    raise_unless(all(not command or command.completed_at for command in commands), "NOT_READY")


@export_function
def cuStreamSynchronize(stream: Stream) -> None:
    stream.check_can_submit()
    check_allowed_during_capture("cuStreamSynchronize")
    stream.synchronize()


@export_function
def cuStreamGetAttribute(stream: Stream, attribute: str, value: driver.CUlaunchAttributeValue) -> None:
    raise_unless(attribute in _STREAM_ATTRIBUTES)
    data = stream.attributes.get(attribute, bytes(len(struct_to_bytes(value))))
    ctypes.memmove(value.getPtr(), data, len(data))
    if attribute == "PRIORITY":
        value.priority = stream.priority


@export_function
def cuStreamSetAttribute(stream: Stream, attribute: str, value: driver.CUlaunchAttributeValue) -> None:
    """Store the attribute for cuStreamGetAttribute. Stream attributes are performance hints and have no effect."""
    raise_unless(attribute in _STREAM_ATTRIBUTES)
    stream.attributes[attribute] = struct_to_bytes(value)
    if attribute == "PRIORITY":
        stream.priority = min(max(value.priority, STREAM_PRIORITIES[0]), STREAM_PRIORITIES[-1])


@export_function
def cuStreamCopyAttributes(target: Stream, source: Stream) -> None:
    target.attributes, target.priority = dict(source.attributes), source.priority


_StreamCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


@export_function
def cuStreamAddCallback(handle: int, function: int, user_data: int, flags: int) -> None:
    stream = Stream.from_handle(handle)
    error_state = stream.context.error_state
    raise_unless(function and not flags)

    def run_callback() -> CommandSteps:
        yield enqueue_host_call(
            partial(_StreamCallback(function), handle, error_state.fault.status if error_state.fault else 0, user_data)
        )

    stream.enqueue(run_callback(), runs_after_fault=True)


@export_function
def cuStreamWaitEvent(stream: Stream, event: Event, flags: int) -> None:
    raise_unless(flags <= EVENT_EXTERNAL)
    if flags:
        stream.get_active_capture()
        stream.submit(EventWaitTask(event))
    elif event.capture_record:
        _join_capture(stream, *event.capture_record)
    elif not stream.capture:
        stream.enqueue(dependencies=[event.get_command()])
    elif event.get_command():
        raise stream.get_active_capture().invalidate_with_error(
            "ISOLATION", "the event was recorded outside the capture"
        )


def _join_capture(stream: Stream, capture: Capture, edges: Edges) -> None:
    raise_unless(capture.is_live, detail="the event was last recorded in a capture that has ended")
    if stream.is_legacy:
        raise capture.invalidate_with_error("IMPLICIT", "the legacy stream cannot join a capture")
    if stream.capture is None:
        stream.capture = capture
        capture.streams.append(stream)
    elif stream.capture is not capture:
        capture.invalidate()
        raise stream.capture.invalidate_with_error("MERGE", "the event and the stream are in different captures")
    stream.get_active_capture()
    stream.capture_dependencies = stream.capture_dependencies | edges


@export_function
def cuStreamAttachMemAsync(stream: Stream, address: int, size: int, flags: int) -> None:
    allocation = state.address_space.get_allocation_at_base(address)
    raise_unless(allocation.kind == "managed" and size in (0, allocation.size))
    raise_unless(flags in (1, 2) or (flags == 4 and not stream.is_legacy))

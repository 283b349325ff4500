# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Context Management section of cuda.h."""

from cuda.bindings import driver

from ..model.commands import Command
from ..model.context import (
    DEFAULT_LIMITS,
    STREAM_PRIORITIES,
    Context,
    get_current_context,
    get_current_context_unchecked,
    peek_context_stack,
    validate_context_flags,
)
from ..model.device import Device
from ..model.errors import DriverError, raise_not_supported, raise_unless
from ..model.event import Event
from ..model.state import state
from .arguments import Pointer
from .dispatch import export_function


@export_function
def cuCtxCreate_v2(flags: int, device: Device) -> Context:
    context = Context(device, validate_context_flags(flags))
    state.thread.context_stack.append(context)
    return context


@export_function
def cuCtxCreate_v3(affinities: int, count: int, flags: int, device: Device) -> Context:
    raise_unless(not count, "UNSUPPORTED_EXEC_AFFINITY")
    return cuCtxCreate_v2(flags, device)


@export_function
def cuCtxCreate_v4(parameters: driver.CUctxCreateParams | None, flags: int, device: Device) -> Context:
    if parameters and parameters.cigParams:
        raise_not_supported("a graphics context")
    return cuCtxCreate_v3(0, parameters.numExecAffinityParams if parameters else 0, flags, device)


@export_function
def cuCtxDestroy_v2(context: Context | None) -> None:
    if context is None:
        raise DriverError
    raise_unless(
        not context.is_primary,
        "INVALID_CONTEXT",
        "a primary context cannot be destroyed; use cuDevicePrimaryCtxRelease",
    )
    context.reset()
    context.unregister()
    if peek_context_stack() is context:
        state.thread.context_stack.pop()


@export_function
def cuCtxPushCurrent_v2(context: Context | None) -> None:
    if context is None:
        raise DriverError
    state.thread.context_stack.append(context)


@export_function
def cuCtxPopCurrent_v2(result: Pointer | None) -> None:
    raise_unless(state.thread.context_stack, "INVALID_CONTEXT", "no context is current on this thread")
    context = state.thread.context_stack.pop()
    if result:
        result[0] = context


@export_function
def cuCtxSetCurrent(context: Context | None) -> None:
    state.thread.context_stack[-1:] = [context] if context else []


@export_function
def cuCtxGetCurrent() -> Context | int:
    return peek_context_stack() or 0


@export_function
def cuCtxGetDevice() -> Device:
    return get_current_context_unchecked().device


@export_function
def cuCtxGetDevice_v2(context: Context | None) -> Device:
    return (context or get_current_context_unchecked()).device


@export_function
def cuCtxGetFlags() -> int:
    return get_current_context_unchecked().flags


@export_function
def cuCtxSetFlags(flags: int) -> None:
    get_current_context_unchecked().flags = validate_context_flags(flags)


@export_function
def cuCtxGetId(context: Context | None) -> int:
    return (context or get_current_context_unchecked()).id


@export_function
def cuCtxGetApiVersion(context: Context | None) -> int:
    raise_unless((context or get_current_context_unchecked()).is_active, "INVALID_CONTEXT")
    return 3020


@export_function
def cuCtxSynchronize() -> None:
    cuCtxSynchronize_v2(0)


@export_function
def cuCtxSynchronize_v2(handle: int) -> None:
    context = Context.resolve(handle)
    for invalidate in context.captures.values():
        invalidate()
    raise_unless(not context.captures, "STREAM_CAPTURE_UNSUPPORTED", "a stream in the context is capturing")
    context.synchronize()


@export_function
def cuCtxGetLimit(limit: str) -> int:
    raise_unless(limit in DEFAULT_LIMITS, "UNSUPPORTED_LIMIT")
    return get_current_context().limits[limit]


@export_function
def cuCtxSetLimit(limit: str, value: int) -> None:
    raise_unless(limit in DEFAULT_LIMITS, "UNSUPPORTED_LIMIT")
    raise_unless(limit != "STACK_SIZE" or value <= 512 << 10)
    get_current_context().limits[limit] = value


@export_function
def cuCtxGetCacheConfig() -> int:
    return get_current_context().cache_config


@export_function
def cuCtxSetCacheConfig(config: int) -> None:
    raise_unless(0 <= config <= 3)
    get_current_context().cache_config = config


@export_function
def cuCtxResetPersistingL2Cache() -> None:
    get_current_context()


@export_function
def cuCtxGetStreamPriorityRange() -> tuple[int, int]:
    get_current_context()
    return STREAM_PRIORITIES[-1], STREAM_PRIORITIES[0]


@export_function
def cuCtxRecordEvent(context: Context, event: Event) -> None:
    raise_unless(event.context is context, "INVALID_HANDLE")
    raise_unless(not context.captures, "STREAM_CAPTURE_UNSUPPORTED")
    event.record(Command(context.check_usable().get_pending_commands()))


@export_function
def cuCtxWaitEvent(context: Context, event: Event) -> None:
    raise_unless(not context.captures and not event.capture_record, "STREAM_CAPTURE_UNSUPPORTED")
    context.barrier = Command([context.barrier, event.get_command()])

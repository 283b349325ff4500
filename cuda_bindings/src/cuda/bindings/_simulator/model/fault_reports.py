# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Builds the report for a kernel fault: the status, the thread, the source location and the memory involved."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from typing import TYPE_CHECKING

from ..executor.grid import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, AccessFlags, Grid, StopReason, ThreadSnapshot
from .errors import DriverError
from .state import state

if TYPE_CHECKING:
    from ..codegen.kernel import CompiledKernel
    from .execution import KernelExecution

_WINDOW_SIZE = 1 << 32


@functools.lru_cache(maxsize=1024)
def demangle_variable_name(name: str) -> str:
    """Return the last identifier in the mangled `name`, which is the variable's name in the source code."""
    for start in reversed(range(len(name)) if name.startswith("_Z") else ()):
        match = re.fullmatch(r"(\d{1,3})([A-Za-z_]\w*?)(_\d)?E?", name[start:])
        if match and int(match[1]) == len(match[2]):
            return match[2]
    return name


def _format_location(kernel: CompiledKernel, thread: ThreadSnapshot) -> str:
    location = kernel.locations[thread.location_index]
    if not location.line:
        return f"in {location.function.name}"
    source = ", inlined at ".join(location.source) or "an unknown source line (compile with -lineinfo to report it)"
    return f"at {source}; {location.opcode} on line {location.line} of the PTX"


def _format_thread(thread: ThreadSnapshot) -> str:
    return f"thread {thread.tid} of block {thread.ctaid}"


def create_kernel_fault(status_name: str, kernel: CompiledKernel, thread: ThreadSnapshot, message: str) -> DriverError:
    summary = f"kernel {kernel.layout.kernel.name}, {_format_thread(thread)}: {message}"
    return DriverError(status_name, f"{summary}\n  {_format_location(kernel, thread)}")


def create_access_fault(execution: KernelExecution, thread: ThreadSnapshot, address: int) -> DriverError:
    location = execution.kernel.locations[thread.location_index]
    status_name, allocation = "ILLEGAL_ADDRESS", state.address_space.find_allocation(address)
    if address % location.size:
        status_name, reason = "MISALIGNED_ADDRESS", f"{address:#x} is not a multiple of {location.size}"
        reason += f"; it is {address - allocation.start} bytes into {allocation}" if allocation else ""
    elif -_WINDOW_SIZE <= address - LOCAL_WINDOW < _WINDOW_SIZE and location.access & AccessFlags.IN_LOCAL:
        offset = _get_signed_window_offset(address)
        reason = f"offset {offset} is outside the thread's {thread.local_top} bytes of local memory"
    elif -_WINDOW_SIZE <= address - SHARED_WINDOW < _WINDOW_SIZE and location.access & AccessFlags.IN_SHARED:
        reason = _describe_shared_address(execution, address)
    elif allocation and address + location.size > allocation.end:
        reason = f"{address:#x} is {allocation.end - address} bytes from the end of {allocation}"
    elif allocation:
        access_description = (
            "has read-only access to" if allocation.get_access_flags(execution.context) else "has no access to"
        )
        reason = f"this context, on device {execution.context.device.ordinal}, {access_description} {allocation}"
    else:
        launch_regions = [region for region in execution.regions if 0 <= address - region.start < region.size]
        reason = (
            f"this instruction cannot access {launch_regions[0].name}"
            if launch_regions
            else state.address_space.describe_invalid_address(address)
        )
    action = "write" if location.access & AccessFlags.WRITES else "read"
    return create_kernel_fault(
        status_name, execution.kernel, thread, f"invalid {action} of {location.size} bytes: {reason}"
    )


def _get_signed_window_offset(address: int) -> int:
    return (address + _WINDOW_SIZE // 2) % _WINDOW_SIZE - _WINDOW_SIZE // 2


def _describe_shared_address(execution: KernelExecution, address: int) -> str:
    offset = _get_signed_window_offset(address)
    if offset >> RANK_SHIFT > 0 and execution.config.cluster:
        rank = (offset >> RANK_SHIFT) - 1
        return f"block {rank} of the cluster has exited or does not exist, or the offset is out of bounds"
    regions = [region for region in execution.regions if 0 <= region.start - SHARED_WINDOW < _WINDOW_SIZE]
    nearest = min(
        regions, key=lambda region: max(region.host_address - offset, offset - region.host_address - region.size)
    )
    return f"offset {offset - nearest.host_address} is outside the {nearest.size} bytes of {nearest.name}"


def create_trap_fault(kernel: CompiledKernel, thread: ThreadSnapshot) -> DriverError:
    if kernel.locations[thread.location_index].opcode.startswith(("call", "brx")):
        return create_kernel_fault(
            "INVALID_PC", kernel, thread, "the branch or call target is not valid code in this module"
        )
    hint = " (grid.sync() traps if the launch is not cooperative)" * ("%envreg1" in kernel.constants)
    return create_kernel_fault("LAUNCH_FAILED", kernel, thread, f"executed a trap instruction{hint}")


def create_stop_fault(kernel: CompiledKernel, grid: Grid, stop_reason: StopReason) -> DriverError:
    if stop_reason == StopReason.NO_MEMORY:
        return DriverError("LAUNCH_OUT_OF_RESOURCES", "the host is out of memory for thread stacks")
    if stop_reason == StopReason.DEADLOCK:
        threads_by_location = defaultdict(list)
        for thread in grid.get_blocked_threads():
            threads_by_location[thread.location_index].append(thread)
        lines = [
            f"  {len(group)} thread(s) blocked {_format_location(kernel, group[0])}; "
            f"the first is {_format_thread(group[0])}"
            for group in threads_by_location.values()
        ]
        summary = f"kernel {kernel.layout.kernel.name}: deadlock: all threads of a block or cluster are blocked"
        return DriverError("LAUNCH_TIMEOUT", "\n".join([summary, *lines[:8]]))
    thread = grid.get_current_thread()
    if stop_reason == StopReason.STACK_OVERFLOW:
        return create_kernel_fault("ILLEGAL_ADDRESS", kernel, thread, "stack overflow")
    if stop_reason == StopReason.INVALID_MASK:
        return create_kernel_fault(
            "ILLEGAL_INSTRUCTION", kernel, thread, f"lane {thread.lane} is not in the member mask {thread.mask:#010x}"
        )
    return create_kernel_fault(
        "ILLEGAL_INSTRUCTION", kernel, thread, f"invalid barrier ID {thread.argument} or thread count {thread.mask}"
    )

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Executes one kernel launch: maps allocations into the grid, handles its system calls, and raises its faults."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import TYPE_CHECKING, NamedTuple

from ..codegen.layout import PARAMETER_WINDOW, RESERVED_SHARED_SIZE
from ..executor.grid import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, AccessFlags, Grid, StopReason, ThreadSnapshot
from ..executor.printf import format_printf
from ..ptx.syntax import align_up, compute_offsets
from .allocation import READ_WRITE, allocate_memory
from .commands import CommandSteps
from .context import Context
from .device import DEVICE_ATTRIBUTES
from .errors import DriverError, write_to_descriptor
from .fault_reports import (
    create_access_fault,
    create_kernel_fault,
    create_stop_fault,
    create_trap_fault,
    demangle_variable_name,
)
from .nested_graph import ConditionalHandle
from .state import state

if TYPE_CHECKING:
    from ..codegen.function import InstructionLocation
    from ..codegen.kernel import CompiledKernel

TIME_SLICE_SECONDS = 0.005  # How long one kernel runs before the worker thread switches to the next command.
_WORKSPACE_ADDRESS = PARAMETER_WINDOW + (1 << 32)  # Cooperative Groups stores its grid barrier at this address.


class LaunchConfig(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    cluster: tuple[int, ...] | None
    dynamic_shared_size: int
    cooperative: bool
    max_resident_blocks: int


class LaunchRegion(NamedTuple):
    """Memory that belongs to one launch. For shared memory, `host_address` is an offset in the block's memory."""

    name: str
    start: int
    size: int
    host_address: int
    writable: bool = True


class KernelExecution:
    def __init__(
        self, context: Context, kernel: CompiledKernel, config: LaunchConfig, arguments: bytes, symbols: dict[str, int]
    ) -> None:
        self.context, self.kernel, self.config = context, kernel, config
        layout, cluster = kernel.layout, config.cluster or (1, 1, 1)
        self.parameters = ctypes.create_string_buffer(arguments)
        self.workspace = (ctypes.c_uint32 * 16)(64)
        self.regions = [
            LaunchRegion(
                "the kernel parameters", PARAMETER_WINDOW, len(arguments), ctypes.addressof(self.parameters), False
            )
        ]
        self.regions.append(
            LaunchRegion("the cooperative launch workspace", _WORKSPACE_ADDRESS, 64, ctypes.addressof(self.workspace))
        )
        shared_regions = [
            (f"__shared__ {demangle_variable_name(variable.name)}", layout.shared_offsets[id(variable)], variable.size)
            for variable in layout.static_shared
        ]
        shared_regions.append(("dynamic shared memory", layout.dynamic_offset, config.dynamic_shared_size))
        if any(name.startswith("%reserved") for name in kernel.constants):
            shared_regions.append(("reserved shared memory", 0, RESERVED_SHARED_SIZE))
        self.regions += [
            LaunchRegion(name, SHARED_WINDOW + offset, size, offset) for name, offset, size in shared_regions
        ]

        cluster_counts = tuple(size // cluster_size for size, cluster_size in zip(config.grid, cluster, strict=True))
        constant_values = symbols | self._compute_special_registers(cluster, cluster_counts)
        constants = struct.pack(f"{len(kernel.constants)}Q", *(constant_values[name] for name in kernel.constants))
        shared_size = align_up(layout.dynamic_offset + config.dynamic_shared_size, 16)
        max_resident_clusters = max(config.max_resident_blocks // math.prod(cluster), 1)
        parameters = ctypes.addressof(self.parameters)
        self.grid = Grid(
            kernel,
            cluster_counts,
            config.block,
            cluster,
            shared_size,
            max_resident_clusters,
            config.cooperative,
            parameters,
            constants,
        )
        self.output = bytearray()
        self._retained_mappings: list[object] = []  # Keeps mapped regions alive while the grid runs without the lock.

    def _compute_special_registers(self, cluster: tuple[int, ...], cluster_counts: tuple[int, ...]) -> dict[str, int]:
        config = self.config
        dimensions = {
            "ntid": config.block,
            "nctaid": config.grid,
            "nclusterid": cluster_counts,
            "cluster_nctaid": cluster,
        }
        values = {
            f"{name}.{axis}": size for name in dimensions for axis, size in zip("xyz", dimensions[name], strict=True)
        }
        values["envreg1"], values["envreg2"] = divmod(_WORKSPACE_ADDRESS * config.cooperative, 1 << 32)
        values |= {"cluster_nctarank": math.prod(cluster), "is_explicit_cluster": config.cluster is not None}
        values |= {"nsmid": DEVICE_ATTRIBUTES["MULTIPROCESSOR_COUNT"], "nwarpid": 64, "gridid": next(state.grid_ids)}
        values["dynamic_smem_size"] = config.dynamic_shared_size
        values["total_smem_size"] = config.dynamic_shared_size + self.kernel.layout.static_shared_size
        reserved_offsets = {
            "begin": 0,
            "0": 0,
            "1": RESERVED_SHARED_SIZE // 2,
            "end": RESERVED_SHARED_SIZE,
            "cap": RESERVED_SHARED_SIZE,
        }
        values |= {f"reserved_smem_offset_{name}": offset for name, offset in reserved_offsets.items()}
        return {f"%{name}": value for name, value in values.items()}

    def run(self) -> CommandSteps:
        with self.context.error_state.track_interruptible(self.kernel.layout.kernel.name):
            try:
                yield from self._run_time_slices()
            finally:
                self._flush_output()

    def _run_time_slices(self) -> CommandSteps:
        generation = -1
        while True:
            if generation != state.address_space.generation:
                generation, self._retained_mappings = state.address_space.generation, []
                self.grid.unmap_all_regions()
                for region in self.regions:
                    self.grid.map_region(*region[1:])
            stop_reason = StopReason(state.lock.call_unlocked(self.grid.run, TIME_SLICE_SECONDS))
            if stop_reason == StopReason.DONE:
                return
            if stop_reason == StopReason.UNMAPPED_ACCESS:
                self._map_allocation(
                    self.grid.get_current_thread(),
                    self.grid.address,
                    is_stale=generation != state.address_space.generation,
                )
            elif stop_reason == StopReason.SYSTEM_CALL:
                self._handle_system_call(self.grid.get_current_thread())
            elif stop_reason != StopReason.PAUSED:
                raise create_stop_fault(self.kernel, self.grid, stop_reason)
            if stop_reason == StopReason.PAUSED or len(self.output) > 1 << 16:
                self._flush_output()
            yield None

    def _flush_output(self) -> None:
        if self.output:
            write_to_descriptor(1, bytes(self.output))
            self.output = bytearray()

    def _map_allocation(self, thread: ThreadSnapshot, address: int, *, is_stale: bool) -> None:
        """Map the allocation at `address` into the grid, or raise the fault if `thread` cannot access it."""
        location = self.kernel.locations[thread.location_index]
        allocation = state.address_space.find_allocation(address) if location.access & AccessFlags.IN_GLOBAL else None
        access = allocation.get_access_flags(self.context) if allocation else 0
        is_allowed = access == READ_WRITE if location.access & AccessFlags.WRITES else access
        if not allocation or not is_allowed or address + location.size > allocation.end or address % location.size:
            raise create_access_fault(self, thread, address)
        if not is_stale:
            self.grid.map_region(allocation.start, allocation.size, allocation.host_address, access == READ_WRITE)
            self._retained_mappings.append(allocation.host_mapping)

    def _translate_for_read(self, thread: ThreadSnapshot, address: int) -> tuple[int, int]:
        """Return the host address for the generic `address`, and the number of readable bytes from there."""
        if 0 <= address - LOCAL_WINDOW < thread.local_top:
            return thread.local + address - LOCAL_WINDOW, LOCAL_WINDOW + thread.local_top - address
        for region in self.regions:
            if 0 <= (offset := address - region.start) < region.size:
                base = thread.shared if 0 <= address - SHARED_WINDOW < 1 << RANK_SHIFT else 0
                return base + region.host_address + offset, region.size - offset
        allocation = state.address_space.find_allocation(address)
        if allocation and allocation.get_access_flags(self.context):
            return allocation.host_address + address - allocation.start, allocation.end - address
        raise create_kernel_fault(
            "ILLEGAL_ADDRESS",
            self.kernel,
            thread,
            f"invalid pointer argument: {state.address_space.describe_invalid_address(address)}",
        )

    def _read_bytes(self, thread: ThreadSnapshot, address: int, size: int) -> bytes:
        self._translate_for_read(thread, address + size - 1)
        host_address, readable_size = self._translate_for_read(thread, address)
        return ctypes.string_at(host_address, min(size, readable_size))

    def _read_string(self, thread: ThreadSnapshot, address: int, limit: int = 1 << 20) -> bytes:
        text = b""
        while len(text) < limit and b"\0" not in text[-256:]:
            host_address, readable_size = self._translate_for_read(thread, address + len(text))
            text += ctypes.string_at(host_address, min(readable_size, 256, limit - len(text)))
        return text.partition(b"\0")[0]

    def _handle_system_call(self, thread: ThreadSnapshot) -> None:
        location = self.kernel.locations[thread.location_index]
        if location.function.body is not None:
            raise create_trap_fault(self.kernel, thread)
        variables = location.function.results + location.function.parameters
        frame = thread.local + thread.local_top - self.kernel.layout.frames[location.function.name].size
        slots = [
            (frame + offset, min(variable.size, 8))
            for variable, offset in zip(variables, compute_offsets(variables)[0], strict=True)
        ]
        arguments = [
            int.from_bytes(ctypes.string_at(*slot), "little") for slot in slots[len(location.function.results) :]
        ]
        result = self._dispatch_system_call(location, thread, *arguments)
        for address, size in slots[: len(location.function.results)]:
            ctypes.memmove(address, (result % 2**64).to_bytes(8, "little"), size)

    def _dispatch_system_call(self, location: InstructionLocation, thread: ThreadSnapshot, *arguments: int) -> int:
        match location.function.name, arguments:
            case "vprintf", (template, values) if template:
                text, count = format_printf(
                    self._read_string(thread, template),
                    lambda offset, size: self._read_bytes(thread, values + offset, size),
                    lambda address, limit: self._read_string(thread, address, limit),
                )
                self.output += text
                return count
            case "__assertfail", (message, file, line, function, _):
                condition, path, name = (
                    self._read_string(thread, text).decode(errors="replace") for text in (message, file, function)
                )
                raise create_kernel_fault(
                    "ASSERT", self.kernel, thread, f"{path}:{line}: {name}: Assertion `{condition}` failed."
                )
            case "malloc", (size,):
                return self._malloc(size)
            case "free", (address,) if address:
                allocation = state.address_space.find_allocation(address)
                if not allocation or (allocation.start, allocation.origin) != (address, "device-side malloc"):
                    detail = f"free of {address:#x}, which is not a live malloc allocation"
                    raise create_kernel_fault("ILLEGAL_ADDRESS", self.kernel, thread, detail)
                self.context.heap_used -= allocation.size
                state.address_space.remove(allocation, "device-side free")
            case "cudaGraphSetConditional", (handle, value):
                try:
                    ConditionalHandle.from_handle(handle).value = value
                except DriverError as error:
                    raise create_kernel_fault("ILLEGAL_ADDRESS", self.kernel, thread, error.detail) from None
            case "vprintf", _:
                return -1
        return 0

    def _malloc(self, size: int) -> int:
        context = self.context
        if not 0 < size <= context.limits["MALLOC_HEAP_SIZE"] - context.heap_used:
            return 0
        context.heap_used += size
        return allocate_memory(size, "device", "device-side malloc", context.device, context=context).start

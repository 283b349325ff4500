# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory copies. A copy synchronizes with the host only where the Driver API documentation guarantees it."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cuda.bindings import driver

from .address_space import DEVICE_ADDRESSES
from .allocation import READ, READ_WRITE
from .commands import CommandSteps
from .errors import raise_not_supported, raise_unless
from .graph import Task
from .state import state
from .stream import Stream, get_default_stream
from .structs import get_enum_member, get_enum_name, struct_to_bytes


class MemcpyOperand(NamedTuple):
    """The source or destination operand of a copy."""

    memory_type: str  # An unprefixed CUmemorytype name. Memory of any type other than DEVICE may be pageable.
    address: int
    pitch: int = 0
    height: int = 0

    @property
    def is_pageable(self) -> bool:
        return (
            self.memory_type != "DEVICE"
            and self.address not in DEVICE_ADDRESSES
            and not state.address_space.find_allocation(self.address)
        )

    @property
    def is_on_device(self) -> bool:
        return self.address in DEVICE_ADDRESSES

    def iterate_row_addresses(self, shape: tuple[int, int, int]) -> Iterator[int]:
        return (self.address + (z * self.height + y) * self.pitch for z in range(shape[2]) for y in range(shape[1]))

    def compute_span_size(self, shape: tuple[int, int, int]) -> int:
        return ((shape[2] - 1) * self.height + shape[1] - 1) * self.pitch + shape[0]


def resolve_host_spans(
    address: int, size: int, required_access: int, is_pageable: bool = False
) -> list[tuple[int, int]]:
    """Return the (host address, size) spans that back `size` bytes at `address`, checking `required_access`."""
    if is_pageable:
        raise_unless(address, detail="the host pointer is NULL")
        return [(address, size)]
    spans = []
    for allocation in state.address_space.iterate_allocations(address, size):
        is_accessible = (
            allocation.origin != "cuMemMap"
            or max([0, *(allocation.access or {}).values()]) & required_access == required_access
        )
        raise_unless(is_accessible, detail=f"cuMemSetAccess has not enabled access to {allocation}")
        raise_unless(
            allocation.writable or allocation.kind == "device" or required_access == READ,
            detail=f"{allocation} are read-only",
        )
        start = max(address, allocation.start)
        spans.append((allocation.host_address + start - allocation.start, min(address + size, allocation.end) - start))
    return spans


def _copy_spans(targets: list[tuple[int, int]], sources: list[tuple[int, int]]) -> None:
    while targets:
        (target, target_size), (source, source_size) = targets.pop(), sources.pop()
        size = min(target_size, source_size)
        ctypes.memmove(target + target_size - size, source + source_size - size, size)
        targets += [(target, target_size - size)] * (target_size > size)
        sources += [(source, source_size - size)] * (source_size > size)


def validate_operand(operand: MemcpyOperand, shape: tuple[int, int, int], required_access: int) -> None:
    # The address range of an allocation node is not mapped until its graph runs.
    if state.address_space.find_allocation(operand.address) or not any(
        start <= operand.address < end for start, end in state.graph_allocation_ends.items()
    ):
        resolve_host_spans(operand.address, operand.compute_span_size(shape), required_access, operand.is_pageable)


@dataclass(frozen=True)
class MemcpyTask(Task):
    target: MemcpyOperand
    source: MemcpyOperand
    shape: tuple[int, int, int]  # Width in bytes, height and depth.
    raw_params: bytes = b""  # The parameter struct that the task was created from, if any.
    staging_buffer: object = None  # Keeps the staging buffer of a pageable source alive.

    node_type = "MEMCPY"

    def validate(self) -> MemcpyTask:
        if all(self.shape):
            validate_operand(self.target, self.shape, READ_WRITE)
            validate_operand(self.source, self.shape, READ)
        return self

    def execute(self) -> None:
        width, is_pageable = self.shape[0], (self.target.is_pageable, self.source.is_pageable)
        for target, source in zip(
            self.target.iterate_row_addresses(self.shape), self.source.iterate_row_addresses(self.shape), strict=True
        ):
            _copy_spans(
                resolve_host_spans(target, width, READ_WRITE, is_pageable[0]),
                resolve_host_spans(source, width, READ, is_pageable[1]),
            )

    def run(self) -> CommandSteps:
        self.execute()
        yield from ()

    @classmethod
    def from_params(cls, parameters: Any) -> MemcpyTask:
        """Create a task from a CUDA_MEMCPY2D, CUDA_MEMCPY3D or CUDA_MEMCPY3D_PEER."""
        shape = parameters.WidthInBytes, parameters.Height, getattr(parameters, "Depth", 1)
        return cls(
            _read_operand(parameters, "dst", shape),
            _read_operand(parameters, "src", shape),
            shape,
            struct_to_bytes(parameters),
        )

    def write_params(self, parameters: driver.CUDA_MEMCPY3D) -> None:
        size = len(struct_to_bytes(parameters))
        if len(self.raw_params) == size:
            ctypes.memmove(parameters.getPtr(), self.raw_params, size)
            return
        ctypes.memset(parameters.getPtr(), 0, size)
        parameters.WidthInBytes, parameters.Height, parameters.Depth = self.shape
        for prefix, operand in (("dst", self.target), ("src", self.source)):
            memory_type = "HOST" if operand.memory_type == "UNIFIED" else operand.memory_type
            if operand.is_on_device:
                memory_type = "DEVICE"
            setattr(parameters, f"{prefix}MemoryType", get_enum_member(driver.CUmemorytype, memory_type))
            setattr(parameters, f"{prefix}Host" if memory_type == "HOST" else f"{prefix}Device", operand.address)
            setattr(parameters, f"{prefix}Pitch", operand.pitch)
            setattr(parameters, f"{prefix}Height", operand.height)


def _read_operand(parameters: Any, prefix: str, shape: tuple[int, int, int]) -> MemcpyOperand:
    x, y, z, pitch, height = (
        getattr(parameters, prefix + field, 0) for field in ("XInBytes", "Y", "Z", "Pitch", "Height")
    )
    memory_type = get_enum_name(driver.CUmemorytype, getattr(parameters, f"{prefix}MemoryType"))
    if memory_type == "ARRAY":
        raise_not_supported("a CUDA array")
    raise_unless(
        shape[1:] <= (1, 1) or pitch >= x + shape[0],
        detail=f"{prefix}Pitch is {pitch}, less than the X offset plus WidthInBytes",
    )
    raise_unless(
        shape[2] <= 1 or height >= y + shape[1],
        detail=f"{prefix}Height is {height}, less than the Y offset plus Height",
    )
    base = int(getattr(parameters, f"{prefix}Host" if memory_type == "HOST" else f"{prefix}Device"))
    return MemcpyOperand(memory_type, base + (z * height + y) * pitch + x, pitch, height)


def submit_memcpy(copy: MemcpyTask, stream: Stream | None) -> None:
    """Submit `copy` with CUDA's documented synchronization behavior. `stream` is None for a synchronous call."""
    target_stream = stream or get_default_stream()
    copy.validate()
    if not all(copy.shape):
        return
    is_device_to_device = copy.source.is_on_device and copy.target.is_on_device
    if (stream and stream.capture) or is_device_to_device:
        if not stream:
            target_stream.check_can_submit()
        target_stream.submit(copy)
    elif not stream or copy.target.is_pageable:
        target_stream.synchronize()
        copy.execute()
    elif copy.source.is_pageable:
        staging_buffer = ctypes.create_string_buffer(copy.source.compute_span_size(copy.shape))
        ctypes.memmove(staging_buffer, copy.source.address, len(staging_buffer))
        target_stream.submit(
            replace(
                copy,
                source=copy.source._replace(address=ctypes.addressof(staging_buffer)),
                staging_buffer=staging_buffer,
            )
        )
    else:
        target_stream.submit(copy)

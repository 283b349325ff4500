# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Allocations, and the host memory that backs them."""

from __future__ import annotations

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from cuda.bindings import driver
from cuda.bindings._internal.memfd import create_memfd

from ..executor.grid import POISON_BYTE
from .context import Context, get_current_context
from .device import DEVICE_MEMORY_SIZE, Device, resolve_location
from .errors import DriverError, raise_unless
from .state import state
from .stream import check_allowed_during_capture

# Only this many bytes of a new device allocation are poisoned, so that a large allocation stays cheap.
MAX_POISONED_SIZE = 4 << 20
READ, READ_WRITE = 1, 3

MemoryKind = Literal["device", "pinned", "registered", "managed"]


class HostMapping:
    """A host memory mapping that is unmapped with this object. If it has a descriptor, other processes can map it."""

    def __init__(self, size: int, *, shareable: bool = False, descriptor: int | None = None) -> None:
        self.size, self.descriptor = size, descriptor
        try:
            if shareable:
                self.descriptor = create_memfd("simulated CUDA memory")
                os.ftruncate(self.descriptor, size)
            if self.descriptor is None:
                # Map an extra page, so that a small overrun does not reach the next mapping.
                self.memory = mmap.mmap(-1, size + mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
            else:
                weakref.finalize(self, os.close, self.descriptor).atexit = False
                self.memory = mmap.mmap(self.descriptor, size)
        except (OSError, OverflowError) as error:
            raise DriverError("OUT_OF_MEMORY", f"the host could not map {size} bytes: {error}") from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))


def allocate_device_mapping(device: Device, size: int, *, shareable: bool = False) -> HostMapping:
    free_bytes = DEVICE_MEMORY_SIZE - device.used_bytes
    raise_unless(
        size <= free_bytes,
        "OUT_OF_MEMORY",
        f"cannot allocate {size} bytes: device {device.ordinal} has {free_bytes} bytes free",
    )
    host_mapping = HostMapping(size, shareable=shareable)
    ctypes.memset(host_mapping.address, POISON_BYTE, min(size, MAX_POISONED_SIZE))
    return host_mapping


@dataclass(eq=False)
class Allocation:
    start: int
    size: int
    kind: MemoryKind
    origin: str  # The allocating function or other source, for reports and validation.
    host_mapping: HostMapping | None  # None for registered memory, which the caller owns.
    device: Device | None
    context: Context | None = None  # The owning context. Destroying it frees the allocation.
    access: dict[Device, int] | None = None  # Access flags by device. If None, context ownership and peer access apply.
    writable: bool = True
    flags: int = 0
    pool: Any = None
    is_free_pending: bool = False  # A stream-ordered free has been submitted.
    on_removal: Callable[[], object] | None = None
    attributes: dict[str, Any] = field(default_factory=dict)
    id: int = field(default_factory=lambda: next(state.allocation_ids))

    @property
    def end(self) -> int:
        return self.start + self.size

    @property
    def host_address(self) -> int:
        return self.host_mapping.address if self.host_mapping else self.start

    def get_access_flags(self, context: Context) -> int:
        if self.access is not None:
            return self.access.get(context.device, 0)
        if self.kind == "device" and self.context is not context and self.context not in context.peers:
            return 0
        return READ_WRITE if self.writable else READ

    def __str__(self) -> str:
        device_suffix = f" on device {self.device.ordinal}" if self.device and self.kind == "device" else ""
        return f"the {self.size} bytes at {self.start:#x} ({self.origin}{device_suffix})"


def allocate_memory(
    size: int,
    kind: MemoryKind,
    origin: str,
    device: Device | None,
    *,
    shareable: bool = False,
    address: int = 0,
    alignment: int = 512,
    **fields: Any,
) -> Allocation:
    """Allocate memory and add it to the address space. A nonzero `address` applies only to device memory."""
    if kind != "device" or device is None:
        raise_unless(size <= 8 * DEVICE_MEMORY_SIZE, "OUT_OF_MEMORY")
        host_mapping = HostMapping(size, shareable=shareable)
        return state.address_space.add(
            Allocation(host_mapping.address, size, kind, origin, host_mapping, device, **fields)
        )
    host_mapping = allocate_device_mapping(device, size, shareable=shareable)
    allocation = Allocation(
        address or state.address_space.reserve(size, alignment), size, kind, origin, host_mapping, device, **fields
    )
    device.used_bytes += size

    def release_device_memory() -> None:
        device.used_bytes -= size

    allocation.on_removal = release_device_memory
    return state.address_space.add(allocation)


def allocate_in_current_context(size: int, kind: MemoryKind, origin: str, flags: int = 0) -> int:
    context = get_current_context()
    check_allowed_during_capture(origin)
    return allocate_memory(size, kind, origin, context.device, context=context, flags=flags).start if size else 0


def free_synchronously(allocation: Allocation, freed_by: str) -> None:
    check_allowed_during_capture(freed_by)
    if allocation.context:
        allocation.context.check_usable().synchronize()
    state.address_space.remove(allocation, freed_by)


def parse_access_descriptors(descriptors: list[driver.CUmemAccessDesc]) -> dict[Device, int]:
    """Return the access flags by device, and make running kernels revalidate their cached mappings."""
    access = {
        resolve_location(descriptor.location, "INVALID_DEVICE"): int(descriptor.flags) for descriptor in descriptors
    }
    raise_unless(all(flags in (0, READ, READ_WRITE) for flags in access.values()))
    state.address_space.generation += 1
    return {device: flags for device, flags in access.items() if device}

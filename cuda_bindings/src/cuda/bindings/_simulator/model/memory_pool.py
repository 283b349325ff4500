# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory pools for stream-ordered allocation. A simulated pool does not cache freed memory."""

from __future__ import annotations

import ctypes
from weakref import WeakValueDictionary

from cuda.bindings import driver

from ..ptx.syntax import align_up
from .allocation import READ_WRITE, Allocation, MemoryKind, allocate_memory
from .device import Device, resolve_location
from .errors import raise_not_supported, raise_unless
from .handle import Handle
from .state import state
from .structs import get_enum_name, struct_from_bytes, struct_to_bytes

POOL_REUSE_ATTRIBUTES = (
    "REUSE_FOLLOW_EVENT_DEPENDENCIES",
    "REUSE_ALLOW_OPPORTUNISTIC",
    "REUSE_ALLOW_INTERNAL_DEPENDENCIES",
)
_UNLIMITED = 2**64 - 1
# The real driver reserves pool memory in multiples of this size, and rounds maxSize up to a multiple of it.
_RESERVATION_GRANULARITY = 32 << 20


class MemoryPool(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, properties: driver.CUmemPoolProps, *, is_default: bool = False) -> None:
        self.properties = struct_from_bytes(driver.CUmemPoolProps, struct_to_bytes(properties))
        self.kind, self.device = resolve_pool_location(properties.location, properties.allocType)
        handle_types = int(properties.handleTypes)
        raise_unless(handle_types in (0, 1, 8) and not (handle_types and self.kind == "managed"))
        if handle_types == 8:
            raise_not_supported("a fabric handle")
        super().__init__()
        self.is_default, self.shareable, self.is_imported = is_default, bool(handle_types), False
        self.max_size = align_up(properties.maxSize, _RESERVATION_GRANULARITY) or _UNLIMITED
        accessing_devices = state.devices if self.kind == "managed" else [self.device] if self.device else []
        self.access = dict.fromkeys(accessing_devices, READ_WRITE)
        self.attributes = dict.fromkeys(POOL_REUSE_ATTRIBUTES, 1) | {"RELEASE_THRESHOLD": 0}
        self.used_bytes = self.peak_used_bytes = self.peak_reserved_bytes = 0
        self.imports: WeakValueDictionary[bytes, Allocation] = WeakValueDictionary()

    def allocate(self, size: int, origin: str, address: int = 0) -> Allocation:
        raise_unless(not self.is_imported, detail="an imported pool cannot allocate")
        raise_unless(
            self.used_bytes + size <= self.max_size,
            "OUT_OF_MEMORY",
            f"allocating {size} bytes would exceed the pool's maximum size of {self.max_size} bytes",
        )
        allocation = allocate_memory(
            size, self.kind, origin, self.device, shareable=self.shareable, address=address, access=self.access
        )
        allocation.pool, release_device_memory = self, allocation.on_removal
        self.used_bytes += size
        self.peak_used_bytes = max(self.peak_used_bytes, self.used_bytes)
        self.peak_reserved_bytes = max(self.peak_reserved_bytes, self.used_bytes)

        def on_removal() -> None:
            if release_device_memory:
                release_device_memory()
            if not allocation.is_free_pending:
                self.used_bytes -= size

        allocation.on_removal = on_removal
        return allocation

    def get_statistics(self) -> dict[str, int]:
        current_values = {
            "USED_MEM_CURRENT": self.used_bytes,
            "RESERVED_MEM_CURRENT": align_up(self.used_bytes, _RESERVATION_GRANULARITY),
        }
        return current_values | {
            "USED_MEM_HIGH": self.peak_used_bytes,
            "RESERVED_MEM_HIGH": align_up(self.peak_reserved_bytes, _RESERVATION_GRANULARITY),
        }

    def reset_high_watermark(self, statistic: str, value_address: int) -> None:
        raise_unless(statistic.endswith("HIGH") and not ctypes.c_uint64.from_address(value_address).value)
        setattr(self, "peak_used_bytes" if statistic.startswith("USED") else "peak_reserved_bytes", self.used_bytes)


def resolve_pool_location(location: driver.CUmemLocation, allocation_type: int) -> tuple[MemoryKind, Device | None]:
    name = get_enum_name(driver.CUmemAllocationType, allocation_type)
    raise_unless(name != "INVALID")
    if name == "MANAGED":
        return "managed", resolve_location(location) if int(location.type) else None
    device = resolve_location(location)
    return "device" if device else "pinned", device


def get_default_pool(location: driver.CUmemLocation, allocation_type: int, purpose: str = "streams") -> MemoryPool:
    key = (*resolve_pool_location(location, allocation_type), int(location.type), purpose)
    if key not in state.default_pools:
        properties = driver.CUmemPoolProps()
        properties.allocType, properties.location = driver.CUmemAllocationType(allocation_type), location
        state.default_pools[key] = MemoryPool(properties, is_default=True)
    return state.default_pools[key]


def get_device_default_pool(device: Device, purpose: str = "streams") -> MemoryPool:
    location = driver.CUmemLocation()
    location.type, location.id = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal
    return get_default_pool(location, driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED, purpose)


def set_current_pool(default_pool: MemoryPool, pool: MemoryPool) -> None:
    raise_unless((pool.kind, pool.device) == (default_pool.kind, default_pool.device) and not pool.is_imported)
    state.current_pools[default_pool] = pool


def get_current_pool(default_pool: MemoryPool) -> MemoryPool:
    pool = state.current_pools.get(default_pool, default_pool)
    return pool if pool.is_live else default_pool

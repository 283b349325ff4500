# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Simulated devices. Each has the limits of compute capability 9.0, with 8 multiprocessors and 8 GiB of memory."""

from __future__ import annotations

import os
import uuid

from cuda.bindings import driver

from .errors import raise_unless
from .state import state
from .structs import get_enum_name

DEVICE_NAME = "Simulated CUDA device (CPU)"
MAX_DEVICES = 64
DEVICE_MEMORY_SIZE = 8 << 30
ARCHITECTURE = 90
MAX_ARRAY_EXTENTS = {1: 131072, 2: 65536, 3: 16384}  # The maximum extent of a CUDA array, by dimension count.

# An attribute that is not listed is 0, which means that the feature is not supported.
DEVICE_ATTRIBUTES = {
    "COMPUTE_CAPABILITY_MAJOR": ARCHITECTURE // 10,
    "COMPUTE_CAPABILITY_MINOR": ARCHITECTURE % 10,
    "MULTIPROCESSOR_COUNT": 8,
    "WARP_SIZE": 32,
    "MAX_THREADS_PER_BLOCK": 1024,
    "MAX_BLOCK_DIM_X": 1024,
    "MAX_BLOCK_DIM_Y": 1024,
    "MAX_BLOCK_DIM_Z": 64,
    "MAX_GRID_DIM_X": 2**31 - 1,
    "MAX_GRID_DIM_Y": 65535,
    "MAX_GRID_DIM_Z": 65535,
    "MAX_THREADS_PER_MULTIPROCESSOR": 2048,
    "MAX_BLOCKS_PER_MULTIPROCESSOR": 32,
    "MAX_REGISTERS_PER_BLOCK": 65536,
    "MAX_REGISTERS_PER_MULTIPROCESSOR": 65536,
    "MAX_SHARED_MEMORY_PER_BLOCK": 48 << 10,
    "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": 227 << 10,
    "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": 228 << 10,
    "RESERVED_SHARED_MEMORY_PER_BLOCK": 1024,
    "TOTAL_CONSTANT_MEMORY": 65536,
    "MAX_PITCH": 2**31 - 1,
    "TEXTURE_ALIGNMENT": 512,
    "TEXTURE_PITCH_ALIGNMENT": 32,
    "SURFACE_ALIGNMENT": 512,
    "CLOCK_RATE": 1_000_000,  # clock64() counts nanoseconds.
    "MEMORY_CLOCK_RATE": 1_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 64,
    "L2_CACHE_SIZE": 1 << 20,
    "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 1,
    "MEM_SYNC_DOMAIN_COUNT": 4,
    "NUMA_ID": -1,
    "MEMPOOL_SUPPORTED_HANDLE_TYPES": 1,
} | dict.fromkeys(
    """
    GPU_OVERLAP ASYNC_ENGINE_COUNT CONCURRENT_KERNELS COMPUTE_PREEMPTION_SUPPORTED STREAM_PRIORITIES_SUPPORTED
    GLOBAL_L1_CACHE_SUPPORTED LOCAL_L1_CACHE_SUPPORTED UNIFIED_ADDRESSING CAN_MAP_HOST_MEMORY MANAGED_MEMORY
    CONCURRENT_MANAGED_ACCESS HOST_REGISTER_SUPPORTED READ_ONLY_HOST_REGISTER_SUPPORTED
    CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM COOPERATIVE_LAUNCH CLUSTER_LAUNCH MEMORY_POOLS_SUPPORTED
    HOST_MEMORY_POOLS_SUPPORTED HOST_NUMA_MEMORY_POOLS_SUPPORTED VIRTUAL_ADDRESS_MANAGEMENT_SUPPORTED
    HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED IPC_EVENT_SUPPORTED CAN_USE_64_BIT_STREAM_MEM_OPS
    CAN_USE_STREAM_WAIT_VALUE_NOR
    """.split(),  # noqa: SIM905
    1,
)
DEVICE_ATTRIBUTES |= {
    f"MAXIMUM_{family.format(rank)}_{dimension}": max_extent
    for family in ("TEXTURE{}D", "TEXTURE{}D_MIPMAPPED", "SURFACE{}D")
    for rank, max_extent in MAX_ARRAY_EXTENTS.items()
    for dimension in ("WIDTH", "HEIGHT", "DEPTH")[:rank]
}


class Device:
    def __init__(self, ordinal: int, physical_index: int) -> None:
        """`physical_index` also counts the devices that CUDA_VISIBLE_DEVICES hides."""
        self.ordinal, self.pci_bus_id = ordinal, physical_index + 1
        self.uuid = uuid.uuid5(uuid.NAMESPACE_OID, f"{DEVICE_NAME} {physical_index}")
        self.used_bytes = 0

    def __index__(self) -> int:
        return self.ordinal

    @staticmethod
    def from_handle(ordinal: int) -> Device:
        raise_unless(
            0 <= ordinal < len(state.devices),
            "INVALID_DEVICE",
            f"device ordinal {ordinal} is not in range({len(state.devices)})",
        )
        return state.devices[ordinal]


def resolve_location(location: driver.CUmemLocation, invalid_device_status: str = "INVALID_VALUE") -> Device | None:
    """Return the device of `location`, or None for the host, which has one NUMA node."""
    location_type = get_enum_name(driver.CUmemLocationType, location.type)
    if location_type == "DEVICE":
        raise_unless(
            0 <= location.id < len(state.devices),
            invalid_device_status,
            f"location.id {location.id} is not a device ordinal",
        )
        return state.devices[location.id]
    raise_unless(location_type in ("HOST", "HOST_NUMA_CURRENT") or (location_type == "HOST_NUMA" and location.id == 0))
    return None


def get_visible_devices(count: int) -> list[int]:
    """Return the physical indices in CUDA_VISIBLE_DEVICES. As in the real driver, stop at the first invalid entry."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return [*range(count)]
    indices_by_name = {
        name: physical_index
        for physical_index in range(count)
        for name in (str(physical_index), f"GPU-{Device(0, physical_index).uuid}")
    }
    visible_indices: list[int] = []
    for name in map(str.strip, setting.split(",")):
        if name not in indices_by_name or indices_by_name[name] in visible_indices:
            break
        visible_indices.append(indices_by_name[name])
    return visible_indices

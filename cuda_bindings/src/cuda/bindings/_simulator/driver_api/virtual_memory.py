# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Virtual Memory Management section of cuda.h."""

import ctypes
import os

from cuda.bindings import driver

from ..model.allocation import Allocation, HostMapping, allocate_device_mapping, parse_access_descriptors
from ..model.device import resolve_location
from ..model.errors import DriverError, raise_unless
from ..model.ipc import HANDLE_TYPE_FILE_DESCRIPTOR, IPC_FORMAT_VERSION, read_export_trailer
from ..model.physical_allocation import PhysicalAllocation, resolve_allocation_device
from ..model.state import state
from ..model.structs import struct_to_bytes, view_struct_array
from .arguments import store_scalar
from .dispatch import export_function

_GRANULARITY = 2 << 20


def _check_granularity(*values: int) -> None:
    raise_unless(
        not any(value % _GRANULARITY for value in values),
        detail=f"sizes and addresses must be multiples of {_GRANULARITY} bytes, got {values}",
    )


def _get_mappings(address: int, size: int) -> list[Allocation]:
    mappings = [*state.address_space.iterate_allocations(address, size)]
    raise_unless(
        mappings[0].origin == "cuMemMap" and (mappings[0].start, mappings[-1].end) == (address, address + size)
    )
    return mappings


@export_function
def cuMemGetAllocationGranularity(properties: driver.CUmemAllocationProp, option: int) -> int:
    raise_unless(option in (0, 1))
    return _GRANULARITY


@export_function
def cuMemAddressReserve(size: int, alignment: int, requested_address: int, flags: int) -> int:
    raise_unless(size and not flags and alignment.bit_count() <= 1)
    _check_granularity(size, requested_address)
    start = state.address_space.reserve(size, max(alignment, _GRANULARITY))
    state.address_space.reservations[start] = start + size
    return start


@export_function
def cuMemAddressFree(address: int, size: int) -> None:
    last_allocation = state.address_space.find_at_or_before(address + size - 1)
    raise_unless(
        state.address_space.reservations.get(address) == address + size,
        detail="the address and size do not match a reservation",
    )
    raise_unless(
        not last_allocation or last_allocation.end <= address, detail="the address range still contains a mapping"
    )
    del state.address_space.reservations[address]


@export_function
def cuMemCreate(size: int, properties: driver.CUmemAllocationProp, flags: int) -> PhysicalAllocation:
    raise_unless(size and not flags)
    _check_granularity(size)
    shareable = bool(int(properties.requestedHandleTypes))
    return PhysicalAllocation(
        properties, allocate_device_mapping(resolve_allocation_device(properties), size, shareable=shareable)
    )


@export_function
def cuMemRelease(memory: PhysicalAllocation) -> None:
    memory.release()


@export_function
def cuMemMap(address: int, size: int, offset: int, memory: PhysicalAllocation, flags: int) -> None:
    raise_unless(size and not flags)
    _check_granularity(address, size)
    raise_unless(
        not offset and size == memory.host_mapping.size,
        "NOT_SUPPORTED",
        "offset must be 0, and size must equal the size of the allocation",
    )
    raise_unless(
        any(start <= address <= end - size for start, end in state.address_space.reservations.items()),
        detail="the address range is not reserved",
    )
    last_allocation = state.address_space.find_at_or_before(address + size - 1)
    raise_unless(
        not last_allocation or last_allocation.end <= address, detail="the address range overlaps an existing mapping"
    )
    memory.reference_count += 1
    mapping = Allocation(address, size, "device", "cuMemMap", memory.host_mapping, memory.device, access={})
    mapping.on_removal, mapping.attributes["physical"] = memory.release, memory
    state.address_space.add(mapping)


@export_function
def cuMemUnmap(address: int, size: int) -> None:
    for mapping in _get_mappings(address, size):
        state.address_space.remove(mapping, "cuMemUnmap")


@export_function
def cuMemSetAccess(address: int, size: int, descriptors: int, count: int) -> None:
    raise_unless(count)
    access = parse_access_descriptors(view_struct_array(driver.CUmemAccessDesc, descriptors, count))
    for mapping in _get_mappings(address, size):
        mapping.access = (mapping.access or {}) | access


@export_function
def cuMemGetAccess(location: driver.CUmemLocation, address: int) -> int:
    device = resolve_location(location)
    return (state.address_space.get_allocation(address).access or {}).get(device, 0) if device else 0


@export_function
def cuMemRetainAllocationHandle(address: int) -> PhysicalAllocation:
    memory = state.address_space.get_allocation(address).attributes.get("physical")
    raise_unless(memory)
    assert isinstance(memory, PhysicalAllocation)
    memory.reference_count += 1
    return memory


@export_function
def cuMemGetAllocationPropertiesFromHandle(result: driver.CUmemAllocationProp, memory: PhysicalAllocation) -> None:
    data = struct_to_bytes(memory.properties)
    ctypes.memmove(result.getPtr(), data, len(data))


@export_function
def cuMemExportToShareableHandle(result: int, memory: PhysicalAllocation, handle_type: int, flags: int) -> None:
    descriptor = memory.host_mapping.descriptor
    if descriptor is None or handle_type != HANDLE_TYPE_FILE_DESCRIPTOR or flags or not result:
        raise DriverError(detail="expected a handle type that cuMemCreate requested, flags 0 and a non-NULL output")
    os.pwrite(descriptor, struct_to_bytes(memory.properties) + IPC_FORMAT_VERSION, memory.host_mapping.size)
    store_scalar(result, "i", os.dup(descriptor))


@export_function
def cuMemImportFromShareableHandle(descriptor: int, handle_type: int) -> PhysicalAllocation:
    raise_unless(handle_type == HANDLE_TYPE_FILE_DESCRIPTOR)
    properties, size = read_export_trailer(descriptor, driver.CUmemAllocationProp)
    return PhysicalAllocation(properties, HostMapping(size, descriptor=os.dup(descriptor)))

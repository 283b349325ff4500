# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Unified Addressing section of cuda.h: pointer attributes, and advice and prefetches for managed memory."""

from cuda.bindings import driver

from ..model.allocation import READ_WRITE, Allocation
from ..model.context import peek_context_stack
from ..model.device import Device, resolve_location
from ..model.errors import DriverError, raise_not_supported, raise_unless
from ..model.managed_memory import get_managed_pages, get_range_attribute, set_range_attribute
from ..model.state import state
from ..model.stream import Stream
from ..model.structs import get_enum_member, get_enum_name, view_struct_array
from .arguments import Pointer, read_array, read_batch_groups, store_scalar
from .dispatch import export_function

_CPU_DEVICE_ID, _INVALID_DEVICE_ID = -1, -2


def _get_pointer_attribute(name: str, address: int, allocation: Allocation | None) -> tuple[str, int]:
    """Return the type code and value of the pointer attribute `name`.

    If `allocation` is None, return the default that cuPointerGetAttributes reports for an unknown pointer.
    """
    context = peek_context_stack()
    match name:
        case "CONTEXT":
            return "Q", allocation.context.handle if allocation and allocation.context else 0
        case "MEMORY_TYPE":
            return "I", 0 if not allocation else 1 if allocation.kind in ("pinned", "registered") else 2
        case "DEVICE_POINTER":
            return "Q", address if allocation else 0
        case "HOST_POINTER":
            return "Q", address if not allocation or allocation.kind != "device" else 0
        case "IS_MANAGED":
            return "I", bool(allocation and allocation.kind == "managed")
        case "DEVICE_ORDINAL":
            return "i", -2 if not allocation else allocation.device.ordinal if allocation.device else 0
        case "SYNC_MEMOPS":
            return "I", bool(allocation and allocation.attributes.get(name, allocation.kind == "managed"))
        case "BUFFER_ID" | "MEMORY_BLOCK_ID":
            return "Q", allocation.id if allocation else 0
        case "RANGE_START_ADDR" | "MAPPING_BASE_ADDR":
            return "Q", allocation.start if allocation else 0
        case "RANGE_SIZE" | "MAPPING_SIZE":
            return "Q", allocation.size if allocation else 0
        case "MAPPED":
            return "B", allocation is not None
        case "IS_LEGACY_CUDA_IPC_CAPABLE":
            return "B", bool(allocation and allocation.origin in ("cuMemAlloc", "cuMemAllocPitch"))
        case "IS_GPU_DIRECT_RDMA_CAPABLE" | "IS_HW_DECOMPRESS_CAPABLE":
            return "B", False
        case "ALLOWED_HANDLE_TYPES":
            return "Q", bool(allocation and allocation.host_mapping and allocation.host_mapping.descriptor is not None)
        case "ACCESS_FLAGS":
            return "I", 0 if not allocation else allocation.get_access_flags(context) if context else READ_WRITE
        case "MEMPOOL_HANDLE":
            return "Q", int(allocation.pool) if allocation and allocation.pool else 0
    raise DriverError("NOT_SUPPORTED", f"the pointer attribute {name} is not simulated")


@export_function
def cuPointerGetAttribute(result: int, attribute: str, address: int) -> None:
    type_code, value = _get_pointer_attribute(attribute, address, state.address_space.get_allocation(address))
    raise_unless(value or attribute != "HOST_POINTER", detail="device memory has no host pointer")
    store_scalar(result, type_code, value)


@export_function
def cuPointerGetAttributes(count: int, attributes: Pointer, results: Pointer, address: int) -> None:
    raise_unless(count)
    for attribute, result in zip(read_array(attributes, count), read_array(results, count), strict=True):
        store_scalar(
            result,
            *_get_pointer_attribute(
                get_enum_name(driver.CUpointer_attribute, attribute),
                address,
                state.address_space.find_allocation(address),
            ),
        )


@export_function
def cuPointerSetAttribute(value: Pointer, attribute: str, address: int) -> None:
    raise_unless(attribute == "SYNC_MEMOPS")
    state.address_space.get_allocation(address).attributes[attribute] = value[0]


def _parse_location(location: driver.CUmemLocation) -> tuple[str, int]:
    device = resolve_location(location, "INVALID_DEVICE")
    location_type = get_enum_name(driver.CUmemLocationType, location.type)
    if device:
        return "DEVICE", device.ordinal
    return ("HOST", _CPU_DEVICE_ID) if location_type == "HOST" else ("HOST_NUMA", 0)


def _create_location(ordinal: int) -> driver.CUmemLocation:
    location = driver.CUmemLocation()
    location.type = get_enum_member(driver.CUmemLocationType, "HOST" if ordinal == _CPU_DEVICE_ID else "DEVICE")
    location.id = ordinal if ordinal == _CPU_DEVICE_ID else Device.from_handle(ordinal).ordinal
    return location


@export_function
def cuMemAdvise_v2(address: int, size: int, advice: str, location: driver.CUmemLocation) -> None:
    action, _, key = advice.partition("_")
    if key == "ACCESSED_BY":
        location_type, ordinal = _parse_location(location)
        raise_unless(location_type != "HOST_NUMA")
        key = f"{key} {ordinal}"
    set_range_attribute(
        address, size, key, action == "SET" and (_parse_location(location) if key == "PREFERRED_LOCATION" else True)
    )


@export_function
def cuMemAdvise(address: int, size: int, advice: str, ordinal: int) -> None:
    ignores_location = "READ_MOSTLY" in advice or advice == "UNSET_PREFERRED_LOCATION"
    cuMemAdvise_v2(address, size, advice, _create_location(_CPU_DEVICE_ID if ignores_location else ordinal))


@export_function
def cuMemPrefetchAsync_v2(address: int, size: int, location: driver.CUmemLocation, flags: int, stream: Stream) -> None:
    raise_unless(not flags)
    if stream.capture:
        raise_not_supported("capturing a prefetch")
    set_range_attribute(address, size, "LAST_PREFETCH_LOCATION", _parse_location(location))


@export_function
def cuMemPrefetchAsync(address: int, size: int, ordinal: int, stream: Stream) -> None:
    cuMemPrefetchAsync_v2(address, size, _create_location(ordinal), 0, stream)


@export_function
def cuMemPrefetchBatchAsync(
    addresses: Pointer,
    sizes: Pointer,
    count: int,
    locations: int,
    first_indices: Pointer,
    location_count: int,
    flags: int,
    stream: Stream,
) -> None:
    cuMemDiscardBatchAsync(addresses, sizes, count, flags, stream)
    groups = read_batch_groups(first_indices, location_count, count)
    for group, location in enumerate(view_struct_array(driver.CUmemLocation, locations, location_count)):
        for index in groups[group]:
            cuMemPrefetchAsync_v2(addresses[index], sizes[index], location, 0, stream)


@export_function
def cuMemDiscardAndPrefetchBatchAsync(
    addresses: Pointer,
    sizes: Pointer,
    count: int,
    locations: int,
    first_indices: Pointer,
    location_count: int,
    flags: int,
    stream: Stream,
) -> None:
    cuMemPrefetchBatchAsync(addresses, sizes, count, locations, first_indices, location_count, flags, stream)


@export_function
def cuMemDiscardBatchAsync(addresses: Pointer, sizes: Pointer, count: int, flags: int, stream: Stream) -> None:
    """Validate the arguments only. Discarded contents are indeterminate, so keeping them is valid."""
    raise_unless(count and not flags and not stream.is_legacy)
    stream.check_can_submit()
    for index in range(count):
        get_managed_pages(addresses[index], sizes[index])


@export_function
def cuMemRangeGetAttribute(result: int, result_size: int, attribute: str, address: int, size: int) -> None:
    raise_unless(result and result_size and (result_size == 4 or (attribute == "ACCESSED_BY" and not result_size % 4)))
    if attribute == "ACCESSED_BY":
        keys = [key for key in get_managed_pages(address, size)[0].attributes if key.startswith(attribute)]
        values = sorted(int(key.split()[1]) for key in keys if get_range_attribute(address, size, key))
    elif attribute == "READ_MOSTLY":
        values = [bool(get_range_attribute(address, size, attribute))]
    else:
        key = attribute.removesuffix("_TYPE").removesuffix("_ID")
        location_type, ordinal = get_range_attribute(address, size, key) or ("INVALID", _INVALID_DEVICE_ID)
        if attribute.endswith("_TYPE"):
            values = [get_enum_member(driver.CUmemLocationType, location_type)]
        else:
            values = [_CPU_DEVICE_ID if location_type == "HOST_NUMA" and not attribute.endswith("_ID") else ordinal]
    for index in range(result_size // 4):
        store_scalar(result + 4 * index, "i", values[index] if index < len(values) else _INVALID_DEVICE_ID)


@export_function
def cuMemRangeGetAttributes(
    results: Pointer, result_sizes: Pointer, attributes: Pointer, count: int, address: int, size: int
) -> None:
    for index in range(count):
        attribute = get_enum_name(driver.CUmem_range_attribute, attributes[index])
        cuMemRangeGetAttribute(results[index], result_sizes[index], attribute, address, size)

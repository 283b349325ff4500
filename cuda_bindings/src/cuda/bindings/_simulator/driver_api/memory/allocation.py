# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory Management: allocation and registration."""

from ...model.allocation import Allocation, allocate_in_current_context, free_synchronously
from ...model.context import get_current_context
from ...model.device import DEVICE_MEMORY_SIZE
from ...model.errors import DriverError, raise_unless
from ...model.state import state
from ...model.stream import check_allowed_during_capture
from ...ptx.syntax import align_up
from ..dispatch import export_function

_DEVICE_MAP, _READ_ONLY = 2, 8


@export_function
def cuMemGetInfo_v2() -> tuple[int, int]:
    return DEVICE_MEMORY_SIZE - get_current_context().device.used_bytes, DEVICE_MEMORY_SIZE


@export_function
def cuMemAlloc_v2(size: int) -> int:
    get_current_context()
    raise_unless(size, detail="bytesize is 0")
    return allocate_in_current_context(size, "device", "cuMemAlloc")


@export_function
def cuMemAllocPitch_v2(width: int, height: int, element_size: int) -> tuple[int, int]:
    raise_unless(element_size in (4, 8, 16) and width and height)
    return allocate_in_current_context(align_up(width, 512) * height, "device", "cuMemAllocPitch"), align_up(width, 512)


@export_function
def cuMemAllocManaged(size: int, flags: int) -> int:
    raise_unless(size and flags in (1, 2))
    return allocate_in_current_context(size, "managed", "cuMemAllocManaged")


@export_function
def cuMemAllocHost_v2(size: int) -> int:
    return allocate_in_current_context(size, "pinned", "cuMemAllocHost", _DEVICE_MAP)


@export_function
def cuMemHostAlloc(size: int, flags: int) -> int:
    raise_unless(flags <= 7)
    return allocate_in_current_context(size, "pinned", "cuMemHostAlloc", flags | _DEVICE_MAP)


@export_function
def cuMemFree_v2(address: int) -> None:
    if address:
        allocation = state.address_space.get_allocation_at_base(address)
        is_freeable = allocation.origin in ("cuMemAlloc", "cuMemAllocPitch", "cuMemAllocManaged") or allocation.pool
        raise_unless(is_freeable, detail=f"cuMemFree cannot free {allocation}")
        free_synchronously(allocation, "cuMemFree")
        state.unfreed_graph_allocations.discard(address)


@export_function
def cuMemFreeHost(address: int) -> None:
    if address:
        allocation = state.address_space.get_allocation_at_base(address)
        raise_unless(
            allocation.kind == "pinned" and not allocation.pool, detail=f"cuMemFreeHost cannot free {allocation}"
        )
        free_synchronously(allocation, "cuMemFreeHost")


@export_function
def cuMemHostRegister_v2(address: int, size: int, flags: int) -> None:
    context = get_current_context()
    raise_unless(address and size and flags <= 15)
    check_allowed_during_capture("cuMemHostRegister")
    if (overlapping := state.address_space.find_at_or_before(address + size - 1)) and overlapping.end > address:
        raise DriverError("HOST_MEMORY_ALREADY_REGISTERED" if overlapping.kind == "registered" else "INVALID_VALUE")
    writable = not flags & _READ_ONLY
    raise_unless(
        _is_mapped(address, size, writable),
        detail=f"the {size} bytes at {address:#x} are not mapped in the process with the required permissions",
    )
    allocation = Allocation(address, size, "registered", "cuMemHostRegister", None, context.device, context)
    allocation.writable, allocation.flags = writable, flags | _DEVICE_MAP
    state.address_space.add(allocation)


def _is_mapped(address: int, size: int, writable: bool) -> bool:
    """Return whether the process can access the range. Kernels access registered memory without checking this."""
    with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123
        for span, permissions, *_ in map(bytes.split, maps):
            start, end = (int(bound, 16) for bound in span.split(b"-"))
            if start <= address < end and permissions.startswith(b"rw" if writable else b"r"):
                address, size = end, size - (end - address)
    return size <= 0


@export_function
def cuMemHostUnregister(address: int) -> None:
    allocation = state.address_space.find_allocation(address)
    if allocation is None:
        raise DriverError("HOST_MEMORY_NOT_REGISTERED")
    raise_unless(allocation.kind == "registered" and allocation.start == address)
    free_synchronously(allocation, "cuMemHostUnregister")


def _get_pinned_allocation(address: int) -> Allocation:
    allocation = state.address_space.get_allocation(address)
    raise_unless(allocation.kind in ("pinned", "registered"))
    return allocation


@export_function
def cuMemHostGetDevicePointer_v2(address: int, flags: int) -> int:
    raise_unless(_get_pinned_allocation(address) and not flags)
    return address


@export_function
def cuMemHostGetFlags(address: int) -> int:
    return _get_pinned_allocation(address).flags


@export_function
def cuMemGetAddressRange_v2(address: int) -> tuple[int, int]:
    get_current_context()
    allocation = state.address_space.find_allocation(address)
    if allocation is None:
        raise DriverError("NOT_FOUND", state.address_space.describe_invalid_address(address))
    return allocation.start, allocation.size

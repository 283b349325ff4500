# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Physical allocations, which cuMemCreate returns and cuMemMap maps."""

from __future__ import annotations

from cuda.bindings import driver

from .allocation import HostMapping
from .device import Device, resolve_location
from .errors import raise_not_supported, raise_unless
from .handle import Handle
from .structs import get_enum_name, struct_from_bytes, struct_to_bytes


class PhysicalAllocation(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, properties: driver.CUmemAllocationProp, host_mapping: HostMapping) -> None:
        self.device = resolve_allocation_device(properties)
        super().__init__()
        self.properties = struct_from_bytes(driver.CUmemAllocationProp, struct_to_bytes(properties))
        self.host_mapping = host_mapping
        self.reference_count = 1  # Each mapping also holds a reference.
        self.device.used_bytes += host_mapping.size

    def release(self) -> None:
        self.reference_count -= 1
        if not self.reference_count:
            self.device.used_bytes -= self.host_mapping.size
            self.unregister()


def resolve_allocation_device(properties: driver.CUmemAllocationProp) -> Device:
    raise_unless(get_enum_name(driver.CUmemAllocationType, properties.type) == "PINNED")
    if int(properties.requestedHandleTypes) > 1:
        raise_not_supported("a handle other than a file descriptor")
    device = resolve_location(properties.location)
    if device is None:
        raise_not_supported("virtual memory on the host")
    return device

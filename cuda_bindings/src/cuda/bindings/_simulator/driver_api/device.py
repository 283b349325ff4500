# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Device Management section of cuda.h."""

import ctypes
import re

from cuda.bindings import driver

from ..model.device import ARCHITECTURE, DEVICE_ATTRIBUTES, DEVICE_MEMORY_SIZE, DEVICE_NAME, Device
from ..model.errors import raise_unless
from ..model.memory_pool import MemoryPool, get_current_pool, get_device_default_pool, set_current_pool
from ..model.state import state
from .arguments import store_string
from .dispatch import export_as, export_function


@export_function
def cuDeviceGet(device: Device) -> Device:
    return device


@export_function
def cuDeviceGetCount() -> int:
    return len(state.devices)


@export_function
def cuDeviceGetName(name: int, size: int, device: Device) -> None:
    store_string(name, size, DEVICE_NAME)


@export_as("cuDeviceGetUuid cuDeviceGetUuid_v2")
def cuDeviceGetUuid(result: driver.CUuuid, device: Device) -> None:
    ctypes.memmove(result.getPtr(), device.uuid.bytes, 16)


@export_function
def cuDeviceGetPCIBusId(name: int, size: int, device: Device) -> None:
    store_string(name, size, f"0000:{device.pci_bus_id:02X}:00.0")


@export_function
def cuDeviceGetByPCIBusId(name: bytes) -> Device:
    address = re.fullmatch(rb"(?:0+:)?([0-9a-fA-F]+):0+(?:\.0)?", name)
    raise_unless(b":" in name)
    matching_devices = [device for device in state.devices if address and device.pci_bus_id == int(address[1], 16)]
    raise_unless(matching_devices, "INVALID_DEVICE")
    return matching_devices[0]


@export_function
def cuDeviceTotalMem_v2(device: Device) -> int:
    return DEVICE_MEMORY_SIZE


@export_function
def cuDeviceGetAttribute(attribute: str, device: Device) -> int:
    per_device_values = {"PCI_BUS_ID": device.pci_bus_id, "MULTI_GPU_BOARD_GROUP_ID": device.ordinal}
    return per_device_values.get(attribute, DEVICE_ATTRIBUTES.get(attribute, 0))


@export_function
def cuDeviceComputeCapability(device: Device) -> tuple[int, int]:
    return divmod(ARCHITECTURE, 10)


@export_function
def cuDeviceGetExecAffinitySupport(kind: str, device: Device) -> bool:
    return False


@export_function
def cuDeviceGetDefaultMemPool(device: Device) -> MemoryPool:
    return get_device_default_pool(device)


@export_function
def cuDeviceGetMemPool(device: Device) -> MemoryPool:
    return get_current_pool(get_device_default_pool(device))


@export_function
def cuDeviceSetMemPool(device: Device, pool: MemoryPool) -> None:
    set_current_pool(get_device_default_pool(device), pool)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Peer access to memory pools."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.errors import handle_return
from cuda.core._memory.locations import DEVICE, Location, LocationSet, create_access_descriptor, create_location
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from cuda.core._device import Device

READ_WRITE = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE


class PeerAccessSet(LocationSet):
    """The peer devices that have read-write access to a pool. Changes to the set apply immediately."""

    def __init__(self, pool: Any, device_id: int) -> None:
        self._pool, self._device_id = pool, device_id

    def _to_member(self, value: Any) -> Location:
        device: Device = factories.Device(value)
        return device

    def _get_members(self) -> list[Location]:
        return [
            device
            for device in factories.Device.get_all_devices()
            if device.device_id != self._device_id
            and handle_return(driver.cuMemPoolGetAccess(int(self._pool), create_location(DEVICE, device.device_id)))
        ]

    def _apply_changes(self, added: set[Any], removed: set[Any]) -> None:
        added = added - {factories.Device(self._device_id)}
        for device in added:
            require_peer_access(device, self._device_id)
        descriptors = [
            create_access_descriptor(DEVICE, int(device), READ_WRITE if device in added else 0)
            for device in added | removed
        ]
        if descriptors:
            handle_return(
                driver.cuMemPoolSetAccess(int(self._pool), descriptors, len(descriptors)), "setting pool peer access"
            )


def require_peer_access(device: Device, owner_id: int) -> None:
    if not device.can_access_peer(owner_id):
        raise ValueError(
            f"Device {device.device_id} cannot access the memory of device {owner_id}. Copy the data instead."
        )

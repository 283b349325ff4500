# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion between Device or Host objects and CUmemLocation, and sets of locations stored in the driver."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, MutableSet
from typing import TYPE_CHECKING, TypeAlias

from cuda.bindings import driver
from cuda.core._base.errors import InvalidTypeError
from cuda.core._host import Host
from cuda.core._runtime import factories
from cuda.core._runtime.current_device import DeviceIdentity

if TYPE_CHECKING:
    from cuda.core._device import Device

Location: TypeAlias = "Device | Host"

DEVICE, HOST, HOST_NUMA, HOST_NUMA_CURRENT = (
    int(getattr(driver.CUmemLocationType, f"CU_MEM_LOCATION_TYPE_{name}"))
    for name in ("DEVICE", "HOST", "HOST_NUMA", "HOST_NUMA_CURRENT")
)


def encode_location(location: object) -> tuple[int, int]:
    """Return the CUmemLocation type and ID of `location`, which must be a Device or a Host."""
    if isinstance(location, DeviceIdentity):
        return DEVICE, location.device_id
    if isinstance(location, Host):
        if location.numa_id is not None:
            return HOST_NUMA, location.numa_id
        return HOST_NUMA_CURRENT if location.is_numa_current else HOST, 0
    raise InvalidTypeError(f"location must be a Device or a Host, such as Device(0) or Host(), not {location!r}")


def decode_location(location_type: int, location_id: int) -> Location | None:
    if location_type == DEVICE:
        device: Device = factories.Device(location_id)
        return device
    return Host() if location_type == HOST else Host(location_id) if location_type == HOST_NUMA else None


def create_location(location_type: int, location_id: int) -> driver.CUmemLocation:
    result = driver.CUmemLocation()
    result.type, result.id = driver.CUmemLocationType(location_type), location_id
    return result


def create_access_descriptor(location_type: int, location_id: int, flags: int) -> driver.CUmemAccessDesc:
    result = driver.CUmemAccessDesc()
    result.location, result.flags = create_location(location_type, location_id), driver.CUmemAccess_flags(flags)
    return result


class LocationSet(MutableSet[Location]):
    """A set of locations stored in the driver. Each update validates all its values before it applies any."""

    @abstractmethod
    def _get_members(self) -> list[Location]: ...

    @abstractmethod
    def _apply_changes(self, added: set[Location], removed: set[Location]) -> None: ...

    @abstractmethod
    def _to_member(self, value: object) -> Location:
        """Convert `value` to a member of the set, or raise TypeError or ValueError."""

    def _to_members(self, *iterables: Iterable[object]) -> set[Location]:
        return {self._to_member(value) for iterable in iterables for value in iterable}

    def _replace_members(self, values: Iterable[object]) -> None:
        requested, current = self._to_members(values), set(self._get_members())
        self._apply_changes(requested - current, current - requested)

    @classmethod
    def _from_iterable(cls, values: Iterable[Location]) -> set[Location]:  # type: ignore[override]
        return set(values)

    def __iter__(self) -> Iterator[Location]:
        return iter(self._get_members())

    def __len__(self) -> int:
        return len(self._get_members())

    def __contains__(self, value: object) -> bool:
        try:
            return self._to_member(value) in self._get_members()
        except (TypeError, ValueError):
            return False

    def add(self, value: Location | int) -> None:
        self.update([value])

    def discard(self, value: Location | int) -> None:
        self.difference_update([value])

    def clear(self) -> None:
        self._replace_members(())

    def update(self, *others: Iterable[Location | int]) -> None:
        self._replace_members(self._to_members(self, *others))

    def difference_update(self, *others: Iterable[Location | int]) -> None:
        self._apply_changes(set(), self._to_members(value for other in others for value in other if value in self))

    def intersection_update(self, *others: Iterable[Location | int]) -> None:
        self._replace_members(set(self).intersection(*map(self._to_members, others)))

    def symmetric_difference_update(self, other: Iterable[Location | int]) -> None:
        self._replace_members(set(self) ^ self._to_members(other))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self))}}}" if self else "set()"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The unified virtual address space of the host and all devices.

Host-accessible memory has its real address. Device memory has an address that is not mapped on the host, as on a GPU,
followed by a guard gap. Device addresses are reused only after terabytes of allocations, so a use after free is
detected.
"""

from __future__ import annotations

import bisect
import mmap
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ..ptx.syntax import align_up
from .errors import DriverError, raise_unless

if TYPE_CHECKING:
    from .allocation import Allocation


DEVICE_ADDRESSES = range(0x2000_0000_0000, 0x4000_0000_0000)
GUARD_SIZE = 1 << 16


class FreedRange(NamedTuple):
    start: int
    end: int
    description: str
    freed_by: str


class AddressSpace:
    def __init__(self) -> None:
        self._starts: list[int] = []
        self._allocations: dict[int, Allocation] = {}
        self._next_address = DEVICE_ADDRESSES.start
        self.reservations: dict[int, int] = {}  # Maps the start of each cuMemAddressReserve range to its end.
        self.freed_ranges: deque[FreedRange] = deque(maxlen=4096)
        # Incremented when a mapping is removed or changed, so that running kernels discard their cached mappings.
        self.generation = 0

    def reserve(self, size: int, alignment: int = 512) -> int:
        """Return the start of an unused device address range of `size` bytes, with a guard gap on each side."""
        raise_unless(size + alignment < len(DEVICE_ADDRESSES) // 4, "OUT_OF_MEMORY")
        wraparound_count = 0
        while wraparound_count < 2:
            start = align_up(self._next_address + GUARD_SIZE, alignment)
            self._next_address = start + size
            previous = self.find_at_or_before(self._next_address + GUARD_SIZE)
            ends = [
                end
                for start_address, end in self.reservations.items()
                if start_address < self._next_address + GUARD_SIZE
            ]
            occupied_end = max([previous.end if previous else 0, *ends])
            if self._next_address not in DEVICE_ADDRESSES:
                self._next_address, wraparound_count = DEVICE_ADDRESSES.start, wraparound_count + 1
            elif occupied_end + GUARD_SIZE > start:
                self._next_address = occupied_end
            else:
                return start
        raise DriverError("OUT_OF_MEMORY", "the device address space is exhausted")

    def add(self, allocation: Allocation) -> Allocation:
        bisect.insort(self._starts, allocation.start)
        self._allocations[allocation.start] = allocation
        if allocation.context:
            allocation.context.finalizers[allocation] = lambda: self.remove(allocation, "destroying its context")
        return allocation

    def remove(self, allocation: Allocation, freed_by: str) -> None:
        if self._allocations.get(allocation.start) is not allocation:
            return
        del self._starts[bisect.bisect_left(self._starts, allocation.start)]
        del self._allocations[allocation.start]
        if allocation.context:
            allocation.context.finalizers.pop(allocation, None)
        self.freed_ranges.append(FreedRange(allocation.start, allocation.end, str(allocation), freed_by))
        self.generation += 1
        if allocation.on_removal:
            allocation.on_removal()

    def find_at_or_before(self, address: int) -> Allocation | None:
        index = bisect.bisect_right(self._starts, address)
        return self._allocations[self._starts[index - 1]] if index else None

    def find_after(self, address: int) -> Allocation | None:
        index = bisect.bisect_right(self._starts, address)
        return self._allocations[self._starts[index]] if index < len(self._starts) else None

    def find_allocation(self, address: int) -> Allocation | None:
        allocation = self.find_at_or_before(address)
        return allocation if allocation and address < allocation.end else None

    def get_allocation(self, address: int) -> Allocation:
        allocation = self.find_allocation(address)
        if allocation is None:
            raise DriverError(detail=self.describe_invalid_address(address))
        return allocation

    def get_allocation_at_base(self, address: int) -> Allocation:
        allocation = self.get_allocation(address)
        raise_unless(
            allocation.start == address, detail=f"{address:#x} is inside {allocation}, but is not the base address"
        )
        raise_unless(not allocation.is_free_pending, detail=f"a free of {allocation} is already pending")
        return allocation

    def iterate_allocations(self, address: int, size: int) -> Iterator[Allocation]:
        """Yield the allocations that contain a range. Only adjacent cuMemMap mappings can share a range."""
        end = address + size
        allocation = self.get_allocation(address)
        yield allocation
        while allocation.end < end:
            next_allocation = self.find_allocation(allocation.end)
            if next_allocation is None or not allocation.origin == next_allocation.origin == "cuMemMap":
                overrun = end - allocation.end
                raise DriverError(
                    detail=f"{size} bytes at {address:#x} extend {overrun} bytes past the end of {allocation}"
                )
            yield (allocation := next_allocation)

    def describe_invalid_address(self, address: int) -> str:
        """Return a diagnostic for an `address` that is not in any allocation."""
        for freed in reversed(self.freed_ranges):
            if freed.start <= address < freed.end:
                return f"{address:#x} is in {freed.description}, freed by {freed.freed_by}"
        candidates = []
        if previous := self.find_at_or_before(address):
            candidates.append((address - previous.end, "past the end", previous))
        if following := self.find_after(address):
            candidates.append((following.start - address, "before the start", following))
        distance, direction, nearest = min(candidates, key=lambda candidate: candidate[0], default=(0, "", None))
        if nearest and distance < (1 << 30 if address in DEVICE_ADDRESSES else mmap.PAGESIZE):
            return f"{address:#x} is {distance} bytes {direction} of {nearest}"
        if address < GUARD_SIZE:
            return f"{address:#x} is a null pointer, or an offset from one"
        return (
            f"{address:#x} is not in any allocation; a device cannot access host memory that is not pinned or managed"
        )

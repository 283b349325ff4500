# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Per-page attributes of managed memory. Pages never migrate: advice and prefetches are only stored for queries."""

import mmap
from typing import Any

from .allocation import Allocation
from .errors import raise_unless
from .state import state


def get_managed_pages(address: int, size: int) -> tuple[Allocation, range]:
    raise_unless(size)
    allocation, *_ = state.address_space.iterate_allocations(address, size)
    raise_unless(allocation.kind == "managed", detail=f"{allocation} are not managed memory")
    return allocation, range(address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE + 1)


def set_range_attribute(address: int, size: int, key: str, value: Any) -> None:
    """Set `key` to `value` for a page range. An attribute is stored as a list of disjoint (page range, value) runs."""
    allocation, pages = get_managed_pages(address, size)
    runs = allocation.attributes.get(key, [])
    retained_runs = [(range(run.start, min(run.stop, pages.start)), old_value) for run, old_value in runs]
    retained_runs += [(range(max(run.start, pages.stop), run.stop), old_value) for run, old_value in runs]
    allocation.attributes[key] = [
        (run, old_value) for run, old_value in [*retained_runs, (pages, value)] if run and old_value
    ]


def get_range_attribute(address: int, size: int, key: str) -> Any:
    """Return the value of `key` if it is the same for every page of the range, otherwise None."""
    allocation, pages = get_managed_pages(address, size)
    runs = allocation.attributes.get(key, [])
    overlaps = [(range(max(run.start, pages.start), min(run.stop, pages.stop)), value) for run, value in runs]
    values = {value for overlap, value in overlaps if overlap}
    return values.pop() if len(values) == 1 and sum(len(overlap) for overlap, _ in overlaps) == len(pages) else None

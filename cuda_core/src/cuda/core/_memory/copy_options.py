# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Options for Buffer copies and copy_batch()."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from cuda.bindings import driver
from cuda.core._memory.locations import Location, encode_location


class MemcpySrcAccessOrder(StrEnum):
    """When a copy reads its source: in stream order, before the call returns, or at any time until it completes."""

    STREAM = "stream"
    DURING_API_CALL = "during_api_call"
    ANY = "any"


class MemcpyOverlapMode(StrEnum):
    DEFAULT = "default"
    PREFER_OVERLAP_WITH_COMPUTE = "prefer_overlap_with_compute"


@dataclass(frozen=True)
class CopyOptions:
    """Attributes of a copy. The location hints specify where managed or pageable memory currently resides."""

    src_access_order: MemcpySrcAccessOrder | str = "stream"
    """When the copy reads its source: in "stream" order, "during_api_call", or at "any" time until it completes."""
    src_location_hint: Location | None = None
    dst_location_hint: Location | None = None
    overlap_mode: MemcpyOverlapMode | str = "default"
    """Whether to prefer a copy engine, so that the copy can overlap with kernels."""

    def __post_init__(self) -> None:
        for name, enum_class in (("src_access_order", MemcpySrcAccessOrder), ("overlap_mode", MemcpyOverlapMode)):
            value = getattr(self, name)
            if value not in list(enum_class):
                raise ValueError(f"invalid {name}: {value!r}. Choose from {', '.join(enum_class)}.")
            object.__setattr__(self, name, enum_class(value))

    @cached_property
    def _driver_attributes(self) -> tuple[object, ...]:
        """The CUmemcpyAttributes values: access order, flags, source location and destination location."""
        order = getattr(driver.CUmemcpySrcAccessOrder, f"CU_MEMCPY_SRC_ACCESS_ORDER_{self.src_access_order.upper()}")
        flags = getattr(driver.CUmemcpyFlags, f"CU_MEMCPY_FLAG_{self.overlap_mode.upper()}")
        hints = self.src_location_hint, self.dst_location_hint
        return int(order), int(flags), *[(0, 0) if hint is None else encode_location(hint) for hint in hints]

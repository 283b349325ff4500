# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Converts between the string enums of this package and NVML values."""

import functools
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, TypeVar

from cuda.bindings import nvml

EnumType = TypeVar("EnumType", bound=StrEnum)

# The NVML names of the enums and members that are named differently in this package.
NVML_NAMES = {
    "AddressingMode": "DeviceAddressingModeType",
    "ClockType.MEMORY": "MEM",
    "FanControlPolicy.TEMPERATURE_CONTROLLED": "TEMPERATURE_CONTINUOUS_SW",
}


@functools.cache
def get_enum_codes(enum_type: type[StrEnum]) -> dict[Any, int]:
    """Return the NVML value of each member of `enum_type` that the bindings define.

    The NVML name is the member's name, possibly with a prefix.
    """
    nvml_members = getattr(nvml, NVML_NAMES.get(enum_type.__name__, enum_type.__name__)).__members__
    enum_codes = {}
    for member in enum_type:
        name = NVML_NAMES.get(f"{enum_type.__name__}.{member.name}", member.name)
        if matches := [nvml_name for nvml_name in nvml_members if f"_{nvml_name}".endswith(f"_{name}")]:
            enum_codes[member] = int(nvml_members[min(matches, key=len)])
    return enum_codes


def encode_enum(enum_type: type[StrEnum], value: str) -> int:
    try:
        return get_enum_codes(enum_type)[value]
    except KeyError:
        raise ValueError(
            f"{value!r} is not a {enum_type.__name__}: use one of {[*map(str, get_enum_codes(enum_type))]}"
        ) from None


def decode_enum(enum_type: type[EnumType], code: int) -> EnumType | None:
    """Return the member for the NVML value `code`.

    An unknown `code` maps to UNKNOWN if defined, and otherwise to None.
    """
    return next(
        (member for member, member_code in get_enum_codes(enum_type).items() if member_code == code),
        enum_type.__members__.get("UNKNOWN"),
    )


def encode_mask(enum_type: type[StrEnum], values: str | Iterable[str]) -> int:
    return sum({encode_enum(enum_type, value) for value in ([values] if isinstance(values, str) else values)})


def decode_mask(enum_type: type[EnumType], mask: int) -> list[EnumType]:
    return [member for member, bit in get_enum_codes(enum_type).items() if mask & bit]

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Array formats and the option classes, which are validated on construction."""

import operator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from cuda.bindings import driver
from cuda.core._base.errors import InvalidTypeError
from cuda.core.typing import AddressModeType, ArrayFormatType, FilterModeType, ReadModeType

EnumType = TypeVar("EnumType", bound=StrEnum)

INTEGER_FORMAT_NAMES = {"uint": "UNSIGNED_INT", "int": "SIGNED_INT"}


def get_format_info(format: ArrayFormatType) -> tuple[int, int]:
    type_name = format.rstrip("0123456789")
    bit_count = int(format.removeprefix(type_name))
    name = (
        f"{INTEGER_FORMAT_NAMES[type_name]}{bit_count}"
        if type_name in INTEGER_FORMAT_NAMES
        else "HALF"
        if bit_count == 16
        else "FLOAT"
    )
    return int(getattr(driver.CUarray_format, f"CU_AD_FORMAT_{name}")), bit_count // 8


# By format: its CUarray_format value, and the size of one channel in bytes.
FORMATS = {format: get_format_info(format) for format in ArrayFormatType}
ADDRESS_MODES = {
    mode: int(getattr(driver.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{mode.name}")) for mode in AddressModeType
}
FILTER_MODES = {mode: int(getattr(driver.CUfilter_mode, f"CU_TR_FILTER_MODE_{mode.name}")) for mode in FilterModeType}


def to_enum(enum_type: type[EnumType], value: Any, parameter_name: str) -> EnumType:
    if type(value) is enum_type:
        return value
    try:
        return enum_type(value)
    except ValueError:
        raise ValueError(f"{parameter_name} must be one of {[*map(str, enum_type)]}, not {value!r}") from None


def parse_element_format(format: Any, num_channels: int) -> tuple[ArrayFormatType, int]:
    """Return the ArrayFormatType and the element size in bytes. `format` may also be a name or a NumPy type."""
    if not isinstance(format, str):
        # str(dtype) is the type name only for native byte order, so a byte-swapped dtype is rejected.
        format = format.__name__ if isinstance(format, type) and hasattr(format, "dtype") else str(format)
    format = to_enum(ArrayFormatType, format, "format")
    if isinstance(num_channels, bool) or num_channels not in (1, 2, 4):
        raise ValueError(f"num_channels must be 1, 2, or 4, not {num_channels!r}")
    return format, FORMATS[format][1] * operator.index(num_channels)


def validate_shape(shape: Any) -> tuple[int, ...]:
    try:
        dimensions = tuple(map(operator.index, shape))
    except TypeError:
        raise InvalidTypeError(f"shape must be a tuple of ints, width first, not {shape!r}") from None
    if not 1 <= len(dimensions) <= 3:
        raise ValueError(f"shape rank must be 1, 2, or 3, not {len(dimensions)}")
    if min(dimensions) < 1:
        raise ValueError(f"shape[{dimensions.index(min(dimensions))}] must be >= 1, not {min(dimensions)}")
    return dimensions


@dataclass
class OpaqueArrayOptions:
    """Options for an OpaqueArray.

    `shape` is in elements, width first, which is the reverse of NumPy's order. An element has `num_channels` (1, 2 or
    4) channels of type `format`.
    """

    shape: tuple[int, ...]
    format: object
    num_channels: int
    is_surface_load_store: bool = False
    """Allow surface objects to be created for the array."""

    def __post_init__(self) -> None:
        self.format, self.shape = parse_element_format(self.format, self.num_channels)[0], validate_shape(self.shape)


@dataclass
class MipmappedArrayOptions:
    """As OpaqueArrayOptions, where `shape` is that of level 0. Each further level halves every extent."""

    shape: tuple[int, ...]
    format: object
    num_channels: int
    num_levels: int
    is_surface_load_store: bool = False

    def __post_init__(self) -> None:
        self.format, self.shape = parse_element_format(self.format, self.num_channels)[0], validate_shape(self.shape)
        if operator.index(self.num_levels) < 1:
            raise ValueError(f"num_levels must be >= 1, not {self.num_levels}")


@dataclass
class TextureObjectOptions:
    """The sampling parameters of a texture.

    `address_mode` is a single mode or one mode per axis. The last mode also applies to any remaining axes.
    """

    address_mode: AddressModeType | str | tuple[AddressModeType | str, ...] = AddressModeType.CLAMP
    filter_mode: FilterModeType | str = FilterModeType.POINT
    """The mode "point" reads the nearest element, and "linear" interpolates between adjacent elements."""
    read_mode: ReadModeType | str = ReadModeType.ELEMENT_TYPE
    """The mode "normalized_float" scales integers to [0, 1] if unsigned, or [-1, 1] if signed."""
    normalized_coords: bool = False
    """Use coordinates from 0 to 1 instead of element indices."""
    srgb: bool = False
    """Convert from sRGB to linear values on reading."""
    disable_trilinear_optimization: bool = False
    seamless_cubemap: bool = False
    max_anisotropy: int = 0
    """The maximum anisotropy ratio for filtering, up to 16."""
    mipmap_filter_mode: FilterModeType | str = FilterModeType.POINT
    mipmap_level_bias: float = 0.0
    """The offset that is added to the computed mipmap level."""
    min_mipmap_level_clamp: float = 0.0
    max_mipmap_level_clamp: float = 0.0
    """The highest mipmap level that is read."""
    border_color: tuple[float, ...] | None = None
    """The four channels that the "border" address mode reads outside the array."""

    def __post_init__(self) -> None:
        self.filter_mode = to_enum(FilterModeType, self.filter_mode, "filter_mode")
        self.read_mode = to_enum(ReadModeType, self.read_mode, "read_mode")
        self.mipmap_filter_mode = to_enum(FilterModeType, self.mipmap_filter_mode, "mipmap_filter_mode")


def encode_address_modes(address_mode: Any) -> list[int]:
    """Return the CUaddress_mode value of each of the three axes."""
    if isinstance(address_mode, str):
        return [ADDRESS_MODES[to_enum(AddressModeType, address_mode, "address_mode")]] * 3
    if not isinstance(address_mode, tuple | list):
        raise TypeError(
            f"address_mode must be an AddressModeType or a tuple of them, not {type(address_mode).__name__}"
        )
    if not 1 <= len(address_mode) <= 3:
        raise ValueError(f"address_mode must have 1 to 3 entries, one for each axis, not {len(address_mode)}")
    codes = [ADDRESS_MODES[to_enum(AddressModeType, mode, "address_mode")] for mode in address_mode]
    return codes + codes[-1:] * (3 - len(codes))

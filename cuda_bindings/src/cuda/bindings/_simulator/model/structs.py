# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversions between the enum and struct classes of `cuda.bindings.driver` and names, bytes and addresses."""

import ctypes
import functools
import os
import typing
from typing import Any, TypeVar

from cuda.bindings import driver

from .errors import raise_unless

StructT = TypeVar("StructT")


@functools.cache
def _get_enum_names(enum: Any) -> dict[int, str]:
    prefix = os.path.commonprefix([*enum.__members__]).rpartition("_")[0] + "_"  # noqa: RUF071
    return {int(member): name.removeprefix(prefix) for name, member in reversed(enum.__members__.items())}


def get_enum_name(enum: Any, value: int) -> str:
    """Return the name of the `enum` member with this `value`, without the prefix that all members share."""
    name = _get_enum_names(enum).get(int(value), "MAX")
    raise_unless(name != "MAX", detail=f"{int(value)} is not a valid {enum.__name__}")
    return name


def get_enum_member(enum: Any, name: str) -> Any:
    """Return the `enum` member with this unprefixed `name`. This is the inverse of `get_enum_name`."""
    return next(enum(value) for value, member_name in _get_enum_names(enum).items() if member_name == name)


def struct_from_bytes(struct_type: type[StructT], data: bytes) -> StructT:
    instance: Any = struct_type()
    ctypes.memmove(instance.getPtr(), data, len(data))
    return typing.cast("StructT", instance)


def struct_to_bytes(instance: Any) -> bytes:
    return ctypes.string_at(instance.getPtr(), driver.sizeof(type(instance)))


def view_struct_array(struct_type: type[StructT], address: int, count: int) -> list[StructT]:
    raise_unless(address or not count, detail="an array argument is NULL, but its count is not 0")
    view: Any = struct_type
    return [view(_ptr=address + index * driver.sizeof(view)) for index in range(count)]

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the fields of a ctypes or NumPy argument with those of a struct or vector parameter.

Both sides are flattened to scalars by offset, so they may nest and name their fields differently. Bytes on either side,
and arrays of unsigned integers in the argument, are untyped storage and match anything.
"""

import ctypes
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from cuda.core._interop.argument_errors import ArgumentTypeError
from cuda.core._launch.cxx_types import CxxType

CTYPES_KINDS = {
    **dict.fromkeys("bhilq", "int"),
    **dict.fromkeys("BHILQ", "uint"),
    **dict.fromkeys("fd", "float"),
    **dict.fromkeys("PzZ", "pointer"),
}
NUMPY_KINDS = {"i": "int", "u": "uint", "f": "float"}
INTEGRAL_KINDS = ("int", "uint", "integer", "pointer")


class Scalar(NamedTuple):
    """A number in a struct. `path` is the member access that names it, such as ".origin.x" or ".shape[1]"."""

    path: str
    offset: int
    kind: str
    size: int

    def __str__(self) -> str:
        type_name = self.kind if self.kind == "pointer" else f"{self.kind}{8 * self.size}"
        return f"{self.path.removeprefix('.') or 'value'} ({type_name} at offset {self.offset})"


def check_struct_fields(cxx_type: CxxType, argument_type: Any) -> None:
    """Raise ArgumentTypeError if `argument_type`, a class or a NumPy dtype, has fields that contradict `cxx_type`."""
    flatten = flatten_ctypes_type if isinstance(argument_type, type) else flatten_dtype
    actual_scalars = [scalar for scalar in flatten(argument_type, "", 0) if scalar.size > 1]
    expected_scalars = [scalar for scalar in flatten_cxx_type(cxx_type, "", 0) if scalar.size > 1]
    expected_by_byte = {scalar.offset + index: scalar for scalar in expected_scalars for index in range(scalar.size)}
    expected_by_path = {scalar.path: scalar for scalar in expected_scalars}
    has_same_names = expected_by_path.keys() == {scalar.path for scalar in actual_scalars}
    for actual in actual_scalars:
        overlapping = filter(None, map(expected_by_byte.get, range(actual.offset, actual.offset + actual.size)))
        conflicts = [expected for expected in dict.fromkeys(overlapping) if not is_compatible(actual, expected)]
        if has_same_names and expected_by_path[actual.path].offset != actual.offset:
            conflicts = [expected_by_path[actual.path]]
        if conflicts:
            raise ArgumentTypeError(
                f"has the field {actual}, but {cxx_type.name} has the field {conflicts[0]}. "
                "Declare the same fields in the same order, or pass bytes."
            )


def is_compatible(actual: Scalar, expected: Scalar) -> bool:
    if actual.kind == "uint" and actual.path.endswith("]"):
        return True
    if expected.kind in INTEGRAL_KINDS and actual.kind in INTEGRAL_KINDS:
        # A wider integer has the same low bytes. If it also overlaps the next field, that field is a conflict.
        return actual.kind == "uint" or (actual.offset == expected.offset and actual.size >= expected.size)
    if expected.size == 2 and actual.kind in INTEGRAL_KINDS:
        # ctypes has no 16-bit floating-point types.
        return True
    return actual[1:] == expected[1:]


def flatten_cxx_type(cxx_type: CxxType, path: str, offset: int) -> Iterator[Scalar]:
    if cxx_type.kind == "struct":
        fields = cxx_type.fields or ()
        # A class such as a half-precision number stores its value in an unsigned integer.
        is_encoding = len(fields) == 1 and fields[0].type.kind == "uint" and not cxx_type.is_aggregate
        for field in () if is_encoding else fields:
            yield from flatten_cxx_type(field.type, f"{path}.{field.name}".removesuffix("."), offset + field.offset)
    elif cxx_type.kind == "array" and cxx_type.target:
        for index in range(cxx_type.size // max(cxx_type.target.size, 1)):
            yield from flatten_cxx_type(cxx_type.target, f"{path}[{index}]", offset + index * cxx_type.target.size)
    elif cxx_type.kind == "complex":
        yield from flatten_complex(path, offset, cxx_type.size)
    elif cxx_type.kind != "opaque":
        kind, size, lanes = cxx_type.element
        for lane in range(lanes):
            yield Scalar(path if lanes == 1 else f"{path}.{'xyzw'[lane]}", offset + lane * size, kind, size)


def flatten_complex(path: str, offset: int, size: int) -> Iterator[Scalar]:
    yield Scalar(f"{path}.real", offset, "float", size // 2)
    yield Scalar(f"{path}.imag", offset + size // 2, "float", size // 2)


def flatten_ctypes_type(cls: Any, path: str, offset: int) -> Iterator[Scalar]:
    """Yield the scalars of a ctypes type. A union, a bit field and any class outside ctypes have none."""
    if issubclass(cls, ctypes.Structure):
        for base in reversed(cls.__mro__):
            for name, field_type, *bit_count in vars(base).get("_fields_", ()):
                if not bit_count:
                    yield from flatten_ctypes_type(field_type, f"{path}.{name}", offset + vars(base)[name].offset)
    elif issubclass(cls, ctypes.Array):
        array_type: Any = cls
        element_size = ctypes.sizeof(array_type._type_)
        for index in range(array_type._length_):
            yield from flatten_ctypes_type(array_type._type_, f"{path}[{index}]", offset + index * element_size)
    elif issubclass(cls, ctypes._Pointer):
        yield Scalar(path, offset, "pointer", ctypes.sizeof(cls))
    elif issubclass(cls, ctypes._SimpleCData) and (kind := CTYPES_KINDS.get(getattr(cls, "_type_", ""))):
        is_big_endian = getattr(cls, "__ctype_be__", None) is cls
        yield Scalar(path, offset, "big-endian " * is_big_endian + kind, ctypes.sizeof(cls))


def flatten_dtype(dtype: Any, path: str, offset: int) -> Iterator[Scalar]:
    if dtype.names:
        for name in dtype.names:
            yield from flatten_dtype(dtype.fields[name][0], f"{path}.{name}", offset + dtype.fields[name][1])
    elif dtype.subdtype:
        for index in range(math.prod(dtype.shape)):
            yield from flatten_dtype(dtype.base, f"{path}[{index}]", offset + index * dtype.base.itemsize)
    elif dtype.kind == "c" and dtype.isnative:
        yield from flatten_complex(path, offset, dtype.itemsize)
    elif kind := "bfloat" if dtype.name == "bfloat16" else NUMPY_KINDS.get(dtype.kind):
        yield Scalar(path, offset, kind if dtype.isnative else f"big-endian {kind}", dtype.itemsize)

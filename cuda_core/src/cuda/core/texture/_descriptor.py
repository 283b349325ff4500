# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Describes the memory that a texture or a surface accesses."""

from __future__ import annotations

import operator
from typing import Any, Self

from cuda.core._memory.buffer import Buffer
from cuda.core.texture._arrays import MipmappedArray, OpaqueArray
from cuda.core.texture._options import parse_element_format
from cuda.core.typing import ArrayFormatType


class ResourceDescriptor:
    """The memory of a texture or a surface, and its element format. Create one with a from_* method."""

    __slots__ = ("_fields", "_kind", "_source")
    _fields: dict[str, Any]
    _kind: str
    _source: Any

    def __init__(self) -> None:
        raise RuntimeError("ResourceDescriptor cannot be instantiated directly. Use one of its from_* methods.")

    @classmethod
    def _create(cls, kind: str, source: object, expected_type: type) -> Self:
        if not isinstance(source, expected_type):
            raise TypeError(
                f"a resource of kind {kind!r} must be a {expected_type.__name__}, not {type(source).__name__}"
            )
        descriptor = object.__new__(cls)
        descriptor._kind, descriptor._source, descriptor._fields = kind, source, {}
        if descriptor._source.is_closed:
            raise RuntimeError(f"This {type(source).__name__} has been closed.")
        return descriptor

    @classmethod
    def from_opaque_array(cls, array: OpaqueArray) -> Self:
        return cls._create("array", array, OpaqueArray)

    @classmethod
    def from_mipmapped_array(cls, mipmapped_array: MipmappedArray) -> Self:
        return cls._create("mipmapped_array", mipmapped_array, MipmappedArray)

    @classmethod
    def from_linear(cls, buffer: Buffer, *, format: object, num_channels: int, size_bytes: int | None = None) -> Self:
        """Describe the first `size_bytes` of `buffer`, or all of it if None.

        Kernels read it with tex1Dfetch(), which applies no filtering and no address mode.
        """
        descriptor = cls._create("linear", buffer, Buffer)
        format, element_bytes = parse_element_format(format, num_channels)
        size = buffer.size if size_bytes is None else operator.index(size_bytes)
        if size > buffer.size:
            raise ValueError(f"size_bytes ({size}) exceeds buffer.size ({buffer.size})")
        if size < element_bytes or size % element_bytes:
            raise ValueError(
                f"size_bytes must be at least one element, and a multiple of element size {element_bytes}, not {size}"
            )
        descriptor._fields = {"format": format, "num_channels": num_channels, "size_bytes": size}
        return descriptor

    @classmethod
    def from_pitch2d(
        cls, buffer: Buffer, *, format: object, num_channels: int, width: int, height: int, pitch_bytes: int
    ) -> Self:
        """Describe an image in `buffer` of `height` rows of `width` elements, with a row stride of `pitch_bytes`."""
        descriptor = cls._create("pitch2d", buffer, Buffer)
        format, element_bytes = parse_element_format(format, num_channels)
        fields = {"width": width, "height": height, "pitch_bytes": pitch_bytes}
        for name, minimum in {"width": 1, "height": 1, "pitch_bytes": width * element_bytes}.items():
            if operator.index(fields[name]) < minimum:
                raise ValueError(f"{name} must be >= {minimum}, not {fields[name]}")
        if height * pitch_bytes > buffer.size:
            raise ValueError(f"height * pitch_bytes ({height * pitch_bytes}) exceeds buffer.size ({buffer.size})")
        descriptor._fields = {"format": format, "num_channels": num_channels, **fields}
        return descriptor

    @property
    def kind(self) -> str:
        """One of "array", "mipmapped_array", "linear" and "pitch2d". Fields that do not apply to the kind are None."""
        return self._kind

    @property
    def source(self) -> OpaqueArray | MipmappedArray | Buffer:
        return self._source  # type: ignore[no-any-return]

    @property
    def format(self) -> ArrayFormatType | None:
        return self._fields.get("format")

    @property
    def num_channels(self) -> int | None:
        return self._fields.get("num_channels")

    @property
    def size_bytes(self) -> int | None:
        return self._fields.get("size_bytes")

    @property
    def width(self) -> int | None:
        return self._fields.get("width")

    @property
    def height(self) -> int | None:
        return self._fields.get("height")

    @property
    def pitch_bytes(self) -> int | None:
        return self._fields.get("pitch_bytes")

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value}" for name, value in self._fields.items())
        return f"ResourceDescriptor(kind={self._kind!r}{fields})"

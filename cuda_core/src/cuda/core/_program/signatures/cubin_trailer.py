# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A trailer after the last byte of a cubin that stores the parameter types of its kernels.

The trailer preserves signatures when only the code bytes are saved. The driver, the linkers and the binary utilities
ignore it, because they read only the ranges that the ELF headers list.
"""

import functools
import struct
import zlib

from cuda.core._launch.type_info import ParameterTypeInfo, serialize_type_infos
from cuda.core._program import images

FORMAT_VERSION = 3
MAGIC = b"\0cuda-core signatures\0"
# The format version, and the CRC-32 of the JSON that follows.
HEADER = struct.Struct("<HI")


def append_trailer(cubin: bytes, type_infos: dict[str, ParameterTypeInfo]) -> bytes:
    return cubin + _encode_trailer(tuple(type_infos.items())) if cubin else cubin


@functools.lru_cache(maxsize=16)
def _encode_trailer(type_infos: tuple[tuple[str, ParameterTypeInfo], ...]) -> bytes:
    nonempty_infos = {symbol: type_info for symbol, type_info in sorted(type_infos) if any(type_info)}
    text = serialize_type_infos(nonempty_infos).encode()
    return MAGIC + HEADER.pack(FORMAT_VERSION, zlib.crc32(text)) + text if nonempty_infos else b""


def read_trailer(cubin: bytes, name: str) -> str | None:
    """Return the JSON in the trailer of `cubin`, or None if there is no trailer. `name` is for error messages."""
    start = cubin.find(MAGIC, images.get_declared_size(cubin))
    if start < 0:
        return None
    header, text = cubin[start + len(MAGIC) :][: HEADER.size], cubin[start + len(MAGIC) + HEADER.size :].rstrip(b"\0")
    version, checksum = HEADER.unpack(header.ljust(HEADER.size, b"\0"))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{name} has signatures in format {version}, but the maximum is {FORMAT_VERSION}. Upgrade cuda-core."
        )
    if not text or checksum != zlib.crc32(text):
        raise ValueError(f"{name} is truncated or corrupt: its signature trailer does not match the checksum.")
    return text.decode()

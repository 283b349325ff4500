# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Embeds PTX in a cubin as an extra ELF section, so that the PTX is preserved in a pickle, a cache or a file."""

import struct
import zlib
from collections.abc import Callable
from typing import TypeAlias

ELF_MAGIC = b"\x7fELF"
# The section contains the PTX units, separated by NUL and compressed with zlib.
_PTX_SECTION_NAME = b".comment.cuda_python.ptx.v1\0"
_HEADER = struct.Struct("<4s14xH20xQ10xHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_EM_CUDA, _PROGBITS = 190, 1
MAX_PTX_SIZE = 1 << 28
# A cubin with no code: the ELF header and the null section, which also serves as the section name table.
EMPTY_CUBIN = _HEADER.pack(ELF_MAGIC, _EM_CUDA, _HEADER.size, _SECTION.size, 1, 0) + bytes(_SECTION.size)

Reader: TypeAlias = Callable[[int, int], bytes]


def create_reader(data: bytes) -> Reader:
    return lambda offset, size: data[offset : offset + size]


def _read_section_headers(read: Reader) -> tuple[list[list[int]], int]:
    """Return the section headers and the index of the section name table."""
    magic, machine, table_offset, entry_size, section_count, name_table_index = _HEADER.unpack(read(0, _HEADER.size))
    if (magic, machine, entry_size) != (ELF_MAGIC, _EM_CUDA, _SECTION.size) or name_table_index >= section_count:
        raise ValueError("the image is not a cubin")
    return [
        [*_SECTION.unpack(read(table_offset + index * entry_size, entry_size))] for index in range(section_count)
    ], name_table_index


def embed_ptx(cubin: bytes, units: list[bytes]) -> bytes:
    sections, name_table_index = _read_section_headers(create_reader(cubin))
    offset, size = sections[name_table_index][4:6]
    names, payload = cubin[offset : offset + size] or b"\0", zlib.compress(b"\0".join(units), 1)
    # A linker copies the sections of its inputs. Rename those PTX sections, so that only the new one is read.
    names = names.replace(_PTX_SECTION_NAME, _PTX_SECTION_NAME.replace(b".ptx", b".old"))
    image = bytearray(cubin)
    sections.append([len(names), _PROGBITS, 0, 0, len(image), len(payload), 0, 0, 1, 0])
    image += payload
    sections[name_table_index][4:6] = len(image), len(names + _PTX_SECTION_NAME)
    image += names + _PTX_SECTION_NAME
    image += bytes(-len(image) % 8)
    struct.pack_into("<Q", image, 40, len(image))
    struct.pack_into("<H", image, 60, len(sections))
    return bytes(image) + b"".join(_SECTION.pack(*section) for section in sections)


def extract_ptx(read: Reader) -> list[bytes]:
    """Return the PTX units embedded in a cubin, if any. Raise ValueError if the cubin is corrupt."""
    try:
        sections, name_table_index = _read_section_headers(read)
        names = read(*sections[name_table_index][4:6])
        for section in sections:
            if names.startswith(_PTX_SECTION_NAME, section[0]):
                decompressor = zlib.decompressobj()
                text = decompressor.decompress(read(*section[4:6]), MAX_PTX_SIZE)
                if not decompressor.eof:
                    raise ValueError(f"the embedded PTX is truncated or longer than {MAX_PTX_SIZE} bytes")
                return text.split(b"\0") if text else []
    except (struct.error, zlib.error, OverflowError) as error:
        raise ValueError(f"the cubin is corrupt ({error})") from None
    return []

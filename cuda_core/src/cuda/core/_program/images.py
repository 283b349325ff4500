# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Validation of code images. The driver API has no size parameter, so it would read past a truncated image."""

import re
import struct

BOM = b"\xef\xbb\xbf"
ELF_HEADER = struct.Struct("<32xQQ6xHHHH2x")
SECTION_HEADER = struct.Struct("<4xI16xQQ24x")
FATBIN_HEADER = struct.Struct("<6xHQ")
PTX_VERSION = re.compile(rb"^[ \t]*\.version\s+(\d{1,4})\.(\d{1,4})", re.M)
# The ELF section types that occupy file space. Others, such as shared memory, have a size but no data.
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB = 1, 2, 3


def check_not_truncated(code: bytes, name: str) -> None:
    if (declared_size := get_declared_size(code)) > len(code):
        raise ValueError(f"{name} is truncated or corrupt: it has {len(code)} bytes, but declares {declared_size}.")


def get_declared_size(code: bytes) -> int:
    """Return the size that the headers of a cubin or fatbin declare, or 0 for any other format."""
    if code.startswith(b"\x50\xed\x55\xba"):
        return FATBIN_HEADER.size if len(code) < FATBIN_HEADER.size else sum(FATBIN_HEADER.unpack_from(code))
    if not code.startswith(b"\x7fELF"):
        return 0
    if len(code) < ELF_HEADER.size:
        return ELF_HEADER.size
    segments_offset, sections_offset, segment_size, segment_count, _, section_count = ELF_HEADER.unpack_from(code)
    table_end = sections_offset + section_count * SECTION_HEADER.size
    end_offsets = [table_end, segments_offset + segment_size * segment_count]
    if table_end <= len(code):
        table = SECTION_HEADER.iter_unpack(code[sections_offset:table_end])
        end_offsets += [
            offset + size
            for section_type, offset, size in table
            if section_type in (SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB)
        ]
    return int(max(end_offsets))


def parse_ptx_version(ptx: bytes) -> tuple[int, int]:
    """Return the version in the .version directive, or (0, 0) if there is none."""
    match = PTX_VERSION.search(ptx)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def get_max_ptx_version(cuda_version: tuple[int, int]) -> tuple[int, int]:
    """Return the newest PTX version of a CUDA release. CUDA 12.6 added none, so later 12.x minors are offset by one."""
    major, minor = cuda_version
    return major - 4, minor - (major == 12 and minor >= 6)

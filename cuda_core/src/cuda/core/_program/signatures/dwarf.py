# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reads the entries of the DWARF debugging information (https://dwarfstd.org) that a compiler embeds in PTX."""

import re
from typing import Any, NamedTuple

SECTION = r"\.section\s+\.debug_%s\s*\{([^}]*)\}"
DATA_DIRECTIVE = re.compile(r"\.b(8|16|32|64)\s+([^\n/]+)")
# The attribute forms, by encoding.
FIXED_SIZE_FORMS = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 8, 0x17: 4, 0x19: 0}
REFERENCE_FORMS = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
# The size of a block's length, or 0 for LEB128.
BLOCK_FORMS = {0x03: 2, 0x04: 4, 0x09: 0, 0x0A: 1, 0x18: 0}
LEB128_FORMS = (0x0D, 0x0F)
STRING_FORM = 0x08


class Entry(NamedTuple):
    """A debugging information entry. An attribute that refers to another entry has that entry's offset."""

    tag: int
    attributes: dict[int, Any]
    children: list["Entry"]


class Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    def read_bytes(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("the DWARF data is truncated")
        return self.data[self.position - size : self.position]

    def read_integer(self, size: int) -> int:
        return int.from_bytes(self.read_bytes(size), "little")

    def read_leb128(self) -> int:
        value = 0
        for shift in range(0, 140, 7):
            (byte,) = self.read_bytes(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a DWARF integer has more than 128 bits")

    def read_attribute(self, form: int, unit_offset: int) -> int | str | bytes:
        if form in FIXED_SIZE_FORMS:
            return self.read_integer(FIXED_SIZE_FORMS[form])
        if form == STRING_FORM:
            return self.read_bytes(self.data.index(0, self.position) + 1 - self.position)[:-1].decode(errors="replace")
        if form in REFERENCE_FORMS:
            return unit_offset + self.read_integer(REFERENCE_FORMS[form])
        if form in BLOCK_FORMS:
            return self.read_bytes(self.read_integer(BLOCK_FORMS[form]) if BLOCK_FORMS[form] else self.read_leb128())
        if form in LEB128_FORMS:
            return self.read_leb128()
        raise ValueError(f"the DWARF form {form:#x} is not supported")


def read_entries(ptx: str) -> dict[int, Entry]:
    """Return the entries by offset. Raise ValueError if the debugging information is malformed or unsupported."""
    abbreviations, entries = read_abbreviations(assemble_section(ptx, "abbrev")), {}
    reader = Reader(assemble_section(ptx, "info"))
    while (unit_offset := reader.position) < len(reader.data):
        unit_end = unit_offset + 4 + reader.read_integer(4)
        if (version := reader.read_integer(2)) > 4:
            raise ValueError(f"DWARF version {version} is not supported")
        reader.read_bytes(5)  # the offset of the abbreviations, and the address size
        sibling_lists: list[list[Entry]] = [[]]
        while (offset := reader.position) < unit_end:
            if (code := reader.read_leb128()) == 0:
                del sibling_lists[max(len(sibling_lists) - 1, 1) :]
                continue
            if code not in abbreviations:
                raise ValueError(f"the DWARF abbreviation {code} is not defined")
            tag, has_children, forms = abbreviations[code]
            entry = entries[offset] = Entry(
                tag, {name: reader.read_attribute(form, unit_offset) for name, form in forms}, []
            )
            sibling_lists[-1].append(entry)
            if has_children:
                sibling_lists.append(entry.children)
    return entries


def read_abbreviations(data: bytes) -> dict[int, tuple[int, bool, list[tuple[int, int]]]]:
    """Return the tag, whether there are children, and the attribute names and forms, by abbreviation code."""
    reader, abbreviations = Reader(data), {}
    while code := reader.read_leb128():
        tag, has_children = reader.read_leb128(), bool(reader.read_integer(1))
        forms = list(iter(lambda: (reader.read_leb128(), reader.read_leb128()), (0, 0)))
        abbreviations[code] = tag, has_children, forms
    return abbreviations


def assemble_section(ptx: str, name: str) -> bytes:
    """Return the contents of the section `.debug_<name>`. The address of a label is assembled as 0."""
    section, data = re.search(SECTION % name, ptx), bytearray()
    for bits, operands in DATA_DIRECTIVE.findall(section[1] if section else ""):
        size = int(bits) // 8
        for operand in operands.split(","):
            value = int(operand, 0) if operand.lstrip(" -")[:1].isdecimal() else 0
            data += (value % 256**size).to_bytes(size, "little")
    return bytes(data)

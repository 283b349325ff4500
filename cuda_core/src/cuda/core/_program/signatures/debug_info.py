# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The names and types of kernel parameters, with struct fields, from the debugging information in PTX."""

from collections import Counter
from collections.abc import Container

from cuda.core._launch.cxx_types import (
    COMPLEX_SIZES,
    STANDARD_TYPES,
    CxxType,
    Field,
    add_const,
    create_array_type,
    create_named_type,
    create_pointer_type,
)
from cuda.core._launch.mangling import parse_function_symbol
from cuda.core._launch.type_info import ParameterTypeInfo
from cuda.core._program.signatures.dwarf import Entry, Reader, read_entries

# The values of DW_TAG_*.
ARRAY, CLASS, ENUMERATION, FORMAL_PARAMETER, MEMBER, STRUCTURE = 0x01, 0x02, 0x04, 0x05, 0x0D, 0x13
UNION, INHERITANCE, BASE_TYPE, CONST, SUBPROGRAM = 0x17, 0x1C, 0x24, 0x26, 0x2E
POINTER_DECLARATORS = {0x0F: "*", 0x10: "&", 0x42: "&&"}
ALIAS_TAGS = (0x16, 0x35, 0x37)  # typedef, volatile, restrict
VOID_TAGS = (0x15, 0x3B)  # subroutine type, unspecified type
# The values of DW_AT_*.
NAME, BYTE_SIZE, BIT_SIZE, COUNT, MEMBER_LOCATION, ENCODING, TYPE = 0x03, 0x0B, 0x0D, 0x37, 0x38, 0x3E, 0x49
LINKAGE_NAME, MIPS_LINKAGE_NAME = 0x6E, 0x2007
INT128_NAMES = {0x05: "__int128", 0x07: "unsigned __int128"}  # by DW_ATE_*
PLUS_UCONST = b"\x23"  # DW_OP_plus_uconst


def parse_debug_type_infos(ptx: str, symbols: Container[str]) -> dict[str, ParameterTypeInfo]:
    """Return the parameter types and names of those of `symbols` that the debugging information in `ptx` describes."""
    type_infos = {}
    try:
        converter = TypeConverter(read_entries(ptx))
        for tag, attributes, children in converter.entries.values():
            symbol = attributes.get(MIPS_LINKAGE_NAME) or attributes.get(LINKAGE_NAME) or attributes.get(NAME, "")
            if tag == SUBPROGRAM and symbol in symbols:
                parameters = [child.attributes for child in children if child.tag == FORMAL_PARAMETER]
                names = [str(parameter.get(NAME, "")) for parameter in parameters]
                # The elements of a parameter pack share a name.
                name_counts = Counter(names)
                type_infos[symbol] = ParameterTypeInfo(
                    tuple([converter.convert(parameter[TYPE], has_fields=True) for parameter in parameters]),
                    names=tuple([name if name_counts[name] == 1 else "" for name in names]),
                )
    except (ValueError, TypeError, KeyError, RecursionError):
        # A future compiler may emit something else. Its kernels still launch, with fewer checks.
        return {}
    return type_infos


class TypeConverter:
    def __init__(self, entries: dict[int, Entry]) -> None:
        self.entries = entries
        self.types: dict[tuple[int, bool], CxxType] = {}

    def convert(self, offset: int | None, has_fields: bool) -> CxxType:
        """Return the type whose entry is at `offset`. A pointee has no fields, so a recursive struct is finite."""
        if offset is None:
            return STANDARD_TYPES["void"]
        if (offset, has_fields) not in self.types:
            self.types[offset, has_fields] = self._convert_entry(self.entries[offset], has_fields)
        return self.types[offset, has_fields]

    def _convert_entry(self, entry: Entry, has_fields: bool) -> CxxType:
        tag, attributes, children = entry
        name, size, operand = (
            _demangle_type_name(str(attributes.get(NAME, ""))),
            attributes.get(BYTE_SIZE, 0),
            attributes.get(TYPE),
        )
        if tag in POINTER_DECLARATORS:
            return create_pointer_type(self.convert(operand, has_fields=False), POINTER_DECLARATORS[tag])
        if tag in ALIAS_TAGS:
            return self.convert(operand, has_fields)
        if tag == CONST:
            return add_const(self.convert(operand, has_fields))
        if tag == ARRAY:
            array_type = self.convert(operand, has_fields)
            for subrange in reversed(children):
                array_type = create_array_type(array_type, subrange.attributes.get(COUNT, 0))
            return array_type
        if tag == ENUMERATION:
            return CxxType(name, "integer", size)
        if tag in VOID_TAGS:
            return STANDARD_TYPES["void"]
        if tag == BASE_TYPE and size == 16:
            name = INT128_NAMES.get(attributes.get(ENCODING, 0), name)
        # The size of a struct is 0 if the program does not need its definition.
        if (named_type := create_named_type(name)).kind != "user" and size in (0, named_type.size):
            return named_type
        if COMPLEX_SIZES.get(name) == size:
            # Some compilers omit the namespace, so this may be the program's own class.
            return CxxType(name, "float", size, 2)
        if tag not in (STRUCTURE, CLASS, UNION):
            return CxxType(name, "opaque", size)
        members = [] if tag == UNION else [child for child in children if _is_data_member(child)]
        return CxxType(name, "struct", size, fields=tuple(map(self._convert_member, members)) if has_fields else None)

    def _convert_member(self, member: Entry) -> Field:
        name, location = str(member.attributes.get(NAME, "")), member.attributes[MEMBER_LOCATION]
        offset = location if isinstance(location, int) else Reader(location[1:]).read_leb128()
        # CUDA 12 describes a base class as a member with this prefix.
        return Field(
            "" if name.startswith("__b_") else name, offset, self.convert(member.attributes[TYPE], has_fields=True)
        )


def _is_data_member(entry: Entry) -> bool:
    """Return whether `entry` is a member or a base class at a constant offset, and not a bit field."""
    location = entry.attributes.get(MEMBER_LOCATION)
    has_offset = isinstance(location, int) or (isinstance(location, bytes) and location.startswith(PLUS_UCONST))
    return entry.tag in (MEMBER, INHERITANCE) and has_offset and BIT_SIZE not in entry.attributes


def _demangle_type_name(name: str) -> str:
    """CUDA 12 mangles the name of a type in a namespace as if it were a variable."""
    parsed = parse_function_symbol(name)
    return parsed.name if parsed else name

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Gives a Module one copy of each variable, although each later template instantiation is a separate binary.

The first binary that defines a variable owns it. A later binary whose kernel uses it is assembled from PTX in which the
definition is replaced by an entry in a table of addresses. That table is filled once in each context.
"""

import re
import struct
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cuda.core._jit.address_table import AddressTable
from cuda.core._jit.ptx_variables import ADDRESS_TABLE, PtxModule
from cuda.core._launch.signature import demangle_symbol
from cuda.core._program import images
from cuda.core._program.object_code import ObjectCode

# Immutable data that each binary keeps: string literals, initializers, math tables, vtables and CCCL's constants.
PRIVATE_SYMBOL = re.compile(
    rf"\$|.*_\$_|__cudart_|__unnamed_\d|_ZT|{ADDRESS_TABLE}"
    r"|_ZN(?:_INTERNAL_)?(?:4cuda|3cub|6thrust|18cooperative_groups)"
)
# The name of a symbol with internal linkage contains an ID that can depend on the process and on the file name.
UNIT_ID = re.compile(r"N(\d{1,4})(_INTERNAL_|_GLOBAL__N__)")
VARIABLE_SECTIONS = (b".nv.global", b".nv.constant3")
SECTION_HEADER = struct.Struct("<II16xQQI20x")
SYMBOL = struct.Struct("<IBxH16x")
STT_SECTION, SECTION_NAMES_INDEX_OFFSET = 3, 62
POINTER_ALIGNMENT = 8


class Definition(NamedTuple):
    code: ObjectCode
    symbol: str


class VariableRegistry:
    """The binary that owns each variable of a Module, for one architecture. It is not thread-safe."""

    def __init__(self) -> None:
        self._definitions: dict[str, Definition] = {}

    def __bool__(self) -> bool:
        return bool(self._definitions)

    def register(self, code: ObjectCode) -> None:
        """Make `code` the owner of its variables that have none."""
        image = code._read_bytes()
        symbols = PtxModule(image).variables if code.code_type == "ptx" else _read_cubin_variables(image)
        for symbol, key in _normalize_symbols(symbols).items():
            self._definitions.setdefault(key, Definition(code, symbol))

    def redirect_variables(
        self, ptx: ObjectCode, name: str, are_const: Callable[[list[str]], bool]
    ) -> tuple[str, AddressTable] | None:
        """Return the rewritten `ptx` and its table, or None if the kernel `name` needs no variable of another binary.

        `are_const` returns whether the variables with the given C++ names are all declared const.
        """
        module = PtxModule(ptx._read_bytes())
        keys = _normalize_symbols(module.variables)
        definitions = {symbol: self._definitions[key] for symbol, key in keys.items() if key in self._definitions}
        # A later binary may use a variable that this one is about to own, so that variable's initializer must be valid.
        roots = [ptx.symbol_mapping[name].decode(), *keys.keys() - definitions.keys()]
        shared, copied = _partition_variables(module, roots, {*definitions})
        # A __constant__ table of addresses is treated as const: no kernel can write to it.
        mutable_names = [
            re.sub(r"(?:_INTERNAL_\w+|\(anonymous namespace\))::", "", demangle_symbol(symbol))
            for symbol in sorted(copied)
            if not (module.variables[symbol].is_constant_space and module.variables[symbol].references)
        ]
        if mutable_names and not are_const(mutable_names):
            raise ValueError(
                f"{name} cannot share the variables {', '.join(mutable_names)} with an already compiled kernel: "
                "function pointers and address initializers are valid only within one binary. List the instantiations "
                f"in the constructor: Module(source, name_expressions=[{name!r}, ...]). Or declare the variables const."
            )
        if not shared:
            return None
        text, symbols = module.redirect_variables(definitions.keys() - copied)
        entries = [
            (definitions[symbol].code._load_library(), definitions[symbol].symbol, module.variables[symbol])
            for symbol in symbols
        ]
        return text, AddressTable(ADDRESS_TABLE, entries)


def _partition_variables(module: PtxModule, roots: list[str], owned: set[str]) -> tuple[set[str], set[str]]:
    """Return the variables in `owned` that `roots` can access by address, and those that must be in their binary.

    A variable must be in the binary if it may lead to a function pointer, or if an initializer contains its address.
    """
    uses_function_pointers = module.uses_function_pointers()

    def may_lead_to_function(symbol: str) -> bool:
        variable = module.variables[symbol]
        is_writable_pointer = variable.alignment >= POINTER_ALIGNMENT and not variable.is_constant_space
        return uses_function_pointers and (is_writable_pointer or bool(variable.references))

    shared, pending = set(), [*roots]
    visited = {*pending}
    while pending:
        referrer = pending.pop()
        for symbol in module.find_references(referrer) - visited:
            if symbol in owned and referrer not in module.variables and not may_lead_to_function(symbol):
                shared.add(symbol)
            else:
                visited.add(symbol)
                pending.append(symbol)
    return shared - visited, owned & visited


def _normalize_symbols(symbols: Iterable[str]) -> dict[str, str]:
    """Map each of `symbols`, which are from one binary, to a name that is the same in all. Omit the private ones."""
    keys = {symbol: symbol for symbol in symbols}
    if match := next(filter(None, map(UNIT_ID.search, keys)), None):
        unit_id = match.string[match.end() : match.start(2) + int(match[1])]
        for prefix in ("_INTERNAL_", "_GLOBAL__N__"):
            mangled_name = f"{len(prefix + unit_id)}{prefix}{unit_id}"
            keys = {symbol: key.replace(mangled_name, prefix) for symbol, key in keys.items()}
    return {symbol: key for symbol, key in keys.items() if not PRIVATE_SYMBOL.match(key)}


def _read_cubin_variables(cubin: bytes) -> list[str]:
    """Return the symbols of the __device__, __managed__ and __constant__ variables that `cubin` defines."""
    _, table_offset, _, _, _, section_count = images.ELF_HEADER.unpack_from(cubin)
    sections = [*SECTION_HEADER.iter_unpack(cubin[table_offset : table_offset + section_count * SECTION_HEADER.size])]
    (names_index,) = struct.unpack_from("<H", cubin, SECTION_NAMES_INDEX_OFFSET)

    def read_string(section_index: int, offset: int) -> bytes:
        start = sections[section_index][2] + offset
        return cubin[start : cubin.index(b"\0", start)]

    variable_sections = {
        index
        for index, section in enumerate(sections)
        if read_string(names_index, section[0]).startswith(VARIABLE_SECTIONS)
    }
    return [
        read_string(strings_index, name_offset).decode()
        for _, section_type, offset, size, strings_index in sections
        if section_type == images.SHT_SYMTAB
        for name_offset, info, section_index in SYMBOL.iter_unpack(cubin[offset : offset + size])
        if section_index in variable_sections and info & 0xF != STT_SECTION
    ]

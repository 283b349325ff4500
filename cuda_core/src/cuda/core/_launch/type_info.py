# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""What compilation records about a kernel's parameters, and its JSON form in trailers, pickles and cache entries."""

import re
from typing import Any, NamedTuple

from cuda.core._launch.cxx_types import CxxType, Field, add_const, create_named_type, create_pointer_type
from cuda.core._launch.ptx_stores import COMMENT_OR_STRING, find_stored_parameters

ENTRY = re.compile(r"\.entry\s+([\w$%]+)\s*(?:\(([^()]*)\))?")
PTX_TYPE = re.compile(r"\.(?:[usbf]\d+|bf16)\b")


class ParameterTypeInfo(NamedTuple):
    """The compile-time information about a kernel's parameters. Each field is empty if it is not available.

    `ptx_types` has an empty string for a byte array. `stored_indexes` has the indexes of the parameters that the kernel
    can store through. `names` has an empty string for a parameter without a name of its own.
    """

    cxx_types: tuple[CxxType, ...] = ()
    ptx_types: tuple[str, ...] = ()
    stored_indexes: tuple[int, ...] = ()
    names: tuple[str, ...] = ()


def parse_ptx_parameter_types(ptx: str) -> dict[str, tuple[str, ...]]:
    """Return the PTX type of each parameter, such as ".f32" or "" for a byte array, by kernel symbol."""
    types_by_symbol = {}
    for name, parameter_list in ENTRY.findall(COMMENT_OR_STRING.sub(" ", ptx)):
        types = [
            None if "[" in declaration else PTX_TYPE.search(declaration)
            for declaration in parameter_list.split(",")
            if declaration.strip()
        ]
        types_by_symbol[name] = tuple(type[0] if type else "" for type in types)
    return types_by_symbol


def parse_ptx_type_infos(ptx: bytes) -> dict[str, ParameterTypeInfo]:
    text = ptx.decode(errors="replace")
    stores = find_stored_parameters(text)
    return {
        symbol: ParameterTypeInfo(ptx_types=types, stored_indexes=stores.get(symbol, ()))
        for symbol, types in parse_ptx_parameter_types(text).items()
    }


def serialize_type_infos(type_infos: dict[str, ParameterTypeInfo]) -> str:
    """Return a JSON array of a type table and the kernels by symbol.

    Types and kernels are arrays in field order, in which a type is replaced by its index in the table. A type refers
    only to earlier ones.
    """
    import json

    indexes: dict[CxxType, int] = {}
    table: list[list[Any]] = []

    def add_type(cxx_type: CxxType) -> int:
        if (index := indexes.get(cxx_type)) is None:
            scalars = cxx_type[:-2]
            encoded_fields = cxx_type.fields and [
                (name, offset, add_type(type)) for name, offset, type in cxx_type.fields
            ]
            table.append([*scalars, cxx_type.target and add_type(cxx_type.target), encoded_fields])
            index = indexes[cxx_type] = len(table) - 1
        return index

    kernels = {symbol: [[*map(add_type, info.cxx_types)], *info[1:]] for symbol, info in type_infos.items()}
    return json.dumps([table, kernels], separators=(",", ":"))


def deserialize_type_infos(text: str) -> dict[str, ParameterTypeInfo]:
    import json

    document = json.loads(text)
    if isinstance(document, dict):
        return {symbol: _convert_textual_info(*fields) for symbol, fields in document.items()}
    table, kernels = document
    types: list[CxxType] = []
    for *scalars, target, fields in table:
        decoded_fields = fields and [Field(name, offset, types[index]) for name, offset, index in fields]
        types.append(
            CxxType._make(
                [*scalars, None if target is None else types[target], None if fields is None else tuple(decoded_fields)]
            )
        )
    return {
        symbol: ParameterTypeInfo(tuple([types[index] for index in indexes]), *map(tuple, others))
        for symbol, (indexes, *others) in kernels.items()
    }


def _convert_textual_info(
    type_names: list[str], ptx_types: list[str], pointee_layouts: list[list[int]], stored_indexes: Any = ()
) -> ParameterTypeInfo:
    """Convert a kernel of trailer formats 1 and 2 and pickle formats 2 and 3, which store the demangled type names."""
    cxx_types = map(_convert_type_name, type_names, pointee_layouts or [[0, 0]] * len(type_names))
    return ParameterTypeInfo(tuple(cxx_types), tuple(ptx_types), tuple(stored_indexes))


def _convert_type_name(name: str, layout: list[int]) -> CxxType:
    """`layout` has the size and alignment of the struct that the type points to, or zeros."""
    if name.endswith(("*", "&")):
        return create_pointer_type(_convert_type_name(name[:-1], layout), name[-1])
    head, _, qualifier = name.rpartition(" ")
    if qualifier in ("const", "volatile", "restrict"):
        return add_const(_convert_type_name(head, layout)) if qualifier == "const" else _convert_type_name(head, layout)
    cxx_type = create_named_type(name)
    if cxx_type.kind == "user" and layout[0] and not name.endswith(("]", ")")):
        return CxxType(name, "struct", layout[0], alignment=layout[1])
    return cxx_type

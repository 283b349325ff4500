# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Emits _simulator/prototypes.py, the driver prototypes from which the simulated device creates its entry points."""

from ..model import Array, Category, Library, Name, Pointer, Type


def emit_prototypes(library: Library) -> str:
    prototypes = {
        function.symbol: (
            library.abi_versions.get(function.symbol, (0, 0))[0],
            [_encode_type(library, parameter.type) for parameter in function.prototype.parameters],
        )
        for function in library.functions
    }
    return f"PROTOTYPES = {prototypes!r}\n"


def _encode_type(library: Library, type: Type) -> str:
    """Return a `struct` format character or the name of an enum or record, prefixed with `*` for a pointer."""
    if isinstance(type, Pointer | Array):
        target = type.target if isinstance(type, Pointer) else type.element
        return "*Q" if isinstance(target, Pointer) else "*" + _encode_type(library, target)
    category = library.get_category(type)
    if isinstance(type, Name) and category in (Category.ENUM, Category.RECORD):
        return type.name
    if category in (Category.VOID, Category.FLOAT):
        return "B" if category is Category.VOID else "f"
    size, is_signed = library.get_integer_format(type)
    code = {1: "b", 2: "h", 4: "i", 8: "q"}[size]
    return code if is_signed else code.upper()

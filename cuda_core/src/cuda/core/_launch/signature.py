# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kernel signatures, built from C++ types if available, otherwise from PTX types, otherwise from parameter sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda.core._launch.cxx_types import CxxType, Element, get_value_type
from cuda.core._launch.mangling import parse_function_symbol, to_cxx_type
from cuda.core._launch.type_info import ParameterTypeInfo

UNKNOWN_TYPE = CxxType("", "opaque")
PTX_KINDS = {"u": "integer", "s": "integer", "f": "float"}
# The size of the types that NVIDIA's cuda.core passes for a Python int and a Python float.
WORD_SIZE = 8


class Parameter(NamedTuple):
    """A kernel parameter. `type` is the name of the C++ type if that is available, and `name` may be empty.

    `element` is what a number is converted to. `pointee` is None for an untyped pointer and for a by-value parameter.
    `is_written` is True for a pointer to non-const. `has_stores` is True if the PTX analysis found that the kernel can
    store through the parameter. `accepts_array` is True unless the parameter is known not to be a pointer.
    `rejects_immutable` is `has_stores`, or `is_written` if there is no PTX to analyze.
    """

    type: str
    offset: int
    size: int
    element: Element
    pointee: Element | None = None
    is_written: bool = False
    has_stores: bool = False
    name: str = ""
    accepts_array: bool = False
    cxx_type: CxxType = UNKNOWN_TYPE
    rejects_immutable: bool = False


class Signature(NamedTuple):
    name: str
    parameters: tuple[Parameter, ...]

    def __str__(self) -> str:
        return self._format([parameter.type for parameter in self.parameters])

    def format_declaration(self) -> str:
        """Return the signature with the parameter names that are known."""
        return self._format([f"{parameter.type} {parameter.name}".rstrip() for parameter in self.parameters])

    def _format(self, parameters: list[str]) -> str:
        displayed = parameters if len(parameters) <= 32 else [*parameters[:8], f"... {len(parameters) - 8} more"]
        return f"{self.name}({', '.join(displayed)})"


def build_signature(symbol: str, layout: Sequence[tuple[int, int]], type_info: ParameterTypeInfo) -> Signature:
    """Build a signature. `layout` has each parameter's offset and size from the driver, and overrides other sources."""

    def get_if_complete(values: Sequence[Any], default: object) -> Sequence[Any]:
        return values if len(values) == len(layout) else [default] * len(layout)

    function, cxx_types = parse_function_symbol(symbol), list(type_info.cxx_types)
    if function and not cxx_types:
        cxx_types = [to_cxx_type(node, {}) for node in function.parameters]
        cxx_types += [UNKNOWN_TYPE] * (0 if function.is_complete else len(layout) - len(cxx_types))
    stored_indexes = set(type_info.stored_indexes)
    parameters = map(
        _create_parameter,
        layout,
        get_if_complete(cxx_types, UNKNOWN_TYPE),
        get_if_complete(type_info.ptx_types, None),
        get_if_complete(type_info.names, ""),
        [index in stored_indexes for index in range(len(layout))],
    )
    return Signature(function.name if function else split_declaration(demangle_symbol(symbol))[0], tuple(parameters))


def _create_parameter(
    offset_and_size: tuple[int, int], cxx_type: CxxType, ptx_type: str | None, name: str, has_stores: bool
) -> Parameter:
    offset, size = offset_and_size
    if cxx_type.size not in (0, size) or cxx_type.kind in ("array", "void"):
        cxx_type = CxxType(cxx_type.name, "opaque")
    scalar_type, pointee, is_written = _unwrap_struct(cxx_type), None, False
    if scalar_type.kind == "pointer":
        element, target = scalar_type.element, get_value_type(scalar_type)
        pointee, is_written = _get_pointee(target), not target.is_const and target.kind != "opaque"
        # The store analysis can report false positives, so ignore it for a pointer to const.
        accepts_array, has_stores = True, has_stores and not target.is_const
    elif scalar_type.kind in ("opaque", "user") or (scalar_type.kind == "struct" and not scalar_type.fields):
        element = _get_untyped_element(scalar_type, size, ptx_type)
        is_enum = scalar_type.kind == "user" and element.kind == "integer"
        accepts_array = size == WORD_SIZE and element.kind != "float" and not is_enum
    else:
        element, accepts_array = scalar_type.element, False
    type_name = cxx_type.name or (
        f"<{size} bytes>" if element.kind in ("opaque", "struct") else f"<{8 * size}-bit {element.kind}>"
    )
    rejects_immutable = is_written if ptx_type is None else has_stores
    return Parameter(
        type_name,
        offset,
        size,
        element,
        pointee,
        is_written,
        has_stores,
        name,
        accepts_array,
        cxx_type,
        rejects_immutable,
    )


def _unwrap_struct(cxx_type: CxxType) -> CxxType:
    """Return the type of the only field of a struct if an argument for that field also initializes the struct."""
    inner_type = cxx_type
    # Empty bases and members do not count.
    while len(types := [field.type for field in inner_type.fields or () if not _is_empty(field.type)]) == 1:
        if types[0].size != cxx_type.size:
            break
        inner_type = types[0]
    # A class with a constructor may use a narrow integer as the encoding of a number, as a half-precision class does.
    is_encoding = (
        inner_type.kind in ("int", "uint", "integer") and cxx_type.size < WORD_SIZE and not cxx_type.is_aggregate
    )
    return cxx_type if is_encoding or inner_type.kind == "array" else inner_type


def _is_empty(cxx_type: CxxType) -> bool:
    return cxx_type.size == 1 and cxx_type.fields == ()


def _get_untyped_element(cxx_type: CxxType, size: int, ptx_type: str | None) -> Element:
    if ptx_type and ptx_type[2:] == str(8 * size):
        return Element(PTX_KINDS.get(ptx_type[1], "opaque"), size)
    # PTX declares every struct, including __half, as a byte array. A number has no known encoding in one. But a
    # struct of one word is often a handle, and an empty struct has no value to get wrong.
    is_struct = cxx_type.kind == "struct" or ptx_type == ""
    return Element("struct" if is_struct and size != WORD_SIZE and not _is_empty(cxx_type) else "opaque", size)


def _get_pointee(target: CxxType) -> Element | None:
    is_byte = target.size == 1 and target.kind in ("int", "uint", "integer", "struct")
    if is_byte or not 0 < target.size < 2**31:
        return None
    if target.kind == "struct":
        alignment = target.alignment or 1
        return Element("opaque", alignment, target.size // alignment)
    return target.element


def split_declaration(declaration: str) -> tuple[str, tuple[str, ...]]:
    """Return the name and the parameter types of a demangled function, or (declaration, ()) for any other text."""
    if not declaration.endswith(")"):
        return declaration, ()
    types, depth, end = [], 0, len(declaration) - 1
    # Scan from the right: the name may also contain parentheses, but the parameter list is always last.
    for index in range(end, -1, -1):
        character = declaration[index]
        depth += (character in ")>]}") - (character in "(<[{")
        if depth == 0 or (depth == 1 and character == ","):
            types.append(declaration[index + 1 : end].strip())
            end = index
        if depth == 0:
            return declaration[:index].strip().removeprefix("void "), tuple(type for type in reversed(types) if type)
    return declaration, ()


def demangle_symbol(symbol: str) -> str:
    """Return the C++ declaration of a mangled name, for display. Any other name is returned unchanged."""
    if not symbol.startswith("_Z"):
        return symbol
    from cuda.core._launch.demangler import try_demangle

    if declaration := try_demangle(symbol):
        return declaration
    # libstdc++ refuses symbols of more than about a thousand characters.
    function = parse_function_symbol(symbol)
    return str(function) if function and function.is_complete else symbol

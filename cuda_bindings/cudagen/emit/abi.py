# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Emits the Cython ABI, cy<library>.pxd and .pyx: the C types, and an entry point for each function."""

import keyword
from collections.abc import Iterator
from itertools import groupby

from ..frontend.compiler import FOREIGN_TYPES_HEADER
from ..layouts.names import escape_parameter_name
from ..marshalling.module_context import indent_lines
from ..model import (
    INTEGER_FORMATS,
    Declaration,
    Enumeration,
    Function,
    Library,
    Name,
    Pointer,
    Record,
    Type,
    Typedef,
    format_declaration,
)
from ..spec import Spec

NOGIL_SUFFIX = " noexcept nogil"
SYSTEM_TYPES = {
    "bool": 'cdef extern from "<stdbool.h>":\n    ctypedef bint bool',
    "off_t": 'cdef extern from "<sys/types.h>":\n    ctypedef long off_t\n    ctypedef long loff_t',
}
# Suppresses the hint that an `except *` function acquires the GIL. A function that returns void or a struct must be
# `except *`, because it has no sentinel value with which to report a load error.
CYTHON_DIRECTIVES = "# cython: show_performance_hints=False"


def emit_declarations(library: Library, spec: Spec) -> str:
    lines = [
        f"from libc.stdint cimport {', '.join(name for name in INTEGER_FORMATS if 'int' in name and '_t' in name)}"
    ]
    used_type_names = {type.name for type in _iterate_parameter_types(library)}
    lines += [declaration for name, declaration in SYSTEM_TYPES.items() if name in used_type_names]
    # These types are declared outside `cdef extern`, so that cimporting the .pxd needs no GL, EGL or VDPAU header.
    redeclared_headers = {FOREIGN_TYPES_HEADER, *spec.redeclared_headers}
    sorted_declarations = [library.types[name] for name in library.sort_dependencies(map(Name, library.types))]
    for header, group in groupby(
        sorted_declarations,
        lambda declaration: None if declaration.header in redeclared_headers else declaration.header,
    ):
        block = [line for declaration in group for line in _emit_declaration(declaration, extern=header is not None)]
        if header:
            block = [
                f'cdef extern from "{header if header in spec.headers else spec.headers[0]}":',
                *indent_lines(block),
            ]
        lines += ["", *block]
    lines += ["", *(f"cdef enum: {name} = {value}" for name, value in library.constants.items()), ""]
    lines += [_format_signature(function, spec) for function in library.functions]
    return "\n".join(lines) + "\n"


def emit_entry_points(library: Library, spec: Spec) -> str:
    symbols = [*dict.fromkeys(function.symbol for function in library.functions if not function.inline)]
    symbol_list = " ".join(
        ":".join(map(str, (symbol, *library.abi_versions.get(symbol, (0, 0))))) for symbol in symbols
    )
    lines = [
        CYTHON_DIRECTIVES,
        f'"""The C functions of {spec.headers[0]}, for Cython. They may be called without the GIL."""',
        "from cuda.bindings._internal.function_table cimport FunctionTable",
        f"cdef void* addresses[{len(symbols)}]",
        f'cdef FunctionTable table = FunctionTable.from_slots(addresses, "{spec.name}", b"{symbol_list}")',
        "_table = table",
        "",
        "cdef void* resolve_address(int index) except NULL with gil:",
        "    return table.resolve_slot(index)",
        "",
        "cdef inline void* get_address(int index) except NULL nogil:",
        "    cdef void* address = addresses[index]",
        "    return address if address else resolve_address(index)",
    ]
    for function in library.functions:
        arguments = ", ".join(escape_parameter_name(parameter.name) for parameter in function.prototype.parameters)
        if function.inline:
            callee = f"inline_{function.name}"
            declaration = format_declaration(function.prototype, f'{callee} "{function.name}" ', suffix=NOGIL_SUFFIX)
            lines += ["", f'cdef extern from "{spec.headers[0]}":', f"    {declaration}"]
        else:
            cast = format_declaration(Pointer(spec.get_abi_prototype(function)), suffix=NOGIL_SUFFIX)
            callee = f"(<{cast}>get_address({symbols.index(function.symbol)}))"
        return_keyword = "return " * (function.prototype.result != Name("void"))
        lines += ["", _format_signature(function, spec) + ":", f"    {return_keyword}{callee}({arguments})"]
    return "\n".join(lines) + "\n"


def emit_static_library_module(library: Library, spec: Spec) -> str:
    """Return _internal/static_<library>.pyx, which links `spec.static_library` and exports its function addresses."""
    functions = [function for function in library.functions if not function.inline and function.header != "<stdin>"]
    per_thread_symbols = {function.symbol: library.per_thread_symbols[function.symbol] for function in functions}
    declaration = ", ".join(f"{symbol}(void)" for symbol in sorted({*per_thread_symbols, *per_thread_symbols.values()}))
    initializers = ", ".join(
        f'{{"{symbol}", {symbol}, {per_thread_symbol}}}' for symbol, per_thread_symbol in per_thread_symbols.items()
    )
    return f'''"""Function addresses in {spec.static_library}, for the legacy and per-thread default streams."""
cdef extern from *:
    """
    void {declaration};
    static const struct Entry {{ const char* name; void* legacy; void* per_thread; }} entries[] = {{{initializers}}};
    """
    cdef struct Entry:
        const char* name
        void* legacy
        void* per_thread
    const Entry entries[]

ADDRESSES = {{
    entries[index].name.decode(): (<size_t>entries[index].legacy, <size_t>entries[index].per_thread)
    for index in range({len(per_thread_symbols)})
}}
'''


def emit_inspection_module(spec: Spec) -> str:
    """Return _internal/<library>.py, which exposes the resolved function addresses to other packages."""
    return (
        f"from cuda.bindings.cy{spec.name} import _table\n\n"
        "_inspect_function_pointers = _table.get_addresses\n"
        "_inspect_function_pointer = _table.get_address\n"
    )


def _format_signature(function: Function, spec: Spec) -> str:
    result, parameters = function.prototype.result, spec.get_abi_prototype(function).parameters
    parameter_list = ", ".join(
        format_declaration(
            parameter.type,
            "const " * _is_const_pointer(parameter.type, spec) + escape_parameter_name(parameter.name),
            suffix=NOGIL_SUFFIX,
        )
        for parameter in parameters
    )
    if function.inline:
        exception_clause = "noexcept"
    elif result == Name(spec.status_type) and spec.load_failure_status:
        exception_clause = f"except ?{spec.load_failure_status}"
    elif isinstance(result, Name):
        exception_clause = "except ?-1" if result.name in INTEGER_FORMATS else "except *"
    else:
        exception_clause = "except ?NULL"
    return f"cdef {format_declaration(result, f'{function.name}({parameter_list})')} {exception_clause} nogil"


def _is_const_pointer(type: Type, spec: Spec) -> bool:
    """Return whether to declare `type` as `T *const`. Only the capsule signatures of snake-case modules do so."""
    return spec.is_snake_case and isinstance(type, Pointer) and type.const


def _iterate_parameter_types(library: Library) -> Iterator[Name]:
    """Yield each named type that is the type of a parameter or the target of a pointer parameter."""
    for function in library.functions:
        for parameter in function.prototype.parameters:
            type = parameter.type.target if isinstance(parameter.type, Pointer) else parameter.type
            if isinstance(type, Name):
                yield type


def _emit_declaration(declaration: Declaration, *, extern: bool) -> Iterator[str]:
    match declaration:
        case Typedef(name, _, type):
            yield f"ctypedef {format_declaration(type, name, suffix=NOGIL_SUFFIX)}"
        case Enumeration(name, _, tagged, members):
            yield f"{'cdef' if tagged else 'ctypedef'} enum {name}:"
            yield from indent_lines([f"{member} = {value}" for member, value in members.items()])
        case Record(name, _, record_keyword, spelling, fields):
            yield f"{'ctypedef' if spelling == name else 'cdef'} {record_keyword} {name}:"
            member_lines = [
                format_declaration(field.type, _escape_member_name(field.name), suffix=NOGIL_SUFFIX)
                for field in fields or ()
            ]
            yield from indent_lines(member_lines or ["pass" if extern else "char opaque"])


def _escape_member_name(name: str) -> str:
    return f'{name}_ "{name}"' if keyword.iskeyword(name) else name

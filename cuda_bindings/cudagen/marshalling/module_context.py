# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The state that all function bindings of one generated module share."""

from dataclasses import dataclass, field
from functools import cached_property

from ..layouts.names import NameConverter
from ..layouts.table import LayoutTable
from ..model import Category, Function, Library, Type, format_declaration
from ..spec import Spec, matches_any


def indent_lines(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


@dataclass
class ModuleContext:
    spec: Spec
    library: Library
    layouts: LayoutTable
    names: NameConverter
    ctype_variables: dict[str, str] = field(default_factory=dict)  # Type key -> name of the module variable.

    def get_function_name(self, function: Function) -> str:
        """Return the Python name of `function`. In a `_v2` module, it has the version suffix of the symbol."""
        uses_symbol = self.spec.is_v2 and matches_any(function.symbol, [function.name.partition("_v")[0]])
        return self.names.get_function_name(function.symbol if uses_symbol else function.name)

    def get_ctype(self, type: Type) -> str:
        """Return the name of the module variable that holds the run-time `CType` of `type`."""
        return self.get_ctype_by_key(self.layouts.register_type(type))

    def get_ctype_by_key(self, key: str) -> str:
        return self.ctype_variables.setdefault(key, f"ctype_{key if key.isidentifier() else len(self.ctype_variables)}")

    def wrap_in_nogil(self, symbol: str, lines: list[str]) -> list[str]:
        """Wrap `lines`, which call `symbol`, in `with nogil`, unless the spec allows that call to hold the GIL."""
        if matches_any(symbol, self.spec.holds_gil):
            return lines
        nogil_block = ["with nogil:", *indent_lines(lines)]
        if matches_any(symbol, self.spec.holds_gil_if_single_threaded):
            return ["if is_only_thread():", *indent_lines(lines), "else:", *indent_lines(nogil_block)]
        return nogil_block

    def format_cython_type(self, type: Type, name: str = "") -> str:
        """Return `type` in Cython syntax, as a declaration if `name` is not empty."""
        return format_declaration(type, name, self.qualified_type_names, suffix=" noexcept nogil")

    @cached_property
    def qualified_type_names(self) -> dict[str, str]:
        return {name: f"cy.{name}" for name in (*self.library.types, "bool", "off_t")}

    def get_member_annotation(self, key: str, *, is_input: bool = False) -> str:
        """Return the Python annotation of a struct member with type key `key`, in a snake-case module."""
        match self.layouts.descriptors[key]:
            case "str" | "str_pointer", *_:
                return "_Text" if is_input else "str"
            case "float", _:
                return "float"
            case "bytes", _:
                return "bytes"
            case "struct", *_:
                return key
            case "items", element_key, *_:
                return element_key if self.layouts.descriptors[element_key][0] == "struct" else "Any"
        return "SupportsInt" if is_input else "int"

    def get_annotation(self, type: Type, *, is_input: bool = False) -> str:
        """Return the Python annotation of `type`, as a parameter if `is_input` and otherwise as a result."""
        category, key = self.library.get_category(type), self.layouts.register_type(type)
        if self.spec.is_snake_case and category in (Category.ENUM, Category.SCALAR, Category.INTEGER):
            return "SupportsInt" if is_input else "bool" if key == "bool" else "int"
        if category is Category.POINTER:
            if key == "const char*":
                return "_Text" if is_input else "str" if self.spec.is_snake_case else "bytes | None"
            return "_Address" if is_input else "int"
        if category is Category.FLOAT:
            return "float"
        if category is Category.RECORD or not is_input:
            return "int" if category is Category.INTEGER else key
        return "SupportsInt | None" if category is Category.SCALAR else "SupportsInt"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The layout table of a snake-case module, where handles and enum values are `int` and structs have a NumPy dtype."""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import Any

from ..model import FLOAT_SIZES, Array, Category, Enumeration, Library, Member, Name, Pointer, Record, Type, Typedef
from ..spec import Rule, Spec, applies_to_variant, filter_by_variant
from ..variants import Variant
from .names import SnakeCaseNameConverter
from .table import LayoutTable


def remove_common_prefix(enumerators: dict[str, int]) -> dict[str, int]:
    """Remove the leading words that all names in `enumerators` share. Each name keeps at least its last word."""
    words_by_index = zip(*(name.split("_")[:-1] for name in enumerators), strict=False)
    word_count = len([*takewhile(lambda words: len(set(words)) == 1, words_by_index)])
    return {name.split("_", word_count)[-1]: value for name, value in enumerators.items()}


class SnakeCaseLayoutTable(LayoutTable):
    name_converter_class = SnakeCaseNameConverter

    def __init__(self, library: Library, spec: Spec, variant: Variant) -> None:
        self.names = self.name_converter_class(spec)
        self._typedef_names: dict[str, list[str]] = {}
        for alias in library.get_declarations(Typedef):
            if definition := library.get_definition(Name(alias.name)):
                self._typedef_names.setdefault(definition.name, []).append(alias.name)
        super().__init__(library, spec, variant)

    def get_class_name(self, type: Type) -> str:
        """Return the Python class name of the enum or record `type`. A tagged type uses its first typedef name."""
        definition = self.library.get_definition(type)
        assert definition
        is_tagged = definition.tagged if isinstance(definition, Enumeration) else definition.spelling != definition.name
        typedef_names = self._typedef_names.get(definition.name) if is_tagged else None
        name = typedef_names[0] if typedef_names else definition.name
        return f"_{name}" if name.startswith("anon_") else self.names.get_type_name(name)

    def register_type(self, type: Type) -> str:
        library, base_type = self.library, self.library.resolve_typedefs(type)
        match library.get_category(type), base_type:
            case Category.ENUM, _:
                return self.register_type(Name("int"))
            case Category.SCALAR | Category.CALLBACK, _:
                return self.register_type(Pointer(Name("void")) if isinstance(base_type, Pointer) else base_type)
            case Category.RECORD, _:
                record = library.get_definition(type)
                assert isinstance(record, Record)
                name = self.get_class_name(type)
                is_array = name in filter_by_variant(self.spec.array_structs, self.variant)
                dtype_name = self.spec.name_overrides.get(f"{name}.dtype") or f"{self.names.to_snake_case(name)}_dtype"
                layout = record.size, record.alignment, self._is_pointer_free(type)
                return self._add_descriptor(name, "struct", *layout, is_array, record.version, dtype_name)
            case Category.INTEGER, Name("bool"):
                return self._add_descriptor("bool", "bool")
            case Category.POINTER, Pointer(Name("char", True)):
                return self._add_descriptor("const char*", "str_pointer")
            case Category.ARRAY, Array(Name("char"), length):
                return self._add_descriptor(f"str[{length}]", "str", length)
            case Category.ARRAY, Array(element, length):
                return self._register_array(f"{self.register_type(element)}[{length}]", element, length, None)
        return super().register_type(type)

    def get_numpy_format(self, type: Type) -> Any:
        """Return a NumPy type code, the type key of a struct, or (element format, length) for an array."""
        base_type = self.library.resolve_typedefs(type)
        if isinstance(base_type, Array):
            return self.get_numpy_format(base_type.element), base_type.length
        if self.library.get_category(type) is Category.RECORD:
            return self.register_type(type)
        if isinstance(base_type, Name) and base_type.name in FLOAT_SIZES:
            return "fd"[FLOAT_SIZES[base_type.name] == 8]
        size, is_signed = self.library.get_integer_format(type)
        code = {1: "b", 2: "h", 4: "i", 8: "l"}[size]
        if is_signed or isinstance(base_type, Pointer) or self.library.get_definition(type):
            return code
        return code.upper()

    def _register_array(self, key: str, element: Type, length: int, count_layout: tuple[int, str] | None) -> str:
        """`length` is 0 for a pointer. `count_layout` is the (relative offset, type key) of the count member."""
        element_key, element_format = self.register_type(element), self.get_numpy_format(element)
        return self._add_descriptor(key, "items", element_key, element_format, length, count_layout)

    def _register_classes(self) -> None:
        library, variant = self.library, self.variant
        enums = {
            self.get_class_name(Name(enum.name)): self._get_enumerators(enum)
            for enum in library.get_declarations(Enumeration)
        }
        for name, rule in self.spec.enums.items():
            if applies_to_variant(rule, variant):
                enumerators = {} if self.spec.is_v2 else enums.get(name, {})
                enums[name] = enumerators | self._match_constants(name, rule) | rule.get("values", {})
        self.class_names += [self._add_descriptor(name, "enum", members, True) for name, members in enums.items()]
        for record in library.get_declarations(Record):
            if record.members is not None:
                key = self.register_type(Name(record.name))
                self.class_names.append(key)
                self.members[key] = self._register_members(record)
        self.spec_errors += [
            f"{name} in array_structs matches nothing"
            for name in filter_by_variant(self.spec.array_structs, variant)
            if name not in self.members
        ]
        if self.spec.has_exception_subclasses:
            statuses = enums[self.get_class_name(Name(self.spec.status_type))]
            self.exception_names = {
                value: self.names.get_exception_names(name) for name, value in statuses.items() if value
            }
        self.constants = {name: value for name, value in self._get_constants().items() if name not in self.descriptors}

    def _get_constants(self) -> dict[str, int]:
        return {self.names.get_constant_name(name): value for name, value in self.library.constants.items()}

    def _get_enumerators(self, enum: Enumeration) -> dict[str, int]:
        """Return each enumerator twice: without the enum's common prefix, then without only the library's prefix."""
        long_names = {self.names.get_constant_name(name): value for name, value in enum.members.items()}
        short_names = remove_common_prefix(long_names) if len(long_names) > 1 else long_names
        if enum.header in self.spec.dependency_headers or not all(map(str.isidentifier, short_names)):
            return long_names
        return short_names | long_names

    def _match_constants(self, enum_name: str, rule: Rule) -> dict[str, int]:
        """Return the constants whose C name matches an entry of `rule["members"]`.

        An entry is `PATTERN`, whose first group is the Python name, or `PATTERN -> REPLACEMENT`.
        """
        constants = dict(self.library.constants)
        for enum in self.library.get_declarations(Enumeration):
            constants |= enum.members
        members: dict[str, int] = {}
        convert_name: Callable[[str], str] = str if rule.get("verbatim") else self.names.to_upper_case
        for entry in filter_by_variant(rule.get("members", ()), self.variant):
            pattern, _, replacement = entry.partition(" -> ")
            matched_constants = {
                convert_name(match.expand(replacement or r"\1")): value
                for name, value in constants.items()
                if (match := re.fullmatch(pattern, name))
            }
            if not matched_constants:
                self.spec_errors.append(f"{entry} in [enums.{enum_name}] matches nothing")
            members |= matched_constants
        return members

    def _register_members(self, record: Record) -> list[tuple[Any, ...]]:
        """Return (name, offset, type key, NumPy format, read mode) for each member."""
        assert record.members is not None
        members = []
        for member in record.members:
            rule = self._record_rules.find_rule(self.get_class_name(Name(record.name)), member.name) or {}
            if rule.get("kind") == "padding":
                continue
            key, numpy_format = self._register_member_type(record, member, rule), self.get_numpy_format(member.type)
            read_mode = "" if rule else self._get_read_mode(self.library.get_category(member.type))
            members.append((self.names.get_member_name(member.name), member.offset, key, numpy_format, read_mode))
        return members

    def _get_read_mode(self, category: Category) -> str:
        """Return "column" for a member that is a NumPy column even in a struct array of length 1."""
        return "column" if category in (Category.ARRAY, Category.RECORD) else ""

    def _register_member_type(self, record: Record, member: Member, rule: Rule) -> str:
        count = next((other for other in record.members or () if other.name == rule.get("count")), None)
        count_layout = (count.offset - member.offset, self.register_type(count.type)) if count else None
        key = f"{record.name}.{member.name}"
        match rule.get("kind"), member.type:
            case "array", Array(element, length) if count:
                return self._register_array(key, element, length, count_layout)
            case "array", Pointer(element) if count:
                element = Name("unsigned char") if element == Name("void") else element
                return self._register_array(key, element, 0, count_layout)
            case "bytes", type if isinstance(union := self.library.get_definition(type), Record):
                return self.register_type(Array(Name("unsigned char"), union.size))
            case "text", Pointer():
                return self.register_type(Pointer(Name("char", True)))
            case "address", Pointer() if rule.get("written"):
                return self.register_output_address()
            case "address", Pointer():
                return self.register_type(Pointer(Name("void")))
            case None, Pointer(Name("void") | Name("char", True)):
                return self.register_type(member.type)
            case None, type if self.library.get_category(type) is not Category.POINTER:
                return self.register_type(type)
        self._report_missing_rule(record, member)
        return ""

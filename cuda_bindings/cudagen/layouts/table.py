# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The layout table, from which `_internal/layout_table.pyx` creates a module's classes at import time."""

import re
from typing import Any

from ..frontend.compiler import FOREIGN_TYPES_HEADER
from ..model import (
    FLOAT_SIZES,
    Array,
    Category,
    Enumeration,
    Library,
    Member,
    Name,
    Pointer,
    Record,
    Type,
    Typedef,
    format_declaration,
    parse_simple_type,
)
from ..spec import Rule, RuleTable, Spec, applies_to_variant
from ..variants import Variant

PADDING_PATTERN = re.compile(r"(reserved|padding)[\d_]*")


class LayoutTable:
    """The type descriptors, record members and constants of a C-style module.

    `descriptors` maps a type key to (constructor name, *arguments), and the arguments refer only to earlier keys.
    `members` is applied after all descriptors, so it can refer to any key.
    """

    def __init__(self, library: Library, spec: Spec, variant: Variant) -> None:
        self.library, self.spec, self.variant = library, spec, variant
        self.descriptors: dict[str, tuple[Any, ...]] = {}
        self.members: dict[str, list[tuple[Any, ...]]] = {}
        self.setters: dict[str, tuple[str, list[str], str]] = {}
        self.exception_names: dict[int, list[str]] = {}
        self.class_names: list[str] = []
        self.constants = library.constants
        self.spec_errors: list[str] = []
        self._record_rules = RuleTable(spec.records, variant)
        self._register_classes()
        self.value_types = {
            self.get_class_name(Name(enum_name)): self._register_value_types(enum_name, table)
            for enum_name, table in spec.value_types.items()
            if applies_to_variant(table, variant)
        }
        self.spec_errors += self._record_rules.format_unused_rules()

    def _register_classes(self) -> None:
        library = self.library
        # The class of an enum has the name of its first typedef. The tag is not exported.
        self._enum_names: dict[str, str] = {}
        for alias in library.get_declarations(Typedef):
            enum = library.types.get(alias.type.name) if isinstance(alias.type, Name) else None
            if isinstance(enum, Enumeration) and alias.header != FOREIGN_TYPES_HEADER:
                self._enum_names.setdefault(enum.name, alias.name if enum.tagged else enum.name)
        keys = [self.register_type(Name(name)) for name in library.types if self._has_class(Name(name))]
        self.class_names = [*dict.fromkeys(keys)]
        for record in library.get_declarations(Record):
            if record.members is not None:
                self.members[record.name] = self._register_members(record)

    def get_class_name(self, type: Type) -> str:
        return self.register_type(type)

    def register_type(self, type: Type) -> str:
        """Add the descriptor that reads and writes `type` if it is missing, and return its key."""
        library = self.library
        match library.get_category(type), type:
            case Category.INTEGER, Name(name):
                return self._add_descriptor(name, "integer", *library.get_integer_format(type))
            case Category.FLOAT, Name(name):
                return self._add_descriptor(name, "float", FLOAT_SIZES[name])
            case Category.ARRAY, Array(Name("char" | "unsigned char"), length):
                return self._add_descriptor(f"bytes[{length}]", "bytes", length)
            case Category.ARRAY, Array(element, length):
                element_key = self.register_type(element)
                return self._add_descriptor(f"{element_key}[{length}]", "array", element_key, length)
            case Category.POINTER, Pointer(Name("char", True)):
                return self._add_descriptor("const char*", "string")
            case Category.POINTER, _:
                return self._add_descriptor("void*", "address")
            case Category.CALLBACK, _:
                return self.register_callback(type)
            case _, Name(name):
                return self._register_declaration(self._enum_names.get(name, name))
        raise AssertionError(type)

    def register_callback(self, type: Type) -> str:
        """Add the descriptor that converts a callable to the function pointer `type`, and return its key."""
        prototype = self.library.get_callback_prototype(type)
        assert prototype
        name = type.name if isinstance(type, Name) else format_declaration(type)
        parameter_types = [parameter.type for parameter in prototype.parameters]
        void_pointer = Pointer(Name("void"))
        user_data_index = parameter_types.index(void_pointer) if void_pointer in parameter_types else None
        keys = [self._register_callback_parameter(parameter_type) for parameter_type in parameter_types]
        return self._add_descriptor(name, "callback", keys, user_data_index, prototype.result != Name("void"))

    def register_output_address(self) -> str:
        """Add the descriptor of a pointer to memory that CUDA writes, and return its key."""
        return self._add_descriptor("written void*", "output_address")

    def may_hold_references(self, key: str) -> bool:
        """Return whether `key` is a record with a pointer member, which retains the object that is assigned to it."""
        descriptor = self.descriptors[key]
        if descriptor[0] == "record_alias":
            return self.may_hold_references(descriptor[1])
        return descriptor[0] in ("record", "struct") and not descriptor[3]

    def _add_descriptor(self, key: str, *descriptor: Any) -> str:
        self.descriptors.setdefault(key, descriptor)
        return key

    def _has_class(self, type: Name) -> bool:
        definition = self.library.get_definition(type)
        return not isinstance(definition, Record) or definition.members is not None

    def _register_declaration(self, name: str) -> str:
        if name in self.descriptors:
            return name
        library, type = self.library, Name(name)
        declaration, definition = library.types[name], library.get_definition(type)
        if isinstance(definition, Enumeration):
            return self._add_descriptor(name, "enum", definition.members, library.get_integer_format(type)[1])
        if isinstance(declaration, Record):
            is_pointer_free = self._is_pointer_free(type)
            return self._add_descriptor(name, "record", declaration.size, declaration.alignment, is_pointer_free)
        assert isinstance(declaration, Typedef)
        if definition:
            return self._add_descriptor(name, "record_alias", self.register_type(declaration.type))
        if name in self.spec.base_classes:
            return self._add_descriptor(name, "scalar_alias", self._register_spec_type(self.spec.base_classes[name]))
        unversioned_name = re.sub(r"_v\d+$", "", name)
        is_pointer = isinstance(library.resolve_typedefs(type), Pointer)
        return self._add_descriptor(name, "scalar", *library.get_integer_format(type), is_pointer, unversioned_name)

    def _register_callback_parameter(self, type: Type) -> str:
        """Pointer arguments are valid only during the callback, so records and strings are passed as copies."""
        if not isinstance(type, Pointer):
            return self.register_type(type)
        if self.library.get_category(type.target) is Category.RECORD:
            target_key = self.register_type(type.target)
            return self._add_descriptor(f"{target_key}*", "pointee", target_key)
        return self.register_type(Pointer(Name("char", True) if type.target == Name("char") else type.target))

    def _is_pointer_free(self, type: Type) -> bool:
        """Return whether `type` contains no host or device pointer, so that its bytes are valid in another process."""
        base_type = self.library.resolve_typedefs(type)
        if isinstance(base_type, Array):
            return self._is_pointer_free(base_type.element)
        if isinstance(definition := self.library.get_definition(type), Record):
            return all(self._is_pointer_free(member.type) for member in definition.members or ())
        return isinstance(base_type, Name) and type != Name("CUdeviceptr")

    def _register_members(self, record: Record) -> list[tuple[Any, ...]]:
        """Return (name, offset, type key) for each member of `record` that Python can access."""
        assert record.members is not None
        members = []
        for member in record.members:
            rule = self._record_rules.find_rule(record.name, member.name)
            # Padding is hidden, unless it is the only member: clients copy the `reserved` bytes of an IPC handle.
            if rule is not None or not PADDING_PATTERN.fullmatch(member.name) or len(record.members) == 1:
                members.append((member.name, member.offset, self._register_member_type(record, member, rule or {})))
        for name, rule in self._record_rules.find_rules_by_kind(record.name, "setter").items():
            self.setters[record.name] = name, rule["arrays"], rule["count"]
        return members

    def _register_member_type(self, record: Record, member: Member, rule: Rule) -> str:
        match rule.get("kind"), member.type:
            case "array", Pointer(element):
                count = next((other for other in record.members or () if other.name == rule.get("count")), None)
                count_layout = count and (count.name, count.offset - member.offset, self.register_type(count.type))
                if count or "count" not in rule:
                    element_key = self.register_output_address() if rule.get("written") else self.register_type(element)
                    arguments = element_key, count_layout, rule.get("read_as") == "address", "is_output" in rule
                    return self._add_descriptor(f"{record.name}.{member.name}", "list", *arguments)
            case "kernel_params", Pointer():
                return self._add_descriptor("kernelParams", "kernel_params")
            case "address", Pointer():
                return (
                    self.register_output_address() if rule.get("written") else self._add_descriptor("void*", "address")
                )
            case "text", Array(_, length):
                return self._add_descriptor(f"char[{length}]", "text", length, False)
            case None, Pointer(Name("void") | Name("char", True)):
                return self.register_type(member.type)
            case None, type if self.library.get_category(type) is not Category.POINTER:
                return self.register_type(type)
        self._report_missing_rule(record, member)
        return ""

    def _report_missing_rule(self, record: Record, member: Member) -> None:
        member_type = format_declaration(member.type)
        self.spec_errors.append(f"{record.name}.{member.name} requires a rule that is valid for type {member_type}")

    def _register_value_types(self, enum_name: str, table: dict[str, Any]) -> dict[int, str]:
        """Return the type key of the value of each enumerator of the attribute or option enum `enum_name`."""
        enum = self.library.get_definition(Name(enum_name))
        assert isinstance(enum, Enumeration)
        untyped_enumerators = dict(enum.members)
        keys = {}
        for type_name, entries in table["types"].items():
            for entry in entries:
                suffix, _, since = entry.partition("@")
                if not applies_to_variant({"since": since or "0"}, self.variant):
                    continue
                value = untyped_enumerators.pop(table["prefix"] + suffix, None)
                if value is None:
                    self.spec_errors.append(f"{entry} in [value_types.{enum_name}] matches nothing")
                elif type_name != "none":
                    keys[value] = self._register_spec_type(type_name)
        if "default" in table:
            return dict.fromkeys(untyped_enumerators.values(), self._register_spec_type(table["default"])) | keys
        self.spec_errors += [f"{name} requires a type in [value_types.{enum_name}]" for name in untyped_enumerators]
        return keys

    def _register_spec_type(self, type_name: str) -> str:
        """Register a type name from a spec: `bool`, `text`, `ELEMENT[]`, `MODULE.CLASS` or a C type."""
        if type_name == "bool":
            return self._add_descriptor(type_name, "bool")
        if type_name == "text":
            return self._add_descriptor("text[1024]", "text", 1024)
        if type_name.endswith("[]"):
            return self._add_descriptor(type_name, "array", self._register_spec_type(type_name[:-2]), 0)
        if "." in type_name:
            return self._add_descriptor(type_name, "imported", *type_name.split("."))
        return self.register_type(parse_simple_type(type_name))

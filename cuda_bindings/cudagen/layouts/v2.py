# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The names and the layout table of a `_v2` module, where they differ from those of other snake-case modules."""

import builtins
import re

from ..model import Array, Category, Enumeration, Member, Name, Pointer, Record, Type
from ..spec import Rule
from .names import SnakeCaseNameConverter
from .snake_case import SnakeCaseLayoutTable, remove_common_prefix
from .table import LayoutTable


class V2NameConverter(SnakeCaseNameConverter):
    def get_member_name(self, c_name: str) -> str:
        name = super().get_member_name(c_name)
        return name + "_" * (name == "ptr")

    def get_type_name(self, c_name: str) -> str:
        """Convert both `CUDA_ARRAY_DESCRIPTOR_v2` and `CUarray_format` to camel case, keeping a version suffix."""
        if c_name in self.spec.name_overrides:
            return self.spec.name_overrides[c_name]
        stem, *version = re.split(r"(?=_v\d+$)", self.remove_prefix(c_name).removesuffix("_st"))
        words = (stem.lower() if stem.isupper() else stem).split("_")
        name = "".join([*(word[:1].upper() + word[1:] for word in words), *version])
        return re.sub(r"^Mem(cpy|set)", lambda match: f"Mem{match[1].capitalize()}", name)

    def get_exception_names(self, status_name: str) -> list[str]:
        words = status_name.removeprefix("ERROR_").removesuffix("_ERROR").split("_")
        name = "".join(map(str.capitalize, words)) + "Error"
        return [self.spec.exception_name.removesuffix("Error") + name if hasattr(builtins, name) else name]


class V2LayoutTable(SnakeCaseLayoutTable):
    name_converter_class = V2NameConverter

    def register_type(self, type: Type) -> str:
        """Register a char array as binary data, because no struct of these libraries contains a string."""
        if isinstance(type, Array) and type.element == Name("char"):
            return LayoutTable.register_type(self, type)
        return super().register_type(type)

    def _get_constants(self) -> dict[str, int]:
        return self.library.constants

    def _get_enumerators(self, enum: Enumeration) -> dict[str, int]:
        """Return each enumerator without the enum's common prefix if possible, else without the library's prefix."""
        long_names = {self.names.remove_prefix(name): value for name, value in enum.members.items()}
        short_names = remove_common_prefix(long_names)
        return short_names if len(long_names) > 1 and all(map(str.isidentifier, short_names)) else long_names

    def _get_read_mode(self, category: Category) -> str:
        """Return "views" for a nested struct, which reads as a tuple of views in a struct array."""
        return "views" if category is Category.RECORD else ""

    def _register_member_type(self, record: Record, member: Member, rule: Rule) -> str:
        """Register every pointer member as an address, whose elements are not converted."""
        if rule.get("kind") == "kernel_params":
            return LayoutTable._register_member_type(self, record, member, rule)
        if isinstance(member.type, Pointer):
            rule = rule | {"kind": "address"}
        return super()._register_member_type(record, member, rule)

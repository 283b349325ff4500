# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Converts C names to Python names, for C-style modules and for snake-case modules."""

import builtins
import keyword
import re

from ..spec import Spec

# Parameter names that NVIDIA's bindings change. They are part of the API as keyword arguments.
RENAMED_PARAMETERS = {"type": "typename", "len": "length", "format": "pformat", "bytes": "numbytes", "input": "input_"}
# The fields of a numpy.recarray are attributes, so a struct member must not shadow these ndarray attributes.
NDARRAY_ATTRIBUTES = {"base", "data", "device", "flags", "max", "min", "size"}
WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def escape_parameter_name(name: str) -> str:
    return RENAMED_PARAMETERS.get(name, name + "_" * keyword.iskeyword(name))


class NameConverter:
    """Preserves C names, except for parameter names that are keywords or are in `RENAMED_PARAMETERS`."""

    def get_function_name(self, c_name: str) -> str:
        return c_name

    def get_parameter_name(self, c_name: str) -> str:
        return escape_parameter_name(c_name)

    def get_member_name(self, c_name: str) -> str:
        return c_name


class SnakeCaseNameConverter(NameConverter):
    """Removes `spec.prefix`, and converts function, parameter and member names to snake case."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def to_snake_case(self, name: str) -> str:
        for entry in self.spec.compound_words:
            word, _, replacement = entry.partition(" -> ")
            name = name.replace(word, replacement or word.capitalize())
        return WORD_BOUNDARY_PATTERN.sub("_", name).lower()

    def to_upper_case(self, name: str) -> str:
        return name if name.isupper() or "_" in name else self.to_snake_case(name).upper()

    def remove_prefix(self, c_name: str) -> str:
        return re.sub(rf"^(?:{self.spec.prefix})_?", "", c_name)

    def get_function_name(self, c_name: str) -> str:
        return self.spec.name_overrides.get(c_name) or self.to_snake_case(self.remove_prefix(c_name))

    def get_parameter_name(self, c_name: str) -> str:
        name = self.spec.name_overrides.get(c_name) or self.to_snake_case(c_name)
        return name + "_" * keyword.iskeyword(name)

    def get_member_name(self, c_name: str) -> str:
        name = self.get_parameter_name(c_name)
        return name + "_" * (name in NDARRAY_ATTRIBUTES)

    def get_type_name(self, c_name: str) -> str:
        return self.spec.name_overrides.get(c_name) or self.remove_prefix(c_name).removesuffix("_t")

    def get_constant_name(self, c_name: str) -> str:
        return self.to_upper_case(self.remove_prefix(c_name))

    def get_exception_names(self, status_name: str) -> list[str]:
        """Return the name of the exception class for `status_name`, followed by its aliases.

        A name that would shadow a built-in becomes an alias of a class whose name has the library's prefix.
        """
        name = "".join(word.capitalize() for word in status_name.split("_")[1:]) + "Error"
        return [self.spec.exception_name.removesuffix("Error") + name, name] if hasattr(builtins, name) else [name]

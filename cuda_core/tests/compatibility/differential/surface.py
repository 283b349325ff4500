# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The public classes and functions of the imported cuda.core, and comparable descriptions of its values."""

import dataclasses
import enum
import functools
import importlib
from collections.abc import Iterator, Set

import numpy as np

MODULES = ["", ".utils", ".graph", ".texture", ".checkpoint", ".system"]
# The values of these properties differ between runs, so only their type and whether they are zero is compared.
IDENTIFIER_NAMES = {"handle", "resource_handle", "id", "local_id", "tools_id", "ptr", "dptr", "dst", "src", "fds"}


@functools.cache
def get_public_objects():
    modules = [importlib.import_module(f"cuda.core{name}") for name in MODULES]
    return {name: getattr(module, name) for module in modules for name in module.__all__ if name != "Device"} | {
        "Device": modules[0].Device,
        "SystemDevice": modules[-1].Device,
    }


def get_qualified_name(value):
    return f"{value.__module__}.{value.__qualname__}"


def is_core_class(cls):
    return cls.__module__.startswith("cuda.core") and not issubclass(cls, enum.Enum | BaseException | tuple)


def get_public_members(cls):
    """Return the name of the defining class for each public attribute of `cls` that cuda.core defines."""
    bases = [base for base in reversed(cls.__mro__) if is_core_class(base)]
    return {name: get_qualified_name(base) for base in bases for name in vars(base) if not name.startswith("_")}


def get_property_names(value):
    names = {*get_public_members(type(value)), *getattr(value, "__dataclass_fields__", ())}
    return sorted(name for name in names if not callable(getattr(type(value), name, None)))


def get_methods(cls):
    return {f"{owner}.{name}" for name, owner in get_public_members(cls).items() if callable(getattr(cls, name, None))}


def get_required_callables(returned_classes):
    """Return the public functions and constructors, and the methods of the public and of the returned classes."""
    public_callables = [
        value for value in get_public_objects().values() if getattr(value, "__module__", "").startswith("cuda.core")
    ]
    classes = [value for value in public_callables if isinstance(value, type) and is_core_class(value)]
    functions = [value for value in public_callables if not isinstance(value, type) and hasattr(value, "__qualname__")]
    return set(map(get_qualified_name, classes + functions)).union(*map(get_methods, [*classes, *returned_classes]))


def describe_value(value, name=""):
    """Return a string that is equal for equivalent values of the two implementations."""
    cls = type(value)
    if isinstance(value, enum.Enum) or hasattr(cls, "__members__"):
        return f"{getattr(value, 'value', value)!r}@{cls.__name__}.{value.name}"
    if cls.__module__.startswith("cuda.bindings") and hasattr(cls, "__int__"):
        return f"{cls.__name__}({int(value) != 0})"
    if cls is int and value > 0 and (name in IDENTIFIER_NAMES or 2**40 <= value < 2**48):
        return "identifier"
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype}({value.tolist()})"
    if isinstance(value, int | float | complex | str | bytes | bytearray | np.dtype | type(None)):
        return repr(value)
    if isinstance(value, Set):
        return f"{{{', '.join(sorted(map(describe_value, value)))}}}"
    if isinstance(value, dict):
        return f"dict{describe_value(set(value.items()))}"
    if isinstance(value, tuple | list | Iterator):
        prefix = "tuple" if isinstance(value, tuple) else "list" if isinstance(value, list) else "iterator"
        return f"{prefix}{getattr(value, '_fields', '')}[{', '.join(describe_value(item, name) for item in value)}]"
    if not is_core_class(cls):
        return "callable" if callable(value) else cls.__name__
    # The names of private classes are not part of the API.
    class_names = [base.__name__ for base in cls.__mro__ if base.__name__ in get_public_objects()]
    if class_names and dataclasses.is_dataclass(value):
        fields = [f"{field.name}={describe_value(getattr(value, field.name))}" for field in dataclasses.fields(value)]
        return f"{class_names[0]}({', '.join(fields)})"
    return class_names[0] if class_names else "instance"

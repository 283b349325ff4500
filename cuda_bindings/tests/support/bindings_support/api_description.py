# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Describes the public API of one module of the cuda.bindings on the path, as JSON."""

import importlib
import inspect
import json
import sys

# Public names that NVIDIA's modules only import from the standard library.
IMPORTED_NAMES = ("Any", "Callable", "IntEnum", "List", "Optional", "Tuple")
API_PACKAGES = ("cuda.bindings", "cuda.bindings._v2")


def describe_dtype(dtype):
    if dtype.names:
        return [
            dtype.itemsize,
            *([name, offset, describe_dtype(field)] for name, (field, offset) in dtype.fields.items()),
        ]
    return [describe_dtype(dtype.base), *dtype.shape] if dtype.shape else dtype.str


def describe_array_member(instance, name, key):
    """Yield the type and length of a zeroed array member, which distinguish a C string from binary data.

    NVIDIA's bindings raise ValueError for an enum member whose enum has no value 0.
    """
    try:
        member = getattr(instance, key)
    except ValueError:
        return
    if isinstance(member, bytes | list):
        yield name, [type(member).__name__, len(member)]


def describe_object(module, name, value):
    if isinstance(value, type) and issubclass(value, int):
        yield from ((f"{name}.{key}", int(member)) for key, member in value.__members__.items())
        yield from ((f"{name}.{member.name}.name", "canonical") for member in value)
    elif isinstance(value, type):
        bases = [base for base in value.__mro__[1:] if base.__module__.rpartition(".")[0] in API_PACKAGES]
        yield name, [base.__name__ for base in bases]
        yield from ((f"{name}.{key}", "member") for key in dir(value) if not key.startswith("_"))
        if hasattr(value, "from_ptr"):
            yield f"{name}.from_ptr()", list(inspect.signature(value.from_ptr).parameters)
        try:
            yield f"sizeof({name})", module.sizeof(value)
        except (TypeError, AttributeError):
            return
        instance = value()
        for key in dir(value):
            if not key.startswith("_") and inspect.isdatadescriptor(getattr(value, key)):
                yield from describe_array_member(instance, f"{name}().{key}", key)
    elif callable(value):
        parameters = inspect.signature(value).parameters.values()
        # These bindings may have additional parameters, which default to None.
        compared_parameters = [parameter for parameter in parameters if parameter.default is not None]
        yield name, [[item.name, None if item.default is item.empty else item.default] for item in compared_parameters]
    else:
        yield name, describe_dtype(value) if name.endswith("_dtype") else value


def describe_module(library):
    module = importlib.import_module(f"cuda.bindings.{library}")
    description = {}
    for name in dir(module):
        if not (name.startswith("_") or name in IMPORTED_NAMES or inspect.ismodule(value := getattr(module, name))):
            description.update(describe_object(module, name, value))
    if library != "utils" and "." not in library:
        capsules = importlib.import_module(f"cuda.bindings.cy{library}").__pyx_capi__
        description |= {f"capsule {name}": repr(capsule).split('"')[1] for name, capsule in capsules.items()}
    return description


if __name__ == "__main__":
    print(json.dumps(describe_module(sys.argv[1])))

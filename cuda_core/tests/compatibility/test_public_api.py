# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares cuda.core and its subpackages with NVIDIA's wheel, by introspection."""

import json

import pytest
from cuda.bindings import driver

pytestmark = pytest.mark.differs_from_nvidia

MODULES = [
    "",
    ".utils",
    ".typing",
    ".graph",
    ".texture",
    ".checkpoint",
    ".system",
    ".system.typing",
    ".system.exceptions",
]
DESCRIBE = """
    import dataclasses, enum, importlib, inspect, json, sys
    module = importlib.import_module("cuda.core" + sys.argv[1])
    descriptions = {}

    def format_value(value):
        value = value.value if isinstance(value, enum.Enum) else value
        return repr(value) if isinstance(value, (int, float, str, tuple, type(None))) else "other"

    def describe(path, value):
        descriptions[path] = True
        if not callable(value):
            return
        try:
            parameters = inspect.signature(value).parameters.values()
        except (TypeError, ValueError):
            return
        named = [item for item in parameters if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD)]
        for position, item in enumerate(item for item in named if item.name not in ("self", "cls")):
            descriptions[f"{path}({item.name})"] = True
            if item.kind is not item.KEYWORD_ONLY:
                descriptions[f"{path}({item.name} at)"] = position
            if item.default is not item.empty:
                descriptions[f"{path}({item.name}=)"] = format_value(item.default)

    for name in module.__all__:
        value = getattr(module, name)
        if not isinstance(value, type):
            describe(name, value)
        elif hasattr(value, "__members__"):
            descriptions |= {f"{name}.{key}": format_value(member.value) for key, member in value.__members__.items()}
        else:
            describe(name, value if dataclasses.is_dataclass(value) else None)
            for member in [*dir(value), *getattr(value, "__dataclass_fields__", ())]:
                if not member.startswith("_") and not hasattr(Exception, member):
                    describe(f"{name}.{member}", getattr(value, member, None))
    print(json.dumps(descriptions))
"""


@pytest.mark.parametrize("module", MODULES)
def test_no_public_name_member_parameter_or_default_is_missing(run_python, run_reference, module):
    expected, actual = run_reference(DESCRIBE, module, newest=True), json.loads(run_python(DESCRIBE, module))
    assert len(expected) > 5
    if driver.CUDA_VERSION < 13000:
        # NVIDIA's 12.9 takes NVML from newer headers, as docs/bindings.md describes.
        expected = {path: description for path, description in expected.items() if not path.startswith("FieldId.")}
    assert [
        f"{path}: {description}, not {actual.get(path)}"
        for path, description in expected.items()
        if actual.get(path) != description
    ] == []

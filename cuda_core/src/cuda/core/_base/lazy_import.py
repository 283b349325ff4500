# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Imports a package's public names on first use.

The package's __init__.pyi is the only list of those names, as in Scientific Python's SPEC 1. Every import in it must
have the form `from module import name as name`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def read_exports(stub_path: str) -> dict[str, str]:
    """Return the source module of each name in a stub. Importing `ast` would triple the time of `import cuda.core`."""
    with open(stub_path, encoding="utf-8") as stub:  # noqa: PTH123
        words = [word for line in stub for word in line.partition("#")[0].replace(",", " ").split()]
    exports, module = {}, ""
    for index, word in enumerate(words):
        if word == "from":
            module = words[index + 1]
        elif word == "as":
            exports[words[index + 1]] = module
    return exports


def create_module_getattr(namespace: "dict[str, Any]", exports: dict[str, str]) -> "Callable[[str], object]":
    """Return a module's __getattr__, which imports `name` from `exports[name]` and caches it in `namespace`."""
    package = namespace["__name__"]

    def get_attribute(name: str) -> object:
        if name not in exports:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if exports[name] == package:
            # The import system stores a subpackage in its parent only after the subpackage has finished loading.
            __import__(f"{package}.{name}")
            return sys.modules[f"{package}.{name}"]
        __import__(exports[name])
        namespace[name] = getattr(sys.modules[exports[name]], name)
        return namespace[name]

    return get_attribute


def install_lazy_exports(namespace: "dict[str, Any]") -> None:
    """Define __getattr__, __dir__ and __all__ in the package whose globals are `namespace`."""
    exports = read_exports(namespace["__file__"] + "i")
    namespace["__getattr__"] = create_module_getattr(namespace, exports)
    namespace["__dir__"] = lambda: sorted({*namespace, *exports})
    namespace["__all__"] = sorted(
        name for name, module in exports.items() if module != namespace["__name__"] and not name.startswith("_")
    )

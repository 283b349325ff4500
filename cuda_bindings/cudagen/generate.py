# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the generator's pipeline, from specs and a variant to the text of each generated file.

`python -m cudagen.generate OUTPUT_DIRECTORY` writes the files that a build generates, for reading or type checking.
"""

import sys
from pathlib import Path

from .emit import abi, python_api, simulator, type_stubs
from .frontend.compiler import create_header_compiler
from .frontend.parse import parse_headers
from .marshalling.classify import bind_library
from .model import Library
from .spec import Spec, load_buildable_specs, load_v2_spec
from .toolkit import read_static_library_license
from .variants import Variant, get_selected_variant


def parse_library(spec: Spec, variant: Variant) -> Library:
    with create_header_compiler(spec, variant) as compiler:
        return parse_headers(compiler, spec)


def get_module_names(specs: list[Spec]) -> list[str]:
    """Return the names of the extension modules that are generated for `specs`."""
    api_modules = [f"cuda.bindings.{prefix}{spec.name}" for spec in specs for prefix in ("", "cy")]
    v2_modules = [f"cuda.bindings._v2.{spec.name}" for spec in specs if load_v2_spec(spec)]
    return [*api_modules, *v2_modules, *get_static_libraries(specs)]


def get_static_libraries(specs: list[Spec]) -> dict[str, str]:
    """Return the file name of each static library, keyed by the name of the module that links it."""
    return {f"cuda.bindings._internal.static_{spec.name}": spec.static_library for spec in specs if spec.static_library}


def generate_declarations(specs: list[Spec], variant: Variant) -> dict[str, str]:
    """Return only the .pxd files, keyed by path, for a package that cimports the bindings."""
    return {
        f"cuda/bindings/cy{spec.name}.pxd": abi.emit_declarations(parse_library(spec, variant), spec) for spec in specs
    }


def generate_bindings(specs: list[Spec], variant: Variant) -> dict[str, str]:
    """Return every generated file of cuda-bindings, keyed by path."""
    files: dict[str, str] = {}
    for spec in specs:
        library = parse_library(spec, variant)
        files |= {
            f"cy{spec.name}.pxd": abi.emit_declarations(library, spec),
            f"cy{spec.name}.pyx": abi.emit_entry_points(library, spec),
            f"_internal/{spec.name}.py": abi.emit_inspection_module(spec),
        }
        for module_spec in filter(None, (spec, load_v2_spec(spec))):
            module_binding = bind_library(library, module_spec, variant)
            files[f"{module_spec.module_path}.pyx"] = python_api.emit_module(module_binding)
            files[f"{module_spec.module_path}.pyi"] = type_stubs.emit_stubs(module_binding)
        if spec.name == "driver":
            files["_simulator/prototypes.py"] = simulator.emit_prototypes(library)
        if spec.static_library:
            files[f"_internal/static_{spec.name}.pyx"] = abi.emit_static_library_module(library, spec)
            files[f"_internal/static_{spec.name}.LICENSE"] = read_static_library_license(spec.static_library, variant)
    return {f"cuda/bindings/{name}": text for name, text in files.items()}


if __name__ == "__main__":
    for name, text in generate_bindings(load_buildable_specs(), get_selected_variant()).items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

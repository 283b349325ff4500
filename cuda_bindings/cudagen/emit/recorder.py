# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Builds the recorder: stub CUDA libraries, and a JSON manifest of their functions, for tests and benchmarks.

Each stub function passes its arguments to `recorder_hook` as 64-bit words, and returns the hook's result. If no hook is
set, it returns `recorder_status` if its result type is the status type, and 0 otherwise.

    python -m cudagen.emit.recorder OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path
from typing import Any

from ..frontend.compiler import create_header_compiler
from ..frontend.parse import parse_headers
from ..marshalling.classify import ModuleBinding, bind_library
from ..marshalling.module_context import ModuleContext
from ..marshalling.parameter_binding import ParameterBinding
from ..model import Category, Enumeration, Function, Library, Name, Pointer, Record, format_declaration
from ..spec import load_buildable_specs, matches_any
from ..variants import Variant, get_selected_variant

PRELUDE = """
#include <string.h>
uint64_t (*recorder_hook)(int index, const uint64_t *words);
int recorder_status;
static uint64_t double_to_bits(double value) { uint64_t word; memcpy(&word, &value, sizeof word); return word; }
"""

# Like cuGetProcAddress, this selects the newest ABI version of `name` that does not exceed `version`.
GET_PROC_ADDRESS_SOURCE = """
int recorder_driver_version = 1 << 30;
uint64_t recorder_lookup_flags;
int recorder_lookup_versions[sizeof entries / sizeof *entries];
static int get_proc_address(const char *name, void **address, int version, uint64_t flags) {
    int best = -1;
    for (int i = 0; i < (int)(sizeof entries / sizeof *entries); i++)
        if (!strcmp(entries[i].name, name) && entries[i].version <= version)
            if (best < 0 || entries[i].version > entries[best].version) best = i;
    recorder_lookup_flags = flags;
    if (best >= 0) recorder_lookup_versions[best] = version;
    *address = best < 0 || version > recorder_driver_version ? NULL : entries[best].address;
    return 0;
}
"""
# No -soname is set, so the dynamic loader never substitutes a loaded stub for the real library.
C_FLAGS = ["-w", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-Wl,-Bsymbolic"]
# Casts an argument to a 64-bit word. Any other category is converted by value.
WORD_CONVERSIONS = {Category.FLOAT: "double_to_bits({})", Category.RECORD: "(uint64_t)&{}"}


def build_recorder(output_directory: Path, variant: Variant) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    for spec in load_buildable_specs():
        file_name = spec.soname.format(major=variant.major)
        with create_header_compiler(spec, variant) as compiler:
            library = parse_headers(compiler, spec)
            functions = {function.symbol: function for function in library.functions if not function.inline}
            source = _emit_stub_library(library, [*functions.values()], spec.status_type)
            compiler.compile(source, *C_FLAGS, "-o", output_directory / file_name)
        manifest = _create_manifest(bind_library(library, spec, variant))
        manifest |= {"variant": variant.name, "file": file_name, "symbols": [*functions]}
        (output_directory / f"{spec.name}.json").write_text(json.dumps(manifest), encoding="utf-8")


def _emit_stub_library(library: Library, functions: list[Function], status_type: str) -> str:
    c_type_names = {record.name: record.spelling for record in library.get_declarations(Record)}
    c_type_names |= {enum.name: f"enum {enum.name}" for enum in library.get_declarations(Enumeration) if enum.tagged}
    lines = [PRELUDE]
    if library.abi_versions:
        lines.append("static const struct { const char *name; int version; void *address; } entries[] = {")
        lines += [
            f'{{"{symbol.partition("_v")[0]}", {library.abi_versions[symbol][0]}, {symbol}}},'
            for symbol in (function.symbol for function in functions)
        ]
        lines += ["};", GET_PROC_ADDRESS_SOURCE]
    for index, function in enumerate(functions):
        result_type = function.prototype.result
        types = {f"arg{number}": parameter.type for number, parameter in enumerate(function.prototype.parameters)}
        words = [
            WORD_CONVERSIONS.get(library.get_category(type), "(uint64_t){}").format(name)
            for name, type in types.items()
        ]
        parameter_list = ", ".join(format_declaration(type, name, c_type_names) for name, type in types.items())
        default_result = "recorder_status" if result_type == Name(status_type) else "0"
        if function.name == "cuGetProcAddress":
            default_result = "get_proc_address(arg0, arg1, arg2, arg3)"
        hook_call = f"recorder_hook({index}, (const uint64_t[]){{{', '.join([*words, '0'])}}})"
        lines.append(format_declaration(result_type, f"{function.symbol}({parameter_list or 'void'})", c_type_names))
        lines.append(f"{{ uint64_t result[8] = {{recorder_hook ? {hook_call} : {default_result}}};")
        if result_type != Name("void"):
            lines.append(f"  return *({format_declaration(Pointer(result_type), '', c_type_names)})result;")
        lines.append("}")
    return "\n".join(lines)


def _create_manifest(module_binding: ModuleBinding) -> dict[str, Any]:
    module = module_binding.context
    functions = {
        binding.name: {
            "symbol": binding.function.symbol,
            "capsule": binding.function.name,
            "result": _describe_result(binding.function, module),
            "parameters": [_describe_parameter(parameter) for parameter in binding.parameters],
        }
        for binding in module_binding.functions
        if not binding.function.inline
    }
    enums = module.library.get_declarations(Enumeration)
    enumerators = {name: value for enum in enums for name, value in enum.members.items()}
    return {
        "functions": functions,
        "error": module.spec.exception_name,
        "insufficient_size_status": enumerators.get(module.spec.insufficient_size_status),
        "types": module.layouts.descriptors,
        "members": module.layouts.members,
        "values": module.layouts.value_types,
    }


def _describe_result(function: Function, module: ModuleContext) -> str:
    """Return "status", "count", "void", or the type key of the result of `function`."""
    result_type = function.prototype.result
    if matches_any(function.symbol, module.spec.returns_count):
        return "count"
    if matches_any(function.symbol, module.spec.returns_status_as_value):
        return "int"
    if result_type in (Name(module.spec.status_type), Name("void")):
        return "void" if result_type == Name("void") else "status"
    return module.layouts.register_type(result_type)


def _describe_parameter(binding: ParameterBinding) -> dict[str, Any]:
    """Return the manifest entry of `binding`. For a typed data pointer, "type" is the key of the pointee type."""
    type, library = binding.parameter.type, binding.module.library
    if (
        isinstance(type, Pointer)
        and not library.get_callback_prototype(type)
        and library.get_category(type.target) is not Category.VOID
    ):
        type = binding.pointee_type
        if binding.kind == "borrowed_array" and isinstance(type, Pointer):
            type = type.target
    return {
        "name": binding.parameter.name,
        "keywords": [name for name, _, _ in binding.inputs],
        "is_returned": binding.output_annotation is not None,
        "kind": binding.kind,
        "options": {key: library.constants.get(str(option), option) for key, option in binding.options.items()},
        "type": binding.module.layouts.register_type(type),
    }


if __name__ == "__main__":
    build_recorder(Path(sys.argv[1]), get_selected_variant())

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Emits <library>.pyi, the type stubs of the Python API."""

import keyword
from collections.abc import Iterator

from ..layouts.table import LayoutTable
from ..marshalling.classify import FunctionBinding, ModuleBinding
from ..marshalling.module_context import ModuleContext, indent_lines
from .python_api import bind_return_value, returns_status

PRELUDE = """import builtins
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsInt, TypeAlias, TypeVar

from typing_extensions import Buffer

from cuda.bindings._internal._fast_enum import FastEnum

_T = TypeVar("_T")
_Address: TypeAlias = SupportsInt | Buffer | None
_Callback: TypeAlias = SupportsInt | Callable[..., Any] | None
_SequenceOrItem: TypeAlias = Sequence[_T] | _T | None
_KernelParams: TypeAlias = tuple[tuple[Any, ...], tuple[Any, ...]] | _Address
_Text: TypeAlias = str | bytes | bytearray | os.PathLike[str] | os.PathLike[bytes]
"""
C_STYLE_PRELUDE = """
class _Integer:
    def __init__(self, init_value: SupportsInt = 0, _ptr: int = 0) -> None: ...
    def __int__(self) -> int: ...
    def getPtr(self) -> int: ...

class _Handle(_Integer):
    def __index__(self) -> int: ...

class _Record:
    def __init__(self, _ptr: int = 0, **members: Any) -> None: ...
    def getPtr(self) -> int: ...

def sizeof(objType: type) -> int: ...
"""
SNAKE_CASE_PRELUDE = """
from array import array as _array
from typing import Self

from cuda.bindings._internal.errors import StatusError

class _Struct:
    def __init__(self, size: int = 1, **members: Any) -> None: ...
    @property
    def ptr(self) -> int: ...
    @classmethod
    def from_data(cls, data: Any) -> Self: ...
    @classmethod
    def from_buffer(cls, buffer: Buffer) -> Self: ...
    def __int__(self) -> int: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Self]: ...
    def __getitem__(self, key: int | slice) -> Self: ...
    def __setitem__(self, key: int | slice, value: Self) -> None: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

class _SingleStruct(_Struct):
    @classmethod
    def from_ptr(cls, ptr: int, readonly: bool = False, owner: object = None) -> Self: ...

class _StructArray(_Struct):
    @classmethod
    def from_ptr(cls, ptr: int, size: int = 1, readonly: bool = False, owner: object = None) -> Self: ...

class {error}(StatusError): ...

def check_status(status: SupportsInt) -> None: ...
"""


def emit_stubs(module_binding: ModuleBinding) -> str:
    module = module_binding.context
    spec, layouts = module.spec, module.layouts
    lines = [
        PRELUDE + (SNAKE_CASE_PRELUDE.format(error=spec.exception_name) if spec.is_snake_case else C_STYLE_PRELUDE)
    ]
    imported_modules = {descriptor[1] for descriptor in layouts.descriptors.values() if descriptor[0] == "imported"}
    lines += [f"from cuda.bindings import {name}" for name in sorted(imported_modules)]
    lines += [f"{name}: int" for name in layouts.constants if name.isidentifier()]
    for name, *aliases in layouts.exception_names.values():
        lines += ["", f"class {name}({spec.exception_name}): ...", *(f"{alias} = {name}" for alias in aliases)]
    if spec.insufficient_size_status:
        lines.append("def check_status_size(status: SupportsInt) -> None: ...")
    lines += [line for name in layouts.class_names for line in _emit_class(name, module)]
    lines += [f"{descriptor[-1]}: Any" for descriptor in layouts.descriptors.values() if descriptor[0] == "struct"]
    lines += ["", *(_emit_function(binding, module) for binding in module_binding.functions)]
    return "\n".join(lines) + "\n"


def _emit_class(name: str, module: ModuleContext) -> Iterator[str]:
    body, layouts = [], module.layouts
    match layouts.descriptors[name]:
        case "enum", members, _:
            base, body = "FastEnum", [f"{member}: {name}" for member in members]
        case "struct", _, _, _, is_array, *_:
            base = "_StructArray" if is_array else "_SingleStruct"
            for member, _, key, *_ in layouts.members[name]:
                # A member of a struct array is a NumPy array with one value for each element.
                annotation = "Any" if is_array else module.get_member_annotation(key)
                body += _emit_property(
                    member, f"builtins.{annotation}" if annotation in ("str", "int", "bytes") else annotation
                )
        case "record", *_:
            base = "_Record"
            for member, _, key in layouts.members[name]:
                if not keyword.iskeyword(member):
                    body += _emit_property(member, _get_getter_annotation(key, layouts))
            if name in layouts.setters:
                method, arrays, _ = layouts.setters[name]
                parameter_list = ", ".join(f"{array}: Sequence[Any]" for array in arrays)
                body.append(f"def {method}(self, {parameter_list}) -> None: ...")
        case "record_alias" | "scalar_alias", base:
            pass
        case "scalar", _, _, False, _:
            base = "_Integer"
        case _:
            base = "_Handle"
    yield from ("", f"class {name}({base}):{'' if body else ' ...'}", *indent_lines(body))


def _emit_property(name: str, annotation: str) -> list[str]:
    getter, setter = f"def {name}(self) -> {annotation}: ...", f"def {name}(self, value: Any) -> None: ..."
    return ["@property", getter, f"@{name}.setter", setter]


def _get_getter_annotation(key: str, layouts: LayoutTable) -> str:
    """Return the annotation of a record member with type `key`. A member named `bytes` shadows the built-in."""
    match layouts.descriptors[key]:
        case ("integer" | "address" | "output_address" | "kernel_params", *_) | ("list", _, _, True, _):
            return "int"
        case "float", _:
            return "float"
        case "bytes" | "text" | "string", *_:
            return "builtins.bytes"
        case "array" | "list", element, *_:
            return f"list[{_get_getter_annotation(element, layouts)}]"
    return key if key in layouts.class_names else "_Handle"


def _emit_function(binding: FunctionBinding, module: ModuleContext) -> str:
    parameters = ", ".join(
        f"{name}: {annotation}" + (f" = {default}" if default else "")
        for parameter in binding.parameters
        for name, annotation, default in parameter.inputs
    )
    candidates = (bind_return_value(binding, module), *binding.parameters)
    outputs = [output.output_annotation for output in candidates if output and output.output_annotation]
    has_status = returns_status(binding, module)
    if not has_status and len(outputs) < 2:
        return f"def {binding.name}({parameters}) -> {outputs[0] if outputs else None}: ..."
    annotations = [module.spec.status_type, *outputs] if has_status else outputs
    return f"def {binding.name}({parameters}) -> tuple[{', '.join(annotations)}]: ..."

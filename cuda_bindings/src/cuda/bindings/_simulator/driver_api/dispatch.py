# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exports Python functions as the C entry points of the driver.

A function is registered under the name of its C symbol. The header defines the C type of each parameter, and the
Python annotation selects how the argument is converted:

    int               an integer or an address
    bytes             the contents of a C string
    str               the name of an enum member, without its prefix
    Pointer           a ctypes pointer
    a Handle class    the object that the handle refers to
    a struct class    a view of the struct

`| None` allows NULL. A function can omit its leading or trailing output parameters and return their values instead.
"""

import ctypes
import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, TypeVar

from cuda.bindings import driver

from ..model.errors import DriverError, InterruptedBySignal, raise_not_supported, raise_unless, report_internal_error
from ..model.lock import LockedEntryPoint, leak_reference
from ..model.state import state
from ..model.structs import get_enum_name, struct_from_bytes
from ..prototypes import PROTOTYPES
from .arguments import SCALAR_TYPES, Pointer

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_implementations: dict[str, Callable[..., Any]] = {}
_ALLOWED_BEFORE_INIT = {"cuInit", "cuDriverGetVersion", "cuGetErrorName", "cuGetErrorString", "cuGetProcAddress_v2"}


def export_function(function: FunctionT) -> FunctionT:
    """Register `function` as the implementation of the C symbol with the same name."""
    return export_as(function.__name__)(function)


def export_as(symbols: str) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that registers a function for each of the space-separated `symbols`."""

    def register_function(function: FunctionT) -> FunctionT:
        _implementations.update(dict.fromkeys(symbols.split(), function))
        return function

    return register_function


@functools.cache
def get_entry_point(symbol: str, uses_per_thread_stream: bool) -> int:
    """Return the address of a C function that implements the driver function `symbol`."""
    type_codes = PROTOTYPES[symbol][1] if symbol in _implementations else []
    # Most entry points are never called, so each one builds its argument converters on its first call.
    get_adapter = functools.cache(lambda: _create_adapter(symbol, type_codes))

    def call_and_return_status(arguments: tuple[Any, ...]) -> int:
        try:
            if symbol not in _ALLOWED_BEFORE_INIT:
                raise_unless(state.is_initialized, "NOT_INITIALIZED")
                is_permitted = not state.thread.in_callback or symbol in ("cuStreamQuery", "cuEventQuery")
                raise_unless(is_permitted, "NOT_PERMITTED", "a host function must not call the CUDA API")
            state.thread.uses_per_thread_stream, state.thread.on_error = uses_per_thread_stream, None
            get_adapter()(arguments)
        except DriverError as error:
            state.thread.last_error = DriverError(error.name, error.detail)
            if state.thread.on_error:
                state.thread.on_error()
        except InterruptedBySignal as interruption:
            raise interruption.__cause__ or interruption from None
        except MemoryError:
            state.thread.last_error = DriverError("OUT_OF_MEMORY", "the host is out of memory")
        except Exception:
            state.thread.last_error = report_internal_error()
        else:
            return 0
        return state.thread.last_error.status

    thunk = ctypes.CFUNCTYPE(ctypes.c_int, *map(_get_ctypes_type, type_codes))(
        LockedEntryPoint(state.lock, call_and_return_status)
    )
    leak_reference(thunk)
    return ctypes.cast(thunk, ctypes.c_void_p).value or 0


def _is_enum(type_code: str) -> bool:
    return type_code not in SCALAR_TYPES and issubclass(getattr(driver, type_code), int)


def _get_ctypes_type(type_code: str) -> Any:
    if type_code[0] == "*":
        return ctypes.c_uint64
    if type_code in SCALAR_TYPES or _is_enum(type_code):
        return SCALAR_TYPES.get(type_code, ctypes.c_int)
    word_array_type = ctypes.c_uint64 * (driver.sizeof(getattr(driver, type_code)) // 8)
    return type(type_code, (ctypes.Structure,), {"_fields_": [("words", word_array_type)]})


def _create_adapter(symbol: str, type_codes: list[str]) -> Callable[[tuple[Any, ...]], None]:
    function = _implementations.get(symbol)
    if function is None:
        raise_not_supported(symbol)
    annotations = [parameter.annotation for parameter in inspect.signature(function, eval_str=True).parameters.values()]
    output_count = len(type_codes) - len(annotations)
    has_leading_outputs = output_count and type_codes[0][0] == "*" and type_codes[0] != "*b"
    input_slice = slice(output_count, None) if has_leading_outputs else slice(len(annotations))
    output_slice = slice(output_count) if has_leading_outputs else slice(len(annotations), None)
    converters = [
        _create_converter(annotation, type_code)
        for annotation, type_code in zip(annotations, type_codes[input_slice], strict=True)
    ]
    output_types = [SCALAR_TYPES.get(type_code[1:], ctypes.c_int) for type_code in type_codes[output_slice]]

    def convert_and_call(arguments: tuple[Any, ...]) -> None:
        raise_unless(output_count != 1 or arguments[output_slice][0], detail="the output pointer is NULL")
        result = function(*[convert(value) for convert, value in zip(converters, arguments[input_slice], strict=True)])
        for output_type, address, value in zip(
            output_types, arguments[output_slice], result if output_count > 1 else [result], strict=False
        ):
            if address:
                output_type.from_address(address).value = value

    return convert_and_call


def _create_converter(annotation: Any, type_code: str) -> Callable[[Any], Any]:
    if union_members := typing.get_args(annotation):
        convert_non_null = _create_converter(union_members[0], type_code)
        return lambda value: convert_non_null(value) if value else None
    if annotation is int:
        return int
    if annotation is str:
        return functools.partial(get_enum_name, getattr(driver, type_code))
    if hasattr(annotation, "from_handle"):
        return typing.cast("Callable[[int], Any]", annotation.from_handle)
    if type_code[0] != "*":
        return lambda value: struct_from_bytes(annotation, bytes(value))
    pointer_type = ctypes.POINTER(SCALAR_TYPES.get(type_code[1:], ctypes.c_int))

    def convert_pointer(address: int) -> Any:
        raise_unless(address, detail="a required pointer argument is NULL")
        if annotation is Pointer:
            return ctypes.cast(address, pointer_type)
        return ctypes.string_at(address) if annotation is bytes else annotation(_ptr=address)

    return convert_pointer

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Wraps NVRTC and nvJitLink functions so that each cubin that they return embeds its PTX."""

import contextlib
import ctypes
import functools
import os
import re
from collections.abc import Callable
from ctypes import c_char_p, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import cubin
from .model.lock import EntryPoint

_NVRTC_INVALID_INPUT, _NVJITLINK_NULL_INPUT = 3, 10
_LTOIR_MAGIC = b"\xed\x43\x4e\x7f"
_INPUT_LTOIR, _INPUT_ANY = 3, 10  # nvJitLinkInputType values.
_thunks: list[object] = []


@functools.cache
def get_toolchain_entry_point(symbol: str, real_address: int) -> int:
    """Return the address of the wrapper for the NVRTC or nvJitLink function `symbol`, or `real_address` if none."""
    if symbol.startswith("nvrtcGetCUBIN"):
        return _create_cubin_getter(
            symbol, functools.partial(_get_compiled_cubin, _find_library_by_address(real_address)), _NVRTC_INVALID_INPUT
        )
    if symbol.startswith("nvJitLinkGetLinkedCubin"):
        return _create_cubin_getter(
            symbol, functools.partial(_get_linked_cubin, _find_library_by_address(real_address)), _NVJITLINK_NULL_INPUT
        )
    if symbol in _RECORDED_FUNCTIONS:
        return _create_recording_wrapper(real_address, *_RECORDED_FUNCTIONS[symbol])
    if symbol == "nvJitLinkDestroy":
        real_function = ctypes.CFUNCTYPE(ctypes.c_int, c_size_t)(real_address)

        def destroy_link(arguments: tuple[int, ...]) -> int:
            (handle_address,) = arguments
            _links.pop(handle_address and c_size_t.from_address(handle_address).value, None)
            return int(real_function(handle_address))

        return _create_thunk(EntryPoint(destroy_link), c_size_t)
    return real_address


class _SymbolInfo(ctypes.Structure):
    _fields_ = [("file", c_char_p), ("base", c_void_p), ("name", c_void_p), ("address", c_void_p)]


def _find_library_by_address(address: int) -> ctypes.CDLL:
    symbol_info = _SymbolInfo()
    ctypes.CDLL("libdl.so.2").dladdr(c_void_p(address), ctypes.byref(symbol_info))
    return ctypes.CDLL(os.fsdecode(symbol_info.file))


def _create_thunk(function: Callable[..., int], *parameter_types: Any) -> int:
    thunk = ctypes.CFUNCTYPE(ctypes.c_int, *parameter_types)(function)
    _thunks.append(thunk)
    return ctypes.cast(thunk, c_void_p).value or 0


def _read_output(library: ctypes.CDLL, getter: str, handle: int) -> tuple[int, bytes]:
    """Call `getter` and its size query, such as nvrtcGetPTX and nvrtcGetPTXSize. Return the status and the data."""
    size = c_size_t()
    if (status := library[f"{getter}Size"](c_void_p(handle), ctypes.byref(size))) or not size.value:
        return status, b""
    buffer = ctypes.create_string_buffer(size.value)
    return library[getter](c_void_p(handle), buffer), buffer.raw


def _create_cubin_getter(symbol: str, get_image: Callable[[int], tuple[int, bytes]], null_status: int) -> int:
    """Return a C function that outputs `get_image(handle)`, or its size if `symbol` ends with "Size"."""

    def get_cubin(handle: int, result: int) -> int:
        status, data = get_image(handle)
        if not status and result:
            data = bytes(c_size_t(len(data))) if symbol.endswith("Size") else data
            ctypes.memmove(result, data, len(data))
        return status or (0 if result else null_status)

    return _create_thunk(get_cubin, c_size_t, c_size_t)


def _try_embed_ptx(binary: bytes, units: list[bytes]) -> bytes:
    with contextlib.suppress(ValueError):
        return cubin.embed_ptx(binary, units)
    return binary


def _get_compiled_cubin(library: ctypes.CDLL, program: int) -> tuple[int, bytes]:
    status, binary = _read_output(library, "nvrtcGetCUBIN", program)
    ptx = _read_output(library, "nvrtcGetPTX", program)[1].rstrip(b"\0") if binary else b""
    return status, _try_embed_ptx(binary, [ptx]) if ptx else binary


@dataclass
class _LinkRecord:
    options: list[bytes]
    inputs: list[tuple[int, bytes]] = field(default_factory=list)
    units: list[bytes] | None = None


_links: dict[int, _LinkRecord] = {}


def _get_linked_cubin(library: ctypes.CDLL, handle: int) -> tuple[int, bytes]:
    status, binary = _read_output(library, "nvJitLinkGetLinkedCubin", handle)
    if not binary or (link := _links.get(handle)) is None:
        return status, binary
    if link.units is None:
        link.units = _collect_ptx_units(library, link)
    return status, _try_embed_ptx(binary, link.units)


def _collect_ptx_units(library: ctypes.CDLL, link: _LinkRecord) -> list[bytes]:
    """Return the PTX of each link input that has PTX. Launching a kernel that needs another input fails."""
    units, ltoir_inputs = [], []
    for input_type, data in link.inputs:
        if input_type == _INPUT_LTOIR or (input_type == _INPUT_ANY and data.startswith(_LTOIR_MAGIC)):
            ltoir_inputs.append(data)
        elif data.startswith(cubin.ELF_MAGIC):
            with contextlib.suppress(ValueError):
                units += cubin.extract_ptx(cubin.create_reader(data))
        elif b".version" in (text := data.partition(b"\0")[0]):
            units.append(text)
    if ltoir_inputs:
        # Repeat the link with -ptx to convert the LTO IR inputs to PTX.
        options, handle = [*link.options, b"-ptx"], c_void_p()
        if not library.nvJitLinkCreate(ctypes.byref(handle), len(options), (c_char_p * len(options))(*options)):
            for data in ltoir_inputs:
                library.nvJitLinkAddData(handle, _INPUT_LTOIR, data, c_size_t(len(data)), b"input")
            if not library.nvJitLinkComplete(handle):
                units.append(_read_output(library, "nvJitLinkGetLinkedPtx", handle.value or 0)[1].rstrip(b"\0"))
            library.nvJitLinkDestroy(ctypes.byref(handle))
    # The cubin targets the architecture of the link, even if its inputs target an earlier one.
    targets = [option.rpartition(b"=")[2] for option in link.options if option.startswith(b"-arch=sm_")]
    if targets:
        units = [re.sub(rb"(?m)^(\s*\.target\s+)sm_\w+", rb"\g<1>" + targets[-1], unit) for unit in units]
    return [unit.replace(b"\r\n", b"\n") for unit in units if unit]


def _create_recording_wrapper(real_address: int, on_success: Callable[..., object], *parameter_types: Any) -> int:
    """Return a C function that calls the function at `real_address` and then, if it succeeds, `on_success`."""
    real_function = ctypes.CFUNCTYPE(ctypes.c_int, *parameter_types)(real_address)

    def call_and_record(*arguments: Any) -> int:
        status: int = real_function(*arguments)
        if not status:
            on_success(*arguments)
        return status

    return _create_thunk(call_and_record, *parameter_types)


def _record_link(handle: Any, count: int, options: Any) -> None:
    _links[handle[0]] = _LinkRecord(options[:count])


def _record_input(handle: int, input_type: int, data: bytes) -> None:
    if link := _links.get(handle):
        link.inputs.append((input_type, data))


def _record_data_input(handle: int, input_type: int, data: int, size: int, name: int) -> None:
    _record_input(handle, input_type, ctypes.string_at(data, size))


def _record_file_input(handle: int, input_type: int, path: bytes) -> None:
    _record_input(handle, input_type, Path(os.fsdecode(path)).read_bytes())


_RECORDED_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "nvJitLinkCreate": (_record_link, ctypes.POINTER(c_size_t), c_uint, ctypes.POINTER(c_char_p)),
    "nvJitLinkAddData": (_record_data_input, c_size_t, c_uint, c_size_t, c_size_t, c_size_t),
    "nvJitLinkAddFile": (_record_file_input, c_size_t, c_uint, c_char_p),
}

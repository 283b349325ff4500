# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Extracts PTX from an image, parses it and compiles its kernels. Results are cached by PTX text."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .. import cubin
from ..codegen.layout import KernelLayout
from ..ptx.linker import link_modules
from ..ptx.syntax import Module, PtxError, UnsupportedError
from .device import ARCHITECTURE, DEVICE_ATTRIBUTES
from .errors import DriverError, raise_unless

if TYPE_CHECKING:
    from ..codegen.kernel import CompiledKernel

MAX_PARAMETER_SIZE = 32764
_FATBIN_MAGICS = (b"\x50\xed\x55\xba", b"\xb1\x43\x62\x46")
_NO_PTX_MESSAGE = (
    "this {} contains no PTX that the simulated device can run. Load PTX, or a cubin that NVRTC or nvJitLink produced "
    "while CUDA_PYTHON_SIMULATE was set"
)


@contextmanager
def translate_ptx_errors(subject: str) -> Iterator[None]:
    """Convert parser, compiler and import errors to DriverError. `subject` names the module or kernel."""
    try:
        yield
    except PtxError as error:
        raise DriverError("INVALID_PTX", f"{subject}: {error}").print_report() from None
    except UnsupportedError as error:
        raise DriverError(
            "NOT_SUPPORTED", f"{subject} uses a feature that is not simulated: {error}"
        ).print_report() from None
    except ModuleNotFoundError as error:
        remedy = 'pip install "cuda-bindings[simulator]"'
        raise DriverError(
            "NOT_SUPPORTED", f"the simulated device needs {error.name}: {remedy}"
        ).print_report() from None


class Program:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.kernels = [
            name for name, symbol in module.functions.items() if symbol.is_kernel and symbol.body is not None
        ]
        self.constant_size = sum(symbol.size for symbol in module.variables.values() if symbol.space == "const")
        self.get_layout = functools.cache(self._create_layout)
        self.get_compiled_kernel = functools.cache(self._compile_kernel)

    def _create_layout(self, name: str) -> KernelLayout:
        with translate_ptx_errors(f"the kernel {name}"):
            layout = KernelLayout(self.module, self.module.functions[name])
            if layout.parameter_size > MAX_PARAMETER_SIZE:
                raise PtxError(
                    f"the parameter size is {layout.parameter_size} bytes; the limit is {MAX_PARAMETER_SIZE}"
                )
            if layout.static_shared_size > DEVICE_ATTRIBUTES["MAX_SHARED_MEMORY_PER_BLOCK"]:
                raise PtxError(f"{layout.static_shared_size} bytes of static shared memory exceed the per-block limit")
            return layout

    def _compile_kernel(self, name: str) -> CompiledKernel:
        with translate_ptx_errors(f"the kernel {name}"):
            from ..codegen.kernel import compile_kernel

            return compile_kernel(self.get_layout(name))


@functools.lru_cache(maxsize=64)
def _parse_and_link(units: tuple[bytes, ...]) -> Program:
    with translate_ptx_errors("the module"):
        from ..ptx.parser import parse_ptx

        # Non-ASCII bytes can occur only in comments and file names, so replacing invalid ones is harmless.
        return Program(link_modules([parse_ptx(unit.decode(errors="replace")) for unit in units]))


def get_program(units: list[bytes], *, is_cubin: bool = False) -> Program:
    program = _parse_and_link(tuple(units))
    target = program.module.target
    if target > ARCHITECTURE or (is_cubin and target // 10 != ARCHITECTURE // 10):
        detail = f"the code targets sm_{target}, but the simulated device is sm_{ARCHITECTURE}"
        raise DriverError("NO_BINARY_FOR_GPU" if is_cubin else "INVALID_PTX", detail)
    return program


def extract_ptx_units(image: bytes | int) -> tuple[list[bytes], bool]:
    """Return the PTX units in `image` (bytes or an address), and whether `image` is a cubin."""
    raise_unless(image != 0, detail="the image is NULL")
    if isinstance(image, int):
        start = image
        read: cubin.Reader = lambda offset, size: ctypes.string_at(start + offset, size)  # noqa: E731
        text = ctypes.string_at(image)
    else:
        read, text = cubin.create_reader(image), image.partition(b"\0")[0]
    if text.startswith(_FATBIN_MAGICS):
        raise DriverError("NO_BINARY_FOR_GPU", _NO_PTX_MESSAGE.format("fatbin")).print_report()
    if not text.startswith(cubin.ELF_MAGIC):
        raise_unless(b".version" in text, "INVALID_IMAGE", "the image is neither PTX nor a cubin")
        return [text], False
    try:
        units = cubin.extract_ptx(read)
    except ValueError as error:
        raise DriverError("INVALID_IMAGE", str(error)) from None
    if not units:
        raise DriverError("NO_BINARY_FOR_GPU", _NO_PTX_MESSAGE.format("cubin")).print_report()
    return units, True


def load_program(image: bytes | int) -> Program:
    units, is_cubin = extract_ptx_units(image)
    return get_program(units, is_cubin=is_cubin)


def read_image_file(path: bytes) -> bytes:
    try:
        return Path(os.fsdecode(path)).read_bytes()
    except OSError as error:
        raise DriverError("FILE_NOT_FOUND", str(error)) from None

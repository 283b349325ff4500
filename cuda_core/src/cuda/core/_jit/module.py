# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Module: compiles CUDA C++ source and exposes its kernels as callable Functions."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

from cuda.core._device_properties import query_arch
from cuda.core._jit.function import Function
from cuda.core._jit.kernel_loader import KernelLoader
from cuda.core._launch.kernel import Kernel
from cuda.core._launch.signature import demangle_symbol
from cuda.core._program.options import ProgramOptions
from cuda.core._program.program import normalize_expressions
from cuda.core._runtime.current_device import resolve_device_id


class Module:
    """The kernels in CUDA C++ source, by name. `options` are those of ProgramOptions.

        scale = Module(source)["scale"]
        scale(tensor, 2.0, len(tensor), grid=blocks, block=256)

    The constructor compiles for the current device. Another architecture is compiled on the first call on such a
    device. A template instantiation, such as "scale<float>", is compiled on first lookup, unless it is listed in
    `name_expressions`. All kernels and instantiations share one copy of each variable.
    """

    def __init__(self, source: str, *, name_expressions: Iterable[str] | str = (), **options: Any) -> None:
        self._loaders = KernelLoaders(source, options, normalize_expressions(name_expressions))
        # By name and current device. A Function refers to `_loaders` only: a cycle would delay unloading the code.
        self._functions: dict[tuple[str, int], Function] = {}

    def __getitem__(self, name: str) -> Function:
        """Return the kernel with this C++ name, mangled symbol or template instantiation."""
        if not isinstance(name, str):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        key = name, resolve_device_id(None)
        return self._functions.get(key) or self._functions.setdefault(
            key, Function(functools.partial(self._loaders.load_kernel, name), key[1])
        )

    def __repr__(self) -> str:
        arch = self._loaders.options.arch
        kernels = ", ".join(map(demangle_symbol, self._loaders.get_loader(arch).code._get_type_infos()))
        return f"<Module for {arch}: {kernels or 'no kernels'}>"


class KernelLoaders:
    """A KernelLoader for each architecture on which a Module is used."""

    def __init__(self, source: str, options: dict[str, Any], expressions: list[str]) -> None:
        self._source, self._expressions, self._has_arch = source, expressions, options.get("arch") is not None
        self.options = ProgramOptions(**options)
        self._loaders = {self.options.arch: KernelLoader(source, self.options, expressions)}

    def get_loader(self, arch: str | None) -> KernelLoader:
        return self._loaders.get(arch) or self._loaders.setdefault(
            arch, KernelLoader(self._source, dataclasses.replace(self.options, arch=arch), self._expressions)
        )

    def load_kernel(self, name: str, device_id: int) -> Kernel:
        arch = self.options.arch if self._has_arch else f"sm_{query_arch(device_id)}"
        return self.get_loader(arch).load_kernel(name, device_id)

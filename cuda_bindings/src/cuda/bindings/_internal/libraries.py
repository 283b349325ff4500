# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Loads each CUDA library and resolves its symbols."""

import _thread
import os
from importlib import import_module

from cuda.bindings._internal.environment import envvar_bool
from cuda.bindings._internal.function_table import DRIVER_FILE, find_symbol, get_proc_address, open_library
from cuda.bindings._internal.utils import FunctionNotFoundError, NotSupportedError
from cuda.bindings._version import version_tuple

LOAD_LOCK = _thread.RLock()
MAJOR, MINOR = version_tuple[:2]
SIMULATOR_MODULE = "cuda.bindings._simulator"
# Libraries that the NVIDIA driver installs. Their wheels contain only headers.
DRIVER_LIBRARIES = ("nvml",)


class SymbolProvider:
    """Resolves symbols in a loaded shared library."""

    def __init__(self, name: str, handle: int) -> None:
        self.name = name
        self.handle = handle

    def resolve_symbol(self, symbol: str, version: int, per_thread_version: int) -> int:
        """Return the address of `symbol`, or 0 if the library does not export it."""
        return find_symbol(self.handle, symbol)

    def resolve_missing_symbol(self, symbol: str) -> int:
        """Return the address of a called `symbol` for which `resolve_symbol` returned 0, or raise."""
        raise self.create_not_found_error(symbol)

    def create_not_found_error(self, symbol: str) -> Exception:
        if self.name in DRIVER_LIBRARIES:
            remedy = "It is part of the NVIDIA driver. Upgrade the driver."
        else:
            remedy = f'Upgrade it: pip install "cuda-toolkit[{self.name}]=={MAJOR}.{MINOR}.*"'
        return FunctionNotFoundError(
            f"{symbol} is not in the loaded {self.name} library, which is older than these bindings. {remedy}"
        )


class DriverSymbolProvider(SymbolProvider):
    """Resolves driver functions by name and ABI version through `cuGetProcAddress`."""

    def __init__(self, path: str = DRIVER_FILE) -> None:
        super().__init__("driver", open_library(os.fsencode(path)))
        self.per_thread = _uses_per_thread_stream()
        self.lookup_function = find_symbol(self.handle, "cuGetProcAddress_v2")
        self.required_versions: dict[str, int] = {}
        if not self.lookup_function:
            raise NotSupportedError("The NVIDIA driver is older than CUDA 12.0. Upgrade it to release 525 or later.")

    def resolve_symbol(self, symbol: str, version: int, per_thread_version: int) -> int:
        self.required_versions[symbol] = version = per_thread_version if self.per_thread else version
        return get_proc_address(self.lookup_function, symbol.partition("_v")[0], version, 2 if self.per_thread else 0)

    def create_not_found_error(self, symbol: str) -> Exception:
        major, minor = divmod(self.required_versions[symbol] // 10, 100)
        return FunctionNotFoundError(
            f"{symbol} is not in the installed NVIDIA driver. "
            f"Upgrade to a driver for CUDA {major}.{minor} or later; nvidia-smi shows the installed version."
        )


class StaticRuntimeSymbolProvider(SymbolProvider):
    """Resolves symbols in the statically linked runtime, whose last-error state is separate from other libraries'."""

    def __init__(self) -> None:
        super().__init__("runtime", 0)
        self.addresses = import_module("cuda.bindings._internal.static_runtime").ADDRESSES
        self.per_thread = _uses_per_thread_stream()

    def resolve_symbol(self, symbol: str, version: int, per_thread_version: int) -> int:
        return 0 if symbol == "getLocalRuntimeVersion" else int(self.addresses[symbol][self.per_thread])

    def resolve_missing_symbol(self, symbol: str) -> int:
        return find_symbol(_load_toolkit_library("cudart"), "cudaRuntimeGetVersion")


class SimulatedDriverSymbolProvider(SymbolProvider):
    def __init__(self) -> None:
        super().__init__("simulated driver", 0)
        self.per_thread = _uses_per_thread_stream()

    def resolve_symbol(self, symbol: str, version: int, per_thread_version: int) -> int:
        return int(import_module(SIMULATOR_MODULE).get_entry_point(symbol, self.per_thread))


class SimulatedCompilerSymbolProvider(SymbolProvider):
    """Wraps the real NVRTC or nvJitLink, so that the simulated device receives the PTX of each compiled program."""

    def resolve_symbol(self, symbol: str, version: int, per_thread_version: int) -> int:
        address = find_symbol(self.handle, symbol)
        if not address:
            return 0
        return int(import_module(SIMULATOR_MODULE).get_toolchain_entry_point(symbol, address))


def load_library(name: str) -> SymbolProvider:
    is_simulated = envvar_bool("CUDA_PYTHON_SIMULATE")
    if name == "runtime":
        return StaticRuntimeSymbolProvider()
    if name == "driver":
        return SimulatedDriverSymbolProvider() if is_simulated else _load_driver()
    provider_class = (
        SimulatedCompilerSymbolProvider if is_simulated and name in ("nvrtc", "nvjitlink") else SymbolProvider
    )
    return provider_class(name, _load_toolkit_library(name))


def _uses_per_thread_stream() -> bool:
    return envvar_bool("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM")


def _load_driver() -> DriverSymbolProvider:
    try:
        return DriverSymbolProvider()
    except OSError as error:
        from cuda.pathfinder import DynamicLibNotFoundError

        raise DynamicLibNotFoundError(
            f"The NVIDIA driver was not found ({error}). Install it, or give the container access to the GPU."
        ) from None


def _load_toolkit_library(name: str) -> int:
    # Imported lazily, because `cuda.pathfinder` takes longer to import than the rest of the bindings.
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return int(load_nvidia_dynamic_lib("nvJitLink" if name == "nvjitlink" else name)._handle_uint)
    except DynamicLibNotFoundError as error:
        if name in DRIVER_LIBRARIES:
            remedy = "It is part of the NVIDIA driver. Install the driver, or give the container access to the GPU."
        else:
            remedy = f'Install it: pip install "cuda-toolkit[{name}]=={MAJOR}.*"'
        raise DynamicLibNotFoundError(f"The {name} library was not found. {remedy}\n{error}") from None

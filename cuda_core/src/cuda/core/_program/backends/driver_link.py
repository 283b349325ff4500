# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The driver's linker backend (cuLinkCreate), which is used if nvJitLink is not installed."""

import ctypes
from typing import Any

from cuda.bindings import driver
from cuda.core._base.errors import create_driver_error
from cuda.core._program.backends.compiler import append_log
from cuda.core._program.backends.nvjitlink import INSTALL_COMMAND
from cuda.core._program.options import LinkerOptions


class DriverLinkSession:
    """A CUlinkState in the current context, which can be completed once."""

    handle: Any = None
    LOG_SIZE = 1 << 20
    UNSUPPORTED_OPTIONS = (
        *("link_time_optimization", "ptx", "incremental", "time"),
        *("ptxas_options", "split_compile", "split_compile_extended"),
    )

    def __init__(self, options: LinkerOptions) -> None:
        for name in self.UNSUPPORTED_OPTIONS:
            if getattr(options, name):
                raise ValueError(
                    f"The driver's linker does not support the option {name}. Install nvJitLink: {INSTALL_COMMAND}"
                )
        target = getattr(driver.CUjit_target, f"CU_TARGET_COMPUTE_{str(options.arch).partition('_')[2].upper()}", None)
        if target is None:
            raise ValueError(f'The driver\'s linker does not support arch={options.arch!r}. Use one such as "sm_90".')
        self._logs = {"info": bytearray(self.LOG_SIZE), "error": bytearray(self.LOG_SIZE)}
        jit_options = {
            "INFO_LOG_BUFFER": self._logs["info"],
            "INFO_LOG_BUFFER_SIZE_BYTES": self.LOG_SIZE,
            "ERROR_LOG_BUFFER": self._logs["error"],
            "ERROR_LOG_BUFFER_SIZE_BYTES": self.LOG_SIZE,
            "TARGET": target,
            "MAX_REGISTERS": options.max_register_count,
            "OPTIMIZATION_LEVEL": options.optimization_level,
            "LOG_VERBOSE": 1 if options.verbose else None,
            "GENERATE_DEBUG_INFO": 1 if options.debug else None,
            "GENERATE_LINE_INFO": 1 if options.lineinfo else None,
        }
        selected_options = {
            getattr(driver.CUjit_option, f"CU_JIT_{name}"): value
            for name, value in jit_options.items()
            if value is not None
        }
        self._destroy = driver.cuLinkDestroy
        (self.handle,) = self._check_result(
            driver.cuLinkCreate(len(selected_options), [*selected_options], [*selected_options.values()]),
            "creating a link state",
        )

    def __del__(self) -> None:
        if self.handle is not None:
            self._destroy(self.handle)

    def add_input(self, code: bytes, code_type: str, name: str) -> None:
        if code_type == "ltoir":
            raise ValueError(f"The driver cannot link LTO IR, which requires nvJitLink: {INSTALL_COMMAND}")
        input_type = getattr(driver.CUjitInputType, f"CU_JIT_INPUT_{code_type.upper().replace('FATBIN', 'FATBINARY')}")
        self._check_result(
            driver.cuLinkAddData(self.handle, input_type, code, len(code), name.encode(), 0, [], []), f"adding {name}"
        )

    def complete(self, target: str) -> bytes:
        return ctypes.string_at(*self._check_result(driver.cuLinkComplete(self.handle), "linking"))

    def get_log(self, log_type: str) -> str:
        return self._logs[log_type].partition(b"\0")[0].decode(errors="replace")

    def _check_result(self, result: tuple[Any, ...], operation: str) -> tuple[Any, ...]:
        if result[0]:
            raise append_log(create_driver_error(result[0], operation), "Linker error log", self.get_log("error"))
        return result[1:]

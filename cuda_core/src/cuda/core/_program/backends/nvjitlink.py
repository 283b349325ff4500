# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The nvJitLink linker backend."""

import functools
import warnings
from collections.abc import Callable

from cuda.bindings import nvjitlink
from cuda.core._program.backends.compiler import append_log
from cuda.core._program.options import LinkerOptions
from cuda.core._program.toolkit import Version, format_version

INSTALL_COMMAND = 'pip install "cuda-toolkit[nvjitlink]"'


@functools.cache
def get_nvjitlink_version() -> Version | None:
    """Return None if nvJitLink is missing or older than 12.3, which added the version query."""
    try:
        return nvjitlink.version()
    except Exception as error:
        if not isinstance(error, RuntimeError) and type(error).__name__ != "FunctionNotFoundError":
            raise
    warnings.warn(
        f"nvJitLink 12.3 or later was not found, so the driver's linker is used. Install it with: {INSTALL_COMMAND}",
        RuntimeWarning,
        3,
    )
    return None


def _require_version(version: Version, feature: str) -> None:
    if (loaded_version := get_nvjitlink_version() or (0, 0)) < version:
        raise RuntimeError(
            f"{feature} requires nvJitLink {format_version(version)}, but {format_version(loaded_version)} is loaded."
            " Upgrade it."
        )


class NvJitLinkSession:
    """An nvJitLinkHandle, which can be completed once."""

    handle = 0

    def __init__(self, options: LinkerOptions) -> None:
        if options.incremental:
            _require_version((13, 2), "An incremental link")
        flags = [flag.decode() for flag in options.as_bytes()]
        self._destroy = nvjitlink.destroy
        try:
            self.handle = nvjitlink.create(len(flags), flags)
        except nvjitlink.nvJitLinkError as error:
            is_virtual = str(options.arch).startswith("compute_")
            remedy = '. To link to a cubin, specify a real arch, such as "sm_90".' if is_virtual else ""
            raise append_log(error, "The options were", " ".join(flags) + remedy) from None

    def __del__(self) -> None:
        if self.handle:
            self._destroy(self.handle)

    def add_input(self, code: bytes, code_type: str, name: str) -> None:
        self._call_checked(nvjitlink.add_data, getattr(nvjitlink.InputType, code_type.upper()), code, len(code), name)

    def complete(self, target: str) -> bytes:
        if target == "ltoir":
            _require_version((13, 3), "Linking to LTO IR")
        self._call_checked(nvjitlink.complete)
        return self._get_output(f"linked_{target}")

    def get_log(self, log_type: str) -> str:
        return self._get_output(f"{log_type}_log").rstrip(b"\0").decode(errors="replace")

    def _get_output(self, output_name: str) -> bytes:
        data = bytearray(getattr(nvjitlink, f"get_{output_name}_size")(self.handle))
        if data:
            getattr(nvjitlink, f"get_{output_name}")(self.handle, data)
        return bytes(data)

    def _call_checked(self, function: Callable[..., None], *arguments: object) -> None:
        try:
            function(self.handle, *arguments)
        except nvjitlink.nvJitLinkError as error:
            raise append_log(error, "nvJitLink error log", self.get_log("error")) from None

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The extra compilation of a program to PTX with debugging information, from which signatures are read."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cuda.core._program import toolkit

if TYPE_CHECKING:
    from cuda.core._program.backends.nvrtc_process import ChildCompilation

DEBUG_FLAG = b"--device-debug"
# Flags omitted from the passes that only query types, because they would rewrite the user's files.
FILE_WRITING_FLAGS = (b"--pch", b"--create-pch", b"--instantiate-templates-in-pch", b"--time", b"--fdevice-time-trace")
# Flags omitted from the debug pass, because they would reduce its output or conflict with DEBUG_FLAG.
NON_DEBUG_FLAGS = (
    *(DEBUG_FLAG, b"--generate-line-info", b"--dopt", b"--Ofast-compile"),
    *(b"--dlink-time-opt", b"--gen-opt-lto", b"--use-pch"),
)


class DebugPass:
    """A context manager for a pass that can start before the main compilation, and so overlap with it."""

    def __init__(self, source: bytes, name: str, expressions: Sequence[str]) -> None:
        self.source, self.name, self.expressions = source, name, expressions
        self.flags: list[bytes] = []
        self.compilation: ChildCompilation | None = None

    def __enter__(self) -> "DebugPass":
        return self

    def __exit__(self, *exception: object) -> None:
        if self.compilation:
            self.compilation.close()

    def start(self, flags: list[bytes]) -> "ChildCompilation":
        """Start the pass unless it is running. `flags` are those of the main compilation, the architecture first."""
        from cuda.core._program.backends.nvrtc_process import ChildCompilation

        if self.compilation:
            if flags == self.flags:
                return self.compilation
            self.compilation.close()
        # A virtual architecture skips ptxas. The macro must not select other declarations than the main pass saw.
        debug_flags = [flags[0].replace(b"sm_", b"compute_").replace(b"lto_", b"compute_"), DEBUG_FLAG]
        debug_flags += [b"--undefine-macro=__CUDACC_DEBUG__"] * (DEBUG_FLAG not in flags)
        debug_flags += [flag for flag in flags[1:] if not flag.startswith(FILE_WRITING_FLAGS + NON_DEBUG_FLAGS)]
        # If NVRTC is missing, this raises the bindings' error.
        toolkit.get_nvrtc_version()
        library_path, expressions = str(toolkit.get_library_path("nvrtc")), [*map(str.encode, self.expressions)]
        self.flags = flags
        self.compilation = ChildCompilation(library_path, self.source, os.fsencode(self.name), debug_flags, expressions)
        return self.compilation

    def run(self, flags: list[bytes]) -> bytes:
        """Return the PTX, or empty bytes if the pass failed."""
        return self.start(flags).wait_for_ptx()

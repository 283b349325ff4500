# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles to PTX with NVRTC in a child process, which runs this file as a script.

An unoptimized compilation permanently changes how NVRTC lowers copies of large structs in that process (seen in NVRTC
12.9 to 13.5). So the compilations with debugging information that core adds cannot share a process with the user's.
"""

import contextlib
import ctypes
import marshal
import sys


class ChildCompilation:
    """A compilation that runs concurrently with the caller. It must be closed."""

    def __init__(
        self, library_path: str, source: bytes, name: bytes, flags: list[bytes], expressions: list[bytes]
    ) -> None:
        import subprocess

        from cuda.core._base.memfd import create_memfd

        self.process = None
        # In a frozen or embedding application, sys.executable is the application.
        if (sys.executable or "").rpartition("/")[2].startswith("python"):
            with contextlib.suppress(OSError), open(create_memfd("request"), "w+b") as request:  # noqa: PTH123
                marshal.dump((library_path, source, name, flags, expressions), request)
                request.seek(0)
                self.process = subprocess.Popen(
                    [sys.executable, "-I", "-S", __file__],
                    stdin=request,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                )

    def wait_for_ptx(self) -> bytes:
        """Return the PTX, or empty bytes if the compilation failed or the child process could not be started."""
        return self.process.communicate()[0] if self.process else b""

    def close(self) -> None:
        if self.process:
            with self.process:
                self.process.kill()


def compile_to_ptx(
    library_path: str, source: bytes, name: bytes, flags: list[bytes], expressions: list[bytes]
) -> bytes:
    # Importing the bindings would take longer than a small compilation.
    library, program, size = ctypes.CDLL(library_path), ctypes.c_void_p(), ctypes.c_size_t()
    major, minor = ctypes.c_int(), ctypes.c_int()
    library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    # The wheel of NVRTC 13.0 does not search its own directory for this library.
    with contextlib.suppress(OSError):
        ctypes.CDLL(f"{library_path.rpartition('/')[0]}/libnvrtc-builtins.so.{major.value}.{minor.value}")
    library.nvrtcCreateProgram(ctypes.byref(program), source, name, 0, None, None)
    for expression in expressions:
        library.nvrtcAddNameExpression(program, expression)
    if library.nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
        return b""
    library.nvrtcGetPTXSize(program, ctypes.byref(size))
    ptx = ctypes.create_string_buffer(size.value)
    library.nvrtcGetPTX(program, ptx)
    return ptx.value


if __name__ == "__main__":
    sys.stdout.buffer.write(compile_to_ptx(*marshal.load(sys.stdin.buffer)))

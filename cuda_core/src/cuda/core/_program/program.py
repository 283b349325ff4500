# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Program: source code with compile options."""

import functools
import os
from _thread import RLock
from collections.abc import Callable, Iterable
from typing import IO, TYPE_CHECKING, Any

from cuda.bindings import nvrtc
from cuda.core._base.errors import convert_options
from cuda.core._program.cache import cached_compile
from cuda.core._program.object_code import ObjectCode, create_object_code
from cuda.core._program.options import ProgramOptions
from cuda.core.typing import CompilerBackendType, PCHStatusType

if TYPE_CHECKING:
    from cuda.core._program.backends.compiler import Compiler
    from cuda.core._program.cache.stores import ProgramCacheResource

CODE_TYPES = ("c++", "ptx", "nvvm")


@functools.cache
def get_compiler_class(code_type: str) -> "Callable[[object, ProgramOptions], Compiler]":
    """Return the backend for `code_type`. A backend is imported on first use."""
    code_type = str(code_type).lower()
    if code_type == "c++":
        from cuda.core._program.backends.nvrtc import NvrtcCompiler

        return NvrtcCompiler
    if code_type == "ptx":
        from cuda.core._program.backends.ptx import PtxCompiler

        return PtxCompiler
    if code_type == "nvvm":
        from cuda.core._program.backends.nvvm import NvvmCompiler

        return NvvmCompiler
    raise RuntimeError(f"Unsupported code_type={code_type!r}: it must be one of {', '.join(CODE_TYPES)}.")


def normalize_expressions(expressions: Iterable[str | bytes | bytearray] | str | bytes) -> list[str]:
    names = [expressions] if expressions and isinstance(expressions, str | bytes) else expressions or ()
    return [*dict.fromkeys(os.fsdecode(bytes(name) if isinstance(name, bytearray) else name) for name in names)]


class Program:
    """Source code and the options to compile it with. `code_type` is "c++", "ptx" or "nvvm"."""

    _pch_status: PCHStatusType | None = None
    # The target and name expressions of the last cache hit. The `handle` property runs that compilation on demand.
    _skipped_compile: tuple[str, list[str]] | None = None

    def __init__(
        self, code: str | bytes | bytearray, code_type: str, options: ProgramOptions | dict[str, Any] | None = None
    ) -> None:
        cls = get_compiler_class(code_type)
        if type(options) is not ProgramOptions:
            options = convert_options(ProgramOptions, options)
        compiler = cls(code, options)
        self._compiler: Compiler | None = compiler
        self._backend, self._name, self._arch = compiler.backend, compiler.name, options.arch
        self._no_cache, self._lock = options.no_cache, RLock()

    def compile(
        self,
        target_type: str,
        name_expressions: Iterable[str] | str = (),
        logs: IO[str] | None = None,
        *,
        cache: "ProgramCacheResource | None" = None,
    ) -> ObjectCode:
        """Compile to "cubin", "ptx" or "ltoir".

        `name_expressions`, such as "scale<float>", are instantiated and can be passed to ObjectCode.get_kernel().
        Compiler warnings are written to `logs`. The result is stored in `cache`, or by default in the user's compile
        cache, and is reused until an input of the compilation changes.
        """
        expressions, target = normalize_expressions(name_expressions) if name_expressions else [], str(target_type)
        if cache is not None and not hasattr(cache, "__setitem__"):
            raise TypeError(f"cache must be a ProgramCacheResource or None, not {type(cache).__name__}")
        with self._lock:
            compiler = self._compiler
            if compiler is None:
                raise RuntimeError("This Program has been closed.")
            compiler.check_target(target)
            if cache is None and not self._no_cache:
                cache = cached_compile.get_default_cache()
            result, is_cache_hit = cached_compile.compile_cached(compiler, target, expressions, cache)
            self._skipped_compile = (target, expressions) if is_cache_hit else None
            self._pch_status = compiler.pch_status
        # numba-cuda treats any write, even an empty one, as a warning.
        if logs is not None and result.log:
            logs.write(result.log)
        return create_object_code(result.code, target, self._name, result.symbols, result.type_infos)

    def close(self) -> None:
        """Release the compiler's resources. ObjectCodes that were already compiled remain valid."""
        with self._lock:
            compiler, self._compiler = self._compiler, None
        if compiler is not None:
            compiler.close()

    @property
    def is_closed(self) -> bool:
        """Whether close() has been called."""
        return self._compiler is None

    @property
    def backend(self) -> CompilerBackendType:
        """The library that compiles this program."""
        return self._backend

    @property
    def pch_status(self) -> PCHStatusType | None:
        """Whether the last compilation created a precompiled header, or None if none was requested."""
        return self._pch_status

    @property
    def handle(self) -> Any:
        """The backend's handle: an nvrtcProgram, an nvvmProgram or a linker handle."""
        with self._lock:
            if self._compiler is None:
                return nvrtc.nvrtcProgram(0) if self._backend == CompilerBackendType.NVRTC else 0
            # Disable caching: the caller may modify the program or read compilation results through the handle.
            self._compiler.is_cacheable = False
            if self._skipped_compile is not None:
                self._compiler.run(*self._skipped_compile, False)
                self._skipped_compile = None
            return self._compiler.handle

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("A Program cannot be pickled. Pickle the ObjectCode that compile() returns.")

    def __repr__(self) -> str:
        return f"<Program {self._name} for {self._arch}{' closed' * self.is_closed}>"

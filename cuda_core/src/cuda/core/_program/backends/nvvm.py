# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The libNVVM backend, which compiles NVVM IR."""

from collections.abc import Hashable, Sequence

from cuda.bindings import nvvm
from cuda.core._launch.type_info import parse_ptx_type_infos
from cuda.core._program import toolkit
from cuda.core._program.backends.compiler import Compiler, CompileResult, append_log, get_program_name
from cuda.core._program.cache.dependencies import Dependencies
from cuda.core._program.images import BOM
from cuda.core._program.options import ProgramOptions
from cuda.core.typing import CompilerBackendType


class NvvmCompiler(Compiler):
    backend = CompilerBackendType.NVVM
    targets = ("ptx", "ltoir")
    program = 0

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.name = get_program_name(options)
        if not isinstance(code, str | bytes | bytearray):
            raise TypeError(f"NVVM IR must be a str, bytes or bytearray, not {type(code).__name__}")
        self.source = _encode_module(code)
        self.flags = options.as_bytes("nvvm")
        self.extra_modules = tuple((name, _encode_module(source)) for name, source in options.extra_sources or ())
        self.uses_libdevice = bool(options.use_libdevice)
        self._destroy, self.is_used = nvvm.destroy_program, False

    def close(self) -> None:
        program, self.program, self.is_used = self.program, 0, False
        if program:
            self._destroy(program)

    __del__ = close

    @property
    def handle(self) -> int:
        if not self.program:
            self.program = nvvm.create_program()
            for name, module in [(self.name, self.source), *self.extra_modules]:
                nvvm.add_module_to_program(self.program, module, len(module), name)
        return self.program

    def get_identity(self) -> tuple[str, Hashable]:
        return "nvvm", (nvvm.version(), self.extra_modules, self.uses_libdevice and str(toolkit.find_libdevice()))

    def run(
        self, target: str, expressions: Sequence[str], tracks_dependencies: bool
    ) -> tuple[CompileResult, Dependencies | None]:
        from cuda.core._program.cache.dependency_tracker import DependencyTracker

        if self.is_used:
            self.close()
        tracker, program, self.is_used = DependencyTracker(()), self.handle, True
        flags = [flag.decode() for flag in self.flags] + ["-gen-lto"] * (target == "ltoir")
        libraries = [toolkit.find_libdevice()] if self.uses_libdevice else []
        try:
            nvvm.verify_program(program, len(flags), flags)
            for library in libraries:
                bitcode = library.read_bytes()
                nvvm.lazy_add_module_to_program(program, bitcode, len(bitcode), library.name)
            nvvm.compile_program(program, len(flags), flags)
        except nvvm.nvvmError as error:
            raise append_log(error, "NVVM program log", self._get_log()) from None
        code = bytearray(nvvm.get_compiled_result_size(program))
        nvvm.get_compiled_result(program, code)
        result = CompileResult(
            bytes(code), {}, parse_ptx_type_infos(bytes(code)) if target == "ptx" else {}, self._get_log()
        )
        if not tracks_dependencies:
            return result, None
        return result, tracker.collect_files(map(str, libraries))

    def _get_log(self) -> str:
        log = bytearray(nvvm.get_program_log_size(self.program))
        nvvm.get_program_log(self.program, log)
        return log.rstrip(b"\0").decode(errors="replace")


def _encode_module(source: str | bytes | bytearray) -> bytes:
    return (source.encode() if isinstance(source, str) else bytes(source)).removeprefix(BOM)

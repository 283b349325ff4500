# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The PTX backend, which compiles through a Linker."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import fields

from cuda.core._launch.type_info import parse_ptx_type_infos
from cuda.core._program.backends.compiler import Compiler, CompileResult, encode_source, get_program_name
from cuda.core._program.backends.nvjitlink import get_nvjitlink_version
from cuda.core._program.cache.dependencies import Dependencies
from cuda.core._program.linker import Linker
from cuda.core._program.object_code import ObjectCode
from cuda.core._program.options import LinkerOptions, ProgramOptions
from cuda.core.typing import CompilerBackendType

COMMON_OPTION_NAMES = {field.name for field in fields(LinkerOptions)} & {field.name for field in fields(ProgramOptions)}


class PtxCompiler(Compiler):
    targets = ("cubin", "ptx")

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.name = get_program_name(options)
        self.source = encode_source(code, "PTX")
        if options.extra_sources is not None:
            raise ValueError("extra_sources is not supported by the PTX backend: pass the sources to a Linker.")
        if options.numba_debug:
            warnings.warn("numba_debug is ignored for PTX: it applies to C++ and NVVM IR.", stacklevel=4)
        self.options = LinkerOptions(**{name: getattr(options, name) for name in COMMON_OPTION_NAMES - {"numba_debug"}})
        if options.device_code_optimize is False:
            self.options.optimization_level = 0
        self.flags = self.options.as_bytes()
        self.backend = Linker.which_backend()
        self.is_cacheable = self.backend == CompilerBackendType.NVJITLINK and not options.time
        self.linker: Linker | None = None

    def _get_linker(self) -> Linker:
        self.linker = self.linker or Linker(ObjectCode.from_ptx(self.source, name=self.name), options=self.options)
        return self.linker

    @property
    def handle(self) -> object:
        return self._get_linker().handle

    def get_identity(self) -> tuple[str, Hashable]:
        return "nvJitLink", get_nvjitlink_version()

    def run(
        self, target: str, expressions: Sequence[str], tracks_dependencies: bool
    ) -> tuple[CompileResult, Dependencies]:
        linker = self._get_linker()
        code = linker.link(target)._read_bytes()
        return CompileResult(code, {}, parse_ptx_type_infos(self.source), linker.get_info_log()), Dependencies([], {})

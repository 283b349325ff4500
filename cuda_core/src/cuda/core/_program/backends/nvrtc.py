# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The NVRTC backend, which compiles CUDA C++."""

import functools
import os
import re
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from cuda.bindings import nvrtc
from cuda.core._base.errors import NVRTCError, handle_return
from cuda.core._program import toolkit
from cuda.core._program.backends.compiler import Compiler, CompileResult, encode_source, get_program_name
from cuda.core._program.backends.nvrtc_debug_pass import FILE_WRITING_FLAGS, DebugPass
from cuda.core._program.cache.dependencies import Dependencies
from cuda.core._program.listing import LISTING_OPTION, compile_with_listing, get_include_directories, parse_listing
from cuda.core._program.options import ProgramOptions
from cuda.core._program.signatures import cubin_trailer, type_probes
from cuda.core._program.signatures.resolver import SignatureResolver
from cuda.core._program.signatures.source_scan import SourceScan, scan_program
from cuda.core._program.signatures.type_probes import Probes
from cuda.core.typing import CompilerBackendType, PCHStatusType

Status = nvrtc.nvrtcResult
EMPTY_OUTPUT_REASONS = {
    "cubin": 'a cubin requires a real arch, such as "sm_90", and no link_time_optimization',
    "ltoir": "LTO IR requires link_time_optimization=True",
    "ptx": "PTX is not generated with link_time_optimization",
}
# Source that does not match this pattern reads no file and no timestamp. Token pasting, digraphs, trigraphs and line
# continuations match because they can form a directive or macro that does.
EXTERNAL_INPUT = re.compile(rb"include|import|embed|__DATE__|__TIME|##|%:|\?\?|\\\s")
MACRO_FLAGS = (b"--pre-include", b"--define-macro", b"--undefine-macro")
# --minimal omits textures and the runtime API from NVRTC's built-in declarations, which cuts the time of a small
# compilation by a sixth. NEEDS_RUNTIME matches the name of every macro that it omits. Code that uses any other omitted
# declaration fails to compile, and is retried without the flag.
MINIMAL = b"--minimal"
NEEDS_RUNTIME = re.compile(
    rb"(?i:cuda)(?!_ARCH__)|(?:\b|_i?)(?i:tex|surf)|\bCU|<<<|OR_VERSION|PATCH_LEVEL|RESOURCE_ABI|_TYPES_H_"
)
HOST_FUNCTION_IN_CUDA_H = re.compile(r"\bcuda\.h\(\d+\): error: A function without execution space")
THRUST_HINT = (
    "\nMost of Thrust requires a host compiler. Use <cuda/std/complex> for thrust::complex, and CUB's block and warp "
    "algorithms instead of Thrust's."
)
DEFAULT_DEVICE_FLAG = b"--device-as-default-execution-space"
BOM_ENCODINGS = {b"\xef\xbb\xbf": "UTF-8 with a byte order mark (BOM)", b"\xff\xfe": "UTF-16", b"\xfe\xff": "UTF-16"}


class NvrtcProgram:
    """An nvrtcProgram. Name expressions can be added only before the first compilation."""

    handle = None

    def __init__(self, source: bytes, name: str) -> None:
        self.is_used = False
        self._destroy = nvrtc.nvrtcDestroyProgram
        self.handle = handle_return(
            nvrtc.nvrtcCreateProgram(source, os.fsencode(name), 0, [], []), "creating a program"
        )

    def __del__(self) -> None:
        if self.handle is not None:
            self._destroy(self.handle)

    def run(self, flags: list[bytes], expressions: Iterable[str]) -> Status:
        self.is_used = True
        for expression in expressions:
            handle_return(
                nvrtc.nvrtcAddNameExpression(self.handle, expression.encode()), f"adding the name {expression!r}"
            )
        return nvrtc.nvrtcCompileProgram(self.handle, len(flags), flags)[0]

    def run_with_listing(self, flags: list[bytes], expressions: Iterable[str]) -> tuple[Status, bytes]:
        return compile_with_listing(lambda all_flags: self.run(all_flags, expressions), flags)

    def get_output(self, output_type: str) -> bytes:
        """Return the output of type `output_type`: "PTX", "CUBIN", "LTOIR" or "ProgramLog"."""
        data = bytearray(
            handle_return(
                getattr(nvrtc, f"nvrtcGet{output_type}Size")(self.handle), f"querying the size of the {output_type}"
            )
        )
        if data:
            handle_return(getattr(nvrtc, f"nvrtcGet{output_type}")(self.handle, data), f"reading the {output_type}")
        return bytes(data)

    def get_log(self) -> str:
        return self.get_output("ProgramLog").rstrip(b"\0").decode(errors="replace")

    def get_lowered_name(self, expression: str) -> bytes:
        return bytes(
            handle_return(nvrtc.nvrtcGetLoweredName(self.handle, expression.encode()), f"lowering {expression!r}")
        )

    def get_lowered_names(self, expressions: Iterable[str]) -> dict[str, bytes]:
        return {expression: self.get_lowered_name(expression) for expression in expressions}


class CompileAttempt(NamedTuple):
    """The settings of one compilation attempt."""

    flags: list[bytes]
    has_listing: bool
    probes: Probes
    is_minimal: bool


class CompletedAttempt(NamedTuple):
    """A successful attempt. `probes` is empty if it was compiled without them."""

    program: NvrtcProgram
    flags: list[bytes]
    listing: bytes
    probes: Probes


class NvrtcCompiler(Compiler):
    backend = CompilerBackendType.NVRTC
    targets = tuple(EMPTY_OUTPUT_REASONS)
    source_file: IO[bytes] | None = None
    program: NvrtcProgram | None = None

    def __init__(self, code: object, options: ProgramOptions) -> None:
        self.name = get_program_name(options)
        self.source = encode_source(code, "C++")
        self.flags = options.as_bytes("nvrtc")
        self.arch, self.is_syntax_only = options.arch, options.fdevice_syntax_only
        self.creates_pch = options.pch or options.create_pch
        self.has_pch = self.creates_pch or options.use_pch
        self.has_line_info = options.debug or options.lineinfo
        self.is_cacheable = self.can_retry = not (self.has_pch or options.time or options.fdevice_time_trace)
        if options.use_bundled_headers and not toolkit.has_bundled_headers():
            raise RuntimeError(
                f"use_bundled_headers requires NVRTC 13.3, but {toolkit.format_version(toolkit.get_nvrtc_version())} "
                "is loaded. Remove the option: the toolkit's headers are found by default."
            )
        self.flags += get_include_flags(not options.use_bundled_headers)
        if self.has_line_info and self.name == "default_program":
            import tempfile
            import weakref

            # Debuggers and profilers read the source from the file that the line information refers to.
            self.source_file = tempfile.NamedTemporaryFile(suffix=".cu", buffering=0)  # noqa: SIM115
            self.source_file.write(self.source)
            weakref.finalize(self, self.source_file.close)
            self.name, self.is_cacheable = self.source_file.name, False

    @property
    def handle(self) -> nvrtc.nvrtcProgram:
        self.program = self.program or NvrtcProgram(self.source, self.name)
        return nvrtc.nvrtcProgram(int(self.program.handle or 0))

    def get_identity(self) -> tuple[str, Hashable]:
        # Line information contains absolute paths, so the output depends on the working directory.
        return "nvrtc", (toolkit.get_nvrtc_version(), str(Path.cwd()) if self.has_line_info else "")

    def close(self) -> None:
        if self.source_file is not None:
            self.source_file.close()

    def run(
        self, target: str, expressions: Sequence[str], tracks_dependencies: bool
    ) -> tuple[CompileResult, Dependencies | None]:
        text = b" ".join([self.source, *map(str.encode, expressions)])
        is_self_contained = not EXTERNAL_INPUT.search(text) and not any(
            flag.startswith(MACRO_FLAGS) for flag in self.flags
        )
        tracker = None
        if tracks_dependencies and not is_self_contained:
            from cuda.core._program.cache.dependency_tracker import DependencyTracker

            tracker = DependencyTracker(get_include_directories(self.flags))
        is_minimal = (
            is_self_contained and self.can_retry and MINIMAL not in self.flags and not NEEDS_RUNTIME.search(text)
        )
        has_listing = not (is_self_contained or self.has_pch)
        resolver = SignatureResolver(self._scan_source(), expressions)
        attempt = CompileAttempt(self.flags, has_listing, resolver.probes if self.can_retry else Probes(), is_minimal)
        with DebugPass(self.source, self.name, expressions) as debug_pass:
            if resolver.expects_debug_pass:
                debug_pass.start(self.flags + [MINIMAL] * is_minimal)
            program, flags, listing, probes = self._compile_with_retries(attempt, expressions)
            code = program.get_output(target.upper())
            if not code.strip(b"\0") and not self.is_syntax_only:
                raise ValueError(f"Compiling for {self.arch} produced no {target}: {EMPTY_OUTPUT_REASONS[target]}.")
            symbols = program.get_lowered_names(expressions)
            type_infos = resolver.resolve(
                None if target == "ltoir" else program.get_output("PTX"),
                symbols,
                program.get_lowered_names(probes.expressions),
                functools.partial(self._run_probe_pass, flags),
                functools.partial(debug_pass.run, flags),
            )
        file_dependencies = Dependencies([], {}) if is_self_contained else None
        if tracker is not None:
            file_dependencies = tracker.collect(parse_listing(listing, self.name, flags))
        if target == "cubin":
            code = cubin_trailer.append_trailer(code, type_infos)
        return CompileResult(code, symbols, type_infos, program.get_log()), file_dependencies

    def _compile_with_retries(self, attempt: CompileAttempt, expressions: Sequence[str]) -> CompletedAttempt:
        """Compile, retrying without the flags and probes that core added if they may have affected the log."""
        flags, has_listing, probes, is_minimal = attempt
        program = self.program
        if program is None or program.is_used:
            program = self.program = NvrtcProgram(self.source + probes.source, self.name)
        else:
            probes = Probes()
        arguments = flags + [MINIMAL] * is_minimal, [*expressions, *probes.expressions]
        status, listing = program.run_with_listing(*arguments) if has_listing else (program.run(*arguments), b"")
        log = program.get_log()
        if has_listing and status == Status.NVRTC_ERROR_INVALID_OPTION and LISTING_OPTION in log:
            return self._compile_with_retries(attempt._replace(has_listing=False), expressions)
        if status and "open source file" in log and has_missing_headers() and toolkit.has_bundled_headers():
            bundled_flag = b"--use-bundled-headers=%s" % toolkit.get_bundled_header_directory()
            if bundled_flag not in flags:
                return self._compile_with_retries(attempt._replace(flags=[*flags, bundled_flag]), expressions)
        # Kernels include cuda.h for CUtensorMap, but NVRTC rejects its host functions even if none is called.
        if status and HOST_FUNCTION_IN_CUDA_H.search(log) and DEFAULT_DEVICE_FLAG not in flags:
            return self._compile_with_retries(attempt._replace(flags=[*flags, DEFAULT_DEVICE_FLAG]), expressions)
        # Type probes and --minimal do not affect ptxas, so a ptxas error needs no retry.
        is_affected = type_probes.PREFIX in log or (status and not re.search(r"^ptxas ", log, re.M))
        if (probes.expressions or is_minimal) and is_affected:
            return self._compile_with_retries(attempt._replace(probes=Probes(), is_minimal=False), expressions)
        if status:
            raise NVRTCError(f"{status.name}: compiling {self.name} failed:\n\n{log}{format_compile_hint(log)}")
        if self.creates_pch and self._try_grow_pch_heap(program):
            return self._compile_with_retries(attempt, expressions)
        return CompletedAttempt(program, flags + [MINIMAL] * is_minimal, listing, probes)

    def _try_grow_pch_heap(self, program: NvrtcProgram) -> bool:
        """Update `pch_status`, enlarge the PCH heap if it was exhausted, and return whether the heap grew."""
        (status,) = nvrtc.nvrtcGetPCHCreateStatus(program.handle)
        self.pch_status = {
            Status.NVRTC_SUCCESS: PCHStatusType.CREATED,
            Status.NVRTC_ERROR_NO_PCH_CREATE_ATTEMPTED: PCHStatusType.NOT_ATTEMPTED,
        }.get(status, PCHStatusType.FAILED)
        if status != Status.NVRTC_ERROR_PCH_CREATE_HEAP_EXHAUSTED:
            return False
        size = handle_return(nvrtc.nvrtcGetPCHHeapSize())
        nvrtc.nvrtcSetPCHHeapSize(handle_return(nvrtc.nvrtcGetPCHHeapSizeRequired(program.handle)))
        return bool(handle_return(nvrtc.nvrtcGetPCHHeapSize()) > size)

    def _scan_source(self) -> SourceScan:
        """Scan the source and the user's headers for kernels. The toolkit's headers define only templates."""
        directories = [
            directory
            for directory in get_flag_values(self.flags, b"--include-path=")
            if not any(Path(directory, sentinel).is_file() for sentinel in toolkit.SENTINEL_HEADERS.values())
        ]
        prefix = "".join([f'#include "{name}"\n' for name in get_flag_values(self.flags, b"--pre-include=")])
        prefix += "".join([f"#define {macro}\n" for macro in get_flag_values(self.flags, b"--define-macro=")])
        return scan_program(prefix + os.fsdecode(self.source), self.name, directories)

    def _run_probe_pass(self, flags: list[bytes], probes: Probes) -> dict[str, bytes]:
        program = NvrtcProgram(self.source + probes.source, self.name)
        probe_flags = [flag for flag in flags if not flag.startswith(FILE_WRITING_FLAGS)]
        status = program.run([*probe_flags, b"--fdevice-syntax-only"], probes.expressions)
        return {} if status else program.get_lowered_names(probes.expressions)


def get_flag_values(flags: list[bytes], prefix: bytes) -> list[str]:
    return [os.fsdecode(flag.removeprefix(prefix)) for flag in flags if flag.startswith(prefix)]


@functools.cache
def get_include_flags(includes_toolkit: bool) -> list[bytes]:
    directories = toolkit.find_header_directories().values() if includes_toolkit else ()
    return [
        b"--include-path=%s" % directory
        for directory in dict.fromkeys([toolkit.PACKAGE_INCLUDE_DIRECTORY, *directories])
    ]


def has_missing_headers() -> bool:
    return len(toolkit.find_header_directories()) < len(toolkit.SENTINEL_HEADERS)


def format_compile_hint(log: str) -> str:
    """Return a remedy to append to the compiler log of a failure, or an empty string."""
    for name in dict.fromkeys(re.findall(r"^(.+?)\(\d+\): (?:catastrophic )?error", log, re.M)):
        try:
            with Path(name).open("rb") as file:
                prefix = file.read(3)
        except OSError:
            continue
        for bom, encoding in BOM_ENCODINGS.items():
            if prefix.startswith(bom):
                return f"\n{name} was saved as {encoding}, which NVRTC cannot read. Save it as plain UTF-8."
    if re.search(r"/thrust/[^\n]*\(\d+\): (?:catastrophic )?error", log):
        return THRUST_HINT
    if not (missing := re.search(r'open source file "(.+?)"', log)):
        return ""
    cccl = toolkit.find_header_directories().get("cccl")
    if cccl and (cccl / "cuda" / "std" / missing[1].lstrip("/")).is_file():
        return f"\nDevice code has no host C++ library. Use <cuda/std/{missing[1]}> and the namespace cuda::std."
    if has_missing_headers() and not toolkit.has_bundled_headers():
        return f"\nIf this is a CUDA Toolkit header, install the headers: {toolkit.format_header_install_command()}"
    return "\nAdd the header's directory to the include_path option."

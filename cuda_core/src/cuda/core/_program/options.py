# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""ProgramOptions and LinkerOptions. The metadata of each field specifies its command-line flag."""

# ruff: noqa: RUF009  # _declare_option() returns a dataclass field

import functools
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from cuda.core._base.errors import CUDAError, InvalidTypeError
from cuda.core._device_properties import query_arch
from cuda.core._program.flags import (
    format_bit,
    format_boolean,
    format_flags,
    format_level,
    format_macros,
    format_opt_level,
    format_paths,
    format_switch,
    format_thread_count,
    format_values,
)
from cuda.core._runtime.current_device import resolve_device_id

Path = str | os.PathLike[str]
Macro = str | tuple[str, object]
Formatter = Callable[[str, object], list[str]]
T = TypeVar("T")
# The options that make the compiler write files.
SIDE_EFFECT_OPTIONS = ("time", "fdevice_time_trace", "pch", "create_pch")


def _format_bundled_headers(flag: str, value: object) -> list[str]:
    from cuda.core._program.toolkit import get_bundled_header_directory

    return [f"{flag}={get_bundled_header_directory()}"] if value else []


def _declare_option(formatter: Formatter, flag: str = "") -> Any:
    """Return a dataclass field. `flag` defaults to the field name with dashes in place of underscores."""
    return field(default=None, metadata={"formatter": formatter, "flag": flag})


def _get_current_arch() -> str:
    return f"sm_{query_arch(resolve_device_id(None))}"


def _use_sparse_init(cls: type[T]) -> type[T]:
    """Store only explicitly passed options in an instance, so that construction and flag formatting skip the rest."""
    dataclass_init, names = cls.__init__, frozenset(cls.__annotations__)

    @functools.wraps(dataclass_init)
    def initialize(self: Any, /, *positional: object, **keywords: object) -> None:
        if positional or type(self) is not cls or not names.issuperset(keywords):
            dataclass_init(self, *positional, **keywords)
            return
        self.__dict__ = keywords
        self.__post_init__()  # type: ignore[attr-defined]

    cls.__init__ = initialize  # type: ignore[method-assign,assignment]
    return cls


def _check_name(name: object) -> None:
    if name is not None and not isinstance(name, str):
        raise InvalidTypeError(f"name must be a str, not {type(name).__name__}")


@_use_sparse_init
@dataclass
class ProgramOptions:
    """NVRTC options under Python names. None selects the compiler's default.

    NVVM IR supports the options that libNVVM shares, plus `extra_sources` and `use_libdevice`. PTX supports the options
    that LinkerOptions shares. `arch` is a string such as "sm_90" or "compute_90", and defaults to the architecture of
    the current device.
    """

    name: str | None = "default_program"
    """The source file name in diagnostics. Quoted includes are searched for in its directory."""
    arch: str | None = None
    relocatable_device_code: bool | None = _declare_option(format_boolean)
    """Generate relocatable code, whose external symbols a Linker resolves."""
    extensible_whole_program: bool | None = _declare_option(format_switch)
    debug: bool | None = _declare_option(format_switch, "--device-debug")
    lineinfo: bool | None = _declare_option(format_switch, "--generate-line-info")
    device_code_optimize: bool | None = _declare_option(format_switch, "--dopt=on")
    ptxas_options: str | Sequence[str] | None = _declare_option(format_values)
    max_register_count: int | None = _declare_option(format_values, "--maxrregcount")
    ftz: bool | None = _declare_option(format_boolean)
    """Flush subnormal floats to zero."""
    prec_sqrt: bool | None = _declare_option(format_boolean)
    """Round float square roots as IEEE 754 does. False is faster."""
    prec_div: bool | None = _declare_option(format_boolean)
    """Round float divisions as IEEE 754 does. False is faster."""
    fma: bool | None = _declare_option(format_boolean, "--fmad")
    """Contract a multiplication and an addition into a fused multiply-add."""
    use_fast_math: bool | None = _declare_option(format_switch, "--use_fast_math")
    extra_device_vectorization: bool | None = _declare_option(format_switch)
    link_time_optimization: bool | None = _declare_option(format_switch, "--dlink-time-opt")
    gen_opt_lto: bool | None = _declare_option(format_switch)
    """Run the optimizer before generating LTO IR."""
    define_macro: Macro | Sequence[Macro] | None = _declare_option(format_macros)
    """One of "NAME", "NAME=VALUE", a tuple (NAME, VALUE), or a list of those."""
    undefine_macro: str | Sequence[str] | None = _declare_option(format_values)
    include_path: Path | Sequence[Path] | None = _declare_option(format_paths)
    use_bundled_headers: bool | None = _declare_option(_format_bundled_headers)
    """Use the CUDA Toolkit headers that are bundled with NVRTC 13.3 and later."""
    pre_include: Path | Sequence[Path] | None = _declare_option(format_paths)
    """Headers to include before the source."""
    no_source_include: bool | None = _declare_option(format_switch)
    """Do not search the source's directory for quoted includes."""
    std: str | None = _declare_option(format_values)
    """The C++ standard, such as "c++20"."""
    builtin_move_forward: bool | None = _declare_option(format_boolean)
    builtin_initializer_list: bool | None = _declare_option(format_boolean)
    disable_warnings: bool | None = _declare_option(format_switch)
    restrict: bool | None = _declare_option(format_switch)
    """Treat every pointer parameter of a kernel as `__restrict__`."""
    device_as_default_execution_space: bool | None = _declare_option(format_switch)
    device_int128: bool | None = _declare_option(format_switch)
    optimization_info: str | None = _declare_option(format_values)
    no_display_error_number: bool | None = _declare_option(format_switch)
    diag_error: int | Sequence[int] | None = _declare_option(format_values)
    """The diagnostic numbers to treat as errors. `diag_suppress` and `diag_warn` have the same format."""
    diag_suppress: int | Sequence[int] | None = _declare_option(format_values)
    diag_warn: int | Sequence[int] | None = _declare_option(format_values)
    brief_diagnostics: bool | None = _declare_option(format_boolean)
    time: Path | None = _declare_option(format_paths)
    """A CSV file to which the duration of each compilation phase is appended."""
    split_compile: int | None = _declare_option(format_thread_count)
    """The maximum number of optimizer threads. 0 means one per processor."""
    fdevice_syntax_only: bool | None = _declare_option(format_switch)
    minimal: bool | None = _declare_option(format_switch)
    """Omit textures, surfaces and other built-ins to reduce compile time."""
    no_cache: bool | None = _declare_option(format_switch)
    """Disable both the compile cache and the driver's cache."""
    fdevice_time_trace: Path | None = _declare_option(format_paths)
    device_float128: bool | None = _declare_option(format_switch)
    frandom_seed: str | None = _declare_option(format_values)
    ofast_compile: str | None = _declare_option(format_values, "--Ofast-compile")
    """The level of optimization to trade for compile time: "0", "min", "mid" or "max"."""
    pch: bool | None = _declare_option(format_switch)
    """Create and use precompiled headers automatically."""
    create_pch: Path | None = _declare_option(format_paths)
    use_pch: Path | None = _declare_option(format_paths)
    pch_dir: Path | None = _declare_option(format_paths)
    pch_verbose: bool | None = _declare_option(format_boolean)
    pch_messages: bool | None = _declare_option(format_boolean)
    instantiate_templates_in_pch: bool | None = _declare_option(format_boolean)
    extra_sources: Sequence[tuple[str, str | bytes | bytearray]] | None = None
    """Additional NVVM IR modules to compile with the source, as (name, code) pairs."""
    use_libdevice: bool | None = None
    """Link NVVM IR with libdevice, the CUDA Toolkit's math library."""
    numba_debug: bool | None = _declare_option(format_switch)

    def __post_init__(self) -> None:
        if self.name is None:
            self.name = "default_program"
        if self.arch is None:
            self.arch = _get_current_arch()
        _check_name(self.name)
        if self.extra_sources is None:
            return
        if not isinstance(self.extra_sources, Sequence):
            raise TypeError(f"extra_sources must be a list of (name, source), not {type(self.extra_sources).__name__}")
        for index, entry in enumerate(self.extra_sources):
            match entry:
                case (str(name), str() | bytes() | bytearray() as source):
                    if not source:
                        raise ValueError(f"The source of {name!r}, at index {index} of extra_sources, is empty.")
                case _:
                    raise TypeError(
                        f"extra_sources[{index}] must be a 2-tuple of a name and str or bytes: {entry!r:.80}"
                    )

    def as_bytes(self, backend: str, target_type: str | None = None) -> list[bytes]:
        """Return the flags for `backend`, "nvrtc" or "nvvm", without the default include directories."""
        if backend == "nvrtc" or str(backend).lower() == "nvrtc":
            if self.extra_sources is not None:
                raise ValueError("extra_sources is not supported by the NVRTC backend: #include the sources instead.")
            return format_flags(self.__dict__, self.arch, NVRTC_FLAG_SPECS)
        if str(backend).lower() != "nvvm":
            raise ValueError(f'Unknown backend {backend!r}: it must be "nvrtc" or "nvvm".')
        for name, value in vars(self).items():
            if value is not None and name in NVVM_UNSUPPORTED_OPTIONS and NVRTC_FLAG_SPECS[name][1](name, value):
                raise CUDAError(f"The option {name} is not supported by the NVVM backend. Remove it.")
        flags = format_flags(self.__dict__, str(self.arch).replace("sm_", "compute_"), NVVM_FLAG_SPECS)
        return flags + [b"-gen-lto"] * (str(target_type).lower() == "ltoir")


@_use_sparse_init
@dataclass
class LinkerOptions:
    """nvJitLink options under Python names. None selects the linker's default.

    `arch` is a string such as "sm_90". It defaults to the architecture of the device that is current when the options
    are used.
    """

    name: str | None = "<default linker>"
    arch: str | None = None
    max_register_count: int | None = _declare_option(format_values, "-maxrregcount")
    time: bool | None = _declare_option(format_switch)
    """Write the duration of each link phase to the info log."""
    verbose: bool | None = _declare_option(format_switch)
    link_time_optimization: bool | None = _declare_option(format_switch, "-lto")
    ptx: bool | None = _declare_option(format_switch)
    """Generate PTX instead of a cubin from link-time optimization."""
    optimization_level: int | None = _declare_option(format_level, "-O")
    debug: bool | None = _declare_option(format_switch, "-g")
    lineinfo: bool | None = _declare_option(format_switch)
    ftz: bool | None = _declare_option(format_bit)
    prec_div: bool | None = _declare_option(format_bit)
    prec_sqrt: bool | None = _declare_option(format_bit)
    fma: bool | None = _declare_option(format_bit)
    kernels_used: str | Sequence[str] | None = _declare_option(format_values)
    """The kernels to preserve; others may be removed. `variables_used` does the same for variables."""
    variables_used: str | Sequence[str] | None = _declare_option(format_values)
    optimize_unused_variables: bool | None = _declare_option(format_switch)
    ptxas_options: str | Sequence[str] | None = _declare_option(format_values, "-Xptxas")
    split_compile: int | None = _declare_option(format_thread_count)
    split_compile_extended: int | None = _declare_option(format_thread_count)
    no_cache: bool | None = _declare_option(format_switch)
    numba_debug: bool | None = None
    incremental: bool | None = _declare_option(format_switch, "-r")
    """Allow undefined symbols, for a later link to resolve. Requires nvJitLink 13.2."""

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.numba_debug is not None:
            warnings.warn("numba_debug has no effect on a Linker. Set it in ProgramOptions.", DeprecationWarning, 3)

    def as_bytes(self, backend: str = "nvjitlink") -> list[bytes]:
        """Return the flags for `backend`, which must be "nvjitlink"."""
        if backend.lower() != "nvjitlink":
            raise ValueError(f"as_bytes() only supports the 'nvjitlink' backend, not {backend!r}")
        return format_flags(self.__dict__, self.arch or _get_current_arch(), NVJITLINK_FLAG_SPECS)

    def _resolve_defaults(self) -> "LinkerOptions":
        """Return a copy in which `arch` is resolved."""
        resolved = object.__new__(type(self))
        resolved.__dict__ = self.__dict__ | {"arch": self.arch or _get_current_arch(), "numba_debug": None}
        return resolved


def _build_flag_specs(cls: type, prefix: str) -> dict[str, tuple[int, Formatter, str]]:
    return {
        option.name: (
            index,
            option.metadata["formatter"],
            option.metadata["flag"] or prefix + option.name.replace("_", "-"),
        )
        for index, option in enumerate(fields(cls))
        if option.metadata
    }


NVRTC_FLAG_SPECS = _build_flag_specs(ProgramOptions, "--")
NVJITLINK_FLAG_SPECS = _build_flag_specs(LinkerOptions, "-")
NVVM_FLAG_SPECS: dict[str, tuple[int, Formatter, str]] = {
    name: (NVRTC_FLAG_SPECS[name][0], formatter, flag)
    for name, (formatter, flag) in {
        "debug": (format_switch, "-g"),
        "numba_debug": (format_switch, "-numba-debug"),
        "device_code_optimize": (format_opt_level, "-opt"),
        **{name: NVJITLINK_FLAG_SPECS[name][1:] for name in ("ftz", "prec_sqrt", "prec_div", "fma")},
    }.items()
}
NVVM_UNSUPPORTED_OPTIONS = NVRTC_FLAG_SPECS.keys() - NVVM_FLAG_SPECS.keys() - {"link_time_optimization"}

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The cache API that cuda.core.utils exports."""

from collections.abc import Sequence

from cuda.core._base.errors import convert_options
from cuda.core._program.backends.compiler import get_program_name
from cuda.core._program.cache.cached_compile import compute_cache_key
from cuda.core._program.cache.stores import FileStreamProgramCache, InMemoryProgramCache, ProgramCacheResource
from cuda.core._program.options import SIDE_EFFECT_OPTIONS, ProgramOptions
from cuda.core._program.program import CODE_TYPES, get_compiler_class, normalize_expressions

__all__ = ["FileStreamProgramCache", "InMemoryProgramCache", "ProgramCacheResource", "make_program_cache_key"]


def make_program_cache_key(
    *,
    code: str | bytes,
    code_type: str,
    options: ProgramOptions,
    target_type: str,
    name_expressions: Sequence[str | bytes | bytearray] = (),
    extra_digest: bytes | None = None,
) -> bytes:
    """Return a 32-byte key that identifies a compilation and its compiler, for callers that fill a cache directly.

    The key does not cover the files that the compiler reads, so `extra_digest` must identify their contents.
    Program.compile(cache=...) tracks those files itself.
    """
    if extra_digest is not None and not isinstance(extra_digest, bytes | bytearray | memoryview | str):
        raise TypeError(f"extra_digest must be bytes or None, not {type(extra_digest).__name__}")
    code_type, options = str(code_type).lower(), convert_options(ProgramOptions, options)
    if code_type not in CODE_TYPES:
        raise ValueError(f"Unsupported code_type={code_type!r}: it must be one of {', '.join(CODE_TYPES)}.")
    file_options = {"c++": ("include_path", "pre_include", "pch", "use_pch", "pch_dir"), "nvvm": ("use_libdevice",)}
    if extra_digest is None and (
        option_names := [name for name in file_options.get(code_type, ()) if getattr(options, name)]
    ):
        raise ValueError(
            f"The key cannot cover the files that are read because of {', '.join(option_names)}. "
            "Pass their digest as extra_digest, or use Program.compile(cache=...), which tracks them."
        )
    if code_type == "c++" and (
        option_names := [name for name in SIDE_EFFECT_OPTIONS if name != "pch" and getattr(options, name)]
    ):
        raise ValueError(
            f"{', '.join(option_names)} has a side effect, which a cache hit would skip. Remove the option."
        )
    compiler = get_compiler_class(code_type)(code, options)
    compiler.check_target(target := str(target_type).lower())
    if not compiler.is_cacheable:
        # `compiler.name` may be the path of a temporary file, which would make every key unique.
        compiler.name = get_program_name(options)
    return compute_cache_key(compiler, target, normalize_expressions(name_expressions), extra_digest)

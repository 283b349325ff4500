# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compilation through a cache.

Each compilation has two entries: the unmodified binary and its metadata. The metadata contains the lowered names, the
signatures, the log, the file dependencies and a checksum of both entries. An entry that cannot be validated is a cache
miss.

A process keeps validated metadata in memory, and reuses it while the cache returns the same binary.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import sys
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from cuda.core._base.environment import envvar_bool
from cuda.core._base.version_check import __version__
from cuda.core._launch.type_info import deserialize_type_infos, serialize_type_infos
from cuda.core._program import toolkit
from cuda.core._program.backends.compiler import Compiler, CompileResult
from cuda.core._program.cache.dependencies import Dependencies
from cuda.core._program.cache.stores import METADATA_PREFIX, FileStreamProgramCache, ProgramCacheResource

FORMAT_VERSION = 4
CACHE_ENV_VAR = "CUDA_PYTHON_COMPILE_CACHE"
DEFAULT_MAX_SIZE = 1 << 30
MAX_VALIDATED_BYTES = 1 << 25
# These ptxas options read files that are not tracked as dependencies.
FILE_READING_OPTION = re.compile(rb"-(?:optf|options-file|apply-controls)")


class CacheEntry(NamedTuple):
    key: bytes
    result: CompileResult
    dependencies: Dependencies


class ValidatedEntryCache(dict[Hashable, CacheEntry]):
    """Validated entries by compile request. It is cleared when its total size exceeds MAX_VALIDATED_BYTES."""

    size = 0

    def insert(self, request: Hashable, entry: CacheEntry, size: int) -> None:
        self.size += size
        if self.size > MAX_VALIDATED_BYTES:
            self.clear()
            self.size = size
        if size <= MAX_VALIDATED_BYTES:
            self[request] = entry


validated_entries = ValidatedEntryCache()


def is_cache_enabled() -> bool:
    return envvar_bool(CACHE_ENV_VAR, default=True)


def get_default_cache() -> FileStreamProgramCache | None:
    """Return the user's compile cache, or None if it is disabled, cannot be created or is writable by other users."""
    directory = toolkit.get_cache_directory("compile-cache")
    # Without a home directory "~" is not expanded, and would be created in the working directory.
    if not is_cache_enabled() or not directory.is_absolute():
        return None
    try:
        cache = _open_store(directory)
        try:
            status = directory.stat()
        except FileNotFoundError:
            cache._create_directory()
            status = directory.stat()
    except OSError:
        return None
    return cache if status.st_uid == os.geteuid() and not status.st_mode & 0o022 else None


@functools.lru_cache(maxsize=1)
def _open_store(directory: Path) -> FileStreamProgramCache:
    return FileStreamProgramCache(directory, max_size_bytes=DEFAULT_MAX_SIZE)


@functools.cache
def _compute_compiler_digest(library: str) -> bytes:
    """Return a digest of the compiler build. Builds of one version differ in size, ELF headers and symbols."""
    with toolkit.get_library_path(library).open("rb") as file:
        build = os.fstat(file.fileno()).st_size, hashlib.sha256(file.read(1 << 16)).digest()
    # The simulator embeds PTX in each cubin, so its entries must be separate from those for a real device.
    simulated = os.environ.get("CUDA_PYTHON_SIMULATE", ""), "cuda.bindings._simulator" in sys.modules
    return hashlib.sha256(ascii((FORMAT_VERSION, __version__, library, build, simulated)).encode()).digest()


def compute_cache_key(
    compiler: Compiler, target: str, expressions: Sequence[str], extra_digest: bytes | None = None
) -> bytes:
    library, identity = compiler.get_identity()
    request = ascii((identity, compiler.name, target, sorted(expressions), extra_digest, len(compiler.source))).encode()
    return hashlib.sha256(
        b"\0".join([_compute_compiler_digest(library), request, *compiler.flags, compiler.source])
    ).digest()


def compile_cached(
    compiler: Compiler, target: str, expressions: Sequence[str], cache: ProgramCacheResource | None
) -> tuple[CompileResult, bool]:
    """Return the compile result, and whether it was a cache hit."""
    if cache is None or not compiler.is_cacheable:
        return compiler.run(target, expressions, False)[0], False
    request = compiler.source, compiler.name, target, compiler.get_identity(), *compiler.flags, *expressions
    key = None
    try:
        entry = validated_entries.get(request)
        if entry is not None and cache.get(entry.key) == entry.result.code and entry.dependencies.is_up_to_date():
            return entry.result, True
        if not FILE_READING_OPTION.search(b" ".join(compiler.flags)):
            key = compute_cache_key(compiler, target, expressions)
            if loaded := _load_entry(cache, key):
                entry, size = loaded
                validated_entries.insert(request, entry, size + len(compiler.source))
                return entry.result, True
    except OSError:
        pass
    result, dependencies = compiler.run(target, expressions, key is not None)
    if key is not None and dependencies is not None:
        symbols = {name: symbol.decode() for name, symbol in result.symbols.items()}
        metadata = json.dumps(
            [symbols, serialize_type_infos(result.type_infos), result.log, dependencies], separators=(",", ":")
        ).encode()
        with contextlib.suppress(OSError):
            cache[METADATA_PREFIX + key] = _compute_checksum(key, metadata, result.code) + metadata
            cache[key] = result.code
    return result, False


def _compute_checksum(key: bytes, metadata: bytes, code: bytes) -> bytes:
    return hashlib.sha256(b"\0".join([key, metadata, code])).digest()


def _load_entry(cache: ProgramCacheResource, key: bytes) -> tuple[CacheEntry, int] | None:
    """Return the valid entry for `key` and its approximate size in memory, or None."""
    if (code := cache.get(key)) is None or (record := cache.get(METADATA_PREFIX + key)) is None:
        return None
    if record[:32] != _compute_checksum(key, metadata := bytes(record[32:]), code):
        return None
    symbols, type_info_json, log, dependencies = json.loads(metadata)
    result = CompileResult(
        bytes(code),
        {name: symbol.encode() for name, symbol in symbols.items()},
        deserialize_type_infos(type_info_json),
        log,
    )
    entry = CacheEntry(key, result, Dependencies(*dependencies))
    return (entry, len(code) + 4 * len(metadata) + 2048) if entry.dependencies.is_up_to_date() else None

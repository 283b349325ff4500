# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The listing of NVRTC's front end, from which core learns which files a compilation read and searched for.

The listing is undocumented. These are all the assumptions about it and about NVRTC's include search, and
tests/program/test_listing.py verifies each one against the loaded NVRTC:

- `-Xcudafe=--list=PATH` writes one record per line. N is a source line, X is that line after macro expansion, line
  splicing and comment removal, S is a skipped line, and L enters a file (flag 1) or returns from it (flag 2).
- An L record has the path that was opened: a search directory joined with the header name, without normalization.
- A complete listing enters the pseudo-file __nv_name_map.
- A header with an include guard or `#pragma once` is skipped, with no L record, if its inode was already included.
- A header is searched for only in the include path and, if its name is quoted, in the including file's directory.

A listing that contradicts them is rejected, and the result of that compilation is not cached.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from cuda.core._program.cache.line_search import find_matching_lines

# ruff: noqa: PTH110, PTH120  # Path normalizes paths, which changes the meaning of ".." after a symbolic link.

T = TypeVar("T")
LISTING_OPTION = "-Xcudafe"
# Every line that the patterns below can match contains one of these substrings.
KEYWORDS = (b"\nL ", b"include", b"INCLUDE", b"embed", b"DATE__", b"TIME")
INCLUDE_RECORD = re.compile(r'\n(?:L \d+ "(.*)" ([12])(?=\n)|[NX][^\n#]*+#(?:[ \t]|/\*.*?\*/)*+include(.*))')
HEADER_NAME = re.compile(r'"([^"\n]+)"|<([^>\n]+)>')
HAS_INCLUDE = re.compile(r"(?:has_include|HAS_INCLUDE)(?:_next)?(?!\w)[ \t]*(\([ \t]*)?")
# Contexts in which __has_include searches for no file: a test that it is defined, a comment, and CCCL's wrapper macro.
NO_LOOKUP = re.compile(r"(?:defined[ (]*|ifn?def\s+|//.*|define\s+(?:\w*HAS_INCLUDE\(.*)?)\w*$")
UNTRACKABLE_MACROS = ("__DATE__", "__TIME__", "__TIMESTAMP__", "__has_embed")
EMBED = re.compile(r"#[ \t]*embed\b")
END_MARKER = '"__nv_name_map" 1\n'
PSEUDO_FILES = {"__nv_nvrtc_builtin_header.h", "__nv_name_map"}


class HeaderSearch(NamedTuple):
    """Each of `names` may have been searched for in each of `directories`.

    The value for a name is True if one of its searches opened no file, so that the listing does not show its result.
    """

    directories: list[str]
    names: dict[str, bool]


class FileAccesses(NamedTuple):
    read_paths: set[str]
    searches: list[HeaderSearch]


def compile_with_listing(compile_program: Callable[[list[bytes]], T], flags: list[bytes]) -> tuple[T, bytes]:
    """Return the result of `compile_program` and the listing, which is empty if /proc is not mounted."""
    from cuda.core._base.memfd import create_memfd

    with os.fdopen(create_memfd("listing"), "rb") as file:
        path = f"/proc/self/fd/{file.fileno()}"
        listing_flags = [f"{LISTING_OPTION}=--list={path}".encode()] if os.path.exists(path) else []
        return compile_program(flags + listing_flags), file.read()


def get_include_directories(flags: list[bytes]) -> list[str]:
    bundled_directories = _get_flag_values(flags, b"--use-bundled-headers=")
    return [
        *_get_flag_values(flags, b"--include-path="),
        *(directory + suffix for directory in bundled_directories for suffix in ("", "/cccl")),
    ]


def _get_flag_values(flags: list[bytes], prefix: bytes) -> list[str]:
    return [os.fsdecode(flag.removeprefix(prefix)) for flag in flags if flag.startswith(prefix)]


def parse_listing(listing: bytes, program_name: str, flags: list[bytes]) -> FileAccesses | None:
    """Return None if the listing is incomplete, or if the compilation has an input that it does not show."""
    records = os.fsdecode(find_matching_lines(listing, KEYWORDS))
    text = "\n".join([records, *map(os.fsdecode, flags)])
    if END_MARKER not in records or any(macro in text for macro in UNTRACKABLE_MACROS) or EMBED.search(text):
        return None

    # The key is the directory that is searched before the include path, or None for a name in angle brackets.
    names_by_directory: defaultdict[str | None, dict[str, bool]] = defaultdict(dict)
    stack, read_paths = [program_name], set[str]()
    matches = INCLUDE_RECORD.findall(records)
    for index, (path, transition, directive) in enumerate(matches):
        if transition == "1":
            stack.append(path)
            read_paths.add(path)
        elif transition:
            stack = stack[:-1] or stack
        for quoted, bracketed in HEADER_NAME.findall(directive):
            name, names = quoted or bracketed, names_by_directory[os.path.dirname(stack[-1]) if quoted else None]
            next_path, next_transition, _ = matches[min(index + 1, len(matches) - 1)]
            names[name] = names.get(name) or not (next_transition == "1" and next_path.endswith(name))
    if len(stack) != 1:
        return None
    read_paths -= PSEUDO_FILES

    for name in _get_flag_values(flags, b"--pre-include="):
        names_by_directory[""][name] = names_by_directory[os.path.dirname(program_name)][name] = True
    # __has_include may be in a macro definition, so it can be expanded in any file.
    source_directories = {*map(os.path.dirname, (program_name, *read_paths))}
    for match in HAS_INCLUDE.finditer(text):
        if match[1] and (operand := HEADER_NAME.match(text, match.end())):
            for directory in source_directories if operand[1] else [None]:
                names_by_directory[directory][operand[1] or operand[2]] = True
        elif not NO_LOOKUP.search(text[max(match.start() - 200, 0) : match.start()].rpartition("\n")[2]):
            return None

    all_names: dict[str, bool] = {}
    for names in names_by_directory.values():
        all_names |= {name: is_unlisted or all_names.get(name, False) for name, is_unlisted in names.items()}
    searches = [HeaderSearch([key], names) for key, names in names_by_directory.items() if key is not None]
    return FileAccesses(read_paths, [*searches, HeaderSearch(get_include_directories(flags), all_names)])

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The state of the files on which a compilation depends, and detection of changes to it."""

import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# ruff: noqa: PTH116, PTH123, PTH208  # Path is slower than the system call, and normalizes paths.


class Dependencies(NamedTuple):
    """The result of every include search of a compilation. It is stored as a JSON array, in field order.

    `files` has the path, stat signature and digest of each regular file that a search can find, whether or not the
    compiler opened it. `file_types` has the S_IFMT type of other searched paths, or 0 for a missing one.

    A directory in which many names were searched is listed instead, so that the size of this record is not the product
    of the header count and the directory count. `directory_entries` has the `searched_names` that it contains.
    """

    files: list[tuple[str, list[int], str | None]]
    file_types: dict[str, int]
    searched_names: Sequence[str] = ()
    directory_entries: Sequence[tuple[str, list[str]]] = ()

    def is_up_to_date(self) -> bool:
        if not (self.files or self.file_types or self.directory_entries):
            return True
        try:
            for path, signature, _ in self.files:
                if get_stat_signature(os.stat(path)) != signature:
                    if not self._are_contents_unchanged():
                        return False
                    break
            names = {*self.searched_names}
            for directory, entries in self.directory_entries:
                if names & list_entries(directory) != {*entries}:
                    return False
            return [*map(get_file_type, self.file_types)] == [*self.file_types.values()]
        except OSError:
            return False

    def _are_contents_unchanged(self) -> bool:
        stored = [signature for _, signature, _ in self.files]
        current = [get_stat_signature(os.stat(path)) for path, _, _ in self.files]
        # Equal digests are not sufficient: `#pragma once` skips a link to an included file, but not a copy of it.
        return _find_first_aliases(current) == _find_first_aliases(stored) and all(
            signature == stored_signature or compute_digest(path) == digest
            for (path, stored_signature, digest), signature in zip(self.files, current, strict=True)
        )


def _find_first_aliases(signatures: Iterable[list[int]]) -> list[int]:
    """Return, for each stat signature, the index of the first one with the same inode."""
    indexes: dict[tuple[int, ...], int] = {}
    return [indexes.setdefault((*signature[-2:],), index) for index, signature in enumerate(signatures)]


def get_file_type(path: str) -> int:
    return stat.S_IFMT(os.stat(path).st_mode) if os.access(path, os.F_OK) else 0


def get_stat_signature(status: os.stat_result) -> list[int]:
    """Return a signature that changes with the file's contents. Unlike mtime, ctime cannot be restored."""
    return [status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_dev]


def compute_digest(path: str) -> str | None:
    """Return None if `path` is not a regular file. Opening a FIFO would block."""
    if get_file_type(path) != stat.S_IFREG:
        return None
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


def list_entries(directory: str) -> set[str]:
    """Return the names in `directory` in lower case, because its file system may be case-insensitive."""
    return {".", "..", *map(str.lower, os.listdir(directory))}

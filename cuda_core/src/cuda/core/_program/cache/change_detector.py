# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Detects whether a path has resolved to the same unmodified file since a point in time."""

import os
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from cuda.core._base.memfd import create_memfd

# ruff: noqa: PTH115, PTH116, PTH118  # Path normalizes paths, which changes the meaning of ".." after a symbolic link.

NS_PER_SECOND = 10**9
# Twice the longest timer tick of Linux.
CLOCK_TIMEOUT_NS = 20_000_000


class ChangeDetector:
    """Detects the changes since its construction, from ctime, which a write, a link and a rename all update.

    The ctime of a directory also changes when an entry is added to it. If both a directory and its parent have changed,
    the directory may have been replaced. That is common for /tmp or a home directory, so the constructor records the
    inodes of the ancestors of `directories`, and any other such directory counts as replaced.
    """

    def __init__(self, directories: Iterable[str]) -> None:
        self._start_time_ns = _wait_for_next_timestamp()
        self._working_directory = os.stat(".")
        ancestors = {ancestor for directory in directories for ancestor in Path(os.path.realpath(directory)).parents}
        self._ancestors = {str(path): path.stat() for path in ancestors if os.access(path, os.F_OK)}
        self._results = {"/": True}

    def is_unchanged(self, path: str) -> bool:
        """Return whether `path`, and each link and directory that resolving it traverses, is unchanged.

        A missing path is unchanged if its directory is unmodified. Results are memoized, so call this method only
        after reading the files.
        """
        if path not in self._results:
            # A cycle of symbolic links finds this value.
            self._results[path] = False
            self._results[path] = self._check_path(path)
        return self._results[path]

    def _check_path(self, path: str) -> bool:
        if not path.strip("/"):
            return bool(path) or os.path.samestat(os.stat("."), self._working_directory)
        parent, name = os.path.split(path)
        if not self.is_unchanged(parent):
            return False
        if name in ("", "."):
            return True
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return not self._is_directory_modified(parent)
        if stat.S_ISLNK(status.st_mode):
            return not self._is_modified(status) and self.is_unchanged(os.path.join(parent, os.readlink(path)))
        if not self._is_modified(status):
            return True
        if not stat.S_ISDIR(status.st_mode):
            return False
        if not self._is_directory_modified(parent):
            return True
        previous = self._ancestors.get(os.path.realpath(path))
        # Renaming a directory updates only its ctime. Changing its entries updates mtime too.
        return previous is not None and os.path.samestat(status, previous) and status.st_ctime_ns == status.st_mtime_ns

    def _is_directory_modified(self, directory: str) -> bool:
        return os.access(directory or ".", os.F_OK) and self._is_modified(os.stat(directory or "."))

    def _is_modified(self, status: os.stat_result) -> bool:
        # Some file systems have a timestamp resolution of one or two seconds.
        tolerance_ns = 0 if status.st_ctime_ns % NS_PER_SECOND else 2 * NS_PER_SECOND
        return status.st_ctime_ns + tolerance_ns > self._start_time_ns


def _wait_for_next_timestamp() -> int:
    """Return a time that is later than the ctime of every past change, and earlier than that of every future change.

    File timestamps lag the system clock by up to a timer tick, so this waits until a new one has passed that time.
    Since Linux 6.13, the first update after a stat() call has passed it.
    """
    start_time_ns = time.time_ns()
    with os.fdopen(create_memfd("clock"), "rb") as file:
        while os.fstat(file.fileno()).st_ctime_ns <= start_time_ns > time.time_ns() - CLOCK_TIMEOUT_NS:
            os.sched_yield()
            os.utime(file.fileno())
    return start_time_ns

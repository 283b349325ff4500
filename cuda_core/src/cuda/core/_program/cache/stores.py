# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Key-value stores for compiled code, in memory and on disk."""

import contextlib
import fcntl
import hashlib
import io
import os
import re
import threading
import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Self

from cuda.core._program.object_code import ObjectCode
from cuda.core._program.toolkit import get_cache_directory

Key = bytes | str
Value = bytes | bytearray | memoryview | ObjectCode
# The key prefix of the metadata entry that Program.compile() stores with each binary. len() excludes those entries. The
# prefix and the ".notes" file suffix are part of the stored format.
METADATA_PREFIX = b"cuda.core notes:"
INITIAL_READ_SIZE = 1 << 16
# In seconds. A writer that holds the lock for longer than the timeout is assumed to be stopped.
LOCK_TIMEOUT, LOCK_POLL_INTERVAL = 0.2, 0.0005
ENTRY_FILE_NAME = re.compile(r"[0-9a-f]{64}(\.notes)?(\.\w+\.partial)?")


class ProgramCacheResource(ABC):
    """A mapping from keys to binaries, for Program.compile(cache=...). A str key is equivalent to its UTF-8 bytes.

    The `in` operator is not supported, because another process may evict an entry before it is read. Use get().
    """

    @abstractmethod
    def __getitem__(self, key: Key) -> bytes:
        """Return the value for `key`, or raise KeyError."""

    @abstractmethod
    def __setitem__(self, key: Key, value: Value) -> None:
        """Store `value`, which is a bytes-like object or an ObjectCode, as bytes."""

    @abstractmethod
    def __delitem__(self, key: Key) -> None:
        """Remove the entry, or raise KeyError."""

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of entries."""

    @abstractmethod
    def clear(self) -> None:
        """Remove every entry."""

    def get(self, key: Key, default: bytes | None = None) -> bytes | None:
        """Return the value for `key`, or `default` if there is none."""
        try:
            return self[key]
        except KeyError:
            return default

    def update(self, items: Mapping[Key, Value] | Iterable[tuple[Key, Value]], /) -> None:
        """Store each key-value pair in `items`."""
        for key, value in items.items() if isinstance(items, Mapping) else items:
            self[key] = value

    def close(self) -> None:  # noqa: B027
        """Release the resources of the cache. Its entries are not removed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_value: object, traceback: object) -> None:
        self.close()


def _encode_key(key: Key) -> bytes:
    if not isinstance(key, str | bytes | bytearray):
        raise TypeError(f"cache keys must be bytes or str, got {type(key).__name__}")
    return key.encode() if isinstance(key, str) else bytes(key)


def _encode_value(value: Value) -> bytes:
    if not isinstance(value, Value):
        raise TypeError(f"cache values must be bytes-like or ObjectCode, got {type(value).__name__}")
    return value._read_bytes() if isinstance(value, ObjectCode) else bytes(value)


def _validate_max_size(max_size_bytes: int | None) -> float:
    if max_size_bytes is not None and max_size_bytes <= 0:
        raise ValueError(f"max_size_bytes must be positive or None, not {max_size_bytes}")
    return max_size_bytes or float("inf")


class InMemoryProgramCache(ProgramCacheResource):
    """A thread-safe in-memory cache. Least recently used entries are evicted to stay within `max_size_bytes`."""

    def __init__(self, *, max_size_bytes: int | None = None) -> None:
        self._max_size, self._size, self._lock = _validate_max_size(max_size_bytes), 0, threading.RLock()
        self._entries: OrderedDict[bytes, bytes] = OrderedDict()

    def __getitem__(self, key: Key) -> bytes:
        key_bytes = key if type(key) is bytes else _encode_key(key)
        with self._lock:
            try:
                self._entries.move_to_end(key_bytes)
            except KeyError:
                raise KeyError(key) from None
            return self._entries[key_bytes]

    def __setitem__(self, key: Key, value: Value) -> None:
        key, data = _encode_key(key), _encode_value(value)
        with self._lock:
            self._size -= len(self._entries.pop(key, b""))
            if len(data) <= self._max_size:
                self._entries[key] = data
                self._size += len(data)
            while self._size > self._max_size:
                self._size -= len(self._entries.popitem(last=False)[1])

    def __delitem__(self, key: Key) -> None:
        with self._lock:
            self._size -= len(self[key])
            del self._entries[_encode_key(key)]

    def __len__(self) -> int:
        with self._lock:
            return sum(not key.startswith(METADATA_PREFIX) for key in self._entries)

    def clear(self) -> None:
        """Remove every entry."""
        with self._lock:
            self._entries.clear()
            self._size = 0

    def __repr__(self) -> str:
        return f"<InMemoryProgramCache of {self._size} bytes>"


class FileStreamProgramCache(ProgramCacheResource):
    """A directory that processes can share. Least recently used entries are evicted to stay within `max_size_bytes`.

    Each entry is a file that is written atomically and is readable only by its owner.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, max_size_bytes: int | None = None) -> None:
        self._max_size = _validate_max_size(max_size_bytes)
        self._directory = Path(get_cache_directory("program-cache") if path is None else path).absolute() / "v1"
        self._prefix = f"{self._directory}/"
        self._create_directory()

    def _create_directory(self) -> None:
        if not self._directory.is_dir():
            self._directory.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._directory.mkdir(0o700, exist_ok=True)

    def _get_entry_path(self, key: Key) -> str:
        key = key if type(key) is bytes else _encode_key(key)
        return f"{self._prefix}{hashlib.sha256(key).hexdigest()}{'.notes' * key.startswith(METADATA_PREFIX)}"

    def __getitem__(self, key: Key) -> bytes:
        try:
            descriptor = os.open(self._get_entry_path(key), os.O_RDONLY)
        except FileNotFoundError:
            raise KeyError(key) from None
        try:
            _update_mtime(descriptor)
            data = os.read(descriptor, INITIAL_READ_SIZE)
            return data if len(data) < INITIAL_READ_SIZE else data + io.FileIO(descriptor, closefd=False).readall()
        finally:
            os.close(descriptor)

    def __setitem__(self, key: Key, value: Value) -> None:
        path, data = self._get_entry_path(key), _encode_value(value)
        if len(data) > self._max_size:
            Path(path).unlink(missing_ok=True)
            return
        with self._lock_size_file() as lock_descriptor:
            self._reserve_capacity(lock_descriptor, path, len(data))
            while not _try_write_entry(path, data):
                self._create_directory()

    def __delitem__(self, key: Key) -> None:
        try:
            Path(self._get_entry_path(key)).unlink()
        except FileNotFoundError:
            raise KeyError(key) from None

    def __len__(self) -> int:
        return sum("." not in file.name for file in self._list_files())

    def clear(self) -> None:
        """Remove every entry."""
        with self._lock_size_file():
            for file in self._list_files():
                file.unlink(missing_ok=True)

    def __repr__(self) -> str:
        return f"<FileStreamProgramCache in {self._directory.parent}>"

    def _list_files(self) -> list[Path]:
        return [file for file in self._directory.glob("*") if ENTRY_FILE_NAME.fullmatch(file.name)]

    @contextlib.contextmanager
    def _lock_size_file(self) -> Iterator[int]:
        """Hold the writer lock and yield the descriptor of the lock file.

        The file contains an upper bound on the total size of the entries, so that most writes need no directory scan.
        Nothing else depends on the lock, so a writer that has waited for LOCK_TIMEOUT breaks it by deleting the file.
        """
        path = Path(f"{self._prefix}total")
        while (descriptor := self._try_lock_size_file(path)) is None:
            pass
        try:
            yield descriptor
        finally:
            try:
                if not _is_same_file(descriptor, path):
                    # The lock was broken, so the total in the new file may omit this write.
                    path.unlink(missing_ok=True)
            finally:
                # Unlock explicitly: close() does not release the lock if a forked child has inherited the descriptor.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)

    def _try_lock_size_file(self, path: Path) -> int | None:
        """Return the locked descriptor of `path`, or None if `path` was deleted and the caller must retry."""
        self._create_directory()
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            deadline = time.monotonic() + LOCK_TIMEOUT
            while not _try_lock(descriptor):
                if not _is_same_file(descriptor, path):
                    return None
                if time.monotonic() > deadline:
                    path.unlink(missing_ok=True)
                    return None
                time.sleep(LOCK_POLL_INTERVAL)
            cleanup.pop_all()
            return descriptor

    def _reserve_capacity(self, descriptor: int, path: str, size: int) -> None:
        text = os.pread(descriptor, 20, 0)
        total_size = int(text) if text.isdigit() else None
        if total_size is None or total_size + size > self._max_size:
            total_size = self._evict(self._max_size - size, Path(path))
        # Update the total before the entry is written, so that it remains an upper bound if the process is killed.
        os.pwrite(descriptor, b"%020d" % (total_size + size), 0)

    def _evict(self, capacity: float, replaced_file: Path) -> int:
        """Evict entries until they fit in `capacity`, and return their total size. `replaced_file` is not counted."""
        entries = []
        for file in self._list_files():
            with contextlib.suppress(FileNotFoundError):
                if file.suffix == ".partial":
                    _remove_if_abandoned(file)
                elif file != replaced_file:
                    entries.append(((status := file.stat()).st_mtime_ns, status.st_size, file))
        total_size = sum(size for _, size, _ in entries)
        if len(entries) > 100:
            # Evict an extra 10% from a large cache to reduce the number of directory scans.
            capacity *= 0.9
        for _, size, file in sorted(entries):
            if total_size <= capacity:
                break
            file.unlink(missing_ok=True)
            total_size -= size
        return total_size


def _try_write_entry(path: str, data: bytes) -> bool:
    """Write `path` atomically. Return False if another process deleted the temporary file or its directory."""
    temporary_path = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        with os.fdopen(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            # The lock tells _remove_if_abandoned() that this process is alive.
            _try_lock(file.fileno())
            file.write(data)
            file.flush()
            _update_mtime(file.fileno())
            os.replace(temporary_path, path)  # noqa: PTH105  # constructing a Path is slower than the call
    except FileNotFoundError:
        return False
    except BaseException:
        Path(temporary_path).unlink(missing_ok=True)
        raise
    return True


def _remove_if_abandoned(temporary_file: Path) -> None:
    with temporary_file.open("r+b") as file:
        if _try_lock(file.fileno()):
            temporary_file.unlink()


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_same_file(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _update_mtime(descriptor: int) -> None:
    """Set the modification time explicitly, because the file system clock is too coarse for LRU ordering.

    Errors are ignored so that a read-only cache remains readable.
    """
    now = time.time_ns()
    try:  # noqa: SIM105  # suppress() would double the cost of the call
        os.utime(descriptor, ns=(now, now))
    except OSError:
        pass

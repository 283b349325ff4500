# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""IPC handles and buffer descriptors, and their pickle format.

Pickles refer to `restore`, `receive_handle` and the descriptor classes by module and name.
"""

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from multiprocessing import reduction, resource_sharer
from typing import Any, NoReturn
from uuid import UUID

from cuda.core.typing import VirtualMemoryHandleType

PICKLE_FORMAT_VERSION = 1
OPAQUE_HANDLE_SIZE = 64  # The size in bytes of CUmemPoolPtrExportData and of CUmemFabricHandle.


def restore(version: int, constructor: Any, *arguments: object) -> Any:
    if version != PICKLE_FORMAT_VERSION:
        raise ValueError(
            f"this IPC object was pickled in format {version} by a newer cuda-core; expected format "
            f"{PICKLE_FORMAT_VERSION}"
        )
    return constructor(*arguments)


def reduce_with_version(constructor: object, *arguments: object) -> tuple[Any, ...]:
    """Return a `__reduce__` value that checks the format version and then calls `constructor(*arguments)`."""
    return restore, (PICKLE_FORMAT_VERSION, constructor, *arguments)


class IPCAllocationHandle:
    """Owns the file descriptor of a memory pool or a physical allocation. Only multiprocessing can serialize it."""

    _fd = -1

    def __init__(self, fd: int, uuid: UUID | None = None, is_host_pool: bool | None = None) -> None:
        self._fd, self._uuid, self._is_host_pool = fd, uuid, is_host_pool

    def close(self) -> None:
        fd, self._fd = self._fd, -1
        if fd >= 0:
            self._close(fd)

    __del__ = close
    _close = staticmethod(os.close)  # Module globals may already be cleared when __del__ runs at exit.

    @property
    def is_closed(self) -> bool:
        return self._fd < 0

    @property
    def handle(self) -> int:
        return self._fd

    @property
    def uuid(self) -> UUID | None:
        return self._uuid

    def __int__(self) -> int:
        if self.is_closed:
            raise ValueError("This IPCAllocationHandle has been closed.")
        return self._fd

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A file descriptor is valid only in its own process. Send the IPCAllocationHandle through multiprocessing."
        )

    def __repr__(self) -> str:
        return f"<IPCAllocationHandle {'closed' if self.is_closed else f'fd={self._fd}'}>"


def receive_handle(
    duplicate: resource_sharer.DupFd, uuid: UUID | None, is_host_pool: bool | None = None
) -> IPCAllocationHandle:
    return IPCAllocationHandle(duplicate.detach(), uuid, is_host_pool)


# resource_sharer.DupFd duplicates the file descriptor immediately. reduction.DupFd would require the handle to stay
# open until the child process has started.
reduction.register(
    IPCAllocationHandle,
    lambda handle: reduce_with_version(
        receive_handle, resource_sharer.DupFd(int(handle)), handle.uuid, handle._is_host_pool
    ),
)


@dataclass(frozen=True)
class IPCBufferDescriptor:
    """Identifies a Buffer of `size` bytes to Buffer.from_ipc_descriptor() in another process."""

    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_with_version(type(self), *vars(self).values())


@dataclass(frozen=True)
class PoolBufferDescriptor(IPCBufferDescriptor):
    """Identifies a pool allocation. The descriptor does not retain the memory; a Buffer imported from it does."""

    data: bytes = field(repr=False)
    export_id: tuple[int, int, str, int] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_opaque_handle_size(self.data)


def check_opaque_handle_size(data: bytes) -> None:
    if len(data) != OPAQUE_HANDLE_SIZE:
        raise ValueError(f"an opaque IPC handle must have {OPAQUE_HANDLE_SIZE} bytes, not {len(data)}")


@dataclass(frozen=True)
class VirtualMemoryDescriptor(IPCBufferDescriptor):
    """The `handles` and `sizes` of the physical allocations that back a buffer, in address order."""

    sizes: tuple[int, ...]
    handles: tuple[Any, ...] = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.handles) != len(self.sizes):
            raise ValueError(f"handles has {len(self.handles)} elements, but sizes has {len(self.sizes)}")
        if any(operator.index(size) <= 0 for size in self.sizes):
            raise ValueError(f"each size must be positive: {self.sizes}")
        if not 0 <= operator.index(self.size) <= sum(self.sizes):
            raise ValueError(f"size {self.size} is outside 0..{sum(self.sizes)}, the sum of the allocation sizes")


@dataclass(frozen=True)
class VirtualMemoryFdBufferDescriptor(VirtualMemoryDescriptor):
    """Owns the file descriptors of the physical allocations, which retain the memory."""

    handle_type = VirtualMemoryHandleType.POSIX_FD

    @classmethod
    def from_fds(
        cls, fds: Sequence[int], sizes: Sequence[int], *, size: int | None = None
    ) -> "VirtualMemoryFdBufferDescriptor":
        """Create a descriptor from duplicates of `fds`, for file descriptors received outside multiprocessing."""
        handles = tuple(IPCAllocationHandle(os.dup(int(fd))) for fd in fds)
        return cls(sum(sizes) if size is None else size, tuple(sizes), handles)

    @property
    def fds(self) -> tuple[int, ...]:
        return tuple(map(int, self.handles))


@dataclass(frozen=True)
class VirtualMemoryFabricBufferDescriptor(VirtualMemoryDescriptor):
    """Contains fabric handles as bytes. The descriptor does not retain the memory."""

    owner_uuid: str | None = None
    handle_type = VirtualMemoryHandleType.FABRIC

    def __post_init__(self) -> None:
        super().__post_init__()
        for handle in self.handles:
            check_opaque_handle_size(handle)

    @classmethod
    def from_handles(
        cls, handles: Sequence[bytes], sizes: Sequence[int], *, size: int | None = None, owner_uuid: str | None = None
    ) -> "VirtualMemoryFabricBufferDescriptor":
        handle_bytes = tuple(memoryview(handle).tobytes() for handle in handles)
        return cls(sum(sizes) if size is None else size, tuple(sizes), handle_bytes, owner_uuid)

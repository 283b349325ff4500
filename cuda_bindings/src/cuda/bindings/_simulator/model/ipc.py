# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Interprocess sharing. Both processes map one memfd, which the importer opens through /proc."""

import ctypes
import os
import struct
from pathlib import Path
from typing import Any

from cuda.bindings import driver

from .allocation import Allocation, HostMapping
from .device import Device
from .errors import DriverError, raise_unless
from .state import state
from .structs import struct_from_bytes, struct_to_bytes

# An IPC handle: format version, exporter process ID, file descriptor, inode, size, and flags of the exported object.
_IPC_HANDLE_LAYOUT = struct.Struct("<8sQQQQQ")
IPC_FORMAT_VERSION = b"cusim v1"
HANDLE_TYPE_FILE_DESCRIPTOR = 1


def write_ipc_handle(result: Any, host_mapping: HostMapping, flags: int) -> None:
    assert host_mapping.descriptor is not None
    ipc_handle = _IPC_HANDLE_LAYOUT.pack(
        IPC_FORMAT_VERSION,
        os.getpid(),
        host_mapping.descriptor,
        os.fstat(host_mapping.descriptor).st_ino,
        host_mapping.size,
        flags,
    )
    ctypes.memmove(result.getPtr(), ipc_handle.ljust(len(struct_to_bytes(result)), b"\0"), len(struct_to_bytes(result)))


def open_ipc_handle(ipc_handle: Any, *, same_process_status: str | None) -> tuple[HostMapping, int]:
    """Map the memory that `ipc_handle` refers to, and return it with the exported flags.

    If `same_process_status` is not None, raise that status for a handle that this process exported.
    """
    version, process_id, descriptor, inode, size, flags = _IPC_HANDLE_LAYOUT.unpack_from(struct_to_bytes(ipc_handle))
    raise_unless(version == IPC_FORMAT_VERSION, detail="the IPC handle was not exported by a simulated device")
    if same_process_status and process_id == os.getpid():
        raise DriverError(same_process_status, "an IPC handle cannot be opened in the process that exported it")
    path = Path(f"/proc/{process_id}/fd/{descriptor}")
    try:
        raise_unless(
            str(path.readlink()).startswith("/memfd:simulated CUDA") and path.stat().st_ino == inode,
            detail="the exporting process has freed the memory",
        )
        return HostMapping(size, descriptor=os.open(path, os.O_RDWR | os.O_CLOEXEC)), flags
    except OSError as error:
        raise DriverError(detail=f"the exporting process has freed the memory or exited: {error}") from None


def add_imported_allocation(host_mapping: HostMapping, origin: str, device: Device | None, **fields: Any) -> Allocation:
    start = state.address_space.reserve(host_mapping.size) if device else host_mapping.address
    return state.address_space.add(
        Allocation(start, host_mapping.size, "device" if device else "pinned", origin, host_mapping, device, **fields)
    )


def read_export_trailer(descriptor: int, struct_type: Any) -> tuple[Any, int]:
    """Return the `struct_type` trailer of an exported file, and its offset in the file."""
    try:
        size = driver.sizeof(struct_type) + len(IPC_FORMAT_VERSION)
        offset = os.fstat(descriptor).st_size - size
        data = os.pread(descriptor, size, offset)
    except (OSError, OverflowError) as error:
        raise DriverError(detail=f"file descriptor {descriptor} is not an exported handle: {error}") from None
    raise_unless(data.endswith(IPC_FORMAT_VERSION), detail=f"file descriptor {descriptor} is not an exported handle")
    return struct_from_bytes(struct_type, data.removesuffix(IPC_FORMAT_VERSION)), offset

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Counts the processes that have imported an object. The driver does not, and leaves a free before theirs undefined.

The exporter has an empty file, and each export is a range of it. An importer locks one byte of that range, and the
exporter frees only once it can lock the whole range. It never unlocks, which tells a later importer that the object is
gone. The locks belong to open file descriptions, so the kernel removes those of an importer that is killed.
"""

from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EAGAIN, errno
from libc.stdio cimport SEEK_SET
from libc.string cimport memset
from posix.fcntl cimport F_RDLCK, F_UNLCK, F_WRLCK, fcntl, flock
from posix.types cimport off_t
from posix.unistd cimport close

from cuda.core._runtime.process cimport Resource, can_release

import itertools
import os
import threading
import uuid
import weakref
from multiprocessing import reduction, resource_sharer
from typing import Any

from cuda.core._base.memfd import create_memfd

cdef extern from "<fcntl.h>":
    enum:
        F_OFD_SETLK

cdef enum:
    RANGE_SIZE = 1 << 20

# The exporter's process ID, the descriptor and the name of its file, and the start of the range.
IpcExportId = tuple[int, int, str, int]

# With no gaps between the ranges, the kernel merges the locks of revoked exports.
cdef object range_starts = itertools.count(0, RANGE_SIZE)
cdef object lock_offsets = itertools.count()
cdef object creation_lock = threading.RLock()
cdef object imported_files = weakref.WeakValueDictionary()
cdef LockFile export_file = None


cdef class LockFile:
    cdef int descriptor
    cdef str name
    cdef object __weakref__

    def __dealloc__(self):
        close(self.descriptor)

    cdef bint try_lock(self, short lock_type, off_t start, off_t length) except -1:
        """Returns False if another file description holds a conflicting lock."""
        cdef flock request
        memset(&request, 0, sizeof(request))
        request.l_type, request.l_whence, request.l_start, request.l_len = lock_type, SEEK_SET, start, length
        if fcntl(self.descriptor, F_OFD_SETLK, &request) == 0:
            return True
        if errno != EAGAIN:
            PyErr_SetFromErrno(OSError)
        return False


cdef LockFile create_lock_file(int descriptor, str name):
    cdef LockFile file = LockFile.__new__(LockFile)
    file.descriptor, file.name = descriptor, name
    return file


cdef LockFile reopen_lock_file(str name, object process_id, object descriptor):
    """Open a new file description. Returns None if that process has exited, or is another user's or container's."""
    path = f"/proc/{process_id}/fd/{descriptor:d}"
    try:
        if os.readlink(path) == f"/memfd:{name} (deleted)":
            return create_lock_file(os.open(path, os.O_RDONLY), name)
    except (FileNotFoundError, PermissionError, ProcessLookupError):
        pass
    return None


cdef class IpcExport:
    cdef readonly tuple export_id

    def __init__(self) -> None:
        global export_file
        with creation_lock:
            if export_file is None:
                name = f"cuda-core-{uuid.uuid4().hex}"
                export_file = create_lock_file(create_memfd(name), name)
        self.export_id = os.getpid(), export_file.descriptor, export_file.name, next(range_starts)

    def try_revoke(self) -> bool:
        """Returns whether the object has no importer. If so, it can no longer be imported."""
        return export_file.try_lock(F_WRLCK, self.export_id[3], RANGE_SIZE)


cdef class IpcImportLock(Resource):
    """Prevents try_revoke() from succeeding until unlock(), or until its last reference is dropped."""

    cdef LockFile file
    cdef off_t offset

    def __dealloc__(self):
        unlock_import(self)

    def unlock(self) -> None:
        """On free-threaded Python, deallocation can be postponed until the creating thread runs again."""
        unlock_import(self)


cdef int unlock_import(IpcImportLock lock) except -1:
    cdef LockFile file = lock.file
    lock.file = None
    if file is not None and can_release(lock):
        file.try_lock(F_UNLCK, lock.offset, 1)
    return 0


def lock_import(export_id: IpcExportId | None) -> IpcImportLock | None:
    """Returns None if the export has been revoked. If the exporter's file is inaccessible, the lock has no effect."""
    if export_id is None:
        return IpcImportLock()
    process_id, descriptor, name, start = export_id
    return lock_range(imported_files.get(name) or reopen_lock_file(name, int(process_id), descriptor), start)


cdef IpcImportLock lock_range(LockFile file, object start):
    cdef IpcImportLock lock = IpcImportLock()
    if file is not None:
        # A file description has one lock on a byte, so each import locks a different byte.
        lock.offset = start + next(lock_offsets) % RANGE_SIZE
        file = imported_files.setdefault(file.name, file)
        if not file.try_lock(F_RDLCK, lock.offset, 1):
            return None
        lock.file = file
    return lock


class InTransitImportLock:
    """Through multiprocessing, it locks the export from the time that it is sent. Plain pickle turns it into None."""

    def __init__(self, export_id: IpcExportId | None) -> None:
        self.export_id = export_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def send_import_lock(lock: InTransitImportLock) -> tuple[Any, ...]:
    cdef LockFile source = None, file = None
    if lock.export_id is not None:
        name, start = lock.export_id[2:]
        source = export_file if export_file is not None and export_file.name == name else imported_files.get(name)
    if source is None or (file := reopen_lock_file(name, "self", source.descriptor)) is None:
        return lock.__reduce__()
    file.try_lock(F_RDLCK, start, 1)
    return receive_import_lock, (resource_sharer.DupFd(file.descriptor), name, start)


def receive_import_lock(sent: resource_sharer.DupFd, name: str, start: int) -> IpcImportLock | None:
    cdef LockFile file = create_lock_file(sent.detach(), name)
    lock = lock_range(imported_files.get(name) or reopen_lock_file(name, "self", file.descriptor), start)
    # A process that the sender has forked since then shares the file description.
    file.try_lock(F_UNLCK, start, 1)
    return lock


reduction.register(InTransitImportLock, send_import_lock)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Anonymous files in memory."""

import ctypes
import os

MFD_CLOEXEC = 1


def create_memfd(name: str) -> int:
    """Return a new file descriptor. This calls libc because some Pythons, such as conda's, lack os.memfd_create."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(error_number := ctypes.get_errno(), os.strerror(error_number))
    return descriptor

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The DLPack helpers at the private path that NVIDIA's package has. nvshmem4py imports this module."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuda.core._memory.buffer import Buffer


class DLDeviceType(IntEnum):
    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLCUDAManaged = 13


def classify_dl_device(buf: "Buffer") -> tuple[int, int]:
    """Return the DLPack device type and device ID of `buf`."""
    return buf.__dlpack_device__()


def make_py_capsule(buf: "Buffer", versioned: bool) -> object:
    """Return a DLPack capsule of `buf`, for use in the legacy default stream."""
    return buf.__dlpack__(max_version=(1, 0) if versioned else None)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The NVML exceptions, re-exported from cuda.bindings.nvml."""

from cuda.bindings import nvml
from cuda.bindings.nvml import (
    AlreadyInitializedError,
    ArgumentVersionMismatchError,
    CorruptedInforomError,
    DeprecatedError,
    DriverNotLoadedError,
    FreqNotSupportedError,
    FunctionNotFoundError,
    GpuIsLostError,
    GpuNotFoundError,
    InsufficientPowerError,
    InsufficientResourcesError,
    InsufficientSizeError,
    InUseError,
    InvalidArgumentError,
    InvalidStateError,
    IrqIssueError,
    LibraryNotFoundError,
    LibRmVersionMismatchError,
    MemoryError,
    NoDataError,
    NoPermissionError,
    NotFoundError,
    NotReadyError,
    NotSupportedError,
    NvmlError,
    NvmlMemoryError,
    NvmlTimeoutError,
    OperatingSystemError,
    ResetRequiredError,
    TimeoutError,
    UninitializedError,
    UnknownError,
    VgpuEccNotSupportedError,
)

# NVML in CUDA 12.9 lacks this status, so the fallback class is never raised.
ResetTypeNotSupportedError = getattr(nvml, "ResetTypeNotSupportedError", None) or type(
    "ResetTypeNotSupportedError", (NvmlError,), {}
)

__all__ = [
    "AlreadyInitializedError",
    "ArgumentVersionMismatchError",
    "CorruptedInforomError",
    "DeprecatedError",
    "DriverNotLoadedError",
    "FreqNotSupportedError",
    "FunctionNotFoundError",
    "GpuIsLostError",
    "GpuNotFoundError",
    "InUseError",
    "InsufficientPowerError",
    "InsufficientResourcesError",
    "InsufficientSizeError",
    "InvalidArgumentError",
    "InvalidStateError",
    "IrqIssueError",
    "LibRmVersionMismatchError",
    "LibraryNotFoundError",
    "MemoryError",
    "NoDataError",
    "NoPermissionError",
    "NotFoundError",
    "NotReadyError",
    "NotSupportedError",
    "NvmlError",
    "NvmlMemoryError",
    "NvmlTimeoutError",
    "OperatingSystemError",
    "ResetRequiredError",
    "ResetTypeNotSupportedError",
    "TimeoutError",
    "UninitializedError",
    "UnknownError",
    "VgpuEccNotSupportedError",
]

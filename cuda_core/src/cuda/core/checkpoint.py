# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Checkpoint the GPU state of a process to host memory, and restore it."""

import ctypes
import uuid
from collections.abc import Mapping
from typing import Any, cast

from cuda.bindings import driver
from cuda.core._base.errors import InvalidValueError, create_driver_error, handle_return, require_driver
from cuda.core.typing import ProcessStateType

__all__ = ["Process"]

CALL_ORDER_HINT = "The required order is lock(), checkpoint(), restore(), unlock()."


class Process:
    """A process that uses CUDA, identified by `pid`. It may be the current process."""

    __slots__ = ("_pid",)

    def __init__(self, pid: int) -> None:
        if isinstance(pid, bool) or not isinstance(pid, int):
            raise TypeError(f"pid must be an int, not {type(pid).__name__}")
        if pid <= 0:
            raise ValueError(f"pid must be a positive int, not {pid}")
        self._pid = pid

    @property
    def pid(self) -> int:
        return self._pid

    @property
    def state(self) -> ProcessStateType:
        """One of "running", "locked", "checkpointed" or "failed"."""
        state = self._call_driver("GetState", "reading the state of")
        return cast("ProcessStateType", state.name.removeprefix("CU_PROCESS_STATE_").lower())

    @property
    def restore_thread_id(self) -> int:
        """The ID of the driver thread that must be running for restore() to succeed."""
        return int(self._call_driver("GetRestoreThreadId", "finding the restore thread of"))

    def lock(self, timeout_ms: int = 0) -> None:
        """Block further CUDA calls of the process and wait for its pending work.

        `timeout_ms` limits the wait; 0 means no timeout.
        """
        if isinstance(timeout_ms, bool) or not isinstance(timeout_ms, int):
            raise TypeError(f"timeout_ms must be an int, not {type(timeout_ms).__name__}")
        if not 0 <= timeout_ms < 2**32:
            raise InvalidValueError(f"timeout_ms must be >= 0 and < 2**32, not {timeout_ms}")
        arguments = driver.CUcheckpointLockArgs()
        arguments.timeoutMs = timeout_ms
        self._call_driver("Lock", "locking", arguments)

    def checkpoint(self) -> None:
        """Copy the GPU memory of the locked process to the host, and release its GPU resources."""
        self._call_driver("Checkpoint", "checkpointing", None)

    def restore(self, gpu_mapping: Mapping[Any, Any] | None = None) -> None:
        """Restore the GPU state of the process, which remains locked.

        `gpu_mapping` migrates the process by mapping each old GPU UUID to a new one. It must contain every GPU that is
        visible to the kernel-mode driver.
        """
        if gpu_mapping is not None and not isinstance(gpu_mapping, Mapping):
            raise TypeError(f"gpu_mapping must be a mapping of old UUID to new, not {type(gpu_mapping).__name__}")
        self._call_driver("Restore", "restoring", create_restore_arguments(gpu_mapping) if gpu_mapping else None)

    def unlock(self) -> None:
        """Allow the process to make CUDA calls again."""
        self._call_driver("Unlock", "unlocking", None)

    def _call_driver(self, suffix: str, operation: str, *arguments: object) -> Any:
        function_name = f"cuCheckpointProcess{suffix}"
        require_driver(function_name, 12080, "Checkpointing")
        result = getattr(driver, function_name)(self._pid, *arguments)
        if result[0] == driver.CUresult.CUDA_ERROR_ILLEGAL_STATE:
            raise create_driver_error(result[0], f"{operation} process {self._pid}", CALL_ORDER_HINT)
        return handle_return(result, f"{operation} process {self._pid}")

    def __repr__(self) -> str:
        return f"Process({self._pid})"


def create_restore_arguments(gpu_mapping: Mapping[Any, Any]) -> Any:
    require_driver("CUcheckpointGpuPair", 13000, "Restoring on other GPUs")
    pairs = [driver.CUcheckpointGpuPair() for _ in gpu_mapping]
    for pair, (old_uuid, new_uuid) in zip(pairs, gpu_mapping.items(), strict=True):
        ctypes.memmove(pair.getPtr(), parse_uuid(old_uuid) + parse_uuid(new_uuid), 32)
    arguments = driver.CUcheckpointRestoreArgs()
    arguments.gpuPairs, arguments.gpuPairsCount = pairs, len(pairs)
    return arguments


def parse_uuid(value: object) -> bytes:
    if isinstance(value, driver.CUuuid | uuid.UUID):
        return bytes(value.bytes)
    if not isinstance(value, str):
        raise TypeError(f"a GPU UUID must be a str, a uuid.UUID or a CUuuid, not {type(value).__name__}")
    try:
        return uuid.UUID(value.removeprefix("GPU-")).bytes
    except ValueError:
        raise ValueError(f"{value!r} is not a valid GPU UUID of 32 hexadecimal digits. Use Device.uuid.") from None

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""System-wide queries: versions, the device count and process names."""

from cuda.bindings import nvml
from cuda.core.system._library import ensure_nvml_initialized


def get_driver_branch() -> str:
    """Return the release branch of the driver."""
    ensure_nvml_initialized()
    return nvml.system_get_driver_branch()


def get_kernel_mode_driver_version() -> tuple[int, ...]:
    """Return the version of the kernel-mode driver, such as (580, 65, 6)."""
    ensure_nvml_initialized()
    return tuple(map(int, nvml.system_get_driver_version().split(".")))


def get_user_mode_driver_version() -> tuple[int, ...]:
    """Return the latest CUDA version that the driver supports, such as (13, 0)."""
    ensure_nvml_initialized()
    major, remainder = divmod(nvml.system_get_cuda_driver_version(), 1000)
    return major, remainder // 10


def get_nvml_version() -> tuple[int, ...]:
    """Return the version of the NVML library."""
    ensure_nvml_initialized()
    return tuple(map(int, nvml.system_get_nvml_version().split(".")))


def get_num_devices() -> int:
    """Return the number of GPUs in the system, including those that are not visible to CUDA."""
    ensure_nvml_initialized()
    return nvml.device_get_count_v2()


def get_process_name(pid: int) -> str:
    """Return the name of process `pid`, such as one in Device.compute_running_processes."""
    ensure_nvml_initialized()
    return nvml.system_get_process_name(pid)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exceptions for failed launches, with the kernel or device limit that the launch exceeded."""

import math
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import create_driver_error, handle_return
from cuda.core._device_properties import DeviceProperties
from cuda.core._launch.kernel import Kernel, get_kernel_handle

if TYPE_CHECKING:
    from cuda.core._launch.config import LaunchConfig


def create_launch_error(status: int, kernel: Kernel, config: "LaunchConfig", device_id: int, verb: str) -> Exception:
    operation = f"{verb} {kernel.signature.name} with grid {config.grid} and block {config.block}"
    if status == driver.CUresult.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE:
        return ValueError(f"{operation}: {_describe_cooperative_limit(kernel, config, device_id)}")
    if status in (driver.CUresult.CUDA_ERROR_INVALID_VALUE, driver.CUresult.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES):
        return create_driver_error(status, operation, _describe_exceeded_limit(kernel, config, device_id))
    return create_driver_error(status, operation)


def _describe_cooperative_limit(kernel: Kernel, config: "LaunchConfig", device_id: int) -> str:
    thread_count = math.prod(config.block)
    blocks_per_multiprocessor = handle_return(
        driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(get_kernel_handle(kernel), thread_count, config.shmem_size)
    )
    limit = blocks_per_multiprocessor * DeviceProperties(device_id).multiprocessor_count
    return f"the grid size exceeds the limit for a cooperative launch, which is {limit} blocks of this size"


def _describe_exceeded_limit(kernel: Kernel, config: "LaunchConfig", device_id: int) -> str:
    properties = DeviceProperties(device_id)
    thread_count = math.prod(config.block)
    if thread_count > (limit := properties.max_threads_per_block):
        return f"A block has {thread_count} threads, but the limit is {limit}. Use more, smaller blocks."
    for level, sizes in (("block", config.block), ("grid", config.grid)):
        for axis, size in zip("xyz", sizes, strict=True):
            if size > (limit := getattr(properties, f"max_{level}_dim_{axis}")):
                return f"The {level}'s {axis} size is {size}, but the limit is {limit}."
    attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
    result = driver.cuKernelGetAttribute(attribute, get_kernel_handle(kernel), device_id)
    if thread_count > (limit := handle_return(result, f"reading the attributes of {kernel.signature.name}")):
        return (
            f"A block has {thread_count} threads, but this kernel's registers or __launch_bounds__ allow {limit}. "
            "Use smaller blocks."
        )
    if config.cluster and not properties.cluster_launch:
        return f"Device {device_id} does not support clusters, which require compute capability 9.0."
    return ""

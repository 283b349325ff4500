# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Opting in to more dynamic shared memory than a kernel's default limit."""

from cuda.bindings import driver
from cuda.core._base.errors import create_driver_error, handle_return
from cuda.core._device_properties import DeviceProperties

DYNAMIC_LIMIT = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
STATIC_SIZE = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES


def opt_in_shared_memory(handle: int, name: str, size: int, device_id: int) -> int:
    """Raise the dynamic shared memory limit of the kernel `handle` if it is below `size` bytes. Return the limit."""
    operation = f"reading the attributes of {name}"
    current_limit = int(handle_return(driver.cuKernelGetAttribute(DYNAMIC_LIMIT, handle, device_id), operation))
    if size <= current_limit:
        return current_limit
    static_size = int(handle_return(driver.cuKernelGetAttribute(STATIC_SIZE, handle, device_id), operation))
    max_size = DeviceProperties(device_id).max_shared_memory_per_block_optin - static_size
    operation = f"launching {name} with {size} bytes of dynamic shared memory"
    if size > max_size:
        remedy = f"The limit on device {device_id} is {max_size}, excluding the kernel's {static_size} static bytes."
        raise create_driver_error(driver.CUresult.CUDA_ERROR_INVALID_VALUE, operation, remedy)
    # Request the maximum, so that concurrent threads cannot lower each other's limit.
    handle_return(driver.cuKernelSetAttribute(DYNAMIC_LIMIT, max_size, handle, device_id), operation)
    return max_size

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A struct that is a view of external memory leaves no pointer to memory that it has freed."""

import ctypes
import gc

import numpy as np
import pytest
from cuda.bindings import driver, nvml, runtime
from cuda.bindings._v2 import driver as v2_driver

KERNEL_ARGUMENTS = ((1,), (ctypes.c_int,))
# (a function that returns a view of an address, a member, a function that returns a value for the member)
ASSIGNMENTS = [
    (driver.CUlaunchConfig, "attrs", lambda: [driver.CUlaunchAttribute()]),
    (driver.CUDA_EXT_SEM_WAIT_NODE_PARAMS, "extSemArray", lambda: [1, 2]),
    (driver.CUDA_KERNEL_NODE_PARAMS, "kernelParams", lambda: KERNEL_ARGUMENTS),
    (driver.CUgraphNodeParams, "kernel", lambda: driver.CUDA_KERNEL_NODE_PARAMS_v3(kernelParams=KERNEL_ARGUMENTS)),
    (runtime.cudaMemAllocNodeParams, "accessDescs", lambda: [runtime.cudaMemAccessDesc()]),
    (v2_driver.KernelNodeParams_v3.from_ptr, "kernel_params", lambda: KERNEL_ARGUMENTS),
    (nvml.VgpuTypeIdInfo_v1.from_ptr, "vgpu_type_ids", lambda: [1, 2]),
]


def count_pointers(memory):
    return np.count_nonzero(memory > 2**34)


@pytest.mark.parametrize(("create_view", "member", "create_value"), ASSIGNMENTS)
@pytest.mark.parametrize("is_in_cycle", [False, True])
def test_pointer_to_an_owned_array_is_null_after_the_view_is_destroyed(create_view, member, create_value, is_in_cycle):
    memory = np.zeros(64, "u8")
    references = [create_view(memory.ctypes.data)]
    setattr(references[0], member, create_value())
    assert count_pointers(memory) == 1
    if is_in_cycle:
        references.append(references)
    del references
    if is_in_cycle:
        gc.collect()
    assert count_pointers(memory) == 0


def test_pointer_to_memory_that_has_another_owner_is_unchanged():
    memory, host_array = np.zeros(64, "u8"), np.zeros(4)
    driver.CUDA_MEMCPY2D(memory.ctypes.data).srcHost = host_array
    assert driver.CUDA_MEMCPY2D(memory.ctypes.data).srcHost == host_array.ctypes.data
    parameters = driver.CUDA_KERNEL_NODE_PARAMS_v3(kernelParams=KERNEL_ARGUMENTS)
    driver.CUgraphNodeParams(memory.ctypes.data).kernel = parameters
    assert driver.CUgraphNodeParams(memory.ctypes.data).kernel.kernelParams == parameters.kernelParams


def test_pointer_that_another_view_replaced_is_unchanged():
    memory = np.zeros(64, "u8")
    first_view, second_view = (driver.CUDA_EXT_SEM_WAIT_NODE_PARAMS(memory.ctypes.data) for _ in range(2))
    first_view.extSemArray, second_view.extSemArray = [1], [2]
    del first_view
    assert second_view.extSemArray == [driver.CUexternalSemaphore(2)]


def test_view_can_outlive_its_unmapped_memory(run_python):
    code = """
        import ctypes, mmap
        from cuda.bindings import driver
        memory = mmap.mmap(-1, 4096)
        view = driver.CUlaunchConfig(ctypes.addressof(ctypes.c_char.from_buffer(memory)))
        view.attrs = [driver.CUlaunchAttribute()]
        memory.close()
        del view
        print("destroyed")
    """
    assert run_python(code) == "destroyed"

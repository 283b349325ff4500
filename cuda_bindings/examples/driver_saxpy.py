# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compile a kernel with NVRTC, and launch it with the driver API."""

import ctypes
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""


def check_status(result: tuple[Any, ...]) -> Any:
    status, *outputs = result
    if status:
        raise RuntimeError(status.name)
    return outputs[0] if len(outputs) == 1 else outputs


check_status(driver.cuInit(0))
device = check_status(driver.cuDeviceGet(0))
check_status(driver.cuCtxSetCurrent(check_status(driver.cuDevicePrimaryCtxRetain(device))))
major, minor = check_status(driver.cuDeviceComputeCapability(device))

program = check_status(nvrtc.nvrtcCreateProgram(SOURCE, "saxpy.cu", 0, None, None))
check_status(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}{minor}"]))
cubin = bytearray(check_status(nvrtc.nvrtcGetCUBINSize(program)))
check_status(nvrtc.nvrtcGetCUBIN(program, cubin))
check_status(nvrtc.nvrtcDestroyProgram(program))
module = check_status(driver.cuModuleLoadData(cubin))
kernel = check_status(driver.cuModuleGetFunction(module, "saxpy"))

x, y = np.arange(1000, dtype=np.float32), np.ones(1000, dtype=np.float32)
device_pointers = [check_status(driver.cuMemAlloc(array.nbytes)) for array in (x, y)]
for pointer, array in zip(device_pointers, (x, y), strict=True):
    check_status(driver.cuMemcpyHtoD(pointer, array, array.nbytes))
arguments = (
    (2.0, *map(int, device_pointers), x.size),
    (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t),
)
check_status(driver.cuLaunchKernel(kernel, 4, 1, 1, 256, 1, 1, 0, 0, arguments, 0))
check_status(driver.cuMemcpyDtoH(y, device_pointers[1], y.nbytes))
print("y[999] =", y[999])

for pointer in device_pointers:
    check_status(driver.cuMemFree(pointer))
check_status(driver.cuModuleUnload(module))
check_status(driver.cuDevicePrimaryCtxRelease(device))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles and launches a kernel with the `_v2` modules, which raise an exception if a call fails."""

import ctypes

import numpy as np
from cuda.bindings._v2 import driver, nvrtc

SOURCE = b"""
extern "C" __global__ void saxpy(float a, const float* x, float* y) { y[threadIdx.x] += a * x[threadIdx.x]; }
"""

driver.init(0)
device = driver.device_get(0)
driver.ctx_set_current(driver.device_primary_ctx_retain(device))

program = nvrtc.create_program(SOURCE, b"saxpy.cu")
nvrtc.compile_program(program, ["-arch=sm_{}{}".format(*driver.device_compute_capability(device))])
module = driver.module_load_data(nvrtc.get_cubin(program))
nvrtc.destroy_program(program)

x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
device_x, device_y = driver.mem_alloc_v2(x.nbytes), driver.mem_alloc_v2(y.nbytes)
driver.memcpy_htod_v2(device_x, x, x.nbytes)
driver.memcpy_htod_v2(device_y, y, y.nbytes)
arguments = (2.0, device_x, device_y), (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p)
driver.launch_kernel(driver.module_get_function(module, b"saxpy"), 1, 1, 1, 1000, 1, 1, 0, 0, arguments, 0)
driver.memcpy_dtoh_v2(y, device_y, y.nbytes)
print(f"y[999] = {y[999]}")

driver.mem_free_v2(device_x)
driver.mem_free_v2(device_y)
driver.module_unload(module)
driver.device_primary_ctx_release_v2(device)

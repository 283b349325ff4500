# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compile a kernel, launch it, and check the result."""

import sys

import cuda.bindings
import cuda.core
import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, ProgramOptions, launch

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, size_t n) {
    size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
"""


def main() -> None:
    for package in (cuda.bindings, cuda.core):
        print(f"{package.__name__} {package.__version__}")
    if "+independent" not in cuda.core.__version__:
        sys.exit(f"{cuda.core.__path__[0]} is NVIDIA's package, which would pass 2.5 as a double instead of a float.")

    device = Device()
    device.set_current()
    stream = device.create_stream()
    kernel = Program(SOURCE, "c++", ProgramOptions(arch=f"sm_{device.arch}")).compile("cubin").get_kernel("saxpy")
    print(f"Compiled {kernel.signature} for {device.name} (sm_{device.arch}).")

    n = 1_000_000
    host_buffer = LegacyPinnedMemoryResource().allocate(4 * n)
    values = np.from_dlpack(host_buffer).view(np.float32)
    values[:] = np.arange(n)
    x = host_buffer.copy_to(device.allocate(4 * n, stream=stream), stream=stream)
    y = device.allocate(4 * n, stream=stream)
    y.fill(np.float32(1), stream=stream)

    config = LaunchConfig(grid=(n + 255) // 256, block=256)
    launch(stream, config, kernel, 2.5, x, y, n)
    y.copy_to(host_buffer, stream=stream)
    stream.sync()
    print(f"Launched {config.grid[0]} blocks of {config.block[0]} threads: y = 2.5 x + 1 = {values[:4]} ...")

    mismatch_count = np.count_nonzero(values != 2.5 * np.arange(n) + 1)
    if mismatch_count:
        sys.exit(f"{mismatch_count} of {n} elements differ from the expected value.")
    print(f"Checked: all {n} elements are exact.")


if __name__ == "__main__":
    main()

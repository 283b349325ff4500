# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compile a kernel once, and link it with each user-supplied device function. LTO inlines the call."""

import math
import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Linker, LinkerOptions, Program, launch

INTEGRATE_SOURCE = """
extern __device__ double f(double x);
extern "C" __global__ void integrate(double from, double to, double* area) {
    double width = (to - from) / (gridDim.x * blockDim.x);
    atomicAdd(area, width * f(from + width * (blockIdx.x * blockDim.x + threadIdx.x + 0.5)));
}
"""
EXPECTED_AREAS = {"4 / (1 + x * x)": math.pi, "exp(x)": math.e - 1}
LTO_OPTIONS = {"relocatable_device_code": True, "link_time_optimization": True}


def main() -> None:
    device = Device()
    device.set_current()
    stream, result = device.create_stream(), LegacyPinnedMemoryResource().allocate(8)
    library = Program(INTEGRATE_SOURCE, "c++", LTO_OPTIONS).compile("ltoir")

    for formula, expected_area in EXPECTED_AREAS.items():
        source = f"__device__ double f(double x) {{ return {formula}; }}"
        function = Program(source, "c++", LTO_OPTIONS).compile("ltoir")
        code = Linker(library, function, options=LinkerOptions(link_time_optimization=True)).link("cubin")
        result.fill(0, stream=stream)
        launch(stream, LaunchConfig(grid=32, block=128), code.get_kernel("integrate"), 0, 1, result)
        stream.sync()
        (area,) = np.from_dlpack(result).view(np.float64)
        print(f"The area under {formula} from 0 to 1 is {area:.7f}.")
        if not math.isclose(area, expected_area, rel_tol=1e-8):
            sys.exit(f"Expected {expected_area}.")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compile a kernel with the installed packages, and check that they and NVRTC are loaded from this environment."""

import sys
from pathlib import Path

import cuda.bindings
import cuda.core
from cuda.core import Program, ProgramOptions


def main() -> None:
    source = 'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= 2; }'
    cubin = Program(source, "c++", ProgramOptions(arch="sm_80")).compile("cubin").code
    if not isinstance(cubin, bytes) or not cubin.startswith(b"\x7fELF") or b"scale" not in cubin:
        sys.exit("The compiler output is not a cubin that contains the kernel.")
    for package in (cuda.bindings, cuda.core):
        if "+independent" not in package.__version__ or not Path(package.__path__[0]).is_relative_to(sys.prefix):
            sys.exit(f"{package.__name__} {package.__version__} in {package.__path__[0]} is not the installed build.")
    nvrtc_paths = {
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines() if "libnvrtc" in line
    }
    if not nvrtc_paths or not all(Path(path).is_relative_to(Path(sys.prefix).resolve()) for path in nvrtc_paths):
        sys.exit(f"NVRTC was loaded from outside the environment: {nvrtc_paths}")
    print(f"cuda-bindings {cuda.bindings.__version__} and cuda-core {cuda.core.__version__} compiled a cubin.")


if __name__ == "__main__":
    main()

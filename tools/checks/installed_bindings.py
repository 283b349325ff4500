# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Import every extension module of the installed bindings and compile a kernel, without cuda.core."""

import importlib
import sys
from pathlib import Path

import cuda.bindings
from cuda.bindings import nvrtc


def main() -> None:
    for module in Path(cuda.bindings.__path__[0]).glob("*.so"):
        importlib.import_module(f"cuda.bindings.{module.name.partition('.')[0]}")
    source = b'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= 2; }'
    _, program = nvrtc.nvrtcCreateProgram(source, b"scale.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_80"])
    if status:
        sys.exit(f"nvrtcCompileProgram failed: {status!r}")
    cubin = bytearray(nvrtc.nvrtcGetCUBINSize(program)[1])
    nvrtc.nvrtcGetCUBIN(program, cubin)
    if not cubin.startswith(b"\x7fELF") or b"scale" not in cubin:
        sys.exit("The compiler output is not a cubin that contains the kernel.")
    print(f"cuda-bindings {cuda.bindings.__version__} compiled a cubin.")


if __name__ == "__main__":
    main()

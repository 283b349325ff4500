# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The algorithms of kernels.cu, line for line, for numba's simulator."""

import os
from importlib import import_module
from typing import Any

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

cuda = import_module("numba.cuda")
float32 = import_module("numba").float32


def saxpy(x: Any, y: Any, n: int) -> None:
    i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    if i < n:
        y[i] += 2 * x[i]


def block_sum(x: Any, sums: Any, n: int) -> None:
    terms = cuda.shared.array(256, float32)
    t = cuda.threadIdx.x
    i = cuda.blockIdx.x * 256 + t
    terms[t] = x[i] if i < n else 0
    stride = 128
    while stride:
        cuda.syncthreads()
        if t < stride:
            terms[t] += terms[t + stride]
        stride //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = terms[0]


def matmul(a: Any, b: Any, c: Any, n: int) -> None:
    left = cuda.shared.array((16, 16), float32)
    right = cuda.shared.array((16, 16), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = cuda.blockIdx.y * 16 + y, cuda.blockIdx.x * 16 + x
    result = 0
    for offset in range(0, n, 16):
        left[y, x] = a[row * n + offset + x]
        right[y, x] = b[(offset + y) * n + column]
        cuda.syncthreads()
        for k in range(16):
            result += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row * n + column] = result


def create_kernel(name: str) -> Any:
    return cuda.jit(globals()[name])

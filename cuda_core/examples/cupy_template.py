# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Needs a real GPU: CuPy cannot use the simulated device

"""Call a C++ template on CuPy arrays of three types. An array with a different dtype raises TypeError."""

import sys

import cupy as cp
from cuda.core import Module

SOURCE = """
template <class T> __global__ void clamp(T* x, T low, T high) {
    x[threadIdx.x] = min(max(x[threadIdx.x], low), high);
}
"""


def main() -> None:
    module = Module(SOURCE)
    for type_name, dtype in {"int": cp.int32, "float": cp.float32, "double": cp.float64}.items():
        x = cp.arange(8, dtype=dtype)
        module[f"clamp<{type_name}>"](x, 2, 5, grid=1, block=len(x))
        cp.testing.assert_array_equal(x, cp.asarray([2, 2, 2, 3, 4, 5, 5, 5], dtype))
        print(f"clamp<{type_name}> computed {x}.")

    try:
        module["clamp<float>"](x, 2, 5, grid=1, block=len(x))
    except TypeError as error:
        print(error)
    else:
        sys.exit("clamp<float> accepted a float64 array; expected TypeError.")


if __name__ == "__main__":
    main()

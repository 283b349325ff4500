# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Sum the rows of a matrix with CUB. No include path is required, and a second run uses the compilation cache."""

import time

import numpy as np
from cuda.core import Device, LegacyPinnedMemoryResource, Module

SOURCE = """
#include <cub/block/block_reduce.cuh>

__global__ void sum_rows(const float* matrix, int column_count, float* sums) {
    float partial_sum = 0;
    for (int i = threadIdx.x; i < column_count; i += BLOCK_SIZE) partial_sum += matrix[blockIdx.x * column_count + i];
    float sum = cub::BlockReduce<float, BLOCK_SIZE>().Sum(partial_sum);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
"""
ROW_COUNT, COLUMN_COUNT, BLOCK_SIZE = 32, 1000, 128


def allocate_pinned_array(count: int) -> np.ndarray:
    """Return a float32 array in pinned host memory, which the device can also access."""
    return np.from_dlpack(LegacyPinnedMemoryResource().allocate(4 * count)).view(np.float32)


def main() -> None:
    device = Device()
    device.set_current()
    start_time = time.perf_counter()
    sum_rows = Module(SOURCE, define_macro=f"BLOCK_SIZE={BLOCK_SIZE}")["sum_rows"]
    print(f"Compiled and loaded the kernel in {time.perf_counter() - start_time:.2f} s.")

    matrix = allocate_pinned_array(ROW_COUNT * COLUMN_COUNT).reshape(ROW_COUNT, COLUMN_COUNT)
    sums = allocate_pinned_array(ROW_COUNT)
    matrix[:] = np.random.default_rng(0).random(matrix.shape)
    sum_rows(matrix, COLUMN_COUNT, sums, grid=ROW_COUNT, block=BLOCK_SIZE)
    device.sync()

    np.testing.assert_allclose(sums, matrix.sum(axis=1), rtol=1e-5)
    print(f"The sums of all {ROW_COUNT} rows match NumPy's.")


if __name__ == "__main__":
    main()

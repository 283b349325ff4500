# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Needs a real GPU: the simulated device has no tensor memory accelerator

"""Transpose a matrix on Hopper or later, where one TMA instruction copies a tile into shared memory."""

import numpy as np
from cuda.core import Device, LegacyPinnedMemoryResource, Module
from cuda.core.utils import StridedMemoryView

SOURCE = """
#include <cuda.h>
#include <cuda/ptx>
using namespace cuda::ptx;

__global__ void transpose(const __grid_constant__ CUtensorMap matrix, float* out) {
    __shared__ alignas(128) float tile[32][32];
    __shared__ cuda::std::uint64_t barrier;
    int origin[] = {32 * (int)blockIdx.x, 32 * (int)blockIdx.y};  // (column, row)
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        mbarrier_init(&barrier, 1);
        fence_proxy_async();
        mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, &barrier, sizeof tile);
        cp_async_bulk_tensor(space_cluster, space_global, tile, &matrix, origin, &barrier);
    }
    __syncthreads();
    while (!mbarrier_try_wait_parity(&barrier, 0)) {}
    out[(origin[0] + threadIdx.y) * 32 * gridDim.y + origin[1] + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}
"""
ROW_COUNT, COLUMN_COUNT = 96, 256


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    transpose = Module(SOURCE)["transpose"]

    values = np.random.default_rng(0).random((ROW_COUNT, COLUMN_COUNT), np.float32)
    matrix = StridedMemoryView.from_buffer(device.allocate(values.nbytes, stream=stream), values.shape, dtype="float32")
    matrix.copy_from(StridedMemoryView.from_dlpack(values), stream)
    output_buffer = LegacyPinnedMemoryResource().allocate(values.nbytes)
    out = np.from_dlpack(output_buffer).view(np.float32).reshape(COLUMN_COUNT, ROW_COUNT)

    grid = (COLUMN_COUNT // 32, ROW_COUNT // 32)
    transpose(matrix.as_tensor_map((32, 32)), out, grid=grid, block=(32, 32), stream=stream)
    stream.sync()
    np.testing.assert_array_equal(out, values.T)
    print(f"Transposed {values.shape} to {out.shape}, in tiles of 32 by 32.")


if __name__ == "__main__":
    main()

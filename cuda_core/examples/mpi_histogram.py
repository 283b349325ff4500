# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Run with: mpiexec -n 2 python mpi_histogram.py

"""Compute a histogram with MPI: rank 0 compiles, each rank counts its partition, and Allreduce sums the bins."""

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, launch
from cuda.core.utils import StridedMemoryView
from mpi4py import MPI

SOURCE = """
extern "C" __global__ void count_values(const unsigned char* values, size_t n, int* bins) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[values[i]], 1);
}
"""


def main() -> None:
    world = MPI.COMM_WORLD
    devices = Device.get_all_devices()
    device = devices[world.rank % len(devices)]
    device.set_current()
    stream = device.create_stream()
    code = world.bcast(Program(SOURCE, "c++").compile("cubin") if world.rank == 0 else None)

    values = np.random.default_rng(0).integers(256, size=100_000, dtype=np.uint8)
    partition = np.array_split(values, world.size)[world.rank]
    buffer = device.allocate(partition.nbytes, stream=stream)
    view = StridedMemoryView.from_buffer(buffer, partition.shape, dtype=partition.dtype)
    view.copy_from(StridedMemoryView.from_dlpack(partition), stream)
    bins = device.allocate(4 * 256, stream=stream)
    bins.fill(0, stream=stream)
    launch(stream, LaunchConfig(grid=16, block=128), code.get_kernel("count_values"), view, len(partition), bins)

    # mpi4py accepts a Buffer directly. A CUDA-aware MPI would also accept `bins`, without the copy to the host.
    total = bins.copy_to(LegacyPinnedMemoryResource().allocate(bins.size), stream=stream)
    stream.sync()
    world.Allreduce(MPI.IN_PLACE, [total, MPI.INT32_T])

    np.testing.assert_array_equal(np.from_dlpack(total).view(np.int32), np.bincount(values))
    print(f"Rank {world.rank} of {world.size} counted {len(partition)} of the histogram's {len(values)} values.")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Fit a line in two processes: each computes the gradient for half of the points, and all_reduce sums them."""

import os
import tempfile

import numpy as np
import torch
import torch.distributed as dist
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, launch
from cuda.core.utils import StridedMemoryView

SOURCE = """
extern "C" __global__ void compute_gradient(const double2* points, double2 line, double* sums) {
    double2 point = points[blockIdx.x * blockDim.x + threadIdx.x];
    double error = line.x * point.x + line.y - point.y;
    atomicAdd(&sums[0], error * point.x);
    atomicAdd(&sums[1], error);
}
"""
WORLD_SIZE, POINT_COUNT = 2, 1024


def run_rank(rank: int, store_directory: str) -> None:
    # NCCL requires one GPU per process. With gloo, processes can share a GPU.
    dist.init_process_group("gloo", f"file://{store_directory}/store", rank=rank, world_size=WORLD_SIZE)
    devices = Device.get_all_devices()
    device = devices[rank % len(devices)]
    device.set_current()
    stream = device.create_stream()
    broadcast_objects = [Program(SOURCE, "c++").compile("cubin") if rank == 0 else None]
    dist.broadcast_object_list(broadcast_objects)
    kernel = broadcast_objects[0].get_kernel("compute_gradient")

    x, noise = np.random.default_rng(0).normal(size=(2, POINT_COUNT))
    y = 3 * x - 2 + noise
    partition = np.split(np.column_stack([x, y]), WORLD_SIZE)[rank]
    buffer = device.allocate(partition.nbytes, stream=stream)
    points = StridedMemoryView.from_buffer(buffer, partition.shape, dtype="float64")
    points.copy_from(StridedMemoryView.from_dlpack(partition), stream)

    # gloo reduces on the host, so the kernel writes to pinned host memory, which `tensor` aliases.
    sums = LegacyPinnedMemoryResource().allocate(16)
    tensor, line = torch.from_numpy(np.from_dlpack(sums)).view(torch.float64), np.zeros(2)
    for _ in range(20):
        tensor.zero_()
        launch(stream, LaunchConfig(grid=len(partition) // 128, block=128), kernel, points, tuple(line), sums)
        stream.sync()
        dist.all_reduce(tensor)
        line -= tensor.numpy() / POINT_COUNT
    dist.destroy_process_group()

    np.testing.assert_allclose(line, np.polyfit(x, y, 1), rtol=1e-9)
    print(f"Rank {rank} of {WORLD_SIZE} matches NumPy's fit of all points: y = {line[0]:.3f} x {line[1]:+.3f}.")


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as store_directory:
        torch.multiprocessing.spawn(run_rank, (store_directory,), nprocs=WORLD_SIZE)

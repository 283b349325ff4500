# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Capture two branches of work once, and replay them: a moving average and a running maximum."""

import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, launch
from cuda.core.graph import GraphBuilder

SOURCE = """
extern "C" __global__ void update_average(const float* x, float* mean, float weight) {
    mean[threadIdx.x] += weight * (x[threadIdx.x] - mean[threadIdx.x]);
}
extern "C" __global__ void update_maximum(const float* x, float* peak) {
    peak[threadIdx.x] = fmaxf(peak[threadIdx.x], x[threadIdx.x]);
}
"""
N = 64


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    code = Program(SOURCE, "c++").compile("cubin")
    config = LaunchConfig(grid=1, block=N)

    sample, mean, peak = (LegacyPinnedMemoryResource().allocate(4 * N) for _ in range(3))
    samples, means, peaks = (np.from_dlpack(buffer).view(np.float32) for buffer in (sample, mean, peak))
    means[:] = peaks[:] = 0
    x = device.allocate(4 * N, stream=stream)

    builder = device.create_graph_builder().begin_building()
    sample.copy_to(x, stream=builder)
    average_branch, maximum_branch = builder.split(2)
    launch(average_branch, config, code.get_kernel("update_average"), x, mean, 0.25)
    launch(maximum_branch, config, code.get_kernel("update_maximum"), x, peak)
    graph = GraphBuilder.join(average_branch, maximum_branch).end_building().complete()

    data = np.random.default_rng(0).random((20, N), np.float32)
    for samples[:] in data:
        graph.launch(stream)
        stream.sync()

    weights = 0.25 * 0.75 ** np.arange(len(data))[::-1]
    if not (np.allclose(means, weights @ data) and np.array_equal(peaks, data.max(axis=0))):
        sys.exit("The graph's results differ from NumPy's.")
    print(f"Replayed {len(builder.graph_definition.nodes())} nodes {len(data)} times. The results match NumPy's.")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compute square roots by Newton's method in a conditional WHILE node, without host synchronization per iteration."""

import math
import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program
from cuda.core.graph import GraphDefinition

SOURCE = """
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned int);

extern "C" __global__ void initialize_state(double* state, double square) {
    state[0] = state[1] = square;
    state[2] = 0;
}
extern "C" __global__ void refine_estimate(double* state, unsigned long long condition) {
    double square = state[0], estimate = state[1];
    state[1] = (estimate + square / estimate) / 2;
    state[2] += 1;
    cudaGraphSetConditional(condition, fabs(state[1] - estimate) > 1e-14 * estimate);
}
"""


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    code = Program(SOURCE, "c++").compile("cubin")
    initialize_kernel, config = code.get_kernel("initialize_state"), LaunchConfig(grid=1, block=1)
    state = LegacyPinnedMemoryResource().allocate(24)

    definition = GraphDefinition()
    condition = definition.create_condition(default_value=1)
    initialize_node = definition.launch(config, initialize_kernel, state, 1)
    initialize_node.while_loop(condition).body.launch(config, code.get_kernel("refine_estimate"), state, condition)
    graph = definition.instantiate()

    for square in (2, 1e12):
        graph[initialize_node].update(config=config, kernel=initialize_kernel, args=(state, square))
        graph.launch(stream)
        stream.sync()
        _, root, iteration_count = np.from_dlpack(state).view(np.float64)
        if not math.isclose(root, math.sqrt(square), rel_tol=1e-14):
            sys.exit(f"sqrt({square}) is {root}, expected {math.sqrt(square)}.")
        print(f"sqrt({square:g}) = {root}, after {iteration_count:.0f} iterations in one graph launch.")


if __name__ == "__main__":
    main()

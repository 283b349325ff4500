# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph construction, update and launch, and host functions."""

import importlib

import numpy as np

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace
from . import core
from ._kernels import format_kernel_source

CHAIN = """
node = GraphDefinition()
for _ in range({}): node = node.launch(config, kernel, memory, scale, count)
"""
CAPTURE = """
builder = stream.create_graph_builder().begin_building()
for _ in range({}): launch(builder, config, kernel, memory, scale, count)
builder.end_building().close()
"""
C_KERNEL_PARAMS = """
    float a = 2; int n = 7; void *pointers[] = {&memory, &a, &n};
    CUDA_KERNEL_NODE_PARAMS params = {0, 1, 1, 1, 1, 1, 1, 0, pointers, 0, kernel, 0}
    ---
"""
CHAIN_C_BASELINE = """
    CUgraph created; CUgraphNode last_node; cuGraphCreate(&created, 0);
    for (int k = 0; k < {}; k++) {{
        CUgraphNode dependency = last_node; cuGraphAddKernelNode(&last_node, created, &dependency, k > 0, &params);
    }}
    cuGraphDestroy(created)
"""
CAPTURE_C_BASELINE = """
    CUgraph created; cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
    for (int k = 0; k < {}; k++) cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, stream, pointers, 0);
    cuStreamEndCapture(stream, &created); cuGraphDestroy(created)
"""


def prepare_suite() -> Namespace:
    from cuda.core.graph import GraphDefinition

    namespace = core.prepare_suite()
    kernel = core.compile_kernel(format_kernel_source(["float*", "float", "int"]))
    arguments = (namespace["memory"], np.float32(2), np.int32(7))
    definition = GraphDefinition()
    node = definition.launch(namespace["config"], kernel, *arguments)
    return namespace | {
        "GraphDefinition": GraphDefinition,
        "core": importlib.import_module("cuda.core"),
        "kernel": kernel,
        "arguments": arguments,
        "scale": arguments[1],
        "count": arguments[2],
        "definition": definition,
        "kernel_node": node,
        "graph": definition.instantiate(),
    }


CASES = [
    BenchmarkCase("graph launch", "graph.launch(stream)", "cuGraphLaunch(graph, stream)"),
    BenchmarkCase(
        "update a kernel in an instance",
        "graph[kernel_node].update(config=config, kernel=kernel, args=arguments)",
        C_KERNEL_PARAMS + "cuGraphExecKernelNodeSetParams(graph, kernel_node, &params)",
    ),
    BenchmarkCase(
        "update a kernel in a definition",
        "kernel_node.update(config=config, kernel=kernel, args=arguments)",
        C_KERNEL_PARAMS + "cuGraphKernelNodeSetParams(kernel_node, &params)",
    ),
    BenchmarkCase(
        "update a whole graph",
        "graph.update(definition)",
        "CUgraphExecUpdateResultInfo info; cuGraphExecUpdate(graph, definition, &info)",
    ),
    BenchmarkCase(
        "instantiate a graph",
        "definition.instantiate()",
        "CUgraphExec created; cuGraphInstantiate(&created, definition, 0); cuGraphExecDestroy(created)",
        call_count=20,
    ),
    BenchmarkCase("host function", "core.host_launch(stream, int)", "cuLaunchHostFunc(stream, (CUhostFn)time, 0)"),
]
for node_count, call_count in ((10, 20), (1000, 2)):
    CASES += [
        BenchmarkCase(
            f"define {node_count} kernel nodes",
            CHAIN.format(node_count),
            C_KERNEL_PARAMS + CHAIN_C_BASELINE.format(node_count),
            call_count=call_count,
        ),
        BenchmarkCase(
            f"capture {node_count} launches",
            CAPTURE.format(node_count),
            C_KERNEL_PARAMS + CAPTURE_C_BASELINE.format(node_count),
            call_count=call_count,
        ),
    ]

SUITE = BenchmarkSuite("core", prepare_suite, CASES, teardown="device.sync()")

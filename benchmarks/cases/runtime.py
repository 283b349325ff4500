# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.runtime. Each implementation links its own copy of the CUDA runtime, as does the C baseline."""

import ctypes

import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import driver, runtime

    ctypes.CDLL(load_nvidia_dynamic_lib("cudart").abs_path, ctypes.RTLD_GLOBAL)
    runtime.cudaSetDevice(0)
    stream = runtime.cudaStreamCreateWithFlags(runtime.cudaStreamNonBlocking)[1]
    graph = runtime.cudaGraphCreate(0)[1]
    for _ in range(8):
        runtime.cudaGraphAddEmptyNode(graph, None, 0)
    return {
        "runtime": runtime,
        "stream": driver.CUstream(int(stream)),
        "event": driver.CUevent(int(runtime.cudaEventCreateWithFlags(runtime.cudaEventDisableTiming)[1])),
        "graph": driver.CUgraph(int(graph)),
        "memory": runtime.cudaMalloc(2**16)[1],
        "host": np.zeros(8, "u1"),
        "warp_size": runtime.cudaDeviceAttr.cudaDevAttrWarpSize,
        "to_device": runtime.cudaMemcpyKind.cudaMemcpyHostToDevice,
    }


# cuda_runtime_api.h includes nvcc's headers, which are not a runtime dependency.
C_DECLARATIONS = """int cudaGetDevice(void*), cudaGetLastError(void), cudaDeviceGetAttribute(void*, int, int),
    cudaEventRecord(CUevent, CUstream), cudaStreamSynchronize(CUstream), cudaPointerGetAttributes(void*, long),
    cudaMemcpyAsync(long, void*, size_t, int, CUstream), cudaGraphGetNodes(CUgraph, void*, size_t*);
    long long out[32] --- """


def create_case(name: str, statement: str, c_statement: str) -> BenchmarkCase:
    return BenchmarkCase(f"runtime: {name}", f"runtime.{statement}", C_DECLARATIONS + c_statement)


CASES = [
    create_case("current device", "cudaGetDevice()", "cudaGetDevice(out)"),
    create_case("last error", "cudaGetLastError()", "cudaGetLastError()"),
    create_case(
        "device attribute", "cudaDeviceGetAttribute(warp_size, 0)", "cudaDeviceGetAttribute(out, warp_size, 0)"
    ),
    create_case("event record", "cudaEventRecord(event, stream)", "cudaEventRecord(event, stream)"),
    create_case("idle stream sync", "cudaStreamSynchronize(stream)", "cudaStreamSynchronize(stream)"),
    create_case("pointer attributes", "cudaPointerGetAttributes(memory)", "cudaPointerGetAttributes(out, memory)"),
    create_case(
        "copy 8 bytes from NumPy",
        "cudaMemcpyAsync(memory, host, 8, to_device, stream)",
        "cudaMemcpyAsync(memory, host, 8, to_device, stream)",
    ),
    create_case("8 nodes of a graph", "cudaGraphGetNodes(graph, 8)", "size_t n = 8; cudaGraphGetNodes(graph, out, &n)"),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, teardown="runtime.cudaStreamSynchronize(stream)")

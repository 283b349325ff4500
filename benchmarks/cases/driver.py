# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.driver. Without a GPU, these cases run on the recorder's stub library."""

import ctypes

import numpy as np

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace, NamespaceFactory
from ._kernels import SIGNATURES, format_c_launch, format_kernel_ptx

CTYPES = {"float*": ctypes.c_void_p, "float": ctypes.c_float, "int": ctypes.c_int, "double": ctypes.c_double}
LAUNCH = "driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0)"


def prepare_suite() -> Namespace:
    from cuda.bindings import driver

    driver.cuInit(0)
    device = driver.cuDeviceGet(0)[1]
    context = driver.cuDevicePrimaryCtxRetain(device)[1]
    driver.cuCtxSetCurrent(context)
    pool = driver.cuDeviceGetDefaultMemPool(device)[1]
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(2**40))
    graph = driver.cuGraphCreate(0)[1]
    nodes = [driver.cuGraphAddEmptyNode(graph, None, 0)[1] for _ in range(8)]
    module = driver.cuModuleLoadData(format_kernel_ptx([]))[1]
    stream, event = driver.cuStreamCreate(1)[1], driver.cuEventCreate(2)[1]
    driver.cuEventRecord(event, stream)
    config = driver.CUlaunchConfig()
    config.gridDimX = config.gridDimY = config.gridDimZ = config.blockDimX = config.blockDimY = config.blockDimZ = 1
    config.hStream = stream
    uint64, uint32 = driver.cuuint64_t, driver.cuuint32_t
    return {
        "driver": driver,
        "device": device,
        "context": context,
        "stream": stream,
        "event": event,
        "pool": pool,
        "graph": graph,
        "nodes": nodes,
        "module": module,
        "kernel": driver.cuModuleGetFunction(module, b"k")[1],
        "config": config,
        "memory": driver.cuMemAlloc(2**16)[1],
        "host": np.zeros(8, "u1"),
        "copy": driver.CUDA_MEMCPY2D(),
        "properties": driver.CUmemAllocationProp(),
        "threshold": threshold,
        "warp_size": driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE,
        "memory_type": driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        "registers": driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS,
        "sizes": [uint64(64), uint64(64)],
        "strides": [uint64(256)],
        "box": [uint32(8), uint32(8)],
        "element_strides": [uint32(1), uint32(1)],
        "interleave": driver.CUtensorMapInterleave(0),
        "swizzle": driver.CUtensorMapSwizzle(0),
        "l2_promotion": driver.CUtensorMapL2promotion(0),
        "oob_fill": driver.CUtensorMapFloatOOBfill(0),
        "float32": driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
    }


def create_launch_setup(c_types: list[str], as_ctypes: bool = False) -> NamespaceFactory:
    def prepare_launch(namespace: Namespace) -> Namespace:
        driver, classes = namespace["driver"], tuple(CTYPES[c_type] for c_type in c_types)
        values = [
            int(namespace["memory"]) or 64 if c_type == "float*" else 7 if c_type == "int" else 2.5
            for c_type in c_types
        ]
        packed_values = tuple(cls(value) if as_ctypes else value for cls, value in zip(classes, values, strict=True))  # type: ignore[arg-type]
        kernel = driver.cuModuleGetFunction(driver.cuModuleLoadData(format_kernel_ptx(c_types))[1], b"k")[1]
        return {"kernel": kernel, "arguments": (packed_values, classes) if c_types else 0}

    return prepare_launch


CASES = [
    BenchmarkCase("current context", "driver.cuCtxGetCurrent()", "CUcontext c; cuCtxGetCurrent(&c)"),
    BenchmarkCase("set the context", "driver.cuCtxSetCurrent(context)", "cuCtxSetCurrent(context)"),
    BenchmarkCase(
        "device attribute",
        "driver.cuDeviceGetAttribute(warp_size, device)",
        "int n; cuDeviceGetAttribute(&n, warp_size, device)",
    ),
    BenchmarkCase("event record", "driver.cuEventRecord(event, stream)", "cuEventRecord(event, stream)"),
    BenchmarkCase(
        "event create and destroy",
        "driver.cuEventDestroy(driver.cuEventCreate(2)[1])",
        "CUevent e; cuEventCreate(&e, 2); cuEventDestroy(e)",
    ),
    BenchmarkCase("idle stream sync", "driver.cuStreamSynchronize(stream)", "cuStreamSynchronize(stream)"),
    BenchmarkCase("stream wait", "driver.cuStreamWaitEvent(stream, event, 0)", "cuStreamWaitEvent(stream, event, 0)"),
    BenchmarkCase(
        "pointer attribute",
        "driver.cuPointerGetAttribute(memory_type, memory)",
        "int n; cuPointerGetAttribute(&n, memory_type, memory)",
    ),
    BenchmarkCase(
        "pool attribute",
        "driver.cuMemPoolGetAttribute(pool, threshold)",
        "cuuint64_t n; cuMemPoolGetAttribute(pool, threshold, &n)",
    ),
    BenchmarkCase(
        "async allocate and free",
        "driver.cuMemFreeAsync(driver.cuMemAllocAsync(1024, stream)[1], stream)",
        "CUdeviceptr p = 0; cuMemAllocAsync(&p, 1024, stream); cuMemFreeAsync(p, stream)",
    ),
    BenchmarkCase(
        "async copy from NumPy",
        "driver.cuMemcpyHtoDAsync(memory, host, 8, stream)",
        "cuMemcpyHtoDAsync(memory, host, 8, stream)",
    ),
    BenchmarkCase(
        "function by name",
        "driver.cuModuleGetFunction(module, b'k')",
        'CUfunction f; cuModuleGetFunction(&f, module, "k")',
    ),
    BenchmarkCase(
        "function attribute",
        "driver.cuFuncGetAttribute(registers, kernel)",
        "int n; cuFuncGetAttribute(&n, registers, kernel)",
    ),
    BenchmarkCase(
        "list 8 graph nodes",
        "driver.cuGraphGetNodes(graph, 8)",
        "CUgraphNode node_list[8]; size_t n = 8; cuGraphGetNodes(graph, node_list, &n)",
    ),
    BenchmarkCase(
        "add and destroy a graph node",
        "driver.cuGraphDestroyNode(driver.cuGraphAddEmptyNode(graph, nodes, 8)[1])",
        """CUgraphNode dependencies[8], node = 0; size_t n = 8; cuGraphGetNodes(graph, dependencies, &n)
        --- cuGraphAddEmptyNode(&node, graph, dependencies, 8); cuGraphDestroyNode(node)""",
    ),
    BenchmarkCase(
        "encode a tensor map",
        "driver.cuTensorMapEncodeTiled("
        "float32, 2, address, sizes, strides, box, element_strides, interleave, swizzle, l2_promotion, oob_fill)",
        """CUtensorMap map; cuuint64_t extent[] = {64, 64}, pitch[] = {256};
        cuuint32_t tile[] = {8, 8}, step[] = {1, 1};
        cuTensorMapEncodeTiled(&map, float32, 2, (void *)memory, extent, pitch, tile, step, 0, 0, 0, 0)""",
        lambda namespace: {"address": int(namespace["memory"])},
    ),
    BenchmarkCase("wrap a handle", "driver.CUstream(12345)"),
    BenchmarkCase("make a struct", "driver.CUDA_MEMCPY2D()"),
    BenchmarkCase("set and read a member", "copy.Height = 3; copy.Height"),
    BenchmarkCase("set a nested member", "properties.location.id = 0"),
    BenchmarkCase("enum from its value", "driver.CUresult(1)"),
    *(
        BenchmarkCase(f"launch, {name}", LAUNCH, format_c_launch(c_types), create_launch_setup(c_types))
        for name, c_types in SIGNATURES.items()
    ),
    *(
        BenchmarkCase(
            f"launch, {name} as ctypes",
            LAUNCH,
            format_c_launch(SIGNATURES[name]),
            create_launch_setup(SIGNATURES[name], as_ctypes=True),
        )
        for name in ("16 arguments", "512 ints")
    ),
    BenchmarkCase(
        "launch with a config",
        "driver.cuLaunchKernelEx(config, kernel, 0, 0)",
        "cuLaunchKernelEx(config, kernel, 0, 0)",
    ),
]

SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, teardown="driver.cuCtxSynchronize()", needs_gpu=False)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory resources, batches, views and tensor maps."""

import numpy as np
import pytest

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace, NamespaceFactory
from . import core


class CudaArrayInterfaceExporter:
    def __init__(self, address: int) -> None:
        self.__cuda_array_interface__ = {"shape": (16, 16), "typestr": "<f4", "data": (address, False), "version": 3}


def prepare_suite() -> Namespace:
    from cuda.core import Buffer, utils

    namespace, array = core.prepare_suite(), np.zeros((16, 16), "f4")
    return namespace | {
        "Buffer": Buffer,
        "View": utils.StridedMemoryView,
        "copy_batch": utils.copy_batch,
        "array": array,
        "float32": array.dtype,
        "interface": CudaArrayInterfaceExporter(int(namespace["memory"].handle)),
        "view": utils.StridedMemoryView.from_buffer(namespace["memory"], (16, 16), dtype=array.dtype),
    }


def create_array_setup(library: str) -> NamespaceFactory:
    def prepare_array(namespace: Namespace) -> Namespace:
        module = pytest.importorskip(library)
        array = module.empty((16, 16), device="cuda") if library == "torch" else module.empty((16, 16), "f4")
        return {"array": array, "consumer_stream": int(namespace["stream"].handle)}

    return prepare_array


def create_batch_setup(count: int) -> NamespaceFactory:
    def prepare_batch(namespace: Namespace) -> Namespace:
        buffers = [namespace["device"].allocate(256, stream=namespace["stream"]) for _ in range(2 * count)]
        addresses = np.array([int(buffer.handle) for buffer in buffers], "u8")
        return {"sources": buffers[:count], "targets": buffers[count:], "addresses": addresses}

    return prepare_batch


def prepare_managed_buffer(namespace: Namespace) -> Namespace:
    from cuda import core
    from cuda.bindings import driver

    status, address = driver.cuMemAllocManaged(4096, 1)
    assert not status
    return {"managed": core.ManagedBuffer.from_handle(int(address), 4096)}  # type: ignore[attr-defined,unused-ignore]


def require_tensor_maps(namespace: Namespace) -> Namespace:
    if namespace["device"].compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    return {}


READ_VIEW = "v = View.from_any_interface(array, {}); v.ptr, v.shape, v.strides, v.dtype"
BATCH_C_BASELINE = """
    size_t sizes[{0}], first = 0; CUdeviceptr *from = addresses;
    CUmemcpyAttributes order = {{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}};
    for (int i = 0; i < {0}; i++) sizes[i] = 256
    ---
    cuMemcpyBatchAsync(from + {0}, from, sizes, {0}, &order, &first, 1,
#if CUDA_VERSION < 13000
        &first,
#endif
        stream)
"""
ORDER_C_BASELINE = "cuEventRecord(event, CU_STREAM_LEGACY); cuStreamWaitEvent(stream, event, 0)"
CASES = [
    BenchmarkCase("wrap an address", "Buffer.from_handle(4096, 16)"),
    BenchmarkCase("export a buffer", "memory.__dlpack__(stream=-1, max_version=(1, 0))"),
    BenchmarkCase(
        "pool attribute",
        "pool.attributes.used_mem_current",
        "cuuint64_t n; cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &n)",
    ),
    BenchmarkCase(
        "read managed advice",
        "managed.read_mostly",
        "int n; cuMemRangeGetAttribute(&n, 4, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, managed, 4096)",
        prepare_managed_buffer,
    ),
    BenchmarkCase(
        "prefetch",
        "managed.prefetch(device, stream=stream)",
        "CUmemLocation dst = {CU_MEM_LOCATION_TYPE_DEVICE} --- cuMemPrefetchAsync_v2(managed, 4096, dst, 0, stream)",
        prepare_managed_buffer,
    ),
    *(
        BenchmarkCase(
            f"batch of {n} copies",
            "copy_batch(stream, sources, targets)",
            BATCH_C_BASELINE.format(n),
            create_batch_setup(n),
            call_count=call_count,
        )
        for n, call_count in ((2, 100), (100, 4))
    ),
    BenchmarkCase("view a NumPy array", READ_VIEW.format(-1)),
    BenchmarkCase("view a torch tensor", READ_VIEW.format(1), prepare=create_array_setup("torch")),
    BenchmarkCase(
        "view a torch tensor for another stream",
        READ_VIEW.format("consumer_stream"),
        ORDER_C_BASELINE,
        create_array_setup("torch"),
    ),
    BenchmarkCase("view a CuPy array", READ_VIEW.format(1), prepare=create_array_setup("cupy")),
    BenchmarkCase(
        "view by the CUDA array interface",
        "View.from_cuda_array_interface(interface, -1).shape",
        "int n; cuPointerGetAttribute(&n, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, memory)",
    ),
    BenchmarkCase("view a buffer", "View.from_buffer(memory, (16, 16), dtype=float32)"),
    BenchmarkCase("export a view", "view.__dlpack__(stream=-1, max_version=(1, 0))"),
    BenchmarkCase(
        "tensor map",
        "view.as_tensor_map((8, 8))",
        """CUtensorMap map; cuuint64_t dims[] = {16, 16}, pitch[] = {64}; cuuint32_t box[] = {8, 8}, steps[] = {1, 1}
        --- cuTensorMapEncodeTiled(&map, 7, 2, (void*)memory, dims, pitch, box, steps, 0, 0, 0, 0)""",
        require_tensor_maps,
    ),
]

SUITE = BenchmarkSuite("core", prepare_suite, CASES, teardown="device.sync()")

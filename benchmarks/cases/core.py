# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Devices, streams, events, buffers and kernel launches of cuda.core."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace, NamespaceFactory
from ._kernels import SIGNATURES, format_c_launch, format_kernel_source

SAXPY = """extern "C" __global__ void k(float a, const float* x, const float* y, float* out) {
    out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}"""
SAXPY_C_BASELINE = """
    float two = 2; void *pointers[] = {&two, &memory, &memory, &memory}
    --- cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 128, 1, 1, 0, stream, pointers, 0)
"""


def compile_kernel(code: str) -> Any:
    from cuda.core import Program

    return Program(code, "c++").compile("cubin").get_kernel("k")


def prepare_suite() -> Namespace:
    from cuda import core

    device = core.Device()
    device.set_current()
    stream = device.create_stream()
    return {
        **{name: getattr(core, name) for name in ("Device", "LaunchConfig", "Stream", "launch")},
        "device": device,
        "stream": stream,
        "other": device.create_stream(),
        "event": stream.record(),
        "pool": device.memory_resource,
        "memory": device.allocate(1024, stream=stream),
        "target": device.allocate(1024, stream=stream),
        "config": core.LaunchConfig(grid=1, block=1),
    }


def create_launch_setup(c_types: list[str]) -> NamespaceFactory:
    """Use NumPy scalars, because NVIDIA's launch does not convert a Python number to the parameter's type."""

    def prepare_launch(namespace: Namespace) -> Namespace:
        scalars = {"float": np.float32(2.5), "int": np.int32(7), "double": 2.5}
        values = [
            scalars.get(c_type) or namespace["device"].allocate(256, stream=namespace["stream"]) for c_type in c_types
        ]
        argument_variables = {f"a{index}": value for index, value in enumerate(values)}
        return {
            "kernel": compile_kernel(format_kernel_source(c_types)),
            "arguments": tuple(values),
            **argument_variables,
        }

    return prepare_launch


def format_python_launch(c_types: list[str]) -> str:
    """Return a call that lists up to 16 arguments individually, and unpacks more from a tuple."""
    argument_names = ["*arguments"] if len(c_types) > 16 else [f"a{index}" for index in range(len(c_types))]
    return f"launch({', '.join(['stream', 'config', 'kernel', *argument_names])})"


def prepare_threads(namespace: Namespace) -> Namespace:
    launch_namespace = create_launch_setup(SIGNATURES["3 arguments"])(namespace)

    def launch_repeatedly(stream: Any) -> None:
        launch, config = namespace["launch"], namespace["config"]
        kernel, arguments = launch_namespace["kernel"], launch_namespace["arguments"]
        for _ in range(200):
            launch(stream, config, kernel, *arguments)

    def launch_in_threads(streams: list[Any]) -> None:
        """Join the threads before returning: the bindings release the GIL more often while other threads exist."""
        with ThreadPoolExecutor(4, initializer=lambda: namespace["Device"](0).set_current()) as workers:
            list(workers.map(launch_repeatedly, streams))

    return {"launch_in_threads": launch_in_threads, "streams": [namespace["device"].create_stream() for _ in range(4)]}


def create_saxpy_setup(library: str) -> NamespaceFactory:
    """Launch in the current stream of `library`, as Triton and CuPy do."""

    def prepare_saxpy(namespace: Namespace) -> Namespace:
        module = pytest.importorskip(library)
        x, y, out = (
            module.ones(128, device="cuda") if library == "torch" else module.empty(128, "f4") for _ in range(3)
        )
        return {
            "x": x,
            "y": y,
            "out": out,
            "a": np.float32(2),
            "kernel": compile_kernel(SAXPY),
            "other_stream": namespace["stream"],
            "stream": namespace["device"].default_stream,
            "config": namespace["LaunchConfig"](grid=1, block=128),
        }

    return prepare_saxpy


def prepare_cupy_saxpy(namespace: Namespace) -> Namespace:
    return create_saxpy_setup("cupy")(namespace) | {"raw_kernel": pytest.importorskip("cupy").RawKernel(SAXPY, "k")}


def prepare_triton_saxpy(namespace: Namespace) -> Namespace:
    pytest.importorskip("triton")
    from ._triton_saxpy import compute_saxpy

    return create_saxpy_setup("torch")(namespace) | {"saxpy": compute_saxpy}


CASES = [
    BenchmarkCase("current device", "Device()", "CUdevice d; cuCtxGetDevice(&d)"),
    BenchmarkCase("set the device", "device.set_current()", "CUcontext c; cuCtxGetCurrent(&c) --- cuCtxSetCurrent(c)"),
    BenchmarkCase("device property", "device.properties.warp_size"),
    BenchmarkCase("launch config", "LaunchConfig(grid=4, block=(8, 8))"),
    BenchmarkCase("borrow a stream", "Stream.from_handle(12345)"),
    BenchmarkCase(
        "stream create and destroy",
        "device.create_stream().close()",
        "CUstream s; cuStreamCreateWithPriority(&s, 1, 0); cuStreamDestroy(s)",
    ),
    BenchmarkCase(
        "event create and destroy",
        "device.create_event().close()",
        "CUevent e; cuEventCreate(&e, 2); cuEventDestroy(e)",
    ),
    BenchmarkCase("event record", "stream.record(event)", "cuEventRecord(event, stream)"),
    BenchmarkCase("event query", "event.is_done", "cuEventQuery(event)"),
    BenchmarkCase("stream waits for an event", "other.wait(event)", "cuStreamWaitEvent(other, event, 0)"),
    BenchmarkCase(
        "stream waits for a stream",
        "other.wait(stream)",
        "cuEventRecord(event, stream); cuStreamWaitEvent(other, event, 0)",
    ),
    BenchmarkCase("idle stream sync", "stream.sync()", "cuStreamSynchronize(stream)"),
    BenchmarkCase(
        "allocate and free",
        "device.allocate(1024, stream=stream).close()",
        "CUdeviceptr p; cuMemAllocFromPoolAsync(&p, 1024, pool, stream); cuMemFreeAsync(p, stream)",
    ),
    BenchmarkCase(
        "copy a buffer", "memory.copy_to(target, stream=stream)", "cuMemcpyAsync(target, memory, 1024, stream)"
    ),
    BenchmarkCase("fill a buffer", "memory.fill(0, stream=stream)", "cuMemsetD8Async(memory, 0, 1024, stream)"),
    *(
        BenchmarkCase(
            f"launch, {name}", format_python_launch(c_types), format_c_launch(c_types), create_launch_setup(c_types)
        )
        for name, c_types in SIGNATURES.items()
    ),
    BenchmarkCase(
        "200 launches in each of 4 threads",
        "launch_in_threads(streams)",
        prepare=prepare_threads,
        call_count=1,
        is_library_bound=True,
    ),
]

# NVIDIA's launch does not accept arrays, so it receives addresses, with no validation or stream ordering.
ADDRESS_ARGUMENTS = {
    "torch": "x.data_ptr(), y.data_ptr(), out.data_ptr()",
    "cupy": "x.data.ptr, y.data.ptr, out.data.ptr",
}
for library, name in (("torch", "saxpy on torch tensors"), ("cupy", "saxpy on CuPy arrays")):
    CASES += [
        BenchmarkCase(
            name, "launch(stream, config, kernel, a, x, y, out)", SAXPY_C_BASELINE, create_saxpy_setup(library)
        ),
        BenchmarkCase(
            name,
            f"launch(stream, config, kernel, a, {ADDRESS_ARGUMENTS[library]})",
            SAXPY_C_BASELINE,
            create_saxpy_setup(library),
            "nvidia",
        ),
    ]
CASES += [
    BenchmarkCase(
        "saxpy on torch tensors", "saxpy[(1,)](2.0, x, y, out)", SAXPY_C_BASELINE, prepare_triton_saxpy, "Triton"
    ),
    BenchmarkCase(
        "saxpy on torch tensors",
        "launch(other_stream, config, kernel, a, x, y, out)",
        SAXPY_C_BASELINE,
        create_saxpy_setup("torch"),
        "ours, in another stream",
    ),
    BenchmarkCase(
        "saxpy on CuPy arrays", "raw_kernel((1,), (128,), (a, x, y, out))", SAXPY_C_BASELINE, prepare_cupy_saxpy, "CuPy"
    ),
]

SUITE = BenchmarkSuite("core", prepare_suite, CASES, teardown="device.sync()")

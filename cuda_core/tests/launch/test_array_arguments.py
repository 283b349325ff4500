# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Arrays from other libraries as kernel arguments."""

import gc
import weakref

import numpy as np
import pytest
from cuda.core import DeviceMemoryResource, LaunchConfig, Stream, launch
from support.dlpack_exporter import Exporter

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

FOUR_THREADS = LaunchConfig(grid=1, block=4)
DOUBLE_SOURCE = 'extern "C" __global__ void k(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
requires_hardware = pytest.mark.cuda_hardware("torch and CuPy use the real driver")


class CudaArrayInterface:
    """An array that implements only the CUDA array interface."""

    def __init__(self, buffer, **overrides):
        self.buffer = buffer
        fields = {"shape": (4,), "typestr": "<f4", "data": (buffer.handle, False), "version": 3}
        self.__cuda_array_interface__ = fields | overrides


@pytest.fixture
def ones(device, stream):
    buffer = device.allocate(16, stream=stream)
    buffer.fill(np.float32(1), stream=stream)
    return buffer


def test_pinned_numpy_dlpack_and_array_interface_are_accepted(compile_kernel, stream, allocate_pinned, ones):
    _, y = allocate_pinned("f4", 4)
    _, x = allocate_pinned("f4", 4)
    x[:] = 1
    for source in (
        x,
        Exporter(x),
        memoryview(x).toreadonly(),
        CudaArrayInterface(ones),
        CudaArrayInterface(ones, shape=(2, 2), strides=(8, 4)),
    ):
        y[:] = 0
        launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), source, y)
        stream.sync()
        assert y.tolist() == [2] * 4


def test_dlpack_producer_receives_launch_stream(compile_kernel, stream, ones, read_buffer):
    exporter = Exporter(ones)
    launch(
        stream, FOUR_THREADS, compile_kernel('extern "C" __global__ void k(char* x) { x[threadIdx.x] = 5; }'), exporter
    )
    assert (exporter.streams, read_buffer(ones, "i1", stream)[:4]) == ([int(stream.handle)], [5] * 4)


@pytest.mark.parametrize(
    ("overrides", "error", "message"),
    [
        ({"typestr": "<f8"}, TypeError, "is a float64 array, but the kernel reads float32"),
        ({"typestr": "<i4"}, TypeError, "is an int32 array"),
        ({"typestr": ">f4"}, TypeError, "array, but the kernel reads float32"),
        ({"strides": (8,)}, ValueError, "not C-contiguous"),
        ({"shape": (2, 2), "strides": (4, 8)}, ValueError, "not C-contiguous"),
        ({"mask": object()}, ValueError, "masked"),
    ],
)
def test_incompatible_array_is_rejected(compile_kernel, stream, ones, read_buffer, overrides, error, message):
    with pytest.raises(error, match=f"argument 1 .*{message}"):
        launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), CudaArrayInterface(ones, **overrides), ones)
    assert read_buffer(ones, "f4", stream) == [1] * 4


def test_read_only_array_is_rejected_for_non_const_pointer(compile_kernel, stream, allocate_pinned, ones):
    _, read_only = allocate_pinned("f4", 4)
    read_only.flags.writeable = False
    for target in (read_only, Exporter(read_only), CudaArrayInterface(ones, data=(ones.handle, True))):
        with pytest.raises(ValueError, match="argument 2 is read-only"):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), ones, target)


def test_untyped_and_vector_pointers_accept_any_dtype(compile_kernel, stream, allocate_pinned):
    kernel = compile_kernel(
        'struct S { int a; }; extern "C" __global__ void k(void*, unsigned char*, S*, float4* v) { v->w = 7; }'
    )
    _, values = allocate_pinned("f4", 8)
    launch(stream, FOUR_THREADS, kernel, values, values, values, values)
    stream.sync()
    assert values[3] == 7
    for array_slice, message in [(values[:6], "not a multiple"), (values[1:5], "aligned to 16")]:
        with pytest.raises(ValueError, match=message):
            launch(stream, FOUR_THREADS, kernel, None, None, None, array_slice)


def test_pageable_memory_requires_device_support(compile_kernel, device, stream, ones):
    y = np.zeros(4, "f4")
    if device.properties.pageable_memory_access:
        launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), ones, y)
        stream.sync()
        assert y.tolist() == [2] * 4
    else:
        with pytest.raises(ValueError, match="host memory that device 0 cannot access"):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), ones, y)


def test_array_is_released_when_kernel_completes(compile_kernel, stream, ones, allocate_pinned, block_stream):
    array, kernel, (result, values) = CudaArrayInterface(ones), compile_kernel(DOUBLE_SOURCE), allocate_pinned("f4", 4)
    values_at_release = []
    weakref.finalize(array, lambda: values_at_release.extend(values.tolist()))
    # The first launch loads the kernel, which may synchronize the stream.
    launch(stream, FOUR_THREADS, kernel, ones, ones)
    blocker = block_stream(stream)
    launch(stream, FOUR_THREADS, kernel, array, result)
    del array
    gc.collect()
    assert values_at_release == []
    blocker.set()
    stream.sync()
    assert values_at_release == [4] * 4


def test_retained_arrays_are_bounded_without_stream_sync(compile_kernel, stream, ones):
    kernel, references = compile_kernel(DOUBLE_SOURCE), []
    for _ in range(200):
        array = CudaArrayInterface(ones)
        references.append(weakref.ref(array))
        launch(stream, FOUR_THREADS, kernel, array, ones)
        stream.record().sync()
    assert sum(reference() is not None for reference in references) <= 64


def test_launch_is_ordered_after_and_before_producer_stream(
    compile_kernel, device, stream, ones, delay_stream, read_buffer
):
    stream.sync()
    producer = device.create_stream()
    array = CudaArrayInterface(ones, stream=int(producer.handle))
    kernel = compile_kernel(DOUBLE_SOURCE)
    launch(producer, FOUR_THREADS, kernel, ones, ones)
    delay_stream(producer)
    ones.fill(np.float32(3), stream=producer)
    launch(stream, FOUR_THREADS, kernel, array, array)
    delay_stream(stream)
    launch(stream, FOUR_THREADS, kernel, array, array)
    assert read_buffer(ones, "f4", producer) == [12] * 4


@requires_hardware
def test_torch_tensors_are_ordered_with_current_stream(compile_kernel, stream, delay_stream):
    torch = pytest.importorskip("torch")
    kernel = compile_kernel(DOUBLE_SOURCE)
    for side_stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(side_stream):
            x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
            x += 1
            delay_stream(Stream.from_handle(side_stream.cuda_stream))
            x += 2
            launch(stream, FOUR_THREADS, kernel, torch.nn.Parameter(x), y)
            delay_stream(stream)
            launch(stream, FOUR_THREADS, kernel, y.clone(), y)
            _reuses_the_clone = torch.full((4,), 99.0, device="cuda")
            assert y.tolist() == [12] * 4


@requires_hardware
def test_torch_tensors_are_checked(compile_kernel, stream):
    torch = pytest.importorskip("torch")
    y = torch.zeros(4, device="cuda")
    for x, message in [(y.double(), "float64"), (y.bfloat16(), "bfloat16"), (y.repeat(2)[::2], "contiguous")]:
        with pytest.raises((TypeError, ValueError), match=message):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), x, y)
    with pytest.raises(ValueError, match="conjugated"):
        launch(stream, FOUR_THREADS, compile_kernel('extern "C" __global__ void k(float2*) {}'), y.cfloat().conj())
    launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), torch.arange(8.0, device="cuda")[4:], y)
    assert y.tolist() == [8, 10, 12, 14]


@requires_hardware
def test_cupy_arrays_are_ordered_and_checked(compile_kernel, stream, delay_stream):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as side_stream:
        x, y = cupy.asarray(np.zeros(4, "f4")), cupy.empty(4, "f4")
        threes = cupy.asarray(np.full(4, 3, "f4"))
        delay_stream(Stream.from_handle(side_stream.ptr))
        x.data.copy_from_device_async(threes.data, 16, side_stream)
        launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), x, y)
        assert y.get().tolist() == [6] * 4
        with pytest.raises(TypeError, match="float64"):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), cupy.empty(4), y)


@requires_hardware
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_free_waits_for_consumer_in_other_stream(device, stream, delay_stream, library):
    module, resource = pytest.importorskip(library), DeviceMemoryResource(device, {})
    side_stream = module.cuda.Stream() if library == "torch" else module.cuda.Stream(non_blocking=True)
    # The first iteration loads the kernels, which synchronizes the device.
    for _ in range(2):
        buffer = resource.allocate(16, stream=stream)
        buffer.fill(7, stream=stream)
        with module.cuda.stream(side_stream) if library == "torch" else side_stream:
            array = module.from_dlpack(buffer)
            delay_stream(device.create_stream(side_stream), 0.2)
            doubled = array + array
        del buffer, array
        resource.allocate(16, stream=stream).fill(0, stream=stream)
        device.sync()
        assert doubled.tolist() == [14] * 16


@requires_hardware
def test_torch_reads_buffer_after_pending_work(stream, ones, delay_stream):
    torch = pytest.importorskip("torch")
    torch.zeros(1, device="cuda")
    delay_stream(stream)
    ones.fill(7, stream=stream)
    assert torch.from_dlpack(ones).tolist() == [7] * 16

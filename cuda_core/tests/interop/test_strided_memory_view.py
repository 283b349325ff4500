# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""StridedMemoryView: import from and export to other libraries."""

import ctypes
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Buffer, LaunchConfig, MemoryResource, Stream, launch
from cuda.core.utils import StridedMemoryView, args_viewable_as_strided_memory
from support.dlpack_exporter import Exporter

gpu, differs_from_nvidia = pytest.mark.gpu, pytest.mark.differs_from_nvidia
needs_hardware = pytest.mark.cuda_hardware("torch and CuPy use the real driver")
FOUR_THREADS = LaunchConfig(grid=1, block=4)
DOUBLE_SOURCE = 'extern "C" __global__ void k(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
ARRAY_3D = np.arange(24, dtype="f4").reshape(2, 3, 4)


class UnversionedExporter(Exporter):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class SingleCapsuleExporter:
    """Returns the same capsule from every __dlpack__ call."""

    def __init__(self, array, device=(1, 0)):
        self.capsule, self.device = array.__dlpack__(), device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        return self.capsule


class CudaArrayInterface:
    def __init__(self, buffer, **overrides):
        self.buffer = buffer
        defaults = {"shape": (4,), "typestr": "<f4", "data": (buffer.handle, False), "version": 3}
        self.__cuda_array_interface__ = defaults | overrides


class HostResource(MemoryResource):
    is_device_accessible, is_host_accessible, device_id, freed = False, True, -1, 0

    def deallocate(self, ptr, size, *, stream):
        self.freed += 1


def create_host_buffer():
    return Buffer.from_handle(ARRAY_3D.ctypes.data, ARRAY_3D.nbytes, HostResource())


@pytest.mark.parametrize("wrap", [lambda array: array, Exporter, UnversionedExporter])
@pytest.mark.parametrize(
    "array", [ARRAY_3D, ARRAY_3D.T, ARRAY_3D[1, ::-1, 1::2], ARRAY_3D.astype("c16"), ARRAY_3D > 3, np.array(7, "u2")]
)
def test_numpy_array_round_trips(wrap, array):
    view = StridedMemoryView.from_any_interface(source := wrap(array), -1)
    assert (view.ptr, view.shape, view.dtype, view.size) == (array.ctypes.data, array.shape, array.dtype, array.size)
    assert view.strides == (tuple(stride // array.itemsize for stride in array.strides) or None)
    assert (view.device_id, view.is_device_accessible, view.readonly) == (-1, False, False)
    assert view.exporting_obj is source
    result = np.from_dlpack(view)
    assert (result.ctypes.data, result.dtype, result.tolist()) == (array.ctypes.data, array.dtype, array.tolist())


@differs_from_nvidia
@pytest.mark.parametrize("stream", [None, 0, 1, 2, 0xBAD, Stream.from_handle(0xBAD)])
def test_stream_is_ignored_for_host_memory(stream):
    exporter = Exporter(ARRAY_3D)
    assert StridedMemoryView.from_dlpack(ARRAY_3D, stream).ptr == ARRAY_3D.ctypes.data
    assert StridedMemoryView.from_any_interface(exporter, stream).ptr == ARRAY_3D.ctypes.data
    assert exporter.streams == [None]


def test_read_only_flag_survives_import_and_export():
    read_only = np.broadcast_to(np.arange(3), (2, 3))
    for view in (StridedMemoryView.from_dlpack(read_only, -1), StridedMemoryView.from_array_interface(read_only)):
        assert (view.readonly, view.strides, np.from_dlpack(view).flags.writeable) == (True, (0, 1), False)


@differs_from_nvidia
def test_capsule_is_consumed_once_and_released_once():
    array = np.arange(4)
    initial_refcount = sys.getrefcount(array)
    producer = SingleCapsuleExporter(array)
    view = StridedMemoryView.from_dlpack(producer, -1)
    with pytest.raises(BufferError, match="not an unused DLPack capsule"):
        StridedMemoryView.from_dlpack(producer, -1)
    assert np.from_dlpack(view).tolist() == [0, 1, 2, 3]
    del view, producer
    assert sys.getrefcount(array) == initial_refcount


@differs_from_nvidia
@pytest.mark.parametrize(("offset", "kind", "value"), [(16, "int32", -1), (24, "int64", 0), (21, "uint8", 4)])
def test_corrupt_dlpack_tensor_is_rejected(offset, kind, value):
    """The offsets are those of DLTensor.ndim, DLTensor.shape and DLTensor.dtype.bits."""
    producer = SingleCapsuleExporter(ARRAY_3D)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(producer.capsule, b"dltensor")
    getattr(ctypes, f"c_{kind}").from_address(address + offset).value = value
    with pytest.raises(BufferError):
        StridedMemoryView.from_dlpack(producer, -1)


def test_unsupported_object_raises_buffer_error():
    for source in (3, SingleCapsuleExporter(ARRAY_3D, device=(7, 0)), np.zeros(2, object)):
        with pytest.raises(BufferError):
            StridedMemoryView.from_any_interface(source, -1)


def test_export_retains_array_until_it_is_deleted():
    array = np.arange(4)
    source_ref = weakref.ref(array)
    result = np.from_dlpack(StridedMemoryView.from_dlpack(array, -1))
    del array
    assert (result.tolist(), source_ref() is None) == ([0, 1, 2, 3], False)
    del result
    assert source_ref() is None


def test_buffer_view_is_bounds_checked():
    view = StridedMemoryView.from_buffer(create_host_buffer(), (2, 3), (1, 8), dtype=np.dtype("f4"))
    assert np.from_dlpack(view).tolist() == [[0, 8, 16], [1, 9, 17]]
    assert StridedMemoryView.from_buffer(create_host_buffer(), (6,), itemsize=16).dtype is None
    for shape, strides in [((25,), None), ((2, 3), (1, 12)), ((2,), (-1,)), ((-1,), None)]:
        with pytest.raises(ValueError):  # noqa: PT011
            StridedMemoryView.from_buffer(create_host_buffer(), shape, strides, itemsize=4)
    with pytest.raises(BufferError):
        StridedMemoryView.from_buffer(create_host_buffer(), (6,), itemsize=4).__dlpack__()


@differs_from_nvidia
def test_view_retains_memory_after_buffer_is_deleted():
    buffer = create_host_buffer()
    resource, view = buffer.memory_resource, StridedMemoryView.from_buffer(buffer, (4,), dtype="f4")
    del buffer
    assert (np.from_dlpack(view).tolist(), resource.freed) == ([0, 1, 2, 3], 0)
    del view
    assert resource.freed == 1


@differs_from_nvidia
def test_derived_view_is_bounds_checked():
    view = StridedMemoryView.from_dlpack(ARRAY_3D, -1)
    subview = view.view(view._layout[1, ::-1])
    assert np.from_dlpack(subview).tolist() == ARRAY_3D[1, ::-1].tolist()
    assert np.from_dlpack(subview.view(subview._layout[1], "i4")).tolist() == ARRAY_3D[1, 1].view("i4").tolist()
    for arguments in ({"dtype": "f8"}, {"layout": view._layout.dense((25,), 4)}):
        with pytest.raises(ValueError, match=r"itemsize|spans bytes"):
            view.view(**arguments)


def test_decorator_wraps_selected_arguments():
    @args_viewable_as_strided_memory((1,))
    def function(first, second, *, third):
        return first, second.view(-1).shape, third

    assert function(1, ARRAY_3D, third=3) == (1, (2, 3, 4), 3)
    with pytest.raises(BufferError):
        function(1, 2, third=3)


@pytest.fixture
def ones(device, stream):
    buffer = device.allocate(16, stream=stream)
    buffer.fill(np.float32(1), stream=stream)
    stream.sync()
    return buffer


@gpu
def test_cuda_array_interface_is_imported_and_validated(ones):
    view = StridedMemoryView.from_any_interface(CudaArrayInterface(ones, shape=(2, 2), strides=(4, 8)), -1)
    assert (view.ptr, view.strides, view.device_id, view.dtype) == (ones.handle, (1, 2), 0, np.float32)
    assert (view._layout.strides_in_bytes, view._layout.is_contiguous_f) == ((4, 8), True)
    for source, stream in [
        (CudaArrayInterface(ones, version=1), -1),
        (CudaArrayInterface(ones), None),
        (Exporter(ones), None),
    ]:
        with pytest.raises(BufferError):
            StridedMemoryView.from_any_interface(source, stream)
    with pytest.raises(ValueError, match="divisible"):
        StridedMemoryView.from_any_interface(CudaArrayInterface(ones, strides=(3,)), -1)


@gpu
@differs_from_nvidia
@pytest.mark.parametrize("constructor", ["from_cuda_array_interface", "from_any_interface"])
def test_cuda_array_interface_version_2_is_imported(ones, stream, constructor):
    source = CudaArrayInterface(ones, version=2, shape=(2,), strides=(8,))
    view = getattr(StridedMemoryView, constructor)(source, stream)
    assert (view.ptr, view.shape, view.strides, view.dtype) == (ones.handle, (2,), (2,), np.float32)


@pytest.mark.parametrize("constructor", ["from_cuda_array_interface", "from_array_interface"])
def test_interface_constructors_read_torch_tensors_directly(constructor):
    tensor = pytest.importorskip("torch").ones(2, 3, requires_grad=True)
    stream_arguments = [-1] if "cuda" in constructor else []
    view = getattr(StridedMemoryView, constructor)(tensor, *stream_arguments)
    assert (view.ptr, view.shape, view.strides, view.device_id) == (tensor.data_ptr(), (2, 3), (3, 1), -1)


class UnifiedResource(HostResource):
    is_device_accessible, device_id = True, 0


@pytest.fixture
def managed_buffer(device):
    _, address = driver.cuMemAllocManaged(16, driver.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)
    yield Buffer.from_handle(int(address), 16, UnifiedResource())
    driver.cuMemFree(address)


@gpu
def test_user_resource_exports_the_device_type_of_its_memory(managed_buffer, allocate_pinned):
    pinned, _ = allocate_pinned("f4", 4)
    pinned_buffer = Buffer.from_handle(pinned.handle, 16, UnifiedResource())
    for buffer, device_type in [(managed_buffer, 13), (pinned_buffer, 3)]:
        view = StridedMemoryView.from_buffer(buffer, (4,), dtype=np.dtype("f4"))
        exporters = buffer, view, np.from_dlpack(buffer), np.from_dlpack(view)
        assert [exporter.__dlpack_device__() for exporter in exporters] == [(device_type, 0)] * 4
        assert buffer.is_managed == (device_type == 13)


@gpu
@differs_from_nvidia
def test_numpy_array_in_managed_memory_is_viewed_and_launched(compile_kernel, stream, managed_buffer, ones):
    array = np.from_dlpack(managed_buffer).view("f4")
    view = StridedMemoryView.from_dlpack(array, stream)
    launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), ones, array)
    launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), array, view)
    stream.sync()
    assert (array.tolist(), view.__dlpack_device__()) == ([4] * 4, (13, 0))


@gpu
@pytest.mark.parametrize("protocol", ["interface", pytest.param("dlpack", marks=differs_from_nvidia)])
def test_consumer_stream_waits_for_producer_stream(device, stream, ones, delay_stream, read_buffer, protocol):
    producer = device.create_stream()
    delay_stream(producer)
    ones.fill(np.float32(3), stream=producer)
    source = CudaArrayInterface(ones, stream=int(producer.handle)) if protocol == "interface" else Exporter(ones)
    StridedMemoryView.from_any_interface(source, int(stream.handle))
    assert read_buffer(ones, "f4", stream) == [3] * 4


@gpu
@differs_from_nvidia
def test_view_launch_argument_is_validated_and_outlives_kernel(
    compile_kernel, stream, ones, allocate_pinned, delay_stream
):
    (out, values), source = allocate_pinned("f4", 4), CudaArrayInterface(ones)
    source_ref, target = weakref.ref(source), StridedMemoryView.from_buffer(out, (2, 2), dtype="f4")
    kernel = compile_kernel(DOUBLE_SOURCE)
    delay_stream(stream)
    launch(stream, FOUR_THREADS, kernel, StridedMemoryView.from_any_interface(source, stream), target)
    del source
    assert source_ref() is not None
    stream.sync()
    assert (values.tolist(), source_ref()) == ([2] * 4, None)
    for invalid, message in [
        (target.view(dtype="i4"), "int32"),
        (target.view(target._layout.permuted((1, 0))), "contiguous"),
        (StridedMemoryView.from_buffer(out, (4,), dtype="f4", is_readonly=True), "read-only"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), ones, invalid)


@gpu
@differs_from_nvidia
def test_export_waits_for_launch_that_uses_view(compile_kernel, device, stream, ones, delay_stream, read_buffer):
    view, other_stream = StridedMemoryView.from_buffer(ones, (4,), dtype="f4"), device.create_stream()
    launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), view, view)
    delay_stream(stream)
    launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), view, view)
    view.__dlpack__(stream=int(other_stream.handle))
    assert read_buffer(ones, "f4", other_stream) == [4] * 4


@gpu
@differs_from_nvidia
def test_contiguous_views_are_copied(device, stream):
    on_device = StridedMemoryView.from_buffer(device.allocate(96, stream=stream), (2, 3, 4), dtype="f4")
    result = np.zeros_like(ARRAY_3D)
    on_device.copy_from(StridedMemoryView.from_dlpack(ARRAY_3D), stream)
    on_device.copy_to(StridedMemoryView.from_dlpack(result), stream)
    assert result.tolist() == ARRAY_3D.tolist()
    for invalid, error in [(ARRAY_3D.T, ValueError), (np.asfortranarray(ARRAY_3D), NotImplementedError)]:
        with pytest.raises(error):
            on_device.copy_from(StridedMemoryView.from_dlpack(invalid), stream)


@gpu
@differs_from_nvidia
def test_blocking_copy_needs_no_current_context(ones):
    view, result = StridedMemoryView.from_buffer(ones, (4,), dtype="f4"), np.zeros(4, "f4")
    with ThreadPoolExecutor() as executor:
        executor.submit(view.copy_to, StridedMemoryView.from_dlpack(result)).result()
    assert result.tolist() == [1] * 4


@gpu
@needs_hardware
def test_torch_tensor_round_trips(stream, delay_stream, read_buffer):
    torch = pytest.importorskip("torch")
    x = torch.zeros(2, 4, device="cuda")
    x += 1
    delay_stream(Stream.from_handle(1))
    x += 2
    view = StridedMemoryView.from_any_interface(x.requires_grad_(), int(stream.handle))
    assert read_buffer(Buffer.from_handle(view.ptr, 32), "f4", stream) == [3] * 8
    view = StridedMemoryView.from_dlpack(x.detach().T[1:], -1)
    assert (view.shape, view.strides, view.dtype, view.device_id) == ((3, 2), (1, 4), np.float32, 0)
    assert torch.from_dlpack(view).data_ptr() == x.data_ptr() + 4
    assert not StridedMemoryView.from_dlpack(torch.zeros(1), -1).is_device_accessible


@gpu
@needs_hardware
def test_cupy_array_round_trips(stream, delay_stream, read_buffer):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as side_stream:
        x, values = cupy.asarray(np.zeros_like(ARRAY_3D)), cupy.asarray(ARRAY_3D)
        delay_stream(Stream.from_handle(side_stream.ptr))
        x.data.copy_from_device_async(values.data, 96, side_stream)
        view = StridedMemoryView.from_any_interface(x, int(stream.handle))
        assert read_buffer(Buffer.from_handle(view.ptr, 96), "f4", stream) == [*range(24)]
        result = cupy.from_dlpack(StridedMemoryView.from_dlpack(x[1].T, -1))
        assert (result.data.ptr, result.shape, result.strides) == (x.data.ptr + 48, (4, 3), (4, 16))

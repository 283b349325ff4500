# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Arrays that a kernel must not use: those with no memory, with lazily transformed values, or that are immutable."""

import ctypes.util

import numpy as np
import pytest
from cuda import core
from cuda.bindings import driver
from cuda.core import LaunchConfig, launch
from cuda.core.graph import GraphDefinition
from cuda.core.utils import StridedMemoryView
from support.dlpack_exporter import Exporter

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

FOUR_THREADS = LaunchConfig(grid=1, block=4)
# `x` is only read, but is not declared const.
DOUBLE_SOURCE = 'extern "C" __global__ void k(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["launch", "module call", "graph node", "capture", "view"])
def submit(request, compile_kernel, device, stream):
    """Return a function that runs the kernel of DOUBLE_SOURCE through one of the interfaces, and waits for it."""
    kernel = compile_kernel(DOUBLE_SOURCE)

    def run_kernel(*arrays):
        if request.param == "module call":
            core.Module(DOUBLE_SOURCE)["k"](*arrays, grid=1, block=4)
        elif request.param == "graph node":
            GraphDefinition().launch(FOUR_THREADS, kernel, *arrays).graph.instantiate().launch(stream)
        elif request.param == "capture":
            builder = stream.create_graph_builder().begin_building()
            try:
                launch(builder, FOUR_THREADS, kernel, *arrays)
            finally:
                builder.end_building()
            builder.complete().launch(stream)
        elif request.param == "view":
            launch(stream, FOUR_THREADS, kernel, *[StridedMemoryView.from_any_interface(array, -1) for array in arrays])
        else:
            launch(stream, FOUR_THREADS, kernel, *arrays)
        device.sync()

    return run_kernel


@pytest.fixture
def tensors_without_memory(torch):
    """The data_ptr() of a slice of such a tensor is its offset, not null."""

    class Wrapper(torch.Tensor):
        """A wrapper subclass, which is what a DTensor is."""

        __torch_dispatch__ = classmethod(lambda *arguments: NotImplemented)

    freed = torch.ones(8)
    freed_slice = freed[4:]
    freed.untyped_storage().resize_(0)
    with torch._subclasses.FakeTensorMode():
        fake = torch.empty(8)
        fake_slice = fake[4:]
    wrappers = [torch.Tensor._make_wrapper_subclass(Wrapper, (4,), (1,), offset) for offset in (0, 1 << 40)]
    return [freed, freed_slice, fake, fake_slice, *wrappers]


def test_tensor_without_memory_is_rejected(submit, tensors_without_memory, allocate_pinned):
    _, values = allocate_pinned("f4", 4)
    for tensor in tensors_without_memory:
        with pytest.raises(ValueError, match="but a null address"):
            submit(tensor, values)
    values[:] = 1
    submit(values, values)
    assert values.tolist() == [2] * 4


def test_view_without_memory_has_metadata_only(tensors_without_memory, stream):
    view = StridedMemoryView.from_dlpack(tensors_without_memory[3], -1)
    host_view = StridedMemoryView.from_dlpack(np.zeros(4, "f4"))
    assert (view.ptr, view.shape, view.dtype) == (0, (4,), np.float32)
    for operation in (view.__dlpack__, lambda: view.copy_to(host_view, stream), lambda: host_view.copy_to(view)):
        with pytest.raises(ValueError, match="has a size of 16 bytes but a null address"):
            operation()


class NullInterface:
    def __init__(self, length):
        self.__cuda_array_interface__ = {"shape": (length,), "typestr": "<f4", "data": (0, False), "version": 3}


def test_null_address_is_rejected_unless_the_array_is_empty(torch, compile_kernel, stream, tensors_without_memory):
    kernel = compile_kernel('extern "C" __global__ void k(float*) {}')
    for array in (NullInterface(4), Exporter(tensors_without_memory[0])):
        with pytest.raises(ValueError, match=r"argument 1 has a size of \d+ bytes but a null address"):
            launch(stream, FOUR_THREADS, kernel, array)
    with pytest.raises(ValueError, match="but a null address"):
        StridedMemoryView.from_any_interface(NullInterface(4), -1).as_tensor_map((4,))
    for array in (NullInterface(0), torch.empty(0), StridedMemoryView.from_dlpack(torch.empty(0), -1)):
        launch(stream, FOUR_THREADS, kernel, array)


def test_negated_or_conjugated_tensor_is_rejected(torch, submit, allocate_pinned):
    (_, x), (_, y) = allocate_pinned("c8", 4), allocate_pinned("f4", 4)
    conjugate = torch.from_numpy(x).fill_(1 + 2j).conj()
    for tensor in (conjugate, conjugate.imag, conjugate.imag.as_strided((4,), (1,)), conjugate.imag[:1]):
        with pytest.raises(ValueError, match=r"(argument 1|the array) is a lazily conjugated or negated tensor"):
            submit(tensor, y)
    assert y.tolist() == [0] * 4
    submit(conjugate.real.as_strided((4,), (1,), 1), y)
    assert y.tolist() == [4, 2, 4, 2]


def test_tensors_are_checked_without_the_functions_of_libtorch(torch, run_python):
    code = """
        import sys, torch
        from cuda.core.utils import StridedMemoryView

        torch._C.__file__ = sys.argv[1]
        tensor = torch.ones(8)
        for transformed in (torch._neg_view(tensor), tensor.cfloat().conj()):
            try:
                StridedMemoryView.from_dlpack(transformed)
            except ValueError:
                print("rejected")
        tensor_slice = tensor[4:]
        print(StridedMemoryView.from_dlpack(tensor_slice).ptr == tensor_slice.data_ptr())
        tensor.untyped_storage().resize_(0)
        print(StridedMemoryView.from_dlpack(tensor_slice).ptr)
    """
    assert run_python(code, ctypes.util.find_library("m")).split() == ["rejected", "rejected", "True", "0"]


@pytest.fixture
def jax_ones(allocate_pinned):
    """A JAX array of four ones in memory that the device can access."""
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "cpu":
        return jax.numpy.ones(4, "float32")
    _, values = allocate_pinned("f4", 4)
    values[:] = 1
    array = jax.device_put(values, may_alias=True)
    assert array.unsafe_buffer_pointer() == values.ctypes.data
    return array.block_until_ready()


def test_jax_array_is_read_but_not_written(submit, jax_ones, allocate_pinned):
    _, values = allocate_pinned("f4", 4)
    with pytest.raises(ValueError, match="argument 2 is a JAX array, which is immutable"):
        submit(values, jax_ones)
    submit(jax_ones, values)
    assert (jax_ones.tolist(), values.tolist()) == ([1] * 4, [2] * 4)


def test_kernel_without_ptx_accepts_jax_array_only_for_pointer_to_const(stream, jax_ones, allocate_pinned):
    source = "__global__ void k(const float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }"
    cubin = core.Program(source, "c++").compile("cubin").code
    # A kernel from a raw handle has only its mangled name.
    library = driver.cuLibraryLoadData(cubin, None, None, 0, None, None, 0)[1]
    kernel = core.Kernel.from_handle(int(driver.cuLibraryGetKernel(library, b"_Z1kPKfPf")[1]))
    _, values = allocate_pinned("f4", 4)
    with pytest.raises(ValueError, match="argument 2 is a JAX array, which is immutable"):
        launch(stream, FOUR_THREADS, kernel, values, jax_ones)
    launch(stream, FOUR_THREADS, kernel, jax_ones, values)
    stream.sync()
    assert (jax_ones.tolist(), values.tolist()) == ([1] * 4, [2] * 4)


def test_views_of_jax_array_are_immutable(compile_kernel, stream, jax_ones, allocate_pinned):
    _, values = allocate_pinned("f4", 4)
    view = StridedMemoryView.from_dlpack(jax_ones, stream)
    for derived in (view.view(view._layout.reshaped((2, 2))), StridedMemoryView.from_dlpack(view, stream)):
        with pytest.raises(ValueError, match="argument 2 is a JAX array"):
            launch(stream, FOUR_THREADS, compile_kernel(DOUBLE_SOURCE), values, derived)
    with pytest.raises(ValueError, match="JAX array, which is immutable"):
        view.copy_from(StridedMemoryView.from_dlpack(values), stream)
    view.copy_to(StridedMemoryView.from_dlpack(values), stream, blocking=True)
    assert values.tolist() == [1] * 4

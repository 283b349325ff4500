# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The adapters with no GPU: real CPU torch and JAX, and a stub of CuPy over the simulated device."""

import pickle
import weakref

import numpy as np
import pytest
from cuda import core
from cuda.core import LaunchConfig, launch
from cuda.core.utils import StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

FOUR = LaunchConfig(grid=1, block=4)
# `x` is only read, but is not declared const.
TWICE = 'extern "C" __global__ void k(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def create_tensor(torch, allocate_pinned):
    """Returns a CPU tensor of four ones, in memory that the device can access."""
    return lambda: torch.from_numpy(allocate_pinned("f4", 4)[1]).fill_(1)


@pytest.mark.parametrize("writer", ["launch", "module call", "view", "view copy", "pickled code", "saved cubin"])
def test_backward_raises_after_a_kernel_overwrites_a_saved_tensor(torch, compile_kernel, stream, create_tensor, writer):
    source, saved, weights = create_tensor(), create_tensor(), torch.ones(4, requires_grad=True)
    loss, view = (weights * saved).sum(), StridedMemoryView.from_dlpack(saved, -1)
    code = core.Program(TWICE, "c++").compile("cubin")
    if writer == "module call":
        core.Module(TWICE)["k"](source, saved, grid=1, block=4)
    elif writer == "view copy":
        view.copy_from(StridedMemoryView.from_dlpack(source, -1), stream)
    else:
        code = pickle.loads(pickle.dumps(code)) if writer == "pickled code" else code
        code = core.ObjectCode.from_cubin(code.code) if writer == "saved cubin" else code
        launch(stream, FOUR, code.get_kernel("k"), source, view if writer == "view" else saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_backward_succeeds_after_a_kernel_reads_a_saved_tensor(torch, compile_kernel, stream, create_tensor):
    saved, result, weights = create_tensor(), create_tensor(), torch.ones(4, requires_grad=True)
    loss = (weights * saved).sum()
    launch(stream, FOUR, compile_kernel(TWICE), saved, result)
    stream.sync()
    loss.backward()
    assert (weights.grad.tolist(), result.tolist()) == ([1] * 4, [2] * 4)


def test_kernel_writes_inference_tensors_and_parameters(torch, compile_kernel, stream, create_tensor):
    with torch.inference_mode():
        inference_tensor = create_tensor()
    parameter = torch.nn.Parameter(create_tensor())
    launch(stream, FOUR, compile_kernel(TWICE), parameter, inference_tensor)
    launch(stream, FOUR, compile_kernel(TWICE), inference_tensor, parameter)
    stream.sync()
    assert parameter.tolist() == [4] * 4


def test_host_tensor_is_retained_until_its_kernel_is_complete(compile_kernel, stream, create_tensor, block_stream):
    source, result, kernel = create_tensor(), create_tensor(), compile_kernel(TWICE)
    launch(stream, FOUR, kernel, source, result)
    reference, blocker = weakref.ref(source), block_stream(stream)
    launch(stream, FOUR, kernel, source, result)
    del source
    assert reference() is not None
    blocker.set()
    stream.sync()
    assert reference() is None


def test_jax_array_is_viewed_without_a_stream():
    array = pytest.importorskip("jax").numpy.arange(6, dtype="float32").reshape(2, 3)
    view = StridedMemoryView.from_dlpack(array, -1)
    assert (view.ptr, view.shape, view.dtype) == (array.unsafe_buffer_pointer(), (2, 3), np.float32)


PRELUDE = """
    import sys, threading, types, weakref
    import numpy as np
    from cuda.bindings import driver
    from cuda.core import *
    from cuda.core.graph import GraphDefinition
    from cuda.core.utils import StridedMemoryView

    device = Device()
    device.set_current()
    stream, current = device.create_stream(), Stream.from_handle(driver.cuStreamCreate(1)[1])
    module = Module(
        "__global__ void add(int* x) { *x += 1; }"
        "__global__ void spin() { for (long start = clock64(); clock64() - start < 100000000;) {} }"
    )
    add, config = module["add"], LaunchConfig(grid=1, block=1)
    memory = LegacyPinnedMemoryResource().allocate(4)
    values = np.from_dlpack(memory).view("i4")
    raw = Buffer.from_handle(memory.handle, 4)

    def delay(stream):
        launch(stream, config, module["spin"].kernel)
"""
# A CPU build of torch has no streams, so these are supplied. It also reads tensors as a torch before 2.10 does.
TORCH = """
    import torch
    torch.Tensor.__dlpack_c_exchange_api__ = None
    torch.cuda.is_initialized, torch.cuda._initialized = lambda: True, True
    torch.cuda.current_stream = lambda device_id: types.SimpleNamespace(cuda_stream=int(current.handle), stream_id=3)
    torch.Tensor.is_pinned = lambda self: True
    create_array = lambda: torch.from_numpy(values)
"""
CUPY = """
    class CupyStream:
        ptr = int(current.handle)

    class MemoryPointer:
        def __init__(self):
            self.ptr, self.device_id = memory.handle, 0

    class ndarray:
        def __init__(self):
            self.data, self.dtype, self.size, self._c_contiguous = MemoryPointer(), np.dtype("i4"), 1, True
            self.shape, self.strides = (1,), (4,)

    # CuPy 12's function has no parameter.
    cuda = types.SimpleNamespace(Stream=CupyStream, MemoryPointer=MemoryPointer, get_current_stream=CupyStream)
    cuda.runtime = types.SimpleNamespace(getDevice=lambda: 0)
    sys.modules["cupy"] = types.SimpleNamespace(ndarray=ndarray, cuda=cuda)
    create_array = ndarray
"""
ORDERING = """
    def launch_graph(argument):
        GraphDefinition().launch(config, add.kernel, argument).graph.instantiate().launch(stream)

    for wrap in (
        lambda array: array,
        lambda array: StridedMemoryView.from_dlpack(array, -1),
        lambda array: Buffer.from_handle(memory.handle, 4, owner=array),
    ):
        for submit in (
            lambda argument: launch(stream, config, add.kernel, argument),
            lambda argument: add(argument, grid=1, block=1),
            launch_graph,
        ):
            values[0] = 0
            delay(current)
            raw.fill(np.int32(5), stream=current)
            submit(wrap(create_array()))
            delay(stream)
            submit(wrap(create_array()))
            current.sync()
            print(values[0], end="")
            device.sync()
    delay(current)
    raw.fill(np.int32(7), stream=current)
    add(memory.handle, grid=1, block=1)
    current.sync()
    print(values[0])
"""
RETENTION = """
    def count_retained(submit):
        arrays = weakref.WeakSet()
        for wrap in (lambda array: array, lambda array: Buffer.from_handle(memory.handle, 4, owner=array)):
            arrays.add(array := create_array())
            submit(wrap(array))
            del array
        return arrays

    blocker = threading.Event()
    host_launch(current, blocker.wait)
    print(len(count_retained(lambda argument: launch(stream, config, add.kernel, argument))))
    blocker.set()
    device.sync()
    driver.cuStreamBeginCapture(current.handle, 0)
    print(len(count_retained(lambda argument: add(argument, grid=1, block=1))))
    print(driver.cuGraphGetNodes(driver.cuStreamEndCapture(current.handle)[1])[2])
    builder = current.create_graph_builder().begin_building()
    print(len(count_retained(lambda argument: add(argument, grid=1, block=1))))
    builder.close()
"""


@pytest.fixture
def simulate(run_python):
    pytest.importorskip("lark", reason="needs cuda-bindings[simulator]")
    return lambda *parts: run_python(PRELUDE + "".join(parts), CUDA_PYTHON_SIMULATE="1")


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_work_is_ordered_with_the_current_stream(simulate, framework):
    if framework == "torch":
        pytest.importorskip("torch")
    assert simulate(TORCH if framework == "torch" else CUPY, ORDERING) == "7" * 9 + "8"


def test_exchange_api_consumer_uses_the_current_stream(simulate):
    pytest.importorskip("tvm_ffi")
    code = """
    sys.modules["torch"] = None  # tvm_ffi would import it, which takes seconds
    import tvm_ffi
    view = StridedMemoryView.from_buffer(device.allocate(4, stream=stream), (1,), dtype="i4")
    print(tvm_ffi.convert(lambda tensor: tvm_ffi.get_raw_stream(tensor.device))(view) == int(current.handle))
    """
    assert simulate(CUPY, code) == "True"


def test_device_arrays_are_retained_only_by_a_graph_builder(simulate):
    assert simulate(CUPY, RETENTION).split() == ["0", "0", "2", "2"]

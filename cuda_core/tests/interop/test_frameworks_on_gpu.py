# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kernels inside real torch, CuPy and JAX programs."""

import numpy as np
import pytest
from cuda import core
from cuda.core import Buffer, LaunchConfig, Stream, launch
from cuda.core.graph import GraphDefinition
from cuda.core.utils import StridedMemoryView

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.differs_from_nvidia,
    pytest.mark.cuda_hardware("torch, CuPy and JAX use the real driver"),
]

MIB = 1 << 20
FOUR = LaunchConfig(grid=1, block=4)
SOURCE = r"""
struct alignas(64) Map { unsigned long long opaque[16]; };
__global__ void twice(float* x, float* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }
__global__ void spin(void*) { for (long start = clock64(); clock64() - start < 2000000;) {} }
__global__ void copy_tile(const __grid_constant__ Map source, const __grid_constant__ Map target) {
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) float tile[4];
    __shared__ unsigned long long barrier;
    unsigned at = __cvta_generic_to_shared(tile), bar = __cvta_generic_to_shared(&barrier), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(bar) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;" :: "r"(bar) : "memory");
    asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3}], [%2];"
                 :: "r"(at), "l"(&source), "r"(bar), "r"(0) : "memory");
    while (!done)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(bar) : "memory");
    asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%2}], [%1];"
                 :: "l"(&target), "r"(at), "r"(0) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
#endif
}
"""
WRAPPERS = {
    "array": lambda array, address: array,
    "view": lambda array, address: StridedMemoryView.from_dlpack(array, -1),
    "buffer": lambda array, address: Buffer.from_handle(address, array.nbytes, owner=array),
}


@pytest.fixture
def torch(device):
    torch = pytest.importorskip("torch")
    # A first launch of each of torch's kernels loads it, which may wait for the device.
    torch.ones(4, device="cuda").fill_(7).add_(1).add(1).clone().tolist()
    return torch


@pytest.fixture
def module(device, stream):
    module, memory = core.Module(SOURCE), device.allocate(16, stream=stream)
    module["twice"](memory, memory, grid=1, block=4)
    module["spin"](memory, grid=1, block=1)
    device.sync()
    return module


@pytest.fixture(params=WRAPPERS)
def wrap(request):
    def wrap_array(array):
        return WRAPPERS[request.param](array, array.data_ptr() if hasattr(array, "data_ptr") else array.data.ptr)

    return wrap_array


@pytest.fixture
def torch_stream(torch):
    """Makes a new stream torch's current one."""
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        yield Stream.from_handle(side.cuda_stream)


@pytest.mark.parametrize("launcher", ["module call", "core stream"])
def test_torch_graph_reuses_the_memory_of_temporaries(torch, stream, module, wrap, launcher):
    x, result = torch.ones(16 * MIB, device="cuda"), torch.zeros(4, device="cuda")
    twice, graph = module["twice"], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        initial_bytes = torch.cuda.memory_reserved()
        for _ in range(100):
            if launcher == "module call":
                twice(wrap(x + 1), wrap(result), grid=1, block=4)
            else:
                launch(stream, FOUR, twice.kernel, wrap(x + 1), wrap(result))
    assert torch.cuda.memory_reserved() - initial_bytes == 64 * MIB
    x.fill_(3)
    graph.replay()
    assert result.tolist() == [8] * 4


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_unsynchronized_loop_reuses_the_memory_of_temporaries(device, stream, module, wrap, framework):
    library, addresses = pytest.importorskip(framework), set()
    for index in range(100):
        array = library.empty(16 * MIB, device="cuda") if framework == "torch" else library.empty(16 * MIB, "f4")
        addresses.add(array.data_ptr() if framework == "torch" else array.data.ptr)
        launch(stream if index % 2 else device.default_stream, FOUR, module["spin"].kernel, wrap(array))
    assert len(addresses) <= 4


@pytest.mark.parametrize("memory", ["device", "pinned"])
@pytest.mark.parametrize("launcher", ["launch", "graph"])
def test_work_is_ordered_with_torchs_stream(torch, torch_stream, stream, module, delay_stream, wrap, memory, launcher):
    sevens, result = torch.full((4,), 7.0, device="cuda"), torch.zeros(4, device="cuda")
    x = torch.zeros(4, device="cuda") if memory == "device" else torch.zeros(4).pin_memory()
    arguments = wrap(x), wrap(x)
    graph = GraphDefinition().launch(FOUR, module["twice"].kernel, *arguments).graph.instantiate()
    delay_stream(torch_stream, 0.1)
    x.copy_(sevens, non_blocking=True)
    for _ in range(2):
        graph.launch(stream) if launcher == "graph" else launch(stream, FOUR, module["twice"].kernel, *arguments)
        delay_stream(stream, 0.05)
    result.copy_(x, non_blocking=True)
    assert result.tolist() == [28] * 4


def test_copy_and_fill_of_a_tensors_buffer_are_ordered(torch, torch_stream, stream, delay_stream, read_buffer):
    x = torch.zeros(4, device="cuda")
    buffer = Buffer.from_handle(x.data_ptr(), 16, owner=x)
    delay_stream(torch_stream, 0.1)
    x.fill_(7)
    assert read_buffer(buffer, "f4", stream) == [7] * 4
    delay_stream(stream, 0.1)
    buffer.fill(np.float32(3), stream=stream)
    assert x.tolist() == [3] * 4


def test_torch_without_an_exchange_table_is_ordered(torch, torch_stream, stream, module, delay_stream):
    class LegacyTensor(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x, y = (torch.zeros(4, device="cuda").as_subclass(LegacyTensor) for _ in range(2))
    delay_stream(torch_stream, 0.05)
    x.fill_(7)
    delay_stream(stream, 0.1)
    launch(stream, FOUR, module["twice"].kernel, x, y)
    assert y.clone().tolist() == [14] * 4


@pytest.mark.parametrize("kind", ["addresses", "tensor maps"])
@pytest.mark.parametrize("is_captured", [False, True])
def test_call_without_tensors_runs_in_torchs_stream(
    device, torch, torch_stream, module, delay_stream, kind, is_captured
):
    x, y = torch.zeros(4, device="cuda"), torch.zeros(4, device="cuda")
    if kind == "addresses":
        function, arguments, block = module["twice"], (x.data_ptr(), y.data_ptr()), 4
    elif device.compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    else:
        arguments = [StridedMemoryView.from_dlpack(each, -1).as_tensor_map((4,)) for each in (x, y)]
        function, block = module["copy_tile"], 1
    function(*arguments, grid=1, block=block)
    if is_captured:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            function(*arguments, grid=1, block=block)
    delay_stream(torch_stream, 0.1)
    x.fill_(7)
    graph.replay() if is_captured else function(*arguments, grid=1, block=block)
    assert y.tolist() == [14 if kind == "addresses" else 7] * 4


@pytest.mark.parametrize("written", ["tensor", "tensor map"])
def test_backward_raises_only_after_a_write(device, torch, module, written):
    if written == "tensor map" and device.compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    weights = torch.ones(4, device="cuda", requires_grad=True)
    x, y = torch.ones(4, device="cuda"), torch.ones(4, device="cuda")
    read_loss, written_loss = (weights * x).sum(), (weights * y).sum()
    if written == "tensor":
        module["twice"](x, y, grid=1, block=4)
    else:
        maps = [StridedMemoryView.from_dlpack(each, -1).as_tensor_map((4,)) for each in (x, y)]
        module["copy_tile"](*maps, grid=1, block=1)
    read_loss.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written_loss.backward()


@pytest.mark.filterwarnings(r"ignore:::torch\..*")
def test_custom_op_runs_under_reduce_overhead(torch, module, wrap, request):
    function = module["twice"]

    @torch.library.custom_op(f"cuda_core_tests::twice_{request.node.callspec.id}", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        y = torch.empty_like(x)
        function(wrap(x), wrap(y), grid=1, block=4)
        return y

    twice.register_fake(lambda x: torch.empty_like(x))
    torch.compiler.reset()
    compiled = torch.compile(lambda x: twice(twice(x)), mode="reduce-overhead", fullgraph=True)
    for value in range(5):
        assert compiled(torch.full((4,), float(value), device="cuda")).tolist() == [4 * value] * 4


def test_torch_graph_retains_cores_kernel_and_buffer(device, torch, stream):
    buffer, result = device.allocate(16, stream=stream), torch.zeros(4, device="cuda")
    buffer.fill(np.float32(7), stream=stream)
    twice = core.Module(SOURCE)["twice"]
    twice(buffer, result, grid=1, block=4)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        twice(buffer, result, grid=1, block=4)
        del buffer, twice
    device.allocate(16, stream=stream).fill(0, stream=stream)
    device.sync()
    result.zero_()
    graph.replay()
    assert result.tolist() == [14] * 4


@pytest.mark.parametrize("is_captured", [False, True])
def test_call_runs_in_cupys_stream(module, delay_stream, wrap, is_captured):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as side:
        x, y, sevens = (cupy.asarray(np.full(4, value, "f4")) for value in (0, 0, 7))
        if is_captured:
            side.begin_capture()
            module["twice"](wrap(x), y.data.ptr, grid=1, block=4)
            graph = side.end_capture()
        delay_stream(Stream.from_handle(side.ptr), 0.1)
        x.data.copy_from_device_async(sevens.data, 16, side)
        graph.launch(side) if is_captured else module["twice"](wrap(x), y.data.ptr, grid=1, block=4)
        assert y.get().tolist() == [14] * 4


@pytest.mark.parametrize("capture", [None, "relaxed", "global", "definition"])
@pytest.mark.parametrize("kind", ["array", "view"])
def test_jax_array_is_an_argument(device, stream, allocate_pinned, capture, kind):
    jax, (result, values) = pytest.importorskip("jax"), allocate_pinned("f4", 4)
    array = jax.numpy.arange(4, dtype="float32") + 1
    kernel = core.Module(SOURCE.replace("twice(float* x", "twice(const float* x"))["twice"].kernel
    argument = array if kind == "array" else StridedMemoryView.from_dlpack(array, -1)
    if capture is None:
        launch(stream, FOUR, kernel, argument, result)
    elif capture == "definition":
        graph = GraphDefinition().launch(FOUR, kernel, argument, result).graph.instantiate()
    else:
        builder = device.create_graph_builder().begin_building(capture)
        launch(builder, FOUR, kernel, argument, result)
        graph = builder.end_building().complete()
    del array, argument
    jax.numpy.zeros(4, dtype="float32").block_until_ready()
    if capture is not None:
        graph.launch(stream)
    stream.sync()
    assert values.tolist() == [2, 4, 6, 8]

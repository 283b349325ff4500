# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graphs captured by a GraphBuilder. Each kernel appends a decimal digit, so the result encodes execution order."""

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import CUDAError, GraphMemoryResource, LaunchConfig, launch
from cuda.core.graph import (
    AllocNode,
    FreeNode,
    Graph,
    GraphBuilder,
    GraphCompleteOptions,
    GraphDebugPrintOptions,
    KernelNode,
    MemcpyNode,
    MemsetNode,
)

pytestmark = pytest.mark.gpu

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
SOURCE = """
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned int);
extern "C" __global__ void append(int* x, int digit) { *x = *x * 10 + digit; }
extern "C" __global__ void store(float* x, float value) { *x = value; }
extern "C" __global__ void sum(int* x) { x[0] += x[1] + x[2]; }
extern "C" __global__ void set_condition(unsigned long long condition, const int* x) {
    cudaGraphSetConditional(condition, x[1]);
}
extern "C" __global__ void count_down(unsigned long long condition, int* x) {
    cudaGraphSetConditional(condition, --x[1]);
}
"""


@pytest.fixture
def builder(device):
    builder = device.create_graph_builder().begin_building()
    yield builder
    builder.close()


@pytest.fixture
def digits(compile_kernel, allocate_pinned, stream):
    class DigitRecorder:
        buffer, view = allocate_pinned("i4", 3)
        kernel = compile_kernel(SOURCE, "append")

        def append(self, builder, digit, index=0):
            launch(builder, SINGLE_THREAD, self.kernel, self.buffer.handle + 4 * index, np.int32(digit))
            return builder

        def run(self, graph, choice=0):
            self.view[:] = 0, choice, 0
            graph.launch(stream)
            stream.sync()
            return self.view[0]

    return DigitRecorder()


def test_captured_work_runs_only_on_graph_launch(digits, device, builder, stream):
    graph = digits.append(digits.append(builder, 1), 2).end_building().complete()
    assert digits.view[0] == 0
    graph.upload(stream)
    graph.launch(stream)
    graph.launch(device.default_stream)
    device.sync()
    assert digits.view[0] == 1212


@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_capture_succeeds_in_each_mode(digits, stream, mode):
    builder = stream.create_graph_builder()
    assert (builder.is_building, builder.stream) == (False, stream)
    assert digits.append(builder.begin_building(mode), 7).is_building
    graph = builder.end_building().complete(GraphCompleteOptions(upload_stream=stream, use_node_priority=True))
    builder.close()
    assert (builder.is_closed, digits.run(graph)) == (True, 7)


@pytest.mark.parametrize("close_explicitly", [True, False])
def test_discarded_builder_ends_its_capture(digits, stream, close_explicitly):
    builder = digits.append(stream.create_graph_builder().begin_building(), 1)
    if close_explicitly:
        builder.close()
    del builder
    digits.append(stream, 2).sync()
    assert digits.view[0] == 2


def test_out_of_order_builder_calls_raise(device):
    builder = device.create_graph_builder()
    for call in (builder.end_building, builder.complete, lambda: builder.graph_definition):
        with pytest.raises(RuntimeError):
            call()
    with pytest.raises(ValueError, match="Unsupported build mode"):
        builder.begin_building("strict")
    builder.begin_building()
    for call in (builder.begin_building, builder.complete, lambda: builder.graph_definition):
        with pytest.raises(RuntimeError):
            call()
    graph = builder.end_building().complete()
    with pytest.raises(RuntimeError, match="Cannot resume"):
        builder.begin_building()
    builder.close()
    graph.close()
    for call in (builder.complete, lambda: graph.launch(device.default_stream)):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    assert (graph.is_closed, int(graph.handle)) == (True, 0)
    with pytest.raises(NotImplementedError):
        GraphBuilder()
    with pytest.raises(RuntimeError):
        Graph()


def test_invalidated_capture_raises_and_leaves_stream_usable(digits, stream):
    builder = digits.append(stream.create_graph_builder().begin_building(), 1)
    with pytest.raises(CUDAError):
        stream.sync()
    with pytest.raises(CUDAError, match="INVALIDATED"):
        builder.end_building()
    with pytest.raises(RuntimeError):
        builder.complete()
    digits.append(stream, 2).sync()
    assert digits.view[0] == 2


def test_forks_run_between_split_and_join(compile_kernel, digits, builder):
    digits.append(builder, 1, index=1)
    root, left, right = builder.split(3)
    digits.append(left, 2, index=1)
    digits.append(right, 3, index=2)
    assert (root, left.is_join_required, root.is_join_required) == (builder, True, False)
    with pytest.raises(RuntimeError):
        left.end_building()
    assert GraphBuilder.join(GraphBuilder.join(left, right), root) is root
    assert (left.is_closed, right.is_closed) == (True, True)
    launch(root, SINGLE_THREAD, compile_kernel(SOURCE, "sum"), digits.buffer)
    assert digits.run(root.end_building().complete()) == 12 + 3
    assert len(root.graph_definition.nodes()) == 4


def test_unjoined_fork_raises(digits, builder):
    with pytest.raises(ValueError, match="split count"):
        builder.split(1)
    with pytest.raises(ValueError, match="at least two"):
        GraphBuilder.join(builder)
    with pytest.raises(TypeError):
        GraphBuilder.join(builder, builder.stream)
    _fork = digits.append(builder.split(2)[1], 1)
    with pytest.raises(CUDAError, match="UNJOINED"):
        builder.end_building()


def test_child_graph_and_callback_run_in_capture_order(digits, device, builder):
    child, observed = digits.append(device.create_graph_builder().begin_building(), 2), []
    with pytest.raises(ValueError, match="finished building"):
        builder.embed(child)
    digits.append(builder, 1).embed(child.end_building())
    child.close()
    builder.callback(lambda: observed.append(int(digits.view[0])))
    assert digits.run(digits.append(builder, 3).end_building().complete()) == 123
    assert observed == [12]


@pytest.mark.parametrize(
    ("create_bodies", "expected_results"),
    [
        (lambda builder, condition: [builder.if_then(condition)], [89, 819, 819, 819]),
        (lambda builder, condition: builder.if_else(condition), [829, 819, 819, 819]),
        (lambda builder, condition: builder.switch(condition, 3), [819, 829, 839, 89]),
    ],
)
def test_kernel_selects_conditional_branch(compile_kernel, digits, builder, create_bodies, expected_results):
    condition = builder.create_condition()
    launch(digits.append(builder, 8), SINGLE_THREAD, compile_kernel(SOURCE, "set_condition"), condition, digits.buffer)
    for digit, body in enumerate(create_bodies(builder, condition), 1):
        digits.append(body.begin_building(), digit).end_building()
    graph = digits.append(builder, 9).end_building().complete()
    assert [digits.run(graph, choice) for choice in range(4)] == expected_results


def test_while_body_contains_explicitly_built_conditional(compile_kernel, digits, builder):
    condition = builder.create_condition(default_value=1)
    loop = digits.append(builder.while_loop(condition).begin_building(), 1)
    launch(loop, SINGLE_THREAD, compile_kernel(SOURCE, "count_down"), condition, digits.buffer)
    inner_condition = loop.create_condition()
    launch(loop, SINGLE_THREAD, compile_kernel(SOURCE, "set_condition"), inner_condition, digits.buffer)
    loop.if_then(inner_condition).graph_definition.launch(SINGLE_THREAD, digits.kernel, digits.buffer, np.int32(0))
    loop.end_building()
    graph = builder.end_building().complete()
    assert [digits.run(graph, iteration_count) for iteration_count in (3, 1)] == [10101, 1]


def test_update_requires_same_topology(digits, device):
    def capture_digits(*values):
        builder = device.create_graph_builder().begin_building()
        for digit in values:
            digits.append(builder, digit)
        return builder.end_building()

    graph = capture_digits(1, 2).complete()
    graph.update(capture_digits(3, 4))
    with pytest.raises(CUDAError, match="TOPOLOGY_CHANGED"):
        graph.update(capture_digits(5))
    with pytest.raises(TypeError):
        graph.update(graph)
    assert digits.run(graph) == 34


def test_captured_nodes_can_be_read_and_updated(digits, device, builder, stream):
    scratch = device.allocate(12, stream=stream)
    stream.sync()
    scratch.fill(np.int32(4), stream=builder)
    launch(builder, SINGLE_THREAD, digits.kernel, scratch, np.int32(1))
    scratch.copy_to(digits.buffer, stream=builder)
    definition = builder.end_building().graph_definition
    builder.close()
    fill, kernel, copy = (
        next(node for node in definition.nodes() if type(node) is node_class)
        for node_class in (MemsetNode, KernelNode, MemcpyNode)
    )
    assert definition.edges() == {(fill, kernel), (kernel, copy)}
    assert (fill.value, copy.dst, copy.src, copy.size) == (4, digits.buffer.handle, scratch.handle, 12)
    assert (kernel.kernel, kernel.grid) == (digits.kernel, (1, 1, 1))
    fill.update(value=np.int32(5))
    kernel.update(args=(scratch, np.int32(2)))
    copy.update(size=4)
    copy.launch(SINGLE_THREAD, digits.kernel, digits.buffer, np.int32(3))
    assert (digits.run(definition.instantiate()), digits.view[1]) == (523, 0)


@pytest.mark.differs_from_nvidia
def test_captured_node_retains_kernel_parameter_types(compile_kernel, allocate_pinned, builder, stream):
    out, view = allocate_pinned("f4")
    launch(builder, SINGLE_THREAD, compile_kernel(SOURCE, "store"), out, 1.5)
    (node,) = builder.end_building().graph_definition.nodes()
    node.update(args=(out, 7))
    builder.complete().launch(stream)
    stream.sync()
    assert view[0] == 7.0


def test_debug_dot_print_accepts_non_ascii_path(digits, builder, tmp_path):
    dot_path = tmp_path / "mý graph.dot"
    digits.append(builder, 1).end_building().debug_dot_print(str(dot_path), GraphDebugPrintOptions(verbose=True))
    assert dot_path.read_text().startswith("digraph")
    assert "append" in dot_path.read_text()


def test_buffer_closed_during_capture_adds_free_node(digits, device, builder):
    resource = GraphMemoryResource(device)
    assert (resource, resource.device_id, resource.is_host_accessible) == (GraphMemoryResource(0), 0, False)
    with resource.allocate(12, stream=builder) as scratch:
        scratch.fill(np.int32(6), stream=builder)
        launch(builder, SINGLE_THREAD, digits.kernel, scratch, np.int32(1))
        scratch.copy_to(digits.buffer, stream=builder)
        address = scratch.handle
    nodes = {type(node): node for node in builder.end_building().graph_definition.nodes()}
    assert (nodes[AllocNode].dptr, nodes[AllocNode].bytesize, nodes[FreeNode].dptr) == (address, 12, address)
    assert (nodes[AllocNode].memory_type, nodes[AllocNode].device_id) == ("device", 0)
    graph = builder.complete()
    assert [digits.run(graph), digits.run(graph)] == [61, 61]
    assert resource.attributes.used_mem_high >= 12
    resource.trim()
    resource.attributes.used_mem_high = 0
    assert resource.attributes.used_mem_high == resource.attributes.used_mem_current
    with pytest.raises(AttributeError):
        resource.attributes.used_mem_high = 1


def test_unfreed_graph_allocation_holds_result(device, builder, stream, read_buffer):
    resource = GraphMemoryResource(device)
    with pytest.raises(RuntimeError, match="non-capturing"):
        resource.allocate(4, stream=stream)
    result = resource.allocate(8, stream=builder)
    result.fill(np.int32(9), stream=builder)
    graph = builder.end_building().complete(GraphCompleteOptions(auto_free_on_launch=True))
    graph.launch(stream)
    graph.launch(stream)
    assert read_buffer(result, "i4", stream) == [9, 9]
    result.close(stream)


def test_externally_added_conditional_node_is_listed(builder, device):
    graph = builder.end_building().graph_definition
    params = driver.CUgraphNodeParams()
    params.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    params.conditional.handle, params.conditional.size = graph.create_condition().handle, 1
    params.conditional.ctx = device.context.handle
    add_node = driver.cuGraphAddNode if driver.CUDA_VERSION >= 13000 else driver.cuGraphAddNode_v2
    assert not add_node(graph.handle, [], None, 0, params)[0]
    (node,) = graph.nodes()
    is_queryable = min(driver.CUDA_VERSION, driver.cuDriverGetVersion()[1]) >= 13020
    assert (type(node).__name__, len(node.branches)) == (("IfNode", 1) if is_queryable else ("ConditionalNode", 0))


@pytest.mark.differs_from_nvidia
@pytest.mark.cuda_hardware("torch uses the real driver")
def test_graph_launch_is_ordered_with_current_torch_stream(compile_kernel, device, builder, stream, delay_stream):
    torch = pytest.importorskip("torch")
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    x.fill_(1).clone()
    launch(builder, SINGLE_THREAD, compile_kernel(SOURCE, "append"), x, 2)
    graph = builder.end_building().complete()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        delay_stream(device.create_stream(torch.cuda.current_stream()))
        x.fill_(4)
        graph.launch(stream)
        delay_stream(stream)
        graph.launch(stream)
        assert x.item() == 422

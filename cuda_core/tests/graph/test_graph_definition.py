# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Explicitly constructed graphs. Each kernel appends a decimal digit, so the result encodes execution order."""

import ctypes
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import CUDAError, LaunchConfig
from cuda.core.graph import ExecutableKernelNode, GraphDefinition, IfElseNode, IfNode, SwitchNode, WhileNode

pytestmark = pytest.mark.gpu

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
SOURCE = """
extern "C" __global__ void append(int* x, int digit) { *x = *x * 10 + digit; }
extern "C" __global__ void count(int* x) { atomicAdd(x, 1); }
extern "C" __global__ void store(float* x, float value) { *x = value; }
extern "C" __global__ void shared(int* x, int n) { extern __shared__ volatile int s[]; s[n] = 9; *x = s[n]; }
"""


@pytest.fixture
def graph(device):
    return GraphDefinition()


@pytest.fixture
def digits(compile_kernel, allocate_pinned, stream):
    class DigitRecorder:
        buffer, view = allocate_pinned("i4", 4)
        kernel = compile_kernel(SOURCE, "append")

        def append(self, predecessor, digit):
            return predecessor.launch(SINGLE_THREAD, self.kernel, self.buffer, np.int32(digit))

        def run(self, graph):
            self.view[:] = 0
            (graph.instantiate() if isinstance(graph, GraphDefinition) else graph).launch(stream)
            stream.sync()
            return self.view[0]

    return DigitRecorder()


def test_nodes_run_after_their_dependencies(digits, graph):
    first = digits.append(graph, 1)
    left, right = digits.append(first, 2), first.join()
    joined = left.join(right)
    last = digits.append(joined, 3)
    assert digits.run(graph) == 123
    assert graph.nodes() == {first, left, right, joined, last}
    assert graph.edges() == {(first, left), (first, right), (left, joined), (right, joined), (joined, last)}
    assert (first.succ, joined.pred, first.graph) == ({left, right}, {left, right}, graph)
    assert next(iter(last.pred)) is weakref.ref(joined)()
    assert first.type == driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL
    assert (first.kernel, first.config, first.shmem_size) == (digits.kernel, SINGLE_THREAD, 0)


@pytest.mark.differs_from_nvidia
def test_in_place_union_adds_edge(digits, graph):
    first, second = (digits.append(graph, digit) for digit in (1, 2))
    second.succ |= {first}
    assert digits.run(graph) == 21


def test_edges_can_be_modified_and_nodes_destroyed(digits, graph):
    first, second, third = (digits.append(graph, digit) for digit in (1, 2, 3))
    third.succ.add(first)
    second.pred = [first]
    assert digits.run(graph) == 312
    first.destroy()
    first.destroy()
    second.succ.add(third)
    assert (first.is_valid, digits.run(graph), graph.nodes()) == (False, 23, {second, third})
    with pytest.raises(RuntimeError):
        digits.append(first, 4)


@pytest.mark.differs_from_nvidia
def test_random_edge_edits_match_reference_model(graph):
    nodes, expected_edges, rng = [graph.empty() for _ in range(8)], set(), random.Random(6)
    for _ in range(150):
        index = rng.randrange(7)
        node, others = nodes[index], set(rng.choices(nodes[index + 1 :], k=2))
        edges = {(node, other) for other in others}
        existing_edges = {edge for edge in expected_edges if edge[0] is node}
        match rng.randrange(4):
            case 0:
                node.succ.update(others)
                expected_edges |= edges
            case 1:
                node.succ -= others
                expected_edges -= edges
            case 2:
                node.succ = others
                expected_edges = expected_edges - existing_edges | edges
            case 3:
                node.pred.clear()
                expected_edges = {edge for edge in expected_edges if edge[1] is not node}
        assert graph.edges() == expected_edges


@pytest.mark.differs_from_nvidia
def test_cross_graph_edges_and_conditions_raise(graph):
    node, other, external_node = graph.empty(), graph.empty(), GraphDefinition().empty()
    with pytest.raises(ValueError, match="another graph"):
        node.succ = [other, external_node]
    with pytest.raises(ValueError, match="another graph"):
        node.join(external_node)
    with pytest.raises(ValueError, match="another graph"):
        graph.if_then(GraphDefinition().create_condition())
    assert (graph.edges(), len(graph.nodes())) == (set(), 2)


def test_allocation_memset_memcpy_and_free_nodes(digits, graph):
    allocation = graph.allocate(16)
    clear_node = allocation.memset(allocation.dptr, 0, 16)
    strided_memset = clear_node.memset(allocation.dptr, np.int32(7), 1, 2, 8)
    copy = strided_memset.memcpy(digits.buffer, allocation.dptr, 16)
    assert copy.deallocate(allocation.dptr).dptr == allocation.dptr
    digits.run(graph)
    assert digits.view.tolist() == [7, 0, 7, 0]
    assert (allocation.bytesize, allocation.device_id) == (16, 0)
    assert (allocation.memory_type, allocation.peer_access) == ("device", ())
    assert (strided_memset.dptr, strided_memset.value, strided_memset.element_size) == (allocation.dptr, 7, 4)
    assert (strided_memset.width, strided_memset.height, strided_memset.pitch) == (1, 2, 8)
    assert (copy.dst, copy.src, copy.size) == (digits.buffer.handle, allocation.dptr, 16)


@pytest.mark.parametrize(
    ("add_node", "error", "message"),
    [
        pytest.param(
            lambda graph, digits: graph.memset(digits.buffer, 0, 17),
            ValueError,
            "17 bytes of dst, which has 16",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.memset(digits.buffer, b"ab", 2, 3, 8),
            ValueError,
            "20 bytes of dst",
            marks=pytest.mark.differs_from_nvidia,
        ),
        (lambda graph, digits: graph.memset(digits.buffer, 256, 1), OverflowError, "0 to 255"),
        (lambda graph, digits: graph.memset(digits.buffer, 0, 1, dst_owner=digits), ValueError, "dst_owner"),
        pytest.param(
            lambda graph, digits: graph.memcpy(digits.buffer, digits.buffer.handle + 12, 8, src_owner=digits.buffer),
            ValueError,
            "which has 4",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.memcpy(digits.buffer, 1.0, 8),
            TypeError,
            "src must be",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.launch(SINGLE_THREAD, digits.kernel, digits.buffer),
            TypeError,
            r"append\(int\* x, int digit\) takes 2",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.launch(SINGLE_THREAD, digits.kernel, digits.buffer, 2**32 + 5),
            OverflowError,
            "argument 2",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.launch(SINGLE_THREAD, digits.kernel, digits.view.view("f4"), 1),
            TypeError,
            "float32 array",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.launch(LaunchConfig(grid=1, block=2048), digits.kernel, None, 1),
            CUDAError,
            "limit is 1024",
            marks=pytest.mark.differs_from_nvidia,
        ),
        (lambda graph, digits: graph.allocate(4, memory_type="disk"), ValueError, "memory_type"),
        (lambda graph, digits: graph.embed(digits), TypeError, "GraphDefinition"),
        pytest.param(
            lambda graph, digits: graph.switch(graph.create_condition(), 0),
            ValueError,
            "at least 1",
            marks=pytest.mark.differs_from_nvidia,
        ),
        pytest.param(
            lambda graph, digits: graph.debug_dot_print("missing directory/graph.dot"),
            FileNotFoundError,
            "missing directory",
            marks=pytest.mark.differs_from_nvidia,
        ),
    ],
)
def test_invalid_argument_raises_and_adds_no_node(digits, graph, add_node, error, message):
    with pytest.raises(error, match=message):
        add_node(graph, digits)
    assert graph.nodes() == set()


@pytest.mark.differs_from_nvidia
def test_arguments_are_converted_on_node_creation_and_update(compile_kernel, digits, graph):
    kernel, floats = compile_kernel(SOURCE, "store"), digits.view.view("f4")
    node = graph.launch(SINGLE_THREAD, kernel, floats, 2.5)
    executable = graph.instantiate()
    node.update(args=(floats, 3))
    results = [digits.run(executable), digits.run(graph)]
    executable[node].update(config=SINGLE_THREAD, kernel=kernel, args=(digits.buffer, np.float64(4)))
    assert np.array([*results, digits.run(executable)]).view("f4").tolist() == [2.5, 3, 4]


@pytest.mark.differs_from_nvidia
def test_node_applies_launch_config_attributes(compile_kernel, digits, graph):
    config = LaunchConfig(grid=1, block=1, shmem_size=64_000, priority=-1, is_cooperative=True)
    node = graph.launch(config, compile_kernel(SOURCE, "shared"), digits.buffer, 15_999)
    assert (node.config, digits.run(graph)) == (config, 9)
    with pytest.raises(ValueError, match="is_cooperative from True to False"):
        node.update(config=SINGLE_THREAD)


@pytest.mark.differs_from_nvidia
@pytest.mark.cuda_hardware("the simulated device reports no clusters")
def test_node_launches_with_clusters(compile_kernel, digits, device, graph):
    if not device.properties.cluster_launch:
        pytest.skip("the device has no clusters")
    node = graph.launch(LaunchConfig(grid=3, cluster=2, block=1), compile_kernel(SOURCE, "count"), digits.buffer)
    assert (node.grid, node.config.grid, digits.run(graph)) == ((6, 1, 1), (3, 1, 1), 6)
    node.update(config=LaunchConfig(grid=4, cluster=2, block=1))
    assert digits.run(graph) == 8


def test_update_preserves_omitted_parameters(compile_kernel, digits, graph):
    node = digits.append(graph, 1)
    executable = graph.instantiate()
    node.update(args=(digits.buffer, np.int32(2)))
    assert (digits.run(executable), digits.run(graph)) == (1, 2)
    with pytest.raises(ValueError, match="args"):
        node.update(kernel=compile_kernel(SOURCE, "count"))
    node.update(kernel=compile_kernel(SOURCE, "count"), args=(digits.buffer,))
    node.update(config=LaunchConfig(grid=2, block=3))
    executable.update(graph)
    assert (digits.run(executable), node.block) == (6, (3, 1, 1))


def test_executable_node_update_does_not_modify_definition(digits, device, graph, allocate_pinned, stream):
    (source, values), scratch, calls = allocate_pinned("i4", 2), device.allocate(4, stream=stream), []
    values[:] = 5, 6
    fill = graph.memset(scratch, np.int32(1), 1)
    result = fill.memcpy(digits.buffer, scratch, 4)
    copy = result.memcpy(digits.buffer.handle + 4, source, 4)
    kernel = digits.append(copy, 2)
    call = kernel.callback(lambda: calls.append("old"))
    executable = graph.instantiate()
    executable[fill].update(dst=scratch, value=np.int32(3), width=1)
    executable[copy].update(dst=digits.buffer.handle + 8, src=source.handle + 4, size=4)
    executable[kernel].update(config=SINGLE_THREAD, kernel=digits.kernel, args=(digits.buffer, np.int32(4)))
    executable[call].update(lambda: calls.append("new"))
    assert (digits.run(executable), digits.view[1], digits.view[2]) == (34, 0, 6)
    assert (digits.run(graph), digits.view[1], calls) == (12, 5, ["new", "old"])
    executable[kernel].disable()
    assert type(executable[kernel]) is ExecutableKernelNode
    assert (executable[kernel].is_enabled, digits.run(executable)) == (False, 3)
    executable[kernel].enable()
    assert digits.run(executable) == 34
    with pytest.raises(TypeError):
        executable[graph.empty()]


def test_child_graph_is_replaceable_clone(digits, graph):
    def create_child(digit):
        definition = GraphDefinition()
        digits.append(definition, digit)
        return definition

    original = create_child(2)
    node = digits.append(graph, 1).embed(original)
    original.memset(digits.buffer, 9, 4)
    clone = node.child_graph
    (inner,) = clone.nodes()
    inner.update(args=(digits.buffer, np.int32(3)))
    executable = graph.instantiate()
    node.update(create_child(4))
    assert (digits.run(executable), digits.run(graph), clone.is_valid, inner.is_valid) == (13, 14, False, False)
    executable = graph.instantiate()
    executable[node].update(create_child(5))
    assert digits.run(executable) == 15
    with pytest.raises((ValueError, CUDAError)):
        node.update(graph)


def test_event_nodes_order_two_graphs(digits, delay_stream, device, graph, stream):
    initial_event, event = device.create_event(), device.create_event()
    other_stream, waiting_graph = device.create_stream(), GraphDefinition()
    record, wait = digits.append(graph, 1).record(initial_event), waiting_graph.wait(initial_event)
    digits.append(wait, 2)
    second = waiting_graph.instantiate()
    record.update(event)
    second[wait].update(event)
    assert (record.event, wait.event) == (event, initial_event)
    first = graph.instantiate()
    initial_event.close()
    delay_stream(stream)
    first.launch(stream)
    second.launch(other_stream)
    device.sync()
    assert (digits.view[0], wait.event.is_done) == (12, True)


def test_ctypes_callback_receives_copy_of_user_data(digits, graph):
    observed, data = [], bytearray(b"abc")
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda address: observed.append(ctypes.string_at(address, 3)))
    node = graph.callback(function, user_data=data)
    data[:] = b"xyz"
    digits.run(graph)
    assert (observed, node.callback) == ([b"abc"], None)
    node.update(observed.clear)
    digits.run(graph)
    assert (observed, node.callback) == ([], observed.clear)


def test_each_conditional_type_uses_default_value(digits, graph):
    conditions = [graph.create_condition(value) for value in (1, 0, 2, 0)]
    if_node = graph.if_then(conditions[0])
    if_else_node = if_node.if_else(conditions[1])
    switch_node = if_else_node.switch(conditions[2], 3)
    while_node = switch_node.while_loop(conditions[3])
    for digit, body in enumerate(
        [if_node.then, if_else_node.then, if_else_node.else_, *switch_node.branches, while_node.body], 1
    ):
        digits.append(body, digit)
    assert digits.run(graph) == 136
    assert [(node.cond_type, node.condition) for node in (if_node, while_node)] == [
        ("if", conditions[0]),
        ("while", conditions[3]),
    ]
    assert [type(node) for node in (if_node, if_else_node, switch_node, while_node)] == [
        IfNode,
        IfElseNode,
        SwitchNode,
        WhileNode,
    ]


@pytest.mark.differs_from_nvidia
def test_conditional_node_is_listed_with_its_subclass(graph):
    graph.while_loop(graph.create_condition()).body.empty()
    (node,) = graph.nodes()
    assert (type(node), len(node.body.nodes())) == (WhileNode, 1)


def test_graph_and_node_ids_are_unique(graph):
    if min(driver.CUDA_VERSION, driver.cuDriverGetVersion()[1]) < 13010:
        with pytest.raises(RuntimeError, match=r"13\.1"):
            _ = graph.id
        return
    first, second, executables = graph.empty(), graph.empty(), [graph.instantiate(), graph.instantiate()]
    assert first.local_id != second.local_id
    assert first.tools_id != second.tools_id
    assert graph.id != GraphDefinition().id
    assert executables[0].id != executables[1].id


@pytest.mark.differs_from_nvidia
def test_thread_without_context_can_build_and_launch(digits, graph):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: digits.run(digits.append(graph, 5).graph)).result() == 5


def test_fan_out_and_fan_in_edges_are_added_and_removed_individually(device):
    definition = GraphDefinition()
    source, middle_nodes = definition.empty(), [definition.empty() for _ in range(50)]
    for middle_node in middle_nodes * 2:
        source.succ.add(middle_node)
    sink = definition.empty()
    sink.pred.update(middle_nodes)
    for middle_node in middle_nodes[::2]:
        middle_node.succ.discard(sink)
        source.succ.discard(middle_node)
    assert set(source.succ) == set(sink.pred) == set(middle_nodes[1::2])
    assert len(source.succ) == 25
    assert (middle_nodes[0] in source.succ, middle_nodes[1] in sink.pred, sink in source.succ) == (False, True, False)

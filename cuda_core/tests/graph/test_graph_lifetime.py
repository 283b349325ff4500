# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The objects that a graph points to live exactly as long as the graph, a clone or a launch needs them."""

import gc
import random
import subprocess
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Buffer, DeviceMemoryResource, LaunchConfig, Program, host_launch, launch
from cuda.core.graph import ChildGraphNode, GraphDefinition

pytestmark = pytest.mark.gpu

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
COPY_SOURCE = 'extern "C" __global__ void k(const int* from, int* to) { *to = *from; }'


class Owner:
    def __call__(self):
        pass


@pytest.fixture
def harness(compile_kernel, allocate_pinned, stream):
    class Harness:
        (memory, values), (output, view) = allocate_pinned("i4"), allocate_pinned("i4")
        kernel = compile_kernel(COPY_SOURCE)

        def create_tracked_buffer(self):
            """Return a Buffer that contains 5, and a weak reference to its owner."""
            owner, self.values[0] = Owner(), 5
            return Buffer.from_handle(self.memory.handle, 4, owner=owner), weakref.ref(owner)

        def wait_until_freed(self, owner_ref, timeout=20.0):
            """Poll `owner_ref`, because the driver releases user objects on its own thread."""
            deadline = time.monotonic() + timeout
            while owner_ref() is not None and time.monotonic() < deadline:
                stream.sync()
                time.sleep(0.002)
            return owner_ref() is None

        def is_retained(self, owner_ref):
            return not self.wait_until_freed(owner_ref, 0.05)

        def run(self, graph):
            self.view[0] = 0
            graph.launch(stream)
            stream.sync()
            return self.view[0]

    return Harness()


def add_kernel_node(harness, graph, source):
    return graph.launch(SINGLE_THREAD, harness.kernel, source, harness.output)


def add_memcpy_node(harness, graph, source):
    return graph.memcpy(harness.output, source, 4)


def add_address_memcpy_node(harness, graph, source):
    return graph.memcpy(harness.output, source.handle, 4, src_owner=source.owner)


def add_child_graph_node(harness, graph, source):
    return graph.embed(add_kernel_node(harness, GraphDefinition(), source).graph)


def add_conditional_node(harness, graph, source):
    node = graph.if_then(graph.create_condition(1))
    add_kernel_node(harness, node.then, source)
    return node


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    "add_node", [add_kernel_node, add_memcpy_node, add_address_memcpy_node, add_child_graph_node, add_conditional_node]
)
def test_executable_graph_retains_objects_of_its_definition(harness, add_node):
    source, owner_ref = harness.create_tracked_buffer()
    executable = add_node(harness, GraphDefinition(), source).graph.instantiate()
    source.close()
    assert harness.is_retained(owner_ref)
    assert harness.run(executable) == 5
    executable.close()
    assert harness.wait_until_freed(owner_ref)


@pytest.mark.parametrize("add_node", [add_kernel_node, add_memcpy_node, add_child_graph_node])
def test_destroyed_node_releases_its_objects(harness, add_node):
    (source, owner_ref), graph = harness.create_tracked_buffer(), GraphDefinition()
    node = add_node(harness, graph, source)
    del source
    assert harness.is_retained(owner_ref)
    node.destroy()
    assert harness.wait_until_freed(owner_ref)


def test_node_objects_are_retained_only_by_executable_graphs_that_contain_the_node(harness):
    graph, rng = GraphDefinition(), random.Random(0)
    tracked_buffers = [harness.create_tracked_buffer() for _ in range(80)]
    nodes = [add_kernel_node(harness, graph, source) for source, _ in tracked_buffers[:40]]
    early_executable = graph.instantiate()
    nodes += [add_kernel_node(harness, graph, source) for source, _ in tracked_buffers[40:]]
    owner_refs, destroyed_indices = [owner_ref for _, owner_ref in tracked_buffers], rng.sample(range(80), 30)
    del tracked_buffers
    for index in destroyed_indices:
        nodes[index].destroy()
    assert all(harness.wait_until_freed(owner_refs[index]) for index in destroyed_indices if index >= 40)
    assert {index for index in range(80) if owner_refs[index]() is None} == {
        index for index in destroyed_indices if index >= 40
    }
    del graph, nodes
    assert all(map(harness.wait_until_freed, owner_refs[40:]))
    assert None not in [owner_ref() for owner_ref in owner_refs[:40]]
    early_executable.close()
    assert all(map(harness.wait_until_freed, owner_refs))


def test_node_update_releases_only_replaced_objects(harness):
    (source, owner_ref), graph = harness.create_tracked_buffer(), GraphDefinition()
    kernel, copy = add_kernel_node(harness, graph, source), add_memcpy_node(harness, graph, source)
    del source
    kernel.update(config=LaunchConfig(grid=2, block=1))
    copy.update(src=harness.memory)
    assert harness.is_retained(owner_ref)
    executable = graph.instantiate()
    kernel.update(args=(harness.memory, harness.output))
    assert harness.is_retained(owner_ref)
    executable.update(graph)
    harness.run(executable)
    assert harness.wait_until_freed(owner_ref)


def test_driver_clone_retains_node_objects(harness):
    source, owner_ref = harness.create_tracked_buffer()
    graph = add_kernel_node(harness, GraphDefinition(), source).graph
    status, clone = driver.cuGraphClone(graph.handle)
    del source, graph
    assert (status, harness.is_retained(owner_ref)) == (0, True)
    driver.cuGraphDestroy(clone)
    assert harness.wait_until_freed(owner_ref)


@pytest.mark.parametrize("scenario", ["definition", "closed view", "replaced view"])
def test_running_launch_retains_node_objects(harness, stream, scenario):
    (source, owner_ref), unblock_event, graph = harness.create_tracked_buffer(), threading.Event(), GraphDefinition()
    node = add_kernel_node(
        harness, graph.callback(lambda: unblock_event.wait(20)), source if scenario == "definition" else harness.memory
    )
    executable = graph.instantiate()
    if scenario != "definition":
        executable[node].update(config=SINGLE_THREAD, kernel=harness.kernel, args=(source, harness.output))
    executable.launch(stream)
    if scenario == "replaced view":
        executable[node].update(config=SINGLE_THREAD, kernel=harness.kernel, args=(harness.memory, harness.output))
    else:
        executable.close()
    del source, graph, node
    time.sleep(0.05)
    was_retained = owner_ref() is not None
    unblock_event.set()
    stream.sync()
    assert (was_retained, harness.view[0]) == (True, 5)
    if scenario == "replaced view":
        executable.close()
    assert harness.wait_until_freed(owner_ref)


@pytest.mark.differs_from_nvidia
def test_executable_node_updates_release_previous_arguments(harness, stream):
    node = add_kernel_node(harness, GraphDefinition(), harness.memory)
    executable, owner_refs = node.graph.instantiate(), []
    for _ in range(5):
        source, owner_ref = harness.create_tracked_buffer()
        executable[node].update(config=SINGLE_THREAD, kernel=harness.kernel, args=(source, harness.output))
        executable.launch(stream)
        owner_refs.append(owner_ref)
    del source
    assert all(map(harness.wait_until_freed, owner_refs[:-1]))
    assert harness.is_retained(owner_refs[-1])


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("launch_target", ["builder", "fork", "body", "child"])
def test_capture_retains_kernel_and_operands(harness, device, launch_target):
    (source, owner_ref), builder = harness.create_tracked_buffer(), device.create_graph_builder().begin_building()
    target_builder = {
        "builder": lambda: builder,
        "fork": lambda: builder.split(2)[1],
        "body": lambda: builder.if_then(builder.create_condition(1)).begin_building(),
        "child": lambda: device.create_graph_builder().begin_building(),
    }[launch_target]()
    launch(
        target_builder,
        SINGLE_THREAD,
        Program(COPY_SOURCE, "c++").compile("cubin").get_kernel("k"),
        source,
        np.from_dlpack(harness.output).view("i4"),
    )
    if launch_target == "fork":
        builder.join(builder, target_builder)
    elif launch_target == "body":
        target_builder.end_building()
    elif launch_target == "child":
        builder.embed(target_builder.end_building())
    executable = builder.end_building().complete()
    for resource in (source, target_builder, builder):
        resource.close()
    assert harness.is_retained(owner_ref)
    assert harness.run(executable) == 5
    del executable
    assert harness.wait_until_freed(owner_ref)


def test_callback_lives_as_long_as_its_graph(harness):
    function = Owner()
    function_ref, executable = weakref.ref(function), GraphDefinition().callback(function).graph.instantiate()
    del function
    harness.run(executable)
    assert harness.is_retained(function_ref)
    del executable
    assert harness.wait_until_freed(function_ref)


class Model:
    """Owns a graph that refers back to the Model, which forms a reference cycle."""

    def __init__(self, harness, device, scenario):
        self.steps, self.definition = [], GraphDefinition()
        owned_buffer = Buffer.from_handle(harness.memory.handle, 4, owner=self)
        if scenario == "callback":
            self.definition.callback(self.step)
        elif scenario == "owner":
            self.definition.memcpy(harness.output, harness.memory.handle, 4, src_owner=self)
        elif scenario == "operand":
            add_kernel_node(harness, self.definition, owned_buffer)
        elif scenario == "child":
            self.definition.embed(GraphDefinition().callback(self.step).graph)
        elif scenario == "body":
            add_kernel_node(harness, self.definition.if_then(self.definition.create_condition(1)).then, owned_buffer)
        elif scenario == "capture":
            self.builder = device.create_graph_builder().begin_building()
            owned_buffer.copy_to(harness.output, stream=self.builder)
            self.builder.callback(self.step)
            self.definition = self.builder.end_building().graph_definition
        else:
            node = self.definition.callback(Owner())
        self.graph = self.definition.instantiate()
        if scenario == "node update":
            self.graph[node].update(self.step)
        elif scenario == "graph update":
            self.graph.update(GraphDefinition().callback(self.step).graph)

    def step(self):
        self.steps.append("step")

    def __del__(self):
        self.steps.append("finalized")


def wait_until_collected(harness, owner_ref):
    for _ in range(1000):
        harness.wait_until_freed(owner_ref, 0.005)
        gc.collect()
        if owner_ref() is None:
            return True
    return False


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    "scenario", ["callback", "owner", "operand", "child", "body", "capture", "node update", "graph update"]
)
def test_reference_cycle_through_graph_is_collected_after_launch(harness, device, stream, scenario):
    gc.collect()  # Freeing another test's pinned memory later would block until `unblock_event` is set.
    model, unblock_event = Model(harness, device, scenario), threading.Event()
    steps, owner_ref = model.steps, weakref.ref(model)
    model.graph.launch(stream)
    stream.sync()
    host_launch(stream, lambda: unblock_event.wait(20))
    model.graph.launch(stream)
    del model
    gc.collect()
    was_retained = owner_ref() is not None
    unblock_event.set()
    assert (was_retained, wait_until_collected(harness, owner_ref)) == (True, True)
    assert steps == ["step"] * (0 if scenario in ("owner", "operand", "body") else 2) + ["finalized"]


@pytest.mark.parametrize("handle_source", ["instance", "updated instance", "definition", "definition, before the node"])
def test_callback_outlives_graph_during_raw_handle_launch(harness, stream, handle_source):
    gc.collect()
    function, unblock_event, graph = Owner(), threading.Event(), GraphDefinition()
    function_ref = weakref.ref(function)
    early_handle = graph.handle if handle_source.endswith("node") else None
    graph.callback(function)
    if handle_source == "updated instance":
        executable = GraphDefinition().callback(Owner()).graph.instantiate()
        handle = executable.handle
        executable.update(graph)
    elif handle_source == "instance":
        handle = (executable := graph.instantiate()).handle
    else:
        executable, handle = None, driver.cuGraphInstantiate(early_handle or graph.handle, 0)[1]
    host_launch(stream, lambda: unblock_event.wait(20))
    assert driver.cuGraphLaunch(handle, stream.handle) == (0,)
    if executable is None:
        driver.cuGraphExecDestroy(handle)
    del function, graph, executable
    time.sleep(0.05)
    was_retained = function_ref() is not None
    unblock_event.set()
    assert (was_retained, harness.wait_until_freed(function_ref)) == (True, True)


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("operation", ["destroy", "update"])
def test_removing_a_child_graph_releases_only_its_objects(harness, depth, operation):
    """The child graph node is `depth` levels below the top, so for a `depth` of 2 or more it is part of a clone."""
    (source, owner_ref), callback, graph = harness.create_tracked_buffer(), Owner(), GraphDefinition()
    add_child_graph_node(harness, graph, source)
    graph.callback(callback)
    for _ in range(depth - 1):
        graph = GraphDefinition().embed(graph).graph
    callback_ref, inner_graph = weakref.ref(callback), graph
    del source, callback
    for _ in range(depth):
        (node,) = [node for node in inner_graph.nodes() if isinstance(node, ChildGraphNode)]
        inner_graph = node.child_graph
    del inner_graph
    executable = graph.instantiate()
    if operation == "destroy":
        node.destroy()
    else:
        node.update(GraphDefinition())
    assert (harness.is_retained(owner_ref), harness.run(executable)) == (True, 5)
    del executable
    assert (harness.wait_until_freed(owner_ref), harness.is_retained(callback_ref)) == (True, True)


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("relation", ["sibling", "own child", "grandchild"])
def test_child_graph_node_is_updated_with_a_graph_of_the_same_parent(harness, relation):
    (source, owner_ref), graph = harness.create_tracked_buffer(), GraphDefinition()
    node = graph.embed(GraphDefinition())
    if relation == "sibling":
        sibling = add_child_graph_node(harness, graph, source)
        node.update(sibling.child_graph)
        sibling.destroy()
    elif relation == "own child":
        node.update(add_kernel_node(harness, node.child_graph, source).graph)
    else:
        node.update(add_child_graph_node(harness, node.child_graph, source).child_graph)
    del source
    assert [type(inner).__name__ for inner in node.child_graph.nodes()] == ["KernelNode"]
    assert (harness.is_retained(owner_ref), harness.run(graph.instantiate())) == (True, 5)
    node.destroy()
    assert harness.wait_until_freed(owner_ref)


@pytest.mark.differs_from_nvidia
def test_executable_graph_retains_objects_of_updated_child(harness):
    (source, owner_ref), graph = harness.create_tracked_buffer(), GraphDefinition()
    node = add_child_graph_node(harness, graph, harness.memory)
    executable = graph.instantiate()
    executable[node].update(add_kernel_node(harness, GraphDefinition(), source).graph)
    del source
    assert (harness.is_retained(owner_ref), harness.run(executable)) == (True, 5)
    del executable
    assert harness.wait_until_freed(owner_ref)


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("scenario", ["definition", "capture", "update"])
def test_pool_memory_is_retained_by_graph_and_its_launch(harness, device, stream, delay_stream, scenario):
    pool, other_stream = DeviceMemoryResource(device, {}), device.create_stream()
    source = pool.allocate(4, stream=other_stream)
    source.fill(np.int32(6), stream=other_stream)
    other_stream.sync()
    if scenario == "capture":
        builder = device.create_graph_builder().begin_building()
        source.copy_to(harness.output, stream=builder)
        executable = builder.end_building().complete()
        del builder
    else:
        node = add_kernel_node(harness, GraphDefinition(), source if scenario == "definition" else harness.memory)
        executable = node.graph.instantiate()
        if scenario == "update":
            executable[node].update(config=SINGLE_THREAD, kernel=harness.kernel, args=(source, harness.output))
        del node
    del source
    delay_stream(stream)
    executable.launch(stream)
    del executable
    pool.allocate(4, stream=other_stream).fill(0, stream=other_stream)
    stream.sync()
    assert harness.view[0] == 6

    def get_used_bytes_or_none():
        other_stream.sync()
        return pool.attributes.used_mem_current or None

    assert harness.wait_until_freed(get_used_bytes_or_none)


FAILED_CAPTURE_SCRIPT = """
import sys
from cuda.core import CUDAError, Device
device = Device()
device.set_current()
outer = device.create_graph_builder().begin_building()
body = outer.if_then(outer.create_condition(1)).begin_building()
for step in sys.argv[1:]:
    try:
        eval(step)
        print("done")
    except (CUDAError, RuntimeError) as error:
        print("unendable" if "stays in capture" in str(error) else type(error).__name__)
"""


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    "steps",
    [
        {"body.stream.sync()": "CUDAError", "body.end_building()": "CUDAError", "outer.end_building()": "done"},
        {
            "outer.stream.sync()": "CUDAError",
            "outer.end_building()": "CUDAError",
            "body.stream.record()": "RuntimeError",
            "body.end_building()": "RuntimeError",
        },
        {"device.sync()": "CUDAError", "outer.end_building()": "unendable"},
    ],
    ids=["body", "outer", "both"],
)
def test_failed_capture_with_conditional_raises_without_crash(steps):
    final_steps = {"outer.complete()": "RuntimeError", "body.close(), outer.close()": "done"}
    steps = steps | final_steps | ({} if "unendable" in steps.values() else {"device.sync()": "done"})
    command = [sys.executable, "-c", FAILED_CAPTURE_SCRIPT, *steps]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)
    assert (result.returncode, result.stdout.split(), result.stderr) == (0, list(steps.values()), "")


def test_exit_is_silent_with_graphs_in_every_state():
    script = """
from cuda.core import Device
device = Device()
device.set_current()
stream, done = device.create_stream(), device.create_graph_builder().begin_building()
done.callback(lambda: None)
graph = done.end_building().complete()
graph.launch(stream)
stream.sync()
building = device.create_graph_builder().begin_building().split(2)
print("end")
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "end\n", "")

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests the results of stream capture and graphs, and compares their statuses with those of a real driver."""

import threading

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulator.harness import (
    check_result,
    compile_kernel,
    compile_source,
    download_array,
    enqueue_kernel,
    get_status_name,
    pack_arguments,
    upload_array,
)

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

GLOBAL, THREAD_LOCAL, RELAXED = map(cu.CUstreamCaptureMode, range(3))
SOURCE = """
extern "C" __device__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void append_digit(int* x, long long digit) { *x = *x * 10 + digit; }
extern "C" __global__ void set_condition_if_below(int* x, unsigned long long handle, long long limit) {
    cudaGraphSetConditional(handle, *x < limit);
}
"""
# CUDA 13 added an edge data parameter to these functions.
EDGE_DATA = [None] * (cu.CUDA_VERSION >= 13000)


@pytest.fixture
def accumulator():
    pointer = upload_array(np.zeros(1, np.int32))
    check_result(cu.cuCtxSynchronize())
    return pointer


@pytest.fixture
def append_digit(accumulator):
    function = compile_kernel(SOURCE, name="append_digit")
    check_result(cu.cuKernelGetFunction(function))
    return lambda digit, stream, target=accumulator: enqueue_kernel(function, 1, 1, int(target), digit, stream=stream)


def run_graph(graph, stream, accumulator, launch_count=1):
    executable = graph if isinstance(graph, cu.CUgraphExec) else check_result(cu.cuGraphInstantiate(graph, 0))
    for _ in range(launch_count):
        check_result(cu.cuGraphLaunch(executable, stream))
    check_result(cu.cuStreamSynchronize(stream))
    return download_array(accumulator, np.int32).item()


def capture_graph(stream, *actions):
    check_result(cu.cuStreamBeginCapture(stream, RELAXED))
    for action in actions:
        check_result(action())
    return check_result(cu.cuStreamEndCapture(stream))


def get_nodes(graph):
    return check_result(cu.cuGraphGetNodes(graph, check_result(cu.cuGraphGetNodes(graph))[1]))[0]


def create_kernel_node_params(name, *arguments):
    node = cu.CUDA_KERNEL_NODE_PARAMS()
    node.func = check_result(cu.cuKernelGetFunction(compile_kernel(SOURCE, name=name)))
    node.gridDimX = node.gridDimY = node.gridDimZ = node.blockDimX = node.blockDimY = node.blockDimZ = 1
    retained_arguments = pack_arguments(*arguments)
    node.kernelParams = retained_arguments[0].ctypes.data
    return node, retained_arguments


def add_kernel_node(graph, dependencies, name, *arguments):
    node, _retained_arguments = create_kernel_node_params(name, *arguments)
    return check_result(cu.cuGraphAddKernelNode(graph, dependencies, len(dependencies), node))


def test_captured_work_runs_only_on_graph_launch(stream, accumulator, append_digit):
    graph = capture_graph(stream, lambda: append_digit(1, stream), lambda: append_digit(2, stream))
    assert download_array(accumulator, np.int32) == 0
    assert run_graph(graph, stream, accumulator, launch_count=2) == 1212


def test_capture_forks_and_joins_streams(stream, accumulator, append_digit, assert_matches_gpu):
    other, event = check_result(cu.cuStreamCreate(1)), check_result(cu.cuEventCreate(2))
    graph = capture_graph(
        stream,
        lambda: append_digit(1, stream),
        lambda: cu.cuEventRecord(event, stream),
        lambda: cu.cuStreamWaitEvent(other, event, 0),
        lambda: append_digit(2, other),
        lambda: cu.cuEventRecord(event, other),
        lambda: cu.cuStreamWaitEvent(stream, event, 0),
        lambda: append_digit(3, stream),
    )
    assert run_graph(graph, stream, accumulator) == 123
    assert_matches_gpu(
        edges=check_result(cu.cuGraphGetEdges(graph))[-1], other=check_result(cu.cuStreamIsCapturing(other)).name
    )


def test_capture_records_memory_and_host_nodes(stream, accumulator, append_digit, assert_matches_gpu):
    calls, host = [], np.array([4], np.int32)
    check_result(cu.cuStreamBeginCapture(stream, RELAXED))
    scratch = check_result(cu.cuMemAllocAsync(8, stream))
    check_result(cu.cuMemsetD32Async(scratch, 9, 2, stream))
    check_result(cu.cuMemcpyHtoDAsync(scratch, host, 4, stream))
    check_result(append_digit(5, stream, scratch))
    check_result(cu.cuMemcpyDtoDAsync(accumulator, scratch, 4, stream))
    check_result(cu.cuMemFreeAsync(scratch, stream))
    check_result(cu.cuLaunchHostFunc(stream, lambda _: calls.append(1), 0))
    graph = check_result(cu.cuStreamEndCapture(stream))
    host[0] = 7
    assert (run_graph(graph, stream, accumulator, launch_count=2), calls) == (75, [1, 1])
    assert_matches_gpu(
        node_types=[check_result(cu.cuGraphNodeGetType(node)).name for node in get_nodes(graph)],
        second_instance=get_status_name(cu.cuGraphInstantiate(graph, 0)),
        clone=get_status_name(cu.cuGraphClone(graph)),
        as_child=get_status_name(cu.cuGraphAddChildGraphNode(check_result(cu.cuGraphCreate(0)), None, 0, graph)),
        destroy_node=get_status_name(cu.cuGraphDestroyNode(get_nodes(graph)[1])),
    )


@pytest.mark.parametrize("auto_free", [0, 1])
def test_graph_allocation_persists_after_launch(auto_free, stream, assert_matches_gpu):
    check_result(cu.cuStreamBeginCapture(stream, RELAXED))
    pointer = check_result(cu.cuMemAllocAsync(4, stream))
    check_result(cu.cuMemsetD32Async(pointer, 9, 1, stream))
    executable = check_result(cu.cuGraphInstantiate(check_result(cu.cuStreamEndCapture(stream)), auto_free))
    assert run_graph(executable, stream, pointer) == 9
    results = (
        cu.cuGraphLaunch(executable, stream),
        cu.cuMemFreeAsync(pointer, stream),
        cu.cuGraphLaunch(executable, stream),
    )
    assert_matches_gpu(
        statuses=[*map(get_status_name, (*results, cu.cuStreamSynchronize(stream), cu.cuMemFree(pointer)))]
    )


def test_executable_graph_changes_only_on_explicit_update(stream, accumulator, append_digit, assert_matches_gpu):
    graph = check_result(cu.cuGraphCreate(0))
    first = add_kernel_node(graph, [], "append_digit", accumulator, 1)
    second = add_kernel_node(graph, [first], "append_digit", accumulator, 2)
    executable = check_result(cu.cuGraphInstantiate(graph, 0))
    node, _retained_arguments = create_kernel_node_params("append_digit", accumulator, 3)
    check_result(cu.cuGraphKernelNodeSetParams(first, node))
    assert run_graph(executable, stream, accumulator) == 12
    check_result(cu.cuGraphExecKernelNodeSetParams(executable, second, node))
    assert run_graph(executable, stream, accumulator) == 1213
    check_result(cu.cuGraphExecUpdate(executable, graph))
    assert run_graph(executable, stream, accumulator) == 121332
    check_result(cu.cuGraphNodeSetEnabled(executable, first, 0))
    assert run_graph(executable, stream, accumulator) == 1213322
    shorter = capture_graph(stream, lambda: append_digit(1, stream))
    different_type = capture_graph(
        stream, lambda: append_digit(1, stream), lambda: cu.cuMemsetD8Async(accumulator, 0, 4, stream)
    )
    updates = [cu.cuGraphExecUpdate(executable, item) for item in (shorter, different_type)]
    assert_matches_gpu(updates=[(get_status_name(update), update[1].result.name) for update in updates])


def test_child_graph_node_clones_its_graph(stream, accumulator, append_digit):
    parent, child = check_result(cu.cuGraphCreate(0)), capture_graph(stream, lambda: append_digit(2, stream))
    node = check_result(
        cu.cuGraphAddChildGraphNode(parent, [add_kernel_node(parent, [], "append_digit", accumulator, 1)], 1, child)
    )
    check_result(cu.cuGraphDestroy(child))
    embedded_graph = check_result(cu.cuGraphChildGraphNodeGetGraph(node))
    add_kernel_node(embedded_graph, get_nodes(embedded_graph), "append_digit", accumulator, 3)
    assert run_graph(check_result(cu.cuGraphClone(parent)), stream, accumulator) == 123


@pytest.mark.parametrize(
    ("conditional_type", "size", "value", "expected"),
    [
        ("IF", 1, 0, 0),
        ("IF", 2, 5, 1),
        ("IF", 2, 0, 2),
        ("SWITCH", 3, 2, 3),
        ("SWITCH", 3, 3, 0),
        ("WHILE", 1, 1, 1111),
    ],
)
def test_conditional_node_runs_selected_body(conditional_type, size, value, expected, stream, accumulator):
    graph, context, node = check_result(cu.cuGraphCreate(0)), check_result(cu.cuCtxGetCurrent()), cu.CUgraphNodeParams()
    handle = check_result(cu.cuGraphConditionalHandleCreate(graph, context, value, 1))
    node.type = cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
    node.conditional.type = cu.CUgraphConditionalNodeType[f"CU_GRAPH_COND_TYPE_{conditional_type}"]
    node.conditional.handle, node.conditional.size, node.conditional.ctx = handle, size, context
    check_result(cu.cuGraphAddNode(graph, None, *EDGE_DATA, 0, node))
    for digit, body in enumerate(node.conditional.phGraph_out, 1):
        last = add_kernel_node(body, [], "append_digit", accumulator, digit)
        if conditional_type == "WHILE":
            add_kernel_node(body, [last], "set_condition_if_below", accumulator, int(handle), 1000)
    assert run_graph(graph, stream, accumulator) == expected


def test_external_event_node_orders_work_across_graphs(stream, accumulator, append_digit):
    other, event = check_result(cu.cuStreamCreate(1)), check_result(cu.cuEventCreate(2))
    graph = capture_graph(stream, lambda: append_digit(1, stream), lambda: cu.cuEventRecordWithFlags(event, stream, 1))
    check_result(cu.cuGraphLaunch(check_result(cu.cuGraphInstantiate(graph, 0)), stream))
    waiting = capture_graph(other, lambda: cu.cuStreamWaitEvent(other, event, 1), lambda: append_digit(2, other))
    assert run_graph(waiting, other, accumulator) == 12


def test_executable_graph_retains_user_object(stream, accumulator):
    destroyed, graph = threading.Event(), check_result(cu.cuGraphCreate(0))
    add_kernel_node(graph, [], "append_digit", accumulator, 1)
    check_result(
        cu.cuGraphRetainUserObject(graph, check_result(cu.cuUserObjectCreate(0, lambda _: destroyed.set(), 1, 1)), 1, 1)
    )
    executable = check_result(cu.cuGraphInstantiate(graph, 0))
    check_result(cu.cuGraphDestroy(graph))
    assert run_graph(executable, stream, accumulator) == 1
    assert not destroyed.is_set()
    check_result(cu.cuGraphExecDestroy(executable))
    check_result(cu.cuCtxSynchronize())
    assert destroyed.wait(10)


def test_graph_edit_statuses_match_gpu(accumulator, assert_matches_gpu):
    graph, other = check_result(cu.cuGraphCreate(0)), check_result(cu.cuGraphCreate(0))
    a, b, foreign = (check_result(cu.cuGraphAddEmptyNode(item, None, 0)) for item in (graph, graph, other))
    oversized_params, _retained_arguments = create_kernel_node_params("append_digit", accumulator, 1)
    oversized_params.blockDimX = 2000
    results = {
        "flags": cu.cuGraphCreate(1),
        "foreign_dependency": cu.cuGraphAddEmptyNode(graph, [foreign], 1),
        "repeated_dependency": cu.cuGraphAddEmptyNode(graph, [a, a], 2),
        "edge": cu.cuGraphAddDependencies(graph, [a], [b], *EDGE_DATA, 1),
        "edge_twice": cu.cuGraphAddDependencies(graph, [a], [b], *EDGE_DATA, 1),
        "loop": cu.cuGraphAddDependencies(graph, [a], [a], *EDGE_DATA, 1),
        "remove_absent": cu.cuGraphRemoveDependencies(graph, [b], [a], *EDGE_DATA, 1),
        "cycle": cu.cuGraphAddDependencies(graph, [b], [a], *EDGE_DATA, 1),
        "instantiate_cycle": cu.cuGraphInstantiate(graph, 0),
        "wrong_node_type": cu.cuGraphKernelNodeGetParams(a),
        "large_block": cu.cuGraphAddKernelNode(graph, None, 0, oversized_params),
        "not_in_clone": cu.cuGraphNodeFindInClone(a, check_result(cu.cuGraphClone(other))),
        "free_node_for_mem_alloc_pointer": cu.cuGraphAddMemFreeNode(other, None, 0, accumulator),
        "disable_empty": cu.cuGraphNodeSetEnabled(check_result(cu.cuGraphInstantiate(other, 0)), foreign, 0),
        "user_object_flags": cu.cuUserObjectCreate(0, lambda _: None, 1, 0),
    }
    assert_matches_gpu(**{name: get_status_name(result) for name, result in results.items()})


# Each function receives the capturing stream, a second stream, and an event that was recorded before the capture.
DURING_CAPTURE = {
    "synchronize": lambda stream, other, event: cu.cuStreamSynchronize(stream),
    "query": lambda stream, other, event: cu.cuStreamQuery(stream),
    "synchronize_other": lambda stream, other, event: cu.cuStreamSynchronize(other),
    "query_other": lambda stream, other, event: cu.cuStreamQuery(other),
    "synchronize_context": lambda stream, other, event: cu.cuCtxSynchronize(),
    "synchronize_event": lambda stream, other, event: cu.cuEventSynchronize(event),
    "query_event": lambda stream, other, event: cu.cuEventQuery(event),
    "allocate": lambda stream, other, event: cu.cuMemAlloc(8),
    "allocate_host": lambda stream, other, event: cu.cuMemAllocHost(8),
    "allocate_on_other": lambda stream, other, event: cu.cuMemAllocAsync(8, other),
    "begin_again": lambda stream, other, event: cu.cuStreamBeginCapture(stream, RELAXED),
    "end_other": lambda stream, other, event: cu.cuStreamEndCapture(other),
    "wait_for_outside": lambda stream, other, event: cu.cuStreamWaitEvent(stream, event, 0),
    "use_legacy": lambda stream, other, event: cu.cuEventRecord(event, 1),
    "is_capturing_legacy": lambda stream, other, event: cu.cuStreamIsCapturing(1),
    "callback": lambda stream, other, event: cu.cuStreamAddCallback(stream, lambda *_: None, 0, 0),
    "launch_graph": lambda stream, other, event: cu.cuGraphLaunch(
        cu.cuGraphInstantiate(cu.cuGraphCreate(0)[1], 0)[1], stream
    ),
    "query_captured_event": lambda stream, other, event: (cu.cuEventRecord(event, stream), cu.cuEventQuery(event))[1],
    "bad_fill": lambda stream, other, event: cu.cuMemsetD8Async(8, 0, 1, stream),
    "load_library": lambda stream, other, event: cu.cuLibraryLoadData(
        compile_source(SOURCE), None, None, 0, None, None, 0
    ),
    "create_stream": lambda stream, other, event: cu.cuStreamCreate(1),
    "memory_info": lambda stream, other, event: cu.cuMemGetInfo(),
    "stream_attribute": lambda stream, other, event: cu.cuStreamGetAttribute(stream, 8),
    "stream_id": lambda stream, other, event: cu.cuStreamGetId(stream),
    "stream_context": lambda stream, other, event: cu.cuStreamGetCtx(stream),
    "stream_flags": lambda stream, other, event: cu.cuStreamGetFlags(stream),
    "stream_priority": lambda stream, other, event: cu.cuStreamGetPriority(stream),
    "stream_device": lambda stream, other, event: cu.cuStreamGetDevice(stream),
}


@pytest.mark.parametrize("mode", [GLOBAL, RELAXED], ids=["global", "relaxed"])
def test_calls_during_capture_match_gpu(mode, assert_matches_gpu):
    actual = {}
    for name, action in DURING_CAPTURE.items():
        stream = check_result(cu.cuStreamCreate(0))
        other = check_result(cu.cuStreamCreate(1))
        event = check_result(cu.cuEventCreate(0))
        check_result(cu.cuEventRecord(event, other))
        check_result(cu.cuStreamSynchronize(other))
        check_result(cu.cuStreamBeginCapture(stream, mode))
        actual[name] = get_status_name(action(stream, other, event)), get_status_name(cu.cuStreamEndCapture(stream))
    assert_matches_gpu(**actual)


def test_capture_statuses_match_gpu(stream, accumulator, append_digit, assert_matches_gpu):
    other, event = check_result(cu.cuStreamCreate(1)), check_result(cu.cuEventCreate(2))
    actual = {"legacy": cu.cuStreamBeginCapture(1, RELAXED), "bad_mode": cu.cuStreamBeginCapture(stream, 9)}

    def begin_forked_capture():
        check_result(cu.cuStreamBeginCapture(stream, RELAXED))
        check_result(cu.cuEventRecord(event, stream))
        return cu.cuStreamWaitEvent(other, event, 0)

    check_result(begin_forked_capture())
    actual["idle_fork"] = cu.cuStreamEndCapture(stream)
    actual["wait_after_the_end"] = cu.cuStreamWaitEvent(other, event, 0)
    actual["query_after_the_end"] = cu.cuEventQuery(event)
    check_result(begin_forked_capture())
    check_result(append_digit(1, other))
    actual["unjoined"] = cu.cuStreamEndCapture(stream)
    check_result(begin_forked_capture())
    actual["unmatched"], actual["after_unmatched"] = cu.cuStreamEndCapture(other), cu.cuStreamEndCapture(stream)
    check_result(cu.cuStreamBeginCapture(other, RELAXED))
    actual["merge"], actual["launch_when_invalid"] = begin_forked_capture(), append_digit(1, other)
    actual["first_of_merge"], actual["second_of_merge"] = cu.cuStreamEndCapture(stream), cu.cuStreamEndCapture(other)
    check_result(cu.cuStreamBeginCapture(stream, RELAXED))
    actual["free_mem_alloc_pointer"] = cu.cuMemFreeAsync(accumulator, stream)
    actual["after_free_mem_alloc_pointer"] = cu.cuStreamEndCapture(stream)
    check_result(cu.cuStreamBeginCapture(stream, RELAXED))
    actual["bad_launch"] = enqueue_kernel(compile_kernel(SOURCE, name="append_digit"), 1, 2000, 0, 0, stream=stream)
    actual["after_bad_launch"] = cu.cuStreamEndCapture(stream)
    assert_matches_gpu(**{name: get_status_name(result) for name, result in actual.items()})

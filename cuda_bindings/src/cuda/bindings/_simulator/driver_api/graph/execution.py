# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph Management: executable graphs, and the graph memory of a device."""

from cuda.bindings import driver

from ...model.device import Device
from ...model.errors import raise_unless
from ...model.graph import Graph, Node
from ...model.graph_exec import INSTANTIATE_FLAG_UPLOAD, GraphExec
from ...model.memory_pool import get_device_default_pool
from ...model.stream import Stream
from ...model.structs import get_enum_member
from ..arguments import store_scalar
from ..dispatch import export_function


@export_function
def cuGraphInstantiateWithFlags(graph: Graph, flags: int) -> GraphExec:
    raise_unless(not flags & INSTANTIATE_FLAG_UPLOAD)
    return GraphExec(graph, flags)


@export_function
def cuGraphInstantiateWithParams(graph: Graph, parameters: driver.CUDA_GRAPH_INSTANTIATE_PARAMS) -> GraphExec:
    parameters.result_out, parameters.hErrNode_out = get_enum_member(driver.CUgraphInstantiateResult, "ERROR"), 0
    graph_exec = GraphExec(graph, int(parameters.flags))
    parameters.result_out = get_enum_member(driver.CUgraphInstantiateResult, "SUCCESS")
    return graph_exec


@export_function
def cuGraphExecGetFlags(graph_exec: GraphExec) -> int:
    return graph_exec.flags


@export_function
def cuGraphExecGetId(graph_exec: GraphExec) -> int:
    return graph_exec.id


@export_function
def cuGraphExecUpdate_v2(graph_exec: GraphExec, graph: Graph, result: driver.CUgraphExecUpdateResultInfo) -> None:
    graph_exec.update(graph_exec.graph, graph, result, "GRAPH_EXEC_UPDATE_FAILURE")


def _get_switchable_node(graph_exec: GraphExec, node: Node) -> Node:
    raise_unless(node.task.node_type in ("KERNEL", "MEMCPY", "MEMSET"))
    return graph_exec.find_cloned_node(node)


@export_function
def cuGraphNodeSetEnabled(graph_exec: GraphExec, node: Node, enabled: int) -> None:
    _get_switchable_node(graph_exec, node).enabled = bool(enabled)


@export_function
def cuGraphNodeGetEnabled(graph_exec: GraphExec, node: Node) -> bool:
    return _get_switchable_node(graph_exec, node).enabled


@export_function
def cuGraphUpload(graph_exec: GraphExec, stream: Stream) -> None:
    stream.enqueue(dependencies=[graph_exec.last_launch])


@export_function
def cuGraphLaunch(graph_exec: GraphExec, stream: Stream) -> None:
    graph_exec.launch(stream)


@export_function
def cuGraphExecDestroy(graph_exec: GraphExec) -> None:
    graph_exec.graph.destroy()
    graph_exec.unregister()


@export_function
def cuDeviceGetGraphMemAttribute(device: Device, attribute: str, result: int) -> None:
    store_scalar(result, "Q", get_device_default_pool(device, "graphs").get_statistics()[attribute])


@export_function
def cuDeviceSetGraphMemAttribute(device: Device, attribute: str, value: int) -> None:
    raise_unless(value)
    get_device_default_pool(device, "graphs").reset_high_watermark(attribute, value)


@export_function
def cuDeviceGraphMemTrim(device: Device) -> None:
    """Do nothing: simulated pools do not cache freed memory."""

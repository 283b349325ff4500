# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph Management: node creation and node parameters. `NODE_TYPES` describes each node type."""

import ctypes
from typing import Any, NamedTuple

from cuda.bindings import driver

from ...model.context import Context
from ...model.errors import raise_not_supported, raise_unless
from ...model.event import Event, EventRecordTask, EventTask, EventWaitTask
from ...model.graph import Graph, Node, Task
from ...model.graph_exec import GraphExec
from ...model.graph_memory import MemAllocTask, MemFreeTask
from ...model.launch import KernelTask
from ...model.memcpy import MemcpyTask
from ...model.memset import MemsetTask
from ...model.nested_graph import ChildGraphTask, ConditionalHandle, ConditionalTask
from ...model.stream import HostTask
from ...model.structs import get_enum_member, get_enum_name, struct_to_bytes, view_struct_array
from ..arguments import Pointer, read_edges
from ..dispatch import export_as, export_function


class NodeTypeInfo(NamedTuple):
    task_class: Any
    member: str  # The member of CUgraphNodeParams that holds the parameters.
    name: str = ""  # The name in type-specific functions, such as "Kernel" in cuGraphAddKernelNode.
    struct_type: Any = None
    version: str = ""


NODE_TYPES = {
    "KERNEL": NodeTypeInfo(KernelTask, "kernel", "Kernel", driver.CUDA_KERNEL_NODE_PARAMS, "_v2"),
    "MEMCPY": NodeTypeInfo(MemcpyTask, "memcpy", "Memcpy", driver.CUDA_MEMCPY3D),
    "MEMSET": NodeTypeInfo(MemsetTask, "memset", "Memset", driver.CUDA_MEMSET_NODE_PARAMS),
    "HOST": NodeTypeInfo(HostTask, "host", "Host", driver.CUDA_HOST_NODE_PARAMS),
    "MEM_ALLOC": NodeTypeInfo(MemAllocTask, "alloc", "MemAlloc", driver.CUDA_MEM_ALLOC_NODE_PARAMS),
    "MEM_FREE": NodeTypeInfo(MemFreeTask, "free"),
    "GRAPH": NodeTypeInfo(ChildGraphTask, "graph"),
    "WAIT_EVENT": NodeTypeInfo(EventWaitTask, "eventWait"),
    "EVENT_RECORD": NodeTypeInfo(EventRecordTask, "eventRecord"),
    "CONDITIONAL": NodeTypeInfo(ConditionalTask, "conditional"),
}
_IMMUTABLE_NODE_TYPES = ("MEM_ALLOC", "MEM_FREE", "CONDITIONAL")
_INVALID_KERNEL_NODE_ATTRIBUTES = ("IGNORE", "SYNCHRONIZATION_POLICY")


def _create_task(node_type: str, parameters: Any) -> Task:
    task: Task = NODE_TYPES[node_type].task_class.from_params(parameters)
    return task.validate() if isinstance(task, MemcpyTask) else task


def _get_union_member(node_type: str, parameters: driver.CUgraphNodeParams) -> Any:
    if node_type not in NODE_TYPES:
        raise_not_supported(f"a {node_type} node")
    member = getattr(parameters, NODE_TYPES[node_type].member)
    return member.copyParams if node_type == "MEMCPY" else member


def _create_task_from_node_params(parameters: driver.CUgraphNodeParams) -> Task:
    node_type = get_enum_name(driver.CUgraphNodeType, parameters.type)
    return Task() if node_type == "EMPTY" else _create_task(node_type, _get_union_member(node_type, parameters))


def _add_task_node(graph: Graph, nodes: Pointer | None, edge_data_address: int, count: int, task: Task) -> Node:
    return graph.add(task, read_edges(nodes, edge_data_address, count))


def _get_task(node: Node, node_type: str) -> Any:
    raise_unless(
        node.task.node_type == node_type, detail=f"the node type is {node.task.node_type}, expected {node_type}"
    )
    return node.task


def _update_task(node: Node, task: Task) -> None:
    old_task = _get_task(node, task.node_type)
    raise_unless(
        task.node_type not in _IMMUTABLE_NODE_TYPES,
        "NOT_SUPPORTED",
        f"the parameters of a {task.node_type} node cannot be set",
    )
    node.set_task(task.with_attributes(old_task.attributes) if isinstance(task, KernelTask) else task)


def _define_node_functions(node_type: str, type_info: NodeTypeInfo) -> None:
    def read_task(address: int) -> Task:
        return _create_task(node_type, *view_struct_array(type_info.struct_type, address, 1))

    def add_node(graph: Graph, nodes: Pointer | None, count: int, parameters: int) -> Node:
        return _add_task_node(graph, nodes, 0, count, read_task(parameters))

    def add_node_in_context(graph: Graph, nodes: Pointer | None, count: int, parameters: int, context: int) -> Node:
        return add_node(graph, nodes, count, parameters)

    def get_params(node: Node, parameters: int) -> None:
        _get_task(node, node_type).write_params(*view_struct_array(type_info.struct_type, parameters, 1))

    def set_params(node: Node, parameters: int) -> None:
        _update_task(node, read_task(parameters))

    def set_exec_params(graph_exec: GraphExec, node: Node, parameters: int) -> None:
        _update_task(graph_exec.find_cloned_node(node), read_task(parameters))

    def set_exec_params_in_context(graph_exec: GraphExec, node: Node, parameters: int, context: int) -> None:
        set_exec_params(graph_exec, node, parameters)

    has_context_parameter = node_type in ("MEMCPY", "MEMSET")
    export_as(f"cuGraphAdd{type_info.name}Node{type_info.version}")(
        add_node_in_context if has_context_parameter else add_node
    )
    export_as(f"cuGraph{type_info.name}NodeGetParams{type_info.version}")(get_params)
    export_as(f"cuGraph{type_info.name}NodeSetParams{type_info.version}")(set_params)
    export_as(f"cuGraphExec{type_info.name}NodeSetParams{type_info.version}")(
        set_exec_params_in_context if has_context_parameter else set_exec_params
    )


def _define_event_node_functions(name: str, task_class: type[EventTask]) -> None:
    @export_as(f"cuGraphAdd{name}Node")
    def add_node(graph: Graph, nodes: Pointer | None, count: int, event: Event) -> Node:
        return _add_task_node(graph, nodes, 0, count, task_class(event))

    @export_as(f"cuGraph{name}NodeGetEvent")
    def get_event(node: Node) -> Any:
        return _get_task(node, task_class.node_type).event

    @export_as(f"cuGraph{name}NodeSetEvent")
    def set_event(node: Node, event: Event) -> None:
        _update_task(node, task_class(event))

    @export_as(f"cuGraphExec{name}NodeSetEvent")
    def set_exec_event(graph_exec: GraphExec, node: Node, event: Event) -> None:
        _update_task(graph_exec.find_cloned_node(node), task_class(event))


for _node_type, _type_info in NODE_TYPES.items():
    if _type_info.name:
        _define_node_functions(_node_type, _type_info)
_define_event_node_functions("EventRecord", EventRecordTask)
_define_event_node_functions("EventWait", EventWaitTask)


@export_as("cuGraphAddNode_v2 cuGraphAddNode_v3")
def add_generic_node(
    graph: Graph, nodes: Pointer | None, edge_data_address: int, count: int, parameters: driver.CUgraphNodeParams
) -> Node:
    return _add_task_node(graph, nodes, edge_data_address, count, _create_task_from_node_params(parameters))


@export_function
def cuGraphAddNode(graph: Graph, nodes: Pointer | None, count: int, parameters: driver.CUgraphNodeParams) -> Node:
    return add_generic_node(graph, nodes, 0, count, parameters)


@export_function
def cuGraphNodeGetParams(node: Node, parameters: driver.CUgraphNodeParams) -> None:
    ctypes.memset(parameters.getPtr(), 0, len(struct_to_bytes(parameters)))
    parameters.type = get_enum_member(driver.CUgraphNodeType, node.task.node_type)
    if node.task.node_type != "EMPTY":
        node.task.write_params(_get_union_member(node.task.node_type, parameters))


@export_as("cuGraphNodeSetParams cuGraphNodeSetParams_v2")
def set_generic_node_params(node: Node, parameters: driver.CUgraphNodeParams) -> None:
    _update_task(node, _create_task_from_node_params(parameters))


@export_function
def cuGraphExecNodeSetParams(graph_exec: GraphExec, node: Node, parameters: driver.CUgraphNodeParams) -> None:
    if get_enum_name(driver.CUgraphNodeType, parameters.type) == "GRAPH":
        cuGraphExecChildGraphNodeSetParams(graph_exec, node, Graph.from_handle(int(parameters.graph.graph)))
    else:
        _update_task(graph_exec.find_cloned_node(node), _create_task_from_node_params(parameters))


@export_function
def cuGraphAddEmptyNode(graph: Graph, nodes: Pointer | None, count: int) -> Node:
    return _add_task_node(graph, nodes, 0, count, Task())


@export_function
def cuGraphAddChildGraphNode(graph: Graph, nodes: Pointer | None, count: int, child: Graph) -> Node:
    raise_unless(child is not graph)
    return _add_task_node(graph, nodes, 0, count, ChildGraphTask(child))


@export_function
def cuGraphChildGraphNodeGetGraph(node: Node) -> Any:
    return _get_task(node, "GRAPH").graphs[0]


@export_function
def cuGraphExecChildGraphNodeSetParams(graph_exec: GraphExec, node: Node, child: Graph) -> None:
    graph_exec.update(
        _get_task(graph_exec.find_cloned_node(node), "GRAPH").graphs[0],
        child,
        driver.CUgraphExecUpdateResultInfo(),
        "INVALID_VALUE",
    )


@export_function
def cuGraphAddMemFreeNode(graph: Graph, nodes: Pointer | None, count: int, address: int) -> Node:
    return _add_task_node(graph, nodes, 0, count, MemFreeTask(address))


@export_function
def cuGraphMemFreeNodeGetParams(node: Node) -> Any:
    return _get_task(node, "MEM_FREE").address


@export_function
def cuGraphKernelNodeGetAttribute(node: Node, attribute: str, value: driver.CUlaunchAttributeValue) -> None:
    raise_unless(attribute not in _INVALID_KERNEL_NODE_ATTRIBUTES)
    size = len(struct_to_bytes(value))
    ctypes.memmove(value.getPtr(), _get_task(node, "KERNEL").attributes.get(attribute, b"").ljust(size, b"\0"), size)


@export_function
def cuGraphKernelNodeSetAttribute(node: Node, attribute: str, value: driver.CUlaunchAttributeValue) -> None:
    raise_unless(attribute not in _INVALID_KERNEL_NODE_ATTRIBUTES)
    launch = _get_task(node, "KERNEL")
    node.set_task(launch.with_attributes({**launch.attributes, attribute: struct_to_bytes(value)}))


@export_function
def cuGraphKernelNodeCopyAttributes(target: Node, source: Node) -> None:
    target.set_task(_get_task(target, "KERNEL").with_attributes(_get_task(source, "KERNEL").attributes))


@export_function
def cuGraphConditionalHandleCreate(graph: Graph, context: int, default_value: int, flags: int) -> ConditionalHandle:
    raise_unless(flags <= 1)
    Context.resolve(context)
    graph.conditions.append(ConditionalHandle(default_value if flags else None))
    return graph.conditions[-1]  # type: ignore[no-any-return]

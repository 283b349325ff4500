# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph Management: creation, cloning, and the queries and edits of nodes and edges."""

import ctypes
import os
from pathlib import Path

from cuda.bindings import driver

from ...model.errors import DriverError, raise_unless
from ...model.graph import Graph, Node
from ...model.state import state
from ...model.structs import get_enum_member
from ..arguments import EDGE_DATA_SIZE, Pointer, read_array, read_edge_data
from ..dispatch import export_function


def _write_node_query(
    count: Pointer, edge_data_address: int, edge_data: list[bytes], *columns: tuple[Pointer | None, list[Node]]
) -> None:
    """Write the result of a node query: only the count if the arrays are NULL, otherwise up to `count[0]` entries."""
    capacity, node_count = count[0], len(columns[0][1])
    if not any(array for array, _ in columns):
        count[0] = node_count
        return
    raise_unless(all(array for array, _ in columns) and capacity)
    raise_unless(edge_data_address or not any(edge_data), "LOSSY_QUERY")
    for array, nodes in columns:
        for index in range(capacity if array else 0):
            array[index] = nodes[index] if index < node_count else 0  # type: ignore[index]
    if edge_data_address:
        packed = b"".join(edge.ljust(EDGE_DATA_SIZE, b"\0") for edge in edge_data[:capacity])
        ctypes.memmove(edge_data_address, packed, len(packed))
    count[0] = min(capacity, node_count)


@export_function
def cuGraphCreate(flags: int) -> Graph:
    raise_unless(not flags)
    return Graph()


@export_function
def cuGraphDestroy(graph: Graph) -> None:
    raise_unless(not graph.parent, detail="the graph is owned by a node of another graph")
    raise_unless(
        all(capture.graph is not graph for capture in state.captures),
        "ILLEGAL_STATE",
        "the graph is the target of an active capture",
    )
    graph.destroy()


@export_function
def cuGraphClone(graph: Graph) -> Graph:
    raise_unless(
        not graph.collect_node_types() & {"MEM_ALLOC", "MEM_FREE", "CONDITIONAL"},
        "NOT_SUPPORTED",
        "a graph with memory or conditional nodes cannot be cloned",
    )
    return graph.clone()


@export_function
def cuGraphNodeFindInClone(node: Node, clone: Graph) -> Node:
    raise_unless(node in clone.cloned_nodes and clone.cloned_nodes[node].is_live)
    return clone.cloned_nodes[node]


@export_function
def cuGraphGetId(graph: Graph) -> int:
    return graph.id


@export_function
def cuGraphNodeGetType(node: Node) -> int:
    return int(get_enum_member(driver.CUgraphNodeType, node.task.node_type))


@export_function
def cuGraphNodeGetContainingGraph(node: Node) -> Graph:
    return node.graph


@export_function
def cuGraphNodeGetLocalId(node: Node) -> int:
    return node.local_id


@export_function
def cuGraphNodeGetToolsId(node: Node) -> int:
    return node.graph.id << 32 | node.local_id


@export_function
def cuGraphDestroyNode(node: Node) -> None:
    raise_unless(
        not node.graph.collect_node_types() & {"MEM_ALLOC", "MEM_FREE"},
        "NOT_SUPPORTED",
        "a node cannot be removed from a graph with memory nodes",
    )
    node.destroy()


@export_function
def cuGraphGetNodes(graph: Graph, nodes: Pointer | None, count: Pointer) -> None:
    _write_node_query(count, 0, [], (nodes, [*graph.nodes]))


@export_function
def cuGraphGetRootNodes(graph: Graph, nodes: Pointer | None, count: Pointer) -> None:
    _write_node_query(count, 0, [], (nodes, [node for node in graph.nodes if not node.dependencies]))


@export_function
def cuGraphGetEdges_v2(
    graph: Graph, sources: Pointer | None, targets: Pointer | None, edge_data_address: int, count: Pointer
) -> None:
    edges = [(source, target) for target in graph.nodes for source in target.dependencies]
    columns = (sources, [source for source, _ in edges]), (targets, [target for _, target in edges])
    _write_node_query(count, edge_data_address, [target.dependencies[source] for source, target in edges], *columns)


@export_function
def cuGraphGetEdges(graph: Graph, sources: Pointer | None, targets: Pointer | None, count: Pointer) -> None:
    cuGraphGetEdges_v2(graph, sources, targets, 0, count)


@export_function
def cuGraphNodeGetDependencies_v2(node: Node, nodes: Pointer | None, edge_data_address: int, count: Pointer) -> None:
    _write_node_query(count, edge_data_address, [*node.dependencies.values()], (nodes, [*node.dependencies]))


@export_function
def cuGraphNodeGetDependencies(node: Node, nodes: Pointer | None, count: Pointer) -> None:
    cuGraphNodeGetDependencies_v2(node, nodes, 0, count)


@export_function
def cuGraphNodeGetDependentNodes_v2(node: Node, nodes: Pointer | None, edge_data_address: int, count: Pointer) -> None:
    _write_node_query(
        count,
        edge_data_address,
        [dependent.dependencies[node] for dependent in node.dependents],
        (nodes, [*node.dependents]),
    )


@export_function
def cuGraphNodeGetDependentNodes(node: Node, nodes: Pointer | None, count: Pointer) -> None:
    cuGraphNodeGetDependentNodes_v2(node, nodes, 0, count)


def _read_node_pairs(
    graph: Graph, sources: Pointer | None, targets: Pointer | None, count: int
) -> list[tuple[Node, Node]]:
    endpoints = [[*map(Node.from_handle, read_array(array, count))] for array in (sources, targets)]
    pairs = [*zip(*endpoints, strict=True)]
    raise_unless(all(source.graph is target.graph is graph and source is not target for source, target in pairs))
    raise_unless(len(set(pairs)) == count)
    return pairs


@export_function
def cuGraphAddDependencies_v2(
    graph: Graph, sources: Pointer | None, targets: Pointer | None, edge_data_address: int, count: int
) -> None:
    pairs = _read_node_pairs(graph, sources, targets, count)
    raise_unless(not any(source in target.dependencies for source, target in pairs), detail="the edge already exists")
    for (source, target), edge in zip(pairs, read_edge_data(edge_data_address, count), strict=True):
        target.add_dependencies({source: edge})


@export_function
def cuGraphAddDependencies(graph: Graph, sources: Pointer | None, targets: Pointer | None, count: int) -> None:
    cuGraphAddDependencies_v2(graph, sources, targets, 0, count)


@export_function
def cuGraphRemoveDependencies_v2(
    graph: Graph, sources: Pointer | None, targets: Pointer | None, edge_data_address: int, count: int
) -> None:
    pairs = _read_node_pairs(graph, sources, targets, count)
    raise_unless(
        not graph.collect_node_types() & {"MEM_ALLOC", "MEM_FREE"},
        "NOT_SUPPORTED",
        "an edge cannot be removed from a graph with memory nodes",
    )
    existing_edge_data = [target.dependencies.get(source) for source, target in pairs]
    raise_unless(
        existing_edge_data == read_edge_data(edge_data_address, count),
        detail="the edge does not exist, or has different edge data",
    )
    for source, target in pairs:
        del target.dependencies[source], source.dependents[target]


@export_function
def cuGraphRemoveDependencies(graph: Graph, sources: Pointer | None, targets: Pointer | None, count: int) -> None:
    cuGraphRemoveDependencies_v2(graph, sources, targets, 0, count)


@export_function
def cuGraphDebugDotPrint(graph: Graph, path: bytes, flags: int) -> None:
    lines = ["digraph dot {"]
    for subgraph in graph.walk_graphs():
        lines.append(f"subgraph cluster_{subgraph.id} {{")
        for node in subgraph.nodes:
            lines.append(f'node_{node.id} [label="{node.local_id} {node.task}"];')
            lines += [f"node_{source.id} -> node_{node.id};" for source in node.dependencies]
        lines.append("}")
    try:
        Path(os.fsdecode(path)).write_text("\n".join([*lines, "}\n"]), encoding="utf-8")
    except OSError as error:
        raise DriverError("OPERATING_SYSTEM", str(error)) from None

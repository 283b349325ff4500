# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Queries, adds and removes the edges of a CUgraph. Every NodeTarget parameter refers to a node."""

from versioned cimport (
    cuGraphAddDependencies,
    cuGraphNodeGetDependencies,
    cuGraphNodeGetDependentNodes,
    cuGraphRemoveDependencies,
)

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.process cimport check_status
from cuda.core.graph._hierarchy cimport get_node_states, is_target_valid


def add_edge(NodeTarget source, NodeTarget destination) -> None:
    with nogil:
        status = cuGraphAddDependencies(
            source.graph_state.handle, &source.node_state.handle, &destination.node_state.handle, NULL, 1
        )
    check_status(status, "adding an edge")


def remove_edge(NodeTarget source, NodeTarget destination) -> None:
    """Remove the edge from `source` to `destination`, if it exists."""
    # cuGraphRemoveDependencies matches the edge data as well as the two nodes.
    cdef cy.CUgraphEdgeData edge
    if find_edge(source, destination, &edge):
        with nogil:
            status = cuGraphRemoveDependencies(
                source.graph_state.handle, &source.node_state.handle, &destination.node_state.handle, &edge, 1
            )
        check_status(status, "removing an edge")


def has_edge(NodeTarget source, NodeTarget destination) -> bool:
    cdef cy.CUgraphEdgeData edge
    return find_edge(source, destination, &edge)


def count_adjacent_nodes(NodeTarget node, is_outgoing: bool) -> int:
    cdef size_t count = 0
    if is_target_valid(node):
        node.check_valid()
        query_edges(node.node_state.handle, is_outgoing, NULL, NULL, &count)
    return count


cdef bint find_edge(NodeTarget source, NodeTarget destination, cy.CUgraphEdgeData* edge) except -1:
    """Return whether there is an edge from `source` to `destination`, and store its data in `edge`.

    The search uses the node with fewer edges, so that building a fan-out from one node takes linear time.
    """
    if source.graph_state is not destination.graph_state:
        return False
    if not is_target_valid(source) or not is_target_valid(destination):
        return False
    cdef bytearray edge_data = bytearray()
    cdef size_t predecessor_count = count_adjacent_nodes(destination, False)
    cdef bint is_outgoing = predecessor_count > 1 and count_adjacent_nodes(source, True) < predecessor_count
    cdef list adjacent_states = get_adjacent_states(source if is_outgoing else destination, is_outgoing, edge_data)
    other = destination.node_state if is_outgoing else source.node_state
    if other not in adjacent_states:
        return False
    edge[0] = (<cy.CUgraphEdgeData*><char*>edge_data)[<Py_ssize_t>adjacent_states.index(other)]
    return True


cdef list get_adjacent_states(NodeTarget node, bint is_outgoing, bytearray edge_data):
    cdef size_t count = 0
    node.check_valid()
    query_edges(node.node_state.handle, is_outgoing, NULL, NULL, &count)
    if not count:
        return []
    storage = bytearray(count * sizeof(cy.CUgraphNode))
    edge_data = bytearray() if edge_data is None else edge_data
    edge_data.extend(bytes(count * sizeof(cy.CUgraphEdgeData)))
    cdef cy.CUgraphNode* handles = <cy.CUgraphNode*><char*>storage
    query_edges(node.node_state.handle, is_outgoing, handles, <cy.CUgraphEdgeData*><char*>edge_data, &count)
    return get_node_states(node.graph_state, handles, count)


cdef int query_edges(
    cy.CUgraphNode node, bint is_outgoing, cy.CUgraphNode* adjacent_nodes, cy.CUgraphEdgeData* edge_data, size_t* count
) except -1:
    with nogil:
        if is_outgoing:
            status = cuGraphNodeGetDependentNodes(node, adjacent_nodes, edge_data, count)
        else:
            status = cuGraphNodeGetDependencies(node, adjacent_nodes, edge_data, count)
    return check_status(status, "listing a node's edges")

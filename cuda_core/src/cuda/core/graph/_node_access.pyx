# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exposes the C-level state of a GraphNode to its Python subclasses in `_nodes.py`."""

cimport cuda.bindings.cydriver as cy
from cuda.core._event cimport Event
from cuda.core._runtime.event_handle cimport EventHandle
from cuda.core.graph._definition cimport GraphDefinition, GraphNode, wrap_definition
from cuda.core.graph._hierarchy cimport GraphState, NodeState, NodeTarget, create_graph_state, find_retained_object
from cuda.core.graph._mutation cimport DefinitionUpdateTarget

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import handle_return
from cuda.core.graph._definition import get_node_handle

if TYPE_CHECKING:
    from typing import Any


def get_node_metadata(GraphNode node) -> Any:
    node.check_valid()
    return node.node_state.metadata


def get_child_graphs(GraphNode node) -> tuple[GraphDefinition, ...]:
    node.check_valid()
    if node.node_state.child_states is None and node.node_state.node_type == cy.CU_GRAPH_NODE_TYPE_GRAPH:
        result = driver.cuGraphChildGraphNodeGetGraph(get_node_handle(node))
        graph = int(handle_return(result, "querying the graph of a child graph node"))
        inherited_objects = node.graph_state.inherited_objects[:]
        child_state = create_graph_state(<cy.CUgraph><size_t>graph, node.graph_state.context, inherited_objects)
        node.node_state.child_states = (child_state,)
    return tuple([wrap_definition(node.graph_owner, graph_state) for graph_state in node.node_state.child_states or ()])


def get_retained_object(GraphNode node, index: int) -> object:
    return None if node.node_state.retained_objects is None else node.node_state.retained_objects[index]


def find_kernel_or_event(GraphNode node, handle: int) -> Any:
    """Return the node's Kernel or Event with `handle`, or None if core did not add it to the graph."""
    cdef Event event
    if node.node_state.retained_objects is None:
        retained_object = find_retained_object(node.graph_state, handle)
    else:
        retained_object = node.node_state.retained_objects[0]
    if not isinstance(retained_object, EventHandle):
        return retained_object
    event = Event.__new__(Event)
    event.event_handle, event.flags = retained_object, (<EventHandle>retained_object).flags
    return event


def create_update_target(GraphNode node) -> NodeTarget:
    cdef DefinitionUpdateTarget target = DefinitionUpdateTarget.__new__(DefinitionUpdateTarget)
    node.check_valid()
    target.graph_owner, target.graph_state, target.node_state = node.graph_owner, node.graph_state, node.node_state
    return target


def has_same_owner(GraphNode node, other: object) -> bool:
    return isinstance(other, NodeTarget) and (<NodeTarget>other).graph_owner is node.graph_owner


def contains_node(GraphDefinition graph, GraphNode node) -> bool:
    """Whether `node` is in `graph` or in a graph that is nested in it."""
    return contains_graph_state(graph.graph_state, node.graph_state)


cdef bint contains_graph_state(GraphState outer, GraphState inner) except -1:
    if outer is inner:
        return True
    for node_state in list(outer.node_states.values()):
        for child_state in (<NodeState>node_state).child_states or ():
            if contains_graph_state(<GraphState>child_state, inner):
                return True
    return False

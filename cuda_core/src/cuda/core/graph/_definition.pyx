# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""GraphDefinition and GraphNode: explicit graph construction."""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport create_instance
from cuda.core._event cimport Event
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._runtime.context_state cimport ContextState, get_context_state, get_current_context
from cuda.core._runtime.process cimport check_status
from cuda.core.graph._condition cimport GraphCondition, create_graph_condition
from cuda.core.graph._dependencies cimport get_adjacent_states
from cuda.core.graph._hierarchy cimport (
    NodeState,
    create_graph_owner,
    create_graph_state,
    export_raw_handle,
    get_driver_id,
    get_node_states,
    is_target_valid,
)
from cuda.core.graph._mutation cimport JoinInsertionPoint, add_node, destroy_node
from cuda.core.graph._operations cimport (
    apply_allocation_params,
    apply_child_params,
    apply_conditional_params,
    apply_empty_params,
    apply_event_params,
    apply_free_params,
    apply_host_params,
    apply_kernel_params,
    apply_memcpy_params,
    apply_memset_params,
)

import operator
import os
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import (
    InvalidTypeError,
    InvalidValueError,
    convert_file_error,
    handle_return,
    is_driver_function_available,
)
from cuda.core.graph._operations import CONDITIONAL_TYPES
from cuda.core.graph._options import get_debug_print_flags

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from cuda.core._device import Device
    from cuda.core._launch.kernel import Kernel
    from cuda.core._memory.buffer import Buffer
    from cuda.core.graph._edges import AdjacencySetProxy
    from cuda.core.graph._executable import Graph
    from cuda.core.graph._nodes import (
        AllocNode,
        ChildGraphNode,
        EmptyNode,
        EventRecordNode,
        EventWaitNode,
        FreeNode,
        HostCallbackNode,
        IfElseNode,
        IfNode,
        KernelNode,
        MemcpyNode,
        MemsetNode,
        SwitchNode,
        WhileNode,
    )
    from cuda.core.graph._options import GraphCompleteOptions, GraphDebugPrintOptions
    from cuda.core.typing import GraphMemoryType

# Imported on first use, because `_edges` and `_executable` import this module.
cdef object adjacency_set_class = None
cdef object instantiate_graph = None
# The GraphNode subclass for each CUgraphNodeType and each conditional type. `_nodes.py` registers them.
cdef dict node_classes = {}
NODE_CLASSES: dict[object, type] = node_classes


cdef class NodeInsertionPoint(NodeTarget):
    """Adds nodes to a graph. A node added through a GraphNode depends on that node; any other has no dependency."""

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        if self.node_state is None:
            return add_node(self, NULL, 0, params, context, retained_objects, config)
        return add_node(self, &self.node_state.handle, 1, params, context, retained_objects, config)

    def launch(self, config: LaunchConfig, kernel: Kernel, *args: object) -> KernelNode:
        """Add a kernel node. `args` are validated and converted as in launch()."""
        return wrap_node(self, apply_kernel_params(self, config, kernel, args))

    def memset(
        self,
        dst: Buffer | int,
        value: object,
        width: int,
        height: int = 1,
        pitch: int = 0,
        *,
        dst_owner: object = None,
    ) -> MemsetNode:
        """Add a node that sets `height` rows, `pitch` bytes apart, to `width` copies of `value`.

        `value` is an int from 0 to 255, or an object of 1, 2 or 4 bytes. The graph retains the memory of `dst` if it is
        a Buffer, and retains `dst_owner` if `dst` is an address.
        """
        return wrap_node(self, apply_memset_params(self, dst, value, width, height, pitch, dst_owner))

    def memcpy(
        self, dst: Buffer | int, src: Buffer | int, size: int, *, dst_owner: object = None, src_owner: object = None
    ) -> MemcpyNode:
        """Add a node that copies `size` bytes from `src` to `dst`.

        The graph retains the memory of a Buffer operand, and `dst_owner` or `src_owner` for an address.
        """
        return wrap_node(self, apply_memcpy_params(self, dst, src, size, dst_owner, src_owner))

    def allocate(
        self,
        size: int,
        *,
        device: Device | int | None = None,
        memory_type: GraphMemoryType | str = "device",
        peer_access: Iterable[Device | int] | None = None,
    ) -> AllocNode:
        """Add a node that allocates `size` bytes in each launch, always at the node's `dptr`."""
        return wrap_node(self, apply_allocation_params(self, size, device, memory_type, peer_access))

    def deallocate(self, dptr: int) -> FreeNode:
        """Add a node that frees `dptr`, the address allocated by an AllocNode."""
        return wrap_node(self, apply_free_params(self, dptr))

    def embed(self, child: GraphDefinition) -> ChildGraphNode:
        """Add a node that runs a clone of `child`."""
        return wrap_node(self, apply_child_params(self, child))

    def record(self, event: Event) -> EventRecordNode:
        """Add a node that records `event`."""
        return wrap_node(self, apply_event_params(self, event, True))

    def wait(self, event: Event) -> EventWaitNode:
        """Add a node that waits for `event`."""
        return wrap_node(self, apply_event_params(self, event, False))

    def callback(self, fn: Callable[..., object], *, user_data: object = None) -> HostCallbackNode:
        """Add a node that calls `fn` on the host. `fn` and `user_data` are as in host_launch()."""
        return wrap_node(self, apply_host_params(self, fn, user_data))

    def if_then(self, condition: GraphCondition) -> IfNode:
        """Add a conditional node whose `then` graph runs if `condition` is nonzero."""
        return wrap_node(self, apply_conditional_params(self, condition, "if", 1))

    def if_else(self, condition: GraphCondition) -> IfElseNode:
        """Add a conditional node that runs its `then` graph if `condition` is nonzero, and `else_` otherwise."""
        return wrap_node(self, apply_conditional_params(self, condition, "if", 2))

    def while_loop(self, condition: GraphCondition) -> WhileNode:
        """Add a conditional node whose `body` graph runs repeatedly while `condition` is nonzero."""
        return wrap_node(self, apply_conditional_params(self, condition, "while", 1))

    def switch(self, condition: GraphCondition, count: int) -> SwitchNode:
        """Add a conditional node with `count` branches that runs branch `condition`, or none if out of range."""
        return wrap_node(self, apply_conditional_params(self, condition, "switch", operator.index(count)))

    def join(self, *nodes: GraphNode) -> EmptyNode:
        """Add an empty node that also depends on `nodes`."""
        cdef JoinInsertionPoint insertion_point = JoinInsertionPoint.__new__(JoinInsertionPoint)
        insertion_point.graph_owner, insertion_point.graph_state = self.graph_owner, self.graph_state
        insertion_point.node_state = self.node_state
        node_states = [self.node_state, *[check_dependency(self, node).node_state for node in nodes]]
        insertion_point.dependencies = [state for state in dict.fromkeys(node_states) if state is not None]
        return wrap_node(self, apply_empty_params(insertion_point))


cdef GraphNode wrap_node(NodeTarget target, NodeState node_state):
    """Return the GraphNode for `node_state`, reusing the existing wrapper if it is still alive."""
    key = <int>node_state.node_type
    if node_state.node_type == cy.CU_GRAPH_NODE_TYPE_CONDITIONAL:
        if node_state.metadata is None:
            load_conditional_params(target, node_state)
        if node_state.metadata is not None:
            key = node_state.metadata[1]
            if key == "if" and len(node_state.child_states) == 2:
                key = "if_else"
    cdef GraphNode node
    cls = node_classes.get(key, GraphNode)
    with cython.critical_section(node_state):
        node = None if node_state.wrapper_reference is None else node_state.wrapper_reference()
        if node is None:
            node = create_instance(cls)
            node.graph_owner, node.graph_state, node.node_state = target.graph_owner, target.graph_state, node_state
            node_state.wrapper_reference = PyWeakref_NewRef(node, None)
    return node


cdef int load_conditional_params(NodeTarget target, NodeState node_state) except -1:
    """Load the condition and bodies of a conditional node that another library added. Requires CUDA 13.2 or later."""
    if not is_driver_function_available("cuGraphNodeGetParams", 13020):
        return 0
    result = getattr(driver, "cuGraphNodeGetParams")(<size_t>node_state.handle)
    params = handle_return(result, "reading a node").conditional
    cdef GraphCondition condition = GraphCondition.__new__(GraphCondition)
    condition.value, condition.graph_token = int(params.handle), target.graph_owner.graph_token
    condition.context = get_context_state(<cy.CUcontext><size_t>int(params.ctx))
    node_state.child_states = tuple(
        [
            create_graph_state(<cy.CUgraph><size_t>int(graph), condition.context, [])
            for graph in params.phGraph_out[:params.size]
        ]
    )
    node_state.metadata = condition, CONDITIONAL_TYPES[params.type]
    return 0


cdef list wrap_nodes(NodeTarget target, list node_states):
    return [wrap_node(target, <NodeState>node_state) for node_state in node_states]


cpdef GraphNode check_dependency(NodeTarget target, object node):
    """Return `node` if it is a valid GraphNode in the graph of `target`, and raise otherwise."""
    target.check_valid()
    if not isinstance(node, GraphNode):
        raise TypeError(f"a dependency must be a GraphNode, not a {type(node).__name__}")
    (<GraphNode>node).check_valid()
    if (<GraphNode>node).graph_state is not target.graph_state:
        raise InvalidValueError(f"{node} is in another graph. Both nodes of an edge must be in the same graph.")
    return node


cdef GraphDefinition wrap_definition(GraphOwner graph_owner, GraphState graph_state):
    cdef GraphDefinition definition = GraphDefinition.__new__(GraphDefinition)
    definition.graph_owner, definition.graph_state = graph_owner, graph_state
    return definition


cdef class GraphDefinition(NodeInsertionPoint):
    """A graph that can be modified, inspected and instantiated. It retains the objects that its nodes point to."""

    def __init__(self) -> None:
        cdef cy.CUgraph graph = NULL
        cdef ContextState context = get_current_context()
        with nogil:
            status = cy.cuGraphCreate(&graph, 0)
        check_status(status, "creating a graph")
        self.graph_owner = create_graph_owner(graph, context)
        self.graph_owner.handle, self.graph_state = graph, self.graph_owner.root_state

    def empty(self) -> EmptyNode:
        """Add an empty node."""
        return wrap_node(self, apply_empty_params(self))

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """Create the condition of one conditional node. Each launch resets it to `default_value`, unless None."""
        return create_graph_condition(self, default_value)

    def instantiate(self, options: GraphCompleteOptions | dict[str, object] | None = None) -> Graph:
        """Return an executable Graph. Later changes to this definition do not affect it."""
        global instantiate_graph
        if instantiate_graph is None:
            from cuda.core.graph._executable import instantiate_graph
        return instantiate_graph(self, options)

    def debug_dot_print(
        self, path: str | os.PathLike[str], options: GraphDebugPrintOptions | dict[str, bool] | None = None
    ) -> None:
        """Write the graph to `path` in Graphviz DOT format."""
        self.check_valid()
        flags = get_debug_print_flags(options)
        if not isinstance(path, (str, bytes, os.PathLike)):
            raise InvalidTypeError(f"path must be a str or a path, not {type(path).__name__}")
        # The driver's status does not say why `path` is not writable.
        try:
            open(path, "w").close()
        except OSError as error:
            raise convert_file_error(error) from None
        result = driver.cuGraphDebugDotPrint(<size_t>self.graph_state.handle, os.fsencode(path), flags)
        handle_return(result, f"writing a graph to {path}")

    def nodes(self) -> set[GraphNode]:
        cdef size_t count = 0
        self.check_valid()
        with nogil:
            status = cy.cuGraphGetNodes(self.graph_state.handle, NULL, &count)
        storage = bytearray(count * sizeof(cy.CUgraphNode))
        cdef cy.CUgraphNode* handles = <cy.CUgraphNode*><char*>storage
        if count:
            with nogil:
                status = cy.cuGraphGetNodes(self.graph_state.handle, handles, &count)
        check_status(status, "listing a graph's nodes")
        return set(wrap_nodes(self, get_node_states(self.graph_state, handles, count)))

    def edges(self) -> set[tuple[GraphNode, GraphNode]]:
        """Return the edges as (predecessor, successor) pairs."""
        return {(node, successor) for node in self.nodes() for successor in get_adjacent_nodes(node, True)}

    @property
    def id(self) -> int:
        """The graph ID, as written by debug_dot_print()."""
        self.check_valid()
        return get_driver_id("cuGraphGetId", <size_t>self.graph_state.handle)

    @property
    def is_valid(self) -> bool:
        """False if this is a nested graph whose parent node has been destroyed or updated."""
        return is_target_valid(self)

    @property
    def handle(self) -> driver.CUgraph:
        """The CUgraph. After the first access, the driver also retains the graph's objects, for external clones."""
        if not is_target_valid(self):
            return driver.CUgraph(0)
        export_raw_handle(self)
        return driver.CUgraph(<size_t>self.graph_state.handle)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GraphDefinition):
            return NotImplemented
        return self.graph_state is (<GraphDefinition>other).graph_state

    def __hash__(self) -> int:
        return hash(self.graph_state)

    def __repr__(self) -> str:
        state = f"handle={<size_t>self.graph_state.handle:#x}" if is_target_valid(self) else "invalid"
        return f"<GraphDefinition {state}>"


cdef class GraphNode(NodeInsertionPoint):
    """A node of a GraphDefinition. Nodes added through its methods depend on it."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "GraphNode cannot be instantiated directly. Use the methods of a GraphDefinition or of another node."
        )

    def destroy(self) -> None:
        """Remove the node and its edges from the graph. Existing executable graphs still run the node."""
        if is_target_valid(self):
            self.check_valid()
            destroy_node(self.graph_state, self.node_state)

    @property
    def type(self) -> driver.CUgraphNodeType | None:
        return driver.CUgraphNodeType(<int>self.node_state.node_type) if is_target_valid(self) else None

    @property
    def local_id(self) -> int:
        """The node ID that is unique within the graph, as written by debug_dot_print()."""
        return get_driver_id("cuGraphNodeGetLocalId", get_node_handle(self))

    @property
    def tools_id(self) -> int:
        """The node ID that profilers report."""
        return get_driver_id("cuGraphNodeGetToolsId", get_node_handle(self))

    @property
    def graph(self) -> GraphDefinition:
        return wrap_definition(self.graph_owner, self.graph_state)

    @property
    def handle(self) -> driver.CUgraphNode | None:
        return driver.CUgraphNode(<size_t>self.node_state.handle) if is_target_valid(self) else None

    @property
    def is_valid(self) -> bool:
        """False after the node or its graph has been destroyed or replaced."""
        return is_target_valid(self)

    @property
    def pred(self) -> AdjacencySetProxy:
        """The predecessors of this node. Modifying the set modifies the graph."""
        return create_adjacency_set(self, False)

    @pred.setter
    def pred(self, nodes: Iterable[GraphNode]) -> None:
        self.pred._replace_all(nodes)

    @property
    def succ(self) -> AdjacencySetProxy:
        """The successors of this node. Modifying the set modifies the graph."""
        return create_adjacency_set(self, True)

    @succ.setter
    def succ(self, nodes: Iterable[GraphNode]) -> None:
        self.succ._replace_all(nodes)

    def __repr__(self) -> str:
        if not is_target_valid(self):
            return f"<{type(self).__name__} destroyed>"
        attributes = "".join([f" {name}={getattr(self, name)}" for name in getattr(self, "_repr_attributes", ())])
        return f"<{type(self).__name__} handle={<size_t>self.node_state.handle:#x}{attributes}>"


cdef object create_adjacency_set(GraphNode node, bint is_outgoing):
    global adjacency_set_class
    if adjacency_set_class is None:
        from cuda.core.graph._edges import AdjacencySetProxy as adjacency_set_class
    return adjacency_set_class(node, is_outgoing)


def get_node_handle(GraphNode node) -> int:
    node.check_valid()
    return <size_t>node.node_state.handle


def get_adjacent_nodes(GraphNode node, is_outgoing: bool) -> list[GraphNode]:
    return wrap_nodes(node, get_adjacent_states(node, is_outgoing, None)) if is_target_valid(node) else []

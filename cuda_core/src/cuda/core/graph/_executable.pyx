# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Executable graphs, and the views that update their nodes."""

cimport cython
from libc.string cimport memset

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport create_instance
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._launch.kernel cimport Kernel
from cuda.core._runtime.backpressure cimport limit_pending_releases
from cuda.core._runtime.context_state cimport ContextState, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport announce_launch
from cuda.core._runtime.ordering cimport order_producers_after, retain_in_capture, wait_for_producers
from cuda.core._runtime.process cimport check_status, raise_closed_error, require_same_process
from cuda.core._runtime.stream_state cimport StreamState, is_handle_capturing
from cuda.core._runtime.texture_registry cimport record_launch
from cuda.core._runtime.user_object cimport detach_user_object
from cuda.core._stream cimport bind_stream, get_stream_state
from cuda.core.graph._definition cimport GraphDefinition, GraphNode
from cuda.core.graph._exec_state cimport GraphExecState, adopt_definition, begin_attachment_transfer
from cuda.core.graph._hierarchy cimport NodeState, NodeTarget, NodeUpdateTarget, get_driver_id, raise_node_error
from cuda.core.graph._kernel_attributes cimport check_attributes_unchanged
from cuda.core.graph._launch_requirements cimport (
    LaunchRequirements,
    add_graph_producers,
    find_launch_requirements,
    record_graph_uses,
)
from cuda.core.graph._operations cimport (
    apply_child_params,
    apply_event_params,
    apply_host_params,
    apply_kernel_params,
    apply_memcpy_params,
    apply_memset_params,
)

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import convert_options, create_driver_error, handle_return
from cuda.core.graph._options import GraphCompleteOptions, get_instantiation_flags

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from cuda.core._event import Event
    from cuda.core._memory.buffer import Buffer
    from cuda.core._stream import Stream
    from cuda.core.graph._builder import GraphBuilder


def instantiate_graph(definition: GraphDefinition, options: object) -> Graph:
    cdef NodeTarget source = <GraphDefinition?>definition
    cdef Graph graph = Graph.__new__(Graph)
    cdef GraphExecState exec_state = GraphExecState.__new__(GraphExecState)
    cdef cy.CUDA_GRAPH_INSTANTIATE_PARAMS params
    source.check_valid()
    exec_state.context = source.graph_state.context or source.get_context()
    memset(&params, 0, sizeof(params))
    if options is not None:
        options = convert_options(GraphCompleteOptions, options)
        params.flags = get_instantiation_flags(options)
        if options.upload_stream is not None:
            params.hUploadStream = get_stream_state(options.upload_stream).handle
    cdef bint is_pushed = exec_state.context is not None and push_context_if_needed(exec_state.context)
    try:
        attachment = begin_attachment_transfer(source, exec_state)
        with nogil:
            status = cy.cuGraphInstantiateWithParams(&exec_state.handle, source.graph_state.handle, &params)
        if status != cy.CUDA_SUCCESS:
            exec_state.handle = NULL
        detach_user_object(source.graph_state.handle, attachment.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        raise create_driver_error(status, "instantiating a graph", format_instantiation_hint(params.result_out))
    adopt_definition(exec_state, source, attachment)
    graph.exec_state = exec_state
    return graph


cdef str format_instantiation_hint(cy.CUgraphInstantiateResult result):
    if result == cy.CUDA_GRAPH_INSTANTIATE_CONDITIONAL_HANDLE_UNUSED:
        return "Every GraphCondition must be used by a conditional node."
    return (
        f"The instantiation result is {driver.CUgraphInstantiateResult(<int>result).name}. A graph must be acyclic, "
        "and a conditional body cannot contain host, event or memory nodes. A graph with memory or conditional nodes "
        "can have only one executable graph at a time."
    )


cdef inline GraphExecState get_exec_state(Graph graph):
    if graph.exec_state is None:
        raise_closed_error(graph)
    require_same_process(graph.exec_state)
    return graph.exec_state


cdef inline StreamState bind_launch_stream(GraphExecState exec_state, object stream):
    return bind_stream(stream, -1 if exec_state.context is None else exec_state.context.device_id)


cdef class Graph:
    """An executable graph. Create one with GraphBuilder.complete() or GraphDefinition.instantiate()."""

    cdef GraphExecState exec_state
    cdef object __weakref__

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("Graph cannot be instantiated directly. Use complete() or instantiate().")

    def launch(self, stream: Stream) -> None:
        """Launch the graph in `stream`, ordered with the current streams of its torch and CuPy arrays."""
        cdef GraphExecState exec_state = get_exec_state(self)
        cdef StreamState stream_state = bind_launch_stream(exec_state, stream)
        cdef LaunchRequirements requirements, update_requirements
        with cython.critical_section(exec_state):
            if exec_state.requirements is None:
                exec_state.requirements = find_launch_requirements(exec_state.retained_objects)
            if exec_state.update_requirements is None and exec_state.node_updates:
                objects = [item for update in list(exec_state.node_updates.values()) for item in <list>update]
                exec_state.update_requirements = find_launch_requirements(objects)
            requirements, update_requirements = exec_state.requirements, exec_state.update_requirements
        cdef list producers = add_graph_producers(None, stream_state, requirements)
        if update_requirements is not None:
            producers = add_graph_producers(producers, stream_state, update_requirements)
        if producers is not None:
            producers = wait_for_producers(stream_state, producers)
        announce_launch()
        cdef bint is_pushed = push_context_if_needed(stream_state.context)
        try:
            with nogil:
                status = cy.cuGraphLaunch(exec_state.handle, stream_state.handle)
                is_captured = is_handle_capturing(stream_state.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        if status != cy.CUDA_SUCCESS:
            hint = UNFREED_MEMORY_HINT if status == cy.CUDA_ERROR_INVALID_VALUE else ""
            raise create_driver_error(status, "launching a graph", hint)
        record_launch(stream_state, is_captured)
        if is_captured:
            retain_in_capture(stream_state, (exec_state,))
        else:
            sequence = record_graph_uses(requirements, stream_state, 0)
            if update_requirements is not None:
                record_graph_uses(update_requirements, stream_state, sequence)
        if producers is not None:
            order_producers_after(stream_state, producers)
        if not is_captured:
            limit_pending_releases()

    def upload(self, stream: Stream) -> None:
        """Upload the graph to the device in `stream`, so that the first launch does not have to."""
        cdef GraphExecState exec_state = get_exec_state(self)
        cdef StreamState stream_state = bind_launch_stream(exec_state, stream)
        cdef bint is_pushed = push_context_if_needed(stream_state.context)
        try:
            with nogil:
                status = cy.cuGraphUpload(exec_state.handle, stream_state.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "uploading a graph")

    def update(self, source: GraphBuilder | GraphDefinition) -> None:
        """Copy all node parameters from `source`, which must have the same topology. A failure changes nothing."""
        cdef GraphExecState exec_state = get_exec_state(self)
        cdef cy.CUgraphExecUpdateResultInfo result_info
        if not isinstance(source, GraphDefinition):
            if not hasattr(source, "_get_finished_definition"):
                raise TypeError(f"source must be a GraphBuilder or a GraphDefinition, not a {type(source).__name__}")
            source = source._get_finished_definition(ValueError)
        cdef NodeTarget definition = <NodeTarget>source
        definition.check_valid()
        cdef bint is_pushed = exec_state.context is not None and push_context_if_needed(exec_state.context)
        try:
            attachment = begin_attachment_transfer(definition, exec_state)
            with nogil:
                status = cy.cuGraphExecUpdate(exec_state.handle, definition.graph_state.handle, &result_info)
            if status == cy.CUDA_SUCCESS:
                adopt_definition(exec_state, definition, attachment)
            detach_user_object(definition.graph_state.handle, attachment.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        if status == cy.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE:
            reason = driver.CUgraphExecUpdateResult(<int>result_info.result).name
            raise create_driver_error(
                status, "updating a graph", f"The update result is {reason}. Instantiate the new graph instead."
            )
        check_status(status, "updating a graph")

    def __getitem__(self, node: GraphNode) -> ExecutableGraphNode:
        """Return a view that updates this graph's copy of `node`, a node of the instantiated definition."""
        get_exec_state(self)
        if not isinstance(node, GraphNode):
            raise TypeError(f"a Graph is indexed by a GraphNode, not a {type(node).__name__}")
        cdef NodeTarget source = <NodeTarget>node
        source.check_valid()
        cls = EXECUTABLE_NODE_CLASSES.get(<int>source.node_state.node_type)
        if cls is None:
            raise TypeError(f"a node of type {type(node).__name__} cannot be updated in an executable graph")
        cdef ExecutableGraphNode view = create_instance(cls)
        view.graph, view.graph_owner = self, source.graph_owner
        view.graph_state, view.node_state = source.graph_state, source.node_state
        return view

    def close(self) -> None:
        """Release the graph. Launches in progress still complete."""
        self.exec_state = None

    @property
    def is_closed(self) -> bool:
        return self.exec_state is None

    @property
    def id(self) -> int:
        """The driver's ID of the graph. Requires CUDA 13.1 or later."""
        return get_driver_id("cuGraphExecGetId", <size_t>get_exec_state(self).handle)

    @property
    def handle(self) -> driver.CUgraphExec:
        """The CUgraphExec.

        After the first access, the driver also retains the graph's objects, for external launches.
        """
        if self.exec_state is None:
            return driver.CUgraphExec(0)
        if not self.exec_state.is_handle_exported:
            self.exec_state.is_handle_exported = True
            self.exec_state.attachment.objects.append((self.exec_state.retained_objects, self.exec_state.node_updates))
        return driver.CUgraphExec(<size_t>self.exec_state.handle)

    def __repr__(self) -> str:
        return "<Graph closed>" if self.exec_state is None else f"<Graph handle={<size_t>self.exec_state.handle:#x}>"


cdef class ExecutableGraphNode(NodeUpdateTarget):
    """The result of `graph[node]`. An update affects only later launches of that Graph, not its definition."""

    cdef Graph graph

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("ExecutableGraphNode cannot be instantiated directly. Use graph[node].")

    cdef int check_valid(self) except -1:
        get_exec_state(self.graph)
        return NodeTarget.check_valid(self)

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        cdef GraphExecState exec_state = get_exec_state(self.graph)
        if config is not None:
            check_attributes_unchanged(self, config, True)
        with nogil:
            status = cy.cuGraphExecNodeSetParams(exec_state.handle, self.node_state.handle, params)
        if status != cy.CUDA_SUCCESS:
            raise_node_error(status, "updating", params, context, retained_objects, config)
        if retained_objects is not None:
            exec_state.node_updates[self.node_state], exec_state.update_requirements = retained_objects, None
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.graph!r} node={<size_t>self.node_state.handle:#x}>"


cdef class ToggleableNode(ExecutableGraphNode):
    """A view of a kernel, memset or memcpy node: the types that cuGraphNodeSetEnabled supports."""

    def enable(self) -> None:
        set_node_enabled(self, True)

    def disable(self) -> None:
        """Make later launches treat the node as an empty node."""
        set_node_enabled(self, False)

    @property
    def is_enabled(self) -> bool:
        self.check_valid()
        result = driver.cuGraphNodeGetEnabled(<size_t>self.graph.exec_state.handle, <size_t>self.node_state.handle)
        return bool(handle_return(result, "querying whether a node is enabled"))


cdef int set_node_enabled(ToggleableNode view, bint is_enabled) except -1:
    view.check_valid()
    cdef GraphExecState exec_state = view.graph.exec_state
    with nogil:
        status = cy.cuGraphNodeSetEnabled(exec_state.handle, view.node_state.handle, is_enabled)
    return check_status(status, "enabling a node" if is_enabled else "disabling a node")


cdef class ExecutableKernelNode(ToggleableNode):
    def update(self, *, config: LaunchConfig, kernel: Kernel, args: Iterable[object]) -> None:
        """Replace the node's `config`, `kernel` and `args` for later launches of this Graph."""
        apply_kernel_params(self, config, kernel, tuple(args))


cdef class ExecutableMemsetNode(ToggleableNode):
    def update(self, *, dst: Buffer | int, value: object, width: int, height: int = 1, pitch: int = 0) -> None:
        """Replace all memset parameters. `width` is in elements, and `pitch` is the row stride in bytes."""
        apply_memset_params(self, dst, value, width, height, pitch, None)


cdef class ExecutableMemcpyNode(ToggleableNode):
    def update(self, *, dst: Buffer | int, src: Buffer | int, size: int) -> None:
        """Replace all memcpy parameters. `size` is in bytes."""
        apply_memcpy_params(self, dst, src, size, None, None)


cdef class ExecutableHostCallbackNode(ExecutableGraphNode):
    def update(self, fn: Callable[..., object], *, user_data: object = None) -> None:
        """Replace the callback. `fn` and `user_data` are as in host_launch()."""
        apply_host_params(self, fn, user_data)


cdef class ExecutableEventRecordNode(ExecutableGraphNode):
    def update(self, event: Event) -> None:
        apply_event_params(self, event, True)


cdef class ExecutableEventWaitNode(ExecutableGraphNode):
    def update(self, event: Event) -> None:
        apply_event_params(self, event, False)


cdef class ExecutableChildGraphNode(ExecutableGraphNode):
    def update(self, child: GraphDefinition) -> None:
        """Copy all node parameters from `child`, which must have the topology of the current child graph."""
        apply_child_params(self, child)


cdef str UNFREED_MEMORY_HINT = (
    "If the previous launch left memory allocated, free it or instantiate with auto_free_on_launch."
)
cdef dict EXECUTABLE_NODE_CLASSES = {
    <int>cy.CU_GRAPH_NODE_TYPE_KERNEL: ExecutableKernelNode,
    <int>cy.CU_GRAPH_NODE_TYPE_MEMSET: ExecutableMemsetNode,
    <int>cy.CU_GRAPH_NODE_TYPE_MEMCPY: ExecutableMemcpyNode,
    <int>cy.CU_GRAPH_NODE_TYPE_HOST: ExecutableHostCallbackNode,
    <int>cy.CU_GRAPH_NODE_TYPE_EVENT_RECORD: ExecutableEventRecordNode,
    <int>cy.CU_GRAPH_NODE_TYPE_WAIT_EVENT: ExecutableEventWaitNode,
    <int>cy.CU_GRAPH_NODE_TYPE_GRAPH: ExecutableChildGraphNode,
}

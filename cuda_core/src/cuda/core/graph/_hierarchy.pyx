# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The state shared by a GraphDefinition and its nodes.

A GraphOwner owns a CUgraph and the graphs nested in its nodes. Each of these graphs has a GraphState, and each node a
NodeState. References point only from parent to child, and every public object references the GraphOwner, so no
reference cycle delays destruction.

NodeState, GraphState and GraphExecState retain the objects that node parameters point to, so releases are deterministic
and the garbage collector can traverse every cycle. After a raw handle is exported, there may be clones and launches
that core cannot observe. From then on the retained objects are also attached to the CUgraph as user objects, which the
driver propagates to its clones, executable graphs and launches.
"""

from cuda.core._launch.kernel cimport Kernel
from cuda.core._runtime.context_state cimport get_current_context
from cuda.core._runtime.deferred_release cimport submit_release
from cuda.core._runtime.event_handle cimport EventHandle
from cuda.core._runtime.owned_handle cimport HandleRelease, create_handle_release
from cuda.core._runtime.process cimport can_release, check_status, raise_driver_error, require_same_process
from cuda.core._runtime.user_object cimport attach_user_object, detach_user_object

from cuda.bindings import driver
from cuda.core._base.errors import UnsupportedAttributeError, handle_return, require_driver
from cuda.core._launch.launch_errors import create_launch_error

cdef enum:
    MAX_BATCH_SIZE = 32

cdef size_t batch_generation = 0


cdef cy.CUresult destroy_graph(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuGraphDestroy(<cy.CUgraph>handle)


cdef class GraphOwner(Resource):
    """Owns a top-level CUgraph.

    `handle` is NULL while a capture owns the graph. `is_invalidated` is set when a failed capture has destroyed part of
    the graph.
    """

    def __dealloc__(self):
        if self.handle != NULL and not self.is_invalidated and can_release(self):
            submit_release(create_handle_release(HandleRelease, destroy_graph, self.handle, None, "destroying a graph"))


cdef class AttachmentBatch:
    """The retained objects of several nodes under one CUuserObject, which costs more to create than a node."""


cdef class GraphState:
    """The state of one CUgraph. `inherited_objects` are the objects retained for its captured or cloned nodes."""


cdef class NodeState:
    """The state of one CUgraphNode.

    `child_states` are the graphs nested in the node. `metadata` holds parameters that the driver cannot report, or
    reports slowly.
    """


cdef class NodeTarget:
    """The destination of node parameters: a new node, a node of a definition, or a node of an executable graph."""

    cdef int check_valid(self) except -1:
        if not is_target_valid(self):
            has_capture_failed = self.graph_owner.is_invalidated
            reason = "a capture into its graph failed" if has_capture_failed else "it has been destroyed or replaced"
            raise RuntimeError(f"This {type(self).__name__} is no longer valid: {reason}.")
        return require_same_process(self.graph_owner)

    cdef ContextState get_context(self):
        """Return the current context, so that a graph can span devices, or the graph's context if none is current."""
        cdef ContextState context = get_current_context()
        return self.graph_state.context if context is None else context

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        """Add or update a node with `params`.

        `retained_objects` are the objects that `params` points to. If `config` is not None, the first is the Kernel.
        """
        raise NotImplementedError


cdef class NodeUpdateTarget(NodeTarget):
    """Updates an existing node, in the context that the node was created in."""

    cdef ContextState get_context(self):
        return self.node_state.context or NodeTarget.get_context(self)


cdef bint is_target_valid(NodeTarget target) noexcept:
    return (
        target.graph_state.handle != NULL
        and not target.graph_owner.is_invalidated
        and (target.node_state is None or target.node_state.handle != NULL)
    )


cdef object get_driver_id(str function_name, size_t handle):
    require_driver(function_name, 13010, "Querying the ID of a graph or a node", UnsupportedAttributeError)
    return int(handle_return(getattr(driver, function_name)(handle), "querying a graph or node ID"))


cdef int raise_node_error(
    cy.CUresult status,
    str operation,
    cy.CUgraphNodeParams* params,
    ContextState context,
    list retained_objects,
    LaunchConfig config,
) except -1:
    type_name = driver.CUgraphNodeType(<int>params.type).name.removeprefix("CU_GRAPH_NODE_TYPE_").lower()
    if config is not None:
        raise create_launch_error(
            status, retained_objects[0], config, context.device_id, f"{operation} a node that launches"
        )
    return raise_driver_error(status, f"{operation} a node of type {type_name}")


cdef GraphOwner create_graph_owner(cy.CUgraph graph, ContextState context):
    """Return a GraphOwner for `graph`. The caller transfers ownership of `graph` by assigning it to `handle`."""
    cdef GraphOwner graph_owner = GraphOwner.__new__(GraphOwner)
    graph_owner.graph_token, graph_owner.root_state = object(), create_graph_state(graph, context, [])
    return graph_owner


cdef GraphState create_graph_state(cy.CUgraph handle, ContextState context, list inherited_objects):
    cdef GraphState graph_state = GraphState.__new__(GraphState)
    graph_state.handle, graph_state.context = handle, context
    graph_state.node_states, graph_state.inherited_objects = {}, inherited_objects
    return graph_state


cdef GraphState clone_graph_state(GraphState source, cy.CUgraph clone):
    """Return the state of `clone`, whose nodes retain the objects of their originals in `source`.

    Return None if the driver cannot find a node in `clone`.
    """
    cdef GraphState graph_state = create_graph_state(clone, source.context, source.inherited_objects[:])
    cdef NodeState original, node_state
    cdef cy.CUgraph child = NULL
    for original in list(source.node_states.values()):
        if original.retained_objects is None and original.child_states is None:
            continue
        node_state = NodeState.__new__(NodeState)
        node_state.node_type, node_state.context = original.node_type, original.context
        with nogil:
            status = cy.cuGraphNodeFindInClone(&node_state.handle, original.handle, clone)
            if status == cy.CUDA_SUCCESS and original.node_type == cy.CU_GRAPH_NODE_TYPE_GRAPH:
                status = cy.cuGraphChildGraphNodeGetGraph(node_state.handle, &child)
        if status != cy.CUDA_SUCCESS:
            return None
        if original.child_states is None:
            node_state.retained_objects = original.retained_objects
        else:
            node_state.child_states = (clone_graph_state(<GraphState>original.child_states[0], child),)
            if node_state.child_states[0] is None:
                return None
        graph_state.node_states[<size_t>node_state.handle] = node_state
    return graph_state


cdef NodeState get_node_state(GraphState graph_state, cy.CUgraphNode handle):
    cdef NodeState node_state = graph_state.node_states.get(<size_t>handle)
    if node_state is not None:
        return node_state
    node_state = NodeState.__new__(NodeState)
    node_state.handle, node_state.context = handle, graph_state.context
    with nogil:
        status = cy.cuGraphNodeGetType(handle, &node_state.node_type)
    check_status(status, "reading the type of a node")
    return graph_state.node_states.setdefault(<size_t>handle, node_state)


cdef list get_node_states(GraphState graph_state, cy.CUgraphNode* handles, size_t count):
    cdef size_t index
    return [get_node_state(graph_state, handles[index]) for index in range(count)]


cdef int reset_node_state(
    GraphState graph_state, NodeState node_state, AttachmentBatch batch, list retained_objects
) except -1:
    """Release the previous objects and child graphs of a node that the driver has just updated or destroyed."""
    previous_batch, previous_objects = node_state.batch, node_state.retained_objects
    for child_state in node_state.child_states or ():
        invalidate_graph_state(<GraphState>child_state)
    node_state.batch, node_state.retained_objects, node_state.child_states = batch, retained_objects, None
    graph_state.objects_by_handle = None
    return release_attachment(graph_state, previous_batch, previous_objects)


cdef AttachmentBatch attach_if_exported(NodeTarget target, list retained_objects):
    if retained_objects is None or not target.graph_owner.is_handle_exported:
        return None
    return add_to_batch(target.graph_state, retained_objects)


cdef int export_raw_handle(NodeTarget target) except -1:
    if not target.graph_owner.is_handle_exported:
        target.graph_owner.is_handle_exported = True
        attach_retained_objects(target.graph_owner.root_state)
    return 0


cdef int attach_retained_objects(GraphState graph_state) except -1:
    cdef NodeState node_state
    attach_user_object(graph_state.handle, graph_state.inherited_objects)
    for node_state in list(graph_state.node_states.values()):
        if node_state.retained_objects is not None and node_state.batch is None:
            node_state.batch = add_to_batch(graph_state, node_state.retained_objects)
        for child_state in node_state.child_states or ():
            attach_retained_objects(<GraphState>child_state)
    return 0


cdef AttachmentBatch add_to_batch(GraphState graph_state, list retained_objects):
    cdef AttachmentBatch batch = graph_state.batch
    if (
        batch is None
        or batch.batch_generation != batch_generation
        or batch.user_object == NULL
        or len(batch.members) == MAX_BATCH_SIZE
    ):
        batch = AttachmentBatch.__new__(AttachmentBatch)
        batch.members, batch.batch_generation = [], batch_generation
        batch.user_object = attach_user_object(graph_state.handle, batch.members)
        graph_state.batch = batch
    batch.members.append(retained_objects)
    return batch


cdef void seal_attachment_batches() noexcept:
    """Start new batches before the driver copies a graph, so that the copy does not retain objects added later."""
    global batch_generation
    batch_generation += 1


cdef int release_attachment(GraphState graph_state, AttachmentBatch batch, list retained_objects) except -1:
    """Remove `retained_objects` from `batch`.

    Copies of the graph share the batch's member list, so the remaining members are attached as a new user object.
    """
    if batch is None:
        return 0
    cdef cy.CUuserObject previous_user_object = batch.user_object
    remaining_members = [member for member in batch.members if member is not retained_objects]
    batch.user_object = attach_user_object(graph_state.handle, remaining_members) if remaining_members else NULL
    batch.members = remaining_members
    return detach_user_object(graph_state.handle, previous_user_object)


cdef int invalidate_graph_state(GraphState graph_state) except -1:
    cdef NodeState node_state
    for node_state in graph_state.node_states.values():
        for child_state in node_state.child_states or ():
            invalidate_graph_state(<GraphState>child_state)
        node_state.handle, node_state.batch = NULL, None
        node_state.retained_objects, node_state.child_states = None, None
    graph_state.handle, graph_state.node_states, graph_state.inherited_objects = NULL, {}, []
    graph_state.objects_by_handle, graph_state.batch = None, None
    return 0


cdef list collect_retained_objects(GraphState graph_state):
    cdef NodeState node_state
    cdef list retained_objects = graph_state.inherited_objects[:]
    for node_state in list(graph_state.node_states.values()):
        # The retained objects of a child graph node are also the `inherited_objects` of its child graph.
        if node_state.retained_objects is not None and node_state.child_states is None:
            retained_objects += node_state.retained_objects
        for child_state in node_state.child_states or ():
            retained_objects += collect_retained_objects(<GraphState>child_state)
    return retained_objects


cdef object find_retained_object(GraphState graph_state, size_t handle):
    """Return the retained Kernel or EventHandle with `handle`, or None if core did not add it to the graph.

    The original Kernel has parameter type information that cannot be recovered from its handle.
    """
    objects = graph_state.objects_by_handle
    if objects is None or handle not in objects:
        objects = {}
        for item in collect_retained_objects(graph_state):
            if isinstance(item, Kernel):
                objects[<size_t>(<Kernel>item).kernel] = item
            elif isinstance(item, EventHandle):
                objects[<size_t>(<EventHandle>item).handle] = item
        objects.setdefault(handle, None)
        graph_state.objects_by_handle = objects
    return objects[handle]

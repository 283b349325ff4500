# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Adds, updates and destroys the nodes of a CUgraph."""

from versioned cimport cuGraphAddNode

from cuda.core._runtime.process cimport check_status
from cuda.core.graph._hierarchy cimport attach_if_exported, raise_node_error, release_attachment, reset_node_state
from cuda.core.graph._kernel_attributes cimport check_attributes_unchanged, set_kernel_attributes


cdef class JoinInsertionPoint(NodeTarget):
    """Adds a node that depends on each NodeState in `dependencies`."""

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        cdef Py_ssize_t index, count = len(self.dependencies)
        storage = bytearray(count * sizeof(cy.CUgraphNode))
        cdef cy.CUgraphNode* handles = <cy.CUgraphNode*><char*>storage
        for index in range(count):
            handles[index] = (<NodeState>self.dependencies[index]).handle
        return add_node(self, handles if count else NULL, count, params, context, retained_objects, config)


cdef class DefinitionUpdateTarget(NodeUpdateTarget):
    """Replaces the parameters of a node in a GraphDefinition."""

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        if config is not None:
            check_attributes_unchanged(self, config, False)
        cdef bint has_same_objects = (
            self.node_state.child_states is None and are_identical(retained_objects, self.node_state.retained_objects)
        )
        batch = None if has_same_objects else attach_if_exported(self, retained_objects)
        with nogil:
            status = cy.cuGraphNodeSetParams(self.node_state.handle, params)
        if status != cy.CUDA_SUCCESS:
            release_attachment(self.graph_state, batch, retained_objects)
            raise_node_error(status, "updating", params, context, retained_objects, config)
        if not has_same_objects:
            reset_node_state(self.graph_state, self.node_state, batch, retained_objects)
        if config is not None and (config.launch_priority or config.cluster_policy >= 0):
            self.node_state.metadata = None
            set_kernel_attributes(self.node_state.handle, config)
        return self.node_state


cdef bint are_identical(list new_objects, list old_objects) except -1:
    cdef Py_ssize_t index
    if new_objects is None or old_objects is None or len(new_objects) != len(old_objects):
        return False
    for index in range(len(new_objects)):
        if new_objects[index] is not old_objects[index]:
            return False
    return True


cdef NodeState add_node(
    NodeTarget target,
    const cy.CUgraphNode* dependencies,
    size_t count,
    cy.CUgraphNodeParams* params,
    ContextState context,
    list retained_objects,
    LaunchConfig config,
):
    cdef GraphState graph_state = target.graph_state
    cdef NodeState node_state = NodeState.__new__(NodeState)
    node_state.node_type, node_state.context, node_state.retained_objects = params.type, context, retained_objects
    node_state.batch = attach_if_exported(target, retained_objects)
    with nogil:
        status = cuGraphAddNode(&node_state.handle, graph_state.handle, dependencies, NULL, count, params)
    if status != cy.CUDA_SUCCESS:
        release_attachment(graph_state, node_state.batch, retained_objects)
        raise_node_error(status, "adding", params, context, retained_objects, config)
    graph_state.node_states[<size_t>node_state.handle], graph_state.objects_by_handle = node_state, None
    if graph_state.context is None:
        graph_state.context = context
    if config is not None:
        try:
            set_kernel_attributes(node_state.handle, config)
        except BaseException:
            destroy_node(graph_state, node_state)
            raise
    return node_state


cdef int destroy_node(GraphState graph_state, NodeState node_state) except -1:
    with nogil:
        status = cy.cuGraphDestroyNode(node_state.handle)
    check_status(status, "destroying a node")
    del graph_state.node_states[<size_t>node_state.handle]
    node_state.handle = NULL
    return reset_node_state(graph_state, node_state, None, None)

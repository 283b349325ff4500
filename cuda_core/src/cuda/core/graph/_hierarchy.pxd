# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport Resource

cdef class GraphOwner(Resource):
    cdef cy.CUgraph handle
    cdef bint is_invalidated
    cdef bint is_handle_exported
    cdef object graph_token
    cdef GraphState root_state

cdef class AttachmentBatch:
    cdef cy.CUuserObject user_object
    cdef list members
    cdef size_t batch_generation

cdef class GraphState:
    cdef cy.CUgraph handle
    cdef AttachmentBatch batch  # the most recent batch
    cdef ContextState context
    cdef dict node_states
    cdef list inherited_objects
    cdef dict objects_by_handle

cdef class NodeState:
    cdef cy.CUgraphNode handle
    cdef cy.CUgraphNodeType node_type
    cdef AttachmentBatch batch
    cdef ContextState context
    cdef list retained_objects
    cdef tuple child_states
    cdef object metadata
    cdef object wrapper_reference

cdef class NodeTarget:
    cdef GraphOwner graph_owner
    cdef GraphState graph_state
    cdef NodeState node_state
    cdef object __weakref__

    cdef int check_valid(self) except -1
    cdef ContextState get_context(self)
    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    )

cdef class NodeUpdateTarget(NodeTarget):
    pass

cdef GraphOwner create_graph_owner(cy.CUgraph graph, ContextState context)
cdef GraphState create_graph_state(cy.CUgraph handle, ContextState context, list inherited_objects)
cdef GraphState clone_graph_state(GraphState source, cy.CUgraph clone)
cdef NodeState get_node_state(GraphState graph_state, cy.CUgraphNode handle)
cdef list get_node_states(GraphState graph_state, cy.CUgraphNode* handles, size_t count)
cdef int reset_node_state(
    GraphState graph_state, NodeState node_state, AttachmentBatch batch, list retained_objects
) except -1
cdef AttachmentBatch attach_if_exported(NodeTarget target, list retained_objects)
cdef int export_raw_handle(NodeTarget target) except -1
cdef int release_attachment(GraphState graph_state, AttachmentBatch batch, list retained_objects) except -1
cdef void seal_attachment_batches() noexcept
cdef list collect_retained_objects(GraphState graph_state)
cdef object find_retained_object(GraphState graph_state, size_t handle)
cdef bint is_target_valid(NodeTarget target) noexcept
cdef object get_driver_id(str function_name, size_t handle)
cdef int raise_node_error(
    cy.CUresult status,
    str operation,
    cy.CUgraphNodeParams* params,
    ContextState context,
    list retained_objects,
    LaunchConfig config,
) except -1

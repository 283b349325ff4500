# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._runtime.context_state cimport ContextState
from cuda.core.graph._hierarchy cimport GraphState, NodeState, NodeTarget, NodeUpdateTarget

cdef class JoinInsertionPoint(NodeTarget):
    cdef list dependencies

cdef class DefinitionUpdateTarget(NodeUpdateTarget):
    pass

cdef NodeState add_node(
    NodeTarget target,
    const cy.CUgraphNode* dependencies,
    size_t count,
    cy.CUgraphNodeParams* params,
    ContextState context,
    list retained_objects,
    LaunchConfig config,
)
cdef int destroy_node(GraphState graph_state, NodeState node_state) except -1

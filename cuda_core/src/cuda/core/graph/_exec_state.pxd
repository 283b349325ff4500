# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport Resource
from cuda.core.graph._hierarchy cimport NodeTarget
from cuda.core.graph._launch_requirements cimport LaunchRequirements

cdef class ExportAttachment(Resource):
    cdef cy.CUuserObject handle
    cdef list objects

cdef class GraphExecState(Resource):
    cdef cy.CUgraphExec handle
    cdef ContextState context
    cdef list retained_objects  # the retained objects of the definition
    cdef dict node_updates  # by NodeState: the retained objects of the node's last update
    # The first launch after a change computes both of the following.
    cdef LaunchRequirements requirements
    cdef LaunchRequirements update_requirements
    cdef ExportAttachment attachment
    cdef bint is_handle_exported

cdef ExportAttachment begin_attachment_transfer(NodeTarget definition, GraphExecState exec_state)
cdef int adopt_definition(GraphExecState exec_state, NodeTarget definition, ExportAttachment attachment) except -1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core.graph._hierarchy cimport GraphOwner, GraphState, NodeTarget

cdef class NodeInsertionPoint(NodeTarget):
    pass

cdef class GraphDefinition(NodeInsertionPoint):
    pass

cdef class GraphNode(NodeInsertionPoint):
    pass

cdef GraphDefinition wrap_definition(GraphOwner graph_owner, GraphState graph_state)

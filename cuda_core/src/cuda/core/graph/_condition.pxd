# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core.graph._hierarchy cimport NodeTarget

cdef class GraphCondition:
    cdef cy.CUgraphConditionalHandle value
    cdef ContextState context
    cdef object graph_token
    cdef object __weakref__

cpdef GraphCondition create_graph_condition(NodeTarget target, object default_value)

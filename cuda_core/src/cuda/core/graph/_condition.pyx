# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The control value of a conditional node."""

from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.process cimport check_status, raise_driver_error

import operator


cdef class GraphCondition:
    """The control value of a conditional node. Pass it to a kernel, which sets it with cudaGraphSetConditional()."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("GraphCondition cannot be instantiated directly. Use create_condition().")

    @property
    def handle(self) -> int:
        """The value of the CUgraphConditionalHandle."""
        return self.value

    def __int__(self) -> int:
        return self.value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GraphCondition):
            return NotImplemented
        return self.value == (<GraphCondition>other).value

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"<GraphCondition handle={self.value:#x}>"


cpdef GraphCondition create_graph_condition(NodeTarget target, object default_value):
    target.check_valid()
    cdef GraphCondition condition = GraphCondition.__new__(GraphCondition)
    cdef unsigned int value = 0 if default_value is None else operator.index(default_value)
    cdef unsigned int flags = 0 if default_value is None else cy.CU_GRAPH_COND_ASSIGN_DEFAULT
    condition.context, condition.graph_token = target.get_context(), target.graph_owner.graph_token
    if condition.context is None:
        raise_driver_error(cy.CUDA_ERROR_INVALID_CONTEXT, "creating a condition")
    cdef bint is_pushed = push_context_if_needed(condition.context)
    try:
        with nogil:
            status = cy.cuGraphConditionalHandleCreate(
                &condition.value, target.graph_state.handle, condition.context.handle, value, flags
            )
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "creating a condition")
    return condition

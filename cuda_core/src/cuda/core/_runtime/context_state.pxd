# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.event_pool cimport EventPool
from cuda.core._runtime.process cimport Resource, require_same_process

cdef class ContextState(Resource):
    cdef cy.CUcontext handle
    cdef int device_id
    cdef unsigned long long id
    cdef cy.CUgreenCtx green
    cdef object owner  # destroys a green context that core created; None for any other context
    cdef uint64_t completed_sequence  # as of the last synchronization of the whole context
    cdef EventPool event_pool
    cdef object legacy_stream
    cdef object release_stream
    cdef object wrapper
    cdef object __weakref__

cdef ContextState get_primary_context(int device_id)
cdef ContextState get_context_state(cy.CUcontext handle)
cdef ContextState get_current_context()
cdef int register_green_context(ContextState context) except -1
cdef cy.CUresult query_context(ContextState context) noexcept
cdef bint push_any_context() except -1
cdef int push_context(cy.CUcontext handle) except -1
cdef int pop_context() except -1


cdef inline bint is_context_alive(ContextState context) noexcept:
    return query_context(context) != cy.CUDA_ERROR_CONTEXT_IS_DESTROYED


cdef inline bint push_context_if_needed(ContextState context) except -1:
    """Make `context` current. Pass the result to pop_context_if_pushed() in a `finally` block."""
    cdef cy.CUcontext current = NULL
    require_same_process(context)
    cy.cuCtxGetCurrent(&current)
    if current == context.handle:
        return False
    push_context(context.handle)
    return True


cdef inline cy.CUresult try_push_context(ContextState context, bint* is_pushed) except? cy.CUDA_ERROR_NOT_FOUND:
    """As push_context_if_needed(), but returns the driver's status."""
    cdef cy.CUcontext current = NULL
    cdef cy.CUresult status = cy.cuCtxGetCurrent(&current)
    if status == cy.CUDA_SUCCESS and current != context.handle:
        with nogil:
            status = cy.cuCtxPushCurrent(context.handle)
        is_pushed[0] = status == cy.CUDA_SUCCESS
    return status


cdef inline int pop_context_if_pushed(bint is_pushed) except -1:
    if is_pushed:
        pop_context()
    return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""One ContextState for each CUDA context. Every object refers to its own, so it works from any thread.

Another library may reset or destroy a context, and the driver then reuses its address. Only the context ID
distinguishes the two. A destroyed context gets DESTROYED_GENERATION, so every object that belongs to it is rejected.
"""

cimport cython

from cuda.core._runtime.process cimport check_status, ensure_driver_initialized, process

import weakref

from cuda.bindings import driver
from cuda.core._base.errors import handle_return, is_driver_function_available

cdef enum:
    DESTROYED_GENERATION = -1

# By device ID. Primary contexts are never released, because every other library in the process shares them.
cdef dict primary_contexts = {}
# By handle.
cdef dict primary_contexts_by_handle = {}
cdef dict external_contexts = {}
cdef object green_contexts = weakref.WeakValueDictionary()


cdef class ContextState(Resource):
    def __cinit__(self):
        self.event_pool = EventPool()


cdef cy.CUresult query_context(ContextState context) noexcept:
    """Returns CUDA_ERROR_CONTEXT_IS_DESTROYED, or else the driver's status: NOT_PERMITTED inside a host function."""
    cdef unsigned long long id = context.id
    if context.generation != process.generation:
        return cy.CUDA_ERROR_CONTEXT_IS_DESTROYED
    status = cy.cuCtxGetId(context.handle, &id)
    if id != context.id or status == cy.CUDA_ERROR_CONTEXT_IS_DESTROYED or status == cy.CUDA_ERROR_INVALID_CONTEXT:
        context.generation = DESTROYED_GENERATION
        return cy.CUDA_ERROR_CONTEXT_IS_DESTROYED
    return status


cdef ContextState get_primary_context(int device_id):
    ensure_driver_initialized()
    cdef ContextState previous = primary_contexts.get(device_id)
    if previous is not None and is_context_alive(previous):
        return previous
    cdef ContextState state = ContextState.__new__(ContextState)
    state.device_id = device_id
    with nogil:
        status = cy.cuDevicePrimaryCtxRetain(&state.handle, device_id)
        if status == cy.CUDA_SUCCESS:
            status = cy.cuCtxGetId(state.handle, &state.id)
    check_status(status, f"starting the context of device {device_id}")
    # Threads that race here all return the state of the first.
    with cython.critical_section(green_contexts):
        if primary_contexts.get(device_id) is previous:
            primary_contexts[device_id] = primary_contexts_by_handle[<size_t>state.handle] = state
    return primary_contexts[device_id]


cdef int register_green_context(ContextState context) except -1:
    green_contexts[<size_t>context.handle] = context
    return 0


cdef ContextState get_current_context():
    """Returns None if this thread has no current context."""
    cdef cy.CUcontext handle = NULL
    ensure_driver_initialized()
    check_status(cy.cuCtxGetCurrent(&handle), "finding the current context")
    return None if handle == NULL else get_context_state(handle)


cdef ContextState get_context_state(cy.CUcontext handle):
    cdef ContextState state = primary_contexts_by_handle.get(<size_t>handle)
    if state is not None:
        if not is_context_alive(state):
            state = get_primary_context(state.device_id)
        if state.handle == handle:
            return state
    state = green_contexts.get(<size_t>handle)
    if state is not None and is_context_alive(state):
        return state
    cdef unsigned long long id = 0
    with nogil:
        status = cy.cuCtxGetId(handle, &id)
    check_status(status, "identifying a context")
    state = external_contexts.get(<size_t>handle)
    if state is None or state.id != id:
        state = register_external_context(handle, id)
    return state


cdef ContextState register_external_context(cy.CUcontext handle, unsigned long long id):
    cdef ContextState state = ContextState.__new__(ContextState)
    cdef unsigned int flags = 0
    cdef int is_active = 0
    state.handle, state.id = handle, id
    cdef bint is_pushed = push_context_if_needed(state)
    try:
        with nogil:
            status = cy.cuCtxGetDevice(&state.device_id)
            if status == cy.CUDA_SUCCESS:
                status = cy.cuDevicePrimaryCtxGetState(state.device_id, &flags, &is_active)
        check_status(status, "finding the device of a context")
        if is_active and get_primary_context(state.device_id).handle == handle:
            return get_primary_context(state.device_id)
        if is_driver_function_available("cuStreamGetGreenCtx", 12040):
            result = driver.cuStreamGetGreenCtx(cy.CU_STREAM_LEGACY)
            state.green = <cy.CUgreenCtx><size_t>int(handle_return(result, "asking whether a context is green"))
    finally:
        pop_context_if_pushed(is_pushed)
    external_contexts[<size_t>handle] = state
    return state


cdef bint push_any_context() except -1:
    """As push_context_if_needed(), for a call that accepts any context. Pushes device 0's if none is current."""
    cdef cy.CUcontext current = NULL
    ensure_driver_initialized()
    cy.cuCtxGetCurrent(&current)
    if current != NULL:
        return False
    return push_context_if_needed(get_primary_context(0))


cdef int push_context(cy.CUcontext handle) except -1:
    with nogil:
        status = cy.cuCtxPushCurrent(handle)
    return check_status(status, "entering a context")


cdef int pop_context() except -1:
    cdef cy.CUcontext popped
    with nogil:
        status = cy.cuCtxPopCurrent(&popped)
    return check_status(status, "leaving a context")

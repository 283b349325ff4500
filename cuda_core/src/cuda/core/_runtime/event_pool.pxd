# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cython

cimport cuda.bindings.cydriver as cy

cdef class EventPool:
    cdef cy.CUevent* handles
    cdef size_t count
    cdef size_t capacity  # at least the number of events that the pool has created
    cdef size_t created_count

cdef cy.CUevent create_pooled_event(EventPool pool) except NULL
cdef int destroy_pooled_events(EventPool pool) except -1


cdef inline cy.CUevent acquire_event(EventPool pool) except NULL:
    """The pool's context must be current."""
    with cython.critical_section(pool):
        if pool.count:
            pool.count -= 1
            return pool.handles[pool.count]
    return create_pooled_event(pool)


cdef inline void recycle_event(EventPool pool, cy.CUevent handle) noexcept:
    """Allocates nothing and makes no driver call, so a finalizer can call it."""
    with cython.critical_section(pool):
        pool.handles[pool.count] = handle
        pool.count += 1

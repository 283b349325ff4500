# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The idle events of one context, without timing."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc

from cuda.core._runtime.process cimport check_status


cdef class EventPool:
    def __dealloc__(self):
        PyMem_Free(self.handles)


cdef cy.CUevent create_pooled_event(EventPool pool) except NULL:
    cdef cy.CUevent handle = NULL
    cdef void* handles
    with cython.critical_section(pool):
        if pool.created_count == pool.capacity:
            handles = PyMem_Realloc(pool.handles, (2 * pool.capacity + 8) * sizeof(cy.CUevent))
            if handles == NULL:
                raise MemoryError
            pool.handles, pool.capacity = <cy.CUevent*>handles, 2 * pool.capacity + 8
        pool.created_count += 1
    with nogil:
        status = cy.cuEventCreate(&handle, cy.CU_EVENT_DISABLE_TIMING)
    check_status(status, "creating an event")
    return handle


cdef int destroy_pooled_events(EventPool pool) except -1:
    """For a context that is no longer referenced."""
    cdef size_t index, count = pool.count
    pool.count = 0
    with nogil:
        for index in range(count):
            cy.cuEventDestroy(pool.handles[index])
    return 0

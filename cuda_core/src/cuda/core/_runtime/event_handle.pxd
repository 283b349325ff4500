# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport Resource
from cuda.core._runtime.stream_state cimport StreamState

cdef class EventHandle(Resource):
    cdef cy.CUevent handle
    cdef ContextState context
    cdef unsigned int flags
    cdef bint is_borrowed
    cdef bint is_recorded_externally  # a graph, another library or another process may record it
    cdef object stream_reference  # a weak reference to the StreamState in which it was last recorded
    cdef uint64_t sequence  # the work in that stream which it follows; 0 if unknown
    cdef object ipc_export
    cdef object ipc_import_lock
    cdef object __weakref__

# By export ID: the handle of each exported event that has not been destroyed.
cdef dict exported_handles

cdef EventHandle new_event_handle(ContextState context, unsigned int flags)
cdef cy.CUresult record_event_handle(EventHandle event, StreamState stream) except? cy.CUDA_ERROR_NOT_FOUND
cdef StreamState get_recording_stream(EventHandle event, uint64_t* sequence)
cdef int synchronize_event(EventHandle event, str operation) except -1
cdef int complete_event(EventHandle event) except -1

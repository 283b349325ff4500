# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.event_handle cimport EventHandle
from cuda.core._runtime.process cimport raise_closed_error, require_same_process

cdef class Event:
    cdef EventHandle event_handle
    cdef object descriptor
    cdef unsigned int flags
    cdef bint is_imported
    cdef object __weakref__

cdef Event new_event(ContextState context, object options)


cdef inline EventHandle get_event_handle(Event event):
    if event.event_handle is None:
        raise_closed_error(event)
    require_same_process(event.event_handle.context)
    return event.event_handle

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport raise_closed_error
from cuda.core._runtime.stream_state cimport StreamState, bind_context

cdef class Stream:
    cdef StreamState state
    cdef object __weakref__

cdef Stream new_stream(ContextState context, object options)
cdef int validate_priority(ContextState context, object priority) except? -1
cdef Stream wrap_stream_state(StreamState state)
cdef Stream wrap_foreign_stream(object foreign)
cdef Stream get_default_stream()
cdef Stream get_context_default_stream(ContextState context)
cdef int raise_stream_type_error(object value) except -1
cdef Stream get_capture_stream(object builder)


cdef inline StreamState get_stream_state(object stream):
    """Return the state of an open Stream or GraphBuilder. That of a borrowed or default stream may have no context."""
    if not isinstance(stream, Stream):
        stream = get_capture_stream(stream)
    if (<Stream>stream).state is None:
        raise_closed_error(stream)
    return (<Stream>stream).state


cdef inline StreamState bind_stream(object stream, int device_id):
    return bind_context(get_stream_state(stream), device_id)

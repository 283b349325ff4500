# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings._internal.memory cimport Scratch
from cuda.bindings._internal.scalars cimport ScalarType

cdef extern from *:
    void* NEEDS_TRAMPOLINE "((void*)-1)"

cdef class CallbackType(ScalarType):
    cdef list parameters
    cdef object user_data_index
    cdef bint has_result

cdef void* to_callback(CallbackType ctype, object value, Scratch* scratch, const char* argument_label) except? NULL
cdef void* to_function_pointer(CallbackType ctype, object value, bint with_gil, const char* argument_label) except? NULL
cdef void* register_callback(
    CallbackType ctype, object function, object data, bint runs_once, size_t* token
) except NULL
cdef int unregister_callback(size_t token) except -1
cdef size_t get_capture_graph(size_t stream) except? 0
cdef int unregister_on_graph_destruction(size_t graph, size_t token) except -1

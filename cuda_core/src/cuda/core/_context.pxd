# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._runtime.context_state cimport ContextState

cdef class Context:
    cdef ContextState state
    cdef object __weakref__

cdef ContextState new_green_context(int device_id, size_t descriptor)
cdef ContextState get_open_context_state(Context context)
cdef Context wrap_context(ContextState state)
cdef int synchronize_context(ContextState context) except -1

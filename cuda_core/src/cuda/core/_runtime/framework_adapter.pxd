# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._runtime.stream_state cimport StreamState

cdef class FrameworkAdapter:
    cdef object array_class
    # Whether the framework has a current stream, in whose order its allocator reuses device memory.
    cdef bint has_current_stream
    cdef bint tracks_writes  # whether mark_written() has an effect

    cdef int get_device_id(self, object array) except -2
    cdef bint is_active(self) except -1
    cdef size_t get_current_stream(self, int device_id) except? 0
    cdef StreamState register_current_stream(self, size_t handle, int device_id)
    cdef int mark_written(self, list arrays) except -1

cdef FrameworkAdapter find_adapter(object value)
cdef list get_active_adapters()
cdef StreamState get_framework_stream_state(FrameworkAdapter adapter, size_t handle, int device_id)

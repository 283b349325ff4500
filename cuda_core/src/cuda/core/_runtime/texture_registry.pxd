# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

from cuda.core._runtime.deferred_release cimport later_launches, queue_status
from cuda.core._runtime.stream_state cimport StreamState, record_submission
from cuda.core._runtime.use_tracker cimport record_stream_use

# By get_texture_key(): weak references to the live textures and surfaces.
cdef dict live_textures

cdef int record_texture_use(StreamState stream, bint is_captured) except -1
cdef list find_texture_uses(int device_id, uint64_t creation_sequence, object retained_object)
cdef int unregister_texture(object key, object reference) except -1


cdef inline uint64_t get_texture_key(uint64_t handle, int device_id, bint is_surface) noexcept:
    return handle << 16 | device_id << 1 | is_surface


cdef inline int record_launch(StreamState stream, bint is_captured) except -1:
    """A kernel, a graph or a host function has been submitted to `stream`."""
    if queue_status.synchronizing_count and not is_captured:
        record_stream_use(later_launches, stream, record_submission(stream))
    return record_texture_use(stream, is_captured) if live_textures else 0

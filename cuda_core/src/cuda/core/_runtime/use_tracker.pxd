# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cython
from libc.stdint cimport uint64_t

from cuda.core._runtime.process cimport Resource
from cuda.core._runtime.stream_state cimport StreamState

cdef class UseTracker(Resource):
    cdef StreamState last_stream
    cdef uint64_t last_sequence
    cdef dict other_stream_uses
    cdef Py_ssize_t pruning_threshold

cdef int record_other_stream_use(UseTracker tracker, StreamState stream, uint64_t sequence) except -1
cdef list get_pending_uses(UseTracker tracker)
cdef int clear_uses(UseTracker tracker) except -1


cdef inline int record_stream_use(UseTracker tracker, StreamState stream, uint64_t sequence) except -1:
    with cython.critical_section(tracker):
        if tracker.last_stream is stream:
            tracker.last_sequence = max(tracker.last_sequence, sequence)
            return 0
        if tracker.last_stream is None:
            tracker.last_stream, tracker.last_sequence = stream, sequence
            return 0
    return record_other_stream_use(tracker, stream, sequence)

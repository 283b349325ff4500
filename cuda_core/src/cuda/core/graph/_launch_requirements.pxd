# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cython
from libc.stdint cimport uint64_t

from cuda.core._runtime.stream_state cimport StreamState


@cython.final
cdef class LaunchRequirements:
    cdef list allocations  # each launch records a stream use
    cdef list framework_streams  # (adapter, device ID) pairs, whose current streams are ordered with each launch
    cdef list other_objects  # retained until each launch completes

cdef LaunchRequirements find_launch_requirements(list objects)
cdef list add_graph_producers(list producers, StreamState stream, LaunchRequirements requirements)
cdef uint64_t record_graph_uses(LaunchRequirements requirements, StreamState stream, uint64_t sequence) except? 0

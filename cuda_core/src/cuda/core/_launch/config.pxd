# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy

cdef enum:
    MAX_LAUNCH_ATTRIBUTES = 5

cdef class LaunchConfig:
    cdef unsigned int grid_size[3]
    cdef unsigned int block_size[3]
    cdef unsigned int cluster_size[3]  # cluster_size[0] is 0 if the launch has no clusters
    cdef unsigned int shared_bytes
    cdef int launch_priority
    cdef int cluster_policy  # an index into CLUSTER_SCHEDULING_POLICIES, or -1 for no preference
    cdef public bint is_cooperative
    cdef public bint programmatic_stream_serialization
    cdef object __weakref__

cdef LaunchConfig create_config(object grid, object block, object shmem_size)
cdef int fill_config(LaunchConfig config, cy.CUlaunchConfig* native, cy.CUlaunchAttribute* attributes) except -1

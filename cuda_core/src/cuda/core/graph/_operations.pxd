# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core.graph._hierarchy cimport NodeState, NodeTarget

cpdef NodeState apply_kernel_params(NodeTarget target, object config, object kernel, object args)
cpdef NodeState apply_memset_params(
    NodeTarget target, object dst, object value, size_t width, size_t height, size_t pitch, object owner
)
cpdef NodeState apply_memcpy_params(
    NodeTarget target, object dst, object src, size_t size, object dst_owner, object src_owner
)
cpdef NodeState apply_host_params(NodeTarget target, object fn, object user_data)
cpdef NodeState apply_event_params(NodeTarget target, object event, bint is_record)
cpdef NodeState apply_child_params(NodeTarget target, object child)
cdef NodeState apply_empty_params(NodeTarget target)
cdef NodeState apply_allocation_params(
    NodeTarget target, object size, object device, object memory_type, object peer_access
)
cdef NodeState apply_free_params(NodeTarget target, object address)
cdef NodeState apply_conditional_params(
    NodeTarget target, object condition, str conditional_type, unsigned int body_count
)

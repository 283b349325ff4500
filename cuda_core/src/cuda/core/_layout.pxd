# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport int64_t

cdef class StridedLayout:
    cdef readonly tuple shape
    cdef readonly tuple strides
    cdef readonly object itemsize
    cdef readonly object slice_offset

cdef StridedLayout create_layout(tuple shape, tuple strides, object itemsize, object offset)
cdef StridedLayout initialize_layout(
    StridedLayout layout, object shape, object strides, object itemsize, bint strides_are_bytes
)
cdef tuple to_element_strides(object strides, int64_t itemsize)
cdef tuple get_explicit_strides(StridedLayout layout)
cdef bint is_contiguous_layout(StridedLayout layout, bint is_c_order) except -1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport int64_t

cdef bint is_negated_or_conjugated(object tensor, bint is_complex) except -1
cdef int64_t get_storage_offset(object tensor) except? -1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings._internal.ctype cimport CType
from cuda.bindings._internal.memory cimport Scratch

cdef class ArrayType(CType):
    cdef CType element
    cdef size_t length

cdef void* to_c_array(
    CType element, object values, size_t count, bint optional, Scratch* scratch, const char* argument_label
) except? NULL
cdef Py_ssize_t get_common_length(tuple arrays, const char* argument_label) except -1
cdef list from_c_array(CType element, void* address, size_t count)
cdef int copy_array_to_records(
    CType element, object values, void* address, size_t count, const char* argument_label
) except -1


cdef inline size_t divide_rounding_up(size_t total, size_t divisor) noexcept:
    return total // divisor + (total % divisor != 0) if divisor else 0

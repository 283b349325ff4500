# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings._internal.ctype cimport CType
from cuda.bindings._internal.memory cimport Scratch
from cuda.bindings._internal.structs cimport Struct

cdef class ArrayMemberType(CType):
    cdef CType element
    cdef object format
    cdef size_t length
    cdef Py_ssize_t count_offset
    cdef CType count_type
    cdef readonly bint follows_pointer

    cdef size_t get_count(self, void* address) noexcept
    cdef int write_with_scratch(
        self, void* address, object value, Scratch* scratch, Scratch* local_scratch, const char* argument_label
    ) except -1
    cdef bytes to_bytes(self, Struct owner, size_t offset)
    cdef bint grow_to_count(self, Struct owner, size_t offset) except -1

cdef object copy_elements(CType element, str code, void* address, size_t count)
cdef str copy_text(void* address, size_t size)

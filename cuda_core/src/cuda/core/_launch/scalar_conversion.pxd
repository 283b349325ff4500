# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._interop.element_type cimport ElementKind, ElementType

cdef class ScalarTypeInfo:
    cdef object cls
    cdef ElementKind kind
    cdef int size
    cdef Py_ssize_t offset  # of the data in an instance, or of a pointer to the data if is_indirect
    cdef bint is_indirect

cdef ScalarTypeInfo get_scalar_type(object value)
cdef bint is_numpy_scalar(object value) except -1
cdef bint is_array(object value) except -1
cdef bint has_same_bits(ScalarTypeInfo scalar_type, ElementType expected) noexcept
cdef bint is_record(object value) except -1
cdef int copy_bytes(object value, Py_ssize_t size, char* slot) except -1
cdef int convert_scalar(object value, ElementType expected, char* slot) except -1


cdef inline char* get_scalar_data(object value, ScalarTypeInfo scalar_type) noexcept:
    cdef char* address = <char*><void*>value + scalar_type.offset
    return (<char**>address)[0] if scalar_type.is_indirect else address

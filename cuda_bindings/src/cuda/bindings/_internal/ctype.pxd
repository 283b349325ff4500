# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from cuda.bindings._internal.cpython cimport Destructor, TypeData, Vectorcall, get_type_data
from cuda.bindings._internal.memory cimport Scratch

cdef enum:
    SMALL_KEY_COUNT = 64

cdef class CType:
    cdef readonly size_t size
    cdef readonly object cls
    # A Python int in [min_value, min_value + value_count) is stored without further checks.
    cdef int64_t min_value
    cdef uint64_t value_count
    cdef bint is_scalar
    cdef bint is_float
    # Links `cls` back to this object. See `get_class_ctype`.
    cdef TypeData type_data

    cdef object read(self, void* address)
    cdef object read_member(self, void* address, object owner)
    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1
    cdef bint try_overwrite_array(self, void* address, object value, list owned_arrays) noexcept
    cdef void* get_array_address(self, object value, size_t count, const char* argument_label) except? NULL

cdef class IntegerType(CType):
    cdef bint is_signed

cdef class EnumType(IntegerType):
    cdef dict members
    cdef PyObject* small_members[SMALL_KEY_COUNT]

cdef class AddressType(CType):
    pass

cdef class TextType(CType):
    cdef size_t max_length

cdef object create_class(str module, str name, type base, CType ctype, Vectorcall constructor, Destructor deallocator)
cdef object call_class_generic(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names)
cdef bint is_only_keyword(PyObject* keyword_names, str name) except -1
cdef tuple make_failure_result(EnumType statuses, int status, Py_ssize_t output_count)


cdef inline PyObject* get_class_ctype(void* cls) noexcept:
    """Return the CType of `cls`, which must be a class of the bindings and not a user's subclass."""
    return <PyObject*>get_type_data(cls)

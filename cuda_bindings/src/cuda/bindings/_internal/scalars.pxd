# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cython
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from cuda.bindings._internal.cpython cimport get_type
from cuda.bindings._internal.ctype cimport CType, IntegerType
from cuda.bindings._internal.freelist cimport FreeList
from cuda.bindings._internal.numbers cimport load_integer, read_small_int, store_integer

cdef class ScalarType(IntegerType):
    cdef str base_name
    cdef bint is_stream
    cdef FreeList free_list


@cython.no_gc
cdef class Scalar:
    cdef uint64_t value
    cdef void* slot
    cdef object owner
    cdef int size
    cdef bint is_signed


@cython.no_gc
cdef class Handle(Scalar):
    pass

cdef Scalar new_scalar(ScalarType ctype, uint64_t value)
cdef uint64_t to_scalar_slow(object value, ScalarType ctype, const char* argument_label) except? 0xBAD


cdef inline uint64_t load_scalar(Scalar scalar) noexcept:
    return load_integer(scalar.slot, scalar.size, scalar.is_signed)


cdef inline bint is_in_range(CType ctype, object value, int64_t* small_int) noexcept:
    return read_small_int(value, small_int) and <uint64_t>(small_int[0] - ctype.min_value) < ctype.value_count


cdef inline uint64_t to_scalar(object value, ScalarType ctype, const char* argument_label) except? 0xBAD:
    cdef int64_t small_int = 0
    if get_type(<void*>value) == <void*>ctype.cls:
        return load_scalar(<Scalar>value)
    if is_in_range(ctype, value, &small_int):
        return small_int
    return to_scalar_slow(value, ctype, argument_label)


cdef inline bint try_write_fast(CType ctype, void* address, object value) noexcept:
    """Store an in-range number or an instance of `ctype.cls`. Return False if `value` needs `CType.write`."""
    cdef int64_t small_int = 0
    if ctype.is_float:
        if type(value) is not float or not -3e38 < PyFloat_AS_DOUBLE(value) < 3e38:
            return False
        if ctype.size == 4:
            (<float*>address)[0] = <float>PyFloat_AS_DOUBLE(value)
        else:
            (<double*>address)[0] = PyFloat_AS_DOUBLE(value)
        return True
    if not is_in_range(ctype, value, &small_int):
        if not ctype.is_scalar or get_type(<void*>value) != <void*>ctype.cls:
            return False
        small_int = load_scalar(<Scalar>value)
    store_integer(address, ctype.size, small_int)
    return True

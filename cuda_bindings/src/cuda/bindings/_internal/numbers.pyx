# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of Python numbers to C numbers. A value that does not fit raises and is never truncated."""

from cpython.float cimport PyFloat_AsDouble
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyIndex_Check, PyNumber_Index
from libc.math cimport isinf

from cuda.bindings._internal.cpython cimport has_float_slot, has_int_slot


cdef int raise_type_error(object value, str expected, const char* argument_label) except -1:
    raise TypeError(f"{argument_label.decode()} must be {expected}, not {type(value).__name__}")


cdef object to_python_int(object value, const char* argument_label):
    if PyIndex_Check(value):
        return PyNumber_Index(value)
    if not has_int_slot(value) or isinstance(value, (str, bytes, complex)):
        raise_type_error(value, "an integer", argument_label)
    if has_float_slot(value) and not float(value).is_integer():
        raise TypeError(f"{argument_label.decode()} must be an integer, not {value!r}")
    return int(value)


cdef uint64_t to_integer_slow(object value, int size, bint is_signed, const char* argument_label) except? 0xBAD:
    number = to_python_int(value, argument_label)
    cdef int overflow = 0
    cdef int64_t as_int64 = PyLong_AsLongLongAndOverflow(number, &overflow)
    if not overflow and fits_integer(as_int64, size, is_signed):
        return as_int64
    if overflow > 0 and size == 8 and not is_signed and number <= 0xFFFFFFFFFFFFFFFF:
        return <uint64_t>number
    value_count = <object>1 << 8 * size
    min_value = -value_count // 2 if is_signed else 0
    raise OverflowError(
        f"{argument_label.decode()} must be from {min_value} to {min_value + value_count - 1}, not {number}"
    )


cdef double to_double(object value, size_t size, const char* argument_label) except? -1.5:
    cdef double number = 0
    if isinstance(value, float) or PyIndex_Check(value) or has_float_slot(value):
        number = PyFloat_AsDouble(value)
    else:
        raise_type_error(value, "a number", argument_label)
    if size == 4 and isinf(<float>number) and not isinf(number):
        raise OverflowError(f"{argument_label.decode()} is {number}, which is too large for a C float")
    return number

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

cdef extern from "fast_long.h":
    bint read_small_int(object value, int64_t* result) noexcept
    bint fits_integer(int64_t value, int size, bint is_signed) noexcept nogil

# `argument_label` names the argument or struct member in error messages.
cdef int raise_type_error(object value, str expected, const char* argument_label) except -1
cdef object to_python_int(object value, const char* argument_label)
cdef uint64_t to_integer_slow(object value, int size, bint is_signed, const char* argument_label) except? 0xBAD
cdef double to_double(object value, size_t size, const char* argument_label) except? -1.5


cdef inline uint64_t to_integer(object value, int size, bint is_signed, const char* argument_label) except? 0xBAD:
    cdef int64_t small_int = 0
    if read_small_int(value, &small_int) and fits_integer(small_int, size, is_signed):
        return small_int
    return to_integer_slow(value, size, is_signed, argument_label)


cdef inline uint64_t to_enum(object value, const char* argument_label) except? 0xBAD:
    """Accept both the int32 and the uint32 range, because the signedness of a C enum is implementation-defined."""
    cdef int64_t small_int = 0
    if read_small_int(value, &small_int) and fits_integer(small_int, 4, small_int < 0):
        return small_int
    return to_integer_slow(value, 4, to_python_int(value, argument_label) < 0, argument_label)


cdef inline uint64_t load_integer(const void* address, int size, bint is_signed) noexcept nogil:
    if size == 8:
        return (<const uint64_t*>address)[0]
    if size == 4:
        return <uint64_t>(<const int32_t*>address)[0] if is_signed else (<const uint32_t*>address)[0]
    if size == 2:
        return <uint64_t>(<const int16_t*>address)[0] if is_signed else (<const uint16_t*>address)[0]
    return <uint64_t>(<const int8_t*>address)[0] if is_signed else (<const uint8_t*>address)[0]


cdef inline void store_integer(void* address, int size, uint64_t bits) noexcept nogil:
    if size == 8:
        (<uint64_t*>address)[0] = bits
    elif size == 4:
        (<uint32_t*>address)[0] = <uint32_t>bits
    elif size == 2:
        (<uint16_t*>address)[0] = <uint16_t>bits
    else:
        (<uint8_t*>address)[0] = <uint8_t>bits


cdef inline object from_integer(uint64_t bits, bint is_signed):
    if is_signed:
        return <int64_t>bits
    return bits

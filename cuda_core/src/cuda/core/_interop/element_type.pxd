# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef enum ElementKind:
    # The values up to FLOAT8_E8M0FNU equal DLPack's type codes.
    INT, UINT, FLOAT, OPAQUE, BFLOAT, COMPLEX, BOOL
    FLOAT8_E3M4, FLOAT8_E4M3, FLOAT8_E4M3B11FNUZ, FLOAT8_E4M3FN, FLOAT8_E4M3FNUZ
    FLOAT8_E5M2, FLOAT8_E5M2FNUZ, FLOAT8_E8M0FNU
    INTEGER  # of unknown signedness
    POINTER, STRUCT, NOT_SCALAR

cdef struct ElementType:
    ElementKind kind
    int size
    int lanes

cdef ElementType to_element_type(object element) except *
cdef str format_element_type(ElementType element)
cdef ElementKind parse_buffer_format(bytes format) except NOT_SCALAR


cdef inline bint is_integer(ElementKind kind) noexcept:
    return kind == INT or kind == UINT or kind == INTEGER


cdef inline bint is_float8(ElementKind kind) noexcept:
    return FLOAT8_E3M4 <= kind <= FLOAT8_E8M0FNU


cdef inline bint is_floating_point(ElementKind kind) noexcept:
    return kind == FLOAT or kind == BFLOAT or is_float8(kind)

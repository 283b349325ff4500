# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of by-value arguments to their parameter types. A value out of range raises instead of truncating."""

from cpython.buffer cimport PyBUF_FULL_RO, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.number cimport PyIndex_Check
from libc.math cimport fabs, frexp, isfinite, isinf, isnan, ldexp, rint, signbit
from libc.string cimport memcpy

from cuda.core._interop.element_type cimport (
    BFLOAT,
    BOOL,
    COMPLEX,
    FLOAT,
    FLOAT8_E4M3FN,
    FLOAT8_E8M0FNU,
    INT,
    INTEGER,
    NOT_SCALAR,
    OPAQUE,
    POINTER,
    STRUCT,
    UINT,
    format_element_type,
    is_float8,
    is_floating_point,
    is_integer,
    parse_buffer_format,
)

import numbers
import sys

from cuda.core._interop.argument_errors import ArgumentOverflowError, ArgumentTypeError, ArgumentValueError

cdef extern from "Python.h":
    int PyFloat_Pack2(double value, char* slot, int little_endian) except -1

cdef int USER_DEFINED_DTYPE = 2  # a value of numpy.dtype.isbuiltin
cdef dict scalar_type_cache = {}
cdef ScalarTypeInfo UNTYPED = ScalarTypeInfo.__new__(ScalarTypeInfo)
UNTYPED.kind = NOT_SCALAR


cdef class ScalarTypeInfo:
    """A scalar class with a fixed C type, such as a NumPy or ctypes scalar, and the location of an instance's data."""


cdef ScalarTypeInfo get_scalar_type(object value):
    scalar_type = scalar_type_cache.get(type(value))
    if scalar_type is None:
        scalar_type = inspect_scalar_type(value)
    return <ScalarTypeInfo>scalar_type


cdef ScalarTypeInfo inspect_scalar_type(object value):
    cdef Py_buffer view
    cdef ScalarTypeInfo scalar_type = ScalarTypeInfo.__new__(ScalarTypeInfo)
    cdef char* object_address = <char*><void*>value
    if not PyObject_CheckBuffer(value) or is_array(value) or is_user_defined_scalar(value):
        return UNTYPED
    PyObject_GetBuffer(value, &view, PyBUF_FULL_RO)
    PyBuffer_Release(&view)
    scalar_type.cls, scalar_type.size = type(value), view.len
    with memoryview(value) as memory_view:
        scalar_type.kind = parse_buffer_format(memory_view.format.encode())
        # ctypes reports a union or a packed struct as one byte.
        if memory_view.format == "B" and scalar_type.size != 1:
            return UNTYPED
    if view.ndim or scalar_type.kind == OPAQUE or isinstance(value, memoryview):
        return UNTYPED
    # NumPy stores the data directly after the object header. ctypes stores a pointer to the data there.
    scalar_type.offset = object.__basicsize__
    scalar_type.is_indirect = object_address + scalar_type.offset != view.buf
    min_instance_size = scalar_type.offset + (8 if scalar_type.is_indirect else 1)
    if type(value).__basicsize__ < min_instance_size or get_scalar_data(value, scalar_type) != view.buf:
        return UNTYPED
    return scalar_type_cache.setdefault(scalar_type.cls, scalar_type)


cdef bint is_numpy_scalar(object value) except -1:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


cdef bint is_user_defined_scalar(object value) except -1:
    """Return whether `value` is a scalar of ml_dtypes or a similar package. Its buffer does not describe its format."""
    return is_numpy_scalar(value) and value.dtype.isbuiltin == USER_DEFINED_DTYPE


cdef bint is_array(object value) except -1:
    # NumPy scalars also define __dlpack__, but are passed by value.
    if is_numpy_scalar(value):
        return False
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


cdef bint is_record(object value) except -1:
    """Return whether `value` is a ctypes struct, a NumPy record or another buffer that is passed as its bytes."""
    if not PyObject_CheckBuffer(value) or isinstance(value, numbers.Number) or is_array(value):
        return False
    if is_user_defined_scalar(value):
        return False
    return not hasattr(value, "__round__") and get_scalar_type(value).kind == NOT_SCALAR


cdef bint has_same_bits(ScalarTypeInfo scalar_type, ElementType expected) noexcept:
    if scalar_type.kind == NOT_SCALAR or scalar_type.size != expected.size * expected.lanes:
        return False
    if expected.kind == OPAQUE:
        return True
    if scalar_type.kind == expected.kind and (expected.lanes == 1 or expected.kind == COMPLEX):
        return True
    if is_integer(scalar_type.kind) or scalar_type.kind == POINTER:
        # An unsigned integer is the storage type of a narrow floating-point type. NumPy and ctypes lack most of those.
        if is_floating_point(expected.kind):
            return scalar_type.kind == UINT and expected.size <= 2
        return is_integer(expected.kind) or expected.kind == POINTER
    return scalar_type.kind == COMPLEX and expected.kind == FLOAT and expected.lanes == 2


cdef int convert_scalar(object value, ElementType expected, char* slot) except -1:
    cdef ScalarTypeInfo scalar_type = get_scalar_type(value)
    cdef int lane
    if has_same_bits(scalar_type, expected):
        memcpy(slot, get_scalar_data(value, scalar_type), scalar_type.size)
        return 0
    if scalar_type.kind == INT and scalar_type.size == expected.size <= 2 and is_floating_point(expected.kind):
        raise ArgumentTypeError(
            f"is {describe_type(value)}, which could be a number or the bits of a {format_element_type(expected)}. "
            "Pass a float for a number, or an unsigned integer for the bits."
        )
    if scalar_type.kind != NOT_SCALAR:
        value = to_python_number(value, scalar_type)
    elif is_array(value):
        raise ArgumentTypeError("is an array, but the kernel expects a scalar. Pass array.item() instead.")
    elif is_record(value):
        if expected.kind != OPAQUE and expected.kind != INTEGER:
            raise ArgumentTypeError(f"is {describe_type(value)}, but the kernel expects a number")
        return copy_bytes(value, expected.size * expected.lanes, slot)
    if expected.lanes == 1:
        return convert_number(value, expected.kind, expected.size, slot)
    if not isinstance(value, (tuple, list)):
        if not (expected.kind == COMPLEX or (expected.lanes == 2 and isinstance(value, complex))):
            raise ArgumentTypeError(
                f"is {describe_type(value)}, but the kernel expects a tuple of {expected.lanes} numbers"
            )
        value = (value.real, value.imag) if isinstance(value, complex) else (value, 0)
    if len(value) != expected.lanes:
        raise ArgumentTypeError(f"has {len(value)} elements, but the kernel expects {expected.lanes}")
    cdef ElementType lane_type = ElementType(FLOAT if expected.kind == COMPLEX else expected.kind, expected.size, 1)
    for lane, item in enumerate(tuple(value)):
        convert_scalar(item, lane_type, slot + lane * expected.size)
    return 0


cdef object to_python_number(object value, ScalarTypeInfo scalar_type):
    if is_integer(scalar_type.kind) or scalar_type.kind == POINTER or scalar_type.kind == BOOL:
        data = get_scalar_data(value, scalar_type)[:scalar_type.size]
        return int.from_bytes(data, "little", signed=scalar_type.kind == INT)
    value = getattr(value, "value", value)
    return complex(value) if scalar_type.kind == COMPLEX else float(value)


cdef int copy_bytes(object value, Py_ssize_t size, char* slot) except -1:
    """Copy the bytes of `value`, which has the buffer protocol, into `slot`."""
    cdef bytes data = memoryview(value).tobytes()
    if len(data) != size:
        raise ArgumentTypeError(f"is {describe_type(value)} of {len(data)} bytes, but the kernel expects {size}")
    memcpy(slot, <char*>data, len(data))
    return 0


cdef int convert_number(object value, ElementKind kind, int size, char* slot) except -1:
    if kind == STRUCT:
        raise_not_struct_error(value, size)
    if isinstance(value, complex):
        if kind != OPAQUE or size not in (8, 16):
            raise ArgumentTypeError(f"is the complex number {value}, but the kernel expects a real number")
        return convert_scalar(value, ElementType(FLOAT, size // 2, 2), slot)
    cdef bint is_real = not PyIndex_Check(value) and hasattr(type(value), "__float__")
    if not (is_real or PyIndex_Check(value) or hasattr(type(value), "__int__")):
        if kind == OPAQUE:
            raise_not_struct_error(value, size)
        raise ArgumentTypeError(f"is {describe_type(value)}, but the kernel expects a number")
    if kind == OPAQUE:
        # Two bytes could be a half or a bfloat16.
        if size > 8 or (is_real and size not in (4, 8)):
            raise_not_struct_error(value, size)
        kind = FLOAT if is_real else INTEGER
    if is_float8(kind):
        return store_float8(value if is_real else int(value), kind, slot)
    if kind == FLOAT or kind == BFLOAT:
        return store_float(value if is_real else int(value), kind, size, slot)
    if is_real and (kind == POINTER or not float(value).is_integer()):
        expected = "an address" if kind == POINTER else "an integer"
        raise ArgumentTypeError(f"is {value}, but the kernel expects {expected}")
    number = int(value)
    modulus = <object>1 << 8 * size
    minimum = 0 if kind in (UINT, POINTER, BOOL) else -modulus // 2
    maximum = 1 if kind == BOOL else modulus // 2 - 1 if kind == INT else modulus - 1
    if not minimum <= number <= maximum:
        raise ArgumentOverflowError(f"is {number}, but the kernel expects a value from {minimum} to {maximum}")
    cdef bytes data = (number % modulus).to_bytes(size, "little")
    memcpy(slot, <char*>data, size)
    return 0


cdef int raise_not_struct_error(object value, int size) except -1:
    raise ArgumentTypeError(
        f"is {describe_type(value)}, but the kernel expects {size} bytes: a ctypes struct, a NumPy record or scalar, "
        "or bytes"
    )


cdef int raise_too_large_error(object value, ElementKind kind, int size) except -1:
    type_name = format_element_type(ElementType(kind, size, 1))
    raise ArgumentOverflowError(f"is {value}, which is too large for {type_name}") from None


cdef int store_float8(object value, ElementKind kind, char* slot) except -1:
    cdef int mantissa_bits = 3 if kind == FLOAT8_E4M3FN else 2
    cdef int min_exponent = -6 if kind == FLOAT8_E4M3FN else -14
    cdef int max_code = 0x7E if kind == FLOAT8_E4M3FN else 0x7B
    cdef int exponent = 0, code
    # An int beyond the range of double is an overflow like any other.
    cdef double number = min(max(value, -2**200), 2**200) if isinstance(value, int) else value
    cdef double fraction = frexp(number, &exponent)
    if isnan(number):
        code = 0xFF if kind == FLOAT8_E8M0FNU else 0x7F
    elif kind == FLOAT8_E8M0FNU:
        code = exponent + 126
        if fraction != 0.5 or not 0 <= code < 0xFF:
            raise ArgumentValueError(f"is {value}, but the kernel expects a power of two from 2**-127 to 2**127")
    else:
        # The rounded significand includes the implicit bit, so a carry increments the exponent field.
        exponent = max(exponent - 1, min_exponent) if number else min_exponent
        code = (exponent - min_exponent) << mantissa_bits
        if isinf(number) or (code := code + <int>rint(ldexp(fabs(number), mantissa_bits - exponent))) > max_code:
            raise_too_large_error(value, kind, 1)
        code |= 0x80 if signbit(number) else 0
    slot[0] = <char>code
    return 0


cdef int store_float(object value, ElementKind kind, int size, char* slot) except -1:
    cdef double number
    cdef float float_value
    cdef int exponent = 0
    try:
        number = value
        if size == 8:
            memcpy(slot, &number, 8)
            return 0
        if size == 2 and kind == FLOAT:
            return PyFloat_Pack2(number, slot, 1)
        if kind == BFLOAT and isfinite(number):
            # Round directly to bfloat16's 8 significant bits. Converting through float32 would round twice.
            frexp(number, &exponent)
            exponent = max(exponent, -125) - 8
            number = ldexp(rint(ldexp(number, -exponent)), exponent)
        is_int64 = kind == FLOAT and type(value) is int and abs(value) < 2**63
        float_value = <float><long long>value if is_int64 else <float>number
        if isinf(float_value) and not isinf(<double>value):
            raise OverflowError
    except OverflowError:
        raise_too_large_error(value, kind, size)
    memcpy(slot, <char*>&float_value + 4 - size, size)
    return 0


cdef str describe_type(object value):
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"

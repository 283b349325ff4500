# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# cython: cdivision=True
"""Software floating point: per-operation rounding modes, and formats narrower than double.

An operation is computed in double and rounded to odd, which preserves enough information to round correctly to any
narrower format.
"""

from libc.math cimport INFINITY, NAN, ceil, copysign, fabs, floor, fma, frexp, isinf, isnan, ldexp, rint, signbit, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "<fenv.h>" nogil:
    enum:
        FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_INEXACT
    int fesetround(int)
    int feclearexcept(int)
    int fetestexcept(int)


cpdef enum RoundingMode:
    RN, RZ, RM, RP, RNA, ODD


cpdef enum FloatOperation:
    ADD, MUL, FMA, DIV, SQRT, FROM_SIGNED, FROM_UNSIGNED


cdef double compute_rounded(FloatOperation operation, RoundingMode mode, double a, double b, double c) noexcept nogil:
    """Return `operation` rounded in `mode`. For FROM_SIGNED and FROM_UNSIGNED, `a` holds the bits of an integer."""
    # Without volatile, the C compiler could move the arithmetic across the fesetround calls.
    cdef volatile double x = a, result
    cdef double value
    cdef uint64_t bits
    if mode == ODD:
        feclearexcept(FE_INEXACT)
    if mode != RN:
        fesetround(FE_DOWNWARD if mode == RM else FE_UPWARD if mode == RP else FE_TOWARDZERO)
    value = x
    memcpy(&bits, &value, 8)
    if operation == ADD:
        result = value + b
    elif operation == MUL:
        result = value * b
    elif operation == FMA:
        result = fma(value, b, c)
    elif operation == DIV:
        result = value / b
    elif operation == SQRT:
        result = sqrt(value)
    elif operation == FROM_SIGNED:
        result = <double><int64_t>bits
    else:
        result = <double>(bits >> 32) * 4294967296.0 + <double><uint32_t>bits if bits else 0.0
    fesetround(FE_TONEAREST)
    value = result
    if mode == ODD and fetestexcept(FE_INEXACT):
        memcpy(&bits, &value, 8)
        bits |= 1
        memcpy(&value, &bits, 8)
    return value


cdef uint32_t narrow_float(
    double value, int exponent_bits, int fraction_bits, RoundingMode mode, bint saturate_to_finite
) noexcept nogil:
    """Return `value` encoded in a narrower format. With `saturate_to_finite`, clamp infinity to the maximum."""
    cdef uint32_t sign = 1u << (exponent_bits + fraction_bits)
    # E4M3 has no infinity, and only its highest encoding is NaN.
    cdef uint32_t overflow_code = sign - 1 if exponent_bits == 4 else sign - (1u << fraction_bits)
    cdef bint negative = signbit(value) != 0, rounds_away_from_zero = mode == (RM if negative else RP)
    cdef int exponent, min_exponent = 2 - (1 << (exponent_bits - 1))
    cdef double significand
    cdef uint64_t code = overflow_code
    if isnan(value):
        return sign - 1
    if not isinf(value):
        frexp(value, &exponent)
        exponent = max(exponent - 1, min_exponent) if value else min_exponent
        significand = ldexp(fabs(value), fraction_bits - exponent)
        if mode == RN:
            significand = rint(significand)
        else:
            significand = ceil(significand) if rounds_away_from_zero else floor(significand + 0.5 * (mode == RNA))
        code = (<uint64_t>(exponent - min_exponent) << fraction_bits) + <uint64_t>significand
        saturate_to_finite = saturate_to_finite or not (rounds_away_from_zero or mode == RN or mode == RNA)
    return min(code, <uint64_t>overflow_code - (saturate_to_finite != 0)) | sign * negative


cdef double widen_float(uint32_t bits, int exponent_bits, int fraction_bits) noexcept nogil:
    cdef uint32_t sign = 1u << (exponent_bits + fraction_bits), implicit_bit = 1u << fraction_bits
    cdef uint32_t code = bits & (sign - 1)
    cdef int exponent = max(<int>(code >> fraction_bits), 1)
    cdef double value
    if code == sign - 1 or (exponent_bits != 4 and code >= sign - implicit_bit):
        value = INFINITY if code == sign - implicit_bit else NAN
    else:
        value = ldexp(code - (exponent - 1) * implicit_bit, exponent + 1 - (1 << (exponent_bits - 1)) - fraction_bits)
    return copysign(value, -1.0 if bits & sign else 1.0)


RUNTIME_FUNCTIONS = {
    "compute_rounded": <size_t>compute_rounded,
    "narrow_float": <size_t>narrow_float,
    "widen_float": <size_t>widen_float,
}

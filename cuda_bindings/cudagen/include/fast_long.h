// SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
// SPDX-License-Identifier: Apache-2.0

// Integer conversion helpers that cuda.bindings and cuda.core share. This header uses the layout of PyLongObject.

#pragma once
#include <Python.h>
#include <stdint.h>

// If `object` is an int of at most two digits (60 bits, which covers user-space addresses), stores it in `value` and
// returns 1. Otherwise returns 0 and does not modify `value`.
// Gain over PyLong_AsLongLongAndOverflow: cuLaunchKernel with four int kernel arguments, 1962 to 1811 instructions.
static inline int read_small_int(PyObject *object, int64_t *value) {
    if (!PyLong_Check(object)) return 0;
#if PY_VERSION_HEX >= 0x030C0000
    uintptr_t tag = ((PyLongObject *)object)->long_value.lv_tag;
    const digit *digits = ((PyLongObject *)object)->long_value.ob_digit;
    size_t count = tag >> _PyLong_NON_SIZE_BITS;
    int64_t sign = 1 - (int64_t)(tag & _PyLong_SIGN_MASK);
#else
    const digit *digits = ((PyLongObject *)object)->ob_digit;
    size_t count = Py_ABS(Py_SIZE(object));
    int64_t sign = (Py_SIZE(object) > 0) - (Py_SIZE(object) < 0);
#endif
    if (count > 2) return 0;
    *value = sign * (count == 2 ? (int64_t)digits[1] << PyLong_SHIFT | digits[0] : digits[0]);
    return 1;
}

// Returns whether `value` is in the range of a C integer of `size` bytes with the signedness `is_signed`.
static inline int fits_integer(int64_t value, int size, int is_signed) {
    if (size == 8) return is_signed || value >= 0;
    return (uint64_t)(value + (is_signed ? (int64_t)1 << (8 * size - 1) : 0)) >> (8 * size) == 0;
}

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion between NumPy dtypes and DLPack (type code, bits) pairs."""

import functools
from typing import Any

import numpy as np

NUMPY_DTYPE_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    **{(5, bits): f"complex{bits}" for bits in (64, 128)},
    (6, 8): "bool",
}
FLOAT8_FORMATS = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
ML_DTYPE_NAMES = {
    (4, 16): "bfloat16",
    (5, 32): "complex32",
    (18, 32): "bcomplex32",
    **{(7 + index, 8): f"float8_{name}" for index, name in enumerate(FLOAT8_FORMATS)},
}
DLPACK_TYPES = {name: code for code, name in (NUMPY_DTYPE_NAMES | ML_DTYPE_NAMES).items()}


@functools.cache
def dtype_from_dlpack(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    if lanes == 1 and (code, bits) in NUMPY_DTYPE_NAMES:
        return np.dtype(NUMPY_DTYPE_NAMES[code, bits])
    if lanes != 1 or (code, bits) not in ML_DTYPE_NAMES:
        raise NotImplementedError(f"NumPy has no dtype for DLPack's type code {code} with {lanes} x {bits} bits")
    try:
        import ml_dtypes  # type: ignore[import-not-found,unused-ignore]

        scalar_type = getattr(ml_dtypes, ML_DTYPE_NAMES[code, bits])
    except (ImportError, AttributeError):
        raise NotImplementedError(
            f"A {ML_DTYPE_NAMES[code, bits]} dtype requires `pip install --upgrade ml_dtypes`."
        ) from None
    return to_view_dtype(scalar_type)


@functools.lru_cache(maxsize=256)
def get_dlpack_code(dtype: np.dtype[Any]) -> int:
    """Return the DLPack type code of `dtype`, or -1 if DLPack cannot represent it."""
    return DLPACK_TYPES[dtype.name][0] if dtype.name in DLPACK_TYPES and dtype.isnative else -1


def to_view_dtype(value: Any) -> np.dtype[Any]:
    dtype: np.dtype[Any] = np.dtype(value)
    if dtype.hasobject or not dtype.itemsize:
        raise TypeError(
            f"a view cannot have the dtype {dtype}: its elements must have a nonzero size and contain no Python objects"
        )
    return dtype

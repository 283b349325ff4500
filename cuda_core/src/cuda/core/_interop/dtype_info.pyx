# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A cache of the DLPack type code and the element size of NumPy dtypes."""

import numpy as np

from cuda.core._interop.numpy_dtypes import get_dlpack_code, to_view_dtype

cdef object dtype_class = np.dtype
# Contains only the dtypes that DLPack can represent.
cdef dict dtype_infos = {}
cdef DtypeInfo last_dtype_info = None


cdef class DtypeInfo:
    """A NumPy dtype with its DLPack type code and element size."""


cdef DtypeInfo get_dtype_info(object dtype, bint should_validate):
    """Return the DtypeInfo of `dtype`, which must be a numpy.dtype unless `should_validate` is true."""
    global last_dtype_info
    cdef DtypeInfo dtype_info = last_dtype_info
    if dtype_info is not None and dtype_info.dtype is dtype:
        return dtype_info
    dtype_info = dtype_infos.get(dtype) if isinstance(dtype, dtype_class) else None
    if dtype_info is None:
        dtype_info = DtypeInfo.__new__(DtypeInfo)
        dtype_info.dtype = to_view_dtype(dtype) if should_validate else dtype
        dtype_info.code, dtype_info.size = get_dlpack_code(dtype_info.dtype), dtype_info.dtype.itemsize
        if dtype_info.code == NO_DLPACK_CODE:
            return dtype_info
        # Entries are never replaced, so `last_item_type` stays valid for concurrent readers.
        dtype_info = dtype_infos.setdefault(dtype_info.dtype, dtype_info)
    last_dtype_info = dtype_info
    return dtype_info

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport int64_t

cdef enum:
    NO_DLPACK_CODE = -1

cdef class DtypeInfo:
    cdef object dtype
    cdef int code  # the DLPack type code, or NO_DLPACK_CODE
    cdef int64_t size  # in bytes

cdef DtypeInfo get_dtype_info(object dtype, bint should_validate)

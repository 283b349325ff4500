# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core.texture._device_object cimport DeviceObject

cdef class ArrayBase(DeviceObject):
    cdef tuple dimensions
    cdef object element_format
    cdef size_t extents[3]  # 0 for each axis beyond the rank
    cdef int channel_count
    cdef int channel_bytes
    cdef bint is_writable

cdef class OpaqueArray(ArrayBase):
    pass

cdef class MipmappedArray(ArrayBase):
    cdef int level_count

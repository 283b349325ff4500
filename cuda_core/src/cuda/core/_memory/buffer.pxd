# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.process cimport raise_closed_error
from cuda.core._runtime.stream_state cimport StreamState

cdef class Buffer:
    cdef Allocation allocation
    cdef object __weakref__

cdef Buffer create_buffer(cy.CUdeviceptr address, size_t size, int device_id)
cdef Buffer wrap_allocation(object cls, Allocation allocation)
cdef unsigned int parse_fill_pattern(object value, unsigned int* pattern) except 0
cdef size_t to_byte_count(object size) except? 0
cdef object import_sharing_module()
cdef int copy_bytes(
    StreamState stream, Allocation target, Allocation source, size_t target_offset, size_t source_offset, size_t size
) except -1


cdef inline Allocation get_allocation(Buffer buffer):
    if buffer.allocation is None:
        raise_closed_error(buffer)
    return buffer.allocation

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject
from libc.string cimport memset

from cuda.bindings._internal.ctype cimport SMALL_KEY_COUNT, CType
from cuda.bindings._internal.memory cimport Scratch, allocate_scratch, allocate_zeroed_array

cdef class AttributeTypes:
    cdef object key_type
    cdef dict types
    cdef PyObject* small_key_types[SMALL_KEY_COUNT]
    cdef dict option_infos

    cdef CType get_value_type(self, int key, const char* argument_label)

cdef class OptionArrays:
    cdef void* keys
    cdef void** values
    cdef object caller_values
    cdef list retained_objects
    cdef list outputs

    cdef int write_back(self) except -1
    cdef int retain_for_handle(self, size_t handle) except -1

cdef OptionArrays to_option_arrays(
    AttributeTypes attribute_types, object keys, object values, size_t count, const char* argument_label
)
cdef void* to_attribute(CType ctype, object value, Scratch* scratch, const char* argument_label) except NULL
cdef object from_attribute(CType ctype, void* address, size_t size)
cdef void* allocate_attribute_buffers(
    AttributeTypes attribute_types, int* keys, size_t* sizes, size_t count, Scratch* scratch, const char* argument_label
) except? NULL
cdef list from_attributes(
    AttributeTypes attribute_types, int* keys, size_t* sizes, size_t count, void** buffers, const char* argument_label
)
cdef int update_handle_options(size_t handle, bint destroyed) except -1


cdef inline void* allocate_attribute_buffer(CType ctype, size_t size, Scratch* scratch) except NULL:
    # Allocate at least 8 bytes: the driver writes some boolean attributes as 1 byte and others as 4.
    if ctype.size > 8 or size > 8:
        return allocate_zeroed_array(scratch, max(ctype.size, size), 1)
    return memset(allocate_scratch(scratch, 8), 0, 8)


cdef inline bint is_boolean_value(object value) except -1:
    return isinstance(value, int) and 0 <= value <= 1

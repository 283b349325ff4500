# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings._internal.records cimport Record, RecordType

cdef class StructType(RecordType):
    cdef unsigned int version
    cdef bint is_array
    cdef readonly str dtype_name
    cdef list columns
    cdef object cached_dtype

cdef class Struct(Record):
    cdef size_t length
    cdef object owner
    cdef bint readonly
    cdef object array

cdef Struct new_structs(StructType ctype, size_t length)
cdef Struct new_struct_view(StructType ctype, void* address, size_t length, object owner, bint readonly)
cdef Struct slice_structs(Struct struct, size_t start, size_t length)
cdef Struct copy_variable_size_struct(StructType ctype, void* address, size_t size)
cdef Struct to_structs(StructType ctype, object value, tuple members, bint written, const char* argument_label)
cdef void* to_struct(StructType ctype, object value, const char* argument_label) except? NULL
cdef object to_numpy(object elements)
cdef object create_numpy_view(void* address, size_t size, object format, object owner, bint readonly)


cdef inline void* set_default_version(StructType ctype, void* address) noexcept:
    """Set the `version` member of a versioned struct if it is 0. Return `address`."""
    if ctype.version and (<unsigned int*>address)[0] == 0:
        (<unsigned int*>address)[0] = ctype.version
    return address

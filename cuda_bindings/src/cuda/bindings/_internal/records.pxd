# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from cuda.bindings._internal.cpython cimport get_type
from cuda.bindings._internal.ctype cimport CType
from cuda.bindings._internal.freelist cimport FreeList

cdef class Field
cdef class Record

cdef class RecordType(CType):
    cdef size_t alignment
    cdef bint is_picklable
    cdef RecordType tag  # The type of the struct tag, which its typedefs share.
    cdef list member_names
    cdef bint is_indexed
    # Open-addressing hash table of fields, keyed by the address of the interned name.
    cdef PyObject** index
    cdef size_t index_mask
    cdef FreeList free_owners
    cdef FreeList free_views

    cdef int index_members(self) except -1
    cdef int add_member(self, Field field, str name, size_t offset, CType ctype) except -1

cdef class Record:
    cdef char* address
    cdef RecordType ctype
    cdef void* allocation
    cdef Record root
    cdef dict retained_objects
    cdef uint64_t retained_member_mask
    cdef list owned_arrays

cdef class OwnedArray:
    cdef void** pointer
    cdef void* elements
    cdef size_t length
    cdef void* count
    cdef CType count_type
    cdef const char* argument_label
    cdef str count_name
    cdef object backing
    cdef bint holds_no_references  # The elements retain no Python objects.

cdef class Field:
    cdef str name
    cdef RecordType tag
    cdef size_t offset
    cdef CType ctype
    cdef bytes argument_label
    cdef bint is_integer

    cdef object get(self, Record record)
    cdef int set(self, Record record, object value) except -1
    cdef object get_repr_value(self, Record record)

cdef int initialize_record(Record record, RecordType ctype, char* address, size_t length) except -1
cdef int assign_member(Record record, char* address, CType ctype, object value, const char* argument_label) except -1
cdef void destroy_record(PyObject* record, bint is_reusable) noexcept
cdef Record new_record(RecordType ctype)
cdef Record new_view(RecordType ctype, char* address)
cdef void* to_record_slow(object value, RecordType ctype, const char* argument_label) except NULL


cdef inline Record ensure_initialized(Record record):
    """Allocate the C struct if needed, because a subclass may not call `Record.__init__`."""
    if record.address == NULL:
        initialize_record(record, type(record)._ctype, NULL, 1)
    return record


cdef inline Record get_root(Record record):
    return record if record.root is None else record.root


cdef inline void* to_record(object value, RecordType ctype, const char* argument_label) except NULL:
    if get_type(<void*>value) == <void*>ctype.cls and (<Record>value).ctype is ctype:
        if get_root(<Record>value).owned_arrays is None:
            return (<Record>value).address
    return to_record_slow(value, ctype, argument_label)

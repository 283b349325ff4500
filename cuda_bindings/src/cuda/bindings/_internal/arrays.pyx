# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion between Python lists and C arrays, for arguments, fixed-size members and pointer members."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_STRIDES, PyObject_CheckBuffer
from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Check, PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from libc.string cimport memcpy, strchr

from cuda.bindings._internal.cpython cimport OBJECT_REUSE_ENABLED, get_reference_count
from cuda.bindings._internal.ctype cimport AddressType
from cuda.bindings._internal.memory cimport Aligned16, acquire_buffer, allocate_scratch, retain_object
from cuda.bindings._internal.numbers cimport raise_type_error
from cuda.bindings._internal.records cimport OwnedArray, Record, RecordType, get_root
from cuda.bindings._internal.scalars cimport try_write_fast

from cuda.bindings._internal.utils import ArgumentError, MissingArrayError

cdef extern from "Python.h":
    object PyInstanceMethod_New(object function)


cdef void* to_c_array(
    CType element, object values, size_t count, bint optional, Scratch* scratch, const char* argument_label
) except? NULL:
    """Return a C array of the first `count` elements of `values`, or NULL if there are none."""
    cdef size_t length = 0
    cdef Py_buffer* view = NULL
    if isinstance(values, (list, tuple)):
        length = PySequence_Fast_GET_SIZE(values)
    elif values is not None:
        if not PyObject_CheckBuffer(values) or (view := acquire_element_buffer(element, values, scratch)) == NULL:
            return element.get_array_address(values, count, argument_label)
        length = view.shape[0]
    if count == 0 or (optional and length == 0):
        return NULL
    if length < count:
        error_class = MissingArrayError if values is None else RuntimeError
        raise error_class(f"{argument_label.decode()} has {length} elements, but the call needs {<Py_ssize_t>count}")
    if view != NULL:
        return view.buf
    cdef char* array = <char*>allocate_scratch(scratch, count * element.size)
    return write_elements(element, values, count, array, scratch, argument_label)


cdef Py_buffer* acquire_element_buffer(CType element, object values, Scratch* scratch) except? NULL:
    """Return the buffer of `values` if it is a contiguous one-dimensional array of `element`, else NULL."""
    cdef bint is_record = not (element.value_count or element.is_float)
    if is_record and (isinstance(values, Record) or not isinstance(element, RecordType)):
        return NULL
    # NumPy cannot export the format of a dtype that contains a union.
    cdef Py_buffer* view = acquire_buffer(values, PyBUF_STRIDES if is_record else PyBUF_RECORDS_RO, scratch)
    if view.ndim != 1 or <size_t>view.itemsize != element.size:
        return NULL
    if view.strides != NULL and view.strides[0] != view.itemsize:
        return NULL
    if is_record:
        return view if getattr(getattr(values, "dtype", None), "names", None) and not view.readonly else NULL
    cdef const char* code = view.format + (strchr(b"@=<", view.format[0]) != NULL)
    cdef const char* valid_codes = b"fd" if element.is_float else b"iIlLqQnNP"
    return view if strchr(valid_codes, code[0]) != NULL and code[1] == 0 else NULL


cdef Py_ssize_t get_common_length(tuple arrays, const char* argument_label) except -1:
    """Return the length of the parallel `arrays`, in which None is an empty array."""
    cdef Py_ssize_t length, common_length = -1
    for array in arrays:
        if array is not None and (isinstance(array, str) or not PySequence_Check(array)):
            raise ArgumentError(f"{argument_label.decode()} must be a list or an array, not {type(array).__name__}")
        length = 0 if array is None else len(array)
        if common_length != -1 and length != common_length:
            raise ArgumentError(f"{argument_label.decode()} must have equal lengths, not {common_length} and {length}")
        common_length = length
    return common_length


cdef inline void* write_elements(
    CType element, object values, size_t count, char* array, Scratch* scratch, const char* argument_label
) except NULL:
    cdef size_t index
    for index in range(count):
        # The `__int__` method of an earlier element can shorten `values`.
        if index >= <size_t>PySequence_Fast_GET_SIZE(values):
            raise RuntimeError(f"{argument_label.decode()} changed size during the call")
        if not try_write_fast(element, array + index * element.size, <object>PySequence_Fast_GET_ITEM(values, index)):
            item = <object>PySequence_Fast_GET_ITEM(values, index)
            element.write(array + index * element.size, item, scratch, argument_label)
    return array


cdef list from_c_array(CType element, void* address, size_t count):
    cdef size_t index
    cdef list items = PyList_New(count if address != NULL else 0)
    for index in range(<size_t>len(items)):
        item = element.read(<char*>address + index * element.size)
        Py_INCREF(item)
        PyList_SET_ITEM(items, index, item)
    return items


cdef int copy_array_to_records(
    CType element, object values, void* address, size_t count, const char* argument_label
) except -1:
    """Copy the C array at `address`, which `to_c_array` built from `values`, back into the records in `values`."""
    cdef size_t index
    cdef void* destination
    if isinstance(values, (list, tuple)):
        for index in range(count):
            destination = element.get_array_address(values[index], 1, argument_label)
            memcpy(destination, <char*>address + index * element.size, element.size)
    return 0


def create_parallel_array_setter(list members, str count_name):
    """Return a method that assigns the parallel arrays `members`, and their length to the member `count_name`."""

    def set_parallel_arrays(record, *args, **kwargs):
        arrays = dict(zip(members, args), **kwargs)
        if len(args) + len(kwargs) != len(members) or {*arrays} != {*members}:
            raise TypeError(f"expected exactly the arguments {' and '.join(members)}")
        lengths = {len(array) for array in arrays.values()}
        if len(lengths) > 1:
            raise ValueError(f"{' and '.join(members)} must have the same length, but have lengths {sorted(lengths)}")
        for name, array in arrays.items():
            setattr(record, name, array)
        setattr(record, count_name, lengths.pop())

    return PyInstanceMethod_New(set_parallel_arrays)


cdef class ArrayType(CType):
    """A fixed-size array. `length` is 0 for an attribute or option whose length is an argument of the call."""

    def __init__(self, CType element, size_t length):
        self.element, self.length, self.size = element, length, element.size * length

    cdef object read(self, void* address):
        return from_c_array(self.element, address, self.length)

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        if not isinstance(value, (list, tuple)):
            raise_type_error(value, "a list or tuple", argument_label)
        if <size_t>len(value) != self.length:
            raise ValueError(f"{argument_label.decode()} must have exactly {self.length} elements, not {len(value)}")
        cdef Aligned16[16] local
        cdef void* staged = <void*>local if self.size <= sizeof(local) else allocate_scratch(scratch, self.size)
        write_elements(self.element, value, self.length, <char*>staged, scratch, argument_label)
        memcpy(address, staged, self.size)
        return 0


cdef class PointeeType(AddressType):
    """A pointer member whose value in Python is a copy of the object that it points to."""

    cdef CType element

    def __init__(self, CType element):
        self.size, self.element = sizeof(void*), element

    cdef object read(self, void* address):
        return None if (<void**>address)[0] == NULL else self.element.read((<void**>address)[0])


cdef class ListType(AddressType):
    """A member that points to an array. The sibling member `count_name`, if any, holds the element count.

    With `is_output`, CUDA sets the pointer. Until then, the member reads as zeroed elements.
    """

    cdef CType element
    cdef str count_name
    cdef Py_ssize_t count_offset
    cdef CType count_type
    cdef readonly bint follows_pointer
    cdef bint is_output

    def __init__(self, CType element, reads_address, is_output, str count_name=None, count_offset=0, count_type=None):
        self.size, self.element = sizeof(void*), element
        self.follows_pointer, self.is_output = not reads_address, is_output
        self.count_name, self.count_offset, self.count_type = count_name, count_offset, count_type

    cdef object read_member(self, void* address, object owner):
        cdef OwnedArray owned_array
        cdef void* elements = (<void**>address)[0]
        if not self.follows_pointer:
            return <size_t>elements
        for owned_array in get_root(<Record>owner).owned_arrays or ():
            if owned_array.pointer == address and owned_array.elements == elements:
                return from_c_array(self.element, elements, owned_array.length)
        length = 1 if self.count_type is None else self.count_type.read(<char*>address + self.count_offset)
        if elements == NULL and self.is_output:
            return [self.element.cls() for _ in range(length)]
        return from_c_array(self.element, elements, max(length, 0))

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        cdef OwnedArray owned_array
        if isinstance(value, Record):
            value = [value]
        if not isinstance(value, (list, tuple)):
            return AddressType.write(self, address, value, scratch, argument_label)
        owned_array = OwnedArray.__new__(OwnedArray)
        owned_array.pointer, owned_array.length = <void**>address, len(value)
        owned_array.elements = to_c_array(self.element, value, owned_array.length, False, scratch, argument_label)
        if self.count_type is not None:
            owned_array.count, owned_array.count_type = <char*>address + self.count_offset, self.count_type
            owned_array.argument_label, owned_array.count_name = argument_label, self.count_name
        owned_array.holds_no_references = scratch.retained_objects != NULL and len(<list>scratch.retained_objects) == 1
        retain_object(scratch, owned_array)
        owned_array.pointer[0] = owned_array.elements
        return 0

    cdef bint try_overwrite_array(self, void* address, object value, list owned_arrays) noexcept:
        cdef Aligned16[64] staged
        cdef size_t index, size = self.element.size
        cdef PyObject* owned_array = NULL
        cdef PyObject* item
        if not OBJECT_REUSE_ENABLED or type(value) is not list:
            return False
        if <size_t>PyList_GET_SIZE(value) * size > sizeof(staged):
            return False
        for index in range(<size_t>PyList_GET_SIZE(owned_arrays)):
            if (<OwnedArray>PyList_GET_ITEM(owned_arrays, index)).pointer == address:
                owned_array = PyList_GET_ITEM(owned_arrays, index)
        # The root's `owned_arrays` and `retained_objects` hold one reference each. A third reference means that a copy
        # of the struct shares the array.
        if owned_array == NULL or get_reference_count(owned_array) != 2:
            return False
        if not (<OwnedArray>owned_array).holds_no_references:
            return False
        if (<OwnedArray>owned_array).elements != (<void**>address)[0]:
            return False
        if (<OwnedArray>owned_array).length != <size_t>PyList_GET_SIZE(value):
            return False
        for index in range((<OwnedArray>owned_array).length):
            item = PyList_GET_ITEM(value, index)
            if is_record_without_references(self.element, <object>item):
                memcpy(<char*>staged + index * size, (<Record>item).address, size)
            elif not try_write_fast(self.element, <char*>staged + index * size, <object>item):
                return False
        memcpy((<OwnedArray>owned_array).elements, staged, (<OwnedArray>owned_array).length * size)
        return True


cdef inline bint is_record_without_references(CType ctype, object value) noexcept:
    if ctype.value_count or type(value) is not ctype.cls:
        return False
    return (<Record>value).address != NULL and get_root(<Record>value).retained_objects is None

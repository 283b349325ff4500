# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Arrays in the snake-case modules: struct members, which are read as views, and outputs, which are copied."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.sequence cimport PySequence_Repeat
from libc.string cimport memcpy, memmove, memset

from cuda.bindings._internal.arrays cimport to_c_array
from cuda.bindings._internal.memory cimport (
    HeapBlock,
    acquire_buffer,
    allocate_scratch,
    begin_scratch,
    end_scratch,
    new_heap_block,
    retain_object,
)
from cuda.bindings._internal.numbers cimport fits_integer, load_integer, raise_type_error, store_integer
from cuda.bindings._internal.records cimport OwnedArray, Record, assign_member, get_root
from cuda.bindings._internal.structs cimport (
    StructType,
    create_numpy_view,
    new_struct_view,
    new_structs,
    slice_structs,
    to_structs,
)

from cuda.bindings._internal.structs import resolve_format

cdef extern from "string.h":
    size_t strnlen(const char* text, size_t limit)

cdef dict zero_arrays = {}


cdef class ArrayMemberType(CType):
    """An inline array of `length` elements, or a pointer to an array if `length` is 0.

    If `count_type` is set, the sibling member at `count_offset` holds the number of valid elements.
    """

    def __init__(self, module, key, dict ctypes_by_key, element, format, size_t length, count):
        self.element, self.format = ctypes_by_key[element], resolve_format(format, ctypes_by_key)
        self.length, self.follows_pointer = length, length == 0
        self.size = length * self.element.size if length else sizeof(void*)
        if count:
            self.count_offset, self.count_type = count[0], ctypes_by_key[count[1]]

    cdef size_t get_count(self, void* address) noexcept:
        if self.count_type is None:
            return self.length
        return load_integer(<char*>address + self.count_offset, self.count_type.size, False)

    cdef object read_member(self, void* address, object owner):
        cdef Struct root = <Struct>get_root(<Record>owner)
        cdef Struct view
        cdef OwnedArray owned_array
        cdef size_t count = self.get_count(address)
        if self.length:
            count = min(count, self.length)
            if isinstance(self.element, StructType):
                view = <Struct>self.element.read_member(address, owner)
                view.length = count
                return view
        else:
            # The view retains the backing array and not the struct, because the member can be reassigned.
            if (owned_array := find_owned_array(root, address)) is not None:
                owner, count = owned_array.backing, min(count, owned_array.length)
            address = (<void**>address)[0]
            if address == NULL:
                return copy_elements(self.element, None, NULL, 0) if isinstance(self.element, StructType) else []
            if isinstance(self.element, StructType):
                if owned_array is not None:
                    return slice_structs(<Struct>owner, 0, count)
                return new_struct_view(<StructType>self.element, address, count, owner, root.readonly)
        return create_numpy_view(address, count * self.element.size, self.format, owner, root.readonly)

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        cdef Scratch local_scratch
        begin_scratch(&local_scratch)
        try:
            return self.write_with_scratch(address, value, scratch, &local_scratch, argument_label)
        finally:
            end_scratch(&local_scratch)

    cdef int write_with_scratch(
        self, void* address, object value, Scratch* scratch, Scratch* local_scratch, const char* argument_label
    ) except -1:
        cdef void* elements
        cdef size_t count = 0
        cdef OwnedArray owned_array
        backing = None
        if isinstance(self.element, StructType):
            backing = to_structs(<StructType>self.element, value, (), False, argument_label)
            elements, count = (<Struct>backing).address, (<Struct>backing).length
        else:
            elements = to_number_array(self, value, &count, local_scratch, argument_label)
            if self.length == 0:
                backing = new_heap_block(count * self.element.size + 1)
                elements = memcpy((<HeapBlock>backing).bytes, elements, count * self.element.size)
        if self.count_type is not None and not fits_integer(count, self.count_type.size, False):
            raise ValueError(f"{argument_label.decode()} cannot have {count} elements: its count member would overflow")
        if self.length:
            if count > self.length or (count < self.length and self.count_type is None and self.element.size > 1):
                raise ValueError(
                    f"{argument_label.decode()} has a capacity of {self.length} elements, but {count} were assigned"
                )
            memmove(address, elements, count * self.element.size)
            memset(<char*>address + count * self.element.size, 0, self.size - count * self.element.size)
        else:
            owned_array = OwnedArray.__new__(OwnedArray)
            owned_array.pointer, owned_array.elements = <void**>address, elements
            owned_array.length, owned_array.backing = count, backing
            owned_array.count, owned_array.count_type = <char*>address + self.count_offset, self.count_type
            owned_array.argument_label, owned_array.count_name = argument_label, "its count"
            retain_object(scratch, owned_array)
            owned_array.pointer[0] = elements
        if self.count_type is not None:
            store_integer(<char*>address + self.count_offset, self.count_type.size, count)
        return 0

    cdef bytes to_bytes(self, Struct owner, size_t offset):
        """Return a copy of the valid bytes of the member at `offset`. `owner` must have been created by the binding."""
        cdef char* address = owner.address + offset
        if self.length:
            return address[:min(self.get_count(address), self.length)]
        cdef OwnedArray owned_array = find_owned_array(owner, address)
        if owned_array is None:
            return b""
        return (<char*>owned_array.elements)[:min(self.get_count(address), owned_array.length)]

    cdef bint grow_to_count(self, Struct owner, size_t offset) except -1:
        """Allocate as many zeroed elements as the count member specifies. Return False if the capacity suffices."""
        cdef char* address = owner.address + offset
        cdef size_t count = self.get_count(address)
        cdef OwnedArray owned_array = find_owned_array(<Struct>get_root(owner), address)
        if count <= (0 if owned_array is None else owned_array.length):
            return False
        zeros = new_structs(self.element, count) if isinstance(self.element, StructType) else bytes(count)
        assign_member(owner, address, self, zeros, b"an output")
        return True


cdef OwnedArray find_owned_array(Struct root, void* address):
    cdef OwnedArray owned_array
    for owned_array in root.owned_arrays or ():
        if owned_array.pointer == address and owned_array.elements == (<void**>address)[0]:
            return owned_array
    return None


cdef void* to_number_array(
    ArrayMemberType ctype, object value, size_t* count, Scratch* scratch, const char* argument_label
) except NULL:
    """Return the numbers in `value` as a C array, without a copy if its buffer has the element format."""
    cdef Py_buffer* view
    cdef char code = ord(<str>ctype.format) if isinstance(ctype.format, str) else 0
    if isinstance(value, str) and ctype.element.size == 1:
        value = value.encode()
    if isinstance(value, str) or not (PyObject_CheckBuffer(value) or hasattr(type(value), "__iter__")):
        raise_type_error(value, "a sequence of numbers", argument_label)
    if PyObject_CheckBuffer(value):
        view = acquire_buffer(value, PyBUF_RECORDS_RO, scratch)
        if view.ndim == 0:
            raise_type_error(value, "a sequence of numbers", argument_label)
        if view.ndim == 1 and view.buf != NULL and view.format[0] == code and view.format[1] == 0:
            if view.strides == NULL or view.strides[0] == view.itemsize:
                count[0] = view.len // view.itemsize
                return view.buf
    items = list(value)
    count[0] = len(items)
    if not items:
        return allocate_scratch(scratch, 1)
    return to_c_array(ctype.element, items, count[0], False, scratch, argument_label)


cdef object copy_elements(CType element, str code, void* address, size_t count):
    """Return a copy of `count` elements: a struct array, or an `array.array` with the type code `code`."""
    cdef Struct structs
    if isinstance(element, StructType):
        structs = new_structs(<StructType>element, count)
        if count:
            memcpy(structs.address, address, count * element.size)
        return structs
    zeros = zero_arrays.get(code)
    if zeros is None:
        from array import array

        zeros = zero_arrays[code] = array(code, [0])
    # Repeating a one-element array is faster than calling `array.array`.
    numbers = PySequence_Repeat(zeros, count)
    cdef Py_buffer view
    if count:
        PyObject_GetBuffer(numbers, &view, PyBUF_WRITABLE)
        memcpy(view.buf, address, view.len)
        PyBuffer_Release(&view)
    return numbers


cdef str copy_text(void* address, size_t size):
    return (<char*>address)[:strnlen(<char*>address, size)].decode("utf-8", "surrogateescape") if size else ""

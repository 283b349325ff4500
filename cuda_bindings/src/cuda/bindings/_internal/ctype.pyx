# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Run-time descriptions of C types, which read and write struct members, array elements and attribute values."""

from cpython.object cimport Py_TPFLAGS_BASETYPE, Py_TPFLAGS_DEFAULT
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy, memset

from cuda.bindings._internal.cpython cimport (
    PyType_FromSpecWithBases,
    PyType_Slot,
    PyType_Spec,
    PyVectorcall_NARGS,
    Py_tp_dealloc,
    enable_metaclass_vectorcall,
    set_type_data,
    set_vectorcall,
)
from cuda.bindings._internal.memory cimport begin_scratch, end_scratch, to_address, to_text
from cuda.bindings._internal.numbers cimport (
    from_integer,
    load_integer,
    raise_type_error,
    read_small_int,
    store_integer,
    to_double,
    to_enum,
    to_integer,
)

from cuda.bindings._internal._fast_enum import FastEnum, FastEnumMetaclass

cdef extern from "string.h":
    size_t strnlen(const char* text, size_t limit)


cdef class CType:
    cdef object read(self, void* address):
        """Return a copy of the value at `address`."""
        raise NotImplementedError

    cdef object read_member(self, void* address, object owner):
        """Return the member of the record `owner` at `address`: a view if the type has views, else a copy."""
        return self.read(address)

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        """Store `value` at `address`, or raise and leave it unchanged. `scratch` retains the referenced objects."""
        raise NotImplementedError

    cdef bint try_overwrite_array(self, void* address, object value, list owned_arrays) noexcept:
        """Store `value` in the array that the member already owns. Return False if `write` is needed instead."""
        return False

    cdef void* get_array_address(self, object value, size_t count, const char* argument_label) except? NULL:
        """Return the address of `count` elements, for a `value` that is one object or an address and not a list."""
        if type(value) is not int:
            raise_type_error(
                value, "a list or tuple" if self.cls is None else f"a list of {self.cls.__name__}", argument_label
            )
        return <void*>to_integer(value, 8, False, argument_label)


cdef class IntegerType(CType):
    def __init__(self, size, is_signed):
        self.size, self.is_signed = size, is_signed
        cdef int bits = min(8 * self.size, <size_t>63)
        self.min_value, self.value_count = -(<int64_t>1 << bits - 1) if is_signed else 0, <uint64_t>1 << bits

    cdef object read(self, void* address):
        return from_integer(load_integer(address, self.size, self.is_signed), self.is_signed)

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        store_integer(address, self.size, to_integer(value, self.size, self.is_signed, argument_label))
        return 0


cdef class BoolType(CType):
    def __init__(self):
        self.size = 1

    cdef object read(self, void* address):
        return (<char*>address)[0] != 0

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<char*>address)[0] = to_integer(value, 8, True, argument_label) != 0
        return 0


cdef class FloatType(CType):
    def __init__(self, size):
        self.size, self.is_float = size, True

    cdef object read(self, void* address):
        return (<float*>address)[0] if self.size == 4 else (<double*>address)[0]

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        cdef double number = to_double(value, self.size, argument_label)
        if self.size == 4:
            (<float*>address)[0] = <float>number
        else:
            (<double*>address)[0] = number
        return 0


cdef class EnumType(IntegerType):
    def __init__(self, str module, str name, dict members, is_signed):
        self.size, self.is_signed = 4, is_signed
        self.cls = type(FastEnum)(name, (FastEnum,), members | {"__module__": module, "_ctype": self})
        self.members = self.cls.__singletons__
        self.min_value, self.value_count = -(<int64_t>1 << 31), <uint64_t>3 << 31
        link_class(self.cls, self, <Vectorcall>call_enum)

    cdef object read(self, void* address):
        cdef int64_t value = <int64_t>load_integer(address, 4, self.is_signed)
        member = known_member(self, value)
        return self.cls._from_c(value) if member is None else member

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        store_integer(address, 4, to_enum(value, argument_label))
        return 0


cdef inline object known_member(EnumType ctype, int64_t value):
    if not 0 <= value < SMALL_KEY_COUNT:
        return ctype.members.get(value)
    if ctype.small_members[value] == NULL:
        member = ctype.members.get(value)
        ctype.small_members[value] = <PyObject*>member
    return <object>ctype.small_members[value]


cdef object call_enum(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names):
    """Implement `CUresult(1)` without calling the Python-level `__call__` of the metaclass."""
    cdef int64_t value = 0
    if keyword_names == NULL and PyVectorcall_NARGS(nargsf) == 1 and read_small_int(<object>arguments[0], &value):
        if (member := known_member(<EnumType>get_class_ctype(<void*>cls), value)) is not None:
            return member
    return call_class_generic(cls, arguments, nargsf, keyword_names)


# Enums defined by users have no vectorcall function, and still use `FastEnumMetaclass.__call__`.
enable_metaclass_vectorcall(<void*>FastEnumMetaclass)


cdef class AddressType(CType):
    def __init__(self):
        self.size, self.value_count = sizeof(void*), <uint64_t>1 << 63

    cdef object read(self, void* address):
        return (<size_t*>address)[0]

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<void**>address)[0] = to_address(value, 0, False, scratch, argument_label)
        return 0


cdef class OutputAddressType(AddressType):
    """A pointer to memory that CUDA writes."""

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<void**>address)[0] = to_address(value, 0, True, scratch, argument_label)
        return 0


cdef class StringType(AddressType):
    def __init__(self):
        self.size = sizeof(void*)

    cdef object read(self, void* address):
        cdef char* text = (<char**>address)[0]
        return None if text == NULL else <bytes>text

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<void**>address)[0] = to_text(value, scratch, argument_label)
        return 0


cdef class StrPointerType(StringType):
    cdef object read(self, void* address):
        cdef char* text = (<char**>address)[0]
        return "" if text == NULL else text.decode("utf-8", "surrogateescape")


cdef class TextType(CType):
    """A char array that holds a string. Unless `requires_terminator`, a string that fills the array has no NUL."""

    def __init__(self, size, bint requires_terminator=True):
        self.size, self.max_length = size, size - requires_terminator

    cdef object read(self, void* address):
        return (<char*>address)[:strnlen(<char*>address, self.size)]

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        cdef Scratch local_scratch
        cdef char* text
        cdef size_t length
        if self.max_length == self.size and isinstance(value, bytes) and <size_t>len(value) == self.size:
            memcpy(address, <char*>value, self.size)
            return 0
        begin_scratch(&local_scratch)
        try:
            text = <char*>to_text(value, &local_scratch, argument_label)
            length = strnlen(text, self.size + 1)
            if length > self.max_length:
                raise ValueError(f"{argument_label.decode()} must be at most {self.max_length} bytes long")
            memcpy(memset(address, 0, self.size), text, length)
        finally:
            end_scratch(&local_scratch)
        return 0


cdef class StrType(TextType):
    cdef object read(self, void* address):
        return (<char*>address)[:strnlen(<char*>address, self.size)].decode("utf-8", "surrogateescape")


cdef class BytesType(CType):
    """A char array that holds binary data, including NUL bytes."""

    def __init__(self, size):
        self.size = size

    cdef object read(self, void* address):
        return (<char*>address)[:self.size]

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        if isinstance(value, (list, tuple)):
            value = bytes(
                [to_integer(byte, 1, isinstance(byte, int) and byte < 0, argument_label) & 0xFF for byte in value]
            )
        elif not isinstance(value, (bytes, bytearray, memoryview)):
            raise_type_error(value, "bytes or a list of integers", argument_label)
        cdef bytes data = <bytes>value if type(value) is bytes else bytes(value)
        if <size_t>len(data) != self.size:
            raise ValueError(f"{argument_label.decode()} must be exactly {self.size} bytes long, not {len(data)}")
        memcpy(address, <char*>data, self.size)
        return 0


cdef void link_class(object cls, CType ctype, Vectorcall constructor) noexcept:
    # `ctype` is never freed: instances of `cls` use it in their deallocator, which can run after module teardown.
    Py_INCREF(ctype)
    set_type_data(<void*>cls, &ctype.type_data, <void*>ctype)
    set_vectorcall(<void*>cls, constructor)


cdef object create_class(str module, str name, type base, CType ctype, Vectorcall constructor, Destructor deallocator):
    """Create a subclass of `base` without the `__dict__` and GC header that a `class` statement would add."""
    cdef bytes qualified_name = f"{module}.{name}".encode()
    cdef PyType_Slot[2] slots = [PyType_Slot(Py_tp_dealloc, <void*>deallocator), PyType_Slot(0, NULL)]
    cdef PyType_Spec spec = PyType_Spec(qualified_name, 0, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, &slots[0])
    cls = PyType_FromSpecWithBases(&spec, base)
    cls._ctype = ctype
    link_class(cls, ctype, constructor)
    return cls


cdef object call_class_generic(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names):
    """Call `cls` through the `__call__` of its metaclass, for arguments that its vectorcall function does not handle.
    """
    cdef Py_ssize_t index, count = PyVectorcall_NARGS(nargsf)
    cdef tuple names = () if keyword_names == NULL else <tuple>keyword_names
    args = [<object>arguments[index] for index in range(count)]
    kwargs = {names[index]: <object>arguments[count + index] for index in range(len(names))}
    return type(cls).__call__(cls, *args, **kwargs)


cdef bint is_only_keyword(PyObject* keyword_names, str name) except -1:
    return keyword_names != NULL and len(<tuple>keyword_names) == 1 and (<tuple>keyword_names)[0] == name


cdef tuple make_failure_result(EnumType statuses, int status, Py_ssize_t output_count):
    """Return the result tuple of a failed call: the status, followed by None for each output."""
    if output_count == 0:
        return (statuses.read(&status),)
    return (statuses.read(&status),) + (None,) * output_count

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of `(values, types)` to `kernelParams`: an 8-byte slot per argument and an array of pointers to them."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy

from cuda.bindings._internal.cpython cimport get_ctypes_data, get_type
from cuda.bindings._internal.ctype cimport AddressType
from cuda.bindings._internal.memory cimport allocate_scratch, is_persistent, retain_object, to_address
from cuda.bindings._internal.numbers cimport raise_type_error, read_small_int, to_double, to_enum, to_integer
from cuda.bindings._internal.records cimport Record
from cuda.bindings._internal.scalars cimport Scalar

from cuda.bindings._internal._fast_enum import FastEnum

cdef extern from "Python.h":
    double PyFloat_AS_DOUBLE(PyObject* number)
    bint PyFloat_CheckExact(PyObject* value)

# Type codes. An integer type has the code 2 * log2(size) + is_signed. UNTYPED is the code of the type None.
cdef enum:
    UINT8, INT8, UINT16, INT16, UINT32, INT32, UINT64, INT64, POINTER, FLOAT, DOUBLE, BOOL, CHAR, WCHAR, UNTYPED
    CODE_MASK = 15
    CACHE_SIZE = 256

cdef dict TYPE_CODES = {
    "B": UINT8, "b": INT8, "H": UINT16, "h": INT16, "I": UINT32, "i": INT32, "L": UINT64, "l": INT64, "Q": UINT64,
    "q": INT64, "P": POINTER, "f": FLOAT, "d": DOUBLE, "?": BOOL, "c": CHAR, "u": WCHAR,
}

# Each entry is the address of a ctypes class with its type code in the low bits. It is one word, so reads and writes
# are atomic.
cdef size_t type_code_cache[CACHE_SIZE]
cdef dict codes_by_class = {}
# Whether `get_ctypes_data` is valid in this interpreter.
cdef bint can_read_ctypes_data = False

# Indexed by type code: the size, and the range of Python ints that is stored directly (empty for non-integer types).
cdef int SIZES[UNTYPED + 1]
cdef int64_t MIN_VALUES[UNTYPED + 1]
cdef int64_t MAX_VALUES[UNTYPED + 1]
SIZES[:] = [1, 1, 2, 2, 4, 4, 8, 8, 8, 4, 8, 1, 1, 4, 0]
MIN_VALUES[:] = [0, -(1 << 7), 0, -(1 << 15), 0, -2147483648LL, 0, INT64_MIN, 0, 1, 1, 1, 1, 1, 1]
MAX_VALUES[:] = [
    0xFF, 0x7F, 0xFFFF, 0x7FFF, 0xFFFFFFFFLL, 0x7FFFFFFF, INT64_MAX, INT64_MAX, INT64_MAX, 0, 0, 0, 0, 0, 0
]


cdef void* to_kernel_params(object value, Scratch* scratch, const char* argument_label) except? NULL:
    if not isinstance(value, tuple):
        return to_address(value, 0, False, scratch, argument_label)
    if len(<tuple>value) != 2 or not isinstance((<tuple>value)[0], tuple) or not isinstance((<tuple>value)[1], tuple):
        raise TypeError(f"{argument_label.decode()} must be (values, types), which are two tuples")
    cdef tuple values = <tuple>(<tuple>value)[0], types = <tuple>(<tuple>value)[1]
    cdef Py_ssize_t index, count = len(values)
    if len(types) != count:
        raise TypeError(f"{argument_label.decode()} has {count} values but {len(types)} types")
    if count == 0:
        return NULL
    if is_persistent(scratch):
        retain_object(scratch, values)
    cdef void** pointers = <void**>allocate_scratch(scratch, count * (sizeof(void*) + sizeof(uint64_t)))
    cdef uint64_t* slots = <uint64_t*>(pointers + count)
    cdef PyObject* item
    cdef PyObject* cls
    cdef PyObject* previous_class = NULL
    cdef int code = UNTYPED
    cdef int64_t small_int = 0, min_value = 1, max_value = 0
    for index in range(count):
        item, cls = PyTuple_GET_ITEM(values, index), PyTuple_GET_ITEM(types, index)
        if cls != previous_class:
            code, previous_class = get_type_code(cls, index, argument_label), cls
            min_value, max_value = MIN_VALUES[code], MAX_VALUES[code]
        pointers[index] = &slots[index]
        if read_small_int(<object>item, &small_int) and min_value <= small_int <= max_value:
            slots[index] = small_int
        elif code == FLOAT and PyFloat_CheckExact(item) and -3e38 < PyFloat_AS_DOUBLE(item) < 3e38:
            (<float*>&slots[index])[0] = <float>PyFloat_AS_DOUBLE(item)
        elif code == DOUBLE and PyFloat_CheckExact(item):
            (<double*>&slots[index])[0] = PyFloat_AS_DOUBLE(item)
        elif get_type(item) == <void*>cls and can_read_ctypes_data:
            copy_bytes(&slots[index], get_ctypes_data(item), SIZES[code])
        else:
            pointers[index] = pack_argument_slow(&slots[index], code, <object>item, <object>cls, index, argument_label)
    return pointers


cdef inline int get_type_code(PyObject* cls, Py_ssize_t index, const char* argument_label) except -1:
    cdef size_t entry = type_code_cache[(<size_t>cls >> 4) % CACHE_SIZE]
    if entry & ~<size_t>CODE_MASK == <size_t>cls:
        return entry & CODE_MASK
    return UNTYPED if cls == <PyObject*>None else get_type_code_slow(<object>cls, index, argument_label)


cdef int get_type_code_slow(object cls, Py_ssize_t index, const char* argument_label) except -1:
    global can_read_ctypes_data
    code = codes_by_class.get(cls) if isinstance(cls, type) else None
    if code is None:
        import ctypes

        if not (isinstance(cls, type) and issubclass(cls, ctypes._SimpleCData) and cls._type_ in TYPE_CODES):
            raise TypeError(
                f"{argument_label.decode()}: type {index} is {cls!r}. "
                "Pass a ctypes scalar class, or None for a struct or enum."
            )
        sample = ctypes.c_int()
        can_read_ctypes_data = <size_t>get_ctypes_data(<PyObject*>sample) == <size_t>ctypes.addressof(sample)
        # The dict keeps `cls` alive, so its address in `type_code_cache` is never reused.
        code = codes_by_class[cls] = TYPE_CODES[cls._type_]
    cdef size_t class_address = <size_t><PyObject*>cls
    type_code_cache[(class_address >> 4) % CACHE_SIZE] = class_address | <size_t>code
    return code


cdef inline int copy_instance(uint64_t* slot, object instance) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(instance, &view, PyBUF_SIMPLE)
    copy_bytes(slot, view.buf, view.len)
    PyBuffer_Release(&view)
    return 0


cdef inline void copy_bytes(uint64_t* slot, const void* source, Py_ssize_t size) noexcept:
    if size == 4:
        memcpy(slot, source, 4)
    elif size >= 8:
        memcpy(slot, source, 8)
    else:
        memcpy(slot, source, size)


cdef inline size_t get_storage_address(object value) except? 0:
    """Return `value.getPtr()`, or 0 if `value` has no such method."""
    if isinstance(value, Scalar):
        return <size_t>(<Scalar>value).slot
    if isinstance(value, Record) and (<Record>value).address != NULL:
        return <size_t>(<Record>value).address
    method = getattr(value, "getPtr", None)
    return 0 if method is None else <size_t>method()


cdef void* pack_argument_slow(
    uint64_t* slot, int code, object value, object cls, Py_ssize_t index, const char* argument_label
) except NULL:
    """Convert one argument and return its address: `slot`, or the C storage of `value`."""
    cdef size_t storage = get_storage_address(value) if code == POINTER or code == UNTYPED else 0
    if storage and code == UNTYPED:
        return <void*>storage
    if storage:
        slot[0] = storage
        return slot
    try:
        return convert_argument(slot, code, value, cls, b"value")
    except (TypeError, OverflowError) as error:
        raise type(error)(f"{argument_label.decode()}, element {index}: {error}") from None


cdef inline object get_ctypes_code(object value):
    """Return the type code of `value` if it is a ctypes scalar, else None."""
    code = None if isinstance(value, (int, float)) else getattr(type(value), "_type_", None)
    return code if isinstance(code, str) else None


cdef void* convert_argument(uint64_t* slot, int code, object value, object cls, const char* argument_label) except NULL:
    cdef Py_buffer view
    if code == UNTYPED:
        if isinstance(value, FastEnum):
            slot[0] = to_enum(value, argument_label)
            return slot
        if not hasattr(value, "_fields_"):
            raise_type_error(
                value, "a ctypes.Structure, an enum or an object with getPtr() if its type is None", argument_label
            )
        PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
        PyBuffer_Release(&view)
        return view.buf
    if isinstance(value, cls):
        copy_instance(slot, value)
    elif code <= POINTER:
        slot[0] = 0 if code == POINTER and value is None else to_integer(value, SIZES[code], code & 1, argument_label)
    elif code == FLOAT:
        (<float*>slot)[0] = <float>to_double(value, 4, argument_label)
    elif code == DOUBLE:
        (<double*>slot)[0] = to_double(value.value if get_ctypes_code(value) == "f" else value, 8, argument_label)
    elif code == BOOL:
        slot[0] = bool(value) if get_ctypes_code(value) else to_double(value, 8, argument_label) != 0
    elif isinstance(value, (bytes, str)):
        copy_instance(slot, cls(value))
    else:
        slot[0] = to_integer(value, 1 if code == CHAR else 4, isinstance(value, int) and value < 0, argument_label)
    return slot


cdef class KernelParamsType(AddressType):
    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<void**>address)[0] = to_kernel_params(value, scratch, argument_label)
        return 0

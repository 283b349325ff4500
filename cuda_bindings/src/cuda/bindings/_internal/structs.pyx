# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Structs of the snake-case modules: records that have a NumPy dtype and can hold an array of elements.

NumPy is imported when a dtype or a column is first used.
"""

import sys

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_GetIndicesEx
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from cuda.bindings._internal.cpython cimport (
    PyVectorcall_NARGS,
    Vectorcall,
    allocate_instance,
    get_deallocator,
    get_type,
)
from cuda.bindings._internal.ctype cimport call_class_generic, create_class, get_class_ctype
from cuda.bindings._internal.memory cimport HeapBlock, Scratch, new_heap_block
from cuda.bindings._internal.numbers cimport raise_type_error, read_small_int, to_integer
from cuda.bindings._internal.records cimport (
    Field,
    assign_member,
    destroy_record,
    ensure_initialized,
    get_root,
    initialize_record,
    new_record,
    new_view,
    to_record,
)

from cuda.bindings._internal.utils import ArgumentError

cdef object numpy = None, frombuffer = None, as_columns = None
cdef dict number_dtypes = {}


cdef class Struct(Record):
    def __cinit__(self):
        self.length = 1

    def __init__(self, size=1, **members):
        cdef StructType ctype = type(self)._ctype
        if self.address == NULL:
            self.length = to_integer(size, 4, False, b"size")
            initialize_record(self, ctype, NULL, self.length)
        Record.__init__(self, **members)

    @property
    def ptr(self):
        """The address of the C struct."""
        return <size_t>ensure_initialized(self).address

    @property
    def _data(self):
        return as_array(self).view()

    @classmethod
    def from_ptr(cls, ptr, readonly=False, owner=None):
        """from_ptr($cls, ptr, readonly=False, owner=None)\n--\n\nReturn a view of `ptr` that retains `owner`."""
        return create_view_from_pointer(cls, ptr, 1, readonly, owner)

    @classmethod
    def from_data(cls, data):
        """from_data($cls, data)\n--\n\nReturn a view of the NumPy array `data`, which has this struct's dtype."""
        import_numpy()
        cdef StructType ctype = cls._ctype
        if not isinstance(data, numpy.ndarray):
            raise_type_error(data, "a NumPy array", b"data")
        if data.dtype != ctype.dtype or data.ndim > 1 or not data.flags.c_contiguous:
            raise ValueError(f"data must be a contiguous, one-dimensional array of {ctype.dtype_name}")
        if data.size != 1 and not ctype.is_array:
            raise ValueError(f"data must have one element, not {data.size}")
        return create_view_from_pointer(cls, data.ctypes.data, data.size, not data.flags.writeable, data)

    @classmethod
    def from_buffer(cls, buffer):
        """from_buffer($cls, buffer)\n--\n\nReturn a copy of `buffer`, or a view of it for an array class."""
        import_numpy()
        cdef StructType ctype = cls._ctype
        view = memoryview(buffer)
        if view.nbytes % ctype.size or (<size_t>view.nbytes != ctype.size and not ctype.is_array):
            raise ValueError(f"buffer has {view.nbytes} bytes, but the size of {cls.__name__} is {ctype.size}")
        return cls.from_data(numpy.frombuffer(view if ctype.is_array else bytearray(view), ctype.dtype))

    def __int__(self):
        return <size_t>ensure_initialized(self).address

    def __len__(self):
        return self.length

    def __getitem__(self, key):
        cdef int64_t index = 0
        cdef Py_ssize_t start = 0, stop = 0, step = 0, length = 0
        if read_small_int(key, &index) and <size_t>index < self.length:
            return slice_structs(self, index, 1)
        if isinstance(key, slice):
            PySlice_GetIndicesEx(key, self.length, &start, &stop, &step, &length)
            if step == 1:
                return slice_structs(self, start, length)
        if is_integer_index(key):
            return slice_structs(self, normalize_index(self, key), 1)
        selection = self._data[key]
        return self.from_data(selection.copy()) if selection.dtype == (<StructType>self.ctype).dtype else selection

    def __setitem__(self, key, value):
        if is_integer_index(key) and isinstance(value, Struct):
            check_writable(ensure_initialized(self))
            index = normalize_index(self, key)
            assign_member(self, self.address + <size_t>index * self.ctype.size, self.ctype, value, b"an element")
        else:
            self._data[key] = value._data if isinstance(value, Struct) else value

    def __eq__(self, other):
        if not isinstance(other, Struct):
            return NotImplemented
        if ensure_initialized(<Struct>other).ctype is not ensure_initialized(self).ctype:
            return NotImplemented
        return len(self) == len(other) and not memcmp(self.address, (<Struct>other).address, get_byte_size(self))

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, ensure_initialized(self).address, get_byte_size(self), is_readonly(self), flags)

    def __reduce__(self):
        return Record.__reduce__(self) if self.length == 1 else (joined, (type(self), [*self]))

    def __repr__(self):
        return Record.__repr__(self) if self.length == 1 else f"<{self.length} {type(self).__name__} at {self.ptr:#x}>"


cdef class StructArray(Struct):
    @classmethod
    def from_ptr(cls, ptr, size=1, readonly=False, owner=None):
        """from_ptr($cls, ptr, size=1, readonly=False, owner=None)\n--\n\nReturn a view of `size` structs."""
        return create_view_from_pointer(cls, ptr, size, readonly, owner)


cdef object construct_struct(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names):
    cdef Py_ssize_t count = PyVectorcall_NARGS(nargsf)
    if count > 1 or keyword_names != NULL:
        return call_class_generic(cls, arguments, nargsf, keyword_names)
    cdef size_t length = to_integer(<object>arguments[0], 4, False, b"size") if count else 1
    return new_structs(<StructType>get_class_ctype(<void*>cls), length)


cdef void deallocate_struct(PyObject* struct) noexcept:
    cdef bint holds_no_references = (<Struct>struct).owner is None and (<Struct>struct).array is None
    holds_no_references &= (<Struct>struct).length == 1 and not (<Struct>struct).readonly
    destroy_record(struct, holds_no_references and get_deallocator(get_type(struct)) == deallocate_struct)


cdef inline int import_numpy() except -1:
    global numpy, frombuffer, as_columns
    if numpy is None:
        from cuda.bindings._internal import columns

        frombuffer, as_columns = columns.numpy.frombuffer, columns.as_columns
        numpy = columns.numpy
    return 0


def joined(cls, list elements):
    """Unpickle a struct array. Stored pickles reference this function by name."""
    return to_structs(cls._ctype, elements, (), False, b"a pickle")


cdef class StructType(RecordType):
    def __init__(
        self, str module, str name, ctypes_by_key, size, alignment, is_picklable, is_array, version, str dtype_name
    ):
        self.size, self.alignment, self.is_picklable = size, alignment, is_picklable
        self.tag, self.member_names = self, []
        self.is_array, self.version, self.dtype_name, self.columns = is_array, version, dtype_name, []
        self.cls = create_class(
            module, name, StructArray if is_array else Struct, self, <Vectorcall>construct_struct, deallocate_struct
        )
        self.is_indexed = True

    @property
    def dtype(self):
        if self.cached_dtype is None:
            import_numpy()
            formats, offsets = zip(*self.columns)
            dtypes = [*map(get_dtype, formats)]
            self.cached_dtype = numpy.dtype(
                {"names": self.member_names, "formats": dtypes, "offsets": offsets, "itemsize": self.size}
            )
        return self.cached_dtype

    def add_table_member(self, tuple member, dict ctypes_by_key):
        name, offset, key, format, read_mode = member
        cdef Column column = Column.__new__(Column)
        column.is_always_column = read_mode == "column" and self.is_array
        column.is_view_tuple = read_mode == "views"
        format = resolve_format(format, ctypes_by_key)
        column.holds_structs = isinstance(format[0] if isinstance(format, tuple) else format, StructType)
        self.columns.append((format, offset))
        self.add_member(column, name, offset, ctypes_by_key[key])

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        if (type(value) is self.cls or isinstance(value, Struct)) and (<Struct>value).length != 1:
            raise ValueError(f"{argument_label.decode()} must be one {self.cls.__name__}, not {(<Struct>value).length}")
        return RecordType.write(self, address, value, scratch, argument_label)

    cdef void* get_array_address(self, object value, size_t count, const char* argument_label) except? NULL:
        if not isinstance(value, Struct):
            if not is_integer_index(value):
                raise ArgumentError(
                    f"{argument_label.decode()} must be a {self.cls.__name__} or an address, not {type(value).__name__}"
                )
            return <void*>to_integer(value, 8, False, argument_label)
        cdef void* address = to_record(value, self, argument_label)
        if (<Struct>value).length < count:
            raise RuntimeError(
                f"{argument_label.decode()} has {(<Struct>value).length} elements, but the call needs {count}"
            )
        return address


@cython.final
cdef class Column(Field):
    """A struct member. It reads as a value in a single struct, and as a NumPy array in a struct array."""

    cdef bint is_always_column
    cdef bint is_view_tuple  # In a struct array, the member reads as a tuple of struct views instead.
    cdef bint holds_structs

    cdef object get(self, Record record):
        if (<Struct>record).length == 1 and not self.is_always_column:
            return Field.get(self, record)
        if self.is_view_tuple:
            return tuple([Field.get(self, <Record>element) for element in record])
        column = as_array(<Struct>record)[self.name]
        return as_columns(column) if self.holds_structs else column

    cdef int set(self, Record record, object value) except -1:
        check_writable(<Struct>record)
        if (<Struct>record).length == 1 and not (self.is_always_column and hasattr(value, "dtype")):
            return Field.set(self, record, value)
        as_array(<Struct>record)[self.name] = value._data if isinstance(value, Struct) else value
        return 0


@cython.final
cdef class MemoryRegion:
    """Exposes a memory range through the buffer protocol, and retains the owner of that memory."""

    cdef void* address
    cdef size_t size
    cdef object owner
    cdef bint readonly

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.address, self.size, self.readonly, flags)


@cython.final
cdef class Allocation:
    """Owns the memory of a struct after a NumPy view of it has been created."""

    cdef void* memory

    def __dealloc__(self):
        PyMem_Free(self.memory)


cdef object as_array(Struct struct):
    """Return the cached NumPy view of `struct`.

    The view retains the memory and not `struct`, because the garbage collector cannot break cycles through an ndarray.
    """
    cdef Struct root = <Struct>get_root(ensure_initialized(struct))
    cdef Allocation allocation
    if struct.array is None:
        allocation = Allocation.__new__(Allocation)
        with cython.critical_section(root):
            if root.allocation != NULL:
                allocation.memory, root.allocation, root.owner = root.allocation, NULL, allocation
        struct.array = create_numpy_view(struct.address, get_byte_size(struct), struct.ctype, root.owner, root.readonly)
    return struct.array


cdef object to_numpy(object elements):
    """Return a NumPy view of `elements`, which is a struct array or an `array.array`."""
    import_numpy()
    return as_array(<Struct>elements) if isinstance(elements, Struct) else numpy.asarray(elements)


cdef object create_numpy_view(void* address, size_t size, object format, object owner, bint readonly):
    import_numpy()
    cdef MemoryRegion region = MemoryRegion.__new__(MemoryRegion)
    region.address, region.size, region.owner, region.readonly = address, size, owner, readonly
    return frombuffer(region if size else bytearray(), get_dtype(format))


def resolve_format(format, dict ctypes_by_key):
    """Return the member `format` from the layout table, with each struct key replaced by its StructType."""
    if isinstance(format, tuple):
        return resolve_format(format[0], ctypes_by_key), format[1]
    return ctypes_by_key.get(format, format)


def export_dtypes(dict namespace, dict ctypes_by_key):
    """Add the `*_dtype` attributes to the module `namespace`.

    If NumPy is not imported yet, a module `__getattr__` creates them at first use. It then removes itself, because it
    slows every attribute lookup in the module.
    """
    types = {ctype.dtype_name: ctype for ctype in ctypes_by_key.values() if isinstance(ctype, StructType)}

    def create_dtypes():
        namespace.update({name: ctype.dtype for name, ctype in types.items()})
        for hook in ("__getattr__", "__dir__"):
            namespace.pop(hook, None)

    def __getattr__(name):
        if name not in types:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        create_dtypes()
        return namespace[name]

    def __dir__():
        return sorted({*namespace, *types})

    if "numpy" in sys.modules:
        create_dtypes()
    else:
        namespace.update(__getattr__=__getattr__, __dir__=__dir__)


cdef object get_dtype(object format):
    if isinstance(format, tuple):
        return get_dtype(format[0]), (format[1],)
    if isinstance(format, StructType):
        return format.dtype
    dtype = number_dtypes.get(format)
    return number_dtypes.setdefault(format, numpy.dtype(format)) if dtype is None else dtype


cdef inline size_t get_byte_size(Struct struct) noexcept:
    return struct.length * struct.ctype.size


cdef inline bint is_readonly(Struct struct) noexcept:
    return (<Struct>get_root(struct)).readonly


cdef inline int check_writable(Struct struct) except -1:
    if is_readonly(struct):
        raise ValueError(f"this {type(struct).__name__} is read-only")
    return 0


cdef bint is_integer_index(object key) except -1:
    return isinstance(key, int) or (hasattr(type(key), "__index__") and not getattr(key, "ndim", 0))


cdef object normalize_index(Struct struct, object key):
    index = key.__index__()
    if not -len(struct) <= index < len(struct):
        raise IndexError(f"index {index} is out of range for {len(struct)} {type(struct).__name__}")
    return index % len(struct)


cdef Struct slice_structs(Struct struct, size_t start, size_t length):
    cdef Struct view = <Struct>ensure_initialized(struct).ctype.read_member(
        struct.address + start * struct.ctype.size, struct
    )
    view.length = length
    return view


cdef Struct create_view_from_pointer(object cls, object ptr, object size, bint readonly, object owner):
    cdef size_t address = to_integer(ptr, 8, False, b"ptr")
    if address == 0:
        raise ValueError("ptr must not be null")
    cdef size_t length = to_integer(size, 4, False, b"size")
    if get_deallocator(<void*>cls) == deallocate_struct:
        return new_struct_view(<StructType>get_class_ctype(<void*>cls), <void*>address, length, owner, readonly)
    cdef Struct view = cls.__new__(cls)
    view.length, view.owner, view.readonly = length, owner, readonly
    initialize_record(view, cls._ctype, <char*>address, 0)
    return view


cdef Struct new_struct_view(StructType ctype, void* address, size_t length, object owner, bint readonly):
    cdef Struct view = <Struct>new_view(ctype, <char*>address)
    view.length, view.owner, view.readonly = length, owner, readonly
    return view


cdef Struct new_structs(StructType ctype, size_t length):
    if length == 1:
        return <Struct>new_record(ctype)
    cdef Struct array = <Struct>allocate_instance(<void*>ctype.cls)
    array.length = length
    initialize_record(array, ctype, NULL, length)
    return array


cdef Struct copy_variable_size_struct(StructType ctype, void* address, size_t size):
    """Return a copy of the `size` bytes at `address`, as a struct whose last member is a flexible array."""
    cdef HeapBlock block = new_heap_block(max(size, ctype.size))
    memcpy(block.bytes, address, size)
    return new_struct_view(ctype, block.bytes, 1, block, False)


cdef void* to_struct(StructType ctype, object value, const char* argument_label) except? NULL:
    cdef int64_t small_int = 0
    if read_small_int(value, &small_int) and small_int >= 0:
        return <void*>small_int
    if type(value) is ctype.cls and (<Struct>value).length and not is_readonly(<Struct>value):
        return set_default_version(ctype, to_record(value, ctype, argument_label))
    cdef void* address = ctype.get_array_address(value, 1, argument_label)
    if isinstance(value, Struct) and not is_readonly(<Struct>value):
        set_default_version(ctype, address)
    return address


cdef Struct to_structs(StructType ctype, object value, tuple members, bint written, const char* argument_label):
    """Return `value` if it is a struct array, or build one from a sequence of structs or of values for `members`."""
    cdef Struct array
    if isinstance(value, Struct):
        to_record(value, ctype, argument_label)
        if written:
            check_writable(<Struct>value)
        return <Struct>value
    if isinstance(value, (str, bytes)) or not hasattr(type(value), "__iter__"):
        raise_type_error(value, f"a {ctype.cls.__name__} array or a list", argument_label)
    items = list(value)
    array = new_structs(ctype, len(items))
    cdef char* address = array.address
    cdef Field field
    for item in items:
        if isinstance(item, Struct) or not members:
            assign_member(array, address, ctype, item, argument_label)
        else:
            member_values = item if isinstance(item, tuple) else (item,)
            if len(member_values) > len(members):
                raise ValueError(
                    f"{argument_label.decode()} must contain tuples of ({', '.join(members)}), not {item!r}"
                )
            for name, member_value in zip(members, member_values):
                field = getattr(ctype.cls, name)
                assign_member(array, address + field.offset, field.ctype, member_value, argument_label)
        address += ctype.size
    return array

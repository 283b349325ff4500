# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Records: C structs and unions, described by a table of member offsets.

A record that is a member of another record is a view, and references the outermost record, its root. The root retains
every Python object that a member points to, and tracks the length of each array that it owns.
"""

import sys

from posix.mman cimport MS_ASYNC, msync
from posix.unistd cimport _SC_PAGESIZE, sysconf

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject_GenericGetAttr
from libc.string cimport memcpy, memmove, memset

from cuda.bindings._internal.cpython cimport (
    PyObject_GC_Track,
    PyObject_GC_UnTrack,
    PyVectorcall_NARGS,
    Vectorcall,
    allocate_instance,
    deallocate_instance,
    get_deallocator,
    get_reference_count,
    get_type,
    set_attribute_getter,
    steal_reference,
)
from cuda.bindings._internal.ctype cimport (
    IntegerType,
    call_class_generic,
    create_class,
    get_class_ctype,
    is_only_keyword,
)
from cuda.bindings._internal.freelist cimport pop_free_object, push_free_object
from cuda.bindings._internal.memory cimport HeapBlock, Scratch, begin_persistent_scratch, end_scratch, retain_object
from cuda.bindings._internal.numbers cimport from_integer, load_integer, raise_type_error, to_integer
from cuda.bindings._internal.scalars cimport try_write_fast

cdef enum:
    MAX_REUSED_RECORD_SIZE = 2048

PICKLE_FORMAT = 1


cdef class Record:
    def __init__(self, size_t _ptr=0, **members):
        if self.address == NULL:
            initialize_record(self, type(self)._ctype, <char*>_ptr, 1)
        for name, value in members.items():
            if name not in self.ctype.member_names:
                raise TypeError(
                    f"{type(self).__name__} has no member {name!r}. Its members are "
                    f"{', '.join(self.ctype.member_names)}."
                )
            setattr(self, name, value)

    def __dealloc__(self):
        PyMem_Free(self.allocation)

    def getPtr(self):
        """Return the address of the C struct."""
        return <size_t>ensure_initialized(self).address

    def __reduce__(self):
        if not ensure_initialized(self).ctype.is_picklable:
            raise TypeError(
                f"cannot pickle {type(self).__name__}: it holds addresses, which are invalid outside its process"
            )
        return restore, (PICKLE_FORMAT, type(self), self.address[:self.ctype.size]), getattr(self, "__dict__", None)

    def __repr__(self):
        lines = []
        for name in ensure_initialized(self).ctype.member_names:
            field = getattr(type(self), name)
            # `get_repr_value` does not dereference pointers, which are invalid in an inactive union member.
            value = (<Field>field).get_repr_value(self) if isinstance(field, Field) else getattr(self, name)
            if isinstance(value, Record):
                lines += [f"{name} :", *[f"    {line}" for line in repr(value).splitlines()]]
            else:
                lines.append(f"{name} : {value.hex() if name == 'bytes' and type(value) is bytes else value}")
        return "\n".join(lines)


def restore(version, cls, bytes data):
    """Unpickle a record. Stored pickles reference this function by name."""
    cdef Record record = ensure_initialized(cls.__new__(cls))
    if version != PICKLE_FORMAT or <size_t>len(data) != record.ctype.size:
        raise ValueError(
            f"cannot unpickle {cls.__name__}: the data has format {version} and {len(data)} bytes, but this version "
            f"of cuda-bindings expects format {PICKLE_FORMAT} and {record.ctype.size} bytes"
        )
    memcpy(record.address, <char*>data, len(data))
    return record


cdef int initialize_record(Record record, RecordType ctype, char* address, size_t length) except -1:
    """Point `record` at `address`, or allocate `length` zeroed structs if `address` is NULL."""
    if address == NULL:
        record.allocation = PyMem_Calloc(length * ctype.size + (ctype.alignment if ctype.alignment > 16 else 0), 1)
        if record.allocation == NULL:
            raise MemoryError
        address = <char*>((<size_t>record.allocation + ctype.alignment - 1) & ~(ctype.alignment - 1))
    record.ctype, record.address = ctype, address
    return 0


cdef inline Record pop_free_record(FreeList* free_list):
    cdef PyObject* record = pop_free_object(free_list)
    PyObject_GC_Track(record)
    return <Record>steal_reference(record)


cdef Record allocate_record(RecordType ctype, char* address):
    cdef Record record = <Record>allocate_instance(<void*>ctype.cls)
    initialize_record(record, ctype, address, 1)
    return record


cdef Record new_record(RecordType ctype):
    if ctype.free_owners.count == 0:
        return allocate_record(ctype, NULL)
    cdef Record record = pop_free_record(&ctype.free_owners)
    memset(record.address, 0, ctype.size)
    return record


cdef Record new_view(RecordType ctype, char* address):
    if ctype.free_views.count == 0:
        return allocate_record(ctype, address)
    cdef Record view = pop_free_record(&ctype.free_views)
    view.address = address
    return view


cdef void deallocate_record(PyObject* record) noexcept:
    destroy_record(record, get_deallocator(get_type(record)) == deallocate_record)


cdef void destroy_record(PyObject* record, bint is_reusable) noexcept:
    """Push `record` onto a free list, with its allocation, if it retains no objects. Otherwise deallocate it."""
    cdef PyObject* ctype = <PyObject*>(<Record>record).ctype
    PyObject_GC_UnTrack(record)
    if is_reusable and ctype == get_class_ctype(get_type(record)) and (<Record>record).retained_objects is None:
        if (<Record>record).allocation == NULL:
            (<Record>record).root = None
            if push_free_object(&(<RecordType>ctype).free_views, record):
                return
        elif (<RecordType>ctype).size <= MAX_REUSED_RECORD_SIZE:
            if push_free_object(&(<RecordType>ctype).free_owners, record):
                return
    # A PointerGuard accesses the struct's memory, so it must be released before the owner of that memory.
    (<Record>record).owned_arrays = (<Record>record).retained_objects = None
    deallocate_instance(record)


cdef object construct_record(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names):
    """Vectorcall function of record classes: return a zeroed record, or a view of `_ptr`."""
    cdef Py_ssize_t count = PyVectorcall_NARGS(nargsf)
    cdef char* address = NULL
    if (count == 1 and keyword_names == NULL) or (count == 0 and is_only_keyword(keyword_names, "_ptr")):
        address = <char*>to_integer(<object>arguments[0], 8, False, b"_ptr")
    elif count or keyword_names != NULL:
        return call_class_generic(cls, arguments, nargsf, keyword_names)
    cdef RecordType ctype = <RecordType>get_class_ctype(<void*>cls)
    return new_record(ctype) if address == NULL else new_view(ctype, address)


cdef inline PyObject** find_index_slot(RecordType tag, PyObject* name) noexcept:
    """Return the index slot for the interned `name`. The slot holds the Field, or NULL if there is none."""
    cdef size_t position = <size_t>name * <size_t>0x9E3779B97F4A7C15 >> 48
    cdef PyObject** slot = &tag.index[position & tag.index_mask]
    while slot[0] != NULL and <PyObject*>(<Field>slot[0]).name != name:
        position += 1
        slot = &tag.index[position & tag.index_mask]
    return slot


cdef object get_attribute(object record, object name):
    """Look up `name` in the member index. Subclasses use the generic lookup, because they can override a member."""
    cdef PyObject* field = NULL
    if (<Record>record).address != NULL and <void*>(<Record>record).ctype.cls == get_type(<void*>record):
        field = find_index_slot((<Record>record).ctype.tag, <PyObject*>name)[0]
    return PyObject_GenericGetAttr(record, name) if field == NULL else (<Field>field).get(<Record>record)


cdef void* to_record_slow(object value, RecordType ctype, const char* argument_label) except NULL:
    """Check the type of `value`, and that no count member exceeds the length of its array. Return its address."""
    cdef OwnedArray owned_array
    if not isinstance(value, Record) or ensure_initialized(<Record>value).ctype.tag is not ctype.tag:
        raise_type_error(value, f"a {ctype.cls.__name__}", argument_label)
    cdef list owned_arrays = get_root(<Record>value).owned_arrays
    if owned_arrays is not None:
        for owned_array in owned_arrays:
            if owned_array.pointer[0] == owned_array.elements and owned_array.count != NULL:
                if load_integer(owned_array.count, owned_array.count_type.size, False) > owned_array.length:
                    raise RuntimeError(
                        f"{argument_label.decode()}: {owned_array.argument_label.decode()} "
                        f"has {owned_array.length} elements, "
                        f"but {owned_array.count_name} is {owned_array.count_type.read(owned_array.count)}"
                    )
    return (<Record>value).address


@cython.final
cdef class OwnedArray:
    """An array that a pointer member owns: its length, and the member that passes the element count to CUDA."""


cdef class RecordType(CType):
    def __init__(self, str module, str name, size=0, alignment=0, is_picklable=False, RecordType base=None):
        if base is None:
            self.size, self.alignment, self.is_picklable = size, alignment, is_picklable
            self.tag, self.member_names = self, []
        else:
            self.size, self.alignment, self.is_picklable = base.size, base.alignment, base.is_picklable
            self.tag, self.member_names = base.tag, base.member_names
        self.cls = create_class(
            module, name, Record if base is None else base.cls, self, <Vectorcall>construct_record, deallocate_record
        )

    def add_table_member(self, tuple member, dict ctypes_by_key):
        """Add a member from its entry in the layout table."""
        self.add_member(Field.__new__(Field), member[0], member[1], ctypes_by_key[member[2]])

    cdef int add_member(self, Field field, str name, size_t offset, CType ctype) except -1:
        field.name, field.tag, field.offset, field.ctype = sys.intern(name), self, offset, ctype
        field.is_integer = type(ctype) is IntegerType
        self.is_indexed |= ctype.is_scalar or isinstance(ctype, RecordType)
        field.argument_label = f"{self.cls.__name__}.{name}".encode()
        self.member_names.append(name)
        setattr(self.cls, name, field)
        return 0

    cdef int index_members(self) except -1:
        """Build the member index if a member is read as a view. Otherwise skip it, because it slows method calls."""
        if not self.tag.is_indexed:
            return 0
        set_attribute_getter(<void*>self.cls, get_attribute)
        if self.tag is not self:
            return 0
        self.index_mask = 2 ** (2 * len(self.member_names)).bit_length() - 1
        self.index = <PyObject**>PyMem_Calloc(self.index_mask + 1, sizeof(PyObject*))
        if self.index == NULL:
            raise MemoryError
        cdef Field field
        for name in self.member_names:
            field = getattr(self.cls, name)
            find_index_slot(self, <PyObject*>field.name)[0] = <PyObject*>field
        return 0

    cdef object read(self, void* address):
        cdef Record record = new_record(self)
        memcpy(record.address, address, self.size)
        return record

    cdef object read_member(self, void* address, object owner):
        cdef Record view = new_view(self, <char*>address)
        view.root = get_root(<Record>owner)
        return view

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        cdef size_t source = <size_t>to_record(value, self, argument_label)
        cdef dict retained_objects = get_root(<Record>value).retained_objects
        if retained_objects is not None:
            for (member_address, _), objects in list(retained_objects.items()):
                if source <= member_address < source + self.size:
                    for item in objects:
                        if type(item) is not PointerGuard:
                            retain_object(scratch, item)
        memmove(address, <void*>source, self.size)
        return 0

    cdef void* get_array_address(self, object value, size_t count, const char* argument_label) except? NULL:
        if not isinstance(value, Record):
            return CType.get_array_address(self, value, count, argument_label)
        cdef void* address = to_record(value, self, argument_label)
        if count > 1 and get_root(<Record>value).allocation != NULL:
            raise RuntimeError(f"{argument_label.decode()} is one {self.cls.__name__}, but the call needs {count}")
        return address


cdef class Field:
    """One member of a struct or union."""

    cdef object get(self, Record record):
        cdef char* address = record.address + self.offset
        if self.is_integer:
            is_signed = (<IntegerType>self.ctype).is_signed
            return from_integer(load_integer(address, self.ctype.size, is_signed), is_signed)
        return self.ctype.read_member(address, record)

    cdef int set(self, Record record, object value) except -1:
        cdef char* address = record.address + self.offset
        cdef uint64_t may_retain_objects = get_root(record).retained_member_mask & get_member_bit(address)
        if may_retain_objects or not try_write_fast(self.ctype, address, value):
            assign_member(record, address, self.ctype, value, self.argument_label)
        return 0

    cdef object get_repr_value(self, Record record):
        cdef char* address = (<Record>check_record_type(self, record)).address + self.offset
        if getattr(self.ctype, "follows_pointer", False):
            if (<size_t*>address)[0] == 0:
                return []
            if (<size_t>address, self.ctype.size) not in (get_root(record).retained_objects or ()):
                return hex((<size_t*>address)[0])
        return self.ctype.read_member(address, record)

    def __get__(self, record, cls):
        return self if record is None else self.get(<Record>check_record_type(self, record))

    def __set__(self, record, value):
        self.set(<Record>check_record_type(self, record), value)


cdef inline PyObject* check_record_type(Field field, object record) except NULL:
    """Return `record`, after checking that it is an initialized instance of the struct that declares `field`."""
    cdef bint is_exact = get_deallocator(get_type(<void*>record)) == get_deallocator(<void*>field.tag.cls)
    if not (is_exact and (<Record>record).address != NULL and (<Record>record).ctype.tag is field.tag):
        if not isinstance(record, Record) or ensure_initialized(<Record>record).ctype.tag is not field.tag:
            raise_type_error(record, f"a member of a {field.tag.cls.__name__}", field.argument_label)
    return <PyObject*>record


cdef inline uint64_t get_member_bit(char* address) noexcept:
    """Return the bit of `retained_member_mask` for the member at `address`. If clear, the member retains nothing."""
    return <uint64_t>1 << (<size_t>address >> 2 & 63)


cdef int assign_member(Record record, char* address, CType ctype, object value, const char* argument_label) except -1:
    """Write `value` at `address` within `record`, whose root retains the objects that the value points to."""
    cdef Scratch scratch
    cdef Record root = get_root(record)
    if root.owned_arrays is not None and ctype.try_overwrite_array(address, value, root.owned_arrays):
        return 0
    begin_persistent_scratch(&scratch)
    try:
        ctype.write(address, value, &scratch, argument_label)
        if scratch.retained_objects != NULL or root.retained_member_mask & get_member_bit(address):
            set_retained_objects(
                root, address, ctype.size, <list>scratch.retained_objects if scratch.retained_objects != NULL else None
            )
    finally:
        end_scratch(&scratch)
    return 0


cdef int set_retained_objects(Record root, char* address, size_t size, list objects) except -1:
    """Replace the objects that `root` retains for the member at `address` with `objects`."""
    key = <size_t>address, size
    if root.retained_objects is None:
        root.retained_objects = {}
    if objects is not None:
        root.retained_member_mask |= get_member_bit(address)
        # Remove duplicates, or copying a struct back and forth would double the list each time.
        if len(objects) >= 8:
            objects = list({id(item): item for item in objects}.values())
        if root.allocation == NULL:
            objects += create_pointer_guards(address, size, objects)
        root.retained_objects[key] = objects
    elif root.retained_objects.pop(key, None) is None:
        return 0
    cdef list owned_arrays = []
    for key, objects in root.retained_objects.items():
        for item in objects:
            if type(item) is OwnedArray and <size_t>(<OwnedArray>item).pointer == <size_t>(<tuple>key)[0]:
                owned_arrays.append(item)
    root.owned_arrays = owned_arrays or None
    return 0


@cython.final
@cython.no_gc_clear
cdef class PointerGuard:
    """Sets a pointer in external memory to null when the record that owns the pointer's `target` releases it."""

    cdef void** pointer
    cdef void* target
    cdef object target_owner

    def __dealloc__(self):
        # The record and this guard hold one reference each. A third reference keeps `target` valid.
        if get_reference_count(<PyObject*>self.target_owner) > 2:
            return
        # The caller may already have freed the external memory. msync fails if its page is unmapped.
        cdef size_t page = <size_t>self.pointer & ~<size_t>(sysconf(_SC_PAGESIZE) - 1)
        if msync(<void*>page, 1, MS_ASYNC) == 0 and self.pointer[0] == self.target:
            self.pointer[0] = NULL


cdef list create_pointer_guards(char* address, size_t size, list objects):
    """Return a PointerGuard for each pointer in the `size` bytes at `address` to memory that `objects` allocated."""
    cdef PointerGuard guard
    cdef size_t index
    cdef list guards = []
    cdef dict owners_by_target = {}
    for item in objects:
        if type(item) is HeapBlock:
            owners_by_target[<size_t>(<HeapBlock>item).bytes] = item
        elif type(item) is OwnedArray and (<OwnedArray>item).backing is not None:
            owners_by_target[<size_t>(<OwnedArray>item).elements] = (<OwnedArray>item).backing
    for index in range(size // sizeof(void*)):
        if (owner := owners_by_target.get((<size_t*>address)[index])) is not None:
            guard = PointerGuard.__new__(PointerGuard)
            guard.pointer, guard.target, guard.target_owner = <void**>address + index, (<void**>address)[index], owner
            guards.append(guard)
    return guards

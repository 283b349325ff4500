# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handles and integer typedefs. `slot` points to the C value, which is stored in the object or in viewed memory."""

cimport cython

from cuda.bindings._internal.cpython cimport (
    PyVectorcall_NARGS,
    Vectorcall,
    allocate_instance,
    deallocate_instance,
    get_deallocator,
    steal_reference,
)
from cuda.bindings._internal.ctype cimport call_class_generic, create_class, get_class_ctype, is_only_keyword
from cuda.bindings._internal.freelist cimport pop_free_object, push_free_object
from cuda.bindings._internal.memory cimport Scratch
from cuda.bindings._internal.numbers cimport from_integer, to_integer


@cython.no_gc
cdef class Scalar:
    def __cinit__(self):
        self.slot = &self.value
        self.size = 8

    def __init__(self, init_value=0, size_t _ptr=0):
        cdef ScalarType ctype = type(self)._ctype
        self.size, self.is_signed = ctype.size, ctype.is_signed
        if _ptr:
            self.slot = <void*>_ptr
        else:
            self.value = to_scalar(init_value, ctype, b"init_value")

    def getPtr(self):
        """Return the address of the C value."""
        return <size_t>self.slot

    def __int__(self):
        return from_integer(load_scalar(self), self.is_signed)

    def __eq__(self, other):
        if type(other) is not type(self):
            if not isinstance(other, Scalar) or get_base_name(other) != get_base_name(self):
                return NotImplemented
        return load_scalar(self) == load_scalar(<Scalar>other)

    def __hash__(self):
        cdef uint64_t bits = load_scalar(self)
        return <Py_hash_t>bits if bits >> 60 == 0 else hash(from_integer(bits, self.is_signed))

    def __reduce__(self):
        raise TypeError(
            f"cannot pickle {type(self).__name__}: it is invalid outside its process. Pickle its int() value instead."
        )

    def __repr__(self):
        return f"<{get_base_name(self)} {int(self)}>"


@cython.no_gc
cdef class Handle(Scalar):
    def __index__(self):
        return load_scalar(self)

    def __repr__(self):
        return f"<{get_base_name(self)} {load_scalar(self):#x}>"


cdef str get_base_name(object scalar):
    """Return the name of the C type of `scalar`, which its typedefs and subclasses share."""
    if get_deallocator(get_type(<void*>scalar)) == deallocate_scalar:
        return (<ScalarType>get_class_ctype(get_type(<void*>scalar))).base_name
    return (<ScalarType?>type(scalar)._ctype).base_name


cdef class ScalarType(IntegerType):
    def __init__(
        self,
        str module,
        str name,
        size=0,
        is_signed=False,
        bint is_pointer=True,
        str base_name=None,
        ScalarType base=None,
    ):
        if base is not None:
            size, is_signed, base_name = base.size, base.is_signed, base.base_name
        IntegerType.__init__(self, size, is_signed)
        self.is_scalar, self.base_name, self.is_stream = True, base_name, base_name == "CUstream"
        parent = base.cls if base is not None else Handle if is_pointer else Scalar
        self.cls = create_class(module, name, parent, self, <Vectorcall>construct_scalar, deallocate_scalar)

    cdef object read(self, void* address):
        return new_scalar(self, load_integer(address, self.size, self.is_signed))

    cdef object read_member(self, void* address, object owner):
        cdef Scalar view = new_scalar(self, 0)
        view.slot, view.owner = address, owner
        return view

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        store_integer(address, self.size, to_scalar(value, self, argument_label))
        return 0

    cdef void* get_array_address(self, object value, size_t count, const char* argument_label) except? NULL:
        if not isinstance(value, Scalar) or get_base_name(value) != self.base_name:
            return IntegerType.get_array_address(self, value, count, argument_label)
        if count > 1 and (<Scalar>value).slot == &(<Scalar>value).value:
            raise RuntimeError(f"{argument_label.decode()} is one {self.base_name}, but the call needs {count}")
        return (<Scalar>value).slot


cdef Scalar new_scalar(ScalarType ctype, uint64_t value):
    cdef Scalar scalar
    if ctype.free_list.count:
        scalar = <Scalar>steal_reference(pop_free_object(&ctype.free_list))
    else:
        scalar = <Scalar>allocate_instance(<void*>ctype.cls)
    scalar.value, scalar.slot, scalar.size, scalar.is_signed = value, &scalar.value, ctype.size, ctype.is_signed
    return scalar


cdef void deallocate_scalar(PyObject* scalar) noexcept:
    cdef void* cls = get_type(scalar)
    if (<Scalar>scalar).owner is not None:
        (<Scalar>scalar).owner = None
    if get_deallocator(cls) == deallocate_scalar:
        if push_free_object(&(<ScalarType>get_class_ctype(cls)).free_list, scalar):
            return
    deallocate_instance(scalar)


cdef object construct_scalar(object cls, PyObject** arguments, size_t nargsf, PyObject* keyword_names):
    """Vectorcall function of scalar classes, such as `CUstream(address)`."""
    cdef ScalarType ctype = <ScalarType>get_class_ctype(<void*>cls)
    cdef Py_ssize_t count = PyVectorcall_NARGS(nargsf)
    cdef Scalar view
    cdef size_t address
    if keyword_names == NULL and count <= 1:
        return new_scalar(ctype, to_scalar(<object>arguments[0], ctype, b"init_value") if count else 0)
    if count == 0 and is_only_keyword(keyword_names, "init_value"):
        return construct_scalar(cls, arguments, 1, NULL)
    if count == 0 and is_only_keyword(keyword_names, "_ptr"):
        view = new_scalar(ctype, 0)
        if address := to_integer(<object>arguments[0], 8, False, b"_ptr"):
            view.slot = <void*>address
        return view
    return call_class_generic(cls, arguments, nargsf, keyword_names)


cdef uint64_t to_scalar_slow(object value, ScalarType ctype, const char* argument_label) except? 0xBAD:
    if value is None:
        return 0
    if get_deallocator(get_type(<void*>value)) == deallocate_scalar or isinstance(value, Scalar):
        if (<Scalar>value).size == <int>ctype.size and (<Scalar>value).is_signed == ctype.is_signed:
            return load_scalar(<Scalar>value)
        value = from_integer(load_scalar(<Scalar>value), (<Scalar>value).is_signed)
    elif ctype.is_stream and type(value) is not int and hasattr(value, "__cuda_stream__"):
        info = value.__cuda_stream__
        version, value = info() if callable(info) else info
        if version != 0:
            raise TypeError(
                f"{argument_label.decode()} has version {version} of __cuda_stream__, but only version 0 is supported"
            )
    return to_integer(value, ctype.size, ctype.is_signed, argument_label)

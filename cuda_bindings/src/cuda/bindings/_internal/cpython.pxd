# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Every use of CPython internals in the bindings: type slots, reference counts, and the layouts of objects and thread
# states. The one exception is `read_small_int`, whose header cuda.core shares.
#
# Each "Gain" is the instruction count of one Python statement without and with the optimization: the callgrind total
# of a loop, less that of an empty loop, per iteration (CPython 3.11, x86-64, gcc -O2, recorder libraries).

from cpython.object cimport Py_TPFLAGS_HEAPTYPE, PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

# Public C API that Cython does not declare.
cdef extern from "Python.h":
    """
    #define has_int_slot(value) (PyType_GetSlot(Py_TYPE(value), Py_nb_int) != NULL)
    #define has_float_slot(value) (PyType_GetSlot(Py_TYPE(value), Py_nb_float) != NULL)
    """
    ctypedef object (*Vectorcall "vectorcallfunc")(object, PyObject**, size_t, PyObject*)
    ctypedef object (*AttributeGetter "getattrofunc")(object, object)
    ctypedef void (*Destructor "destructor")(PyObject*) noexcept

    ctypedef struct PyType_Slot:
        int slot
        void* pfunc

    ctypedef struct PyType_Spec:
        const char* name
        int basicsize
        int itemsize
        unsigned int flags
        PyType_Slot* slots

    enum:
        Py_TPFLAGS_HAVE_VECTORCALL
        Py_TPFLAGS_IMMUTABLETYPE
        Py_tp_dealloc

    object PyType_FromSpecWithBases(PyType_Spec* spec, object bases)
    Py_ssize_t PyVectorcall_NARGS(size_t nargsf)
    void PyObject_GC_Track(void* value)
    void PyObject_GC_UnTrack(void* value)
    void* get_type "(void*)Py_TYPE" (void* value)
    bint has_int_slot(object value)
    bint has_float_slot(object value)
    int raise_if_error_set "!!PyErr_Occurred" () except 1
    # Converts an owned reference to an object without incrementing its reference count.
    object steal_reference "(PyObject*)" (PyObject* value)


# Whether the interpreter has no other thread state. Releasing the GIL then benefits no other thread, so functions that
# cannot block skip it. This must never guard a call that can block: a driver thread can need the GIL at any time.
# Gain: `cuGraphNodeGetType(node)`, 770 to 364.
cdef extern from "Python.h":
    """
    #ifdef Py_GIL_DISABLED
    #define is_only_thread() 0
    #else
    static inline int is_only_thread(void) {
        PyThreadState *state = PyThreadState_Get();
        return state->prev == NULL && state->next == NULL;
    }
    #endif
    """
    bint is_only_thread()


# Reads the data pointer of a ctypes instance, which follows the object header, instead of acquiring its buffer. The
# caller must first verify this layout against `ctypes.addressof`.
# Gain: `cuLaunchKernel` with four `ctypes.c_int` instances, 2647 to 1795.
cdef extern from "Python.h":
    """
    #define get_ctypes_data(instance) (*(char **)((PyObject *)(instance) + 1))
    """
    char* get_ctypes_data(PyObject* instance)


# Type slots.
cdef extern from "Python.h":
    ctypedef struct TypeData "PyGetSetDef":
        void* closure

    ctypedef struct TypeObject "PyTypeObject":
        unsigned long tp_flags
        TypeObject* tp_base
        TypeData* tp_getset
        Destructor tp_dealloc
        Vectorcall tp_vectorcall
        AttributeGetter tp_getattro
        object (*tp_new)(TypeObject*, object, PyObject*)


cdef inline void set_type_data(void* cls, TypeData* sentinel, void* data) noexcept:
    """Store `data` in the zeroed `sentinel`, and install that as the empty `tp_getset` list of `cls`."""
    sentinel.closure = data
    (<TypeObject*>cls).tp_getset = sentinel


cdef inline void* get_type_data(void* cls) noexcept:
    """Return the pointer from `set_type_data`, which replaces the lookup of a class attribute.

    Gain: `CUstream(5)`, 591 to 302.
    """
    return (<TypeObject*>cls).tp_getset.closure


cdef inline void set_vectorcall(void* cls, Vectorcall constructor) noexcept:
    """Make calls of `cls` invoke `constructor`, without an argument tuple, `__new__` or `__init__`.

    Gain: `CUstream(5)`, 1000 to 302.
    """
    (<TypeObject*>cls).tp_vectorcall = constructor


cdef inline void enable_metaclass_vectorcall(void* metaclass) noexcept:
    """Make `set_vectorcall` take effect for the classes of `metaclass`, although it defines `__call__`.

    Gain: `CUresult(1)`, 1387 to 319.
    """
    (<TypeObject*>metaclass).tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL


cdef inline void make_type_immutable(void* cls) noexcept:
    """Make `cls` immutable after its attributes are set. The interpreter specializes calls of immutable classes only.

    Gain: `CUstream(5)`, 380 to 302.
    """
    (<TypeObject*>cls).tp_flags |= Py_TPFLAGS_IMMUTABLETYPE


cdef inline void set_attribute_getter(void* cls, AttributeGetter getter) noexcept:
    """Replace the generic attribute lookup of the instances of `cls` with `getter`.

    Gain: reading `CUmemAccessDesc.location`, 406 to 302.
    """
    (<TypeObject*>cls).tp_getattro = getter


cdef inline Destructor get_deallocator(void* cls) noexcept:
    """Return `tp_dealloc`, which distinguishes a class of the bindings from a user's subclass and from other classes.

    Gain over `PyType_GetSlot`: assigning an integer member, 388 to 356.
    """
    return (<TypeObject*>cls).tp_dealloc


cdef inline object allocate_instance(void* cls):
    """Return a new instance of `cls` without calling `__init__`."""
    return (<TypeObject*>cls).tp_new(<TypeObject*>cls, (), NULL)


cdef inline void deallocate_instance(PyObject* instance) noexcept:
    """Deallocate an instance of a heap type through its nearest static base, and release its reference to the type."""
    cdef TypeObject* cls = <TypeObject*>get_type(instance)
    cdef TypeObject* base = cls
    while base.tp_flags & Py_TPFLAGS_HEAPTYPE:
        base = base.tp_base
    base.tp_dealloc(instance)
    Py_XDECREF(<PyObject*>cls)


# Object reuse depends on the GIL and on exact reference counts. It is enabled only for the Python versions that
# ci/variants.toml lists, and not in debug builds, which track each deallocation. Under AddressSanitizer it stays
# enabled, and an object is poisoned while it is on a free list.
# Gain of the free lists: `CUstream(5)`, 499 to 302; `CUDA_MEMCPY2D()`, 791 to 297.
# Gain of reusing result tuples: `cuDeviceGetCount()`, 520 to 332.
# Gain of overwriting an unshared array member in place: assigning one element to `CUlaunchConfig.attrs`, 3576 to 547.
cdef extern from *:
    """
    #define LAST_TESTED_MINOR_VERSION 14
    #if PY_MINOR_VERSION > LAST_TESTED_MINOR_VERSION || defined(Py_GIL_DISABLED) || defined(Py_DEBUG)
    #define OBJECT_REUSE_ENABLED 0
    #else
    #define OBJECT_REUSE_ENABLED 1
    #endif

    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(address, size)
    #define ASAN_UNPOISON_MEMORY_REGION(address, size)
    #endif

    static inline void resurrect_object(PyObject *instance) {
        Py_SET_REFCNT(instance, 1);
        ASAN_POISON_MEMORY_REGION(instance, Py_TYPE(instance)->tp_basicsize);
    }

    static inline void unpoison_object(PyObject *instance) {
        ASAN_UNPOISON_MEMORY_REGION(instance, sizeof(PyObject));
        ASAN_UNPOISON_MEMORY_REGION(instance, Py_TYPE(instance)->tp_basicsize);
    }

    #if PY_VERSION_HEX >= 0x030E0000
    #define reset_tuple_hash(tuple) (((PyTupleObject *)(tuple))->ob_hash = -1)
    #else
    #define reset_tuple_hash(tuple)
    #endif
    #define get_tuple_items(tuple) (((PyTupleObject *)(tuple))->ob_item)
    CYTHON_UNUSED static PyObject *cached_result_tuples[5];
    """
    const bint OBJECT_REUSE_ENABLED
    Py_ssize_t get_reference_count "Py_REFCNT" (PyObject* value)
    # Sets the reference count of an object from 0 to 1 in its deallocator. Call `unpoison_object` before using it.
    void resurrect_object(PyObject* instance)
    void unpoison_object(PyObject* instance)
    void reset_tuple_hash(PyObject* tuple)
    PyObject** get_tuple_items(PyObject* tuple)
    PyObject* new_tuple "PyTuple_New" (Py_ssize_t length) except NULL
    # The last result tuple of each length, per extension module.
    PyObject* cached_result_tuples[5]


cdef inline PyObject* get_reusable_tuple(Py_ssize_t length) except NULL:
    """Return the cached tuple of `length` if only the cache references it, as `zip` does. Otherwise cache a new one."""
    cdef PyObject* cached = cached_result_tuples[length]
    cdef PyObject* replacement
    if cached != NULL and get_reference_count(cached) == 1:
        reset_tuple_hash(cached)
        return cached
    replacement = new_tuple(length)
    PyObject_GC_UnTrack(replacement)
    # The allocation can run the garbage collector, and a finalizer can replace the cached tuple.
    cached = cached_result_tuples[length]
    cached_result_tuples[length] = replacement
    Py_XDECREF(cached)
    return replacement


cdef inline void set_tuple_item(PyObject* result, Py_ssize_t index, object value) noexcept:
    cdef PyObject* previous = get_tuple_items(result)[index]
    if previous != <PyObject*>value:
        Py_INCREF(value)
        get_tuple_items(result)[index] = <PyObject*>value
        Py_XDECREF(previous)


# The cache retains the items of a result until the next call, so they must not reference other objects. Numbers, enum
# members and handles qualify.
cdef inline object make_result_2(object first, object second):
    if not OBJECT_REUSE_ENABLED:
        return first, second
    cdef PyObject* result = get_reusable_tuple(2)
    set_tuple_item(result, 0, first)
    set_tuple_item(result, 1, second)
    return <object>result


cdef inline object make_result_3(object first, object second, object third):
    if not OBJECT_REUSE_ENABLED:
        return first, second, third
    cdef PyObject* result = get_reusable_tuple(3)
    set_tuple_item(result, 0, first)
    set_tuple_item(result, 1, second)
    set_tuple_item(result, 2, third)
    return <object>result


cdef inline object make_result_4(object first, object second, object third, object fourth):
    if not OBJECT_REUSE_ENABLED:
        return first, second, third, fourth
    cdef PyObject* result = get_reusable_tuple(4)
    set_tuple_item(result, 0, first)
    set_tuple_item(result, 1, second)
    set_tuple_item(result, 2, third)
    set_tuple_item(result, 3, fourth)
    return <object>result

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Every use of CPython's internals in cuda.core. Times are per call: the minimum over 25 loops on CPython 3.11 at -O2.

from cpython.number cimport PyNumber_Index
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from libc.stdint cimport int64_t

ctypedef object (*Vectorcall)(object, PyObject**, size_t, PyObject*)
ctypedef object (*Fastcall)(PyObject*, PyObject**, Py_ssize_t, PyObject*)

cdef extern from "fast_long.h":
    # Reads the digits of an int. 2.6 ns, against 4.4 ns for PyLong_AsLongLongAndOverflow.
    bint read_small_int(object value, int64_t* result) noexcept
    bint read_borrowed_small_int "read_small_int"(PyObject* value, int64_t* result) noexcept

cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030D0000
    #define Py_IsFinalizing _Py_IsFinalizing
    #endif
    """
    ctypedef struct PyMethodDef:
        void* ml_meth
        int ml_flags

    ctypedef struct PyCFunctionObject:
        PyMethodDef* m_ml

    ctypedef struct PyBufferProcs:
        int (*bf_getbuffer)(object, Py_buffer*, int) except -1

    ctypedef void* PyCFunction
    ctypedef void* vectorcallfunc

    ctypedef struct TypeSlots "PyTypeObject":
        vectorcallfunc tp_vectorcall
        PyBufferProcs* tp_as_buffer

    int METH_FASTCALL, METH_KEYWORDS
    object PyCFunction_NewEx(PyMethodDef* definition, PyObject* self, object module)
    object PyImport_ImportModule(const char* name)
    PyObject* PyThreadState_GetDict()
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)
    # Private before Python 3.13. A finalizer has no other way to detect interpreter shutdown without running Python.
    bint Py_IsFinalizing() noexcept nogil
    # Used only to estimate how much memory a wait would free. No result depends on its exact value.
    Py_ssize_t get_reference_count "Py_REFCNT"(PyObject* instance)


cdef inline object convert_to_index(object number):
    """Like operator.index(), but also accept a float without a fractional part, such as 1e6, as NVIDIA's core does."""
    if type(number) is int:
        return number
    return int(number) if isinstance(number, float) and number.is_integer() else PyNumber_Index(number)


cdef inline dict get_thread_dict():
    """Return the calling thread's state dictionary. A lookup takes 13 ns, against 30 ns in a threading.local."""
    return <dict>PyThreadState_GetDict()


cdef inline dict get_environment_dict():
    """Return the dictionary of bytes that os.environ updates. A miss takes 11 ns, against 1,000 ns in os.environ."""
    return PyImport_ImportModule("posix").environ


cdef inline object create_instance(object cls):
    """Create an uninitialized instance of `cls` through its tp_new slot. 16 ns, against 64 ns for __new__."""
    arguments = ()
    return (<PyTypeObject*>cls).tp_new(cls, <PyObject*>arguments, NULL)


cdef inline bint is_descriptor(object value) noexcept:
    return Py_TYPE(value).tp_descr_get != NULL


cdef inline object read_descriptor(object descriptor, object instance):
    """Call the __get__ slot of a cached descriptor. 8 ns, against 15 ns for an attribute lookup by name."""
    return Py_TYPE(descriptor).tp_descr_get(descriptor, instance, type(instance))


cdef inline void set_type_vectorcall(object cls, Vectorcall function) noexcept:
    """Make `cls(...)` call `function`. 13 ns, against 99 ns for a Python class with __new__."""
    (<TypeSlots*>cls).tp_vectorcall = <vectorcallfunc>function


cdef inline void set_type_buffer_procs(object cls, PyBufferProcs* procs) noexcept:
    """Not for speed: with a __getbuffer__ method, the stub generator would declare `cls` abstract."""
    (<TypeSlots*>cls).tp_as_buffer = procs


cdef inline object create_fastcall_function(object template, Fastcall function, PyMethodDef* definition):
    """Return a builtin that has the name and docstring of `template` and calls `function` with METH_FASTCALL.

    `definition` must have static storage. A call with six arguments takes 37 ns, against 64 ns for a def with *args.
    """
    definition[0] = (<PyCFunctionObject*>template).m_ml[0]
    definition.ml_meth, definition.ml_flags = <PyCFunction>function, METH_FASTCALL | METH_KEYWORDS
    return PyCFunction_NewEx(definition, NULL, template.__module__)

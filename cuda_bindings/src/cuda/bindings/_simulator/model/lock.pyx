# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The global lock of the simulated driver, and the wrapper through which C callers enter its Python code.

Garbage collection is suspended while the lock is held. Otherwise a finalizer could re-enter the driver, or synchronize
with a kernel on the thread that runs kernels. This module is Cython because the collector and signal handlers run
between bytecode instructions, and compiled code executes none.
"""

import _thread
import gc
import sys

from cpython.exc cimport PyErr_Fetch, PyErr_Occurred, PyErr_Restore, PyErr_SetObject
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_Destructor, PyCapsule_GetPointer, PyCapsule_New
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_get_thread_ident,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.ref cimport Py_DECREF, Py_INCREF


cdef extern from "Python.h":
    int Py_AddPendingCall(int (*function)(void*) noexcept, void* argument)
    bint PyGC_Disable()
    bint PyGC_Enable()

cdef extern from "<unistd.h>":
    int getpid()

cdef enum:
    NOT_INITIALIZED = 3
    DEINITIALIZED = 4
    LAUNCH_FAILED = 719
    MAX_GC_THRESHOLD = 0x7FFFFFFF


cdef class Lock:
    """A reentrant lock that suspends garbage collection while it is held."""

    cdef PyThread_type_lock mutex
    cdef unsigned long owner_thread_id
    cdef int depth, owner_process_id
    cdef tuple saved_thresholds
    cdef object get_threshold, set_threshold, is_finalizing

    def __cinit__(self):
        self.mutex = PyThread_allocate_lock()
        if self.mutex == NULL:
            raise MemoryError
        # Retain these functions: module globals are cleared before the last finalizers call the driver.
        self.get_threshold, self.set_threshold = gc.get_threshold, gc.set_threshold
        self.is_finalizing = sys.is_finalizing

    cdef acquire(self, int depth):
        if self.owner_thread_id != <unsigned long>PyThread_get_thread_ident():
            if not PyThread_acquire_lock(self.mutex, NOWAIT_LOCK):
                with nogil:
                    PyThread_acquire_lock(self.mutex, WAIT_LOCK)
            self.owner_thread_id = PyThread_get_thread_ident()
            # Python 3.11 can start a collection on any allocation, and the next two calls allocate.
            was_enabled = PyGC_Disable()
            self.saved_thresholds = self.get_threshold()
            self.set_threshold(MAX_GC_THRESHOLD, MAX_GC_THRESHOLD, MAX_GC_THRESHOLD)
            if was_enabled:
                PyGC_Enable()
        self.depth += depth

    cdef release(self, int depth):
        self.depth -= depth
        if not self.depth:
            self.set_threshold(*self.saved_thresholds)
            self.owner_thread_id = 0
            PyThread_release_lock(self.mutex)

    def call_locked(self, function, *arguments):
        self.acquire(1)
        try:
            return function(*arguments)
        finally:
            self.release(1)

    def call_unlocked(self, function, *arguments):
        """Call `function` with the lock released. It must be compiled code that allocates no GC-tracked object."""
        cdef int depth = self.depth
        self.release(depth)
        try:
            return function(*arguments)
        finally:
            self.acquire(depth)

    def record_owner_process(self):
        """Record the process ID. Driver calls in a forked child then fail, as they do with the real driver."""
        self.owner_process_id = getpid()

    def before_fork(self):
        self.acquire(1)

    def after_fork(self):
        self.release(1)


cdef class ConditionVariable:
    """A condition variable for threads that hold `lock`."""

    cdef Lock lock
    cdef list waiters

    def __cinit__(self, Lock lock):
        self.lock, self.waiters = lock, []

    def wait(self):
        waiter = _thread.allocate_lock()
        waiter.acquire()
        self.waiters.append(waiter)
        self.lock.call_unlocked(waiter.acquire)

    def notify_all(self):
        while self.waiters:
            self.waiters.pop().release()


cdef int raise_pending_exception(void* error) noexcept:
    PyErr_SetObject(type(<object>error), <object>error)
    Py_DECREF(<object>error)
    return -1


cdef void restore_exception(PyObject* capsule) noexcept:
    cdef PyObject** exception = <PyObject**>PyCapsule_GetPointer(<object>capsule, NULL)
    PyErr_Restore(exception[0], exception[1], exception[2])


cdef class StatusWithException:
    """The status of a call that a C++ destructor made while a Python exception was propagating.

    A ctypes callback cannot return with an exception set. ctypes releases the result last, which restores `exception`.
    """

    cdef object capsule
    cdef PyObject* exception[3]
    cdef int status

    def __index__(self):
        return self.status


cdef class EntryPoint:
    """Calls `function` with the tuple of a C caller's arguments, and preserves any exception that is propagating."""

    cdef object function

    def __init__(self, function):
        self.function = function

    def __call__(self, *arguments):
        if PyErr_Occurred() == NULL:
            return self.call_function(arguments)
        cdef PyObject* exception[3]
        PyErr_Fetch(&exception[0], &exception[1], &exception[2])
        cdef StatusWithException result = StatusWithException()
        result.exception, result.status = exception, self.call_function(arguments)
        result.capsule = PyCapsule_New(result.exception, NULL, <PyCapsule_Destructor>restore_exception)
        return result

    cdef call_function(self, tuple arguments):
        return self.function(arguments)


cdef class LockedEntryPoint(EntryPoint):
    """Calls `function` with `lock` held, for a C caller that can receive a status but not an exception."""

    cdef Lock lock

    def __init__(self, Lock lock, function):
        self.lock, self.function = lock, function

    cdef call_function(self, tuple arguments):
        if self.lock.is_finalizing():
            return DEINITIALIZED
        if self.lock.owner_process_id and self.lock.owner_process_id != getpid():
            return NOT_INITIALIZED
        self.lock.acquire(1)
        try:
            return self.function(arguments)
        except BaseException as error:
            # A signal handler raised `error`, for example KeyboardInterrupt. Re-raise it after the C caller returns.
            Py_INCREF(error)
            Py_AddPendingCall(raise_pending_exception, <void*>error)
            return LAUNCH_FAILED
        finally:
            self.lock.release(1)


def leak_reference(value):
    """Keep `value` alive until the process exits, including during interpreter finalization."""
    Py_INCREF(value)

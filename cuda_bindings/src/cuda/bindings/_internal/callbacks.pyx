# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of callbacks to C function pointers. A Python callable is wrapped in a ctypes closure.

CUDA callbacks take only integers and pointers, so each argument and the result is one 64-bit word. If the function has
a user-data parameter, all callbacks of one type share a trampoline, which finds the callable by a token passed as the
user data. Trampolines are never freed, because a driver thread may still be executing one.
"""

import sys

from cpython.method cimport PyMethod_Check
from libc.stdint cimport uint64_t
from libc.stdlib cimport free

from cuda.bindings._internal.ctype cimport CType
from cuda.bindings._internal.memory cimport (
    begin_persistent_scratch,
    end_scratch,
    is_persistent,
    retain_object,
    to_address,
)
from cuda.bindings._internal.scalars cimport to_scalar

cdef extern from "cuda/bindings/_internal/pending_release.h":
    ctypedef struct PendingRelease:
        PendingRelease* next
        size_t token

    PendingRelease* new_pending_release(size_t token, int (*process)(void*) noexcept)
    void push_pending_release(void* pending_release) noexcept nogil
    PendingRelease* pop_pending_releases()

cdef dict registered_callbacks = {}
cdef dict trampolines = {}
# Closures assigned to struct members are never freed: a graph copies the function pointer out of the struct.
cdef dict closures_in_records = {}


cdef class CallbackType(ScalarType):
    def __init__(self, str module, str name, list parameters, user_data_index, bint has_result):
        ScalarType.__init__(self, module, name, 8, False, True, name)
        self.parameters, self.user_data_index, self.has_result = parameters, user_data_index, has_result

    cdef int write(self, void* address, object value, Scratch* scratch, const char* argument_label) except -1:
        (<void**>address)[0] = to_callback(self, value, scratch, argument_label)
        return 0

    def call_converted(self, function, *words):
        cdef uint64_t word
        arguments = []
        for ctype, word in zip(self.parameters, words):
            arguments.append((<CType>ctype).read(&word))
        return function(*arguments)

    def dispatch(self, *words):
        index = self.user_data_index
        function, data, runs_once, is_native, _ = registered_callbacks[words[index]]
        if runs_once:
            del registered_callbacks[words[index]]
        if is_native:
            return function(*words[:index], data, *words[index + 1:])
        return self.call_converted(
            lambda *arguments: function(*arguments[:index], data, *arguments[index + 1:]), *words
        )


cdef object create_prototype(CallbackType ctype, str convention):
    import ctypes

    return getattr(ctypes, convention)(ctypes.c_uint64, *[ctypes.c_uint64] * len(ctype.parameters))


cdef object create_closure(CallbackType ctype, object function):
    def invoke_callback(*words):
        result = function(*words)
        return int(result or 0) if ctype.has_result else 0

    return create_prototype(ctype, "CFUNCTYPE")(invoke_callback)


cdef bint is_c_function(object value) except -1:
    return "ctypes" in sys.modules and isinstance(value, sys.modules["ctypes"]._CFuncPtr)


cdef size_t get_function_address(object function) except? 0:
    import ctypes

    return (<size_t*><size_t>ctypes.addressof(function))[0]


cdef void* to_callback(CallbackType ctype, object value, Scratch* scratch, const char* argument_label) except? NULL:
    """Return a function pointer for a callback that has no user-data parameter."""
    if not callable(value):
        return <void*>to_scalar(value, ctype, argument_label)
    # Each attribute access creates a new bound method, so methods are keyed by instance and function.
    key = (ctype, id(value.__self__), id(value.__func__)) if PyMethod_Check(value) else (ctype, id(value))
    c_function = closures_in_records.get(key)
    if c_function is None:
        if is_c_function(value):
            c_function = value
        else:
            c_function = create_closure(ctype, lambda *words: ctype.call_converted(value, *words))
    if is_persistent(scratch):
        closures_in_records[key] = c_function
    retain_object(scratch, c_function)
    return <void*>get_function_address(c_function)


cdef void* to_function_pointer(
    CallbackType ctype, object value, bint with_gil, const char* argument_label
) except? NULL:
    """Return the address of a C function, or NEEDS_TRAMPOLINE if `value` needs `register_callback`."""
    if callable(value):
        return NEEDS_TRAMPOLINE
    cdef void* address = <void*>to_scalar(value, ctype, argument_label)
    return NEEDS_TRAMPOLINE if with_gil and address != NULL else address


cdef void* register_callback(
    CallbackType ctype, object function, object data, bint runs_once, size_t* token
) except NULL:
    """Register `function` and return the trampoline. The caller must pass `token[0]` as the user data."""
    cdef Scratch scratch
    retained_objects = [function]
    is_native = not callable(function) or is_c_function(function)
    if is_native:
        address = get_function_address(function) if callable(function) else int(function)
        function = create_prototype(ctype, "PYFUNCTYPE")(address)
        begin_persistent_scratch(&scratch)
        try:
            retained_objects.append(data)
            data = <size_t>to_address(data, 0, False, &scratch, b"the user data of a C callback")
        finally:
            end_scratch(&scratch)
    trampoline = trampolines.get(ctype) or trampolines.setdefault(ctype, create_closure(ctype, ctype.dispatch))
    entry = function, data, runs_once, is_native, retained_objects
    token[0] = id(entry)
    registered_callbacks[id(entry)] = entry
    return <void*>get_function_address(trampoline)


cdef int unregister_callback(size_t token) except -1:
    registered_callbacks.pop(token, None)
    return 0


cdef size_t get_capture_graph(size_t stream) except? 0:
    """Return the graph that `stream` is capturing into, or 0 if it is not capturing."""
    from cuda.bindings import driver

    _, state, _, graph = driver.cuStreamGetCaptureInfo(stream)[:4]
    return int(graph) if state else 0


cdef int unregister_on_graph_destruction(size_t graph, size_t token) except -1:
    """Unregister `token` when `graph`, its clones and its executable graphs are destroyed.

    Each of them holds a reference to a CUDA user object, whose destructor queues the token.
    """
    from cuda.bindings import driver

    cdef PendingRelease* pending_release = new_pending_release(token, process_pending_releases)
    if pending_release == NULL:
        raise MemoryError
    flags = driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
    status, user_object = driver.cuUserObjectCreate(<size_t>pending_release, <size_t>push_pending_release, 1, flags)
    if status:
        free(pending_release)
    else:
        driver.cuGraphRetainUserObject(graph, user_object, 1, driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
    return 0


cdef int process_pending_releases(void* _) noexcept:
    cdef PendingRelease* pending_release = pop_pending_releases()
    cdef PendingRelease* next_release
    while pending_release != NULL:
        next_release, token = pending_release.next, pending_release.token
        free(pending_release)
        unregister_callback(token)
        pending_release = next_release
    return 0

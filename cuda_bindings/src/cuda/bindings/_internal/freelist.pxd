# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Free lists of deallocated objects, which are reused instead of being freed and allocated again.

from cpython.object cimport PyObject

from cuda.bindings._internal.cpython cimport OBJECT_REUSE_ENABLED, resurrect_object, unpoison_object

cdef enum:
    FREE_LIST_CAPACITY = 16

# Unreferenced instances of one class. The list owns one reference to each of them, and the GIL protects it.
cdef struct FreeList:
    int count
    PyObject* objects[FREE_LIST_CAPACITY]


cdef inline bint push_free_object(FreeList* free_list, PyObject* instance) noexcept:
    """Add `instance`, whose reference count is 0, to `free_list`. Return False if the caller must deallocate it."""
    if not OBJECT_REUSE_ENABLED or free_list.count == FREE_LIST_CAPACITY:
        return False
    resurrect_object(instance)
    free_list.objects[free_list.count] = instance
    free_list.count += 1
    return True


cdef inline PyObject* pop_free_object(FreeList* free_list) noexcept:
    """Remove an object from `free_list`, which must not be empty, and return a new reference to it."""
    free_list.count -= 1
    unpoison_object(free_list.objects[free_list.count])
    return free_list.objects[free_list.count]

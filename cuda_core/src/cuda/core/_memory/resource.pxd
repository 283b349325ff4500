# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef enum FreePolicy:
    CALL_DEALLOCATE  # a user-defined resource
    FREE_IN_STREAM
    FREE_GRAPH_MEMORY
    FREE_SYNCHRONOUSLY

cdef class MemoryResource:
    cdef FreePolicy free_policy
    cdef object __weakref__

cdef class DeviceAccessibleResource(MemoryResource):
    cdef int location

cdef int register_free_policy(object resource_class, FreePolicy policy) except -1

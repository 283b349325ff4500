# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

cdef struct HeapEntry:
    uint64_t sequence
    PyObject* item

cdef class SequenceHeap:
    cdef HeapEntry* entries
    cdef size_t count
    cdef size_t capacity

cdef int push_entry(SequenceHeap heap, uint64_t sequence, object item) except -1
cdef object pop_entry(SequenceHeap heap)


cdef inline uint64_t get_first_sequence(SequenceHeap heap) noexcept:
    """Returns 0 if `heap` is empty."""
    return heap.entries[0].sequence if heap.count else 0

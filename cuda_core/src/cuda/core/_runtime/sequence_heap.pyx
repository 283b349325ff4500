# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A binary min-heap of objects by sequence number.

Its functions create no Python object, so they never start the garbage collector. The caller provides the lock.
"""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF


cdef class SequenceHeap:
    def __dealloc__(self):
        cdef size_t index
        for index in range(self.count):
            Py_XDECREF(self.entries[index].item)
        PyMem_Free(self.entries)


cdef int push_entry(SequenceHeap heap, uint64_t sequence, object item) except -1:
    cdef size_t index = heap.count
    cdef void* entries
    if index == heap.capacity:
        entries = PyMem_Realloc(heap.entries, (2 * index + 8) * sizeof(HeapEntry))
        if entries == NULL:
            raise MemoryError
        heap.entries, heap.capacity = <HeapEntry*>entries, 2 * index + 8
    while index and heap.entries[(index - 1) // 2].sequence > sequence:
        heap.entries[index] = heap.entries[(index - 1) // 2]
        index = (index - 1) // 2
    Py_INCREF(item)
    heap.entries[index] = HeapEntry(sequence, <PyObject*>item)
    heap.count += 1
    return 0


cdef object pop_entry(SequenceHeap heap):
    """Remove and return the item with the lowest sequence number. `heap` must not be empty."""
    cdef size_t index = 0, child = 1
    item = <object>heap.entries[0].item
    Py_DECREF(item)
    heap.count -= 1
    cdef HeapEntry last = heap.entries[heap.count]
    while child < heap.count:
        child += child + 1 < heap.count and heap.entries[child + 1].sequence < heap.entries[child].sequence
        if last.sequence <= heap.entries[child].sequence:
            break
        heap.entries[index] = heap.entries[child]
        index, child = child, 2 * child + 1
    heap.entries[index] = last
    return item

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from cuda.bindings._internal.numbers cimport read_small_int

cdef enum:
    ARENA_ARGUMENTS = 512  # A kernel argument uses 16 bytes.
    ARENA_BYTES = 16 * ARENA_ARGUMENTS
    INLINE_BUFFER_COUNT = 2

cdef extern from *:
    """
    typedef struct { _Alignas(16) char bytes[16]; } Aligned16;
    """
    ctypedef struct Aligned16:
        pass

# Temporary memory and references for the C arguments of one call. It is allocated on the stack, and is valid from
# `begin_scratch` to `end_scratch`.
cdef struct Scratch:
    size_t free_bytes
    int free_buffer_slots
    PyObject* retained_objects
    Py_buffer buffers[INLINE_BUFFER_COUNT]
    Aligned16 arena[ARENA_ARGUMENTS]

cdef class HeapBlock:
    cdef char* bytes

cdef HeapBlock new_heap_block(size_t size)
cdef void* allocate_zeroed_array(Scratch* scratch, size_t count, size_t size) except? NULL
cdef void* allocate_heap_block(Scratch* scratch, size_t size) except NULL
cdef int retain_object(Scratch* scratch, object value) except -1
cdef Py_buffer* acquire_buffer(object value, int flags, Scratch* scratch) except NULL
cdef void release_scratch(Scratch* scratch) noexcept
cdef void* to_address_slow(
    object value, size_t size, bint written, Scratch* scratch, const char* argument_label
) except? NULL
cdef void* to_output_buffer(object value, size_t size, Scratch* scratch, const char* argument_label) except? NULL
cdef void* to_writable_buffer(object value, size_t size, Scratch* scratch, const char* argument_label) except? NULL
cdef void* to_text(object value, Scratch* scratch, const char* argument_label) except NULL
cdef void* allocate_text_buffer(size_t size, Scratch* scratch, const char* argument_label) except NULL
cdef void* allocate_padded_text(size_t size, Scratch* scratch, const char* argument_label) except NULL


cdef inline void begin_scratch(Scratch* scratch) noexcept:
    scratch.free_bytes = ARENA_BYTES
    scratch.free_buffer_slots = INLINE_BUFFER_COUNT
    scratch.retained_objects = NULL


cdef inline void begin_persistent_scratch(Scratch* scratch) noexcept:
    """Initialize `scratch` for pointers that outlive the call: every allocation is added to `retained_objects`."""
    scratch.free_bytes = 0
    scratch.free_buffer_slots = -1
    scratch.retained_objects = NULL


cdef inline bint is_persistent(Scratch* scratch) noexcept:
    return scratch.free_buffer_slots < 0


cdef inline void end_scratch(Scratch* scratch) noexcept:
    if scratch.retained_objects != NULL or scratch.free_buffer_slots != INLINE_BUFFER_COUNT:
        release_scratch(scratch)


cdef inline void* allocate_scratch(Scratch* scratch, size_t size) except NULL:
    """Return `size` uninitialized bytes, aligned to 16. `size` must be positive."""
    if size > scratch.free_bytes:
        return allocate_heap_block(scratch, size)
    scratch.free_bytes = (scratch.free_bytes - size) & ~<size_t>15
    return <char*>scratch.arena + scratch.free_bytes


cdef inline size_t get_pitched_size(size_t width, size_t rows, size_t pitch) noexcept:
    """Return the byte count from the start of the first row to the end of the last, or SIZE_MAX on overflow."""
    if rows == 0 or width == 0:
        return 0
    if pitch and rows - 1 > (<size_t>-1 - width) // pitch:
        return <size_t>-1
    return (rows - 1) * pitch + width


cdef inline void* to_address(
    object value, size_t size, bint written, Scratch* scratch, const char* argument_label
) except? NULL:
    cdef int64_t address = 0
    if read_small_int(value, &address) and address >= 0:
        return <void*>address
    return to_address_slow(value, size, written, scratch, argument_label)

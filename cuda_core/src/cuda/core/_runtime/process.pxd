# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport Py_IsFinalizing

cdef extern from *:
    """
    #ifdef Py_GIL_DISABLED
    #define increment_counter(counter) __atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL)
    static inline void advance_counter(uint64_t* counter, uint64_t value) {
        uint64_t current = __atomic_load_n(counter, __ATOMIC_ACQUIRE);
        while (current < value
               && !__atomic_compare_exchange_n(counter, &current, value, 1, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {}
    }
    #else
    #define increment_counter(counter) (++*(counter))
    static inline void advance_counter(uint64_t* counter, uint64_t value) {
        if (*counter < value) *counter = value;
    }
    #endif
    """
    # These two are atomic among threads that are attached to the interpreter. advance_counter() stores the maximum.
    uint64_t increment_counter(uint64_t* counter) noexcept
    void advance_counter(uint64_t* counter, uint64_t value) noexcept

cdef struct Process:
    int generation  # the number of forks since cuda.core was imported
    int device_count  # 0 until the driver is initialized in this process
    uint64_t sequence_number  # the last one assigned, in any stream
    bint has_host_callbacks  # whether any thread has called enter_host_callback()

cdef Process process

cdef class Resource:
    cdef int generation

cdef int initialize_driver() except -1
cdef int raise_driver_error(cy.CUresult status, object operation) except -1
cdef int raise_inherited_error() except -1
cdef int raise_closed_error(object wrapper) except -1
cdef int warn_on_error(cy.CUresult status, str operation) except -1
cdef int get_device_attribute(cy.CUdevice_attribute attribute, int device_id) except? -1
cdef void enter_host_callback() noexcept nogil
cdef void exit_host_callback() noexcept nogil
cdef int get_host_callback_depth() noexcept


cdef inline int ensure_driver_initialized() except -1:
    if not process.device_count:
        initialize_driver()
    return 0


cdef inline int check_status(cy.CUresult status, object operation) except -1:
    if status != cy.CUDA_SUCCESS:
        raise_driver_error(status, operation)
    return 0


cdef inline int require_same_process(Resource resource) except -1:
    if resource.generation != process.generation:
        raise_inherited_error()
    return 0


cdef inline bint can_release(Resource resource) noexcept:
    """False in a forked child and during interpreter shutdown, where nothing is released."""
    return resource.generation == process.generation and not Py_IsFinalizing()


cdef inline bint is_in_host_callback() noexcept:
    return process.has_host_callbacks and get_host_callback_depth() != 0


cdef inline cy.CUstreamCaptureMode enter_relaxed_capture_mode() except * nogil:
    """Until restore_capture_mode(), calls that a capture prohibits do not invalidate one from this thread."""
    cdef cy.CUstreamCaptureMode mode = cy.CU_STREAM_CAPTURE_MODE_RELAXED
    cy.cuThreadExchangeStreamCaptureMode(&mode)
    return mode


cdef inline int restore_capture_mode(cy.CUstreamCaptureMode mode) except -1 nogil:
    cy.cuThreadExchangeStreamCaptureMode(&mode)
    return 0

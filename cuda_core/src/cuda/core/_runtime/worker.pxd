# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef extern from "<semaphore.h>":
    ctypedef struct sem_t:
        pass

# Returns whether work remains, in which case the worker calls it again after a delay.
ctypedef bint (*WorkerFunction)() except -1

cdef struct Worker:
    WorkerFunction function
    sem_t semaphore
    int is_started
    int is_signaled
    int is_running

cdef void initialize_worker(Worker* worker, WorkerFunction function) noexcept
cdef void wake_worker(Worker* worker) noexcept nogil
cdef void stop_worker(Worker* worker) noexcept
cdef bint is_worker_thread() noexcept

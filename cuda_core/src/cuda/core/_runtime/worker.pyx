# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A native background thread that can be woken from anywhere: a finalizer, or a driver thread without the GIL.

It starts at the first wake_worker(). Between calls of its function it has no Python thread state.
"""

from posix.signal cimport SIG_BLOCK, sigfillset, sigset_t
from posix.time cimport CLOCK_REALTIME, clock_gettime, timespec
from posix.unistd cimport usleep

from cuda.core._base.cpython cimport Py_IsFinalizing

cdef extern from "<semaphore.h>" nogil:
    int sem_init(sem_t* semaphore, int is_shared, unsigned int value)
    int sem_post(sem_t* semaphore)
    int sem_wait(sem_t* semaphore)
    int sem_timedwait(sem_t* semaphore, const timespec* deadline)

cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    int pthread_create(pthread_t* thread, void* attributes, void* (*function)(void*) noexcept nogil, void* argument)
    int pthread_detach(pthread_t thread)
    int pthread_sigmask(int how, const sigset_t* signals, sigset_t* previous)

cdef extern from * nogil:
    """
    static _Thread_local int is_on_worker;
    #define exchange_flag(flag, value) __atomic_exchange_n(flag, value, __ATOMIC_SEQ_CST)
    #define load_flag(flag) __atomic_load_n(flag, __ATOMIC_SEQ_CST)
    """
    int is_on_worker
    int exchange_flag(int* flag, int value)
    int load_flag(int* flag)

cdef enum:
    MIN_POLL_MICROSECONDS = 1000
    MAX_POLL_MICROSECONDS = 50_000
    STOP_TIMEOUT_MILLISECONDS = 2000

cdef int is_stopping = False


cdef void initialize_worker(Worker* worker, WorkerFunction function) noexcept:
    """Also call it in a forked child, which has none of its parent's threads."""
    worker.function, worker.is_started, worker.is_signaled, worker.is_running = function, False, False, False
    sem_init(&worker.semaphore, 0, 0)


cdef void wake_worker(Worker* worker) noexcept nogil:
    cdef pthread_t thread
    if load_flag(&worker.is_signaled) or exchange_flag(&worker.is_signaled, True):
        return
    if not exchange_flag(&worker.is_started, True):
        if pthread_create(&thread, NULL, run_worker, worker) != 0:
            # The next call retries. Until then, synchronizations and allocations process the queue.
            exchange_flag(&worker.is_started, False)
            exchange_flag(&worker.is_signaled, False)
            return
        pthread_detach(thread)
    sem_post(&worker.semaphore)


cdef void stop_worker(Worker* worker) noexcept:
    """Before interpreter shutdown: prevent further calls of every worker's function, and wait for a running one."""
    cdef int milliseconds = 0
    exchange_flag(&is_stopping, True)
    with nogil:
        while load_flag(&worker.is_running) and milliseconds < STOP_TIMEOUT_MILLISECONDS:
            usleep(1000)
            milliseconds += 1


cdef bint is_worker_thread() noexcept:
    return is_on_worker


cdef bint wait_for_signal(Worker* worker, long timeout_microseconds) noexcept nogil:
    cdef timespec deadline
    clock_gettime(CLOCK_REALTIME, &deadline)
    deadline.tv_nsec += 1000 * timeout_microseconds
    if deadline.tv_nsec >= 1_000_000_000:
        deadline.tv_sec += 1
        deadline.tv_nsec -= 1_000_000_000
    return sem_timedwait(&worker.semaphore, &deadline) == 0


cdef bint call_function(Worker* worker) noexcept with gil:
    return worker.function()


cdef void* run_worker(void* argument) noexcept nogil:
    global is_on_worker
    cdef Worker* worker = <Worker*>argument
    cdef long timeout_microseconds = MIN_POLL_MICROSECONDS
    cdef bint has_work = False, is_signaled
    cdef sigset_t signals
    is_on_worker = True
    sigfillset(&signals)
    pthread_sigmask(SIG_BLOCK, &signals, NULL)
    while True:
        is_signaled = wait_for_signal(worker, timeout_microseconds) if has_work else sem_wait(&worker.semaphore) == 0
        if is_signaled:
            # Coalesces the signals of a busy loop, which then takes neither a system call nor the GIL for each.
            usleep(MIN_POLL_MICROSECONDS)
            exchange_flag(&worker.is_signaled, False)
            timeout_microseconds = MIN_POLL_MICROSECONDS
        else:
            timeout_microseconds = min(2 * timeout_microseconds, <long>MAX_POLL_MICROSECONDS)
        exchange_flag(&worker.is_running, True)
        if load_flag(&is_stopping) or Py_IsFinalizing():
            exchange_flag(&worker.is_running, False)
            return NULL
        has_work = call_function(worker)
        exchange_flag(&worker.is_running, False)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Process-wide state: driver initialization, forks, host callbacks and the conversion of statuses to errors."""

import os

from cuda.core._base.errors import FORKED_PROCESS_MESSAGE, create_driver_error, warn_from_finalizer

DESTROYED_MESSAGE = "This object is invalid: another library has reset or destroyed its context. Create a new one."

cdef extern from *:
    """
    static _Thread_local int host_callback_depth;
    """
    int host_callback_depth

cdef bint was_initialized_in_parent = False


def _reset_after_fork() -> None:
    global was_initialized_in_parent
    was_initialized_in_parent |= process.device_count != 0
    process.generation += 1
    process.device_count = 0


os.register_at_fork(after_in_child=_reset_after_fork)


cdef class Resource:
    """An object that is valid only in the process that created it."""

    def __cinit__(self):
        self.generation = process.generation


cdef void enter_host_callback() noexcept nogil:
    """Until exit_host_callback(), finalizers on this thread make no driver call."""
    global host_callback_depth
    host_callback_depth += 1
    process.has_host_callbacks = True


cdef void exit_host_callback() noexcept nogil:
    global host_callback_depth
    host_callback_depth -= 1


cdef int get_host_callback_depth() noexcept:
    return host_callback_depth


cdef int initialize_driver() except -1:
    cdef cy.CUresult status
    if was_initialized_in_parent:
        raise_inherited_error()
    with nogil:
        status = cy.cuInit(0)
    check_status(status, "starting the driver")
    return check_status(cy.cuDeviceGetCount(&process.device_count), "counting the devices")


cdef int raise_driver_error(cy.CUresult status, object operation) except -1:
    raise create_driver_error(status, operation)


cdef int raise_inherited_error() except -1:
    raise RuntimeError(FORKED_PROCESS_MESSAGE if was_initialized_in_parent else DESTROYED_MESSAGE)


cdef int raise_closed_error(object wrapper) except -1:
    raise RuntimeError(f"This {type(wrapper).__name__} has been closed.")


cdef int warn_on_error(cy.CUresult status, str operation) except -1:
    """As check_status(), for a release, which has no caller to raise to."""
    if status != cy.CUDA_SUCCESS and status != cy.CUDA_ERROR_DEINITIALIZED:
        warn_from_finalizer(operation, create_driver_error(status, operation))
    return 0


cdef int get_device_attribute(cy.CUdevice_attribute attribute, int device_id) except? -1:
    cdef int value = 0
    ensure_driver_initialized()
    check_status(cy.cuDeviceGetAttribute(&value, attribute, device_id), "reading a device attribute")
    return value

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The calling thread's current device, and the conversion of a `device` argument to a device ID."""

from cuda.core._base.cpython cimport convert_to_index, get_thread_dict
from cuda.core._runtime.process cimport ensure_driver_initialized, process

from cuda.core._base.errors import InvalidValueError


cdef class DeviceIdentity:
    """The base class of Device, by which lower layers recognize one."""


cpdef int resolve_device_id(object device) except -1:
    """Return the ID of `device`: a Device, an integer, or None for the current device."""
    ensure_driver_initialized()
    if device is None:
        return get_current_device_id(0)
    if isinstance(device, DeviceIdentity):
        return (<DeviceIdentity>device).device_id
    device_id = convert_to_index(device)
    if not 0 <= device_id < process.device_count:
        raise InvalidValueError(f"device_id must be within [0, {process.device_count}), not {device_id}")
    return device_id


cdef int get_device_id_after_reset(int default) except -1:
    """cuCtxGetDevice fails for a destroyed context, so use the context that set_current_context() recorded."""
    cdef cy.CUcontext current = NULL
    cdef ContextState recorded = get_thread_dict().get(ContextState)
    cy.cuCtxGetCurrent(&current)
    return recorded.device_id if recorded is not None and recorded.handle == current else default


cdef int set_current_context(ContextState context) except -1:
    cdef cy.CUcontext current = NULL
    cy.cuCtxGetCurrent(&current)
    if current != context.handle:
        with nogil:
            status = cy.cuCtxSetCurrent(context.handle)
        check_status(status, "making a context current")
        # This reference keeps a green context alive while it is current.
        get_thread_dict()[ContextState] = context
    return 0

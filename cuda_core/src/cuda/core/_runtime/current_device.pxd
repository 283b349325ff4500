# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport check_status

cdef class DeviceIdentity:
    cdef readonly int device_id

cpdef int resolve_device_id(object device) except -1
cdef int get_device_id_after_reset(int default) except -1
cdef int set_current_context(ContextState context) except -1


cdef inline int get_current_device_id(int default) except -1:
    """Return the device of this thread's current context, or `default` if it has none."""
    cdef cy.CUdevice device_id = 0
    status = cy.cuCtxGetDevice(&device_id)
    if status == cy.CUDA_SUCCESS:
        return device_id
    if status == cy.CUDA_ERROR_CONTEXT_IS_DESTROYED:
        return get_device_id_after_reset(default)
    if status != cy.CUDA_ERROR_INVALID_CONTEXT:
        check_status(status, "finding the current device")
    return default

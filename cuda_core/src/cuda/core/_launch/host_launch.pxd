# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.deferred_release cimport PendingRelease

cdef class HostCall(PendingRelease):
    cdef cy.CUhostFn function
    cdef void* data

cdef HostCall create_host_call(object fn, object user_data)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.deferred_release cimport PendingRelease
from cuda.core._runtime.process cimport Resource

ctypedef cy.CUresult (*DestroyFunction)(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil

cdef class HandleRelease(PendingRelease):
    cdef DestroyFunction destroy
    cdef void* handle
    cdef str operation

cdef class OwnedHandle(Resource):
    cdef DestroyFunction destroy
    cdef void* handle
    cdef ContextState context
    cdef str operation

cdef HandleRelease create_handle_release(
    object cls, DestroyFunction destroy, void* handle, ContextState context, str operation
)
cdef int release_handle(DestroyFunction destroy, void* handle, ContextState context, str operation) except -1
cdef OwnedHandle own_handle(DestroyFunction destroy, void* handle, ContextState context, str operation)

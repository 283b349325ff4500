# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The release of driver objects that one call destroys. `operation` names that call in a warning."""

cimport cython

from cuda.core._base.cpython cimport create_instance
from cuda.core._runtime.context_state cimport is_context_alive
from cuda.core._runtime.deferred_release cimport submit_release
from cuda.core._runtime.process cimport (
    can_release,
    enter_relaxed_capture_mode,
    is_in_host_callback,
    restore_capture_mode,
    warn_on_error,
)
from cuda.core._runtime.worker cimport is_worker_thread


cdef class HandleRelease(PendingRelease):
    cdef bint run(self) except -1:
        # Without a context to push, the queue has not changed the capture mode either.
        cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
        try:
            with nogil:
                status = self.destroy(self.handle)
        finally:
            restore_capture_mode(mode)
        if status == cy.CUDA_ERROR_NOT_PERMITTED and not is_worker_thread():
            # This is a host function that another library launched.
            return False
        warn_on_error(status, self.operation)
        return True

    cdef str get_operation(self):
        return self.operation


cdef HandleRelease create_handle_release(
    object cls, DestroyFunction destroy, void* handle, ContextState context, str operation
):
    """`cls` is HandleRelease or a subclass."""
    cdef HandleRelease release = <HandleRelease>create_instance(cls)
    release.destroy, release.handle, release.context, release.operation = destroy, handle, context, operation
    return release


cdef int release_handle(DestroyFunction destroy, void* handle, ContextState context, str operation) except -1:
    """As submit_release(), for a `destroy` that neither blocks, nor needs a current context, nor affects a capture."""
    cdef cy.CUresult status = cy.CUDA_ERROR_NOT_PERMITTED
    if not is_in_host_callback():
        if not is_context_alive(context):
            return 0
        with nogil:
            status = destroy(handle)
    if status == cy.CUDA_ERROR_NOT_PERMITTED:
        return submit_release(create_handle_release(HandleRelease, destroy, handle, context, operation))
    return warn_on_error(status, operation)


@cython.no_gc
cdef class OwnedHandle(Resource):
    """Calls release_handle() when its last reference is dropped."""

    def __dealloc__(self):
        if self.handle != NULL and can_release(self):
            release_handle(self.destroy, self.handle, self.context, self.operation)


cdef OwnedHandle own_handle(DestroyFunction destroy, void* handle, ContextState context, str operation):
    cdef OwnedHandle owner = OwnedHandle.__new__(OwnedHandle)
    owner.destroy, owner.handle, owner.context, owner.operation = destroy, handle, context, operation
    return owner

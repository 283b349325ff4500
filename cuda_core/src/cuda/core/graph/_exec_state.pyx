# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The lifetime of a CUgraphExec and of the objects that it points to."""

cimport cython

from cuda.core._runtime.deferred_release cimport submit_release
from cuda.core._runtime.owned_handle cimport HandleRelease, create_handle_release
from cuda.core._runtime.process cimport can_release, check_status
from cuda.core._runtime.user_object cimport attach_user_object
from cuda.core.graph._hierarchy cimport collect_retained_objects, seal_attachment_batches


cdef cy.CUresult destroy_graph_exec(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuGraphExecDestroy(<cy.CUgraphExec>handle)


cdef cy.CUresult release_user_object(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuUserObjectRelease(<cy.CUuserObject>handle, 1)


@cython.no_gc
cdef class ExportAttachment(Resource):
    """A user object that a CUgraphExec inherits from its definition, because none can be attached to it directly.

    `objects` is empty until the raw CUgraphExec handle is exported.
    """

    def __dealloc__(self):
        if self.handle != NULL and can_release(self):
            operation = "releasing the user object of a graph"
            submit_release(create_handle_release(HandleRelease, release_user_object, self.handle, None, operation))


@cython.no_gc_clear
cdef class GraphExecState(Resource):
    """Owns a CUgraphExec and retains the objects that its nodes point to."""

    def __dealloc__(self):
        if self.handle != NULL and can_release(self):
            operation = "destroying an executable graph"
            submit_release(
                create_handle_release(HandleRelease, destroy_graph_exec, self.handle, self.context, operation)
            )


cdef ExportAttachment begin_attachment_transfer(NodeTarget definition, GraphExecState exec_state):
    """Attach an ExportAttachment to `definition`, before the driver creates or updates `exec_state` from it."""
    cdef ExportAttachment attachment = exec_state.attachment
    seal_attachment_batches()
    # Launches through an exported handle may still use the objects of the previous attachment.
    if attachment is None or exec_state.is_handle_exported:
        attachment = ExportAttachment.__new__(ExportAttachment)
        attachment.objects = []
        handle = attach_user_object(definition.graph_state.handle, attachment.objects)
        with nogil:
            status = cy.cuUserObjectRetain(handle, 1)
        attachment.handle = handle if status == cy.CUDA_SUCCESS else NULL
    else:
        with nogil:
            status = cy.cuGraphRetainUserObject(definition.graph_state.handle, attachment.handle, 1, 0)
    check_status(status, "attaching memory and code to a graph")
    return attachment


cdef int adopt_definition(GraphExecState exec_state, NodeTarget definition, ExportAttachment attachment) except -1:
    """Retain the objects of `definition`, after the driver has created or updated `exec_state` from it."""
    exec_state.retained_objects, exec_state.attachment = collect_retained_objects(definition.graph_state), attachment
    exec_state.requirements = exec_state.update_requirements = None
    if exec_state.node_updates is None or exec_state.node_updates or exec_state.is_handle_exported:
        exec_state.node_updates = {}
    if exec_state.is_handle_exported:
        attachment.objects.append((exec_state.retained_objects, exec_state.node_updates))
    return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""References that a graph holds through the driver, for the copies and launches that core cannot observe."""

from cpython.ref cimport Py_INCREF
from versioned cimport cuStreamGetCaptureInfo

from cuda.core._runtime.context_state cimport get_current_context, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport PendingRelease, create_retention, enqueue_release
from cuda.core._runtime.process cimport check_status
from cuda.core._runtime.stream_state cimport get_capture_id, push_context_if_default_stream

core_captures = {}


cdef cy.CUuserObject attach_user_object(cy.CUgraph graph, object objects) except NULL:
    """Retain `objects` for `graph`, and for every clone or instance that is made before detach_user_object()."""
    cdef cy.CUuserObject user_object = NULL
    cdef PendingRelease payload = create_retention(objects, 0, 0)
    payload.context = get_current_context()
    Py_INCREF(payload)
    with nogil:
        status = cy.cuUserObjectCreate(
            &user_object, <void*>payload, enqueue_release, 1, cy.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC
        )
        if status != cy.CUDA_SUCCESS:
            enqueue_release(<void*>payload)
        else:
            status = cy.cuGraphRetainUserObject(graph, user_object, 1, cy.CU_GRAPH_USER_OBJECT_MOVE)
            if status != cy.CUDA_SUCCESS:
                cy.cuUserObjectRelease(user_object, 1)
    check_status(status, "attaching memory and code to a graph")
    return user_object


cdef int detach_user_object(cy.CUgraph graph, cy.CUuserObject user_object) except -1:
    with nogil:
        status = cy.cuGraphReleaseUserObject(graph, user_object, 1)
    return check_status(status, "releasing what a graph held")


cdef list find_core_capture(StreamState stream):
    """Return the retained objects of the capture in `stream`, or None if another library began it."""
    if stream.retained_objects is not None or not core_captures:
        return stream.retained_objects
    cdef bint is_pushed = push_context_if_default_stream(stream)
    try:
        return core_captures.get(get_capture_id(stream))
    finally:
        pop_context_if_pushed(is_pushed)


cdef int retain_in_foreign_capture(StreamState stream, object objects) except -1:
    cdef cy.CUstreamCaptureStatus state
    cdef cy.CUgraph graph = NULL
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        with nogil:
            status = cuStreamGetCaptureInfo(stream.handle, &state, NULL, &graph, NULL, NULL, NULL)
        check_status(status, "finding the graph that a stream is capturing")
        attach_user_object(graph, objects)
    finally:
        pop_context_if_pushed(is_pushed)
    return 0

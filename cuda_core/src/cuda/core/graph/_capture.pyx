# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The state of a stream capture, and the insertion of explicit nodes into it."""

from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint64_t
from versioned cimport cuStreamGetCaptureInfo, cuStreamUpdateCaptureDependencies

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._runtime.context_state cimport ContextState, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport PendingRelease, submit_release
from cuda.core._runtime.process cimport check_status, require_same_process
from cuda.core._runtime.stream_state cimport StreamState, find_tracking_event, insert_stream_dependency, is_complete
from cuda.core._runtime.user_object cimport attach_user_object, core_captures
from cuda.core._stream cimport bind_stream, get_stream_state, new_stream
from cuda.core.graph._definition cimport GraphDefinition, NodeInsertionPoint, wrap_definition
from cuda.core.graph._hierarchy cimport GraphOwner, GraphState, NodeState, create_graph_owner
from cuda.core.graph._mutation cimport add_node

import weakref
from typing import TYPE_CHECKING

from cuda.core._base.errors import create_driver_error

if TYPE_CHECKING:
    from cuda.core._stream import Stream

cdef dict END_CAPTURE_HINTS = {
    <int>cy.CUDA_ERROR_STREAM_CAPTURE_UNJOINED: "Join all builders returned by split() before end_building().",
    <int>cy.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED: "An operation that cannot be captured, such as sync(), was called.",
}
UNENDABLE_CAPTURE_MESSAGE = (
    "An operation that cannot be captured, such as Device.sync(), invalidated both this capture and the capture of "
    "one of its conditional bodies. Ending both would crash the driver, so this stream stays in capture until the "
    "process exits."
)


cdef class CaptureState(PendingRelease):
    """A capture into a new graph, or into the body of a conditional node of `parent`. Its release ends the capture.

    When an invalidated capture ends, the driver destroys its graph and all nested bodies, even if that graph is itself
    a body. The driver does not check whether another capture is still writing to one of those bodies, or whether one is
    already destroyed. Either case would crash the process, and end_capture() prevents both.
    """

    cdef list stream_states  # the origin stream, then the forked streams; empty after the capture has ended
    cdef list streams
    cdef uint64_t capture_id
    cdef GraphOwner graph_owner
    cdef GraphState graph_state
    cdef CaptureState parent
    cdef list children  # weak references to the CaptureState of each conditional body
    cdef bint has_failed_body
    cdef object __weakref__

    cdef bint run(self) except -1:
        if self.stream_states:
            end_capture(self, True)
        return True

    cdef int discard(self) except -1:
        core_captures.pop(self.capture_id, None)
        return 0

    cdef str get_operation(self):
        return "ending a capture"


cdef class Capture:
    """The reference to a CaptureState that builders share. The capture ends when this object is finalized."""

    cdef CaptureState state
    cdef Capture parent

    def __init__(self, stream: Stream, mode: int, body: GraphDefinition | None, parent: Capture | None) -> None:
        cdef StreamState origin_stream = bind_stream(stream, -1)
        cdef CaptureState state = CaptureState.__new__(CaptureState)
        cdef cy.CUstreamCaptureMode capture_mode = <cy.CUstreamCaptureMode><int>mode
        cdef cy.CUstreamCaptureStatus capture_status
        cdef cy.cuuint64_t capture_id = 0
        cdef cy.CUgraph graph = NULL
        cdef bint is_body = body is not None
        if is_body:
            (<GraphDefinition?>body).check_valid()
            state.graph_owner = (<GraphDefinition>body).graph_owner
            state.graph_state = (<GraphDefinition>body).graph_state
            graph = state.graph_state.handle
        cdef bint is_pushed = push_context_if_needed(origin_stream.context)
        try:
            # Record the tracking event now: that is impossible during the capture, and releases in other streams may
            # depend on the work already submitted.
            sequence = origin_stream.submitted_sequence
            if origin_stream.allows_lazy_event_record and not is_complete(origin_stream, sequence):
                find_tracking_event(origin_stream, sequence)
            with nogil:
                if is_body:
                    status = cy.cuStreamBeginCaptureToGraph(origin_stream.handle, graph, NULL, NULL, 0, capture_mode)
                else:
                    status = cy.cuStreamBeginCapture(origin_stream.handle, capture_mode)
                if status == cy.CUDA_SUCCESS:
                    status = cuStreamGetCaptureInfo(
                        origin_stream.handle, &capture_status, &capture_id, &graph, NULL, NULL, NULL
                    )
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "beginning a capture")
        if is_body:
            self.parent = parent
            state.parent = self.parent.state
            state.parent.children.append(weakref.ref(state))
        else:
            state.graph_owner = create_graph_owner(graph, origin_stream.context)
            state.graph_state = state.graph_owner.root_state
        state.stream_states, state.streams, state.children = [origin_stream], [stream], []
        state.context, state.capture_id, self.state = origin_stream.context, capture_id, state
        origin_stream.retained_objects = core_captures[capture_id] = state.graph_state.inherited_objects
        if state.graph_owner.is_handle_exported:
            attach_user_object(graph, state.graph_state.inherited_objects)

    def __del__(self):
        if self.state is not None and self.state.stream_states:
            submit_release(self.state)

    @property
    def definition(self) -> GraphDefinition:
        return wrap_definition(self.state.graph_owner, self.state.graph_state)

    @property
    def has_ended(self) -> bool:
        return not self.state.stream_states

    @property
    def is_invalidated(self) -> bool:
        """Whether an operation that cannot be captured has invalidated the capture."""
        return is_capture_invalidated(self.state)

    def fork(self, stream: Stream) -> Stream:
        """Return a new stream that joins the capture and depends on the work captured in `stream` so far."""
        cdef StreamState source = bind_stream(stream, -1)
        forked_stream = new_stream(source.context, None)
        cdef StreamState stream_state = get_stream_state(forked_stream)
        insert_stream_dependency(stream_state, source)
        self.state.stream_states.append(stream_state)
        self.state.streams.append(forked_stream)
        stream_state.retained_objects = self.state.graph_state.inherited_objects
        return forked_stream

    def get_insertion_point(self, stream: Stream) -> CaptureInsertionPoint:
        cdef CaptureInsertionPoint insertion_point = CaptureInsertionPoint.__new__(CaptureInsertionPoint)
        insertion_point.graph_owner, insertion_point.graph_state = self.state.graph_owner, self.state.graph_state
        insertion_point.stream_state = bind_stream(stream, -1)
        return insertion_point

    def end(self) -> None:
        status = end_capture(self.state, False)
        if status != cy.CUDA_SUCCESS:
            raise create_driver_error(status, "ending a capture", END_CAPTURE_HINTS.get(<int>status, ""))

    def abort(self) -> None:
        """End the capture and ignore the status of cuStreamEndCapture."""
        end_capture(self.state, True)


cdef bint is_capture_invalidated(CaptureState capture) except -1:
    cdef cy.CUstreamCaptureStatus capture_status = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef StreamState origin_stream = capture.stream_states[0]
    cdef bint is_pushed = push_context_if_needed(origin_stream.context)
    try:
        with nogil:
            cy.cuStreamIsCapturing(origin_stream.handle, &capture_status)
    finally:
        pop_context_if_pushed(is_pushed)
    return capture_status != cy.CU_STREAM_CAPTURE_STATUS_ACTIVE


cdef list find_open_bodies(CaptureState capture):
    """Return the body captures nested in `capture` that have not ended, innermost first."""
    cdef CaptureState body
    bodies = []
    for reference in capture.children:
        body = reference()
        if body is not None:
            bodies += find_open_bodies(body)
            if body.stream_states:
                bodies.append(body)
    return bodies


cdef cy.CUresult end_capture(CaptureState capture, bint should_join_forks) except *:
    cdef StreamState origin_stream = capture.stream_states[0]
    cdef cy.CUgraph graph = NULL
    cdef CaptureState parent = capture.parent
    require_same_process(capture)
    bodies = find_open_bodies(capture)
    cdef bint has_open_or_failed_body = bodies or capture.has_failed_body
    cdef bint is_invalidated = (should_join_forks or has_open_or_failed_body) and is_capture_invalidated(capture)
    if is_invalidated:
        for body in bodies:
            # Close the body's streams: work submitted to them after the capture ends would run immediately.
            for stream in (<CaptureState>body).streams:
                stream.close()
            end_capture(body, True)
    elif should_join_forks or has_open_or_failed_body:
        for fork in capture.stream_states[1:]:
            insert_stream_dependency(origin_stream, fork)
    stream_states, capture.stream_states = capture.stream_states, []
    core_captures.pop(capture.capture_id, None)
    for stream_state in stream_states:
        (<StreamState>stream_state).retained_objects = None
    if is_invalidated and capture.has_failed_body:
        # Leak the streams, because destroying them would also end the capture.
        Py_INCREF(stream_states)
        raise create_driver_error(
            cy.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "ending a capture", UNENDABLE_CAPTURE_MESSAGE
        )
    cdef bint is_pushed = push_context_if_needed(origin_stream.context)
    try:
        with nogil:
            status = cy.cuStreamEndCapture(origin_stream.handle, &graph)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        capture.graph_owner.is_invalidated = True
        while parent is not None:
            parent.has_failed_body, parent = True, parent.parent
    elif parent is None:
        capture.graph_owner.handle = graph
    return status


def create_stream_in_same_context(stream: Stream) -> Stream:
    return new_stream(bind_stream(stream, -1).context, None)


cdef class CaptureInsertionPoint(NodeInsertionPoint):
    """Adds a node at the current dependencies of a capturing stream, as if the stream had captured it."""

    cdef StreamState stream_state

    cdef ContextState get_context(self):
        return self.stream_state.context

    cdef NodeState apply_params(
        self, cy.CUgraphNodeParams* params, ContextState context, list retained_objects, LaunchConfig config
    ):
        cdef cy.CUstreamCaptureStatus capture_status
        cdef const cy.CUgraphNode* dependencies = NULL
        cdef const cy.CUgraphEdgeData* edge_data = NULL
        cdef size_t count = 0
        with nogil:
            status = cuStreamGetCaptureInfo(
                self.stream_state.handle, &capture_status, NULL, NULL, &dependencies, &edge_data, &count
            )
        check_status(status, "querying the dependencies of a capture")
        cdef NodeState node_state = add_node(
            self, dependencies if count else NULL, count, params, context, retained_objects, config
        )
        with nogil:
            status = cuStreamUpdateCaptureDependencies(
                self.stream_state.handle, &node_state.handle, NULL, 1, cy.CU_STREAM_SET_CAPTURE_DEPENDENCIES
            )
        check_status(status, "adding a node to a capture")
        return node_state

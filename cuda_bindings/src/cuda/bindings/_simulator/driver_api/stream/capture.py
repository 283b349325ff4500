# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stream Management: stream capture."""

import ctypes
import threading

from cuda.bindings import driver

from ...model.errors import DriverError, raise_unless
from ...model.graph import Edges, Graph, Node
from ...model.state import state
from ...model.stream import Capture, Stream, end_capture
from ...model.structs import get_enum_member, get_enum_name
from ..arguments import EDGE_DATA_SIZE, Pointer, read_edges
from ..dispatch import export_function


def _begin_capture(stream: Stream, graph: Graph | None, capture_dependencies: Edges, mode: str) -> None:
    state.thread.on_error = None
    raise_unless(not stream.is_legacy, "STREAM_CAPTURE_UNSUPPORTED", "the legacy stream cannot be captured")
    raise_unless(not stream.capture, "ILLEGAL_STATE", "the stream is already capturing")
    capture = Capture(stream, graph or Graph(), mode, owns_graph=graph is None)
    stream.capture, stream.capture_dependencies = capture, capture_dependencies
    state.captures.append(capture)
    stream.context.captures[capture] = capture.invalidate
    stream.context.finalizers[capture] = lambda: end_capture(capture)


@export_function
def cuStreamBeginCapture_v2(stream: Stream, mode: str) -> None:
    _begin_capture(stream, None, {}, mode)


@export_function
def cuStreamBeginCaptureToGraph(
    stream: Stream, graph: Graph, nodes: Pointer | None, edge_data: int, count: int, mode: str
) -> None:
    capture_dependencies = read_edges(nodes, edge_data, count)
    raise_unless(all(node.graph is graph for node in capture_dependencies))
    _begin_capture(stream, graph, capture_dependencies, mode)


@export_function
def cuStreamEndCapture(stream: Stream, result: Pointer | None) -> None:
    capture = stream.capture
    if result:
        result[0] = 0
    if capture is None:
        raise DriverError("ILLEGAL_STATE", "the stream is not capturing")
    if capture.origin is not stream:
        raise capture.invalidate_with_error("UNMATCHED", "the capture began on a different stream")
    is_thread_allowed = capture.mode == "RELAXED" or capture.thread_id == threading.get_ident()
    has_unjoined_work = capture.is_valid and _has_unjoined_work(capture)
    end_capture(capture)
    if capture.owns_graph and (has_unjoined_work or not capture.is_valid or not is_thread_allowed or not result):
        capture.graph.destroy()
    raise_unless(
        is_thread_allowed,
        "STREAM_CAPTURE_WRONG_THREAD",
        "a capture must end on the thread that began it, unless its mode is RELAXED",
    )
    raise_unless(capture.is_valid, "STREAM_CAPTURE_INVALIDATED", "an earlier error invalidated the capture")
    raise_unless(
        not has_unjoined_work, "STREAM_CAPTURE_UNJOINED", "a forked stream was not joined to the origin stream"
    )
    if result:
        result[0] = capture.graph


def _has_unjoined_work(capture: Capture) -> bool:
    pending: list[Node] = [*capture.origin.capture_dependencies]
    joined = set(pending)
    for node in pending:
        pending += node.dependencies.keys() - joined
        joined.update(node.dependencies)
    leaf_nodes = (node for stream in capture.streams for node in stream.capture_dependencies)
    return any(node not in joined and node not in capture.preexisting_nodes for node in leaf_nodes)


@export_function
def cuStreamIsCapturing(stream: Stream) -> int:
    raise_unless(
        not stream.find_implicit_captures(), "STREAM_CAPTURE_IMPLICIT", "a blocking stream in this context is capturing"
    )
    capture_status = "NONE" if not stream.capture else "ACTIVE" if stream.capture.is_valid else "INVALIDATED"
    return int(get_enum_member(driver.CUstreamCaptureStatus, capture_status))


@export_function
def cuStreamGetCaptureInfo_v3(stream: Stream) -> tuple[int, ...]:
    capture_status = cuStreamIsCapturing(stream)
    if not stream.capture or not stream.capture.is_valid:
        return capture_status, stream.capture.id if stream.capture else 0, 0, 0, 0, 0
    nodes = (ctypes.c_uint64 * len(stream.capture_dependencies))(*map(int, stream.capture_dependencies))
    edge_data = ctypes.create_string_buffer(
        b"".join(edge.ljust(EDGE_DATA_SIZE, b"\0") for edge in stream.capture_dependencies.values())
    )
    stream.returned_arrays = nodes, edge_data
    arrays = ctypes.addressof(nodes), ctypes.addressof(edge_data)
    return capture_status, stream.capture.id, stream.capture.graph.handle, *arrays, len(nodes)


@export_function
def cuStreamGetCaptureInfo_v2(stream: Stream) -> tuple[int, ...]:
    *leading_outputs, _, count = cuStreamGetCaptureInfo_v3(stream)
    return *leading_outputs, count


@export_function
def cuStreamUpdateCaptureDependencies_v2(
    stream: Stream, nodes: Pointer | None, edge_data: int, count: int, flags: int
) -> None:
    graph, edges = stream.get_active_capture().graph, read_edges(nodes, edge_data, count)
    raise_unless(flags <= 1 and all(node.graph is graph for node in edges))
    stream.capture_dependencies = edges if flags else stream.capture_dependencies | edges


@export_function
def cuStreamUpdateCaptureDependencies(stream: Stream, nodes: Pointer | None, count: int, flags: int) -> None:
    cuStreamUpdateCaptureDependencies_v2(stream, nodes, 0, count, flags)


@export_function
def cuThreadExchangeStreamCaptureMode(mode: Pointer) -> None:
    previous, state.thread.capture_mode = state.thread.capture_mode, get_enum_name(driver.CUstreamCaptureMode, mode[0])
    mode[0] = get_enum_member(driver.CUstreamCaptureMode, previous)

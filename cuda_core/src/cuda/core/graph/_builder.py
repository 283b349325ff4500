# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Graph construction by stream capture."""

import os
from collections.abc import Callable
from functools import cached_property
from typing import Self

from cuda.bindings import driver
from cuda.core._base.errors import InvalidTypeError, InvalidValueError
from cuda.core._stream import Stream
from cuda.core.graph._capture import Capture, CaptureInsertionPoint, create_stream_in_same_context
from cuda.core.graph._condition import GraphCondition, create_graph_condition
from cuda.core.graph._definition import GraphDefinition
from cuda.core.graph._executable import Graph
from cuda.core.graph._nodes import ConditionalNode
from cuda.core.graph._options import GraphCompleteOptions, GraphDebugPrintOptions

CAPTURE_MODES = {
    name: int(getattr(driver.CUstreamCaptureMode, f"CU_STREAM_CAPTURE_MODE_{name.upper()}"))
    for name in ("global", "thread_local", "relaxed")
}
CLOSED_MESSAGE = "This GraphBuilder has been closed."


class GraphBuilder:
    """Captures work into a graph. Pass it wherever a stream is accepted. Create one with create_graph_builder().

    The graph retains the kernels, Buffers, arrays and callbacks that are captured through core.
    """

    _stream: Stream | None
    _owns_stream: bool
    _capture: Capture | None = None
    _is_fork = False
    # Set only for the body of a conditional node: the body graph, and the capture that added the node.
    _body: GraphDefinition | None = None
    _parent_capture: Capture | None = None

    def __init__(self) -> None:
        raise NotImplementedError("GraphBuilder cannot be instantiated directly. Use Device.create_graph_builder().")

    @property
    def stream(self) -> Stream:
        """The capturing stream. Work that another library submits to it is also captured."""
        if self._stream is None:
            raise RuntimeError(CLOSED_MESSAGE)
        return self._stream

    @cached_property
    def _capture_stream(self) -> Stream:
        """The stream that launches, copies and allocations use when they are passed this builder."""
        return self.stream

    def __cuda_stream__(self) -> tuple[int, int]:
        return self.stream.__cuda_stream__()

    @property
    def is_closed(self) -> bool:
        return self._stream is None

    @property
    def is_join_required(self) -> bool:
        """Whether this builder was forked by split(). A forked builder must be ended with join()."""
        return self._is_fork

    @property
    def is_building(self) -> bool:
        if self._stream is None:
            raise RuntimeError(CLOSED_MESSAGE)
        if self._capture is None or self._capture.has_ended:
            return False
        if self._capture.is_invalidated:
            raise RuntimeError("An operation that cannot be captured has invalidated the capture. Close the builder.")
        return True

    @property
    def graph_definition(self) -> GraphDefinition:
        """The captured graph as a GraphDefinition. For a conditional body it is also valid before begin_building()."""
        if self._body is not None and self._capture is None:
            return self._body
        return self._get_finished_definition(RuntimeError)

    def begin_building(self, mode: str | None = "relaxed") -> Self:
        """Begin the capture.

        `mode` selects the threads in which the driver prohibits calls that are unsafe during a capture: "global" (all),
        "thread_local" (this one) or "relaxed" (none).
        """
        stream = self.stream
        if self._is_fork:
            raise RuntimeError("A forked builder is already building. Do not call begin_building() on it.")
        if self._capture is not None:
            resume_message = "Cannot resume building after building has ended. Create a new builder."
            raise RuntimeError(resume_message if self._capture.has_ended else "The graph builder is already building.")
        if mode not in CAPTURE_MODES and mode is not None:
            raise ValueError(f"Unsupported build mode {mode!r}: it must be one of {tuple(CAPTURE_MODES)}")
        self._capture = Capture(stream, CAPTURE_MODES[mode or "relaxed"], self._body, self._parent_capture)
        return self

    def end_building(self) -> Self:
        """End the capture. complete() can then instantiate the graph."""
        if self._stream is None:
            raise RuntimeError(CLOSED_MESSAGE)
        if self._is_fork:
            raise RuntimeError("A forked builder must be ended with GraphBuilder.join().")
        if self._capture is None or self._capture.has_ended:
            raise RuntimeError("The graph builder is not building.")
        self._capture.end()
        return self

    def complete(self, options: GraphCompleteOptions | dict[str, object] | None = None) -> Graph:
        """Return an executable Graph. Call end_building() first."""
        if self._body is not None:
            raise RuntimeError("A conditional body cannot be instantiated. Call complete() on the top-level builder.")
        return self._get_finished_definition(RuntimeError).instantiate(options)

    def debug_dot_print(
        self, path: str | os.PathLike[str], options: GraphDebugPrintOptions | dict[str, bool] | None = None
    ) -> None:
        """Write the graph to `path` in Graphviz DOT format."""
        self._get_finished_definition(RuntimeError).debug_dot_print(path, options)

    def close(self) -> None:
        """End any capture in progress. A Graph or GraphDefinition obtained from the builder remains valid."""
        stream, capture = self._stream, self._capture
        self._stream = self._capture = self._body = self._parent_capture = None
        vars(self).pop("_capture_stream", None)
        try:
            if capture is not None and not capture.has_ended and not self._is_fork:
                capture.abort()
        finally:
            if stream is not None and self._owns_stream:
                stream.close()

    def split(self, count: int) -> tuple["GraphBuilder", ...]:
        """Return this builder and `count - 1` forks, whose work may run concurrently.

        Call join() on them before end_building().
        """
        if count < 2:
            raise ValueError(f"Invalid split count: it must be at least 2, not {count}")
        capture = self._get_active_capture(RuntimeError)
        forks = [create_builder(capture.fork(self.stream), owns_stream=True) for _ in range(count - 1)]
        for fork in forks:
            fork._capture, fork._is_fork = capture, True
        return self, *forks

    @staticmethod
    def join(*graph_builders: "GraphBuilder") -> "GraphBuilder":
        """Return a builder that depends on the work of all `graph_builders`, and close the others.

        The result is the builder that is not a fork, or the first builder if all are forks.
        """
        if not all(isinstance(builder, GraphBuilder) for builder in graph_builders):
            raise TypeError("All arguments must be GraphBuilder instances")
        if len(graph_builders) < 2:
            raise ValueError("Must join with at least two graph builders")
        if len({builder._get_active_capture(RuntimeError) for builder in graph_builders}) > 1:
            raise InvalidValueError("graph_builders capture different graphs. Join only builders returned by split().")
        joined_builder = min(graph_builders, key=lambda builder: builder._is_fork)
        for builder in dict.fromkeys(graph_builders):
            if builder is not joined_builder:
                joined_builder.stream.wait(builder.stream)
                builder.close()
        return joined_builder

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """Create the condition of one conditional node. Each launch resets it to `default_value`, unless None."""
        return create_graph_condition(self._get_insertion_point(), default_value)

    def if_then(self, condition: GraphCondition) -> "GraphBuilder":
        """Add an if node, and return a builder for the body that runs if `condition` is nonzero."""
        return self._create_body_builders(self._get_insertion_point().if_then(condition))[0]

    def if_else(self, condition: GraphCondition) -> tuple["GraphBuilder", "GraphBuilder"]:
        """Add an if-else node, and return builders for the nonzero and the zero case of `condition`."""
        then_builder, else_builder = self._create_body_builders(self._get_insertion_point().if_else(condition))
        return then_builder, else_builder

    def switch(self, condition: GraphCondition, count: int) -> tuple["GraphBuilder", ...]:
        """Add a switch node, and return builders for its `count` branches.

        The branch with index `condition` runs, or none if `condition` is out of range.
        """
        return self._create_body_builders(self._get_insertion_point().switch(condition, count))

    def while_loop(self, condition: GraphCondition) -> "GraphBuilder":
        """Add a while node, and return a builder for the body that repeats while `condition` is nonzero."""
        return self._create_body_builders(self._get_insertion_point().while_loop(condition))[0]

    def embed(self, child: "GraphBuilder") -> None:
        """Add a node that runs a clone of the graph of `child`, which must have finished building."""
        if not isinstance(child, GraphBuilder):
            raise InvalidTypeError(f"child must be a GraphBuilder, not a {type(child).__name__}")
        definition = child._get_finished_definition(ValueError)
        self._get_active_capture(ValueError).get_insertion_point(self.stream).embed(definition)

    def callback(self, fn: Callable[..., object], *, user_data: object = None) -> None:
        """Add a node that calls `fn` on the host. `fn` and `user_data` are as in host_launch()."""
        self._get_insertion_point().callback(fn, user_data=user_data)

    def __repr__(self) -> str:
        if self._stream is None:
            return "<GraphBuilder closed>"
        state = "new" if self._capture is None else "finished" if self._capture.has_ended else "building"
        return f"<GraphBuilder {state}{' fork' * self._is_fork} stream={int(self._stream.handle):#x}>"

    def _get_active_capture(self, error_type: type[Exception]) -> Capture:
        if not self.is_building or self._capture is None:
            raise error_type("The graph builder is not building. Call begin_building() first.")
        return self._capture

    def _get_finished_definition(self, error_type: type[Exception]) -> GraphDefinition:
        if self._stream is None:
            raise RuntimeError(CLOSED_MESSAGE)
        if self._is_fork:
            raise error_type("A forked builder has no graph of its own. Use the builder that it was split from.")
        if self._capture is None or not self._capture.has_ended:
            raise error_type("Graph has not finished building. Call begin_building() and end_building() first.")
        definition = self._capture.definition
        if not definition.is_valid:
            raise RuntimeError("The builder has no graph, because a capture into it failed.")
        return definition

    def _get_insertion_point(self) -> CaptureInsertionPoint:
        return self._get_active_capture(RuntimeError).get_insertion_point(self.stream)

    def _create_body_builders(self, node: ConditionalNode) -> tuple["GraphBuilder", ...]:
        builders = tuple(
            create_builder(create_stream_in_same_context(self.stream), owns_stream=True) for _ in node.branches
        )
        for builder, body in zip(builders, node.branches, strict=True):
            builder._body, builder._parent_capture = body, self._capture
        return builders


def create_builder(stream: Stream, owns_stream: bool) -> GraphBuilder:
    builder = GraphBuilder.__new__(GraphBuilder)
    builder._stream = builder._capture_stream = stream
    builder._owns_stream = owns_stream
    return builder

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Streams: command ordering, the legacy and per-thread default streams, and capture state."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterable
from functools import partial

from cuda.bindings import driver

from .commands import Command, CommandSteps, enqueue_host_call, wait_for_command
from .context import STREAM_PRIORITIES, Context, get_current_context
from .errors import DriverError, raise_unless
from .graph import Edges, Graph, Task
from .handle import Handle
from .state import state

STREAM_LEGACY, STREAM_PER_THREAD = 1, 2


class Capture(Handle):
    def __init__(self, origin: Stream, graph: Graph, mode: str, *, owns_graph: bool) -> None:
        super().__init__()
        self.origin, self.graph, self.mode, self.owns_graph = origin, graph, mode, owns_graph
        self.thread_id = threading.get_ident()
        self.streams = [origin]
        self.preexisting_nodes = set(graph.nodes)
        self.is_valid = True

    def invalidate(self) -> None:
        self.is_valid = False

    def invalidate_with_error(self, status_suffix: str, detail: str) -> DriverError:
        self.invalidate()
        return DriverError(f"STREAM_CAPTURE_{status_suffix}", detail)


def check_allowed_during_capture(function_name: str) -> None:
    """Raise, and invalidate the capture, if the capture mode prohibits the potentially unsafe call `function_name`."""
    for capture in state.captures if state.thread.capture_mode != "RELAXED" else []:
        is_same_thread = capture.thread_id == threading.get_ident()
        if (is_same_thread and capture.mode != "RELAXED") or capture.mode == state.thread.capture_mode == "GLOBAL":
            raise capture.invalidate_with_error(
                "UNSUPPORTED", f"{function_name} is not permitted during a capture unless the capture mode is RELAXED"
            )


class Stream(Handle):
    def __init__(self, context: Context, flags: int = 0, priority: int = 0, *, is_legacy: bool = False) -> None:
        super().__init__()
        self.context, self.flags, self.is_legacy = context, flags, is_legacy
        self.priority = min(max(priority, STREAM_PRIORITIES[0]), STREAM_PRIORITIES[-1])
        self.attributes: dict[str, bytes] = {}
        self.last_command: Command | None = None
        self.capture: Capture | None = None
        self.capture_dependencies: Edges = {}  # The dependencies of the next captured node.
        self.returned_arrays: object = None  # Keeps the arrays from cuStreamGetCaptureInfo alive.
        context.finalizers[self] = self.unregister

    @classmethod
    def from_handle(cls, handle: int) -> Stream:
        """Return the stream for `handle`. If the current call then fails, the stream's capture is invalidated."""
        stream = cls._resolve_handle(handle)
        state.thread.on_error = stream.capture.invalidate if stream.capture else None
        return stream

    @classmethod
    def _resolve_handle(cls, handle: int) -> Stream:
        if handle > STREAM_PER_THREAD:
            stream = super().from_handle(handle)
            stream.context.check_usable()
            return stream
        context = get_current_context()
        is_legacy = handle == STREAM_LEGACY or not (handle or state.thread.uses_per_thread_stream)
        key = None if is_legacy else threading.current_thread()
        if key not in context.default_streams:
            context.default_streams[key] = Stream(context, is_legacy=is_legacy)
        default_stream = context.default_streams[key]
        assert isinstance(default_stream, Stream)
        return default_stream

    def find_implicit_captures(self) -> list[Capture]:
        """For the legacy stream, return the captures of blocking streams, with which it synchronizes implicitly."""
        context_captures = (
            capture for capture in state.captures if self.is_legacy and capture.origin.context is self.context
        )
        return [capture for capture in context_captures if any(not stream.flags for stream in capture.streams)]

    def check_not_capturing(self) -> Stream:
        if self.capture:
            raise self.get_active_capture().invalidate_with_error(
                "UNSUPPORTED", "this call is not permitted on a capturing stream"
            )
        return self

    def get_dependencies(self) -> list[Command | None]:
        """Return the commands that the next command depends on. Raise if a capture prohibits submitting one."""
        for capture in self.find_implicit_captures():
            raise capture.invalidate_with_error(
                "IMPLICIT", "the legacy stream would implicitly synchronize with a capturing stream"
            )
        commands = [self.check_not_capturing().last_command, self.context.barrier]
        if self.is_legacy:
            commands += self.context.get_pending_commands(blocking_only=True)
        elif not self.flags and isinstance(legacy_stream := self.context.default_streams.get(None), Stream):
            commands.append(legacy_stream.last_command)
        return commands

    def enqueue(
        self,
        steps: CommandSteps | None = None,
        dependencies: Iterable[Command | None] = (),
        *,
        runs_after_fault: bool = False,
    ) -> Command:
        """Append a command to the stream. After a fault, it is skipped unless `runs_after_fault` is true."""
        self.last_command = Command(
            [*self.get_dependencies(), *dependencies], steps, None if runs_after_fault else self.context.error_state
        )
        self.context.last_commands[self] = self.last_command, not self.flags
        return self.last_command

    def get_active_capture(self) -> Capture:
        if self.capture is None:
            raise DriverError("ILLEGAL_STATE", "the stream is not capturing")
        raise_unless(self.capture.is_valid, "STREAM_CAPTURE_INVALIDATED", "an earlier error invalidated the capture")
        return self.capture

    def submit(self, task: Task) -> None:
        if self.capture:
            self.capture_dependencies = {self.get_active_capture().graph.add(task, self.capture_dependencies): b""}
        else:
            self.enqueue(task.run())

    def check_can_submit(self) -> None:
        """Raise if a capture prohibits submitting uncaptured work to the stream."""
        self.get_dependencies()

    def synchronize(self) -> None:
        wait_for_command(Command(self.get_dependencies()), self.context.error_state)


def get_default_stream() -> Stream:
    return Stream.from_handle(0)


def end_capture(capture: Capture) -> None:
    for stream in capture.streams:
        stream.capture, stream.capture_dependencies = None, {}
    state.captures.remove(capture)
    capture.origin.context.captures.pop(capture, None)
    capture.origin.context.finalizers.pop(capture, None)
    capture.unregister()


_HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class HostTask(Task):
    node_type = "HOST"

    def __init__(self, function: int, user_data: int) -> None:
        raise_unless(function, detail="the host function is NULL")
        self.function, self.user_data = function, user_data

    def run(self) -> CommandSteps:
        yield enqueue_host_call(partial(_HostFunction(self.function), self.user_data))

    @classmethod
    def from_params(cls, parameters: driver.CUDA_HOST_NODE_PARAMS) -> HostTask:
        return cls(int(parameters.fn), parameters.userData)

    def write_params(self, parameters: driver.CUDA_HOST_NODE_PARAMS) -> None:
        parameters.fn, parameters.userData = self.function, self.user_data

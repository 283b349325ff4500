# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Events, and the graph tasks that record them and wait for them."""

from __future__ import annotations

import ctypes
from typing import Any

from .allocation import HostMapping
from .commands import Command, ManualEvent, poll_until, run_action
from .context import Context
from .errors import DriverError
from .graph import CallableTask, Edges, Task
from .handle import Handle
from .stream import Capture

EVENT_EXTERNAL = 1


class Event(Handle):
    def __init__(self, context: Context, flags: int) -> None:
        super().__init__()
        self.context, self.flags = context, flags
        self._command: Command | None = None
        self.capture_record: tuple[Capture, Edges] | None = None
        context.finalizers[self] = self.unregister

    def record(self, command: Command) -> None:
        self._command, self.capture_record = command, None

    def get_command(self) -> Command | None:
        """Return the command that completes with the most recently recorded work, or None if there is none."""
        return self._command

    def get_command_for_host(self) -> Command | None:
        """Return `get_command()` for a host-side query or synchronization. Raise if the last record was captured."""
        self.context.check_usable()
        if self.capture_record:
            self.capture_record[0].invalidate()
            raise DriverError(
                "CAPTURED_EVENT" if self.capture_record[0].is_live else "INVALID_VALUE",
                "the event was last recorded in a capturing stream",
            )
        return self.get_command()


class IpcEvent(Event):
    """An interprocess event. Shared memory holds the sequence numbers of its last submitted and completed records."""

    def __init__(self, context: Context, flags: int, host_mapping: HostMapping) -> None:
        super().__init__(context, flags)
        self.host_mapping, self._sequences = host_mapping, (ctypes.c_uint64 * 2).from_address(host_mapping.address)
        self._sequence_number = 0  # The sequence number of the record that `_command` tracks.

    def record(self, command: Command) -> None:
        self._sequences[0] = self._sequence_number = sequence_number = self._sequences[0] + 1
        super().record(
            Command(
                [command], run_action(lambda: self._sequences.__setitem__(1, max(sequence_number, self._sequences[1])))
            )
        )

    def get_command(self) -> Command | None:
        if (sequence_number := self._sequences[0]) != self._sequence_number:
            self._sequence_number = sequence_number
            self._command = Command(
                steps=poll_until(lambda: self._sequences[1] >= sequence_number), error_state=self.context.error_state
            )
        return None if self._sequences[1] >= sequence_number else self._command


class EventTask(Task):
    def __init__(self, event: Event) -> None:
        self.event = event

    @classmethod
    def from_params(cls, parameters: Any) -> EventTask:
        return cls(Event.from_handle(int(parameters.event)))

    def write_params(self, parameters: Any) -> None:
        parameters.event = self.event.handle


class EventRecordTask(EventTask):
    node_type = "EVENT_RECORD"

    def bind_to_launch(self, manual_events: list[ManualEvent]) -> Task:
        manual_events.append(manual_event := ManualEvent())
        self.event.record(manual_event)
        return CallableTask(lambda: run_action(manual_event.resolve_dependency))


class EventWaitTask(EventTask):
    node_type = "WAIT_EVENT"

    def bind_to_launch(self, manual_events: list[ManualEvent]) -> Task:
        command = self.event.get_command()
        return CallableTask(lambda: (dependency for dependency in [command]))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Asynchronous commands, and the two worker threads that run them.

The device thread runs one time slice of each runnable command in round-robin order, so streams run concurrently. The
callback thread runs host functions, which may block.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from .errors import DriverError, InterruptedBySignal, report_internal_error
from .state import state

# The body of a command. It yields None to let other commands run, or a Command to wait for it.
CommandSteps: TypeAlias = Generator["Command | None", None, None]


class StickyErrorState:
    """The sticky error of a context. After a fault, work is skipped. Once it is reported, every call returns it."""

    def __init__(self) -> None:
        self.fault: DriverError | None = None
        self.is_reported = False
        self.running_names: list[str] = []

    @contextmanager
    def track_interruptible(self, name: str) -> Iterator[None]:
        """Mark the work `name` as running. It may never terminate, so Ctrl-C aborts it with a fault."""
        self.running_names.append(name)
        try:
            yield
        finally:
            self.running_names.remove(name)

    def set_fault(self, error: DriverError) -> None:
        self.fault = self.fault or error

    def raise_if_faulted(self, *, is_sync_point: bool = False) -> None:
        # Only a synchronization or query reports a new fault, so the call that fails does not depend on timing.
        if self.fault and (is_sync_point or self.is_reported):
            self.is_reported = True
            raise DriverError(self.fault.name, self.fault.detail)


class Command:
    def __init__(
        self,
        dependencies: Iterable[Command | None] = (),
        steps: CommandSteps | None = None,
        error_state: StickyErrorState | None = None,
    ) -> None:
        """Without `steps`, the command completes with its dependencies. Without `error_state`, it ignores faults."""
        self.steps, self.error_state = steps, error_state
        self.completed_at: float | None = None  # The time.perf_counter() value, or None while pending.
        self._dependents: list[Command] = []
        self._dependency_count = 0
        self.add_dependencies(dependencies)

    def add_dependencies(self, commands: Iterable[Command | None]) -> None:
        self._dependency_count += 1
        for command in commands:
            if command and not command.completed_at:
                command._dependents.append(self)
                self._dependency_count += 1
        self.resolve_dependency()

    def resolve_dependency(self) -> None:
        worklist = [self]
        for command in worklist:
            command._dependency_count -= 1
            if command._dependency_count:
                continue
            if command.steps:
                state.runnable_commands.append(command)
                state.command_runnable.notify_all()
            else:
                command.completed_at = time.perf_counter()
                worklist += command._dependents
                command._dependents = []
                state.command_completed.notify_all()

    def run_step(self) -> None:
        assert self.steps
        error_state = self.error_state or StickyErrorState()
        try:
            if not error_state.fault:
                self.add_dependencies([next(self.steps)])
                return
        except StopIteration:
            pass
        except DriverError as error:
            error_state.set_fault(DriverError(error.name, error.detail).print_report())
        except Exception:
            error_state.set_fault(report_internal_error())
        self.steps.close()
        self.steps = None
        self.add_dependencies([])


class ManualEvent(Command):
    """A command that completes when `resolve_dependency` is called on it."""

    def add_dependencies(self, commands: Iterable[Command | None]) -> None:
        self._dependency_count = 1


def run_action(action: Callable[[], object]) -> CommandSteps:
    action()
    yield from ()


def poll_until(condition: Callable[[], object]) -> CommandSteps:
    while not condition():
        state.lock.call_unlocked(time.sleep, 0.0002)
        yield None


def enqueue_host_call(function: Callable[[], object]) -> Command:
    """Queue `function` for the callback thread, which calls it without the lock. Return its completion command."""
    manual_event = ManualEvent()
    state.host_calls.append((function, manual_event))
    state.host_call_queued.notify_all()
    return manual_event


def wait_for_command(command: Command | None, error_state: StickyErrorState | None = None) -> None:
    """Block until `command` completes, then raise any fault. Ctrl-C aborts the running kernels of the context."""
    try:
        while command and not command.completed_at:
            state.command_completed.wait()
    except BaseException as error:
        if error_state and error_state.running_names:
            names = ", ".join(error_state.running_names)
            error_state.set_fault(DriverError("LAUNCH_FAILED", f"interrupted while running {names}").print_report())
        raise InterruptedBySignal from error
    if error_state:
        error_state.raise_if_faulted(is_sync_point=True)


def _run_device_worker() -> None:
    while True:
        while not state.runnable_commands:
            state.command_runnable.wait()
        state.runnable_commands.popleft().run_step()


def _run_callback_worker() -> None:
    state.thread.in_callback = True
    while True:
        while not state.host_calls:
            state.host_call_queued.wait()
        function, manual_event = state.host_calls.popleft()
        state.lock.call_unlocked(function)
        manual_event.resolve_dependency()


def start_worker_threads() -> None:
    if state.has_worker_threads:
        return
    for name, worker in (("device", _run_device_worker), ("callbacks", _run_callback_worker)):
        threading.Thread(
            target=state.lock.call_locked, args=(worker,), name=f"simulated CUDA {name}", daemon=True
        ).start()
    state.has_worker_threads = True

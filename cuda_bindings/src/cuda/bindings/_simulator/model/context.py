# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Contexts, primary contexts, and the context stack of each thread."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Self

from .commands import Command, StickyErrorState, start_worker_threads, wait_for_command
from .device import Device
from .errors import DriverError, raise_unless
from .handle import Handle
from .state import state

DEFAULT_LIMITS = {
    "STACK_SIZE": 1024,
    "PRINTF_FIFO_SIZE": 1 << 20,
    "MALLOC_HEAP_SIZE": 8 << 20,
    "DEV_RUNTIME_PENDING_LAUNCH_COUNT": 2048,
    "MAX_L2_FETCH_GRANULARITY": 64,
    "PERSISTING_L2_CACHE_SIZE": 0,
}
STREAM_PRIORITIES = range(-5, 1)


class Context(Handle):
    invalid_status = "INVALID_CONTEXT"

    def __init__(self, device: Device, flags: int = 0, *, is_primary: bool = False) -> None:
        super().__init__()
        self.device, self.flags, self.is_primary = device, flags, is_primary
        self.reference_count = 0
        self.is_active = not is_primary
        self._initialize_resources()
        start_worker_threads()

    def _initialize_resources(self) -> None:
        self.error_state = StickyErrorState()
        self.limits = dict(DEFAULT_LIMITS)
        self.cache_config = self.heap_used = 0
        self.peers: set[Context] = set()
        # For each stream that may have pending work: its last command, and whether it is a blocking stream.
        self.last_commands: dict[object, tuple[Command, bool]] = {}
        self.barrier: Command | None = None  # Set by cuCtxWaitEvent. Every later command depends on it.
        # Maps each owned resource to the function that destroys it.
        self.finalizers: dict[object, Callable[[], object]] = {}
        self.default_streams: dict[object, object] = {}  # Keyed by thread, or by None for the legacy stream.
        # Maps each active capture to the function that invalidates it.
        self.captures: dict[object, Callable[[], object]] = {}

    @classmethod
    def resolve(cls, handle: int) -> Self | Context:
        """Return the context for `handle`, or the current context if `handle` is NULL."""
        return cls.from_handle(handle).check_usable() if handle else get_current_context()

    def check_usable(self) -> Self:
        raise_unless(self.is_active, "CONTEXT_IS_DESTROYED")
        self.error_state.raise_if_faulted()
        return self

    def get_pending_commands(self, *, blocking_only: bool = False) -> list[Command]:
        self.last_commands = {
            stream: entry for stream, entry in self.last_commands.items() if not entry[0].completed_at
        }
        return [command for command, is_blocking in self.last_commands.values() if is_blocking or not blocking_only]

    def synchronize(self) -> None:
        wait_for_command(Command(self.get_pending_commands()), self.error_state)

    def wait_until_idle(self) -> None:
        """Wait for all work in the context. A fault is not raised, and is not marked as reported."""
        was_reported = self.error_state.is_reported
        with contextlib.suppress(DriverError):
            self.synchronize()
        self.error_state.is_reported = was_reported

    def reset(self) -> None:
        self.wait_until_idle()
        while self.finalizers:
            self.finalizers.popitem()[1]()
        for context in Context.list_live():
            context.peers.discard(self)
        self.is_active = False
        self.renew_id()
        self._initialize_resources()


def peek_context_stack() -> Context | None:
    """Return the top of the calling thread's context stack, or None if the stack is empty."""
    return state.thread.context_stack[-1] if state.thread.context_stack else None


def get_current_context_unchecked() -> Context:
    """Return the current context, even if it is inactive or has a sticky error."""
    context = peek_context_stack()
    if context is None:
        raise DriverError("INVALID_CONTEXT", "no context is current on this thread")
    raise_unless(context.is_live, "CONTEXT_IS_DESTROYED")
    return context


def get_current_context() -> Context:
    return get_current_context_unchecked().check_usable()


def get_primary_context(device: Device) -> Context:
    if device not in state.primary_contexts:
        state.primary_contexts[device] = Context(device, is_primary=True)
    return state.primary_contexts[device]


def validate_context_flags(flags: int) -> int:
    raise_unless(flags <= 0xFF and (flags & 7).bit_count() <= 1)
    return flags


def retain_primary_context(device: Device) -> Context:
    context = get_primary_context(device)
    context.reference_count += 1
    context.is_active = True
    return context


def release_primary_context(device: Device) -> None:
    context = get_primary_context(device)
    raise_unless(context.reference_count, "INVALID_CONTEXT", "the primary context is not retained")
    context.reference_count -= 1
    if not context.reference_count:
        context.reset()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The mutable state of the simulated driver. `state` is the only instance in a process."""

from __future__ import annotations

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from .address_space import AddressSpace
from .lock import ConditionVariable, Lock

if TYPE_CHECKING:
    from .commands import Command
    from .context import Context
    from .device import Device
    from .errors import DriverError
    from .handle import Handle
    from .memory_pool import MemoryPool
    from .stream import Capture


class ThreadState(threading.local):
    """The driver state that each host thread has its own copy of."""

    def __init__(self) -> None:
        self.context_stack: list[Context] = []
        self.capture_mode = "GLOBAL"  # Set by cuThreadExchangeStreamCaptureMode.
        self.in_callback = False  # True on the thread that runs host functions.
        self.last_error: DriverError | None = None  # cuGetErrorString reports its detail.
        # The following attributes describe the current driver call.
        self.uses_per_thread_stream = False  # Whether stream 0 is the per-thread default stream.
        self.on_error: Callable[[], None] | None = None  # Called if the driver call fails.


class DriverState:
    """The root of the model. `lock` guards every attribute except `thread`."""

    def __init__(self) -> None:
        self.lock = Lock()
        self.thread = ThreadState()
        self.is_initialized = False
        self.interned_strings: dict[bytes, bytes] = {}  # Keeps the C strings that were returned to callers alive.

        self.devices: list[Device] = []
        self.primary_contexts: dict[Device, Context] = {}
        self.handles: dict[int, Handle] = {}  # Every live context, stream, event, graph, module and pool.
        self.captures: list[Capture] = []  # The active stream captures.
        self.handle_ids = itertools.count(1)
        self.allocation_ids = itertools.count(1)
        self.grid_ids = itertools.count(1)

        self.address_space = AddressSpace()
        self.default_pools: dict[object, MemoryPool] = {}
        self.current_pools: dict[MemoryPool, MemoryPool] = {}  # Maps a default pool to the pool that replaces it.
        self.graph_allocation_ends: dict[int, int] = {}  # Maps the address of each allocation node to its end.
        # The addresses that a launched graph allocates and that no submitted work frees.
        self.unfreed_graph_allocations: set[int] = set()

        self.has_worker_threads = False
        self.runnable_commands: deque[Command] = deque()
        self.host_calls: deque[tuple[Callable[[], object], Command]] = deque()  # With their completion commands.
        self.command_runnable = ConditionVariable(self.lock)
        self.host_call_queued = ConditionVariable(self.lock)
        self.command_completed = ConditionVariable(self.lock)


state = DriverState()
os.register_at_fork(
    before=state.lock.before_fork, after_in_parent=state.lock.after_fork, after_in_child=state.lock.after_fork
)

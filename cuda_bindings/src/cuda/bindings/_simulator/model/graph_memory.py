# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The tasks of graph memory nodes."""

from __future__ import annotations

from typing import Any

from .allocation import READ_WRITE, parse_access_descriptors
from .commands import CommandSteps, run_action
from .device import Device
from .errors import raise_not_supported, raise_unless
from .graph import Task
from .memory_pool import get_device_default_pool, resolve_pool_location
from .state import state


class MemAllocTask(Task):
    """An allocation node. Its address is fixed at creation, and is mapped from each run of the node until a free."""

    node_type = "MEM_ALLOC"

    def __init__(self, device: Device, size: int, access: dict[Device, int]) -> None:
        raise_unless(size)
        self.pool = get_device_default_pool(device, "graphs")
        self.size = size
        self.access = access | {device: READ_WRITE}
        self.address = state.address_space.reserve(size)
        state.graph_allocation_ends[self.address] = self.address + size

    def run(self) -> CommandSteps:
        self.pool.allocate(self.size, "an allocation node", self.address).access = self.access
        yield from ()

    @classmethod
    def from_params(cls, parameters: Any) -> MemAllocTask:
        kind, device = resolve_pool_location(parameters.poolProps.location, parameters.poolProps.allocType)
        if kind != "device" or device is None:
            raise_not_supported("an allocation node for host or managed memory")
        raise_unless(not int(parameters.poolProps.handleTypes), "NOT_SUPPORTED")
        task = cls(device, parameters.bytesize, parse_access_descriptors(parameters.accessDescs))
        parameters.dptr = task.address
        return task

    def write_params(self, parameters: Any) -> None:
        parameters.poolProps, parameters.bytesize, parameters.dptr = self.pool.properties, self.size, self.address


class MemFreeTask(Task):
    node_type = "MEM_FREE"

    def __init__(self, address: int) -> None:
        raise_unless(
            address in state.graph_allocation_ends, detail="a graph can free only an address from an allocation node"
        )
        self.address = address

    def run(self) -> CommandSteps:
        return run_action(
            lambda: state.address_space.remove(state.address_space.get_allocation(self.address), "a free node")
        )

    @classmethod
    def from_params(cls, parameters: Any) -> MemFreeTask:
        return cls(int(parameters.dptr))

    def write_params(self, parameters: Any) -> None:
        parameters.dptr = self.address

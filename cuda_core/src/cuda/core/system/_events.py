# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""NVML events of a GPU, and of the system's set of GPUs."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from functools import partial

from cuda.bindings import nvml
from cuda.core.system._descriptors import Record, RecordList, T, define_field
from cuda.core.system._device import Device, wrap_device_handle
from cuda.core.system._enum_codes import decode_enum, encode_mask
from cuda.core.system._library import ensure_nvml_initialized
from cuda.core.system.typing import EventType, SystemEventType


def free_on_finalize(owner: object, free: Callable[[int], object], handle: int) -> int:
    """Call `free(handle)` when `owner` is finalized, except in a forked child or at exit. Return `handle`."""
    creator_pid = os.getpid()

    def free_in_creator() -> None:
        if os.getpid() == creator_pid:
            free(handle)

    weakref.finalize(owner, free_in_creator).atexit = False
    return handle


def wait_interruptibly(wait: Callable[[int], T], timeout_ms: int) -> T:
    """Call `wait` with `timeout_ms`. For 0 (no timeout), repeat short waits so that Ctrl-C can interrupt them."""
    while timeout_ms == 0:
        with contextlib.suppress(nvml.TimeoutError):
            return wait(200)
    return wait(timeout_ms)


class EventData(Record):
    """A GPU event. Properties other than `device` and `event_type` are valid only for an Xid error."""

    event_type = define_field("event_type", partial(decode_enum, EventType), "The type of the event.")

    @property
    def device(self) -> Device:
        """The GPU on which the event occurred."""
        return wrap_device_handle(self._record.device_)

    @property
    def event_data(self) -> int:
        """The Xid error code."""
        return self._get_xid_field("event_data")

    @property
    def gpu_instance_id(self) -> int:
        """The MIG GPU instance that had the error, or 0xFFFFFFFF."""
        return self._get_xid_field("gpu_instance_id")

    @property
    def compute_instance_id(self) -> int:
        """The MIG compute instance that had the error, or 0xFFFFFFFF."""
        return self._get_xid_field("compute_instance_id")

    def _get_xid_field(self, name: str) -> int:
        if self.event_type != EventType.XID_CRITICAL_ERROR:
            raise ValueError(f"{name} is available only for an Xid error, but event_type is {self.event_type}")
        return int(getattr(self._record, name))


class DeviceEvents:
    """A subscription to GPU events, returned by Device.register_events()."""

    def __init__(self, device_handle: int, events: EventType | str | list[EventType | str]) -> None:
        mask = encode_mask(EventType, events)
        self._event_set = free_on_finalize(self, nvml.event_set_free, nvml.event_set_create())
        nvml.device_register_events(device_handle, mask, self._event_set)

    def wait(self, timeout_ms: int = 0) -> EventData:
        """Return the next event. Raises system.TimeoutError after `timeout_ms`; 0 means no timeout."""
        return EventData(wait_interruptibly(partial(nvml.event_set_wait_v2, self._event_set), timeout_ms))


class SystemEvent(Record):
    """The binding of a GPU to the driver, or its unbinding."""

    event_type = define_field(
        "event_type", partial(decode_enum, SystemEventType), "Whether the GPU was bound or unbound."
    )
    gpu_id = define_field("gpu_id", int, "The PCI domain, bus and device numbers, packed in 16, 8 and 8 bits.")

    @property
    def device(self) -> Device:
        """The GPU on which the event occurred."""
        gpu_id = self.gpu_id
        return Device(pci_bus_id=f"{gpu_id >> 16:08X}:{gpu_id >> 8 & 0xFF:02X}:{gpu_id & 0xFF:02X}.0")


class SystemEvents(RecordList[SystemEvent]):
    """The events returned by one call of RegisteredSystemEvents.wait()."""


class RegisteredSystemEvents:
    """A subscription to system events, returned by register_events()."""

    def __init__(self, events: SystemEventType | str | list[SystemEventType | str]) -> None:
        mask = encode_mask(SystemEventType, events)
        ensure_nvml_initialized()
        self._event_set = free_on_finalize(self, nvml.system_event_set_free, nvml.system_event_set_create())
        nvml.system_register_events(mask, self._event_set)

    def wait(self, timeout_ms: int = 0, buffer_size: int = 1) -> SystemEvents:
        """Return up to `buffer_size` events. `timeout_ms` is as in DeviceEvents.wait()."""
        events = wait_interruptibly(
            lambda timeout: nvml.system_event_set_wait(self._event_set, timeout, buffer_size), timeout_ms
        )
        return SystemEvents(map(SystemEvent, events))


def register_events(events: SystemEventType | str | list[SystemEventType | str]) -> RegisteredSystemEvents:
    """Subscribe to `events`, which report GPUs that are bound to or unbound from the driver."""
    return RegisteredSystemEvents(events)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory Management: IPC handles."""

import ctypes

from cuda.bindings import driver

from ...model.allocation import HostMapping
from ...model.context import get_current_context
from ...model.errors import DriverError, raise_unless
from ...model.event import Event, IpcEvent
from ...model.ipc import add_imported_allocation, open_ipc_handle, write_ipc_handle
from ...model.state import state
from ..dispatch import export_function


@export_function
def cuIpcGetMemHandle(result: driver.CUipcMemHandle, address: int) -> None:
    allocation = state.address_space.get_allocation(address)
    raise_unless(allocation.origin in ("cuMemAlloc", "cuMemAllocPitch") and allocation.context)
    if not allocation.host_mapping or allocation.host_mapping.descriptor is None:
        # Move the contents to a shareable mapping. The device address does not change.
        get_current_context().wait_until_idle()
        host_mapping = HostMapping(allocation.size, shareable=True)
        ctypes.memmove(host_mapping.address, allocation.host_address, allocation.size)
        allocation.host_mapping = host_mapping
        state.address_space.generation += 1
    write_ipc_handle(result, allocation.host_mapping, 0)


@export_function
def cuIpcOpenMemHandle_v2(ipc_handle: driver.CUipcMemHandle, flags: int) -> int:
    context = get_current_context()
    raise_unless(flags <= 1)
    host_mapping = open_ipc_handle(ipc_handle, same_process_status="INVALID_CONTEXT")[0]
    return add_imported_allocation(host_mapping, "cuIpcOpenMemHandle", context.device, context=context).start


@export_function
def cuIpcCloseMemHandle(address: int) -> None:
    allocation = state.address_space.get_allocation_at_base(address)
    raise_unless(allocation.origin == "cuIpcOpenMemHandle")
    get_current_context().wait_until_idle()
    state.address_space.remove(allocation, "cuIpcCloseMemHandle")


@export_function
def cuIpcGetEventHandle(result: driver.CUipcEventHandle, event: Event) -> None:
    if not isinstance(event, IpcEvent):
        raise DriverError("INVALID_HANDLE", "the event was not created with CU_EVENT_INTERPROCESS")
    write_ipc_handle(result, event.host_mapping, event.flags)


@export_function
def cuIpcOpenEventHandle(ipc_handle: driver.CUipcEventHandle) -> Event:
    host_mapping, flags = open_ipc_handle(ipc_handle, same_process_status="INVALID_CONTEXT")
    return IpcEvent(get_current_context(), flags, host_mapping)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Stream Ordered Memory Allocator section of cuda.h."""

import ctypes
import os

from cuda.bindings import driver
from cuda.bindings._internal.memfd import create_memfd

from ..model.allocation import READ_WRITE, parse_access_descriptors
from ..model.commands import run_action
from ..model.device import resolve_location
from ..model.errors import DriverError, raise_not_supported, raise_unless
from ..model.graph_memory import MemAllocTask, MemFreeTask
from ..model.ipc import (
    HANDLE_TYPE_FILE_DESCRIPTOR,
    IPC_FORMAT_VERSION,
    add_imported_allocation,
    open_ipc_handle,
    read_export_trailer,
    write_ipc_handle,
)
from ..model.memory_pool import POOL_REUSE_ATTRIBUTES, MemoryPool, get_current_pool, get_default_pool, set_current_pool
from ..model.state import state
from ..model.stream import Stream, check_allowed_during_capture
from ..model.structs import struct_to_bytes, view_struct_array
from .arguments import store_scalar
from .device import cuDeviceGetMemPool
from .dispatch import export_function


@export_function
def cuMemGetDefaultMemPool(location: driver.CUmemLocation, allocation_type: int) -> MemoryPool:
    return get_default_pool(location, allocation_type)


@export_function
def cuMemGetMemPool(location: driver.CUmemLocation, allocation_type: int) -> MemoryPool:
    return get_current_pool(get_default_pool(location, allocation_type))


@export_function
def cuMemSetMemPool(location: driver.CUmemLocation, allocation_type: int, pool: MemoryPool) -> None:
    set_current_pool(get_default_pool(location, allocation_type), pool)


@export_function
def cuMemPoolCreate(properties: driver.CUmemPoolProps) -> MemoryPool:
    return MemoryPool(properties)


@export_function
def cuMemPoolDestroy(pool: MemoryPool) -> None:
    raise_unless(not pool.is_default, detail="a default pool cannot be destroyed")
    pool.unregister()


@export_function
def cuMemPoolTrimTo(pool: MemoryPool, min_bytes_to_keep: int) -> None:
    """Do nothing: simulated pools do not cache freed memory."""


@export_function
def cuMemPoolGetAttribute(pool: MemoryPool, attribute: str, result: int) -> None:
    properties = pool.properties
    uint64_attributes = pool.get_statistics() | {
        "RELEASE_THRESHOLD": pool.attributes["RELEASE_THRESHOLD"],
        "MAX_POOL_SIZE": properties.maxSize,
    }
    int_attributes = pool.attributes | {"HW_DECOMPRESS_ENABLED": 0, "ALLOCATION_TYPE": properties.allocType}
    int_attributes |= {"EXPORT_HANDLE_TYPES": properties.handleTypes, "LOCATION_TYPE": properties.location.type}
    int_attributes |= {"LOCATION_ID": properties.location.id}
    if attribute not in uint64_attributes | int_attributes:
        raise_not_supported(f"the pool attribute {attribute}")
    store_scalar(
        result, "Q" if attribute in uint64_attributes else "i", (int_attributes | uint64_attributes)[attribute]
    )


@export_function
def cuMemPoolSetAttribute(pool: MemoryPool, attribute: str, value: int) -> None:
    raise_unless(value)
    if attribute in pool.attributes:
        value_type = ctypes.c_int if attribute in POOL_REUSE_ATTRIBUTES else ctypes.c_uint64
        pool.attributes[attribute] = value_type.from_address(value).value
    else:
        pool.reset_high_watermark(attribute, value)


@export_function
def cuMemPoolSetAccess(pool: MemoryPool, descriptors: int, count: int) -> None:
    access = parse_access_descriptors(view_struct_array(driver.CUmemAccessDesc, descriptors, count))
    raise_unless(
        pool.kind != "device" or not pool.device or access.get(pool.device, READ_WRITE) == READ_WRITE, "INVALID_DEVICE"
    )
    pool.access.update(access)


@export_function
def cuMemPoolGetAccess(pool: MemoryPool, location: driver.CUmemLocation) -> int:
    device = resolve_location(location)
    return pool.access.get(device, 0) if device else READ_WRITE * (pool.kind != "device")


@export_function
def cuMemAllocFromPoolAsync(size: int, pool: MemoryPool, stream: Stream) -> int:
    if not size:
        return 0
    if not stream.capture:
        stream.check_can_submit()
        check_allowed_during_capture("cuMemAllocAsync")
        return pool.allocate(size, "a memory pool").start
    if pool.kind != "device" or pool.device is None:
        raise_not_supported("capturing an allocation of host or managed memory")
    task = MemAllocTask(pool.device, size, dict(pool.access))
    stream.submit(task)
    return task.address


@export_function
def cuMemAllocAsync(size: int, stream: Stream) -> int:
    return cuMemAllocFromPoolAsync(size, cuDeviceGetMemPool(stream.context.device), stream)


@export_function
def cuMemFreeAsync(address: int, stream: Stream) -> None:
    if not address:
        return
    if stream.capture:
        state.thread.on_error = None
        stream.submit(MemFreeTask(address))
    elif address in state.graph_allocation_ends:
        # The graph launch that allocates `address` may still be pending, so the allocation may not exist yet.
        raise_unless(
            address in state.unfreed_graph_allocations,
            detail="the graph allocation is already freed, or its graph has not been launched",
        )
        stream.enqueue(MemFreeTask(address).run())
        state.unfreed_graph_allocations.remove(address)
    else:
        allocation = state.address_space.get_allocation_at_base(address)
        raise_unless(
            allocation.pool or allocation.origin == "cuMemAlloc", detail=f"cuMemFreeAsync cannot free {allocation}"
        )
        stream.enqueue(
            run_action(lambda: state.address_space.remove(allocation, "cuMemFreeAsync")), runs_after_fault=True
        )
        allocation.is_free_pending = True
        if allocation.pool and not allocation.pool.is_imported:
            allocation.pool.used_bytes -= allocation.size


@export_function
def cuMemPoolExportToShareableHandle(result: int, pool: MemoryPool, handle_type: int, flags: int) -> None:
    raise_unless(
        result and pool.shareable and not pool.is_imported and handle_type == HANDLE_TYPE_FILE_DESCRIPTOR and not flags
    )
    descriptor = create_memfd("simulated CUDA pool")
    os.write(descriptor, struct_to_bytes(pool.properties) + IPC_FORMAT_VERSION)
    store_scalar(result, "i", descriptor)


@export_function
def cuMemPoolImportFromShareableHandle(descriptor: int, handle_type: int, flags: int) -> MemoryPool:
    raise_unless(handle_type == HANDLE_TYPE_FILE_DESCRIPTOR and not flags)
    pool = MemoryPool(read_export_trailer(descriptor, driver.CUmemPoolProps)[0])
    pool.is_imported = True
    return pool


@export_function
def cuMemPoolExportPointer(result: driver.CUmemPoolPtrExportData, address: int) -> None:
    allocation = state.address_space.get_allocation(address)
    if not allocation.pool or not allocation.pool.shareable or not allocation.host_mapping:
        raise DriverError(detail=f"{allocation} are not from an exportable pool")
    write_ipc_handle(result, allocation.host_mapping, 0)


@export_function
def cuMemPoolImportPointer(pool: MemoryPool, ipc_handle: driver.CUmemPoolPtrExportData) -> int:
    raise_unless(pool.is_imported)
    allocation = pool.imports.get(struct_to_bytes(ipc_handle))
    if (
        allocation is None
        or allocation.is_free_pending
        or state.address_space.find_allocation(allocation.start) is not allocation
    ):
        host_mapping = open_ipc_handle(ipc_handle, same_process_status=None)[0]
        allocation = add_imported_allocation(
            host_mapping, "cuMemPoolImportPointer", pool.device, access=pool.access, pool=pool
        )
        pool.imports[struct_to_bytes(ipc_handle)] = allocation
    return allocation.start

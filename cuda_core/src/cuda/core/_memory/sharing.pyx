# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Inter-process sharing of memory pools and their buffers.

A pool is transferred once, as a file descriptor, and is identified by its UUID afterwards. The driver does not count
imports, so within a process all resources of a pool share one Pool, and all Buffers of a descriptor share one mapping.

Pickles refer to `import_pool`, `from_registry` and `receive_buffer` by module and name.
"""

cimport cython
from libc.string cimport memcpy

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, create_buffer, get_allocation
from cuda.core._memory.pools cimport Pool, PoolResource, ShareableResource, get_open_pool, wrap_pool_memory
from cuda.core._memory.release cimport MemoryRelease
from cuda.core._memory.resource cimport MemoryResource
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.process cimport check_status, require_same_process
from cuda.core._runtime.stream_state cimport StreamState
from cuda.core._runtime.use_tracker cimport UseTracker
from cuda.core._stream cimport bind_stream, get_default_stream

import os
import threading
import time
from multiprocessing import reduction
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from cuda.bindings import driver
from cuda.core._base.errors import UnavailableAttributeError, handle_return
from cuda.core._memory.descriptors import IPCAllocationHandle, PoolBufferDescriptor, reduce_with_version
from cuda.core._runtime import factories
from cuda.core._runtime.ipc_refcount import InTransitImportLock, IpcExport, lock_import

if TYPE_CHECKING:
    from cuda.core._device import Device

cdef object resources_by_uuid = WeakValueDictionary()
cdef object pools_by_handle = WeakValueDictionary()
cdef object shared_allocations = WeakValueDictionary()
cdef object import_mutex = threading.RLock()


cdef class SharedAllocation:
    """The IPC state of pool memory that this process has exported or imported."""

    cdef readonly object descriptor
    cdef cy.CUdeviceptr address
    cdef object ipc_export
    cdef object import_lock
    cdef Py_ssize_t alias_count
    cdef bint is_revoked
    cdef object __weakref__

    def try_revoke(self) -> bool:
        """Return whether the memory may be freed now. After a True result, it can no longer be imported."""
        revoke_export = None if self.ipc_export is None else self.ipc_export.try_revoke
        with cython.critical_section(self):
            if self.alias_count == 0 and (revoke_export is None or revoke_export()):
                self.is_revoked = True
            return self.is_revoked

    def mark_freed(self) -> object:
        """Return the import lock, which the caller must retain until the free is complete."""
        import_lock, self.import_lock = self.import_lock, None
        return import_lock


cdef class AllocationAlias:
    """An additional import of memory that this process has already mapped. It defers the free until mark_freed()."""

    cdef SharedAllocation shared

    def mark_freed(self) -> None:
        with cython.critical_section(self.shared):
            self.shared.alias_count -= 1

    @property
    def descriptor(self) -> object:
        return self.shared.descriptor

    def try_revoke(self) -> bool:
        return True


cdef Buffer create_alias(SharedAllocation shared, PoolResource resource, StreamState stream):
    """Return a new Buffer that aliases `shared`, or None if the memory is being freed."""
    cdef AllocationAlias alias = AllocationAlias.__new__(AllocationAlias)
    with cython.critical_section(shared):
        if shared.is_revoked:
            return None
        shared.alias_count += 1
        alias.shared = shared
    cdef Buffer buffer = create_buffer(shared.address, shared.descriptor.size, resource.location)
    cdef MemoryRelease release = MemoryRelease.__new__(MemoryRelease)
    release.stream, release.context, release.ipc_state = stream, stream.context, alias
    buffer.allocation.resource, buffer.allocation.release = resource, release
    return buffer


cdef int share_allocation(MemoryRelease release, object descriptor, object ipc_export, object import_lock) except -1:
    cdef SharedAllocation shared = SharedAllocation.__new__(SharedAllocation)
    shared.descriptor, shared.address = descriptor, release.address
    shared.ipc_export, shared.import_lock = ipc_export, import_lock
    key = (<PoolResource>release.resource).pool, descriptor.data, descriptor.export_id
    release.ipc_state = shared_allocations[key] = shared
    return 0


def export_pool(resource: Any) -> None:
    cdef Pool pool = get_open_pool(<ShareableResource?>resource)
    cdef int fd = -1
    with nogil:
        status = cy.cuMemPoolExportToShareableHandle(
            &fd, pool.handle, cy.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0
        )
    check_status(status, "exporting a memory pool")
    pool.ipc_handle = IPCAllocationHandle(fd, uuid4(), resource.is_host_accessible)
    pools_by_handle[int(pool)] = pool
    register_pool(resource, pool.ipc_handle.uuid)


def import_pool(cls: type, device: Device | int | None, handle: IPCAllocationHandle | int) -> Any:
    """Return a `cls` for a pool exported by another process. `device` is None for a host pool."""
    cdef ShareableResource resource = cls.__new__(cls)
    cdef Pool pool = Pool.__new__(Pool)
    cdef size_t fd
    uuid = getattr(handle, "uuid", None)
    registered = find_registered_resource(uuid)
    is_host_pool = getattr(handle, "_is_host_pool", None) if registered is None else registered.is_host_accessible
    if is_host_pool not in (None, device is None):
        expected = "PinnedMemoryResource" if is_host_pool else "DeviceMemoryResource"
        raise TypeError(f"alloc_handle is the handle of a {expected}, so {cls.__name__} cannot import it")
    if registered is not None:
        return registered
    resource.default_device_id = resolve_device_id(device)
    resource.location = -1 if device is None else resource.default_device_id
    pool.ipc_handle = IPCAllocationHandle(os.dup(int(handle)), None, device is None)
    fd = int(pool.ipc_handle)
    with import_mutex:
        with nogil:
            status = cy.cuMemPoolImportFromShareableHandle(
                &pool.handle, <void*>fd, cy.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0
            )
        check_status(status, "importing a memory pool")
        resource.pool = pools_by_handle.setdefault(int(pool), pool)
        pool.is_owned, pool.is_mapped, pool.frees = resource.pool is pool, True, UseTracker()
    resource.grant_default_device_access()
    reduction.register(cls, reduce_pool_with_handle)
    if uuid is None:
        return resource
    return register_pool(resource, uuid)


cdef object find_registered_resource(object uuid):
    resource = resources_by_uuid.get(uuid)
    return None if resource is None or resource.is_closed else resource


def register_pool(resource: Any, uuid: UUID) -> Any:
    cdef Pool pool = get_open_pool(<ShareableResource?>resource)
    registered = find_registered_resource(uuid)
    if registered is not None:
        return registered
    if resource.allocation_handle.uuid not in (None, uuid):
        raise ValueError(f"this pool is already registered as {resource.uuid}")
    pool.ipc_handle._uuid = uuid
    resources_by_uuid[uuid] = resource
    reduction.register(type(resource), reduce_pool_with_handle)
    return resource


def from_registry(uuid: UUID) -> Any:
    resource = find_registered_resource(uuid)
    if resource is None:
        raise RuntimeError(
            f"Memory resource {uuid} was not found in this process. "
            "Send it through multiprocessing first, and keep a reference to it."
        )
    return resource


def reduce_pool_with_handle(resource: Any) -> tuple[Any, ...]:
    device = None if resource.device_id < 0 else factories.Device(resource.device_id)
    return reduce_with_version(import_pool, type(resource), device, resource.allocation_handle)


def reduce_pool_by_uuid(resource: Any) -> tuple[Any, ...]:
    """Return a `__reduce__` value with only the UUID of `resource`: pickle cannot transfer a file descriptor."""
    if resource.allocation_handle.uuid is None:
        raise RuntimeError("This pool cannot be pickled because it has no UUID. Call register() first.")
    return reduce_with_version(from_registry, resource.uuid)


def export_buffer(buffer: Buffer) -> PoolBufferDescriptor:
    cdef Allocation allocation = get_allocation(buffer)
    cdef cy.CUmemPoolPtrExportData export_data
    require_same_process(allocation)
    cdef MemoryRelease release = allocation.release if isinstance(allocation.release, MemoryRelease) else None
    if release is None or release.ipc_state is None:
        require_ipc_enabled(allocation.resource)
        data = bytes(sizeof(export_data))
        if allocation.size:
            with nogil:
                status = cy.cuMemPoolExportPointer(&export_data, allocation.address)
            check_status(status, "exporting a buffer")
            data = (<char*>&export_data)[:sizeof(export_data)]
        with import_mutex:
            if release.ipc_state is None:
                ipc_export = IpcExport()
                descriptor = PoolBufferDescriptor(allocation.size, data, ipc_export.export_id)
                share_allocation(release, descriptor, ipc_export, None)
    return release.ipc_state.descriptor


cdef int require_ipc_enabled(object resource) except -1:
    if not isinstance(resource, ShareableResource) or get_open_pool(<PoolResource>resource).ipc_handle is None:
        raise UnavailableAttributeError(
            f"Memory resource is not IPC-enabled: {resource!r}. Use a DeviceMemoryResource or a PinnedMemoryResource "
            "with ipc_enabled=True, or a VirtualMemoryResource."
        )
    return 0


def import_buffer(resource: Any, descriptor: Any, stream: Any) -> Buffer:
    cdef SharedAllocation shared
    cdef Buffer buffer = None
    if not isinstance(resource, MemoryResource):
        raise TypeError(f"mr must be a MemoryResource, not {type(resource).__name__}")
    require_ipc_enabled(resource)
    if not isinstance(descriptor, PoolBufferDescriptor):
        raise TypeError(f"ipc_descriptor must be the descriptor of a pool buffer, not a {type(descriptor).__name__}")
    cdef StreamState stream_state = bind_stream(stream, (<PoolResource>resource).default_device_id)
    if descriptor.size == 0:
        return wrap_pool_memory(resource, get_open_pool(resource), 0, 0, stream_state)
    with import_mutex:
        shared = shared_allocations.get(((<PoolResource>resource).pool, descriptor.data, descriptor.export_id))
        if shared is not None:
            buffer = create_alias(shared, resource, stream_state)
        if buffer is None:
            wait_until_freed(shared)
            buffer = import_pool_pointer(resource, descriptor, stream_state)
    if buffer.size != descriptor.size:
        raise ValueError(f"ipc_descriptor.size is {descriptor.size}, but the buffer has {buffer.size} bytes")
    return buffer


cdef int wait_until_freed(SharedAllocation shared) except -1:
    """Wait while another thread is between try_revoke() and its free, which would unmap a new import of `shared`."""
    deadline = time.monotonic() + 1
    while shared is not None and shared.import_lock is not None and time.monotonic() < deadline:
        time.sleep(0)
    return 0


cdef Buffer import_pool_pointer(PoolResource resource, object descriptor, StreamState stream_state):
    cdef Pool pool = get_open_pool(resource)
    cdef cy.CUmemPoolPtrExportData export_data
    cdef cy.CUdeviceptr address = 0
    cdef bytes data = descriptor.data
    cdef size_t size = descriptor.size
    if (import_lock := lock_import(descriptor.export_id)) is None:
        raise RuntimeError(
            f"This buffer of {size} bytes was freed by the exporting process before it was imported. "
            "Keep it open until the import, or send the Buffer itself through multiprocessing."
        )
    memcpy(&export_data, <char*>data, sizeof(export_data))
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        with nogil:
            status = cy.cuMemPoolImportPointer(&address, pool.handle, &export_data)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "importing a buffer")
    cdef Buffer buffer = wrap_pool_memory(resource, pool, address, size, stream_state)
    share_allocation(<MemoryRelease>buffer.allocation.release, descriptor, None, import_lock)
    result = driver.cuPointerGetAttribute(driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)
    allocation_size = handle_return(result)
    if size > allocation_size:
        raise ValueError(f"ipc_descriptor.size is {size}, but the allocation has {allocation_size} bytes")
    return buffer


def reduce_buffer(buffer: Buffer) -> tuple[Any, ...]:
    descriptor = buffer.ipc_descriptor
    import_lock = InTransitImportLock(getattr(descriptor, "export_id", None))
    return reduce_with_version(receive_buffer, buffer.memory_resource, descriptor, import_lock)


def receive_buffer(resource: Any, descriptor: Any, import_lock: object) -> Buffer:
    """Unpickle a Buffer. `import_lock` prevents the exporter from freeing the memory before the import."""
    return Buffer.from_ipc_descriptor(resource, descriptor, stream=get_default_stream())

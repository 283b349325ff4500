# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory resources backed by the driver's stream-ordered memory pools."""

cimport cython

from cuda.core._memory.buffer cimport create_buffer, import_sharing_module, to_byte_count
from cuda.core._memory.driver_structs cimport set_device_access, set_pool_properties
from cuda.core._memory.release cimport MemoryRelease, free_async, record_allocation, set_resource
from cuda.core._memory.resource cimport FREE_IN_STREAM, register_free_policy
from cuda.core._runtime.allocation cimport set_pending_uses
from cuda.core._runtime.backpressure cimport AllocationRetry, process_before_allocation, should_retry_allocation
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    pop_context_if_pushed,
    push_context_if_needed,
)
from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.deferred_release cimport PendingRelease, submit_release
from cuda.core._runtime.process cimport (
    can_release,
    check_status,
    enter_relaxed_capture_mode,
    get_device_attribute,
    raise_closed_error,
    require_same_process,
    restore_capture_mode,
    warn_on_error,
)
from cuda.core._stream cimport bind_stream

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import UnavailableAttributeError, convert_options, create_driver_error, handle_return
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from collections.abc import Iterable
    from uuid import UUID

    from cuda.core._device import Device
    from cuda.core._memory.descriptors import IPCAllocationHandle
    from cuda.core._memory.peer_access import PeerAccessSet
    from cuda.core._stream import Stream
    from cuda.core.typing import DevicePointerType


@dataclass
class DeviceMemoryResourceOptions:
    """`ipc_enabled` allows other processes to import the pool. `max_size` is in bytes; 0 is the driver default."""

    ipc_enabled: bool = False
    max_size: int = 0


@dataclass
class PinnedMemoryResourceOptions:
    """As DeviceMemoryResourceOptions. `numa_id` selects the host NUMA node to allocate on."""

    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


@cython.no_gc
cdef class Pool(Resource):
    """A CUmemoryPool, which is destroyed only after all its allocations have been freed.

    Driver 13.0 eventually crashes or hangs if a pool is destroyed before the driver has observed the completion of
    those frees, which happens only during a synchronization.
    """

    def __int__(self) -> int:
        require_same_process(self)
        return <size_t>self.handle

    def __dealloc__(self):
        cdef PoolRelease release
        if self.is_owned and can_release(self):
            release = PoolRelease.__new__(PoolRelease)
            release.handle, release.can_be_emptied = self.handle, self.can_be_emptied
            set_pending_uses(release, self.frees)
            submit_release(release)


cdef class PoolRelease(PendingRelease):
    cdef cy.CUmemoryPool handle
    cdef bint can_be_emptied

    cdef bint run(self) except -1:
        cdef cy.cuuint64_t used_bytes = 0, reserved_bytes = 0
        cdef cy.CUresult status = cy.CUDA_SUCCESS
        cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
        try:
            with nogil:
                if self.can_be_emptied:
                    cy.cuMemPoolTrimTo(self.handle, 0)
                    cy.cuMemPoolGetAttribute(self.handle, cy.CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used_bytes)
                    cy.cuMemPoolGetAttribute(self.handle, cy.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved_bytes)
                # Memory that is still in use was allocated through the raw handle and may never be freed, so it does
                # not delay the destruction.
                if used_bytes or not reserved_bytes:
                    status = cy.cuMemPoolDestroy(self.handle)
        finally:
            restore_capture_mode(mode)
        if (reserved_bytes and not used_bytes) or status == cy.CUDA_ERROR_NOT_PERMITTED:
            return False
        warn_on_error(status, self.get_operation())
        return True

    cdef str get_operation(self):
        return "destroying a memory pool"


cdef class PoolAttributes:
    """The attributes of a memory pool, queried from the driver on every access. This object retains the pool."""

    cdef Pool pool

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("PoolAttributes cannot be constructed directly. Use the attributes property of a resource.")

    @property
    def reuse_follow_event_dependencies(self) -> bool:
        """Whether memory freed in one stream may be reused by a stream that waits for that free."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES) != 0

    @property
    def reuse_allow_opportunistic(self) -> bool:
        """Whether memory whose free has completed may be reused by a stream with no dependency on that free."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC) != 0

    @property
    def reuse_allow_internal_dependencies(self) -> bool:
        """Whether the driver may insert a stream dependency in order to reuse memory."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) != 0

    @property
    def release_threshold(self) -> int:
        """The number of reserved bytes above which a synchronization releases unused memory to the system."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)

    @property
    def reserved_mem_current(self) -> int:
        """The number of bytes reserved by the pool, whether allocated or not."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)

    @property
    def reserved_mem_high(self) -> int:
        """The high-water mark of reserved_mem_current."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)

    @property
    def used_mem_current(self) -> int:
        """The number of bytes currently allocated from the pool."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_USED_MEM_CURRENT)

    @property
    def used_mem_high(self) -> int:
        """The high-water mark of used_mem_current."""
        return get_pool_attribute(self.pool, cy.CU_MEMPOOL_ATTR_USED_MEM_HIGH)

    def __repr__(self) -> str:
        names = [name for name in vars(PoolAttributes) if not name.startswith("_")]
        return f"PoolAttributes({', '.join([f'{name}={getattr(self, name)}' for name in names])})"


cdef cy.cuuint64_t get_pool_attribute(Pool pool, cy.CUmemPool_attribute attribute) except? 1:
    # For a boolean attribute the driver writes a 32-bit int, which is the low half of `value`.
    cdef cy.cuuint64_t value = 0
    require_same_process(pool)
    with nogil:
        status = cy.cuMemPoolGetAttribute(pool.handle, attribute, &value)
    check_status(status, "querying a memory pool attribute")
    return value


cdef Pool wrap_driver_pool(tuple result):
    cdef Pool pool = Pool.__new__(Pool)
    pool.handle = <cy.CUmemoryPool><size_t>int(handle_return(result, "querying the current memory pool"))
    return pool


cdef int maximize_release_threshold(object pool) except -1:
    """Raise a release threshold of 0 to the maximum.

    With a threshold of 0, every synchronization releases the pool's memory and the next allocation takes milliseconds.
    """
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    if int(handle_return(driver.cuMemPoolGetAttribute(pool, threshold))) == 0:
        handle_return(driver.cuMemPoolSetAttribute(pool, threshold, driver.cuuint64_t(2**64 - 1)))
    return 0


cdef Pool create_pool(
    cy.CUmemAllocationType allocation_type,
    cy.CUmemLocationType location_type,
    int location_id,
    size_t max_size,
    bint is_ipc_enabled,
):
    cdef Pool pool = Pool.__new__(Pool)
    cdef cy.CUmemPoolProps properties
    set_pool_properties(&properties, allocation_type, location_type, location_id, max_size)
    if is_ipc_enabled:
        properties.handleTypes = cy.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    with nogil:
        status = cy.cuMemPoolCreate(&pool.handle, &properties)
    check_status(status, f"creating a memory pool with max_size={max_size}, ipc_enabled={is_ipc_enabled}")
    pool.is_owned, pool.frees = True, UseTracker()
    pool.can_be_emptied = allocation_type == cy.CU_MEM_ALLOCATION_TYPE_PINNED and not is_ipc_enabled
    return pool


cdef int create_owned_pool(
    ShareableResource resource, cy.CUmemLocationType location_type, int location_id, object options
) except -1:
    resource.pool = create_pool(
        cy.CU_MEM_ALLOCATION_TYPE_PINNED,
        location_type,
        location_id,
        to_byte_count(options.max_size),
        options.ipc_enabled,
    )
    if options.ipc_enabled:
        import_sharing_module().export_pool(resource)
    return 0


cdef class PoolResource(DeviceAccessibleResource):
    """A resource backed by a memory pool. `default_device_id` is used if the calling thread has no context."""

    def allocate(self, size: int, *, stream: Stream) -> Buffer:
        """Allocate `size` bytes, usable by work submitted to `stream` after this call."""
        return allocate_from_pool(self, size, stream)

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Stream) -> None:
        to_byte_count(size)  # Raises for an invalid size.
        free_async(int(ptr), bind_stream(stream, self.default_device_id), False)

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Release unused memory to the system, keeping at least `min_bytes_to_keep` bytes reserved."""
        result = driver.cuMemPoolTrimTo(<size_t>get_open_pool(self).handle, to_byte_count(min_bytes_to_keep))
        handle_return(result, "trimming a memory pool")

    def close(self) -> None:
        """Release the pool if this resource owns it. Buffers allocated from the pool remain valid."""
        if self.is_handle_owned:
            self.pool = self.cached_attributes = None

    @property
    def handle(self) -> driver.CUmemoryPool:
        return driver.CUmemoryPool(0 if self.pool is None else <size_t>self.pool.handle)

    @property
    def attributes(self) -> PoolAttributes:
        """The settings and usage statistics of the pool."""
        pool = get_open_pool(self)
        cdef PoolAttributes attributes
        with cython.critical_section(self):
            attributes = <PoolAttributes>self.cached_attributes
            if attributes is None or attributes.pool is not pool:
                attributes = self.cached_attributes = PoolAttributes.__new__(PoolAttributes)
                attributes.pool = pool
        return attributes

    @property
    def is_ipc_enabled(self) -> bool:
        return self.pool is not None and self.pool.ipc_handle is not None

    @property
    def is_mapped(self) -> bool:
        """Whether the pool was imported from another process."""
        return self.pool is not None and self.pool.is_mapped

    @property
    def uuid(self) -> UUID | None:
        """The identifier of an IPC-enabled pool, which is the same in every process, or None."""
        return self.pool.ipc_handle.uuid if self.is_ipc_enabled else None

    @property
    def is_handle_owned(self) -> bool:
        """Whether this resource created or imported the pool. False if it uses the driver's current pool."""
        return self.pool is not None and self.pool.is_owned

    @property
    def is_closed(self) -> bool:
        return self.pool is None

    def __repr__(self) -> str:
        state = "closed" if self.pool is None else f"pool={<size_t>self.pool.handle:#x} device={self.device_id}"
        return f"<{type(self).__name__} {state}>"


register_free_policy(PoolResource, FREE_IN_STREAM)


cdef class ShareableResource(PoolResource):
    """With `ipc_enabled`, the resource and its buffers can be sent to other processes through multiprocessing."""

    @staticmethod
    def from_registry(uuid: UUID) -> ShareableResource:
        """Return the resource that is registered under `uuid` in this process."""
        return import_sharing_module().from_registry(uuid)

    def register(self, uuid: UUID) -> ShareableResource:
        """Register an imported pool under its exporter's `uuid`, and return the resource registered under it."""
        return import_sharing_module().register_pool(self, uuid)

    @property
    def allocation_handle(self) -> IPCAllocationHandle:
        """The pool's file descriptor, for from_allocation_handle() in another process."""
        if get_open_pool(self).ipc_handle is None:
            raise UnavailableAttributeError("Memory resource is not IPC-enabled. Create it with ipc_enabled=True.")
        return self.pool.ipc_handle

    def __reduce__(self) -> tuple[object, ...]:
        return import_sharing_module().reduce_pool_by_uuid(self)

    cdef int grant_default_device_access(self) except -1:
        """Grant `default_device_id` read-write access. Host pools and imported pools initially grant none."""
        cdef cy.CUmemAccessDesc access
        set_device_access(&access, self.default_device_id, cy.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        with nogil:
            status = cy.cuMemPoolSetAccess(self.pool.handle, &access, 1)
        return check_status(status, f"granting device {self.default_device_id} access to a memory pool")


cdef class DeviceMemoryResource(ShareableResource):
    """Stream-ordered device memory, from the device's current pool or, if `options` is not None, from a new pool."""

    def __init__(
        self, device_id: Device | int, options: DeviceMemoryResourceOptions | dict[str, object] | None = None
    ) -> None:
        self.default_device_id = self.location = resolve_device_id(device_id)
        if options is None:
            self.pool = wrap_driver_pool(driver.cuDeviceGetMemPool(self.default_device_id))
            maximize_release_threshold(self.handle)
        else:
            pool_options = convert_options(DeviceMemoryResourceOptions, options)
            create_owned_pool(self, cy.CU_MEM_LOCATION_TYPE_DEVICE, self.default_device_id, pool_options)

    @classmethod
    def from_allocation_handle(
        cls, device_id: Device | int, alloc_handle: IPCAllocationHandle | int
    ) -> DeviceMemoryResource:
        """Import a pool from another process. The resource can import buffers, but cannot allocate."""
        return import_sharing_module().import_pool(cls, factories.Device(device_id), alloc_handle)

    @property
    def peer_accessible_by(self) -> PeerAccessSet:
        """The peer devices that have read-write access to the pool. Changes to the set apply immediately."""
        from cuda.core._memory import peer_access

        return peer_access.PeerAccessSet(get_open_pool(self), self.location)

    @peer_accessible_by.setter
    def peer_accessible_by(self, devices: Iterable[Device | int]) -> None:
        self.peer_accessible_by._replace_members(devices)


cdef class PinnedMemoryResource(ShareableResource):
    """Stream-ordered page-locked host memory that is accessible from the current device."""

    cdef readonly int numa_id

    def __cinit__(self):
        self.location = self.numa_id = -1

    def __init__(self, options: PinnedMemoryResourceOptions | dict[str, object] | None = None) -> None:
        cdef ContextState context = get_current_context()
        self.default_device_id = 0 if context is None else context.device_id
        pool_options = convert_options(PinnedMemoryResourceOptions, options)
        if pool_options.numa_id is not None:
            if operator.index(pool_options.numa_id) < 0:
                raise ValueError(f"numa_id must be >= 0, not {pool_options.numa_id}")
            self.numa_id = pool_options.numa_id
            create_owned_pool(self, cy.CU_MEM_LOCATION_TYPE_HOST_NUMA, self.numa_id, pool_options)
        elif pool_options.ipc_enabled or cy.CUDA_VERSION < 13000 or handle_return(driver.cuDriverGetVersion()) < 13000:
            # An IPC-enabled host pool requires a NUMA node. Before CUDA 13 every host pool requires one, and there is
            # no default host pool.
            numa_node = max(get_device_attribute(cy.CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, self.default_device_id), 0)
            self.numa_id = numa_node if pool_options.ipc_enabled else -1
            create_owned_pool(self, cy.CU_MEM_LOCATION_TYPE_HOST_NUMA, numa_node, pool_options)
        elif options is None:
            host = driver.CUmemLocation()
            host.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST
            self.pool = wrap_driver_pool(
                driver.cuMemGetMemPool(host, driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED)
            )
        else:
            create_owned_pool(self, cy.CU_MEM_LOCATION_TYPE_HOST, 0, pool_options)
        self.grant_default_device_access()

    @classmethod
    def from_allocation_handle(cls, alloc_handle: IPCAllocationHandle | int) -> PinnedMemoryResource:
        """Import a pool from another process for the current device. It can import buffers, but cannot allocate."""
        return import_sharing_module().import_pool(cls, None, alloc_handle)


cdef Pool get_open_pool(PoolResource resource):
    if resource.pool is None:
        raise_closed_error(resource)
    require_same_process(resource.pool)
    return resource.pool


cdef Buffer wrap_pool_memory(PoolResource resource, Pool pool, cy.CUdeviceptr address, size_t size, StreamState stream):
    cdef Buffer buffer = create_buffer(address, size, resource.location)
    cdef MemoryRelease release = set_resource(buffer.allocation, resource, stream, stream.context)
    release.owner, release.pool_frees = pool, pool.frees
    return buffer


cdef Buffer allocate_from_pool(PoolResource resource, object size, object stream):
    cdef Pool pool = get_open_pool(resource)
    if pool.is_mapped:
        raise TypeError("Cannot allocate from a mapped IPC-enabled memory resource. Allocate in the exporting process.")
    cdef size_t size_in_bytes = to_byte_count(size)
    cdef StreamState stream_state = bind_stream(stream, resource.default_device_id)
    cdef cy.CUdeviceptr address = 0
    cdef cy.CUstreamCaptureStatus capture_status = cy.CU_STREAM_CAPTURE_STATUS_NONE
    cdef AllocationRetry retry = AllocationRetry(0, 0, 0, False)
    process_before_allocation()
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        while True:
            with nogil:
                status = cy.cuStreamIsCapturing(stream_state.handle, &capture_status)
                if status == cy.CUDA_SUCCESS and capture_status == cy.CU_STREAM_CAPTURE_STATUS_NONE:
                    status = cy.cuMemAllocFromPoolAsync(&address, size_in_bytes, pool.handle, stream_state.handle)
            if not should_retry_allocation(status, &retry):
                break
    finally:
        pop_context_if_pushed(is_pushed)
    if capture_status != cy.CU_STREAM_CAPTURE_STATUS_NONE:
        raise RuntimeError(
            f"A {type(resource).__name__} cannot allocate in a capturing stream. Allocate before the capture."
        )
    if status != cy.CUDA_SUCCESS:
        raise create_driver_error(
            status, f"allocating {size_in_bytes} bytes", format_out_of_memory_hint(status, resource, stream_state)
        )
    cdef Buffer buffer = wrap_pool_memory(resource, pool, address, size_in_bytes, stream_state)
    record_allocation(buffer.allocation, stream_state)
    return buffer


cdef str format_out_of_memory_hint(cy.CUresult status, PoolResource resource, StreamState stream_state):
    if status != cy.CUDA_ERROR_OUT_OF_MEMORY or resource.location != stream_state.context.device_id:
        return ""
    is_pushed = push_context_if_needed(stream_state.context)
    try:
        _, free_bytes, total_bytes = driver.cuMemGetInfo()
    finally:
        pop_context_if_pushed(is_pushed)
    return (
        f"Device {resource.location} has {free_bytes} of {total_bytes} bytes free. Close buffers, or increase max_size."
    )

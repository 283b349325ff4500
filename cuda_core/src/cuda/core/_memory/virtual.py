# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Virtual memory management: buffers that can grow without copying."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.errors import InvalidValueError, UnavailableAttributeError, convert_options, handle_return
from cuda.core._memory import locations
from cuda.core._memory.buffer import Buffer, wrap_resource_memory
from cuda.core._memory.descriptors import (
    IPCAllocationHandle,
    VirtualMemoryDescriptor,
    VirtualMemoryFabricBufferDescriptor,
    VirtualMemoryFdBufferDescriptor,
    reduce_with_version,
)
from cuda.core._memory.peer_access import require_peer_access
from cuda.core._memory.resource import MemoryResource, register_synchronous_resource
from cuda.core._memory.segments import Segment, SegmentMapper, SegmentTable
from cuda.core._runtime import factories
from cuda.core._runtime.current_device import resolve_device_id
from cuda.core._stream import Stream
from cuda.core.typing import (
    DevicePointerType,
    VirtualMemoryAccessType,
    VirtualMemoryAllocationType,
    VirtualMemoryGranularityType,
    VirtualMemoryHandleType,
    VirtualMemoryLocationType,
)

if TYPE_CHECKING:
    from cuda.core._device import Device

ACCESS_FLAGS = {"rw": 3, "r": 1, None: 0}
HANDLE_TYPES = {None: 0, "posix_fd": 1, "fabric": 8}
LOCATION_TYPES = {
    "device": locations.DEVICE,
    "host": locations.HOST,
    "host_numa": locations.HOST_NUMA,
    "host_numa_current": locations.HOST_NUMA_CURRENT,
}
GRANULARITIES = {"minimum": 0, "recommended": 1}
VALID_OPTION_VALUES: dict[str, Iterable[str | None]] = {
    "allocation_type": ["pinned"],
    "location_type": LOCATION_TYPES,
    "handle_type": HANDLE_TYPES,
    "granularity": GRANULARITIES,
    "self_access": ACCESS_FLAGS,
    "peer_access": ACCESS_FLAGS,
}


@dataclass
class VirtualMemoryResourceOptions:
    """`handle_type` selects the IPC handle type; None disables IPC. `peers` lists other devices to grant access to."""

    allocation_type: VirtualMemoryAllocationType | str = VirtualMemoryAllocationType.PINNED
    location_type: VirtualMemoryLocationType | str = VirtualMemoryLocationType.DEVICE
    handle_type: VirtualMemoryHandleType | str | None = field(default_factory=lambda: VirtualMemoryHandleType.POSIX_FD)
    granularity: VirtualMemoryGranularityType | str = VirtualMemoryGranularityType.RECOMMENDED
    gpu_direct_rdma: bool = False
    """Whether to enable GPUDirect RDMA, so that network adapters and other devices can access the memory directly."""
    addr_hint: int | None = 0
    """The preferred address of the reservation, or 0 for no preference."""
    addr_align: int | None = None
    """The alignment of the reservation: a power of two, or None for the granularity."""
    peers: Iterable[Device | int] = field(default_factory=tuple)
    self_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE
    """The access rights of the resource's own device."""
    peer_access: VirtualMemoryAccessType | str | None = VirtualMemoryAccessType.READ_WRITE
    """The access rights of `peers`."""
    numa_id: int | None = None

    def __post_init__(self) -> None:
        self.peers = tuple(self.peers)


class VirtualAllocationConfig(SegmentMapper):
    """Validated VirtualMemoryResourceOptions, converted to driver structs."""

    def __init__(self, device: Device, options: VirtualMemoryResourceOptions) -> None:
        for name, valid_values in VALID_OPTION_VALUES.items():
            if getattr(options, name) not in valid_values:
                raise ValueError(f"{name} must be one of {list(valid_values)}, not {getattr(options, name)!r}")
        if options.numa_id is not None and (options.location_type != "host_numa" or options.numa_id < 0):
            raise ValueError(f'numa_id must be 0 or more, with location_type="host_numa", not {options.numa_id}')
        if options.gpu_direct_rdma and not device.properties.gpu_direct_rdma_supported:
            raise RuntimeError(f"GPU Direct RDMA is not supported on device {device.device_id}")
        location_type, location_id = LOCATION_TYPES[options.location_type], device.device_id
        if location_type != locations.DEVICE:
            location_id = options.numa_id or 0
            if location_type == locations.HOST_NUMA and options.numa_id is None:
                location_id = max(device.properties.host_numa_id, 0)
        self.properties = driver.CUmemAllocationProp()
        self.properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        self.properties.location = locations.create_location(location_type, location_id)
        self.properties.requestedHandleTypes = driver.CUmemAllocationHandleType(HANDLE_TYPES[options.handle_type])
        self.properties.allocFlags.gpuDirectRDMACapable = int(options.gpu_direct_rdma)
        self.compatibility_key = location_type, location_id, options.handle_type, bool(options.gpu_direct_rdma)
        result = driver.cuMemGetAllocationGranularity(self.properties, GRANULARITIES[options.granularity])
        granularity = handle_return(result, f"querying the allocation granularity for {options}")
        alignment = options.addr_align or granularity
        if alignment < 0 or alignment.bit_count() != 1:
            raise InvalidValueError(f"addr_align must be a power of two, not {alignment}")
        self.access_flags = {
            (locations.DEVICE, resolve_device_id(peer)): ACCESS_FLAGS[options.peer_access] for peer in options.peers
        }
        if location_type == locations.DEVICE:
            for _, peer in self.access_flags:
                require_peer_access(factories.Device(peer), location_id)
        for location in ((locations.DEVICE, device.device_id), (location_type, location_id)):
            self.access_flags[location] = ACCESS_FLAGS[options.self_access]
        access = [
            locations.create_access_descriptor(*location, flags)
            for location, flags in self.access_flags.items()
            if flags
        ]
        super().__init__(self.properties, access, granularity, options.addr_hint or 0, alignment)


# The size of a physical allocation and a function that returns a handle to it. See segments.pyx.
Chunk = tuple[int, Callable[[], Any] | None]


class VirtualMemoryBuffer(Buffer):
    """A Buffer from a VirtualMemoryResource."""

    __slots__ = ()


class VirtualMemoryResource(MemoryResource):
    """Synchronously allocated memory, in multiples of the allocation granularity, that can grow without copying."""

    def __init__(
        self, device_id: Device | int, config: VirtualMemoryResourceOptions | dict[str, object] | None = None
    ) -> None:
        self._device: Device = factories.Device(device_id)
        self._config = convert_options(VirtualMemoryResourceOptions, config)
        if not self._device.properties.virtual_memory_management_supported:
            raise RuntimeError(f"Device {self._device.device_id} does not support virtual memory management")
        self._allocation_config = VirtualAllocationConfig(self._device, self._config)
        self._segment_table, self._ordinal = SegmentTable(), self._device.device_id

    def allocate(self, size: int, *, stream: Stream | None = None) -> VirtualMemoryBuffer:
        """Allocate at least `size` bytes synchronously."""
        size = self._allocation_config.round_up_size(size)
        return self._create_buffer([self._allocation_config.map_segment([(size, None)])] if size else [], size, stream)

    def modify_allocation(
        self, buf: Buffer, new_size: int, config: VirtualMemoryResourceOptions | dict[str, object] | None = None
    ) -> VirtualMemoryBuffer:
        """Return a buffer of at least `new_size` bytes that begins with the memory of `buf`. `buf` remains open.

        The address is unchanged if the address range after `buf` is free and `config` does not change the access
        rights.
        """
        segments = self._get_segments(buf)
        if any(segment.is_imported for segment in segments):
            raise ValueError("an imported buffer cannot grow: only its exporter can allocate")
        allocation_config = self._allocation_config
        if config is not None:
            allocation_config = VirtualAllocationConfig(
                self._device, convert_options(VirtualMemoryResourceOptions, config)
            )
        if allocation_config.compatibility_key != self._allocation_config.compatibility_key:
            raise ValueError("config must keep the resource's location, handle_type and gpu_direct_rdma")
        extra_size = allocation_config.round_up_size(max(allocation_config.round_up_size(new_size) - buf.size, 0))
        new_chunks: list[Chunk] = [(extra_size, None)] if extra_size else []
        has_same_access = all(segment.mapper.access_flags == allocation_config.access_flags for segment in segments)
        if has_same_access and not buf.handle % allocation_config.alignment:
            if not new_chunks:
                return self._create_buffer(segments, buf.size, None)
            if tail_segment := allocation_config.map_segment(new_chunks, buf.handle + buf.size):
                return self._create_buffer([*segments, tail_segment], buf.size + extra_size, None)
        chunks = [chunk for segment in segments for chunk in segment.get_chunks()]
        return self._create_buffer([allocation_config.map_segment([*chunks, *new_chunks])], buf.size + extra_size, None)

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Stream | None = None) -> None:
        """Synchronize `stream`, and unmap the segments that no other buffer references."""
        self._allocation_config.round_up_size(size)  # Raises for an invalid size.
        if stream is not None:
            if not isinstance(stream, Stream):
                raise TypeError(f"stream must be a Stream or None, not {type(stream).__name__}")
            stream.sync()
        if address := int(ptr or 0):
            self._segment_table.remove(address, size)

    def _create_buffer(self, segments: list[Any], size: int, stream: Stream | None) -> VirtualMemoryBuffer:
        address = self._segment_table.add(segments, size)
        try:
            return wrap_resource_memory(  # type: ignore[return-value]
                VirtualMemoryBuffer, address, size, self, stream, self._ordinal
            )
        except BaseException:
            self.deallocate(address, size)
            raise

    def _get_segments(self, buffer: Buffer) -> list[Segment]:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"buf must be a Buffer, not {type(buffer).__name__}")
        if buffer.is_closed:
            raise RuntimeError("This Buffer has been closed.")
        segments = self._segment_table.find_segments(buffer.handle, buffer.size) if buffer.handle else []
        if buffer.memory_resource is not self or segments is None:
            raise TypeError(f"{buffer} was not allocated by this VirtualMemoryResource")
        return segments

    def _is_mapped(self, buffer: Buffer) -> bool:
        return any(segment.is_imported for segment in self._get_segments(buffer))

    def _export_buffer(self, buffer: Buffer) -> VirtualMemoryDescriptor:
        driver_handle_type = self._get_ipc_handle_type()
        if self._is_mapped(buffer):
            raise UnavailableAttributeError(
                "Imported memory cannot be exported again. Forward its original descriptor."
            )
        sizes: list[int] = []
        handles: list[Any] = []
        for size, get_handle in (chunk for segment in self._get_segments(buffer) for chunk in segment.get_chunks()):
            allocation_handle = get_handle()
            result = driver.cuMemExportToShareableHandle(allocation_handle, driver_handle_type, 0)
            driver.cuMemRelease(allocation_handle)
            handle = handle_return(result, "exporting memory")
            sizes.append(size)
            handles.append(IPCAllocationHandle(handle) if self._config.handle_type == "posix_fd" else handle.data)
        if self._config.handle_type == "posix_fd":
            return VirtualMemoryFdBufferDescriptor(buffer.size, tuple(sizes), tuple(handles))
        owner_uuid = self._device.uuid if self.device else None
        return VirtualMemoryFabricBufferDescriptor.from_handles(handles, sizes, owner_uuid=owner_uuid)

    def _import_buffer(self, descriptor: Any, stream: Stream) -> Any:
        driver_handle_type = self._get_ipc_handle_type()
        if not isinstance(descriptor, VirtualMemoryDescriptor):
            raise TypeError(f"a VirtualMemoryResource cannot import a {type(descriptor).__name__}")
        if (handle_type := descriptor.handle_type) != self._config.handle_type:  # type: ignore[attr-defined]
            raise ValueError(
                f"the descriptor's handle_type is {handle_type}, but the resource's is {self._config.handle_type}"
            )

        def import_handle(handle: Any) -> Any:
            result = driver.cuMemImportFromShareableHandle(
                handle if isinstance(handle, bytes) else int(handle), driver_handle_type
            )
            return handle_return(result, "importing memory")

        pairs = zip(descriptor.sizes, descriptor.handles, strict=True)
        chunks: list[Chunk] = [(size, partial(import_handle, handle)) for size, handle in pairs]
        segment = self._allocation_config.map_segment(chunks) if chunks else None
        if segment:
            segment.is_imported = True
        return self._create_buffer([segment] if segment else [], descriptor.size, stream)

    def _get_ipc_handle_type(self) -> driver.CUmemAllocationHandleType:
        if not self.is_ipc_enabled:
            raise UnavailableAttributeError(
                'Memory resource is not IPC-enabled: its handle_type is None. Use "posix_fd".'
            )
        return self._allocation_config.properties.requestedHandleTypes

    @property
    def config(self) -> VirtualMemoryResourceOptions:
        """The options that the resource was created with."""
        return self._config

    @property
    def device(self) -> Device | None:
        """The device that holds the memory, or None for host memory."""
        return self._device if self._config.location_type == "device" else None

    @property
    def device_id(self) -> int:
        """The ordinal of the device that holds the memory, or -1 for host memory."""
        return self._ordinal if self._config.location_type == "device" else -1

    @property
    def is_device_accessible(self) -> bool:
        """Always True: the memory is accessible from the resource's device."""
        return True

    @property
    def is_host_accessible(self) -> bool:
        """Whether the memory is on the host."""
        return self.device is None

    @property
    def is_ipc_enabled(self) -> bool:
        """Whether buffers from this resource can be exported to another process."""
        return self._config.handle_type is not None

    def __reduce__(self) -> tuple[Any, ...]:
        # Device ordinals may differ in the receiving process, so convert `peers` to Devices, which are pickled by UUID.
        config = dataclasses.replace(self._config, peers=[factories.Device(peer) for peer in self._config.peers])
        return reduce_with_version(type(self), self._device, config)

    def __repr__(self) -> str:
        return f"<VirtualMemoryResource device={self._device.device_id} location={self._config.location_type}>"


register_synchronous_resource(VirtualMemoryResource)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Managed (unified) memory: its resource, memory advice, prefetching and discarding."""

from batches cimport HAS_BATCH_API, cuMemAdvise, cuMemPrefetchAsync

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, get_allocation, wrap_allocation
from cuda.core._memory.copies cimport broadcast_argument, get_allocations
from cuda.core._memory.driver_structs cimport set_location
from cuda.core._memory.pools cimport PoolResource, allocate_from_pool, create_pool, wrap_driver_pool
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_any_context, push_context_if_needed
from cuda.core._runtime.current_device cimport DeviceIdentity, resolve_device_id
from cuda.core._runtime.ordering cimport begin_batch_use, begin_use, end_batch_use, end_use
from cuda.core._runtime.process cimport check_status, get_device_attribute, require_same_process
from cuda.core._runtime.stream_state cimport StreamState, is_capturing, is_handle_capturing
from cuda.core._stream cimport bind_stream

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import InvalidValueError, convert_options, handle_return
from cuda.core._host import Host
from cuda.core._memory.locations import DEVICE, HOST, LocationSet, create_location, decode_location, encode_location
from cuda.core._runtime import factories
from cuda.core.typing import ManagedMemoryLocationType

if TYPE_CHECKING:
    from cuda.core._device import Device
    from cuda.core._stream import Stream


@dataclass
class ManagedMemoryResourceOptions:
    """`preferred_location` is a device ordinal, -1 for the host, or a NUMA node if the type is "host_numa"."""

    preferred_location: int | None = None
    preferred_location_type: ManagedMemoryLocationType | str | None = None


cdef class ManagedMemoryResource(PoolResource):
    """Stream-ordered managed memory, from the current managed pool or, if `options` is not None, from a new pool."""

    cdef object preference

    def __init__(self, options: ManagedMemoryResourceOptions | dict[str, object] | None = None) -> None:
        self.preference, location = parse_preferred_location(convert_options(ManagedMemoryResourceOptions, options))
        self.default_device_id = resolve_device_id(location if isinstance(location, DeviceIdentity) else None)
        self.location = -1
        if not HAS_BATCH_API:
            raise RuntimeError("ManagedMemoryResource requires CUDA 13.0 or later. This build is for CUDA 12.")
        if not get_device_attribute(cy.CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, self.default_device_id):
            raise RuntimeError(
                f"A managed pool requires concurrent managed access, which device {self.default_device_id} does not "
                "support."
            )
        allocation_type = driver.CUmemAllocationType.__members__["CU_MEM_ALLOCATION_TYPE_MANAGED"]
        location_type, location_id = (0, 0) if location is None else encode_location(location)
        if options is None:
            result = driver.cuMemGetMemPool(create_location(location_type, location_id), allocation_type)
            self.pool = wrap_driver_pool(result)
        else:
            self.pool = create_pool(int(allocation_type), location_type, location_id, 0, False)

    def allocate(self, size: int, *, stream: Stream) -> ManagedBuffer:
        """Allocate `size` bytes, usable by work submitted to `stream` after this call."""
        return wrap_allocation(ManagedBuffer, allocate_from_pool(self, size, stream).allocation)

    @property
    def preferred_location(self) -> tuple[ManagedMemoryLocationType, int | None] | None:
        """The type and ID of the preferred location, or None if there is no preference."""
        return self.preference

    @property
    def device_id(self) -> int:
        """The ordinal of the preferred device, or -1 if the preferred location is not a device."""
        return self.preference[1] if self.preference and self.preference[0] == "device" else -1

    @property
    def is_managed(self) -> bool:
        return True


cdef tuple parse_preferred_location(object options):
    """Return the preferred location of `options` in two forms: a (type, ID) tuple, and a Device or Host."""
    location_type, location_id = options.preferred_location_type, options.preferred_location
    if location_type is None and location_id is None:
        return None, None
    location_id = None if location_id is None else operator.index(location_id)
    if location_type is None:
        location_type = "host" if location_id == -1 else "device"
    location_type = ManagedMemoryLocationType(location_type)
    if location_type == "host":
        if location_id not in (None, -1):
            raise ValueError(f'preferred_location must be None or -1 for the type "host", not {location_id}')
        return (location_type, None), Host()
    if location_type == "host_numa" and location_id is None:
        return (location_type, None), Host.numa_current()
    if location_id is None or location_id < 0:
        raise ValueError(f'preferred_location must be 0 or more for the type "{location_type}", not {location_id}')
    location = factories.Device(location_id) if location_type == "device" else Host(location_id)
    return (location_type, location_id), location


cdef class ManagedBuffer(Buffer):
    """A Buffer of managed memory. Its advice properties query the driver on every access."""

    def prefetch(self, location: Device | Host, *, stream: Stream) -> None:
        """Migrate the memory to `location`, in stream order."""
        prefetch_allocation(bind_stream(stream, 0), get_allocation(self), location)

    def discard(self, *, stream: Stream) -> None:
        """Mark the contents as no longer needed, so that the driver does not migrate them."""
        discard_allocations(stream, (get_allocation(self),), None)

    def discard_prefetch(self, location: Device | Host, *, stream: Stream) -> None:
        """Discard the contents, and allocate the pages at `location`."""
        discard_allocations(stream, (get_allocation(self),), [location])

    @property
    def read_mostly(self) -> bool:
        """Whether the driver creates a read-only copy on each processor that reads the memory."""
        return query_range_attribute(self, cy.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) != 0

    @read_mostly.setter
    def read_mostly(self, value: bool) -> None:
        set_advice(
            self, cy.CU_MEM_ADVISE_SET_READ_MOSTLY if value else cy.CU_MEM_ADVISE_UNSET_READ_MOSTLY, IGNORED_LOCATION
        )

    @property
    def preferred_location(self) -> Device | Host | None:
        """The location at which the driver tries to keep the pages. Assign None to clear the preference."""
        return decode_location(
            query_range_attribute(self, cy.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE),
            query_range_attribute(self, cy.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID),
        )

    @preferred_location.setter
    def preferred_location(self, value: Device | Host | None) -> None:
        if value is None:
            set_advice(self, cy.CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, IGNORED_LOCATION)
        else:
            set_advice(self, cy.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, encode_location(value))

    @property
    def last_prefetch_location(self) -> Device | Host | None:
        """The destination of the last prefetch of the entire buffer, whether or not that prefetch has completed."""
        return decode_location(
            query_range_attribute(self, cy.CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE),
            query_range_attribute(self, cy.CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID),
        )

    @property
    def accessed_by(self) -> LocationSet:
        """The locations that always map the memory, wherever it resides. Changes to the set apply immediately."""
        return _AccessedBySet(self)

    @accessed_by.setter
    def accessed_by(self, locations: Iterable[Device | Host]) -> None:
        _AccessedBySet(self)._replace_members(locations)


class _AccessedBySet(LocationSet):
    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def _to_member(self, value: object) -> Device | Host:
        if encode_location(value)[0] not in (DEVICE, HOST):
            raise ValueError(f"accessed_by accepts a Device or Host(), not a NUMA node: {value}")
        return value

    def _get_members(self) -> list[Device | Host]:
        cdef int count = len(factories.Device.get_all_devices()) + 1
        cdef bytearray data = bytearray(4 * count)
        read_range_attribute(self._buffer, cy.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, <int*><char*>data, count, -2)
        ordinals = memoryview(data).cast("i")
        return [Host() if ordinal == -1 else factories.Device(ordinal) for ordinal in ordinals if ordinal >= -1]

    def _apply_changes(self, added: set[Device | Host], removed: set[Device | Host]) -> None:
        for location in removed:
            set_advice(self._buffer, cy.CU_MEM_ADVISE_UNSET_ACCESSED_BY, encode_location(location))
        for location in added:
            set_advice(self._buffer, cy.CU_MEM_ADVISE_SET_ACCESSED_BY, encode_location(location))


def prefetch_batch(
    stream: Stream, buffers: Sequence[Buffer], locations: Device | Host | Sequence[Device | Host]
) -> None:
    """Migrate managed `buffers` to `locations`: one location for all buffers, or one per buffer."""
    allocations = get_allocations(buffers, "prefetch_batch")
    targets = broadcast_argument(locations, len(allocations), "prefetch_batch: location")
    ranges = get_managed_ranges(allocations, targets)
    cdef StreamState stream_state = bind_stream(stream, 0)
    cdef bint is_legacy = <size_t>stream_state.handle == cy.CU_STREAM_LEGACY
    if len(ranges) > 1 and HAS_BATCH_API and not is_legacy and not is_capturing(stream_state):
        call_batch_function("cuMemPrefetchBatchAsync", stream_state, allocations, ranges)
    else:
        for allocation, target in zip(allocations, targets):
            prefetch_allocation(stream_state, allocation, target)


def discard_batch(stream: Stream, buffers: Sequence[Buffer]) -> None:
    """Mark the contents of managed `buffers` as no longer needed."""
    discard_allocations(stream, get_allocations(buffers, "discard_batch"), None)


def discard_prefetch_batch(
    stream: Stream, buffers: Sequence[Buffer], locations: Device | Host | Sequence[Device | Host]
) -> None:
    """Discard the contents of managed `buffers`, and allocate their pages at `locations` (one, or one per buffer)."""
    allocations = get_allocations(buffers, "discard_prefetch_batch")
    targets = broadcast_argument(locations, len(allocations), "discard_prefetch_batch: location")
    discard_allocations(stream, allocations, targets)


# For advice that ignores its location argument.
cdef tuple IGNORED_LOCATION = (HOST, 0)


cdef int require_managed(Allocation allocation) except -1:
    cdef unsigned int is_managed = 0
    require_same_process(allocation)
    if allocation.size and not (allocation.is_known_managed or isinstance(allocation.resource, ManagedMemoryResource)):
        with nogil:
            cy.cuPointerGetAttribute(&is_managed, cy.CU_POINTER_ATTRIBUTE_IS_MANAGED, allocation.address)
        if not is_managed:
            raise ValueError(
                f"{allocation.address:#x} is not a managed-memory allocation. Use a ManagedMemoryResource."
            )
        allocation.is_known_managed = True
    return 0


cdef int set_advice(Buffer buffer, cy.CUmem_advise advice, tuple encoded_location) except -1:
    cdef Allocation allocation = get_allocation(buffer)
    cdef cy.CUmemLocation location
    set_location(&location, encoded_location[0], encoded_location[1])
    if allocation.size == 0:
        return 0
    cdef bint is_pushed = push_any_context()
    try:
        with nogil:
            status = cuMemAdvise(allocation.address, allocation.size, advice, location)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        require_managed(allocation)
    return check_status(status, "setting managed memory advice")


cdef int query_range_attribute(Buffer buffer, cy.CUmem_range_attribute attribute) except? -1:
    cdef int value = 0
    read_range_attribute(buffer, attribute, &value, 1, 0)
    return value


cdef int read_range_attribute(
    Buffer buffer, cy.CUmem_range_attribute attribute, int* values, int count, int default_value
) except -1:
    cdef Allocation allocation = get_allocation(buffer)
    cdef int index
    for index in range(count):
        values[index] = default_value
    if allocation.size == 0:
        return 0
    cdef bint is_pushed = push_any_context()
    try:
        with nogil:
            status = cy.cuMemRangeGetAttribute(values, 4 * count, attribute, allocation.address, allocation.size)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        require_managed(allocation)
    return check_status(status, "querying managed memory advice")


cdef list get_managed_ranges(tuple allocations, list locations):
    """Validate `allocations` and `locations`, and return (address, size, location) for each non-empty allocation."""
    cdef Allocation allocation
    ranges = []
    for index, allocation in enumerate(allocations):
        require_managed(allocation)
        location = None if locations is None else encode_location(locations[index])
        if allocation.size:
            ranges.append((allocation.address, allocation.size, location))
    return ranges


cdef int prefetch_allocation(StreamState stream_state, Allocation allocation, object target) except -1:
    cdef cy.CUmemLocation location
    require_managed(allocation)
    if isinstance(target, DeviceIdentity):
        set_location(&location, cy.CU_MEM_LOCATION_TYPE_DEVICE, (<DeviceIdentity>target).device_id)
    else:
        location_type, location_id = encode_location(target)
        set_location(&location, location_type, location_id)
    if allocation.size == 0:
        return 0
    cdef list producers = begin_use(stream_state, allocation, None)
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        with nogil:
            status = cuMemPrefetchAsync(allocation.address, allocation.size, location, 0, stream_state.handle)
            is_captured = is_handle_capturing(stream_state.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "prefetching managed memory")
    return end_use(stream_state, is_captured, allocation, None, producers)


cdef int discard_allocations(object stream, tuple allocations, list locations) except -1:
    if not HAS_BATCH_API:
        raise NotImplementedError("Discarding requires CUDA 13.0 or later. This cuda-core is built for CUDA 12.")
    ranges = get_managed_ranges(allocations, locations)
    cdef StreamState stream_state = bind_stream(stream, 0)
    if <size_t>stream_state.handle == cy.CU_STREAM_LEGACY:
        raise InvalidValueError(
            "Discarding is not supported on the legacy default stream. Use Device().create_stream()."
        )
    function_name = "cuMemDiscardBatchAsync" if locations is None else "cuMemDiscardAndPrefetchBatchAsync"
    if ranges:
        call_batch_function(function_name, stream_state, allocations, ranges)
    return 0


cdef int call_batch_function(str function_name, StreamState stream_state, tuple allocations, list ranges) except -1:
    addresses, sizes, targets = zip(*ranges)
    arguments = [[driver.CUdeviceptr(address) for address in addresses], sizes, len(ranges)]
    if targets[0] is not None:
        start_indices = [index for index in range(len(ranges)) if index == 0 or targets[index] != targets[index - 1]]
        arguments += [[create_location(*targets[index]) for index in start_indices], start_indices, len(start_indices)]
    cdef list producers = begin_batch_use(stream_state, allocations)
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        handle_return(getattr(driver, function_name)(*arguments, 0, <size_t>stream_state.handle), function_name)
    finally:
        pop_context_if_pushed(is_pushed)
    return end_batch_use(stream_state, allocations, producers)

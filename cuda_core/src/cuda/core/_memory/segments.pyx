# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Address reservations and physical mappings for VirtualMemoryResource.

A buffer is a contiguous sequence of segments. A segment is an address reservation that is fully mapped to physical
memory. A grown buffer either shares the segments of the original buffer or maps the same physical memory again. Only
the mappings reference the physical memory, so the driver frees it when the last one is unmapped.

A chunk is a pair: the size of a physical allocation, and a function that returns a new handle to it. The function is
None for memory that is yet to be allocated.
"""

cimport cython

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport convert_to_index
from cuda.core._runtime.backpressure cimport AllocationRetry, limit_synchronizing_releases, should_retry_allocation
from cuda.core._runtime.process cimport check_status, raise_driver_error

from collections.abc import Callable
from functools import partial
from typing import Any

from cuda.bindings import driver
from cuda.core._base.errors import InvalidValueError, handle_return


cdef class SegmentMapper:
    """Creates segments with fixed allocation properties and access rights."""

    cdef cy.CUmemAllocationProp allocation_properties
    cdef bytes access
    cdef size_t granularity
    cdef cy.CUdeviceptr address_hint
    cdef readonly size_t alignment

    def __init__(
        self,
        properties: driver.CUmemAllocationProp,
        access: list[driver.CUmemAccessDesc],
        granularity: int,
        address_hint: int,
        alignment: int,
    ) -> None:
        self.allocation_properties = (<cy.CUmemAllocationProp*><size_t>properties.getPtr())[0]
        self.access = b"".join(
            [(<char*><size_t>descriptor.getPtr())[:sizeof(cy.CUmemAccessDesc)] for descriptor in access]
        )
        self.granularity, self.address_hint, self.alignment = granularity, address_hint, alignment

    def round_up_size(self, size: int) -> int:
        size = convert_to_index(size)
        if not 0 <= size <= 0x8000_0000_0000_0000:
            raise OverflowError(f"size must be from 0 to 2**63 bytes, not {size}")
        return (<size_t>size + self.granularity - 1) // self.granularity * self.granularity

    def map_segment(self, chunks: list[tuple[int, Callable[[], Any] | None]], fixed_address: int = 0) -> Segment | None:
        """Map `chunks` into a new segment. Return None if `fixed_address` is nonzero and cannot be reserved.

        On failure, the reservation and all partial mappings are released.
        """
        cdef Segment segment = Segment.__new__(Segment)
        cdef cy.CUdeviceptr start = 0, end, requested_address = fixed_address
        cdef size_t total_size = 0, access_count = len(self.access) // sizeof(cy.CUmemAccessDesc)
        cdef const cy.CUmemAccessDesc* access = <const cy.CUmemAccessDesc*><const char*>self.access
        segment._mapper, segment.sizes = self, [chunk[0] for chunk in chunks]
        total_size = sum(segment.sizes)
        with nogil:
            status = cy.cuMemAddressReserve(
                &start,
                total_size,
                0 if requested_address else self.alignment,
                requested_address if requested_address else self.address_hint,
                0,
            )
        if status and not requested_address:
            raise_driver_error(status, f"reserving {total_size} bytes of address space")
        if status:
            return None
        end = start
        try:
            if requested_address and start != requested_address:
                return None
            for size, get_handle in chunks:
                self.map_chunk(end, size, get_handle)
                end += <size_t>size
            if access_count:
                with nogil:
                    status = cy.cuMemSetAccess(start, total_size, access, access_count)
                check_status(status, "setting memory access")
            segment.address = start
            return segment
        finally:
            if not segment.address:
                with nogil:
                    if end != start:
                        cy.cuMemUnmap(start, end - start)
                    cy.cuMemAddressFree(start, total_size)

    cdef int map_chunk(self, cy.CUdeviceptr address, size_t size, object get_handle) except -1:
        cdef cy.CUmemGenericAllocationHandle handle = 0
        cdef AllocationRetry retry = AllocationRetry(0, 0, 0, False)
        if get_handle is not None:
            handle = int(get_handle())
        else:
            limit_synchronizing_releases()
            while True:
                with nogil:
                    status = cy.cuMemCreate(&handle, size, &self.allocation_properties, 0)
                if not should_retry_allocation(status, &retry):
                    break
            if status:
                raise_driver_error(status, f"allocating {size} bytes")
        with nogil:
            status = cy.cuMemMap(address, size, 0, handle, 0)
            cy.cuMemRelease(handle)
        return check_status(status, "mapping memory")


cdef class Segment:
    cdef readonly cy.CUdeviceptr address
    cdef SegmentMapper _mapper
    cdef public bint is_imported
    cdef list sizes
    cdef Py_ssize_t reference_count

    @property
    def mapper(self) -> Any:
        return self._mapper

    def get_chunks(self) -> list[tuple[int, Callable[[], Any]]]:
        chunks, address = [], self.address
        for size in self.sizes:
            chunks.append((size, partial(retain_allocation_handle, address)))
            address += size
        return chunks

    cdef int unmap(self) except -1:
        cdef cy.CUdeviceptr end = self.address
        cdef size_t size
        for size in self.sizes:
            with nogil:
                status = cy.cuMemUnmap(end, size)
            check_status(status, "unmapping memory")
            end += size
        with nogil:
            status = cy.cuMemAddressFree(self.address, end - self.address)
        return check_status(status, "freeing an address reservation")


def retain_allocation_handle(address: int) -> Any:
    return handle_return(driver.cuMemRetainAllocationHandle(address), "retaining an allocation handle")


cdef class SegmentTable:
    """The segments of each open buffer, keyed by address and size. Aliased buffers can have the same key.

    Any Python allocation can run a finalizer that modifies the table, so none occurs between reading an entry and
    updating it.
    """

    cdef dict buffers

    def __init__(self) -> None:
        self.buffers = {}

    def add(self, segments: list[Segment], size: int) -> int:
        """Register a buffer of `size` bytes that consists of `segments`, and return its address."""
        cdef Segment segment
        if not segments:
            return 0
        address = (<Segment?>segments[0]).address
        key, empty_aliases = (address, size), []
        with cython.critical_section(self):
            for segment in <list?>segments:
                segment.reference_count += 1
            (<list>self.buffers.setdefault(key, empty_aliases)).append(segments)
        return address

    def find_segments(self, address: int, size: int) -> list[Segment] | None:
        aliases = self.buffers.get((address, size))
        return aliases[0] if aliases else None

    def remove(self, address: int, size: int) -> None:
        """Unregister the buffer at `address`, and unmap the segments that no other buffer references."""
        cdef Segment segment
        cdef list aliases, unused_segments = []
        key = address, size
        with cython.critical_section(self):
            if (aliases := self.buffers.get(key)) is None:
                raise InvalidValueError(f"this resource has no buffer of {size} bytes at {address:#x}")
            segments = aliases.pop()
            if not aliases:
                del self.buffers[key]
            for segment in <list>segments:
                segment.reference_count -= 1
                if not segment.reference_count:
                    unused_segments.append(segment)
        for segment in unused_segments:
            segment.unmap()

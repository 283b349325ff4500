# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Address translation and memory access checks.
#
# Compiled code compares an address with the AccessCacheEntry of its instruction, and calls `translate_address` on a
# miss. If the address is outside every mapped region, the grid stops, and the host either maps the region or aborts the
# launch.

cdef uint8_t* translate_address(
    Thread* thread, uint32_t location_index, uint64_t address, uint32_t size, uint32_t access
) noexcept nogil:
    cdef uint8_t* host_pointer
    cdef AccessCacheEntry* cache_entry = &thread.launch.access_cache[location_index]
    while (host_pointer := try_translate_address(thread, cache_entry, address, size, access)) == NULL:
        thread.launch.address = address
        yield_to_host(thread, UNMAPPED_ACCESS, location_index)
    return host_pointer


cdef inline uint8_t* try_translate_address(
    Thread* thread, AccessCacheEntry* cache_entry, uint64_t address, uint32_t size, uint32_t access
) noexcept nogil:
    cdef uint64_t window = address & ~<uint64_t>0xFFFFFFFFu, offset = address - window
    cdef Block* block = thread.block
    cdef uint32_t rank
    if address & (size - 1):
        return NULL
    if window == LOCAL_BASE:
        return thread.mapping + offset if access & IN_LOCAL and offset + size <= thread.words[<int>LOCAL_TOP] else NULL
    if not access & (IN_SHARED if window == SHARED_BASE else IN_GLOBAL):
        return NULL
    if window == SHARED_BASE and (rank := offset >> RANK_BIT):
        if rank > thread.launch.cluster_blocks or not block.cluster.blocks[rank - 1].alive:
            return NULL
        block = &block.cluster.blocks[rank - 1]
        address -= <uint64_t>rank << RANK_BIT
    cdef Region* region = find_region(thread.launch, address)
    if region == NULL or size > region.size - (address - region.start) or (access & WRITES and not region.writable):
        return NULL
    cdef uint64_t padding = -region.start & (size - 1)
    if window != SHARED_BASE or not access & IN_GLOBAL:
        cache_entry.start = region.start + padding
        cache_entry.count = (region.size - padding) // size
        cache_entry.host = region.host + padding
    return (block.shared if window == SHARED_BASE else <uint8_t*>NULL) + region.host + (address - region.start)


cdef inline size_t find_region_upper_bound(Launch* launch, uint64_t address) noexcept nogil:
    cdef size_t low = 0, high = launch.region_count, middle
    while low < high:
        middle = (low + high) // 2
        if launch.regions[middle].start <= address:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline Region* find_region(Launch* launch, uint64_t address) noexcept nogil:
    cdef size_t count = find_region_upper_bound(launch, address)
    if count and address - launch.regions[count - 1].start < launch.regions[count - 1].size:
        return &launch.regions[count - 1]
    return NULL


cdef void enter_function(Thread* thread, uint32_t location_index, uint64_t top) noexcept nogil:
    """Check for stack overflow on entry to a device function whose local memory frame ends at `top`."""
    cdef Launch* launch = thread.launch
    cdef uint8_t* stack_limit = thread.mapping + launch.local_size + launch.stack_margin
    while top + launch.call_frame_size > launch.local_size or <uint8_t*>get_frame_address(0) < stack_limit:
        yield_to_host(thread, STACK_OVERFLOW, location_index)
    thread.words[<int>LOCAL_TOP] = top
    thread.words[<int>LOOP_BUDGET] -= 1
    if <int64_t>thread.words[<int>LOOP_BUDGET] < 0:
        yield_time_slice(thread)


cdef void request_system_call(Thread* thread, uint32_t location_index) noexcept nogil:
    yield_to_host(thread, SYSTEM_CALL, location_index)

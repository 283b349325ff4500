# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Thread synchronization: warp collectives, block barriers and the cluster barrier. As on a GPU, an exited thread does
# not participate.

cdef inline void block_thread(Thread* thread, uint32_t* wait_mask, uint32_t location_index) noexcept nogil:
    thread.location_index = location_index
    thread.warp.ready &= ~(1u << thread.lane)
    wait_mask[0] |= 1u << thread.lane


cdef inline void unblock_lanes(Warp* warp, uint32_t* wait_mask, uint32_t lanes, uint64_t result) noexcept nogil:
    wait_mask[0] &= ~lanes
    warp.ready |= lanes
    while lanes:
        warp.threads[count_trailing_zeros(lanes)].result = result
        lanes &= lanes - 1


cdef uint64_t execute_collective(
    Thread* thread, uint32_t location_index, uint32_t kind, uint32_t mask, uint64_t value, uint32_t source
) noexcept nogil:
    thread.kind, thread.mask, thread.value, thread.argument = kind, mask, value, source % 32
    while not mask >> thread.lane & 1:
        yield_to_host(thread, INVALID_MASK, location_index)
    block_thread(thread, &thread.warp.at_collective, location_index)
    try_complete_collective(thread.warp, kind, mask)
    yield_thread(thread, True)
    return thread.result


cdef void try_complete_collective(Warp* warp, uint32_t kind, uint32_t mask) noexcept nogil:
    cdef uint32_t members = mask & warp.alive
    if members & ~warp.at_collective:
        return
    cdef Thread* threads[32]
    cdef int count = 0, index, other
    for index in range(32):
        if members >> index & 1:
            threads[count] = warp.threads[index]
            if threads[count].kind != kind or threads[count].mask != mask:
                return
            count += 1
    cdef Thread* thread
    cdef uint64_t total = <uint64_t>members << 32 if kind == BALLOT else threads[0].value
    for index in range(count):
        thread = threads[index]
        if kind == BALLOT:
            total |= thread.value << thread.lane
        elif index:
            total = reduce_values(kind, total, thread.value)
    unblock_lanes(warp, &warp.at_collective, members, total)
    for index in range(count if kind == SHUFFLE or kind == MATCH else 0):
        thread = threads[index]
        if kind == SHUFFLE:
            thread.result = warp.threads[thread.argument].value if members >> thread.argument & 1 else 0
            continue
        thread.result = <uint64_t>members << 32
        for other in range(count):
            thread.result |= <uint64_t>(threads[other].value == thread.value) << threads[other].lane


cdef inline uint64_t reduce_values(uint32_t kind, int64_t a, int64_t b) noexcept nogil:
    if kind == MIN or kind == MAX:
        return a if (a < b) == (kind == MIN) else b
    return a & b if kind == AND else a | b if kind == OR else a ^ b if kind == XOR else <uint64_t>a + b


cdef uint32_t get_active_mask(Thread* thread, uint32_t location_index) noexcept nogil:
    """Implement `activemask`: block until the warp reconverges, and return the lanes at this instruction."""
    block_thread(thread, &thread.warp.at_activemask, location_index)
    suspend_thread(thread)
    return thread.result


cdef void unblock_converged_lanes(Warp* warp) noexcept nogil:
    # Unblock the lanes at the earliest instruction first, so that they can reconverge with the others.
    cdef uint32_t lane, lanes = 0, location_index = 0xFFFFFFFFu
    for lane in range(32):
        if warp.at_activemask >> lane & 1 and warp.threads[lane].location_index <= location_index:
            lanes = (lanes if warp.threads[lane].location_index == location_index else 0) | 1u << lane
            location_index = warp.threads[lane].location_index
    warp.reconvergence_wait_count = 0
    unblock_lanes(warp, &warp.at_activemask, lanes, lanes)


cdef uint64_t arrive_at_barrier(
    Thread* thread, uint32_t location_index, uint32_t barrier_id, uint32_t expected, uint32_t vote, uint32_t is_blocking
) noexcept nogil:
    thread.kind, thread.mask, thread.value, thread.argument = is_blocking, expected, vote, barrier_id
    while barrier_id >= BARRIER_COUNT or expected % 32:
        yield_to_host(thread, INVALID_BARRIER, location_index)
    block_thread(thread, &thread.warp.at_barrier, location_index)
    if thread.warp.at_barrier == thread.warp.alive:
        arrive_warp_at_barrier(thread.launch, thread.warp)
    suspend_thread(thread)
    return thread.result


cdef void arrive_warp_at_barrier(Launch* launch, Warp* warp) noexcept nogil:
    """Count `warp` as arrived if all of its lanes are at the same barrier. Each live lane must be at a barrier."""
    cdef Thread* first_thread = warp.threads[count_trailing_zeros(warp.alive)]
    cdef uint64_t vote_counts = 0
    cdef uint32_t lane
    for lane in range(32):
        if warp.alive >> lane & 1:
            if warp.threads[lane].argument != first_thread.argument:
                return
            vote_counts += (<uint64_t>1 << 32) + warp.threads[lane].value
    cdef Barrier* barrier = &warp.block.barriers[first_thread.argument]
    barrier.arrived += 1
    barrier.expected = first_thread.mask // 32
    barrier.vote_counts += vote_counts
    if first_thread.kind:
        warp.barrier = first_thread.argument
    else:
        unblock_lanes(warp, &warp.at_barrier, warp.alive, 0)
    try_complete_barrier(launch, warp.block, first_thread.argument)


cdef void try_complete_barrier(Launch* launch, Block* block, int barrier_id) noexcept nogil:
    cdef Barrier* barrier = &block.barriers[barrier_id]
    cdef uint32_t index
    cdef Warp* warp
    if not barrier.arrived or barrier.arrived < (barrier.expected or block.alive):
        return
    for index in range(launch.block_warps):
        warp = &block.warps[index]
        if warp.barrier == barrier_id:
            warp.barrier = -1
            unblock_lanes(warp, &warp.at_barrier, warp.alive, barrier.vote_counts)
    barrier.arrived = barrier.vote_counts = 0


cdef void arrive_at_cluster_barrier(Thread* thread) noexcept nogil:
    cdef Cluster* cluster = thread.block.cluster
    if thread.cluster_phase <= cluster.phase:
        thread.cluster_phase = cluster.phase + 1
        cluster.arrived += 1
        try_complete_cluster_barrier(thread.launch, cluster)


cdef void wait_at_cluster_barrier(Thread* thread, uint32_t location_index) noexcept nogil:
    if thread.cluster_phase > thread.block.cluster.phase:
        block_thread(thread, &thread.warp.at_cluster_barrier, location_index)
        suspend_thread(thread)


cdef void try_complete_cluster_barrier(Launch* launch, Cluster* cluster) noexcept nogil:
    cdef uint32_t index
    cdef Warp* warp
    if cluster.arrived and cluster.arrived == cluster.alive:
        cluster.arrived = 0
        cluster.phase += 1
        for index in range(launch.cluster_warps):
            warp = &cluster.warps[index]
            unblock_lanes(warp, &warp.at_cluster_barrier, warp.at_cluster_barrier, 0)


cdef inline void retire_thread(Thread* thread) noexcept nogil:
    """Remove the exited `thread`, and complete any collective or barrier that was waiting only for it."""
    cdef Warp* warp = thread.warp
    cdef Cluster* cluster = thread.block.cluster
    cdef uint32_t index
    warp.threads[thread.lane] = NULL
    warp.alive &= ~(1u << thread.lane)
    warp.ready &= warp.alive
    for index in range(32 if warp.at_collective else 0):
        if warp.at_collective >> index & 1:
            try_complete_collective(warp, warp.threads[index].kind, warp.threads[index].mask)
    if not warp.alive:
        thread.block.alive -= 1
        for index in range(<uint32_t>BARRIER_COUNT):
            try_complete_barrier(thread.launch, thread.block, index)
    elif warp.at_barrier == warp.alive:
        arrive_warp_at_barrier(thread.launch, warp)
    cluster.alive -= 1
    cluster.arrived -= thread.cluster_phase > cluster.phase
    try_complete_cluster_barrier(thread.launch, cluster)

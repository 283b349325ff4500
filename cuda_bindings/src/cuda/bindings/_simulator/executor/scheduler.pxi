# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# The cooperative scheduler for device threads.
#
# A thread runs on its own fiber until it exits or blocks. An exited thread's fiber is reused for the next unstarted
# thread, so a kernel that never blocks needs no context switch. Lanes are scheduled round-robin within a warp, and
# warps within a cluster, in a deterministic order. A pass runs each ready lane of a warp once. Only one host thread may
# run grids at a time.

cdef enum:
    # A warp runs for up to MAX_PASSES passes while it makes progress, as when its lanes acquire a lock in sequence.
    MAX_PASSES = 4096
    MAX_IDLE_PASSES = 4
    MAX_RECONVERGENCE_WAITS = 256  # Scheduling rounds for which `activemask` waits for lanes that are still running.
    MAX_STALLS = 4096  # The stall count above which another cluster starts, because resident clusters may depend on it.
    MAX_FREE_THREADS = 2048
    DEFAULT_MAPPING_SIZE = 1 << 20

cdef Thread* free_threads = NULL
cdef size_t free_thread_count = 0
cdef Thread* starting_thread = NULL


cdef double get_coarse_seconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef void suspend_thread(Thread* thread) noexcept nogil:
    """Switch to another thread. Return when `thread` is ready and is scheduled again."""
    schedule_next_thread(thread.launch, &thread.fiber, NULL)


cdef void yield_to_host(Thread* thread, StopReason reason, uint32_t location_index) noexcept nogil:
    """Make `Grid.run` return with `reason`. The next call of `Grid.run` resumes `thread` here."""
    thread.location_index = location_index
    thread.launch.stop_reason = reason
    thread.launch.current = thread
    fiber_switch(&thread.fiber, &thread.launch.host)


cdef void yield_time_slice(Thread* thread) noexcept nogil:
    thread.words[<int>LOOP_BUDGET] = TIME_SLICE_ITERATIONS
    thread.launch.pass_count += MAX_PASSES // 64
    yield_thread(thread, True)


cdef void yield_thread(Thread* thread, uint32_t has_progressed) noexcept nogil:
    """Yield to the other lanes. `has_progressed` is false if the thread may be in a spin loop."""
    if has_progressed:
        thread.launch.idle_pass_count = 0
    suspend_thread(thread)


cdef void run_threads() noexcept nogil:
    cdef Thread* thread = starting_thread
    while True:
        thread.launch.kernel(thread, 0)
        retire_thread(thread)
        thread.launch.idle_pass_count = thread.launch.stall_count = 0
        schedule_next_thread(thread.launch, &thread.fiber, thread)


cdef void schedule_next_thread(Launch* launch, Fiber* current_fiber, Thread* exited_thread) noexcept nogil:
    global free_threads, free_thread_count, starting_thread
    cdef int lane = select_next_lane(launch)
    cdef Fiber* target = &launch.host
    cdef Thread* thread
    if lane >= 0:
        thread = launch.warp.threads[lane]
        if thread == NULL and exited_thread != NULL:
            initialize_thread(launch, exited_thread, lane)
            return
        if thread == NULL and (thread := pop_free_thread(launch.mapping_size)) != NULL:
            initialize_thread(launch, thread, lane)
        if thread != NULL:
            target = &thread.fiber
        elif (starting_thread := allocate_thread(launch.mapping_size)) != NULL:
            initialize_thread(launch, starting_thread, lane)
            fiber_start(
                current_fiber, starting_thread.mapping, <uint8_t*>starting_thread - starting_thread.mapping, run_threads
            )
            return
        else:
            launch.stop_reason = NO_MEMORY
    if exited_thread != NULL:
        exited_thread.next_free, free_threads = free_threads, exited_thread
        free_thread_count += 1
    if target != current_fiber:
        fiber_switch(current_fiber, target)


cdef inline void initialize_thread(Launch* launch, Thread* thread, uint32_t lane) noexcept nogil:
    cdef Warp* warp = launch.warp
    cdef uint32_t index = warp.first_thread_index + lane
    cdef uint64_t* words = thread.words
    warp.threads[lane] = thread
    thread.launch, thread.warp, thread.block, thread.lane = launch, warp, warp.block, lane
    thread.cluster_phase = 0
    memcpy(words, launch.words, sizeof(launch.words))
    memcpy(words + <int>CTAID, warp.block.ctaid, sizeof(warp.block.ctaid))
    words[<int>LOCAL] = <uint64_t>thread.mapping
    words[<int>SHARED] = <uint64_t>warp.block.shared
    words[<int>RANK] = warp.block.rank
    words[<int>INDEX] = words[<int>TID] = index
    if index >= launch.block[0]:
        unravel_index(index, launch.block, words + <int>TID)


cdef inline void unravel_index(uint64_t index, uint32_t* shape, uint64_t* position) noexcept nogil:
    position[0] = index % shape[0]
    position[1] = index // shape[0] % shape[1]
    position[2] = index // shape[0] // shape[1]


cdef inline int select_next_lane(Launch* launch) noexcept nogil:
    """Return the next lane of `launch.warp` to run. If there is none, set `launch.stop_reason` and return -1."""
    if not launch.remaining_lanes and not start_next_pass(launch):
        return -1
    cdef int lane = count_trailing_zeros(launch.remaining_lanes)
    launch.remaining_lanes &= launch.remaining_lanes - 1
    return lane


cdef bint start_next_pass(Launch* launch) noexcept nogil:
    cdef Warp* warp
    while True:
        if launch.warp == NULL and not select_next_cluster(launch):
            return False
        warp = launch.warp
        if warp.at_activemask and (not warp.ready or warp.reconvergence_wait_count > MAX_RECONVERGENCE_WAITS):
            unblock_converged_lanes(warp)
        if warp.ready and launch.pass_count < MAX_PASSES and launch.idle_pass_count < MAX_IDLE_PASSES:
            launch.pass_count += 1
            launch.idle_pass_count += 1
            launch.remaining_lanes = warp.ready
            launch.stop_reason = PAUSED
            return get_coarse_seconds() < launch.deadline
        if warp.ready:
            warp.reconvergence_wait_count += warp.at_activemask != 0
            launch.stall_count += 16 + launch.pass_count // 16
        launch.pass_count = launch.idle_pass_count = 0
        launch.warp = warp + 1 if warp + 1 < launch.running.warps + launch.cluster_warps else NULL


cdef bint select_next_cluster(Launch* launch) noexcept nogil:
    cdef Cluster* cluster = launch.running
    if cluster != NULL and not cluster.alive:
        free(launch.cached_cluster)
        launch.cached_cluster = cluster
        launch.resident_count -= 1
    elif cluster != NULL:
        if is_deadlocked(launch, cluster):
            launch.stop_reason = DEADLOCK
            return False
        cluster.next = NULL
        if launch.first_waiting == NULL:
            launch.first_waiting = cluster
        else:
            launch.last_waiting.next = cluster
        launch.last_waiting = cluster
        launch.stall_count += 1
    cdef bint needs_new_cluster = launch.cooperative or not launch.resident_count or launch.stall_count > MAX_STALLS
    cdef bint has_capacity = launch.resident_count < launch.max_resident
    if needs_new_cluster and has_capacity and launch.started_count < launch.cluster_count:
        launch.running = start_cluster(launch)
        launch.stop_reason = NO_MEMORY
    else:
        launch.running = launch.first_waiting
        launch.first_waiting = launch.running.next if launch.running != NULL else NULL
        launch.stop_reason = DONE
    if launch.running == NULL:
        return False
    launch.warp = launch.running.warps
    return True


cdef bint is_deadlocked(Launch* launch, Cluster* cluster) noexcept nogil:
    cdef uint32_t index
    for index in range(launch.cluster_warps):
        if cluster.warps[index].ready or cluster.warps[index].at_activemask:
            return False
    return True


cdef Cluster* start_cluster(Launch* launch) noexcept nogil:
    cdef size_t header_size = (
        sizeof(Cluster) + launch.cluster_blocks * sizeof(Block) + launch.cluster_warps * sizeof(Warp)
    )
    cdef size_t shared_size = launch.cluster_blocks * launch.shared_size
    cdef Cluster* cluster = (
        launch.cached_cluster if launch.cached_cluster != NULL else <Cluster*>malloc(header_size + shared_size)
    )
    cdef uint64_t origin[3]
    cdef uint32_t rank, index, axis, lane_count
    cdef Block* block
    cdef Warp* warp
    if cluster == NULL:
        return NULL
    launch.cached_cluster = NULL
    memset(cluster, 0, header_size)
    memset(<uint8_t*>cluster + header_size, POISON, shared_size)
    cluster.alive = launch.cluster_blocks * launch.block_threads
    cluster.blocks = <Block*>(cluster + 1)
    cluster.warps = <Warp*>(cluster.blocks + launch.cluster_blocks)
    unravel_index(launch.started_count, launch.grid, origin)
    for rank in range(launch.cluster_blocks):
        block = &cluster.blocks[rank]
        block.cluster, block.rank, block.alive = cluster, rank, launch.block_warps
        block.warps = cluster.warps + rank * launch.block_warps
        block.shared = <uint8_t*>cluster + header_size + rank * launch.shared_size
        unravel_index(rank, launch.cluster, block.ctaid)
        for axis in range(3):
            block.ctaid[axis] += origin[axis] * launch.cluster[axis]
        for index in range(launch.block_warps):
            warp = &block.warps[index]
            warp.block, warp.first_thread_index, warp.barrier = block, 32 * index, -1
            lane_count = min(32, launch.block_threads - warp.first_thread_index)
            warp.alive = warp.ready = (<uint64_t>1 << lane_count) - 1
    launch.started_count += 1
    launch.resident_count += 1
    launch.stall_count = 0
    return cluster


cdef Thread* allocate_thread(size_t size) noexcept nogil:
    cdef int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE
    cdef uint8_t* mapping = <uint8_t*>mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0)
    if mapping == MAP_FAILED:
        return NULL
    # Most pages of the mapping are never accessed, so huge pages would waste memory.
    madvise(mapping, size, MADV_NOHUGEPAGE)
    # Vary the offset per mapping. Otherwise the tops of all stacks would map to the same cache set.
    cdef size_t cache_color_offset = <size_t>mapping // size % 61 * 64
    cdef Thread* thread = <Thread*>(<size_t>(mapping + size - sizeof(Thread) - cache_color_offset) & ~<size_t>63)
    thread.mapping, thread.mapping_size = mapping, size
    return thread


cdef Thread* pop_free_thread(size_t size) noexcept nogil:
    global free_threads, free_thread_count
    cdef Thread* thread
    while free_threads != NULL:
        thread, free_threads = free_threads, free_threads.next_free
        free_thread_count -= 1
        if thread.mapping_size == size:
            return thread
        munmap(thread.mapping, thread.mapping_size)
    return NULL


cdef void trim_free_threads() noexcept nogil:
    global free_threads, free_thread_count
    cdef Thread* thread
    while free_threads != NULL and (
        free_thread_count > MAX_FREE_THREADS or free_threads.mapping_size != DEFAULT_MAPPING_SIZE
    ):
        thread, free_threads = free_threads, free_threads.next_free
        free_thread_count -= 1
        munmap(thread.mapping, thread.mapping_size)


cdef void destroy_cluster(Launch* launch, Cluster* cluster) noexcept nogil:
    """Free `cluster` and the stacks of its threads that have not exited."""
    cdef uint32_t index, lane
    cdef Thread* thread
    for index in range(launch.cluster_warps):
        for lane in range(32):
            if (thread := cluster.warps[index].threads[lane]) != NULL:
                munmap(thread.mapping, thread.mapping_size)
    free(cluster)

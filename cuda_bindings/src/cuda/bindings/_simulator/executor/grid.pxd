# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint8_t, uint32_t, uint64_t


cdef extern from "cuda/bindings/_simulator/executor/fiber.h" nogil:
    ctypedef struct Fiber:
        pass
    void fiber_switch(Fiber* source, Fiber* target)
    void fiber_start(Fiber* source, void* stack, size_t size, void (*body)() noexcept nogil)

cdef extern from * nogil:
    int count_trailing_zeros "__builtin_ctz"(uint32_t)
    void* get_frame_address "__builtin_frame_address"(int)


# The reason that `Grid.run` returned. UNMAPPED_ACCESS and later members are caused by the current thread.
cpdef enum StopReason:
    DONE, PAUSED, DEADLOCK, NO_MEMORY, UNMAPPED_ACCESS, SYSTEM_CALL, STACK_OVERFLOW, INVALID_MASK, INVALID_BARRIER


# Indices into `Thread.words`, which compiled code reads. TID and CTAID occupy three words each.
cpdef enum ThreadWord:
    LOOP_BUDGET = 0
    LOCAL = 1
    LOCAL_TOP = 2
    PARAMETERS = 3
    CONSTANTS = 4
    SHARED = 5
    ACCESS_CACHE = 6
    INDEX = 7
    RANK = 8
    TID = 9
    CTAID = 12

# Warp-level collective operations.
cpdef enum CollectiveKind:
    SYNC, SHUFFLE, BALLOT, MATCH, ADD, MIN, MAX, AND, OR, XOR


# Flags that describe a load or store to `translate_address`.
cpdef enum AccessFlags:
    WRITES = 1
    IN_GLOBAL = 2
    IN_SHARED = 4
    IN_LOCAL = 8

cdef enum:
    THREAD_WORD_COUNT = 15
    BARRIER_COUNT = 16
    TIME_SLICE_ITERATIONS = 16384  # Loop iterations after which a thread must yield.

ctypedef bint (*KernelFunction)(Thread*, uint64_t) noexcept nogil

cdef struct Thread:
    uint64_t words[THREAD_WORD_COUNT]
    Launch* launch
    Block* block
    Warp* warp
    uint32_t lane
    uint32_t location_index  # The instruction at which the thread last blocked or stopped the grid.
    uint32_t kind  # A CollectiveKind. At a barrier, nonzero if the thread blocks.
    uint32_t mask  # The member mask of a collective. At a barrier, the expected thread count.
    uint32_t argument  # The source lane of a shuffle, or the barrier ID.
    uint32_t cluster_phase
    uint64_t value
    uint64_t result
    Thread* next_free
    uint8_t* mapping  # Local memory, then the stack, then this struct.
    size_t mapping_size
    Fiber fiber

cdef struct Warp:
    # Lane masks, with one bit per lane.
    uint32_t alive
    uint32_t ready
    uint32_t at_collective
    uint32_t at_activemask
    uint32_t at_barrier
    uint32_t at_cluster_barrier

    int barrier  # The ID of the barrier at which the warp has arrived and is blocked, or -1.
    uint32_t reconvergence_wait_count
    uint32_t first_thread_index  # The linear index of lane 0 within the block.
    Block* block
    Thread* threads[32]  # NULL until a lane starts.

cdef struct Barrier:
    uint32_t arrived  # Warp count.
    uint32_t expected  # Warp count. 0 means all live warps.
    uint64_t vote_counts  # Low 32 bits: threads whose predicate is true. High 32 bits: participating threads.

cdef struct Block:
    uint64_t ctaid[3]
    uint32_t rank
    uint32_t alive  # Warp count.
    uint8_t* shared
    Warp* warps
    Cluster* cluster
    Barrier barriers[BARRIER_COUNT]

# Blocks are started and retired one cluster at a time. In a launch without clusters, each cluster has one block.
cdef struct Cluster:
    uint32_t alive  # Thread count.
    uint32_t arrived
    uint32_t phase
    Block* blocks
    Warp* warps
    Cluster* next

cdef struct Region:
    uint64_t start
    uint64_t size
    uint64_t host
    bint writable

# The region that one load or store instruction last accessed. `count` is its length in units of the access size.
cdef struct AccessCacheEntry:
    uint64_t start
    uint64_t count
    uint64_t host

cdef struct Launch:
    KernelFunction kernel
    uint64_t words[THREAD_WORD_COUNT]
    uint32_t grid[3]  # Grid dimensions, in clusters.
    uint32_t block[3]
    uint32_t cluster[3]
    uint32_t block_threads
    uint32_t block_warps
    uint32_t cluster_blocks
    uint32_t cluster_warps
    size_t shared_size
    size_t local_size
    size_t mapping_size
    size_t stack_margin
    size_t call_frame_size  # Bytes for call arguments and results, after the caller's frame.

    uint64_t cluster_count
    uint64_t started_count
    uint32_t resident_count
    uint32_t max_resident
    uint32_t stall_count  # Reset when a cluster starts or a thread exits.
    bint cooperative
    Cluster* running
    Cluster* first_waiting
    Cluster* last_waiting
    Cluster* cached_cluster
    Warp* warp
    uint32_t remaining_lanes  # The lanes of `warp` that have not yet run in this pass.
    uint32_t pass_count
    uint32_t idle_pass_count
    double deadline
    Thread* current
    Fiber host

    StopReason stop_reason
    uint64_t address
    Region* regions  # Sorted by `start`.
    size_t region_count
    AccessCacheEntry* access_cache
    size_t location_count

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# cython: cdivision=True
"""One launch of a compiled kernel. It runs in time slices, and stops when a thread needs the host."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset
from posix.mman cimport (
    MADV_NOHUGEPAGE,
    MAP_ANONYMOUS,
    MAP_FAILED,
    MAP_NORESERVE,
    MAP_PRIVATE,
    PROT_READ,
    PROT_WRITE,
    madvise,
    mmap,
    munmap,
)
from posix.time cimport CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, clock_gettime, timespec

# Base addresses of the shared and local windows in the generic address space. Linux maps nothing there by default.
cdef uint64_t SHARED_BASE = 0x1F00_0000_0000
cdef uint64_t LOCAL_BASE = 0x1F10_0000_0000
# In a distributed shared memory address, the bits from RANK_BIT up hold the target block's cluster rank plus 1.
cdef int RANK_BIT = 24
# The fill byte of uninitialized memory. It reads as -1 in an integer and as NaN in a float.
cdef int POISON = 0xFF

SHARED_WINDOW, LOCAL_WINDOW, RANK_SHIFT, POISON_BYTE = SHARED_BASE, LOCAL_BASE, RANK_BIT, POISON

include "scheduler.pxi"
include "synchronization.pxi"
include "access.pxi"

RUNTIME_FUNCTIONS = {
    "arrive_at_barrier": <size_t>arrive_at_barrier,
    "arrive_at_cluster_barrier": <size_t>arrive_at_cluster_barrier,
    "wait_at_cluster_barrier": <size_t>wait_at_cluster_barrier,
    "execute_collective": <size_t>execute_collective,
    "get_active_mask": <size_t>get_active_mask,
    "enter_function": <size_t>enter_function,
    "get_nanoseconds": <size_t>get_nanoseconds,
    "yield_thread": <size_t>yield_thread,
    "translate_address": <size_t>translate_address,
    "yield_time_slice": <size_t>yield_time_slice,
    "request_system_call": <size_t>request_system_call,
}


cdef uint64_t get_nanoseconds() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return <uint64_t>time.tv_sec * 1_000_000_000 + time.tv_nsec


cdef class ThreadSnapshot:
    """The state of a thread at the time that the grid stopped."""

    cdef readonly tuple tid, ctaid
    cdef readonly uint32_t location_index, lane, mask, argument
    cdef readonly uint64_t local, local_top, shared


cdef ThreadSnapshot snapshot_thread(Thread* thread):
    cdef ThreadSnapshot result = ThreadSnapshot()
    cdef uint64_t* words = thread.words
    result.tid = tuple([words[<int>TID + axis] for axis in range(3)])
    result.ctaid = tuple([words[<int>CTAID + axis] for axis in range(3)])
    result.location_index = thread.location_index
    result.lane, result.mask, result.argument = thread.lane, thread.mask, thread.argument
    result.local, result.local_top, result.shared = words[<int>LOCAL], words[<int>LOCAL_TOP], words[<int>SHARED]
    return result


cdef class Grid:
    cdef Launch launch
    cdef object retained_objects

    def __cinit__(self, kernel, grid, block, cluster, size_t shared_size, uint32_t max_resident,
                  bint cooperative, size_t parameters, bytes constants):
        """`grid` and `max_resident` are in units of clusters."""
        cdef Launch* launch = &self.launch
        self.retained_objects = kernel, constants
        launch.kernel = <KernelFunction><size_t>kernel.address
        launch.grid, launch.block, launch.cluster = grid, block, cluster
        launch.cluster_count = <uint64_t>launch.grid[0] * launch.grid[1] * launch.grid[2]
        launch.block_threads = launch.block[0] * launch.block[1] * launch.block[2]
        launch.block_warps = (launch.block_threads + 31) // 32
        launch.cluster_blocks = launch.cluster[0] * launch.cluster[1] * launch.cluster[2]
        launch.cluster_warps = launch.cluster_blocks * launch.block_warps
        launch.shared_size, launch.max_resident, launch.cooperative = shared_size, max_resident, cooperative
        launch.local_size, launch.call_frame_size = kernel.local_size, kernel.call_frame_size
        launch.stack_margin = kernel.stack_margin
        cdef size_t required_size = launch.local_size + kernel.stack_size + 2 * launch.stack_margin
        launch.mapping_size = (required_size // DEFAULT_MAPPING_SIZE + 1) * DEFAULT_MAPPING_SIZE
        launch.location_count = len(kernel.locations)
        launch.access_cache = <AccessCacheEntry*>calloc(launch.location_count + 1, sizeof(AccessCacheEntry))
        if launch.access_cache == NULL:
            raise MemoryError
        launch.words[<int>LOOP_BUDGET] = TIME_SLICE_ITERATIONS
        launch.words[<int>PARAMETERS] = parameters
        launch.words[<int>CONSTANTS] = <size_t><char*>constants
        launch.words[<int>ACCESS_CACHE] = <size_t>launch.access_cache

    def __dealloc__(self):
        cdef Launch* launch = &self.launch
        cdef Cluster* cluster
        if launch.running != NULL:
            destroy_cluster(launch, launch.running)
        while (cluster := launch.first_waiting) != NULL:
            launch.first_waiting = cluster.next
            destroy_cluster(launch, cluster)
        free(launch.cached_cluster)
        free(launch.regions)
        free(launch.access_cache)

    def run(self, double seconds):
        """Run for about `seconds` at most. The grid can resume only after PAUSED, UNMAPPED_ACCESS or SYSTEM_CALL."""
        cdef Launch* launch = &self.launch
        cdef Thread* thread = launch.current
        launch.current = NULL
        launch.deadline = get_coarse_seconds() + seconds
        with nogil:
            if thread != NULL:
                fiber_switch(&launch.host, &thread.fiber)
            else:
                schedule_next_thread(launch, &launch.host, NULL)
            if launch.stop_reason == DONE:
                trim_free_threads()
        # Return an int: creating an enum member could trigger garbage collection on this thread.
        return <int>launch.stop_reason

    @property
    def address(self):
        """The address that the current thread failed to translate."""
        return self.launch.address

    def get_current_thread(self):
        if self.launch.current == NULL:
            raise RuntimeError("no thread stopped the grid")
        return snapshot_thread(self.launch.current)

    def get_blocked_threads(self):
        """Return snapshots of the threads in the running cluster that have started and not exited."""
        cdef Cluster* cluster = self.launch.running
        return [
            snapshot_thread(cluster.warps[index].threads[lane])
            for index in range(self.launch.cluster_warps if cluster != NULL else 0)
            for lane in range(32)
            if cluster.warps[index].threads[lane] != NULL
        ]

    def map_region(self, uint64_t start, uint64_t size, uint64_t host, bint writable):
        """Map `size` bytes at `start` to `host`. For shared memory, `host` is an offset in the block's memory."""
        cdef Launch* launch = &self.launch
        cdef size_t index = find_region_upper_bound(launch, start)
        cdef Region* regions = <Region*>realloc(launch.regions, (launch.region_count + 1) * sizeof(Region))
        if regions == NULL:
            raise MemoryError
        memmove(regions + index + 1, regions + index, (launch.region_count - index) * sizeof(Region))
        regions[index] = Region(start, size, host, writable)
        launch.regions = regions
        launch.region_count += 1

    def unmap_all_regions(self):
        """Unmap every region and clear the access cache."""
        self.launch.region_count = 0
        memset(self.launch.access_cache, 0, self.launch.location_count * sizeof(AccessCacheEntry))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Occupancy queries (cuOccupancy*)."""

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport convert_to_index
from cuda.core._launch.attributes cimport KernelView
from cuda.core._launch.config cimport MAX_LAUNCH_ATTRIBUTES, LaunchConfig, fill_config
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    get_primary_context,
    pop_context,
    pop_context_if_pushed,
    push_any_context,
    push_context_if_needed,
)
from cuda.core._runtime.process cimport check_status, ensure_driver_initialized
from cuda.core._runtime.stream_state cimport StreamState
from cuda.core._stream cimport bind_stream

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import CUDAError
from cuda.core._launch.attributes import MaxPotentialBlockSizeOccupancyResult

if TYPE_CHECKING:
    from cuda.core._stream import Stream


cdef class KernelOccupancy(KernelView):
    """Occupancy queries for a kernel. Like launch(), they opt in to the dynamic shared memory size requested."""

    def max_active_blocks_per_multiprocessor(self, block_size: int, dynamic_shared_memory_size: int) -> int:
        """Return the maximum number of resident blocks per multiprocessor for this block size and shared memory."""
        cdef int block_count = 0, thread_count = convert_to_index(block_size)
        cdef size_t shared_bytes = convert_to_index(dynamic_shared_memory_size)
        try_opt_in_shared_memory(self, shared_bytes, None)
        ensure_driver_initialized()
        status = query_active_blocks(self.handle, thread_count, shared_bytes, &block_count)
        # The context is pushed only after a failure: querying it first would slow the call by about 10%.
        if status != cy.CUDA_SUCCESS and push_any_context():
            try:
                status = query_active_blocks(self.handle, thread_count, shared_bytes, &block_count)
            finally:
                pop_context()
        if status != cy.CUDA_SUCCESS:
            check_status(status, f"computing the occupancy of blocks of {thread_count} threads")
        return block_count

    def max_potential_block_size(
        self, dynamic_shared_memory_needed: int | driver.CUoccupancyB2DSize, block_size_limit: int
    ) -> MaxPotentialBlockSizeOccupancyResult:
        """Return the block size with the highest occupancy, and the minimum grid size that reaches that occupancy.

        `dynamic_shared_memory_needed` is a size in bytes, or a C function that maps a block size to one. A
        `block_size_limit` of 0 means no limit.
        """
        cdef int grid_size = 0, block_size = 0, limit = convert_to_index(block_size_limit)
        cdef size_t shared_bytes = 0, size_callback = 0
        if isinstance(dynamic_shared_memory_needed, driver.CUoccupancyB2DSize):
            size_callback = get_callback_address(dynamic_shared_memory_needed)
        else:
            shared_bytes = convert_to_index(dynamic_shared_memory_needed)
        try_opt_in_shared_memory(self, shared_bytes, None)
        cdef bint is_pushed = push_any_context()
        try:
            with nogil:
                status = cy.cuOccupancyMaxPotentialBlockSize(
                    &grid_size, &block_size, <cy.CUfunction>self.handle, <cy.CUoccupancyB2DSize>size_callback,
                    shared_bytes, limit
                )
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "computing the block size with the highest occupancy")
        return MaxPotentialBlockSizeOccupancyResult(grid_size, block_size)

    def available_dynamic_shared_memory_per_block(self, num_blocks_per_multiprocessor: int, block_size: int) -> int:
        """Return the maximum dynamic shared memory per block, in bytes, that allows this many resident blocks."""
        cdef size_t size = 0
        cdef int block_count = convert_to_index(num_blocks_per_multiprocessor)
        cdef int thread_count = convert_to_index(block_size)
        cdef bint is_pushed = push_any_context()
        try:
            with nogil:
                status = cy.cuOccupancyAvailableDynamicSMemPerBlock(
                    &size, <cy.CUfunction>self.handle, block_count, thread_count
                )
        finally:
            pop_context_if_pushed(is_pushed)
        if status != cy.CUDA_SUCCESS:
            operation = f"computing the available shared memory for {block_count} blocks of {thread_count} threads"
            check_status(status, operation)
        return size

    def max_potential_cluster_size(self, config: LaunchConfig, *, stream: Stream) -> int:
        """Return the maximum cluster size, in blocks, for `config`."""
        return query_cluster_occupancy(self, config, stream, False)

    def max_active_clusters(self, config: LaunchConfig, *, stream: Stream) -> int:
        """Return the maximum number of clusters of `config` that can be resident on the device simultaneously."""
        return query_cluster_occupancy(self, config, stream, True)

    def __repr__(self) -> str:
        return f"<KernelOccupancy of {self.kernel.signature.name}>"


cdef size_t get_callback_address(object callback) except? 0:
    """Return the address of the function of a CUoccupancyB2DSize.

    The bindings store it as the value, but NVIDIA's core requires it as `_ptr`, which is otherwise the address of the
    value. The one that points to executable memory is the function.
    """
    with open("/proc/self/maps", "rb") as maps:
        code_ranges = [
            range(*[int(limit, 16) for limit in fields[0].split(b"-")])
            for fields in map(bytes.split, maps)
            if b"x" in fields[1]
        ]
    for address in (int(callback), callback.getPtr()):
        for code_range in code_ranges:
            if address in code_range:
                return address
    if int(callback):
        raise ValueError(f"dynamic_shared_memory_needed is {int(callback):#x}, which is not the address of a function")
    return 0


cdef inline cy.CUresult query_active_blocks(
    cy.CUkernel handle, int thread_count, size_t shared_bytes, int* block_count
) except *:
    with nogil:
        return cy.cuOccupancyMaxActiveBlocksPerMultiprocessor(
            block_count, <cy.CUfunction>handle, thread_count, shared_bytes
        )


cdef int query_cluster_occupancy(KernelView view, object config, object stream, bint counts_clusters) except -1:
    cdef cy.CUlaunchConfig native
    cdef cy.CUlaunchAttribute attributes[MAX_LAUNCH_ATTRIBUTES]
    cdef int result = 0
    cdef StreamState stream_state = bind_stream(stream, -1)
    if not isinstance(config, LaunchConfig):
        raise TypeError(f"config must be a LaunchConfig, not {type(config).__name__}")
    fill_config(<LaunchConfig>config, &native, attributes)
    native.hStream = stream_state.handle
    try_opt_in_shared_memory(view, native.sharedMemBytes, stream_state.context)
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        with nogil:
            if counts_clusters:
                status = cy.cuOccupancyMaxActiveClusters(&result, <cy.CUfunction>view.handle, &native)
            else:
                status = cy.cuOccupancyMaxPotentialClusterSize(&result, <cy.CUfunction>view.handle, &native)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        check_status(status, f"computing the occupancy of {config}")
    return result


cdef int try_opt_in_shared_memory(KernelView view, size_t size, ContextState context) except -1:
    if size == 0:
        return 0
    context = context or get_current_context() or get_primary_context(0)
    try:
        view.kernel._ensure_shared_memory_limit(size, context.device_id)
    except CUDAError:
        # `size` exceeds the device limit. The occupancy query then reports zero blocks instead of an error.
        pass
    return 0

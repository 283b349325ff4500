# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Submission of copies that have CopyOptions, through cuMemcpyBatchAsync where possible."""

from batches cimport HAS_BATCH_API, cuMemcpyBatchAsync
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdlib cimport qsort

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.driver_structs cimport set_location
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.ordering cimport begin_batch_use, end_batch_use
from cuda.core._runtime.process cimport check_status
from cuda.core._runtime.stream_state cimport StreamState, is_capturing
from cuda.core._stream cimport bind_stream

from cuda.core._memory.copy_options import CopyOptions

cdef size_t ATTRIBUTES_SIZE = sizeof(cy.CUmemcpyAttributes)

cdef struct AddressRange:
    cy.CUdeviceptr start
    cy.CUdeviceptr end
    bint is_written

cdef struct CopyBatch:
    AddressRange* ranges
    cy.CUdeviceptr* targets
    cy.CUdeviceptr* sources
    size_t* sizes
    size_t* attribute_indices  # the index of the first copy that uses each element of `attributes`
    cy.CUmemcpyAttributes* attributes
    size_t count
    size_t attribute_count
    bint reads_during_call
    bint reads_host_in_stream_order


cpdef int copy_allocations(object stream, tuple sources, tuple targets, list copy_options) except -1:
    """Copy each Allocation of `sources` to that of `targets`. The three sequences have the same nonzero length."""
    cdef size_t count = len(sources)
    cdef CopyBatch batch
    cdef int device_id = max((<Allocation>sources[0]).device_id, (<Allocation>targets[0]).device_id)
    cdef StreamState stream_state = bind_stream(stream, device_id)
    cdef size_t* memory = <size_t*>PyMem_Calloc(count, 4 * sizeof(size_t) + 2 * sizeof(AddressRange) + ATTRIBUTES_SIZE)
    if memory == NULL:
        raise MemoryError
    batch.targets, batch.sources = <cy.CUdeviceptr*>memory, <cy.CUdeviceptr*>(memory + count)
    batch.sizes, batch.attribute_indices = memory + 2 * count, memory + 3 * count
    batch.ranges = <AddressRange*>(memory + 4 * count)
    batch.attributes = <cy.CUmemcpyAttributes*>(batch.ranges + 2 * count)
    try:
        fill_batch(&batch, sources, targets, copy_options)
        submit_batch(&batch, stream_state, sources + targets)
    finally:
        PyMem_Free(memory)
    return 0


cdef int fill_batch(CopyBatch* batch, tuple sources, tuple targets, list copy_options) except -1:
    cdef Allocation source, target
    cdef Py_ssize_t index
    previous_options = None
    batch.count, batch.attribute_count, batch.reads_during_call, batch.reads_host_in_stream_order = 0, 0, False, False
    for index in range(len(sources)):
        source, target, options = <Allocation>sources[index], <Allocation>targets[index], copy_options[index]
        if source.size != target.size:
            raise ValueError(
                f"buffer sizes mismatch at index {index}: the source has {source.size} bytes, "
                f"the destination {target.size}"
            )
        if source.size == 0:
            continue
        if options is not previous_options or batch.attribute_count == 0:
            previous_options = options
            batch.reads_during_call |= set_copy_attributes(&batch.attributes[batch.attribute_count], options)
            batch.attribute_indices[batch.attribute_count] = batch.count
            batch.attribute_count += 1
        if batch.attributes[batch.attribute_count - 1].srcAccessOrder == cy.CU_MEMCPY_SRC_ACCESS_ORDER_STREAM:
            batch.reads_host_in_stream_order |= source.device_id < 0
        batch.targets[batch.count], batch.sources[batch.count] = target.address, source.address
        batch.sizes[batch.count] = source.size
        batch.count += 1
    return 0


cdef bint set_copy_attributes(cy.CUmemcpyAttributes* attributes, object options) except -1:
    """Fill `attributes` from `options`. Return whether the source must be read before the API call returns."""
    if not isinstance(options, CopyOptions):
        raise TypeError(f"options must be CopyOptions, not {type(options).__name__}")
    attributes.srcAccessOrder, attributes.flags, source, target = options._driver_attributes
    set_location(&attributes.srcLocHint, source[0], source[1])
    set_location(&attributes.dstLocHint, target[0], target[1])
    return attributes.srcAccessOrder == cy.CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL


cdef int compare_range_starts(const void* left, const void* right) noexcept nogil:
    cdef cy.CUdeviceptr left_start = (<AddressRange*>left).start, right_start = (<AddressRange*>right).start
    return (left_start > right_start) - (left_start < right_start)


cdef bint are_copies_independent(CopyBatch* batch) noexcept:
    """Return whether no copy accesses memory that another writes. The driver executes a batch in any order."""
    cdef cy.CUdeviceptr accessed_end = 0, written_end = 0
    cdef size_t index, count = batch.count
    for index in range(count):
        batch.ranges[index] = AddressRange(batch.sources[index], batch.sources[index] + batch.sizes[index], False)
        batch.ranges[count + index] = AddressRange(
            batch.targets[index], batch.targets[index] + batch.sizes[index], True
        )
    for index in range(1, 2 * count):
        if batch.ranges[index].start < batch.ranges[index - 1].start:
            qsort(batch.ranges, 2 * count, sizeof(AddressRange), compare_range_starts)
            break
    for index in range(2 * count):
        if batch.ranges[index].start < (accessed_end if batch.ranges[index].is_written else written_end):
            return False
        accessed_end = max(accessed_end, batch.ranges[index].end)
        if batch.ranges[index].is_written:
            written_end = max(written_end, batch.ranges[index].end)
    return True


cdef int submit_batch(CopyBatch* batch, StreamState stream_state, tuple allocations) except -1:
    """Submit `batch` with cuMemcpyBatchAsync if possible, or else with one cuMemcpyAsync per copy.

    The individual copies are equivalent: they read in stream order, and location hints do not affect the result.
    """
    cdef cy.CUresult status = cy.CUDA_SUCCESS
    cdef size_t index
    cdef bint is_captured = is_capturing(stream_state)
    cdef bint is_batched = HAS_BATCH_API and not is_captured and <size_t>stream_state.handle != cy.CU_STREAM_LEGACY
    # With driver 13.0, a batch can execute before a memset of host memory that precedes it in the stream.
    is_batched = is_batched and not batch.reads_host_in_stream_order and are_copies_independent(batch)
    if is_captured and batch.reads_during_call:
        raise TypeError('src_access_order="during_api_call" cannot be captured: a graph reads the source at launch')
    cdef list producers = begin_batch_use(stream_state, allocations)
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        with nogil:
            if is_batched and batch.count:
                status = cuMemcpyBatchAsync(
                    batch.targets,
                    batch.sources,
                    batch.sizes,
                    batch.count,
                    batch.attributes,
                    batch.attribute_indices,
                    batch.attribute_count,
                    stream_state.handle,
                )
            else:
                for index in range(batch.count):
                    if status == cy.CUDA_SUCCESS:
                        status = cy.cuMemcpyAsync(
                            batch.targets[index], batch.sources[index], batch.sizes[index], stream_state.handle
                        )
                if status == cy.CUDA_SUCCESS and batch.reads_during_call:
                    status = cy.cuStreamSynchronize(stream_state.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    # Record the uses before checking `status`, because copies before the failed one may have been submitted.
    end_batch_use(stream_state, allocations, producers)
    return check_status(status, "copying buffers")

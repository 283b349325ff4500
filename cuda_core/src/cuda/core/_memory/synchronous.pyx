# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory resources that allocate synchronously, and synchronize the stream before they deallocate."""

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, create_buffer, to_byte_count
from cuda.core._memory.release cimport set_resource
from cuda.core._memory.resource cimport FREE_SYNCHRONOUSLY, DeviceAccessibleResource, register_free_policy
from cuda.core._runtime.backpressure cimport AllocationRetry, limit_synchronizing_releases, should_retry_allocation
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    get_primary_context,
    pop_context_if_pushed,
    push_context_if_needed,
)
from cuda.core._runtime.process cimport check_status
from cuda.core._stream cimport get_default_stream, get_stream_state

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cuda.core._stream import Stream
    from cuda.core.typing import DevicePointerType


cdef class SynchronousResource(DeviceAccessibleResource):
    def allocate(self, size: int, *, stream: Stream | None = None) -> Buffer:
        """Allocate `size` bytes synchronously."""
        cdef size_t size_in_bytes = to_byte_count(size)
        cdef cy.CUdeviceptr address = 0
        cdef cy.CUresult status = cy.CUDA_SUCCESS
        stream_state = get_stream_state(get_default_stream() if stream is None else stream)
        cdef ContextState context = get_resource_context(self)
        cdef AllocationRetry retry = AllocationRetry(0, 0, 0, False)
        limit_synchronizing_releases()
        cdef bint is_pushed = push_context_if_needed(context)
        try:
            while size_in_bytes:
                with nogil:
                    if self.location < 0:
                        status = cy.cuMemHostAlloc(<void**>&address, size_in_bytes, cy.CU_MEMHOSTALLOC_PORTABLE)
                    else:
                        status = cy.cuMemAlloc(&address, size_in_bytes)
                if not should_retry_allocation(status, &retry):
                    break
        finally:
            pop_context_if_pushed(is_pushed)
        if status != cy.CUDA_SUCCESS:
            check_status(status, f"allocating {size_in_bytes} bytes")
        cdef Buffer buffer = create_buffer(address, size_in_bytes, self.location)
        set_resource(buffer.allocation, self, stream_state, context)
        return buffer

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Stream | None = None) -> None:
        cdef cy.CUdeviceptr address = int(ptr or 0)
        if stream is not None:
            get_stream_state(stream)
        if address == 0:
            return
        cdef bint is_pushed = push_context_if_needed(get_resource_context(self))
        try:
            if stream is not None:
                stream.sync()
            with nogil:
                status = cy.cuMemFreeHost(<void*>address) if self.location < 0 else cy.cuMemFree(address)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "freeing memory")


register_free_policy(SynchronousResource, FREE_SYNCHRONOUSLY)


cdef class LegacyPinnedMemoryResource(SynchronousResource):
    """Page-locked host memory that is accessible from every device."""

    def __cinit__(self):
        self.location = -1


cdef class SynchronousDeviceResource(SynchronousResource):
    """Device memory from cuMemAlloc, for a device that does not support memory pools."""

    def __init__(self, device_id: int) -> None:
        self.location = device_id


cdef ContextState get_resource_context(SynchronousResource resource):
    cdef ContextState context = get_current_context()
    if context is None or (resource.location >= 0 and context.device_id != resource.location):
        return get_primary_context(max(resource.location, 0))
    return context

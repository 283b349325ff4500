# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""GraphMemoryResource: memory that a graph allocates on each launch."""

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, create_buffer, to_byte_count
from cuda.core._memory.release cimport free_async, set_resource
from cuda.core._memory.resource cimport FREE_GRAPH_MEMORY, MemoryResource, register_free_policy
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.process cimport check_status
from cuda.core._runtime.stream_state cimport StreamState, get_capture_id
from cuda.core._stream cimport bind_stream

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import handle_return

if TYPE_CHECKING:
    from cuda.core._device import Device
    from cuda.core._stream import Stream
    from cuda.core.graph import GraphBuilder
    from cuda.core.typing import DevicePointerType

cdef dict instances = {}


class GraphMemoryAttribute:
    """A descriptor for the CUgraphMem_attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        self.attribute = getattr(driver.CUgraphMem_attribute, f"CU_GRAPH_MEM_ATTR_{name.upper()}")

    def __get__(self, attributes: GraphMemoryResourceAttributes, owner: type | None = None) -> int:
        if attributes is None:
            return self
        result = driver.cuDeviceGetGraphMemAttribute(attributes._device_id, self.attribute)
        return int(handle_return(result, f"reading {self.name}"))

    def __set__(self, attributes: GraphMemoryResourceAttributes, value: int) -> None:
        if not self.name.endswith("high") or value != 0:
            raise AttributeError(f"{self.name} cannot be set to {value}: only a high-water mark can be set, to 0")
        result = driver.cuDeviceSetGraphMemAttribute(attributes._device_id, self.attribute, driver.cuuint64_t(0))
        handle_return(result, f"resetting {self.name}")


class GraphMemoryResourceAttributes:
    """The graph memory usage of a device, in bytes. Assigning 0 to a high-water mark resets it."""

    reserved_mem_current = GraphMemoryAttribute()
    reserved_mem_high = GraphMemoryAttribute()
    used_mem_current = GraphMemoryAttribute()
    used_mem_high = GraphMemoryAttribute()

    def __init__(self, device_id: int) -> None:
        self._device_id = device_id

    def __repr__(self) -> str:
        names = [name for name, member in vars(type(self)).items() if isinstance(member, GraphMemoryAttribute)]
        return f"GraphMemoryResourceAttributes({', '.join([f'{name}={getattr(self, name)}' for name in names])})"


class GraphMemoryResource(MemoryResource):
    """Allocates memory during stream capture. There is one instance per device.

    A Buffer that is closed during the capture is freed by the graph. Any other Buffer remains allocated after a launch.
    """

    _device_id: int

    def __new__(cls, device_id: Device | int) -> GraphMemoryResource:
        key = cls, resolve_device_id(device_id)
        if key not in instances:
            resource = MemoryResource.__new__(cls)
            resource._device_id = key[1]
            instances.setdefault(key, resource)
        return instances[key]

    def allocate(self, size: int, *, stream: Stream | GraphBuilder) -> Buffer:
        """Add a node that allocates `size` bytes to the graph that `stream` is capturing."""
        cdef size_t size_in_bytes = to_byte_count(size)
        cdef int device_id = self._device_id
        cdef StreamState stream_state = bind_stream(stream, device_id)
        cdef cy.CUdeviceptr address = 0
        cdef cy.CUresult status = cy.CUDA_SUCCESS
        if stream_state.context.device_id != device_id:
            raise ValueError(
                f"stream.device_id is {stream_state.context.device_id}, but GraphMemoryResource.device_id is "
                f"{device_id}"
            )
        cdef bint is_pushed = push_context_if_needed(stream_state.context)
        try:
            capture_id = get_capture_id(stream_state)
            if capture_id and size_in_bytes:
                with nogil:
                    status = cy.cuMemAllocAsync(&address, size_in_bytes, stream_state.handle)
        finally:
            pop_context_if_pushed(is_pushed)
        if not capture_id:
            raise RuntimeError(
                "GraphMemoryResource cannot perform memory operations on a non-capturing stream. "
                "Call begin_building() first, or use Device.allocate()."
            )
        check_status(status, f"allocating {size_in_bytes} bytes in a graph")
        cdef Buffer buffer = create_buffer(address, size_in_bytes, device_id)
        set_resource(buffer.allocation, self, stream_state, stream_state.context)
        buffer.allocation.capture_id = capture_id
        return buffer

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Stream | GraphBuilder) -> None:
        to_byte_count(size)  # Raises for an invalid size.
        free_async(int(ptr or 0), bind_stream(stream, self._device_id), True)

    def trim(self) -> None:
        """Release the memory that no graph is using to the system."""
        handle_return(driver.cuDeviceGraphMemTrim(self._device_id), "trimming graph memory")

    def close(self) -> None:
        """Do nothing: graph memory belongs to the device, not to this resource."""

    @property
    def attributes(self) -> GraphMemoryResourceAttributes:
        return GraphMemoryResourceAttributes(self._device_id)

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        return self._device_id

    def __repr__(self) -> str:
        return f"GraphMemoryResource({self._device_id})"


register_free_policy(GraphMemoryResource, FREE_GRAPH_MEMORY)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Device: a facade over the lower layers. No other layer imports it."""

cimport cython
from cpython.object cimport PyObject

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport PyVectorcall_NARGS, get_thread_dict, set_type_vectorcall
from cuda.core._context cimport Context, get_open_context_state, new_green_context, synchronize_context, wrap_context
from cuda.core._event cimport Event, new_event
from cuda.core._memory.pools cimport PoolResource, allocate_from_pool
from cuda.core._memory.resource cimport MemoryResource
from cuda.core._runtime.context_state cimport ContextState, get_current_context, get_primary_context, is_context_alive
from cuda.core._runtime.current_device cimport (
    DeviceIdentity,
    get_current_device_id,
    resolve_device_id,
    set_current_context,
)
from cuda.core._runtime.process cimport ensure_driver_initialized, get_device_attribute, process
from cuda.core._stream cimport get_context_default_stream, get_default_stream, new_stream, wrap_foreign_stream

from typing import TYPE_CHECKING, Any

from cuda.bindings import driver
from cuda.core._base.errors import handle_return
from cuda.core._device_properties import (
    ComputeCapability,
    DeviceProperties,
    find_device_id,
    query_arch,
    query_compute_capability,
    query_name,
    query_pci_bus_id,
    query_uuid,
)
from cuda.core._memory.pools import DeviceMemoryResource
from cuda.core._memory.synchronous import SynchronousDeviceResource
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from cuda.core._device_resources import ContextOptions, DeviceResources
    from cuda.core._event import EventOptions
    from cuda.core._memory.buffer import Buffer
    from cuda.core._stream import Stream, StreamOptions
    from cuda.core.system import Device as SystemDevice
    from cuda.core.texture import (
        MipmappedArray,
        MipmappedArrayOptions,
        OpaqueArray,
        OpaqueArrayOptions,
        ResourceDescriptor,
        SurfaceObject,
        TextureObject,
        TextureObjectOptions,
    )
    from cuda.core.typing import IsStreamType


cdef class Device(DeviceIdentity):
    """Device(device_id=None)\n--\n\nThe GPU with this ordinal, or by default the thread's current device.

    There is one instance per thread and ordinal. Its methods act on its own GPU, regardless of the current context.
    """

    cdef ContextState state
    cdef object resource
    cdef object cached_properties
    cdef object cached_capability
    cdef str cached_arch
    cdef str cached_name
    cdef str cached_uuid
    cdef object __weakref__

    def __init__(self, device_id: Device | int | None = None) -> None:
        self.device_id = resolve_device_id(device_id)

    @classmethod
    def get_all_devices(cls) -> tuple[Device, ...]:
        ensure_driver_initialized()
        return tuple([get_thread_device(index) for index in range(process.device_count)])

    def set_current(self, ctx: Context | None = None) -> Context | None:
        """Make the device's primary context current. With `ctx`, make that current and return the previous context."""
        cdef ContextState state, previous
        if ctx is None:
            state = self.state = get_primary_context(self.device_id)
            set_current_context(state)
            return None
        if not isinstance(ctx, Context):
            raise TypeError(f"ctx must be a Context or None, not {type(ctx).__name__}")
        state = get_open_context_state(<Context>ctx)
        previous = get_current_context()
        set_current_context(state)
        (self if state.device_id == self.device_id else get_thread_device(state.device_id)).state = state
        return None if previous is None else wrap_context(previous)

    def create_context(self, options: ContextOptions | dict[str, object] | None = None) -> Context:
        """Create a green context on a partition of this device. It does not become current."""
        from cuda.core._device_resources import create_resource_descriptor

        return wrap_context(new_green_context(self.device_id, create_resource_descriptor(options, self.device_id)))

    def create_stream(
        self, obj: IsStreamType | None = None, options: StreamOptions | dict[str, object] | None = None
    ) -> Stream:
        """Create a stream, or wrap the foreign stream `obj` and retain it."""
        if obj is None:
            return new_stream(get_device_context(self), options)
        if options is not None:
            raise ValueError(
                "obj and options cannot be both specified: the options of an existing stream cannot be changed"
            )
        return wrap_foreign_stream(obj)

    def create_event(self, options: EventOptions | dict[str, object] | None = None) -> Event:
        """Create an unrecorded event. For an IPC-enabled event, use Stream.record()."""
        cdef Event event = new_event(get_device_context(self), options)
        if event.flags & cy.CU_EVENT_INTERPROCESS:
            raise TypeError("An IPC-enabled event must be recorded at creation. Use Stream.record(options=...).")
        return event

    def create_graph_builder(self) -> Any:
        """Create a GraphBuilder that captures in a new stream, which it owns."""
        return factories.create_builder(new_stream(get_device_context(self), None), True)

    def create_opaque_array(self, options: OpaqueArrayOptions | dict[str, object]) -> OpaqueArray:
        return factories.create_opaque_array(get_device_context(self), options)

    def create_mipmapped_array(self, options: MipmappedArrayOptions | dict[str, object]) -> MipmappedArray:
        return factories.create_mipmapped_array(get_device_context(self), options)

    def create_texture_object(
        self, *, resource: ResourceDescriptor, options: TextureObjectOptions | dict[str, object] | None = None
    ) -> TextureObject:
        """Create a texture object that samples `resource` and retains it (cuTexObjectCreate)."""
        return factories.create_texture_object(get_device_context(self), resource, options)

    def create_surface_object(self, *, resource: ResourceDescriptor) -> SurfaceObject:
        """Create a surface object for an array that has is_surface_load_store set (cuSurfObjectCreate)."""
        return factories.create_surface_object(get_device_context(self), resource)

    def allocate(self, size: int, *, stream: Stream) -> Buffer:
        """Allocate `size` bytes from `memory_resource`, ordered before later work in `stream`."""
        if type(self.resource) is DEFAULT_RESOURCE:
            return allocate_from_pool(<PoolResource>self.resource, size, stream)
        return self.memory_resource.allocate(size, stream=stream)

    def sync(self) -> None:
        """Wait for all work in the device's context (cuCtxSynchronize)."""
        synchronize_context(get_device_context(self))

    def to_system_device(self) -> SystemDevice:
        """Return the NVML device with the same UUID."""
        from cuda.core import system

        return system.Device(uuid=self.uuid)

    def can_access_peer(self, peer: Device | int) -> bool:
        """Whether this device supports peer access to the memory of `peer` (cuDeviceCanAccessPeer)."""
        peer_id = resolve_device_id(peer)
        return peer_id == self.device_id or bool(handle_return(driver.cuDeviceCanAccessPeer(self.device_id, peer_id)))

    @property
    def context(self) -> Context:
        """The context in which this Device creates streams and events."""
        return wrap_context(get_device_context(self))

    @property
    def default_stream(self) -> Stream:
        """The legacy default stream, or the per-thread one if CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM is true.

        It refers to the current context, unless that context belongs to another device at the time of this call.
        """
        if process.device_count > 1 and get_current_device_id(self.device_id) != self.device_id:
            return get_context_default_stream(get_device_context(self))
        return get_default_stream()

    @property
    def resources(self) -> DeviceResources:
        """The device's multiprocessors and work queues, from which green contexts are created."""
        from cuda.core._device_resources import get_device_resources

        return get_device_resources(self.device_id, None)

    @property
    def memory_resource(self) -> MemoryResource:
        """The resource that allocate() uses. The default is the device's current memory pool."""
        if self.resource is None:
            has_pools = get_device_attribute(cy.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, self.device_id)
            resource = (DeviceMemoryResource if has_pools else SynchronousDeviceResource)(self.device_id)
            with cython.critical_section(self):
                if self.resource is None:
                    self.resource = resource
        return self.resource

    @memory_resource.setter
    def memory_resource(self, mr: MemoryResource) -> None:
        if not isinstance(mr, MemoryResource):
            raise TypeError(f"memory_resource must be a MemoryResource, not {type(mr).__name__}")
        self.resource = mr

    @property
    def properties(self) -> DeviceProperties:
        if self.cached_properties is None:
            properties = DeviceProperties(self.device_id)
            with cython.critical_section(self):
                if self.cached_properties is None:
                    self.cached_properties = properties
        return self.cached_properties

    @property
    def compute_capability(self) -> ComputeCapability:
        if self.cached_capability is None:
            capability = query_compute_capability(self.device_id)
            with cython.critical_section(self):
                if self.cached_capability is None:
                    self.cached_capability = capability
        return self.cached_capability

    @property
    def arch(self) -> str:
        """The compute capability as in "sm_90", without the prefix."""
        if self.cached_arch is None:
            arch = query_arch(self.device_id)
            with cython.critical_section(self):
                if self.cached_arch is None:
                    self.cached_arch = arch
        return self.cached_arch

    @property
    def name(self) -> str:
        if self.cached_name is None:
            name = query_name(self.device_id)
            with cython.critical_section(self):
                if self.cached_name is None:
                    self.cached_name = name
        return self.cached_name

    @property
    def pci_bus_id(self) -> str:
        return query_pci_bus_id(self.device_id)

    @property
    def uuid(self) -> str:
        """The UUID as 8-4-4-4-12 hexadecimal digits, without the "GPU-" prefix."""
        if self.cached_uuid is None:
            uuid = query_uuid(self.device_id)
            with cython.critical_section(self):
                if self.cached_uuid is None:
                    self.cached_uuid = uuid
        return self.cached_uuid

    def __int__(self) -> int:
        return self.device_id

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Device):
            return NotImplemented
        return self.device_id == (<Device>other).device_id

    def __hash__(self) -> int:
        return hash((Device, self.device_id))

    def __reduce__(self) -> tuple[object, ...]:
        return restore, (PICKLE_FORMAT, self.uuid)

    def __repr__(self) -> str:
        return f"<Device {self.device_id} ({self.name})>"


PICKLE_FORMAT = 1
cdef object DEFAULT_RESOURCE = DeviceMemoryResource


def restore(version: int, uuid: str) -> Device:
    """Unpickle a Device by its UUID, because its ordinal may differ in this process. Pickles store this name."""
    if version != PICKLE_FORMAT:
        raise ValueError(f"this Device was pickled in format {version}, by a newer cuda-core")
    if (device_id := find_device_id(uuid)) is not None:
        return get_thread_device(device_id)
    raise RuntimeError(f"The device with UUID {uuid} is not visible to this process. Check CUDA_VISIBLE_DEVICES.")


cdef Device get_thread_device(int index):
    cdef Device device
    cdef dict thread_dict = get_thread_dict()
    devices = thread_dict.get(Device)
    if devices is None:
        devices = thread_dict[Device] = [None] * process.device_count
    device = (<list>devices)[index]
    if device is None:
        device = (<list>devices)[index] = Device.__new__(Device)
        device.device_id = index
    return device


cdef object construct_device(object cls, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    """Implement Device(), which returns the thread's cached instance."""
    cdef Py_ssize_t positional_count = PyVectorcall_NARGS(flagged_count)
    keyword_names = () if keywords == NULL else <tuple>keywords
    if positional_count + len(keyword_names) > 1 or (keyword_names and keyword_names != ("device_id",)):
        raise TypeError("Device() takes one optional argument, device_id")
    return get_thread_device(resolve_device_id(<object>arguments[0] if positional_count or keyword_names else None))


set_type_vectorcall(Device, construct_device)


cdef inline ContextState get_device_context(Device device):
    if device.state is None or not is_context_alive(device.state):
        device.state = get_primary_context(device.device_id)
    return device.state

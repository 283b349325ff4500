# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Buffer class: a range of device or host memory, with copy and fill operations."""

from libc.stdint cimport int64_t
from libc.string cimport memset

from cuda.core._base.cpython cimport convert_to_index, read_small_int
from cuda.core._base.dlpack cimport DLTensor, kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged, kDLInt
from cuda.core._memory.dlpack_export cimport check_export_arguments, export_dlpack
from cuda.core._memory.release cimport UserResourceRelease, free_in_capture, set_deallocation_stream_state, set_resource
from cuda.core._runtime.allocation cimport (
    UNKNOWN_DEVICE,
    create_allocation,
    detach_release,
    record_consumer_uses,
    set_owner,
)
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    get_primary_context,
    pop_context_if_pushed,
    push_context_if_needed,
)
from cuda.core._runtime.deferred_release cimport (
    SYNCHRONIZING,
    PendingRelease,
    enter_explicit_close,
    exit_explicit_close,
    submit_release,
)
from cuda.core._runtime.ordering cimport begin_use, end_use
from cuda.core._runtime.process cimport check_status, ensure_driver_initialized, process
from cuda.core._runtime.stream_state cimport assign_sequence_number, is_handle_capturing
from cuda.core._runtime.use_tracker cimport record_stream_use
from cuda.core._stream cimport bind_stream, get_default_stream, get_stream_state

from typing import TYPE_CHECKING

from cuda.bindings import driver
from cuda.core._base.errors import InvalidTypeError, handle_return, warn_from_finalizer

if TYPE_CHECKING:
    from cuda.core._memory.copy_options import CopyOptions
    from cuda.core._memory.descriptors import IPCBufferDescriptor
    from cuda.core._memory.resource import MemoryResource
    from cuda.core._stream import Stream
    from cuda.core.typing import DevicePointerType

cdef str CLOSED_BUFFER_MESSAGE = (
    "This view's Buffer has been closed, which returned the memory to its MemoryResource. Keep the Buffer open while "
    "its views are in use, or delete the reference instead of calling close()."
)


cdef class Buffer:
    """Memory from Device.allocate() or a MemoryResource. Deallocation is ordered after every recorded use."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError("A Buffer cannot be constructed directly. Use Device.allocate() or Buffer.from_handle().")

    def __dealloc__(self):
        if self.allocation is not None and self.allocation.capture_id:
            try:
                free_in_capture(self.allocation, False)
            except Exception as error:
                warn_from_finalizer("freeing memory in a capture", error)

    @classmethod
    def from_handle(
        cls,
        ptr: DevicePointerType,
        size: int,
        mr: MemoryResource | None = None,
        owner: object = None,
        *,
        stream: Stream | None = None,
    ) -> Buffer:
        """Wrap `size` bytes at `ptr` in a Buffer.

        With `mr`, the Buffer deallocates the memory through `mr` on `stream`. With `owner`, the Buffer retains `owner`.
        With neither, the caller must keep the memory allocated for the lifetime of the Buffer.
        """
        if mr is not None and owner is not None:
            raise ValueError("owner and memory resource cannot be both specified together")
        if mr is not None and not hasattr(mr, "deallocate"):
            raise InvalidTypeError(f"mr must be a MemoryResource or None, not {type(mr).__name__}")
        if mr is None and stream is not None:
            raise ValueError("stream sets the deallocation stream of a memory resource, but mr is None")
        cdef StreamState stream_state = None
        if mr is not None:
            stream_state = get_stream_state(get_default_stream() if stream is None else stream)
        cdef Buffer buffer = create_buffer(0 if ptr is None else int(ptr), to_byte_count(size), UNKNOWN_DEVICE)
        if mr is not None:
            context = stream_state.context
            if context is None and process.device_count:
                context = get_current_context()
            set_resource(buffer.allocation, mr, stream_state, context)
            if stream_state.context is not None:
                record_stream_use(buffer.allocation, stream_state, assign_sequence_number(stream_state))
        elif owner is not None:
            set_owner(buffer.allocation, owner, owner)
        return buffer if cls is Buffer else wrap_allocation(cls, buffer.allocation)

    @classmethod
    def from_ipc_descriptor(cls, mr: MemoryResource, ipc_descriptor: IPCBufferDescriptor, *, stream: Stream) -> Buffer:
        """Import a buffer from another process, which defers its own deallocation while the import is open.

        `mr` is the resource of the buffer's memory pool, or a VirtualMemoryResource.
        """
        get_stream_state(stream)
        if hasattr(mr, "_import_buffer"):
            return mr._import_buffer(ipc_descriptor, stream)
        return import_sharing_module().import_buffer(mr, ipc_descriptor, stream)

    @property
    def ipc_descriptor(self) -> IPCBufferDescriptor:
        """The descriptor to pass to from_ipc_descriptor() in another process."""
        resource = get_allocation(self).resource
        if hasattr(resource, "_export_buffer"):
            return resource._export_buffer(self)
        return import_sharing_module().export_buffer(self)

    @property
    def is_mapped(self) -> bool:
        """Whether the memory was imported from another process."""
        resource = self.memory_resource
        return resource._is_mapped(self) if hasattr(resource, "_is_mapped") else getattr(resource, "is_mapped", False)

    def __reduce__(self) -> tuple[object, ...]:
        return import_sharing_module().reduce_buffer(self)

    def close(self, stream: Stream | None = None) -> None:
        """Release this reference. The memory is freed, on `stream` if specified, once no view or graph references it.

        For a user-defined MemoryResource, deallocate() is called before close() returns, and later use of a view of the
        Buffer raises RuntimeError.
        """
        if self.allocation is None:
            return
        if stream is not None:
            self.set_deallocation_stream(stream)
        if self.allocation.capture_id:
            free_in_capture(self.allocation, True)
        cdef PendingRelease release = self.allocation.release
        cdef bint is_user_resource = type(release) is UserResourceRelease
        if release is None or not (is_user_resource or release.cost == SYNCHRONIZING):
            self.allocation = None
            return
        enter_explicit_close()
        try:
            if is_user_resource:
                self.allocation.invalid_reason = CLOSED_BUFFER_MESSAGE
                record_consumer_uses(self.allocation)
                submit_release(detach_release(self.allocation))
            self.allocation = None
        finally:
            exit_explicit_close()

    def set_deallocation_stream(self, stream: Stream) -> None:
        """Set the stream on which the memory is freed. The free is ordered after all work submitted before it."""
        cdef StreamState stream_state = get_stream_state(stream)
        set_deallocation_stream_state(get_allocation(self), stream_state)

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def copy_to(self, dst: Buffer | None = None, *, stream: Stream, options: CopyOptions | None = None) -> Buffer:
        """Copy this buffer to `dst` and return `dst`. If `dst` is None, allocate it from the same memory resource."""
        cdef Allocation source = get_allocation(self)
        if dst is None:
            if source.resource is None:
                raise ValueError(
                    "a destination buffer must be provided: dst is None and the source has no memory_resource"
                )
            dst = source.resource.allocate(source.size, stream=stream)
        copy_buffer(<Buffer?>dst, self, stream, options)
        return dst

    def copy_from(self, src: Buffer, *, stream: Stream, options: CopyOptions | None = None) -> None:
        if not isinstance(src, Buffer):
            raise TypeError(f"src must be a Buffer, not {type(src).__name__}")
        copy_buffer(self, <Buffer>src, stream, options)

    def fill(self, value: object, *, stream: Stream) -> None:
        """Fill the buffer with `value`: an int from 0 to 255, or a 1-, 2- or 4-byte object such as a NumPy scalar."""
        cdef Allocation target = get_allocation(self)
        cdef unsigned int pattern = 0
        cdef size_t pattern_size = parse_fill_pattern(value, &pattern)
        if target.size % pattern_size:
            raise ValueError(
                f"buffer size ({target.size}) must be divisible by the size of value ({pattern_size} bytes)"
            )
        cdef StreamState stream_state = bind_stream(stream, target.device_id)
        cdef list producers = begin_use(stream_state, target, None)
        cdef cy.CUstream handle = stream_state.handle
        cdef bint is_pushed = push_context_if_needed(stream_state.context)
        try:
            with nogil:
                if pattern_size == 1:
                    status = cy.cuMemsetD8Async(target.address, <unsigned char>pattern, target.size, handle)
                elif pattern_size == 2:
                    status = cy.cuMemsetD16Async(target.address, <unsigned short>pattern, target.size // 2, handle)
                else:
                    status = cy.cuMemsetD32Async(target.address, pattern, target.size // 4, handle)
                is_captured = is_handle_capturing(handle)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "filling a buffer")
        end_use(stream_state, is_captured, target, None, producers)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export a one-dimensional int8 tensor. The consumer's `stream` waits for the recorded uses of the buffer."""
        cdef Allocation allocation = get_allocation(self)
        cdef DLTensor tensor
        if dl_device is not None or copy:
            check_export_arguments(get_dlpack_device(self), dl_device, copy)
        memset(&tensor, 0, sizeof(tensor))
        tensor.data, tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes = <void*>allocation.address, kDLInt, 8, 1
        tensor.device.device_type, tensor.device.device_id = kDLCUDA, allocation.device_id
        if allocation.device_id < 0:
            tensor.device.device_type, tensor.device.device_id = get_dlpack_device(self)
        return export_dlpack(allocation, &tensor, None, None, False, max_version, stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return get_dlpack_device(self)

    @property
    def handle(self) -> int:
        """The address of the memory, or 0 if the buffer is closed."""
        return 0 if self.allocation is None else self.allocation.address

    @property
    def size(self) -> int:
        """The size in bytes, or 0 if the buffer is closed."""
        return 0 if self.allocation is None else self.allocation.size

    @property
    def memory_resource(self) -> MemoryResource | None:
        """The resource that deallocates the memory, or None."""
        return None if self.allocation is None else self.allocation.resource

    @property
    def owner(self) -> object:
        """The `owner` argument of from_handle(), or None."""
        return None if self.allocation is None else self.allocation.owner

    @property
    def is_closed(self) -> bool:
        return self.allocation is None

    @property
    def is_device_accessible(self) -> bool:
        return get_memory_attributes(self).is_device_accessible

    @property
    def is_host_accessible(self) -> bool:
        return get_memory_attributes(self).is_host_accessible

    @property
    def is_managed(self) -> bool:
        return is_managed_memory(get_allocation(self), get_memory_attributes(self))

    @property
    def device_id(self) -> int:
        """The ordinal of the device that holds the memory, or -1 for host memory."""
        return get_memory_attributes(self).device_id

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Buffer):
            return NotImplemented
        return (self.handle, self.size) == (other.handle, other.size)

    def __hash__(self) -> int:
        return hash((self.handle, self.size))

    def __repr__(self) -> str:
        state = "closed" if self.allocation is None else f"ptr={self.handle:#x} size={self.size}"
        return f"<{type(self).__name__} {state}>"


def wrap_resource_memory(
    cls: type, ptr: int, size: int, mr: MemoryResource, stream: Stream | None, device_id: int
) -> Buffer:
    """Return a `cls` like from_handle(), but deallocating on `device_id` regardless of the current device."""
    cdef StreamState stream_state = get_stream_state(get_default_stream() if stream is None else stream)
    cdef ContextState context = get_primary_context(device_id)
    cdef Buffer buffer = create_buffer(ptr, size, mr.device_id)
    set_resource(buffer.allocation, mr, stream_state, context)
    return wrap_allocation(cls, buffer.allocation)


cdef object import_sharing_module():
    """Import the IPC module on first use, because it loads multiprocessing."""
    from cuda.core._memory import sharing

    return sharing


cdef tuple get_dlpack_device(Buffer buffer):
    if get_allocation(buffer).device_id >= 0:
        return kDLCUDA, buffer.allocation.device_id
    attributes = get_memory_attributes(buffer)
    is_device_accessible, is_host_accessible = attributes.is_device_accessible, attributes.is_host_accessible
    if is_device_accessible and is_host_accessible:
        return kDLCUDAManaged if is_managed_memory(buffer.allocation, attributes) else kDLCUDAHost, 0
    if is_device_accessible:
        return kDLCUDA, attributes.device_id
    if is_host_accessible:
        return kDLCPU, 0
    raise BufferError("this buffer is accessible from neither the host nor a device")


cdef bint is_managed_memory(Allocation allocation, object attributes) except -1:
    """A user-defined MemoryResource need not override `is_managed`, so the driver is queried for its memory."""
    cdef unsigned int is_managed = 0
    if getattr(attributes, "is_managed", False):
        return True
    if type(allocation.release) is not UserResourceRelease:
        return False
    try:
        with nogil:
            status = cy.cuPointerGetAttribute(&is_managed, cy.CU_POINTER_ATTRIBUTE_IS_MANAGED, allocation.address)
    except RuntimeError:
        # The driver is not installed.
        return False
    return status == cy.CUDA_SUCCESS and is_managed != 0


cdef list POINTER_ATTRIBUTES = [
    getattr(driver.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    for name in ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL")
]


class PointerAttributes:
    """The location attributes of memory that has no MemoryResource, from cuPointerGetAttributes."""

    def __init__(self, address: int) -> None:
        result = driver.cuPointerGetAttributes(len(POINTER_ATTRIBUTES), POINTER_ATTRIBUTES, address)
        memory_type, is_managed, ordinal = handle_return(result, "querying pointer attributes")
        self.is_device_accessible, self.is_managed = memory_type != 0, bool(is_managed)
        self.is_host_accessible = self.is_managed or memory_type != cy.CU_MEMORYTYPE_DEVICE
        self.device_id = ordinal if memory_type else -1


cdef object get_memory_attributes(Buffer buffer):
    """Return the MemoryResource of `buffer`, or its PointerAttributes if it has no resource."""
    cdef Allocation allocation = get_allocation(buffer)
    if allocation.resource is not None:
        return allocation.resource
    ensure_driver_initialized()
    return PointerAttributes(allocation.address)


cdef Buffer create_buffer(cy.CUdeviceptr address, size_t size, int device_id):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.allocation = create_allocation(address, size, device_id)
    return buffer


cdef Buffer wrap_allocation(object cls, Allocation allocation):
    cdef Buffer buffer = cls.__new__(cls)
    buffer.allocation = allocation
    return buffer


cdef unsigned int parse_fill_pattern(object value, unsigned int* pattern) except 0:
    """Store the fill `value` in `pattern`, and return the size of the pattern in bytes."""
    cdef int64_t integer_value = -1
    if isinstance(value, int):
        if not read_small_int(value, &integer_value) or not 0 <= integer_value <= 255:
            raise OverflowError(f"an int value must be from 0 to 255, not {value}. Use numpy.int32({value}).")
        pattern[0] = integer_value
        return 1
    # A scalar of ml_dtypes has no buffer format, which memoryview requires.
    data = (value if hasattr(value, "tobytes") else memoryview(value)).tobytes()
    if len(data) not in (1, 2, 4):
        raise ValueError(f"value must be 1, 2, or 4 bytes, not {len(data)}")
    pattern[0] = int.from_bytes(data, "little")
    return len(data)


cdef size_t to_byte_count(object size) except? 0:
    integer_size = convert_to_index(size)
    try:
        return integer_size
    except OverflowError:
        raise OverflowError(f"size must be from 0 to 2**64 - 1 bytes, not {integer_size}") from None


cdef object copy_allocations = None  # imported on first use


cdef int copy_buffer(Buffer dst, Buffer src, object stream, object options) except -1:
    global copy_allocations
    cdef Allocation target = get_allocation(dst), source = get_allocation(src)
    if target.size != source.size:
        raise ValueError(f"buffer sizes mismatch: the source has {source.size} bytes, the destination {target.size}")
    if options is not None:
        if copy_allocations is None:
            from cuda.core._memory import memcpy_batch

            copy_allocations = memcpy_batch.copy_allocations
        copy_allocations(stream, (source,), (target,), [options])
        return 0
    cdef StreamState stream_state = bind_stream(stream, max(target.device_id, source.device_id))
    return copy_bytes(stream_state, target, source, 0, 0, source.size)


cdef int copy_bytes(
    StreamState stream, Allocation target, Allocation source, size_t target_offset, size_t source_offset, size_t size
) except -1:
    cdef list producers = begin_use(stream, target, source)
    cdef bint is_pushed = push_context_if_needed(stream.context)
    try:
        with nogil:
            status = cy.cuMemcpyAsync(
                target.address + target_offset, source.address + source_offset, size, stream.handle
            )
            is_captured = is_handle_capturing(stream.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "copying memory")
    return end_use(stream, is_captured, target, source, producers)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""CUDA arrays and mipmapped arrays. Each has an Allocation that tracks the copies that use it."""

from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from libc.string cimport memset

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._runtime.allocation cimport Allocation, create_allocation
from cuda.core._runtime.backpressure cimport AllocationRetry, limit_synchronizing_releases, should_retry_allocation
from cuda.core._runtime.context_state cimport ContextState, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport SYNCHRONIZING, create_retention
from cuda.core._runtime.ordering cimport begin_use, end_use
from cuda.core._runtime.owned_handle cimport DestroyFunction, HandleRelease, create_handle_release
from cuda.core._runtime.process cimport check_status
from cuda.core._runtime.stream_state cimport StreamState, is_handle_capturing
from cuda.core._stream cimport bind_stream
from cuda.core.texture._device_object cimport (
    ARRAY,
    MIPMAP_LEVEL,
    MIPMAPPED_ARRAY,
    DriverObject,
    create_driver_object,
    get_driver_object,
)

import math
import operator
from typing import TYPE_CHECKING, Any

from cuda.core._base.errors import convert_options, create_driver_error
from cuda.core._runtime import factories
from cuda.core.texture._options import (
    FORMATS,
    MipmappedArrayOptions,
    OpaqueArrayOptions,
    parse_element_format,
    validate_shape,
)
from cuda.core.typing import ArrayFormatType

if TYPE_CHECKING:
    from cuda.core._stream import Stream


cdef cy.CUresult destroy_array(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuArrayDestroy(<cy.CUarray>handle)


cdef cy.CUresult destroy_mipmapped_array(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuMipmappedArrayDestroy(<cy.CUmipmappedArray>handle)


cdef class ArrayBase(DeviceObject):
    @property
    def shape(self) -> tuple[int, ...]:
        """The extents in elements, width first."""
        return self.dimensions

    @property
    def format(self) -> ArrayFormatType:
        return self.element_format

    @property
    def num_channels(self) -> int:
        return self.channel_count

    @property
    def is_surface_load_store(self) -> bool:
        return self.is_writable

    def __repr__(self) -> str:
        closed = " closed" if self.driver_object is None else ""
        layout = f"shape={self.dimensions} format={self.format} num_channels={self.channel_count}"
        return f"<{type(self).__name__} {layout}{closed}>"


cdef class OpaqueArray(ArrayBase):
    """A CUDA array, whose memory layout is opaque. Create one with Device.create_opaque_array()."""

    def copy_from(self, src: object, *, stream: Stream) -> None:
        """Copy `src` into the array.

        `src` is a Buffer or C-contiguous host memory, such as a NumPy array of the reversed shape.
        """
        copy_array(self, src, stream, True)

    def copy_to(self, dst: Any, *, stream: Stream) -> Any:
        """Copy the array into `dst`, with the layout described in copy_from(), and return `dst`."""
        copy_array(self, dst, stream, False)
        return dst

    @property
    def element_bytes(self) -> int:
        """The size of one element in bytes, including all channels."""
        return self.channel_bytes * self.channel_count

    @property
    def size_bytes(self) -> int:
        """The size of all elements in bytes, without padding, as in the source or destination of a copy."""
        return math.prod(self.dimensions) * self.element_bytes


cdef class MipmappedArray(ArrayBase):
    """A CUDA array with mipmap levels. Create one with Device.create_mipmapped_array()."""

    def get_level(self, level: int) -> OpaqueArray:
        """Return mipmap level `level`. The result keeps the entire mipmapped array alive."""
        cdef DriverObject parent = get_driver_object(self)
        cdef DriverObject driver_object = create_driver_object(MIPMAP_LEVEL, parent.context, self.lifetime_owner)
        cdef cy.CUarray handle = NULL
        if not 0 <= operator.index(level) < self.level_count:
            raise ValueError(f"level must be >= 0 and < num_levels ({self.level_count}), not {level}")
        cdef unsigned int index = level
        cdef bint is_pushed = push_context_if_needed(parent.context)
        try:
            with nogil:
                status = cy.cuMipmappedArrayGetLevel(&handle, <cy.CUmipmappedArray>parent.handle, index)
        finally:
            pop_context_if_pushed(is_pushed)
        check_status(status, "getting a level of a mipmapped array")
        cdef OpaqueArray array = OpaqueArray.__new__(OpaqueArray)
        driver_object.handle = <size_t>handle
        cdef Allocation allocation = create_allocation(0, 0, self.device_id)
        allocation.release = create_retention(driver_object, 0, 0)
        array.driver_object, array.lifetime_owner, array.device_id = driver_object, allocation, self.device_id
        set_shape(array, tuple([max(1, dimension >> index) for dimension in self.dimensions]))
        array.channel_bytes = self.channel_bytes
        array.element_format, array.channel_count = self.element_format, self.channel_count
        array.is_writable = self.is_writable
        return array

    @property
    def num_levels(self) -> int:
        return self.level_count


def create_opaque_array(context: object, options: object) -> OpaqueArray:
    cdef OpaqueArray array = OpaqueArray.__new__(OpaqueArray)
    if type(options) is not OpaqueArrayOptions:
        options = convert_options(OpaqueArrayOptions, options)
    allocate_array(array, <ContextState?>context, options, 0)
    return array


def create_mipmapped_array(context: object, options: object) -> MipmappedArray:
    cdef MipmappedArray array = MipmappedArray.__new__(MipmappedArray)
    options = convert_options(MipmappedArrayOptions, options)
    max_level_count = max(options.shape).bit_length()
    # cuMipmappedArrayCreate would silently clamp the number of levels.
    if not 1 <= options.num_levels <= max_level_count:
        raise ValueError(
            f"num_levels must be from 1 to {max_level_count} for shape {options.shape}, not {options.num_levels}"
        )
    array.level_count = options.num_levels
    allocate_array(array, <ContextState?>context, options, array.level_count)
    return array


cdef bint set_shape(ArrayBase array, tuple dimensions) except -1:
    """Store `dimensions` in `array`, and return whether they are a valid shape."""
    cdef Py_ssize_t axis
    array.dimensions = dimensions
    for axis in range(3):
        array.extents[axis] = dimensions[axis] if axis < len(dimensions) else 0
        if axis < len(dimensions) and array.extents[axis] == 0:
            return False
    return 1 <= len(dimensions) <= 3


cdef int allocate_array(ArrayBase array, ContextState context, object options, unsigned int level_count) except -1:
    cdef cy.CUDA_ARRAY3D_DESCRIPTOR array_desc
    cdef DriverObject driver_object = create_driver_object(MIPMAPPED_ARRAY if level_count else ARRAY, context, None)
    cdef void* handle = NULL
    array.element_format = options.format
    if type(array.element_format) is not ArrayFormatType or not set_shape(array, tuple(options.shape)):
        # `options` was modified after __post_init__ validated it.
        array.element_format = parse_element_format(options.format, options.num_channels)[0]
        set_shape(array, validate_shape(options.shape))
    cdef tuple format_info = FORMATS[array.element_format]
    array.channel_count, array.is_writable = options.num_channels, options.is_surface_load_store
    memset(&array_desc, 0, sizeof(array_desc))
    array_desc.Width, array_desc.Height, array_desc.Depth = array.extents[0], array.extents[1], array.extents[2]
    array_desc.Format, array_desc.NumChannels = <cy.CUarray_format><int>format_info[0], array.channel_count
    array.channel_bytes = format_info[1]
    array_desc.Flags = cy.CUDA_ARRAY3D_SURFACE_LDST if array.is_writable else 0
    cdef AllocationRetry retry = AllocationRetry(0, 0, 0, False)
    limit_synchronizing_releases()
    cdef bint is_pushed = push_context_if_needed(context)
    try:
        while True:
            with nogil:
                if level_count:
                    status = cy.cuMipmappedArrayCreate(<cy.CUmipmappedArray*>&handle, &array_desc, level_count)
                else:
                    status = cy.cuArray3DCreate(<cy.CUarray*>&handle, &array_desc)
            if not should_retry_allocation(status, &retry):
                break
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        raise create_driver_error(
            status, f"creating an array of shape {array.dimensions}", format_shape_limit(array, context, level_count)
        )
    driver_object.handle = <size_t>handle
    cdef size_t element_count = array_desc.Width * (array_desc.Height or 1) * (array_desc.Depth or 1)
    cdef size_t size = element_count * array.channel_count * array.channel_bytes
    cdef Allocation allocation = create_allocation(<size_t>handle, size, context.device_id)
    cdef DestroyFunction destroy = destroy_mipmapped_array if level_count else destroy_array
    allocation.release = create_handle_release(HandleRelease, destroy, handle, context, "destroying an array")
    allocation.release.address, allocation.release.size = allocation.address, size
    allocation.release.cost = SYNCHRONIZING
    array.driver_object, array.lifetime_owner, array.device_id = driver_object, allocation, context.device_id
    return 0


cdef str format_shape_limit(ArrayBase array, ContextState context, bint is_mipmapped):
    rank = len(array.dimensions)
    prefix = f"maximum_{'surface' if array.is_writable else 'texture'}{rank}d"
    if is_mipmapped and rank < 3 and not array.is_writable:
        prefix += "_mipmapped"
    properties = factories.Device(context.device_id).properties
    max_shape = tuple(
        [getattr(properties, f"{prefix}_{axis_name}") for axis_name in ("width", "height", "depth")[:rank]]
    )
    return f"The maximum shape on this device is {max_shape}."


cdef int copy_array(OpaqueArray array, object linear_memory, object stream, bint is_upload) except -1:
    cdef DriverObject driver_object = get_driver_object(array)
    cdef Allocation linear_allocation, array_allocation = <Allocation>array.lifetime_owner
    cdef StreamState stream_state = bind_stream(stream, array.device_id)
    cdef cy.CUmemorytype memory_type = cy.CU_MEMORYTYPE_HOST
    cdef cy.CUDA_MEMCPY3D copy_params
    parameter_name = "src" if is_upload else "dst"
    if isinstance(linear_memory, Buffer):
        linear_allocation = get_allocation(<Buffer>linear_memory)
        if linear_allocation.device_id >= 0 or linear_memory.is_device_accessible:
            memory_type = cy.CU_MEMORYTYPE_UNIFIED
    else:
        linear_allocation = wrap_host_memory(linear_memory, parameter_name, not is_upload)
    memset(&copy_params, 0, sizeof(copy_params))
    copy_params.WidthInBytes = array.extents[0] * array.channel_bytes * array.channel_count
    copy_params.Height, copy_params.Depth = array.extents[1] or 1, array.extents[2] or 1
    if linear_allocation.size < copy_params.WidthInBytes * copy_params.Height * copy_params.Depth:
        raise ValueError(
            f"{parameter_name} has {linear_allocation.size} bytes, which is smaller than the array's {array.size_bytes}"
        )
    if is_upload:
        copy_params.dstMemoryType, copy_params.dstArray = cy.CU_MEMORYTYPE_ARRAY, <cy.CUarray>driver_object.handle
        copy_params.srcMemoryType = memory_type
        copy_params.srcHost, copy_params.srcDevice = <void*>linear_allocation.address, linear_allocation.address
        copy_params.srcPitch, copy_params.srcHeight = copy_params.WidthInBytes, copy_params.Height
    else:
        copy_params.srcMemoryType, copy_params.srcArray = cy.CU_MEMORYTYPE_ARRAY, <cy.CUarray>driver_object.handle
        copy_params.dstMemoryType = memory_type
        copy_params.dstHost, copy_params.dstDevice = <void*>linear_allocation.address, linear_allocation.address
        copy_params.dstPitch, copy_params.dstHeight = copy_params.WidthInBytes, copy_params.Height
    cdef list producers = begin_use(stream_state, array_allocation, linear_allocation)
    cdef bint is_pushed = push_context_if_needed(stream_state.context)
    try:
        with nogil:
            status = cy.cuMemcpy3DAsync(&copy_params, stream_state.handle)
            is_captured = is_handle_capturing(stream_state.handle)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "copying an array")
    return end_use(stream_state, is_captured, array_allocation, linear_allocation, producers)


cdef Allocation wrap_host_memory(object host_object, str parameter_name, bint must_be_writable):
    try:
        view = PyMemoryView_FromObject(host_object)
    except TypeError:
        raise TypeError(f"{parameter_name} must be a Buffer or host memory, not {type(host_object).__name__}") from None
    if not view.c_contiguous:
        raise ValueError(f"{parameter_name} must be C-contiguous. Use numpy.ascontiguousarray().")
    if must_be_writable and view.readonly:
        raise BufferError(f"{parameter_name} must be writable, and this {type(host_object).__name__} is read-only")
    cdef Py_buffer* buffer = PyMemoryView_GET_BUFFER(view)
    cdef Allocation allocation = create_allocation(<size_t>buffer.buf, buffer.len, -1)
    allocation.release = create_retention(view, allocation.address, allocation.size)
    return allocation

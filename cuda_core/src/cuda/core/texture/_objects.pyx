# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Texture and surface objects. `_runtime/texture_registry.pyx` tracks the launches that may use them."""

cimport cython
from cpython.weakref cimport PyWeakref_NewRef
from libc.stdint cimport uint64_t
from libc.string cimport memset

cimport cuda.bindings.cydriver as cy
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.backpressure cimport process_before_allocation
from cuda.core._runtime.context_state cimport ContextState, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.deferred_release cimport PendingRelease, submit_release
from cuda.core._runtime.process cimport check_status, process
from cuda.core._runtime.texture_registry cimport find_texture_uses, get_texture_key, live_textures, unregister_texture
from cuda.core.texture._arrays cimport ArrayBase, OpaqueArray
from cuda.core.texture._device_object cimport (
    SURFACE,
    TEXTURE,
    DeviceObject,
    DriverObject,
    create_driver_object,
    get_driver_object,
)
from cuda.core.texture._sampling cimport check_unnormalized_address_modes, fill_texture_desc

from cuda.core._base.errors import convert_options, create_driver_error
from cuda.core._runtime import factories
from cuda.core.texture._descriptor import ResourceDescriptor
from cuda.core.texture._options import FORMATS, TextureObjectOptions


cdef class TextureRelease(PendingRelease):
    cdef uint64_t creation_sequence
    cdef object key
    cdef object reference

    cdef bint prepare(self, bint may_block) except -1:
        # Captures in progress also reference `owner`. Dropping its last reference destroys the handle.
        self.uses = find_texture_uses(self.context.device_id, self.creation_sequence, self.owner)
        unregister_texture(self.key, self.reference)
        return False

    cdef int discard(self) except -1:
        return unregister_texture(self.key, self.reference)


@cython.no_gc
cdef class TextureRegistration:
    """The entry of a texture or surface in `live_textures`. It exists while new launches may use the handle."""

    cdef TextureRelease release
    cdef object __weakref__

    def __dealloc__(self):
        if self.release is not None:
            submit_release(self.release)


cdef class BindlessObject(DeviceObject):
    cdef object descriptor

    @property
    def resource(self) -> ResourceDescriptor | None:
        """The descriptor that the object was created from, or None after close()."""
        return None if self.driver_object is None else self.descriptor

    def __repr__(self) -> str:
        state = "closed" if self.driver_object is None else f"handle={self.driver_object.handle:#x}"
        return f"<{type(self).__name__} {state} of {self.descriptor!r}>"


cdef class TextureObject(BindlessObject):
    """A texture object.

    Create one with Device.create_texture_object(), and pass its `handle` to a cudaTextureObject_t kernel parameter.
    """

    cdef object texture_options

    @property
    def options(self) -> TextureObjectOptions:
        return self.texture_options


cdef class SurfaceObject(BindlessObject):
    """A surface object.

    Create one with Device.create_surface_object(), and pass its `handle` to a cudaSurfaceObject_t kernel parameter.
    """


cdef object fill_resource_desc(object resource, ContextState context, cy.CUDA_RESOURCE_DESC* resource_desc):
    """Fill `resource_desc` from `resource`, and return the Allocation that keeps its memory alive."""
    cdef Allocation allocation
    if not isinstance(resource, ResourceDescriptor):
        raise TypeError(f"resource must be a ResourceDescriptor, not {type(resource).__name__}")
    memset(resource_desc, 0, sizeof(resource_desc[0]))
    source = resource._source
    if isinstance(source, ArrayBase):
        require_same_device((<ArrayBase>source).device_id, context)
        array = get_driver_object(source)
        if isinstance(source, OpaqueArray):
            resource_desc.resType, resource_desc.res.array.hArray = cy.CU_RESOURCE_TYPE_ARRAY, <cy.CUarray>array.handle
        else:
            resource_desc.resType = cy.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
            resource_desc.res.mipmap.hMipmappedArray = <cy.CUmipmappedArray>array.handle
        return (<ArrayBase>source).lifetime_owner
    allocation, fields = get_allocation(<Buffer?>source), resource._fields
    if allocation.device_id >= 0 and not source.is_host_accessible:
        require_same_device(allocation.device_id, context)
    cdef cy.CUarray_format format = <cy.CUarray_format><int>FORMATS[fields["format"]][0]
    if resource._kind == "linear":
        resource_desc.resType, resource_desc.res.linear.devPtr = cy.CU_RESOURCE_TYPE_LINEAR, allocation.address
        resource_desc.res.linear.format, resource_desc.res.linear.numChannels = format, fields["num_channels"]
        resource_desc.res.linear.sizeInBytes = fields["size_bytes"]
    else:
        resource_desc.resType, resource_desc.res.pitch2D.devPtr = cy.CU_RESOURCE_TYPE_PITCH2D, allocation.address
        resource_desc.res.pitch2D.format, resource_desc.res.pitch2D.numChannels = format, fields["num_channels"]
        resource_desc.res.pitch2D.width, resource_desc.res.pitch2D.height = fields["width"], fields["height"]
        resource_desc.res.pitch2D.pitchInBytes = fields["pitch_bytes"]
    return allocation


cdef int require_same_device(int device_id, ContextState context) except -1:
    if device_id != context.device_id:
        raise ValueError(
            f"resource is on device {device_id}, but the object is being created on device {context.device_id}"
        )
    return 0


cdef int register_bindless_object(BindlessObject wrapper, DriverObject driver_object, object resource) except -1:
    cdef TextureRegistration registration = TextureRegistration.__new__(TextureRegistration)
    cdef TextureRelease release = TextureRelease.__new__(TextureRelease)
    release.owner = driver_object
    release.context = driver_object.context
    release.creation_sequence = process.sequence_number
    release.key = get_texture_key(
        driver_object.handle, driver_object.context.device_id, driver_object.object_type == SURFACE
    )
    live_textures[release.key] = release.reference = PyWeakref_NewRef(registration, None)
    registration.release, wrapper.driver_object = release, driver_object
    wrapper.lifetime_owner = registration
    wrapper.descriptor = resource
    wrapper.device_id = driver_object.context.device_id
    return 0


def create_texture_object(context: object, resource: ResourceDescriptor, options: object) -> TextureObject:
    cdef cy.CUDA_RESOURCE_DESC resource_desc
    cdef cy.CUDA_TEXTURE_DESC texture_desc
    cdef cy.CUtexObject handle = 0
    backing_memory = fill_resource_desc(resource, <ContextState?>context, &resource_desc)
    cdef DriverObject driver_object = create_driver_object(TEXTURE, <ContextState>context, backing_memory)
    cdef TextureObject texture = TextureObject.__new__(TextureObject)
    if type(options) is not TextureObjectOptions:
        options = convert_options(TextureObjectOptions, options)
    texture.texture_options = options
    source = resource._source
    format = (<ArrayBase>source).element_format if isinstance(source, ArrayBase) else resource._fields["format"]
    fill_texture_desc(texture.texture_options, "int" in format, &texture_desc)
    cdef bint is_normalized = texture_desc.flags & cy.CU_TRSF_NORMALIZED_COORDINATES
    if not is_normalized and resource_desc.resType != cy.CU_RESOURCE_TYPE_LINEAR:
        rank = len((<ArrayBase>source).dimensions) if isinstance(source, ArrayBase) else 2
        check_unnormalized_address_modes(&texture_desc, rank)
    process_before_allocation()
    cdef bint is_pushed = push_context_if_needed(driver_object.context)
    try:
        with nogil:
            status = cy.cuTexObjectCreate(&handle, &resource_desc, &texture_desc, NULL)
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        raise create_driver_error(
            status, f"creating a texture of {resource!r}", format_texture_hint(resource, driver_object, &texture_desc)
        )
    driver_object.handle = handle
    register_bindless_object(texture, driver_object, resource)
    return texture


cdef str format_texture_hint(object resource, DriverObject driver_object, cy.CUDA_TEXTURE_DESC* texture_desc):
    properties = factories.Device(driver_object.context.device_id).properties
    if texture_desc.flags & cy.CU_TRSF_READ_AS_INTEGER and texture_desc.filterMode == cy.CU_TR_FILTER_MODE_LINEAR:
        return 'Linear filtering of integers requires 8 or 16 bits and read_mode="normalized_float".'
    if (resource.pitch_bytes or 0) % properties.texture_pitch_alignment:
        return f"pitch_bytes must be a multiple of {properties.texture_pitch_alignment}."
    if isinstance(resource.source, Buffer) and resource.source.handle % properties.texture_alignment:
        return f"The buffer's address must be a multiple of {properties.texture_alignment}."
    return ""


def create_surface_object(context: object, resource: ResourceDescriptor) -> SurfaceObject:
    cdef cy.CUDA_RESOURCE_DESC resource_desc
    cdef cy.CUsurfObject handle = 0
    backing_memory = fill_resource_desc(resource, <ContextState?>context, &resource_desc)
    cdef DriverObject driver_object = create_driver_object(SURFACE, <ContextState>context, backing_memory)
    cdef SurfaceObject surface = SurfaceObject.__new__(SurfaceObject)
    if resource_desc.resType != cy.CU_RESOURCE_TYPE_ARRAY:
        raise ValueError(f"resource must be array-backed (from_opaque_array()), not of kind {resource.kind!r}")
    if not resource.source.is_surface_load_store:
        raise ValueError("a surface requires an array created with is_surface_load_store=True")
    process_before_allocation()
    cdef bint is_pushed = push_context_if_needed(driver_object.context)
    try:
        with nogil:
            status = cy.cuSurfObjectCreate(&handle, &resource_desc)
    finally:
        pop_context_if_pushed(is_pushed)
    check_status(status, "creating a surface")
    driver_object.handle = handle
    register_bindless_object(surface, driver_object, resource)
    return surface

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The handle ownership that arrays, textures and surfaces share."""

cimport cython

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.deferred_release cimport enter_explicit_close, exit_explicit_close, submit_release
from cuda.core._runtime.owned_handle cimport DestroyFunction, HandleRelease, create_handle_release
from cuda.core._runtime.process cimport can_release, raise_closed_error, require_same_process

from typing import TYPE_CHECKING, Self

from cuda.core._runtime import factories

if TYPE_CHECKING:
    from cuda.core._device import Device


cdef cy.CUresult destroy_texture(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuTexObjectDestroy(<cy.CUtexObject>handle)


cdef cy.CUresult destroy_surface(void* handle) except? cy.CUDA_ERROR_NOT_FOUND nogil:
    return cy.cuSurfObjectDestroy(<cy.CUsurfObject>handle)


@cython.no_gc
cdef class DriverObject(Resource):
    """The handle of an array, texture or surface, and the `backing_memory` that it refers to.

    The garbage collector must not traverse `backing_memory`: it could finalize that before the uses of the handle are
    recorded.
    """

    def __dealloc__(self):
        cdef DestroyFunction destroy = destroy_surface if self.object_type == SURFACE else destroy_texture
        if self.handle and self.object_type in (TEXTURE, SURFACE) and can_release(self):
            release = create_handle_release(
                HandleRelease, destroy, <void*>self.handle, self.context, "destroying a texture or a surface"
            )
            release.owner = self.backing_memory
            submit_release(release)


cdef DriverObject create_driver_object(ObjectType object_type, ContextState context, object backing_memory):
    cdef DriverObject driver_object = DriverObject.__new__(DriverObject)
    driver_object.object_type = object_type
    driver_object.context = context
    driver_object.backing_memory = backing_memory
    return driver_object


cdef class DeviceObject:
    """The base class of arrays, textures and surfaces."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(f"{type(self).__name__} cannot be instantiated directly. Use a Device.create_* method.")

    def close(self) -> None:
        """Release this reference. The object is destroyed after its dependent objects and the work that may use it."""
        enter_explicit_close()
        try:
            self.driver_object = None
            self.lifetime_owner = None
        finally:
            exit_explicit_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def handle(self) -> int:
        return 0 if self.driver_object is None else self.driver_object.handle

    @property
    def is_closed(self) -> bool:
        return self.driver_object is None

    @property
    def device(self) -> Device:
        return factories.Device(self.device_id)


cdef DriverObject get_driver_object(DeviceObject wrapper):
    if wrapper.driver_object is None:
        raise_closed_error(wrapper)
    require_same_process(wrapper.driver_object.context)
    return wrapper.driver_object

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core._runtime.context_state cimport ContextState
from cuda.core._runtime.process cimport Resource

cdef enum ObjectType:
    MIPMAP_LEVEL
    ARRAY
    MIPMAPPED_ARRAY
    TEXTURE
    SURFACE

cdef class DriverObject(Resource):
    cdef ObjectType object_type
    cdef unsigned long long handle
    cdef ContextState context
    cdef object backing_memory

cdef class DeviceObject:
    cdef DriverObject driver_object
    cdef object lifetime_owner  # the Allocation of an array, or the TextureRegistration of a texture or surface
    cdef int device_id
    cdef object __weakref__

cdef DriverObject create_driver_object(ObjectType object_type, ContextState context, object backing_memory)
cdef DriverObject get_driver_object(DeviceObject wrapper)

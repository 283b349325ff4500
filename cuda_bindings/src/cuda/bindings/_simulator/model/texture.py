# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""CUDA arrays, stored as linear device memory, and texture and surface objects. Kernels cannot access them."""

from __future__ import annotations

import math

from cuda.bindings import driver

from .allocation import allocate_in_current_context
from .context import get_current_context
from .device import MAX_ARRAY_EXTENTS
from .errors import raise_not_supported, raise_unless
from .handle import Handle
from .structs import get_enum_name, struct_from_bytes, struct_to_bytes

ARRAY_SURFACE_LDST = 2
_CHANNEL_BYTES = {"HALF": 2, "FLOAT": 4} | {
    f"{sign}_INT{bits}": bits // 8 for sign in ("SIGNED", "UNSIGNED") for bits in (8, 16, 32)
}


class Array(Handle):
    def __init__(self, descriptor: driver.CUDA_ARRAY3D_DESCRIPTOR, level: int = 0) -> None:
        format = get_enum_name(driver.CUarray_format, descriptor.Format).removeprefix("AD_FORMAT_")
        if descriptor.Flags & ~ARRAY_SURFACE_LDST or format not in _CHANNEL_BYTES:
            raise_not_supported("a layered, sparse or compressed array")
        extents = descriptor.Width, descriptor.Height, descriptor.Depth
        raise_unless(
            descriptor.NumChannels in (1, 2, 4)
            and descriptor.Width
            and max(extents) <= MAX_ARRAY_EXTENTS[3 - extents.count(0)]
        )
        width, self.height, depth = (max(1, extent >> level) for extent in extents)
        self.pitch, self.flags = width * _CHANNEL_BYTES[format] * descriptor.NumChannels, descriptor.Flags
        self.descriptor = struct_from_bytes(driver.CUDA_ARRAY3D_DESCRIPTOR, struct_to_bytes(descriptor))
        self.descriptor.Width, self.descriptor.Height, self.descriptor.Depth = (
            extent and max(1, extent >> level) for extent in extents
        )
        self.address = allocate_in_current_context(math.prod((self.pitch, self.height, depth)), "device", "cuMemAlloc")
        super().__init__()


class MipmappedArray(Handle):
    def __init__(self, levels: list[Array]) -> None:
        super().__init__()
        self.levels = levels


class TextureObject(Handle):
    invalid_status = "INVALID_VALUE"

    def __init__(self, resource: driver.CUDA_RESOURCE_DESC) -> None:
        get_current_context()
        super().__init__()
        self.resource = struct_to_bytes(resource)


class SurfaceObject(Handle):
    invalid_status = "INVALID_VALUE"

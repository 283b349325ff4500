# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Surface Object Management section of cuda.h."""

from cuda.bindings import driver

from ..model.errors import raise_unless
from ..model.texture import ARRAY_SURFACE_LDST, Array, SurfaceObject
from .dispatch import export_function


@export_function
def cuSurfObjectCreate(resource: driver.CUDA_RESOURCE_DESC) -> SurfaceObject:
    raise_unless(resource.resType == driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY)
    raise_unless(Array.from_handle(int(resource.res.array.hArray)).flags & ARRAY_SURFACE_LDST)
    return SurfaceObject()


@export_function
def cuSurfObjectDestroy(surface: SurfaceObject) -> None:
    surface.unregister()

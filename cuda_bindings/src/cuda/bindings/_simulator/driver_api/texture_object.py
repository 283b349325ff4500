# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Texture Object Management section of cuda.h."""

from cuda.bindings import driver

from ..model.errors import raise_unless
from ..model.texture import Array, TextureObject
from .dispatch import export_function


@export_function
def cuTexObjectCreate(
    resource: driver.CUDA_RESOURCE_DESC, texture_descriptor: driver.CUDA_TEXTURE_DESC, view: int
) -> TextureObject:
    if resource.resType == driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY:
        Array.from_handle(int(resource.res.array.hArray))
    elif resource.resType == driver.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D:
        raise_unless(not resource.res.pitch2D.pitchInBytes % 32, detail="pitchInBytes is not a multiple of 32")
    return TextureObject(resource)


@export_function
def cuTexObjectDestroy(texture: TextureObject) -> None:
    texture.unregister()

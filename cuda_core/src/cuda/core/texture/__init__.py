# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""CUDA arrays, and the texture and surface objects through which kernels access them."""

from cuda.core.texture._arrays import MipmappedArray, OpaqueArray
from cuda.core.texture._descriptor import ResourceDescriptor
from cuda.core.texture._objects import SurfaceObject, TextureObject
from cuda.core.texture._options import MipmappedArrayOptions, OpaqueArrayOptions, TextureObjectOptions

__all__ = [
    "MipmappedArray",
    "MipmappedArrayOptions",
    "OpaqueArray",
    "OpaqueArrayOptions",
    "ResourceDescriptor",
    "SurfaceObject",
    "TextureObject",
    "TextureObjectOptions",
]

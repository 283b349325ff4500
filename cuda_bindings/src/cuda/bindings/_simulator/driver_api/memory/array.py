# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory Management: CUDA arrays."""

import ctypes

from cuda.bindings import driver

from ...model.errors import raise_unless
from ...model.memcpy import MemcpyTask, submit_memcpy
from ...model.stream import Stream
from ...model.structs import struct_from_bytes, struct_to_bytes
from ...model.texture import Array, MipmappedArray
from ..dispatch import export_function
from .allocation import cuMemFree_v2


@export_function
def cuArray3DCreate_v2(descriptor: driver.CUDA_ARRAY3D_DESCRIPTOR) -> Array:
    return Array(descriptor)


@export_function
def cuArray3DGetDescriptor_v2(result: int, array: Array) -> None:
    data = struct_to_bytes(array.descriptor)
    ctypes.memmove(result, data, len(data))


@export_function
def cuArrayDestroy(array: Array) -> None:
    cuMemFree_v2(array.address)
    array.unregister()


@export_function
def cuMipmappedArrayCreate(descriptor: driver.CUDA_ARRAY3D_DESCRIPTOR, count: int) -> MipmappedArray:
    max_level_count = max(descriptor.Width, descriptor.Height, descriptor.Depth).bit_length()
    return MipmappedArray([Array(descriptor, level) for level in range(max(1, min(count, max_level_count)))])


@export_function
def cuMipmappedArrayGetLevel(mipmap: MipmappedArray, level: int) -> Array:
    raise_unless(level < len(mipmap.levels))
    return mipmap.levels[level]


@export_function
def cuMipmappedArrayDestroy(mipmap: MipmappedArray) -> None:
    for level in mipmap.levels:
        cuArrayDestroy(level)
    mipmap.unregister()


@export_function
def cuMemcpy3DAsync_v2(parameters: driver.CUDA_MEMCPY3D, stream: Stream) -> None:
    """Replace each CUDA array operand by its backing device memory, then submit the copy."""
    linear_params = struct_from_bytes(driver.CUDA_MEMCPY3D, struct_to_bytes(parameters))
    for prefix in ("src", "dst"):
        if getattr(linear_params, f"{prefix}MemoryType") == driver.CUmemorytype.CU_MEMORYTYPE_ARRAY:
            array = Array.from_handle(int(getattr(linear_params, f"{prefix}Array")))
            fields = {"Device": array.address, "Pitch": array.pitch, "Height": array.height}
            for name, value in {"MemoryType": driver.CUmemorytype.CU_MEMORYTYPE_DEVICE, **fields}.items():
                setattr(linear_params, prefix + name, value)
    submit_memcpy(MemcpyTask.from_params(linear_params), stream)

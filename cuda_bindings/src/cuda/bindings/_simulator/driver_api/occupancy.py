# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Occupancy section of cuda.h."""

import ctypes
import math

from cuda.bindings import driver

from ..model.errors import raise_unless
from ..model.library import Function
from ..model.occupancy import (
    MULTIPROCESSOR_COUNT,
    SHARED_MEMORY_PER_MULTIPROCESSOR,
    compute_blocks_per_multiprocessor,
    get_max_cluster_size,
    get_required_cluster_dims,
)
from ..model.structs import get_enum_name
from ..ptx.syntax import align_up
from .dispatch import export_function


@export_function
def cuOccupancyMaxActiveBlocksPerMultiprocessor(handle: int, block_size: int, dynamic_shared_size: int) -> int:
    raise_unless(block_size > 0)
    return compute_blocks_per_multiprocessor(Function.resolve(handle).get_attributes(), block_size, dynamic_shared_size)


@export_function
def cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    handle: int, block_size: int, dynamic_shared_size: int, flags: int
) -> int:
    raise_unless(flags <= 1)
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(handle, block_size, dynamic_shared_size)


@export_function
def cuOccupancyMaxPotentialBlockSize(
    handle: int, callback: int, dynamic_shared_size: int, block_size_limit: int
) -> tuple[int, int]:
    raise_unless(block_size_limit >= 0)
    attributes = Function.resolve(handle).get_attributes()
    block_size_limit = min(block_size_limit or 1024, attributes["MAX_THREADS_PER_BLOCK"])
    get_dynamic_shared_size = (
        ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(callback) if callback else lambda _: dynamic_shared_size
    )
    sizes = [min(size, block_size_limit) for size in range(align_up(block_size_limit, 32), 0, -32)]
    candidates = [
        (compute_blocks_per_multiprocessor(attributes, size, get_dynamic_shared_size(size)), size) for size in sizes
    ]
    block_count, size = max(candidates, key=math.prod)
    return block_count * MULTIPROCESSOR_COUNT, size if block_count else 0


@export_function
def cuOccupancyMaxPotentialBlockSizeWithFlags(
    handle: int, callback: int, dynamic_shared_size: int, block_size_limit: int, flags: int
) -> tuple[int, int]:
    raise_unless(flags <= 1)
    return cuOccupancyMaxPotentialBlockSize(handle, callback, dynamic_shared_size, block_size_limit)


@export_function
def cuOccupancyAvailableDynamicSMemPerBlock(handle: int, block_count: int, block_size: int) -> int:
    attributes = Function.resolve(handle).get_attributes()
    raise_unless(block_size > 0 and 0 < block_count <= compute_blocks_per_multiprocessor(attributes, block_size, 0))
    available_size = SHARED_MEMORY_PER_MULTIPROCESSOR // block_count // 128 * 128 - attributes["SHARED_SIZE_BYTES"]
    return min(available_size, attributes["MAX_DYNAMIC_SHARED_SIZE_BYTES"])


@export_function
def cuOccupancyMaxPotentialClusterSize(handle: int, config: driver.CUlaunchConfig) -> int:
    attributes = Function.resolve(handle).get_attributes()
    return math.prod(get_required_cluster_dims(attributes) or [get_max_cluster_size(attributes)])


@export_function
def cuOccupancyMaxActiveClusters(handle: int, config: driver.CUlaunchConfig) -> int:
    attributes = Function.resolve(handle).get_attributes()
    cluster_dims = get_required_cluster_dims(attributes)
    for attribute in config.attrs:
        if get_enum_name(driver.CUlaunchAttributeID, attribute.id) == "CLUSTER_DIMENSION":
            cluster_dims = attribute.value.clusterDim.x, attribute.value.clusterDim.y, attribute.value.clusterDim.z
    size, block_size = math.prod(cluster_dims or [0]), config.blockDimX * config.blockDimY * config.blockDimZ
    raise_unless(0 < size <= get_max_cluster_size(attributes), "INVALID_CLUSTER_SIZE")
    raise_unless(block_size)
    return (
        MULTIPROCESSOR_COUNT * compute_blocks_per_multiprocessor(attributes, block_size, config.sharedMemBytes) // size
    )

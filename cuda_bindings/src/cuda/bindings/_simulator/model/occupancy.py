# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Occupancy calculation. Thread and shared memory limits apply. Register usage is not modelled."""

from ..ptx.syntax import align_up
from .device import DEVICE_ATTRIBUTES

MULTIPROCESSOR_COUNT = DEVICE_ATTRIBUTES["MULTIPROCESSOR_COUNT"]
PORTABLE_CLUSTER_SIZE = 8
SHARED_MEMORY_PER_MULTIPROCESSOR = DEVICE_ATTRIBUTES["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"]
_RESERVED_SHARED_MEMORY = DEVICE_ATTRIBUTES["RESERVED_SHARED_MEMORY_PER_BLOCK"]
_THREADS_PER_MULTIPROCESSOR = DEVICE_ATTRIBUTES["MAX_THREADS_PER_MULTIPROCESSOR"]


def compute_blocks_per_multiprocessor(attributes: dict[str, int], block_size: int, dynamic_shared_size: int) -> int:
    if (
        block_size > DEVICE_ATTRIBUTES["MAX_THREADS_PER_BLOCK"]
        or dynamic_shared_size > attributes["MAX_DYNAMIC_SHARED_SIZE_BYTES"]
    ):
        return 0
    shared_size = align_up(attributes["SHARED_SIZE_BYTES"] + dynamic_shared_size + _RESERVED_SHARED_MEMORY, 128)
    return min(
        DEVICE_ATTRIBUTES["MAX_BLOCKS_PER_MULTIPROCESSOR"],
        _THREADS_PER_MULTIPROCESSOR // align_up(block_size, 32),
        SHARED_MEMORY_PER_MULTIPROCESSOR // shared_size,
    )


def get_max_cluster_size(attributes: dict[str, int]) -> int:
    return 2 * PORTABLE_CLUSTER_SIZE if attributes.get("NON_PORTABLE_CLUSTER_SIZE_ALLOWED") else PORTABLE_CLUSTER_SIZE


def get_required_cluster_dims(attributes: dict[str, int]) -> tuple[int, ...] | None:
    cluster_dims = tuple(attributes[f"REQUIRED_CLUSTER_{axis}"] for axis in ("WIDTH", "HEIGHT", "DEPTH"))
    return cluster_dims if any(cluster_dims) else None

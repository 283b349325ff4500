# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The kernel launch task, and validation of its configuration and arguments."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping
from typing import Any

from cuda.bindings import driver

from ..executor.grid import POISON_BYTE
from .commands import CommandSteps
from .context import Context
from .device import DEVICE_ATTRIBUTES
from .errors import raise_not_supported, raise_unless
from .execution import KernelExecution, LaunchConfig
from .graph import Task
from .library import Function
from .occupancy import (
    MULTIPROCESSOR_COUNT,
    compute_blocks_per_multiprocessor,
    get_max_cluster_size,
    get_required_cluster_dims,
)
from .structs import struct_from_bytes

_BUFFER_POINTER, _BUFFER_SIZE = 1, 2
# Launch attributes that are rejected. Other unhandled attributes are performance hints, and are ignored.
_UNSUPPORTED_ATTRIBUTES = (
    "PROGRAMMATIC_EVENT",
    "LAUNCH_COMPLETION_EVENT",
    "DEVICE_UPDATABLE_KERNEL_NODE",
    "SHARED_MEMORY_MODE",
    "PORTABLE_CLUSTER_SIZE_MODE",
)


class KernelTask(Task):
    node_type = "KERNEL"

    def __init__(
        self,
        function: Function,
        grid: tuple[int, ...],
        block: tuple[int, ...],
        dynamic_shared_size: int,
        arguments: bytes,
        attributes: Mapping[str, bytes] = {},
    ) -> None:
        self.function, self.arguments, self.attributes = function, arguments, attributes
        self.config = _validate_launch(function, grid, block, dynamic_shared_size, attributes)
        module = function.module
        self.kernel = module.program.get_compiled_kernel(function.kernel.name)
        self.symbols = {name: module.get_symbol_address(name) for name in self.kernel.constants if name[0] != "%"}
        self._returned_arrays: Any = None

    def __str__(self) -> str:
        return f"{self.node_type} {self.function.kernel.name}"

    def with_attributes(self, attributes: Mapping[str, bytes]) -> KernelTask:
        config = self.config
        return KernelTask(
            self.function, config.grid, config.block, config.dynamic_shared_size, self.arguments, attributes
        )

    def run(self) -> CommandSteps:
        return KernelExecution(
            self.function.module.context, self.kernel, self.config, self.arguments, self.symbols
        ).run()

    @classmethod
    def from_params(cls, parameters: Any) -> KernelTask:
        context = Context.from_handle(int(parameters.ctx)) if int(parameters.ctx) and not int(parameters.func) else None
        raise_unless(int(parameters.func) or int(parameters.kern), detail="func and kern are both NULL")
        function = Function.resolve(int(parameters.func) or int(parameters.kern), context)
        return cls(
            function,
            *read_launch_dimensions(parameters),
            pack_kernel_arguments(function, parameters.kernelParams, parameters.extra),
        )

    def write_params(self, parameters: Any) -> None:
        function, offsets = self.function, self.kernel.layout.parameter_offsets
        if self._returned_arrays is None:
            data = ctypes.create_string_buffer(self.arguments)
            self._returned_arrays = (
                (ctypes.c_uint64 * (len(offsets) + 1))(*(ctypes.addressof(data) + offset for offset in offsets)),
                data,
            )
        parameters.func, parameters.ctx = function.handle, function.module.context.handle
        parameters.kern = function.kernel.handle if function.kernel.is_live else 0
        parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ = self.config.grid
        parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ = self.config.block
        parameters.sharedMemBytes = self.config.dynamic_shared_size
        parameters.kernelParams, parameters.extra = ctypes.addressof(self._returned_arrays[0]), 0


def read_launch_dimensions(parameters: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    grid, block = (tuple(getattr(parameters, f"{name}Dim{axis}") for axis in "XYZ") for name in ("grid", "block"))
    return grid, block, parameters.sharedMemBytes


def _validate_launch(
    function: Function,
    grid: tuple[int, ...],
    block: tuple[int, ...],
    dynamic_shared_size: int,
    launch_attributes: Mapping[str, bytes],
) -> LaunchConfig:
    attributes, thread_count = function.get_attributes(), math.prod(block)
    for name, sizes in (("GRID", grid), ("BLOCK", block)):
        limits = tuple(DEVICE_ATTRIBUTES[f"MAX_{name}_DIM_{axis}"] for axis in "XYZ")
        is_valid = all(0 < size <= limit for size, limit in zip(sizes, limits, strict=True))
        raise_unless(is_valid, detail=f"{name.lower()} dimensions {sizes} are not between (1, 1, 1) and {limits}")
    max_threads = attributes["MAX_THREADS_PER_BLOCK"]
    raise_unless(
        thread_count <= max_threads,
        detail=f"the block has {thread_count} threads, but the kernel allows at most {max_threads}",
    )
    required_block = function.kernel.layout.kernel.directives.get("reqntid")
    raise_unless(
        not required_block or block == (*required_block, 1, 1)[:3],
        detail=f"the kernel requires block dimensions {required_block}",
    )
    max_shared_size = attributes["MAX_DYNAMIC_SHARED_SIZE_BYTES"]
    raise_unless(
        dynamic_shared_size <= max_shared_size,
        detail=f"{dynamic_shared_size} bytes of dynamic shared memory exceed the kernel's limit of {max_shared_size}",
    )

    values = {name: struct_from_bytes(driver.CUlaunchAttributeValue, data) for name, data in launch_attributes.items()}
    for name in _UNSUPPORTED_ATTRIBUTES:
        if any(launch_attributes.get(name, b"")[:4]):
            raise_not_supported(f"the launch attribute {name}")
    cluster = get_required_cluster_dims(attributes)
    if (value := values.get("CLUSTER_DIMENSION")) and any(
        requested_cluster := (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z)
    ):
        raise_unless(
            cluster in (None, requested_cluster),
            "INVALID_CLUSTER_SIZE",
            f"the kernel requires cluster dimensions {cluster}",
        )
        cluster = requested_cluster
    raise_unless(
        cluster or not attributes["CLUSTER_SIZE_MUST_BE_SET"],
        "INVALID_CLUSTER_SIZE",
        "the kernel requires cluster dimensions, but none are set",
    )
    if cluster:
        is_valid = 0 < math.prod(cluster) <= get_max_cluster_size(attributes)
        is_valid = is_valid and not any(size % cluster_size for size, cluster_size in zip(grid, cluster, strict=True))
        raise_unless(
            is_valid,
            "INVALID_CLUSTER_SIZE",
            f"cluster dimensions {cluster} are too large, or do not divide grid dimensions {grid}",
        )
    max_resident_blocks = MULTIPROCESSOR_COUNT * compute_blocks_per_multiprocessor(
        attributes, thread_count, dynamic_shared_size
    )
    cooperative = "COOPERATIVE" in values and bool(values["COOPERATIVE"].cooperative)
    is_valid = not cooperative or math.prod(grid) <= max_resident_blocks
    raise_unless(
        is_valid,
        "COOPERATIVE_LAUNCH_TOO_LARGE",
        f"the grid has {math.prod(grid)} blocks, but at most {max_resident_blocks} can be resident",
    )
    return LaunchConfig(grid, block, cluster, dynamic_shared_size, cooperative, max_resident_blocks)


def pack_kernel_arguments(function: Function, kernel_params: int, extra: int) -> bytes:
    layout = function.kernel.layout
    raise_unless(not (kernel_params and extra), detail="kernelParams and extra are both non-NULL")
    if extra:
        options, extra_entries, index = {}, ctypes.cast(extra, ctypes.POINTER(ctypes.c_uint64)), 0
        while extra_entries[index]:
            raise_unless(extra_entries[index] in (_BUFFER_POINTER, _BUFFER_SIZE))
            options[extra_entries[index]] = extra_entries[index + 1]
            index += 2
        size = ctypes.c_size_t.from_address(options[_BUFFER_SIZE]).value if options.get(_BUFFER_SIZE) else 0
        raise_unless(options.get(_BUFFER_POINTER) or not layout.parameter_size)
        argument_buffer = ctypes.string_at(options.get(_BUFFER_POINTER, 0), min(size, layout.parameter_size))
        return argument_buffer.ljust(layout.parameter_size, bytes([POISON_BYTE]))
    packed = bytearray(layout.parameter_size)
    for index, (parameter, offset) in enumerate(zip(layout.kernel.parameters, layout.parameter_offsets, strict=True)):
        source = kernel_params and ctypes.c_uint64.from_address(kernel_params + 8 * index).value
        raise_unless(source, detail=f"kernelParams or kernelParams[{index}] is NULL")
        packed[offset : offset + parameter.size] = ctypes.string_at(source, parameter.size)
    return bytes(packed)

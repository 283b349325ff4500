# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Execution Control section of cuda.h."""

from collections.abc import Mapping
from typing import Any

from cuda.bindings import driver

from ..model.errors import raise_unless
from ..model.launch import KernelTask, pack_kernel_arguments, read_launch_dimensions
from ..model.library import Function, Module
from ..model.stream import HostTask, Stream
from ..model.structs import get_enum_member, get_enum_name, struct_to_bytes
from .dispatch import export_as, export_function
from .library import cuKernelGetName, cuKernelGetParamCount


@export_function
def cuFuncGetModule(function: Function) -> Module:
    return function.module


@export_function
def cuFuncGetName(function: Function) -> int:
    return cuKernelGetName(function.kernel)


@export_function
def cuFuncGetParamCount(function: Function) -> int:
    return cuKernelGetParamCount(function.kernel)


@export_function
def cuFuncGetParamInfo(function: Function, index: int) -> tuple[int, int]:
    return function.get_parameter_info(index)


@export_function
def cuFuncGetAttribute(attribute: str, handle: int) -> int:
    return Function.resolve(handle).get_attributes().get(attribute, 0)


@export_function
def cuFuncSetAttribute(handle: int, attribute: str, value: int) -> None:
    function = Function.resolve(handle)
    function.attribute_overrides[attribute] = function.kernel.validate_attribute(attribute, value)


@export_as("cuFuncSetCacheConfig cuFuncSetSharedMemConfig")
def set_function_cache_config(handle: int, config: str) -> None:
    Function.resolve(handle)


@export_function
def cuFuncLoad(function: Function) -> None:
    function.module.program.get_compiled_kernel(function.kernel.name)


@export_function
def cuFuncIsLoaded(function: Function) -> int:
    return int(get_enum_member(driver.CUfunctionLoadingState, "LOADED"))


def _submit_launch(
    handle: int, stream: Stream, dimensions: Any, kernel_params: int, extra: int, launch_attributes: Mapping[str, bytes]
) -> None:
    function = Function.resolve(handle, stream.context)
    raise_unless(
        function.module.context is stream.context,
        "INVALID_HANDLE",
        "the function and the stream belong to different contexts",
    )
    grid, block, dynamic_shared_size = dimensions
    stream.submit(
        KernelTask(
            function,
            grid,
            block,
            dynamic_shared_size,
            pack_kernel_arguments(function, kernel_params, extra),
            launch_attributes,
        )
    )


@export_function
def cuLaunchKernel(
    handle: int,
    grid_x: int,
    grid_y: int,
    grid_z: int,
    block_x: int,
    block_y: int,
    block_z: int,
    dynamic_shared_size: int,
    stream: Stream,
    kernel_params: int,
    extra: int,
) -> None:
    _submit_launch(
        handle,
        stream,
        ((grid_x, grid_y, grid_z), (block_x, block_y, block_z), dynamic_shared_size),
        kernel_params,
        extra,
        {},
    )


@export_function
def cuLaunchCooperativeKernel(
    handle: int,
    grid_x: int,
    grid_y: int,
    grid_z: int,
    block_x: int,
    block_y: int,
    block_z: int,
    dynamic_shared_size: int,
    stream: Stream,
    kernel_params: int,
) -> None:
    _submit_launch(
        handle,
        stream,
        ((grid_x, grid_y, grid_z), (block_x, block_y, block_z), dynamic_shared_size),
        kernel_params,
        0,
        {"COOPERATIVE": b"\1"},
    )


@export_function
def cuLaunchKernelEx(config: driver.CUlaunchConfig, handle: int, kernel_params: int, extra: int) -> None:
    launch_attributes = {
        get_enum_name(driver.CUlaunchAttributeID, attribute.id): struct_to_bytes(attribute.value)
        for attribute in config.attrs
    }
    _submit_launch(
        handle,
        Stream.from_handle(int(config.hStream)),
        read_launch_dimensions(config),
        kernel_params,
        extra,
        launch_attributes,
    )


@export_function
def cuLaunchHostFunc(stream: Stream, function: int, user_data: int) -> None:
    stream.submit(HostTask(function, user_data))


@export_function
def cuLaunchHostFunc_v2(stream: Stream, function: int, user_data: int, sync_mode: int) -> None:
    cuLaunchHostFunc(stream, function, user_data)

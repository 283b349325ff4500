# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Green Contexts section of cuda.h."""

import ctypes
from typing import Any

from cuda.bindings import driver

from ..model.context import Context, release_primary_context
from ..model.device import DEVICE_ATTRIBUTES, Device
from ..model.errors import raise_unless
from ..model.green_context import GreenContext, ResourceDescriptor
from ..model.stream import Stream
from ..model.structs import struct_from_bytes, struct_to_bytes, view_struct_array
from .arguments import Pointer
from .dispatch import export_function

_RESOURCE_TYPE_SM, _RESOURCE_TYPE_WORKQUEUE_CONFIG, _RESOURCE_TYPE_WORKQUEUE = 1, 1000, 10000
_SM_GRANULARITY = 2  # Smaller than on hardware, so that the 8 multiprocessors can be partitioned.


def _create_sm_resource(count: int) -> Any:
    resource: Any = driver.CUdevResource()
    resource.type, resource.sm.smCount = driver.CUdevResourceType(_RESOURCE_TYPE_SM if count else 0), count
    if hasattr(resource.sm, "minSmPartitionSize"):
        resource.sm.minSmPartitionSize = resource.sm.smCoscheduledAlignment = _SM_GRANULARITY
    return resource


def _get_device_resource(device: Device, resource_type: int) -> Any:
    if resource_type == _RESOURCE_TYPE_SM:
        return _create_sm_resource(DEVICE_ATTRIBUTES["MULTIPROCESSOR_COUNT"])
    resource: Any = driver.CUdevResource()
    is_workqueue = resource_type in (_RESOURCE_TYPE_WORKQUEUE_CONFIG, _RESOURCE_TYPE_WORKQUEUE)
    raise_unless(is_workqueue and hasattr(resource, "wqConfig"), "INVALID_RESOURCE_TYPE")
    resource.type = driver.CUdevResourceType(resource_type)
    resource.wqConfig.device, resource.wqConfig.wqConcurrencyLimit = device.ordinal, 8
    return resource


def _store_resources(address: int, resources: list[Any]) -> None:
    if address:
        data = b"".join(map(struct_to_bytes, resources))
        ctypes.memmove(address, data, len(data))


@export_function
def cuDeviceGetDevResource(device: Device, result: int, resource_type: int) -> None:
    _store_resources(result, [_get_device_resource(device, resource_type)])


@export_function
def cuCtxGetDevResource(context: Context, result: int, resource_type: int) -> None:
    resources = context.resources if isinstance(context, GreenContext) else {}
    _store_resources(
        result,
        [
            resources[resource_type]
            if resource_type in resources
            else _get_device_resource(context.device, resource_type)
        ],
    )


@export_function
def cuGreenCtxGetDevResource(context: GreenContext, result: int, resource_type: int) -> None:
    cuCtxGetDevResource(context, result, resource_type)


@export_function
def cuDevSmResourceSplitByCount(
    result: int, count: Pointer, input_resource: driver.CUdevResource, remainder: int, flags: int, min_count: int
) -> None:
    raise_unless(int(input_resource.type) == _RESOURCE_TYPE_SM, "INVALID_RESOURCE_TYPE")
    raise_unless(min_count <= input_resource.sm.smCount, "INVALID_RESOURCE_CONFIGURATION")
    size = max(min_count + -min_count % _SM_GRANULARITY, _SM_GRANULARITY)
    count[0] = min(input_resource.sm.smCount // size, count[0]) if result else input_resource.sm.smCount // size
    _store_resources(result, [_create_sm_resource(size)] * count[0])
    _store_resources(remainder, [_create_sm_resource(input_resource.sm.smCount - size * count[0])])


@export_function
def cuDevSmResourceSplit(
    result: int, count: int, input_resource: driver.CUdevResource, remainder: int, flags: int, parameters: int
) -> None:
    raise_unless(int(input_resource.type) == _RESOURCE_TYPE_SM, "INVALID_RESOURCE_TYPE")
    remaining_count, partitions = input_resource.sm.smCount, []
    for group in view_struct_array(driver.CU_DEV_SM_RESOURCE_GROUP_PARAMS, parameters, count):
        granularity = _SM_GRANULARITY if group.flags & 1 else group.coscheduledSmCount or _SM_GRANULARITY
        group.smCount = size = group.smCount or remaining_count - remaining_count % granularity
        raise_unless(
            size <= remaining_count and not size % granularity and (size or not result),
            "INVALID_RESOURCE_CONFIGURATION",
        )
        partitions.append(_create_sm_resource(size))
        partitions[-1].sm.flags = group.flags
        remaining_count -= size
    _store_resources(result, partitions)
    _store_resources(remainder, [_create_sm_resource(remaining_count)])


@export_function
def cuDevResourceGenerateDesc(address: int, count: int) -> ResourceDescriptor:
    input_resources = view_struct_array(driver.CUdevResource, address, count)
    raise_unless(all(int(resource.type) for resource in input_resources), "INVALID_RESOURCE_TYPE")
    resources = {
        int(resource.type): struct_from_bytes(driver.CUdevResource, struct_to_bytes(resource))
        for resource in input_resources
    }
    if _RESOURCE_TYPE_SM in resources:
        resources[_RESOURCE_TYPE_SM] = _create_sm_resource(
            sum(resource.sm.smCount for resource in input_resources if int(resource.type) == _RESOURCE_TYPE_SM)
        )
    return ResourceDescriptor(resources)


@export_function
def cuGreenCtxCreate(descriptor: ResourceDescriptor, device: Device, flags: int) -> GreenContext:
    raise_unless(flags <= 1)
    return GreenContext(device, descriptor.resources)


@export_function
def cuGreenCtxDestroy(context: GreenContext) -> None:
    context.reset()
    context.unregister()
    release_primary_context(context.device)


@export_function
def cuCtxFromGreenCtx(context: GreenContext) -> Context:
    return context


@export_function
def cuGreenCtxStreamCreate(context: GreenContext, flags: int, priority: int) -> Stream:
    raise_unless(flags == 1, detail="flags must be CU_STREAM_NON_BLOCKING for a green context")
    return Stream(context.check_usable(), flags, priority)


@export_function
def cuStreamGetGreenCtx(stream: Stream) -> Context | int:
    return stream.context if isinstance(stream.context, GreenContext) else 0

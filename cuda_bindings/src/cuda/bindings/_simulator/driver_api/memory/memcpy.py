# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory Management: copies."""

from typing import Any

from cuda.bindings import driver

from ...model.context import Context
from ...model.errors import raise_unless
from ...model.memcpy import MemcpyOperand, MemcpyTask, submit_memcpy
from ...model.stream import Stream, get_default_stream
from ...model.structs import get_enum_name, view_struct_array
from ..arguments import Pointer, read_batch_groups
from ..dispatch import export_as, export_function


def _define_linear_copies(name: str, version: str, target_type: str, source_type: str) -> None:
    @export_as(f"{name}Async{version}")
    def copy_async(target: int, source: int, size: int, stream: Stream) -> None:
        submit_memcpy(
            MemcpyTask(MemcpyOperand(target_type, target), MemcpyOperand(source_type, source), (size, 1, 1)), stream
        )

    @export_as(f"{name}{version}")
    def copy_sync(target: int, source: int, size: int) -> None:
        submit_memcpy(
            MemcpyTask(MemcpyOperand(target_type, target), MemcpyOperand(source_type, source), (size, 1, 1)), None
        )


_define_linear_copies("cuMemcpy", "", "UNIFIED", "UNIFIED")
_define_linear_copies("cuMemcpyHtoD", "_v2", "DEVICE", "HOST")
_define_linear_copies("cuMemcpyDtoH", "_v2", "HOST", "DEVICE")
_define_linear_copies("cuMemcpyDtoD", "_v2", "DEVICE", "DEVICE")


def _define_pitched_copies(sync_symbols: str, async_symbols: str, struct_type: Any) -> None:
    @export_as(async_symbols)
    def copy_async(parameters: int, stream: Stream) -> None:
        submit_memcpy(MemcpyTask.from_params(*view_struct_array(struct_type, parameters, 1)), stream)

    @export_as(sync_symbols)
    def copy_sync(parameters: int) -> None:
        submit_memcpy(MemcpyTask.from_params(*view_struct_array(struct_type, parameters, 1)), None)


_define_pitched_copies("cuMemcpy2D_v2 cuMemcpy2DUnaligned_v2", "cuMemcpy2DAsync_v2", driver.CUDA_MEMCPY2D)
# cuMemcpy3DAsync_v2, which also accepts CUDA arrays, is defined in array.py.
_define_pitched_copies("cuMemcpy3D_v2", "", driver.CUDA_MEMCPY3D)
_define_pitched_copies("cuMemcpy3DPeer", "cuMemcpy3DPeerAsync", driver.CUDA_MEMCPY3D_PEER)


@export_function
def cuMemcpyPeerAsync(
    target: int, target_context: Context, source: int, source_context: Context, size: int, stream: Stream
) -> None:
    submit_memcpy(MemcpyTask(MemcpyOperand("DEVICE", target), MemcpyOperand("DEVICE", source), (size, 1, 1)), stream)


@export_function
def cuMemcpyPeer(target: int, target_context: Context, source: int, source_context: Context, size: int) -> None:
    target_context.synchronize()
    source_context.synchronize()
    get_default_stream().synchronize()
    MemcpyTask(MemcpyOperand("DEVICE", target), MemcpyOperand("DEVICE", source), (size, 1, 1)).validate().execute()


@export_function
def cuMemcpyWithAttributesAsync(target: int, source: int, size: int, attributes: int, stream: Stream) -> None:
    (copy_attributes,) = view_struct_array(driver.CUmemcpyAttributes, attributes, 1)
    access_order = get_enum_name(driver.CUmemcpySrcAccessOrder, copy_attributes.srcAccessOrder)
    raise_unless(access_order != "INVALID" and not stream.is_legacy)
    stream.check_can_submit()
    copy = MemcpyTask(MemcpyOperand("UNIFIED", target), MemcpyOperand("UNIFIED", source), (size, 1, 1))
    if access_order == "STREAM" and size:
        stream.submit(copy.validate())
    else:
        submit_memcpy(copy, stream)
    if access_order == "DURING_API_CALL" and not copy.source.is_pageable:
        stream.synchronize()


@export_function
def cuMemcpyBatchAsync_v2(
    targets: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: int,
    attributes: int,
    first_indices: Pointer,
    attribute_count: int,
    stream: Stream,
) -> None:
    groups = read_batch_groups(first_indices, attribute_count, count)
    for group, copy_attributes in enumerate(view_struct_array(driver.CUmemcpyAttributes, attributes, attribute_count)):
        for index in groups[group]:
            cuMemcpyWithAttributesAsync(targets[index], sources[index], sizes[index], copy_attributes.getPtr(), stream)


@export_function
def cuMemcpyBatchAsync(
    targets: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: int,
    attributes: int,
    first_indices: Pointer,
    attribute_count: int,
    failure_index: Pointer | None,
    stream: Stream,
) -> None:
    if failure_index:
        failure_index[0] = 2**64 - 1
    cuMemcpyBatchAsync_v2(targets, sources, sizes, count, attributes, first_indices, attribute_count, stream)

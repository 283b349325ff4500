# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Work that core orders by itself: calls with no stream, and DLPack consumers."""

import numpy as np
import pytest
from cuda import core
from cuda.core import Buffer, LaunchConfig, launch
from cuda.core.graph import GraphDefinition
from cuda.core.utils import StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

ONE = LaunchConfig(grid=1, block=1)
SOURCE = """
__global__ void store(int* target, int value) { *target = value; }
__global__ void copy(int* target, const int* source) { *target = *source; }
"""


@pytest.fixture
def module(device, stream, allocate_pinned):
    """Its kernels are already loaded: a first launch may wait for the device."""
    module, (memory, _) = core.Module(SOURCE), allocate_pinned("i4")
    module["store"](memory, 0, grid=1, block=1)
    module["copy"](memory, memory, grid=1, block=1)
    device.sync()
    return module


@pytest.fixture
def zero(device, stream):
    buffer = device.allocate(4, stream=stream)
    buffer.fill(0, stream=stream)
    stream.sync()
    return buffer


@pytest.fixture(params=["launch", "fill", "captured graph", "defined graph", "updated graph"])
def store_later(request, device, stream, module, delay_stream):
    """Submits work that stores 42 in a Buffer after a delay."""
    kernel = module["store"].kernel

    def store(buffer):
        builder, node = device.create_graph_builder(), GraphDefinition().launch(ONE, kernel, None, 0)
        if request.param == "captured graph":
            launch(builder.begin_building(), ONE, kernel, buffer, 42)
            graph = builder.end_building().complete()
        elif request.param == "defined graph":
            graph = GraphDefinition().launch(ONE, kernel, buffer, 42).graph.instantiate()
        else:
            graph = node.graph.instantiate()
            graph[node].update(config=ONE, kernel=kernel, args=(buffer, 42))
        delay_stream(stream, 0.1)
        if request.param == "launch":
            launch(stream, ONE, kernel, buffer, 42)
        elif request.param == "fill":
            buffer.fill(np.int32(42), stream=stream)
        else:
            graph.launch(stream)

    return store


@pytest.mark.parametrize("kind", ["buffer", "view"])
def test_call_with_no_stream_waits_for_pending_work(device, module, zero, allocate_pinned, store_later, kind):
    result, values = allocate_pinned("i4")
    argument = zero if kind == "buffer" else StridedMemoryView.from_buffer(zero, (1,), dtype="i4")
    store_later(zero)
    module["copy"](result, argument, grid=1, block=1)
    device.default_stream.sync()
    assert values[0] == 42


def test_view_copy_with_no_stream_waits_for_pending_work(zero, store_later):
    values = np.zeros(1, "i4")
    store_later(zero)
    StridedMemoryView.from_buffer(zero, (1,), dtype="i4").copy_to(StridedMemoryView.from_dlpack(values, -1))
    assert values[0] == 42


def test_dlpack_consumer_waits_for_pending_work(device, zero, allocate_pinned, store_later):
    (result, values), consumer = allocate_pinned("i4"), device.create_stream()
    store_later(zero)
    view = StridedMemoryView.from_dlpack(zero, consumer)
    Buffer.from_handle(view.ptr, 4).copy_to(result, stream=consumer)
    consumer.sync()
    assert values[0] == 42


@pytest.mark.parametrize("reader", ["copy", "launch", "graph"])
def test_later_work_waits_for_a_call_with_no_stream(
    device, stream, module, zero, allocate_pinned, delay_stream, reader
):
    result, values = allocate_pinned("i4")
    graph = GraphDefinition().memcpy(result, zero, 4).graph.instantiate()
    delay_stream(device.default_stream, 0.1)
    module["store"](zero, 42, grid=1, block=1)
    {
        "copy": lambda: zero.copy_to(result, stream=stream),
        "launch": lambda: launch(stream, ONE, module["copy"].kernel, result, zero),
        "graph": lambda: graph.launch(stream),
    }[reader]()
    stream.sync()
    assert values[0] == 42


@pytest.mark.blocks_under_sanitizer
def test_completed_work_adds_no_dependency_to_a_call_with_no_stream(
    device, stream, module, zero, allocate_pinned, block_stream
):
    result, values = allocate_pinned("i4")
    zero.fill(np.int32(42), stream=stream)
    stream.record().sync()
    block_stream(stream)
    module["copy"](result, zero, grid=1, block=1)
    device.default_stream.sync()
    assert values[0] == 42

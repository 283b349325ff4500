# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A release happens after the last use and without a further call, and adds no wait or dependency to the program."""

import ctypes
import gc
import random
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import (
    PER_THREAD_DEFAULT_STREAM,
    Buffer,
    CUDAOutOfMemoryError,
    DeviceMemoryResource,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    MemoryResource,
    Program,
    Stream,
    VirtualMemoryResource,
    host_launch,
    launch,
)
from cuda.core._utils.cuda_utils import handle_return
from cuda.core.graph import GraphDefinition
from cuda.core.utils import StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

MIB = 1 << 20
ONE = LaunchConfig(grid=1, block=1)
COPY = 'extern "C" __global__ void k(const int* source, int* target) { *target = *source; }'
# Writes 1 to flags[1] if it has seen flags[0], and 2 after a timeout of 20 s.
POLL = """
extern "C" __global__ void k(volatile int* flags, void* scratch) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (!flags[0] && now - start < 20000000000LL);
    flags[1] = flags[0] ? 1 : 2;
}
"""


class Owner:
    pass


class RecordingResource(MemoryResource):
    """Hands out one address, overwrites it in stream order when it is freed, and records each call."""

    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self, memory):
        self.memory, self.calls = memory, []

    def allocate(self, size, *, stream):
        return Buffer.from_handle(self.memory.handle, size, mr=self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.calls.append(size)
        handle_return(driver.cuMemsetD8Async(ptr, 0xFF, size, stream.handle))


@pytest.fixture
def pool(device):
    return DeviceMemoryResource(device, {})


@pytest.fixture
def kernel(compile_kernel, stream, allocate_pinned):
    """COPY, already loaded: a first launch may wait for the device."""
    memory, _ = allocate_pinned("i4")
    launch(stream, ONE, compile_kernel(COPY), memory, memory)
    stream.sync()
    memory.close()
    return compile_kernel(COPY)


@pytest.fixture
def seven(device, stream):
    buffer = device.allocate(4, stream=stream)
    buffer.fill(np.int32(7), stream=stream)
    stream.sync()
    return buffer


@pytest.fixture
def raw_stream():
    handle = handle_return(driver.cuStreamCreate(1))
    yield handle
    handle_return(driver.cuStreamDestroy(handle))


@pytest.mark.parametrize("ordering", ["event sync", "event query", "stream sync", "device sync", "wait", "event wait"])
@pytest.mark.blocks_under_sanitizer
def test_free_after_observed_ordering_is_immediate(
    device, stream, pool, block_stream, count_pending, wait_until, ordering
):
    other, buffer = device.create_stream(), pool.allocate(1024, stream=stream)
    other.wait(stream)
    buffer.fill(0, stream=other)
    event = other.record()
    {
        "event sync": event.sync,
        "event query": lambda: wait_until(lambda: event.is_done),
        "stream sync": other.sync,
        "device sync": device.sync,
        "wait": lambda: stream.wait(other),
        "event wait": lambda: stream.wait(event),
    }[ordering]()
    block_stream(other)
    buffer.close()
    assert count_pending() == (0, 0)
    stream.sync()
    assert pool.attributes.used_mem_current == 0


@pytest.mark.blocks_under_sanitizer
def test_free_after_unobserved_sync_does_not_wait_for_later_host_function(
    device, stream, pool, block_stream, wait_until
):
    other, buffer = device.create_stream(), pool.allocate(MIB, stream=stream)
    stream.sync()
    buffer.fill(0, stream=other)
    handle_return(driver.cuStreamSynchronize(other.handle))
    block_stream(other)
    buffer.close()
    stream.sync()
    assert wait_until(lambda: pool.attributes.used_mem_current == 0)


@pytest.mark.parametrize("dropped", ["kernel", "pool memory", "pinned memory", "virtual memory", "array", "graph"])
def test_function_returns_while_its_kernel_polls_a_flag(device, stream, allocate_pinned, count_pending, dropped):
    (flags, values), other = allocate_pinned("i4", 2), device.create_stream()

    def start_polling():
        kernel = Program(POLL, "c++").compile("cubin").get_kernel("k")
        resource = {
            "pinned memory": LegacyPinnedMemoryResource,
            "virtual memory": lambda: VirtualMemoryResource(device, {"handle_type": None}),
        }.get(dropped, lambda: device.memory_resource)()
        scratch = None if dropped == "kernel" else resource.allocate(4, stream=stream)
        _array = dropped == "array" and device.create_opaque_array(
            {"shape": (8,), "format": "uint8", "num_channels": 1}
        )
        other.wait(stream)
        if dropped == "graph":
            GraphDefinition().launch(ONE, kernel, flags, scratch).graph.instantiate().launch(other)
        else:
            launch(other, ONE, kernel, flags, scratch)

    start_polling()
    if dropped == "array":
        # The kernel does not use it, so the driver may already be waiting for the device in order to destroy it.
        values[0] = 1
    else:
        # The stream that allocated must not wait for the kernel either.
        Buffer.from_handle(flags.handle, 4).fill(np.int32(1), stream=stream)
    device.sync()
    assert (values[1], count_pending()) == (1, (0, 0))


@pytest.mark.parametrize("kind", ["pinned memory", "virtual memory"])
def test_synchronizing_free_waits_for_later_launches(device, stream, block_stream, count_pending, wait_until, kind):
    """While such a free waits for the device, it blocks the driver calls that a later launch may be waiting for."""
    resource = LegacyPinnedMemoryResource() if kind == "pinned memory" else VirtualMemoryResource(device)
    buffer, other = resource.allocate(2 * MIB, stream=stream), device.create_stream()
    first_blocker = block_stream(stream)
    del buffer
    second_blocker = block_stream(other)
    first_blocker.set()
    assert not wait_until(lambda: count_pending() == (0, 0), timeout=0.2)
    device.allocate(4, stream=stream).fill(0, stream=stream)
    second_blocker.set()
    assert wait_until(lambda: count_pending() == (0, 0))


def test_memory_in_use_in_another_stream_is_freed_without_a_further_call(
    device, stream, pool, kernel, allocate_pinned, block_stream, count_pending, wait_until
):
    other, buffer, (result, values) = device.create_stream(), pool.allocate(4, stream=stream), allocate_pinned("i4")
    buffer.fill(np.int32(7), stream=stream)
    other.wait(stream)
    blocker = block_stream(other)
    launch(other, ONE, kernel, buffer, result)
    del buffer
    pool.allocate(4, stream=stream).fill(0, stream=stream)
    stream.sync()
    assert count_pending() == (1, 4)
    blocker.set()
    assert wait_until(lambda: count_pending() == (0, 0))
    assert (values[0], pool.attributes.used_mem_current) == (7, 0)


@pytest.mark.parametrize("size", [4, 64 * MIB])
@pytest.mark.parametrize("stream_kind", ["owned", "legacy", "borrowed", "per thread"])
def test_owner_is_released_without_a_further_call(
    device, stream, raw_stream, kernel, seven, wait_until, stream_kind, size
):
    owner = Owner()
    reference = weakref.ref(owner)
    stream = {
        "owned": stream,
        "legacy": device.default_stream,
        "borrowed": Stream.from_handle(raw_stream),
        "per thread": PER_THREAD_DEFAULT_STREAM,
    }[stream_kind]
    launch(stream, ONE, kernel, Buffer.from_handle(seven.handle, size, owner=owner), seven)
    del owner
    assert wait_until(lambda: reference() is None)


@pytest.mark.parametrize("holder", ["buffer", "array", "host function"])
def test_owner_is_finalized_with_a_current_context(device, stream, kernel, seven, block_stream, wait_until, holder):
    owner, contexts, blocker = Owner(), [], block_stream(stream)
    owner.__cuda_array_interface__ = {"shape": (1,), "typestr": "<i4", "data": (seven.handle, False), "version": 3}
    weakref.finalize(owner, lambda: contexts.append(int(handle_return(driver.cuCtxGetCurrent()))))
    if holder == "host function":
        host_launch(stream, owner.__hash__)
    else:
        launch(
            stream, ONE, kernel, owner if holder == "array" else Buffer.from_handle(seven.handle, 4, owner=owner), seven
        )
    del owner
    blocker.set()
    assert wait_until(lambda: contexts)
    assert contexts == [int(device.context.handle)]


@pytest.mark.parametrize("synchronize", ["event", "stream", "device"])
def test_owner_is_released_when_a_synchronization_returns(device, stream, kernel, seven, synchronize):
    for _ in range(50):
        owner = Owner()
        reference = weakref.ref(owner)
        launch(stream, ONE, kernel, Buffer.from_handle(seven.handle, 4, owner=owner), seven)
        del owner
        {"event": lambda: stream.record().sync(), "stream": stream.sync, "device": device.sync}[synchronize]()
        assert reference() is None


@pytest.mark.parametrize("cycle_member", ["owner", "holder"])
def test_garbage_collector_finalizes_no_owner_in_use(
    stream, kernel, seven, allocate_pinned, block_stream, cycle_member
):
    (result, values), values_at_release = allocate_pinned("i4"), []
    owner, holder = Owner(), Owner()
    weakref.finalize(owner, lambda: values_at_release.append(values[0]))
    holder.buffer = Buffer.from_handle(seven.handle, 4, owner=owner)
    {"owner": owner, "holder": holder}[cycle_member].cycle = holder
    blocker = block_stream(stream)
    launch(stream, ONE, kernel, holder.buffer, result)
    del owner, holder
    gc.collect()
    blocker.set()
    stream.sync()
    gc.collect()
    assert values_at_release == [7]


@pytest.mark.parametrize("launcher", ["host_launch", "graph node", "ctypes function", "driver"])
@pytest.mark.parametrize("in_cycle", [False, True])
def test_objects_dropped_in_a_host_function_are_released(
    device, stream, pool, count_pending, wait_until, launcher, in_cycle
):
    other = device.create_stream()
    objects = [pool.allocate(MIB, stream=other), other.record(), other, GraphDefinition().empty().graph.instantiate()]
    objects += [LegacyPinnedMemoryResource().allocate(64), device.create_graph_builder().begin_building()]
    if in_cycle:
        objects.append(objects)
    holder, is_done = [objects], threading.Event()
    del objects, other

    def drop_objects(_user_data=None):
        holder.clear()
        gc.collect()
        is_done.set()

    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(drop_objects)
    if launcher == "graph node":
        GraphDefinition().callback(drop_objects).graph.instantiate().launch(stream)
    elif launcher == "driver":
        handle_return(driver.cuLaunchHostFunc(stream.handle, ctypes.cast(function, ctypes.c_void_p).value, 0))
    else:
        host_launch(stream, drop_objects if launcher == "host_launch" else function)
    assert is_done.wait(20)
    assert wait_until(lambda: (pool.attributes.used_mem_current, count_pending()) == (0, (0, 0)))
    stream.sync()


@pytest.mark.parametrize("use", ["launch", "allocation"])
def test_per_thread_stream_of_another_thread_delays_the_free(
    device, pool, kernel, allocate_pinned, block_stream, count_pending, use
):
    (result, values), shared = allocate_pinned("i4"), []

    def submit_work():
        device.set_current()
        stream = PER_THREAD_DEFAULT_STREAM
        if use == "allocation":
            shared.append(block_stream(stream))
        shared.append(pool.allocate(4, stream=stream))
        if use == "launch":
            shared[0].fill(np.int32(7), stream=stream)
            shared.insert(0, block_stream(stream))
            launch(stream, ONE, kernel, shared[1], result)
        has_submitted.set()
        is_dropped.wait(20)

    has_submitted, is_dropped = threading.Event(), threading.Event()
    thread = threading.Thread(target=submit_work)
    thread.start()
    has_submitted.wait(20)
    shared.pop()
    gc.collect()  # Free-threaded Python would otherwise leave the deallocation to the creating thread.
    pending = count_pending()
    shared[0].set()
    is_dropped.set()
    thread.join()
    device.sync()
    assert (pending, count_pending(), values[0]) == ((1, 4), (0, 0), 7 * (use == "launch"))


@pytest.mark.parametrize("source", ["definition", "capture", "node update"])
def test_memory_is_free_when_its_graph_is_closed_and_synchronized(device, stream, pool, kernel, source):
    for _ in range(20):
        buffer = pool.allocate(MIB, stream=stream)
        if source == "capture":
            builder = device.create_graph_builder().begin_building()
            launch(builder, ONE, kernel, buffer, buffer)
            graph = builder.end_building().complete()
            builder.close()
        else:
            node = GraphDefinition().launch(ONE, kernel, *[buffer if source == "definition" else None] * 2)
            graph = node.graph.instantiate()
            if source == "node update":
                graph[node].update(config=ONE, kernel=kernel, args=(buffer, buffer))
            del node
        graph.launch(stream)
        graph.close()
        buffer.close()
        stream.sync()
        assert pool.attributes.used_mem_current == 0


def test_failed_allocation_waits_for_pending_frees_and_retries(device, stream, delay_stream):
    pool, other = DeviceMemoryResource(device, {"max_size": 64 * MIB}), device.create_stream()
    for _ in range(4):
        buffer = pool.allocate(40 * MIB, stream=stream)
        other.wait(stream)
        delay_stream(other)
        buffer.fill(0, stream=other)
        del buffer
    _buffer = pool.allocate(40 * MIB, stream=stream)
    with pytest.raises(CUDAOutOfMemoryError):
        pool.allocate(40 * MIB, stream=stream)


@pytest.mark.parametrize("kind", ["owner", "array"])
def test_unsynchronized_loop_retains_bounded_memory(compile_kernel, device, stream, delay_stream, kind):
    live_owners, peak_count = weakref.WeakSet(), 0
    kernel, memory = compile_kernel('extern "C" __global__ void k(int*) {}'), device.allocate(1024, stream=stream)
    for index in range(48):
        # The kernel reads nothing, so only the stated size matters.
        owner, address = Owner(), memory.handle + 16 * index
        live_owners.add(owner)
        owner.__cuda_array_interface__ = {
            "shape": (32 * MIB,),
            "typestr": "<i4",
            "data": (address, False),
            "version": 3,
        }
        delay_stream(stream, 0.01)
        argument = owner if kind == "array" else Buffer.from_handle(address, 128 * MIB, owner=owner)
        launch(stream, ONE, kernel, argument)
        del owner, argument
        peak_count = max(peak_count, len(live_owners))
    assert peak_count <= 8


def test_memory_that_the_program_still_references_causes_no_wait(stream, kernel, seven, block_stream, count_pending):
    owners, blocker = [Owner() for _ in range(100)], block_stream(stream)
    for owner in owners:
        launch(stream, ONE, kernel, Buffer.from_handle(seven.handle, 1024 * MIB, owner=owner), seven)
    assert count_pending()[1] == 100 * 1024 * MIB
    blocker.set()
    stream.sync()
    assert count_pending() == (0, 0)


@pytest.mark.parametrize("mode", [0, 1, 2], ids=["global", "thread local", "relaxed"])
def test_memory_dropped_in_a_capture_is_freed_after_it(device, stream, pool, count_pending, wait_until, mode):
    buffers = [pool.allocate(256, stream=stream) for _ in range(100)]
    handle_return(driver.cuStreamBeginCapture(stream.handle, mode))
    del buffers
    pending = count_pending()
    graph = handle_return(driver.cuStreamEndCapture(stream.handle))
    assert (pending, handle_return(driver.cuGraphGetNodes(graph))[1]) == ((100, 25600), 0)
    assert wait_until(lambda: count_pending() == (0, 0))
    assert pool.attributes.used_mem_current == 0
    handle_return(driver.cuGraphDestroy(graph))


def test_threads_share_streams_buffers_and_the_queue(compile_kernel, device, stream, pool, read_buffer, count_pending):
    kernel = compile_kernel('extern "C" __global__ void k(int* total, const int* term) { atomicAdd(total, *term); }')
    total, streams = device.allocate(4, stream=stream), [device.create_stream() for _ in range(24)]
    total.fill(0, stream=stream)
    stream.sync()

    def add_terms(seed):
        generator = random.Random(seed)
        for _ in range(40):
            producer, consumer = generator.choices(streams, k=2)
            term = pool.allocate(4, stream=producer)
            term.fill(np.int32(1), stream=producer)
            consumer.wait(producer)
            launch(consumer, ONE, kernel, total, Buffer.from_handle(term.handle, 4, owner=[term]))
            launch(consumer, ONE, kernel, total, term)
            if generator.random() < 0.2:
                consumer.record().sync()

    with ThreadPoolExecutor(8) as executor:
        list(executor.map(add_terms, range(8)))
    device.sync()
    assert (count_pending(), pool.attributes.used_mem_current) == ((0, 0), 0)
    assert read_buffer(total, "i4", stream) == [8 * 40 * 2]


def test_synchronizing_frees_are_bounded_in_a_busy_loop(stream, kernel, count_pending):
    peak_count = 0
    for _ in range(200):
        memory = LegacyPinnedMemoryResource().allocate(4)
        launch(stream, ONE, kernel, memory, memory)
        stream.sync()
        peak_count = max(peak_count, count_pending()[0])
    assert peak_count <= 70


def test_unloads_are_bounded_without_a_device_sync(device, count_pending):
    code = Program(COPY, "c++").compile("cubin")
    for _ in range(150):
        type(code).from_cubin(code.code).get_kernel("k")
    assert 0 < count_pending()[0] <= 64
    device.sync()
    assert count_pending() == (0, 0)


@pytest.mark.parametrize("holder", ["dlpack consumer", "view", "graph"])
def test_close_calls_a_users_resource_before_it_returns(stream, kernel, seven, holder):
    resource = RecordingResource(seven)
    buffer = resource.allocate(4, stream=stream)
    holders = {
        "dlpack consumer": lambda: buffer.__dlpack__(stream=int(stream.handle)),
        "view": lambda: StridedMemoryView.from_buffer(buffer, (1,), dtype="i4"),
        "graph": lambda: GraphDefinition().launch(ONE, kernel, buffer, seven),
    }
    holders = [holders[holder]()]
    buffer.close()
    assert resource.calls == [4]
    holders.clear()
    stream.sync()
    assert resource.calls == [4]


def test_views_of_a_closed_users_buffer_raise(stream, kernel, seven):
    buffer = RecordingResource(seven).allocate(4, stream=stream)
    view, target = (StridedMemoryView.from_buffer(each, (1,), dtype="i4") for each in (buffer, seven))
    buffer.close()
    for use_view in (
        lambda: view.ptr,
        lambda: view.__dlpack__(stream=-1),
        lambda: view.copy_to(target, stream),
        lambda: launch(stream, ONE, kernel, view, seven),
    ):
        with pytest.raises(RuntimeError, match="Buffer has been closed"):
            use_view()


@pytest.mark.parametrize("user", ["launch", "graph", "dlpack consumer"])
def test_users_resource_gets_a_stream_that_is_ordered_after_every_use(
    device, stream, kernel, seven, allocate_pinned, block_stream, user
):
    resource, other, (result, values) = RecordingResource(seven), device.create_stream(), allocate_pinned("i4")
    buffer = resource.allocate(4, stream=stream)
    graph = GraphDefinition().launch(ONE, kernel, buffer, result).graph.instantiate()
    graph.upload(other)
    _capsule = user == "dlpack consumer" and buffer.__dlpack__(stream=int(other.handle))
    blocker = block_stream(other)
    if user == "graph":
        graph.launch(other)
    else:
        launch(other, ONE, kernel, buffer if user == "launch" else buffer.handle, result)
    buffer.close()
    assert resource.calls == [4]
    blocker.set()
    stream.sync()
    assert values[0] == 7

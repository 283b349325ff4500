# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Pools, peers, managed and virtual memory, and copies with options."""

import gc
import pickle

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import (
    Buffer,
    Device,
    DeviceMemoryResource,
    Host,
    LaunchConfig,
    ManagedBuffer,
    ManagedMemoryResource,
    VirtualMemoryResource,
    launch,
)
from cuda.core.utils import CopyOptions, copy_batch, discard_batch, discard_prefetch_batch, prefetch_batch

gpu, differs_from_nvidia = pytest.mark.gpu, pytest.mark.differs_from_nvidia
cuda_13 = pytest.mark.skipif(driver.CUDA_VERSION < 13000, reason="needs CUDA 13")


def assert_success(result):
    """Assert that a driver call succeeded, and return its last output."""
    assert result[0] == 0
    return result[-1]


def test_host_is_singleton_per_location():
    hosts = [Host(), Host(0), Host(numa_id=1), Host.numa_current()]
    assert [(host.numa_id, host.is_numa_current) for host in hosts] == [(None, 0), (0, 0), (1, 0), (None, 1)]
    assert all(pickle.loads(pickle.dumps(host)) is host for host in hosts)
    for arguments in ({"numa_id": -1}, {"numa_id": True}, {"numa_id": 1, "is_numa_current": True}):
        with pytest.raises(ValueError, match="numa_id"):
            Host(**arguments)


@gpu
def test_pool_attributes_track_usage_and_outlive_resource(device, stream):
    resource = DeviceMemoryResource(device, {})
    attributes, buffer = resource.attributes, resource.allocate(4096, stream=stream)
    assert (attributes.used_mem_current, attributes.reuse_allow_opportunistic) == (4096, True)
    assert attributes.reserved_mem_current >= 4096
    buffer.close()
    stream.sync()
    resource.close()
    assert (attributes.used_mem_current, attributes.used_mem_high) == (0, 4096)


@gpu
@differs_from_nvidia
@pytest.mark.parametrize("in_cycle", [False, True])
def test_pool_is_destroyed_once_pending_frees_complete(device, stream, block_stream, count_pending, in_cycle):
    resource = DeviceMemoryResource(device, {})
    buffers = [resource.allocate(8, stream=stream)]
    if in_cycle:
        buffers.append(buffers)
    blocker = block_stream(stream)
    del resource, buffers
    gc.collect()
    assert count_pending() == (1, 0)
    blocker.set()
    stream.sync()
    assert count_pending() == (0, 0)


@gpu
def test_pool_peer_access_is_granted_and_revoked(run_python):
    pytest.importorskip("lark", reason="needs cuda-bindings[simulator]")
    code = """
    import numpy as np, pytest
    from cuda.core import *
    first, second = Device(0), Device(1)
    second.set_current()
    resource, stream = DeviceMemoryResource(first, {}), second.create_stream()
    buffer, host = resource.allocate(1, stream=stream), LegacyPinnedMemoryResource().allocate(1)
    kernel = Program('extern "C" __global__ void k(char* x) { *x = 5; }', "c++").compile("cubin").get_kernel("k")
    peers = resource.peer_accessible_by
    resource.peer_accessible_by = [0, 1]
    assert (peers, 1 in peers, "1" in peers) == ({second}, True, False)
    launch(stream, LaunchConfig(grid=1, block=1), kernel, buffer)
    buffer.copy_to(host, stream=stream)
    stream.sync()
    peers -= {second}
    with pytest.raises(ValueError, match="device_id"):
        peers.update([1, 2])
    print(np.from_dlpack(host)[0], len(peers))
    """
    assert run_python(code, CUDA_PYTHON_SIMULATE="1", CUDA_PYTHON_SIMULATE_DEVICES="2") == "5 0"


@gpu
@cuda_13
@pytest.mark.parametrize(
    ("options", "preferred", "device_id"),
    [
        (None, None, -1),
        ({"preferred_location": 0}, ("device", 0), 0),
        ({"preferred_location": -1}, ("host", None), -1),
    ],
)
def test_managed_memory_is_accessible_from_host_and_device(compile_kernel, stream, options, preferred, device_id):
    resource = ManagedMemoryResource(options)
    buffer = resource.allocate(4, stream=stream)
    assert (resource.preferred_location, resource.device_id, type(buffer)) == (preferred, device_id, ManagedBuffer)
    stream.sync()
    values = np.from_dlpack(buffer)
    values[0] = 3
    launch(
        stream,
        LaunchConfig(grid=1, block=1),
        compile_kernel('extern "C" __global__ void k(char* x) { *x *= 2; }'),
        buffer,
    )
    stream.sync()
    assert (values[0], buffer.is_managed, buffer.__dlpack_device__()) == (6, True, (13, 0))


@pytest.fixture
def managed_buffers(device):
    addresses = [assert_success(driver.cuMemAllocManaged(4096, 1)) for _ in range(2)]
    yield [ManagedBuffer.from_handle(int(address), 4096) for address in addresses]
    device.sync()
    for address in addresses:
        assert_success(driver.cuMemFree(address))


@gpu
def test_advice_is_read_back_from_the_driver(device, managed_buffers):
    buffer = managed_buffers[0]
    assert (buffer.read_mostly, buffer.preferred_location, set(buffer.accessed_by)) == (False, None, set())
    for buffer.preferred_location in (None, Host(), device):
        buffer.read_mostly = True
    buffer.accessed_by = [device, Host()]
    buffer.accessed_by.discard(Host())
    alias = ManagedBuffer.from_handle(buffer.handle, buffer.size)
    assert (alias.read_mostly, alias.preferred_location, set(alias.accessed_by)) == (True, device, {device})
    buffer.preferred_location = Host()
    assert alias.preferred_location is Host()


@gpu
def test_prefetch_updates_last_prefetch_location(device, stream, managed_buffers):
    assert managed_buffers[0].last_prefetch_location is None
    managed_buffers[0].prefetch(device, stream=stream)
    stream.sync()
    assert managed_buffers[0].last_prefetch_location == device
    prefetch_batch(stream, managed_buffers, [Host(), device])
    stream.sync()
    assert [buffer.last_prefetch_location for buffer in managed_buffers] == [Host(), device]
    for buffers, locations, error in [
        (managed_buffers, [device], ValueError),
        (managed_buffers, 0, TypeError),
        (managed_buffers[0], device, TypeError),
        ([device.allocate(8, stream=stream)], device, ValueError),
    ]:
        with pytest.raises(error):
            prefetch_batch(stream, buffers, locations)


@gpu
@cuda_13
def test_discarded_memory_can_be_used_again(device, stream, managed_buffers, read_buffer):
    discard_batch(stream, managed_buffers)
    discard_prefetch_batch(stream, managed_buffers, device)
    managed_buffers[0].fill(3, stream=stream)
    assert (set(read_buffer(managed_buffers[0], "u1", stream)), managed_buffers[1].last_prefetch_location) == (
        {3},
        device,
    )


@gpu
@pytest.mark.parametrize("config", [None, {"self_access": "r"}, {"addr_align": 2**30}])
def test_virtual_memory_grows_and_either_alias_outlives_the_other(device, stream, read_buffer, config):
    resource = VirtualMemoryResource(device)
    small = resource.allocate(1)
    page_size = small.size
    large = resource.modify_allocation(small, page_size + 1)
    assert (page_size % 4096, large.size, large.device_id, large.is_mapped) == (0, 2 * page_size, 0, False)
    large.fill(1, stream=stream)
    small.fill(2, stream=stream)
    stream.sync()
    alias = resource.modify_allocation(large, 2 * page_size, config)
    small.close()
    large.close()
    assert read_buffer(alias, "u8", stream) == [0x0202020202020202] * (page_size // 8) + [0x0101010101010101] * (
        page_size // 8
    )


@gpu
def test_virtual_memory_is_unmapped_with_its_last_buffer(device):
    resource = VirtualMemoryResource(device, {"handle_type": None})
    first = resource.allocate(1)
    second, address = resource.modify_allocation(first, 1), first.handle
    first.close()
    assert_success(driver.cuMemRelease(assert_success(driver.cuMemRetainAllocationHandle(second.handle))))
    second.close()
    assert driver.cuMemRetainAllocationHandle(address)[0] != 0
    assert resource.allocate(0).size == 0


@gpu
@differs_from_nvidia
def test_invalid_virtual_memory_argument_is_named_in_error(device, stream):
    for config in ({"handle_type": "x"}, {"numa_id": 0}, {"addr_align": 3}, {"allocation_type": "managed"}):
        with pytest.raises(ValueError, match=next(iter(config))):
            VirtualMemoryResource(device, config)
    resource = VirtualMemoryResource(device)
    with pytest.raises(TypeError, match="not allocated by"):
        resource.modify_allocation(device.allocate(1, stream=stream), 2)
    with pytest.raises(TypeError, match="stream"):
        resource.allocate(1, stream=1)


@gpu
@pytest.mark.parametrize("stream_kind", ["created", pytest.param("legacy", marks=differs_from_nvidia)])
@pytest.mark.parametrize(
    "options",
    [
        None,
        CopyOptions("any", Host(), overlap_mode="prefer_overlap_with_compute"),
        [CopyOptions(), CopyOptions("during_api_call"), CopyOptions()],
    ],
)
def test_copy_batch_copies_each_pair(device, stream, allocate_pinned, read_buffer, stream_kind, options):
    stream = stream if stream_kind == "created" else device.default_stream
    sources = [allocate_pinned("u1", size) for size in (1, 5, 3)]
    for _, values in sources:
        values[:] = len(values)
    targets = [device.allocate(source.size, stream=stream) for source, _ in sources]
    stream.sync()
    copy_batch(stream, [source for source, _ in sources], targets, options=options)
    assert [read_buffer(target, "u1", stream) for target in targets] == [[1], [5] * 5, [3] * 3]


@gpu
@differs_from_nvidia
def test_copy_batch_runs_dependent_copies_in_order(device, stream, read_buffer):
    buffers = [device.allocate(2**16, stream=stream) for _ in range(12)]
    for index, buffer in enumerate(buffers):
        buffer.fill(index, stream=stream)
    aliases = [Buffer.from_handle(buffer.handle, buffer.size) for buffer in buffers]
    copy_batch(stream, aliases[:0:-1], buffers[-2::-1])
    assert set(read_buffer(buffers[0], "u1", stream)) == {11}


@gpu
@differs_from_nvidia
def test_copy_batch_reads_host_memory_after_preceding_fill(device, stream, allocate_pinned, read_buffer):
    (source, _), target = allocate_pinned("u1", 64), device.allocate(64, stream=stream)
    for value in range(1, 100):
        source.fill(value, stream=stream)
        copy_batch(stream, [source], [target])
        assert read_buffer(target, "u1", stream) == [value] * 64


@gpu
def test_invalid_copy_batch_copies_nothing(device, stream, allocate_pinned):
    (source, values), (target, target_values), (larger_target, _) = (
        allocate_pinned("u1"),
        allocate_pinned("u1"),
        allocate_pinned("u1", 2),
    )
    values[0] = 1
    for sources, targets, options, error in [
        ([source, source], [target, larger_target], None, ValueError),
        ([source, source], [target], None, ValueError),
        ([], [], None, ValueError),
        ([source, 1], [target, target], None, TypeError),
        ([source], [target], [CopyOptions()] * 2, ValueError),
        ([source], [target], {}, TypeError),
    ]:
        with pytest.raises(error):
            copy_batch(stream, sources, targets, options=options)
    stream.sync()
    assert target_values[0] == 0


@gpu
@differs_from_nvidia
@pytest.mark.parametrize("stream_kind", ["created", "legacy"])
def test_during_api_call_source_can_be_overwritten_after_return(device, stream, delay_stream, read_buffer, stream_kind):
    stream = stream if stream_kind == "created" else device.default_stream
    values, target = np.full(8, 7, "u1"), device.allocate(8, stream=stream)
    delay_stream(stream)
    source = Buffer.from_handle(values.ctypes.data, 8, owner=values)
    target.copy_from(source, stream=stream, options=CopyOptions("during_api_call"))
    values[:] = 0
    assert read_buffer(target, "u1", stream) == [7] * 8


@gpu
@differs_from_nvidia
def test_captured_copy_batch_retains_buffers_and_deferred_frees_do_not_invalidate_capture(
    device, stream, allocate_pinned, read_buffer
):
    (source, values), target = allocate_pinned("u1"), device.allocate(1, stream=stream)
    virtual = VirtualMemoryResource(Device(0)).allocate(1, stream=stream)
    values[0] = 9
    assert_success(driver.cuStreamBeginCapture(int(stream.handle), 0))
    copy_batch(stream, [source], [target])
    del source, values, virtual
    graph = assert_success(driver.cuStreamEndCapture(int(stream.handle)))
    executable = assert_success(driver.cuGraphInstantiate(graph, 0))
    stream.sync()
    assert_success(driver.cuGraphLaunch(executable, int(stream.handle)))
    assert read_buffer(target, "u1", stream) == [9]
    assert_success(driver.cuGraphExecDestroy(executable))
    assert_success(driver.cuGraphDestroy(graph))


@gpu
@differs_from_nvidia
@pytest.mark.parametrize("stream_kind", ["created", "legacy"])
def test_free_waits_for_dlpack_consumer_stream(
    compile_kernel, device, stream, allocate_pinned, delay_stream, stream_kind
):
    kernel = compile_kernel('extern "C" __global__ void k(const int* from, int* to) { *to = *from; }')
    resource, (out, values), config = (
        DeviceMemoryResource(device, {}),
        allocate_pinned("i4"),
        LaunchConfig(grid=1, block=1),
    )
    other_stream = device.create_stream() if stream_kind == "created" else device.default_stream
    buffer = resource.allocate(4, stream=stream)
    buffer.fill(np.int32(1), stream=stream)
    launch(stream, config, kernel, out, out)
    capsule = buffer.__dlpack__(stream=int(other_stream.handle))
    delay_stream(other_stream)
    launch(other_stream, config, kernel, buffer.handle, out)
    del buffer, capsule
    resource.allocate(4, stream=stream).fill(np.int32(2), stream=stream)
    device.sync()
    assert values[0] == 1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Device resources and green contexts."""

import gc

import pytest
from cuda.bindings import driver
from cuda.core import (
    ContextOptions,
    CUDAError,
    LaunchConfig,
    SMResourceOptions,
    Stream,
    WorkqueueResourceOptions,
    launch,
)

pytestmark = pytest.mark.gpu

RECORD_SM_IDS = """extern "C" __global__ void k(int* used) {
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    used[id] = 1;
}"""


@pytest.fixture
def sm(device):
    return device.resources.sm


@pytest.fixture
def green(device, sm):
    groups, _ = sm.split(SMResourceOptions(count=sm.min_partition_size))
    yield device.create_context(ContextOptions(resources=groups))
    device.set_current()


@pytest.fixture
def require_cuda_13_1(device):
    if min(driver.CUDA_VERSION, driver.cuDriverGetVersion()[1]) < 13010:
        pytest.skip("needs CUDA 13.1")


@pytest.mark.usefixtures("_true_partition_size")
def test_split_accounts_for_every_multiprocessor(device, sm):
    size = sm.min_partition_size
    groups, remainder = sm.split(SMResourceOptions(count=(size, size)))
    assert sm.sm_count == device.properties.multiprocessor_count == device.context.resources.sm.sm_count
    assert [item.sm_count for item in (*groups, remainder)] == [size, size, sm.sm_count - 2 * size]
    assert driver.CUdevResource(_ptr=groups[0].handle).sm.smCount == size


@pytest.mark.usefixtures("_true_partition_size")
def test_split_without_count_creates_the_largest_group(sm):
    (group,), remainder = sm.split(SMResourceOptions())
    assert (group.sm_count + remainder.sm_count, group.sm_count >= sm.min_partition_size) == (sm.sm_count, True)


@pytest.mark.parametrize(
    "fields", [{"count": -1}, {"count": 8, "coscheduled_sm_count": (2, 2)}, {"count": (8, 8), "backfill": (True,)}]
)
def test_inconsistent_split_options_raise(sm, fields):
    with pytest.raises(ValueError, match=r"count|length"):
        sm.split(SMResourceOptions(**fields))


@pytest.mark.differs_from_nvidia
def test_too_many_groups_raise_with_their_sizes(sm):
    with pytest.raises(CUDAError, match=f"splitting {sm.sm_count} multiprocessors into groups of"):
        sm.split(SMResourceOptions(count=[sm.min_partition_size] * sm.sm_count))


def test_unequal_groups(sm, require_cuda_13_1):
    size = sm.min_partition_size
    groups, _ = sm.split(SMResourceOptions(count=(size, 2 * size), backfill=(False, True)))
    assert [(group.sm_count, group.flags) for group in groups] == [(size, 0), (2 * size, 1)]


def test_feature_of_a_newer_driver_raises_with_the_required_version(device, sm):
    if min(driver.CUDA_VERSION, driver.cuDriverGetVersion()[1]) >= 13010:
        pytest.skip("needs a CUDA before 13.1")
    for call in (lambda: device.resources.workqueue, lambda: sm.split(SMResourceOptions(count=(8, 16)))):
        with pytest.raises(RuntimeError, match=r"13\.1"):
            call()


def test_context_uses_its_workqueue_settings(device, sm, require_cuda_13_1):
    queues = device.resources.workqueue
    queues.configure(WorkqueueResourceOptions(sharing_scope="green_ctx_balanced", concurrency_limit=3))
    groups, _ = sm.split(SMResourceOptions(count=sm.min_partition_size))
    actual = device.create_context(ContextOptions([*groups, queues])).resources.workqueue
    assert (actual.sharing_scope, actual.concurrency_limit, actual.device) == ("green_ctx_balanced", 3, device)
    assert device.resources.workqueue.sharing_scope == "device_ctx"


def test_context_requires_usable_resources(device, sm):
    dry_run_groups, _ = sm.split(SMResourceOptions(count=sm.min_partition_size), dry_run=True)
    for options in (None, ContextOptions([]), ContextOptions(dry_run_groups)):
        with pytest.raises(ValueError, match=r"resources|dry"):
            device.create_context(options)


def test_green_context_becomes_current_only_through_set_current(device, green):
    primary = device.context
    assert (green.is_green, primary.is_green, driver.cuCtxGetCurrent()[1]) == (True, False, primary.handle)
    assert device.set_current(green) == primary
    assert (device.context, device.create_stream().context, device.create_event().context) == (green,) * 3
    with pytest.raises(RuntimeError, match="current"):
        green.close()
    assert device.set_current(primary) is green
    green.close()
    assert green.is_closed


def test_green_context_streams_report_their_partition(device, sm, green):
    stream = green.create_stream()
    assert (stream.context, Stream.from_handle(int(stream.handle)).context) == (green, green)
    assert stream.resources.sm.sm_count == green.resources.sm.sm_count == sm.min_partition_size
    with pytest.raises(ValueError, match="non-blocking"):
        green.create_stream({"nonblocking": False})
    with pytest.raises(RuntimeError, match="green"):
        device.context.create_stream()


def test_stream_is_usable_after_its_context_is_closed(device, stream, green, compile_kernel, read_buffer):
    green_stream, buffer = green.create_stream(), device.allocate(4, stream=stream)
    green.close()
    gc.collect()
    green_stream.wait(stream)
    launch(
        green_stream,
        LaunchConfig(grid=1, block=1),
        compile_kernel('extern "C" __global__ void k(int* x) { *x = 6; }'),
        buffer,
    )
    assert read_buffer(buffer, "i4", green_stream) == [6]


@pytest.mark.cuda_hardware("the simulator does not assign blocks to multiprocessors")
def test_kernels_run_only_on_their_partition(device, sm, compile_kernel, allocate_pinned):
    sm_ids = []
    for group in sm.split(SMResourceOptions(count=(16, 16)))[0]:
        stream, (buffer, view) = (
            device.create_context(ContextOptions([group])).create_stream(),
            allocate_pinned("i4", 1024),
        )
        launch(stream, LaunchConfig(grid=4096, block=256), compile_kernel(RECORD_SM_IDS), buffer)
        stream.sync()
        sm_ids.append(set(view.nonzero()[0]))
    assert ([len(item) for item in sm_ids], sm_ids[0] & sm_ids[1]) == ([16, 16], set())


@pytest.mark.differs_from_nvidia
def test_external_green_context_is_recognized(device, sm):
    groups, _ = sm.split(SMResourceOptions(count=sm.min_partition_size))
    group = driver.CUdevResource(_ptr=groups[0].handle)
    _, foreign = driver.cuGreenCtxCreate(driver.cuDevResourceGenerateDesc([group], 1)[1], 0, 1)
    _, raw = driver.cuGreenCtxStreamCreate(foreign, 1, 0)
    context = Stream.from_handle(raw).context
    assert (context.is_green, context.resources.sm.sm_count) == (True, groups[0].sm_count)
    assert (driver.cuStreamDestroy(raw), driver.cuGreenCtxDestroy(foreign)) == ((0,), (0,))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory outlives its pending uses, a forked child frees nothing, and interpreter exit prints nothing."""

import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import (
    PER_THREAD_DEFAULT_STREAM,
    Buffer,
    DeviceMemoryResource,
    LaunchConfig,
    Program,
    Stream,
    launch,
)
from cuda.core._utils.cuda_utils import handle_return

pytestmark = pytest.mark.gpu

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
COPY_SOURCE = 'extern "C" __global__ void k(const int* from, int* to) { *to = *from; }'


class Owner:
    def __init__(self, buffer):
        self.buffer = buffer


def create_owned_alias(buffer):
    """Return an alias of `buffer` with a new owner, and a weak reference to that owner."""
    owner = Owner(buffer)
    return Buffer.from_handle(buffer.handle, buffer.size, owner=owner), weakref.ref(owner)


@pytest.mark.parametrize("kind", ["owned", "borrowed", "per thread", "closed"])
@pytest.mark.differs_from_nvidia
def test_free_waits_for_kernel_in_another_stream(compile_kernel, device, stream, allocate_pinned, delay_stream, kind):
    resource, kernel, (out, view) = DeviceMemoryResource(device, {}), compile_kernel(COPY_SOURCE), allocate_pinned("i4")
    buffer = resource.allocate(4, stream=stream)
    buffer.fill(np.int32(1), stream=stream)
    launch(stream, SINGLE_THREAD, kernel, buffer, out)
    stream.sync()
    raw_stream = handle_return(driver.cuStreamCreate(1))
    other_stream = {"borrowed": Stream.from_handle(raw_stream), "per thread": PER_THREAD_DEFAULT_STREAM}.get(
        kind
    ) or device.create_stream()
    delay_stream(other_stream)
    launch(other_stream, SINGLE_THREAD, kernel, buffer, out)
    handle_return(driver.cuStreamDestroy(raw_stream))
    if kind == "closed":
        other_stream.close()
    buffer.close()
    reused = resource.allocate(4, stream=stream)
    reused.fill(np.int32(2), stream=stream)
    device.sync()
    assert view[0] == 1


@pytest.mark.differs_from_nvidia
def test_free_waits_for_every_stream_that_used_the_memory(
    compile_kernel, device, stream, allocate_pinned, delay_stream
):
    kernel, (out, view) = compile_kernel(COPY_SOURCE), allocate_pinned("i4", 200)
    buffer = device.allocate(4, stream=stream)
    buffer.fill(np.int32(1), stream=stream)
    stream.sync()
    for index in range(200):
        other_stream = device.create_stream()
        if index == 0:
            delay_stream(other_stream, 0.1)
        launch(other_stream, SINGLE_THREAD, kernel, buffer, out.handle + 4 * index)
    buffer.close()
    device.allocate(4, stream=stream).fill(np.int32(2), stream=stream)
    device.sync()
    assert view.tolist() == [1] * 200


@pytest.mark.differs_from_nvidia
def test_copy_source_is_retained_until_copy_completes(device, stream, allocate_pinned, delay_stream, read_buffer):
    host, view = allocate_pinned("i4")
    view[0] = 7
    source, owner_ref = create_owned_alias(host)
    target = device.allocate(4, stream=stream)
    delay_stream(stream)
    target.copy_from(source, stream=stream)
    source.close()
    assert owner_ref() is not None
    assert read_buffer(target, "i4", stream) == [7]
    assert owner_ref() is None


def test_kernel_completes_after_its_code_is_deleted(device, stream, allocate_pinned, delay_stream):
    out, view = allocate_pinned("i4", 2)
    view[0] = 5
    kernel = Program(COPY_SOURCE, "c++").compile("cubin").get_kernel("k")
    launch(stream, SINGLE_THREAD, kernel, out, out)
    delay_stream(stream)
    launch(stream, SINGLE_THREAD, kernel, out, out.handle + 4)
    del kernel
    gc.collect()
    Program(COPY_SOURCE.replace("*from", "9"), "c++").compile("cubin").get_kernel("k").num_arguments  # noqa: B018
    stream.sync()
    assert view[1] == 5


@pytest.mark.differs_from_nvidia
def test_captured_graph_retains_kernel_and_memory_until_destroyed(device, stream, allocate_pinned):
    (out, view), (host, values) = allocate_pinned("i4"), allocate_pinned("i4")
    source, owner_ref = create_owned_alias(host)
    kernel = Program(COPY_SOURCE, "c++").compile("cubin").get_kernel("k")
    handle_return(driver.cuStreamBeginCapture(stream.handle, 0))
    launch(stream, SINGLE_THREAD, kernel, source, out)
    del kernel, source
    graph = handle_return(driver.cuStreamEndCapture(stream.handle))
    executable = handle_return(driver.cuGraphInstantiate(graph, 0))
    handle_return(driver.cuGraphDestroy(graph))
    for values[0] in (3, 4):
        handle_return(driver.cuGraphLaunch(executable, stream.handle))
        stream.sync()
        assert (view[0], owner_ref() is None) == (values[0], False)
    handle_return(driver.cuGraphExecDestroy(executable))
    # The driver releases the graph's user objects on an internal thread.
    deadline = time.monotonic() + 20
    while owner_ref() is not None and time.monotonic() < deadline:
        stream.sync()
    assert owner_ref() is None


@pytest.mark.differs_from_nvidia
def test_deleting_buffers_does_not_invalidate_capture(compile_kernel, device, stream, allocate_pinned):
    other_stream = device.create_stream()
    resource = DeviceMemoryResource(device, {})
    buffers = [resource.allocate(4, stream=stream), resource.allocate(4, stream=other_stream), allocate_pinned("i4")[0]]
    for buffer in buffers[1:]:
        buffer.fill(0, stream=stream)
    handle_return(driver.cuStreamBeginCapture(stream.handle, 0))
    with pytest.raises(RuntimeError, match="capturing"):
        device.allocate(4, stream=stream)
    del buffer, buffers
    graph = handle_return(driver.cuStreamEndCapture(stream.handle))
    assert handle_return(driver.cuGraphGetNodes(graph))[1] == 0
    stream.sync()
    device.sync()
    used_attribute = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_USED_MEM_CURRENT
    assert int(handle_return(driver.cuMemPoolGetAttribute(resource.handle, used_attribute))) == 0


def test_threads_share_kernel_and_buffer(compile_kernel, device, stream, allocate_pinned):
    kernel = compile_kernel('extern "C" __global__ void k(int* sum, int n) { atomicAdd(sum, n); }')
    total = device.allocate(4, stream=stream)
    total.fill(0, stream=stream)
    stream.sync()

    def run_worker(increment):
        thread_stream = device.create_stream()
        for _ in range(100):
            launch(thread_stream, SINGLE_THREAD, kernel, total, increment)
            device.allocate(64, stream=thread_stream).fill(1, stream=thread_stream)
        thread_stream.sync()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run_worker, range(1, 5)))
    host, view = allocate_pinned("i4")
    total.copy_to(host, stream=stream)
    stream.sync()
    assert view[0] == 1000


SETUP_CODE = """
    import os, warnings
    import numpy as np
    from cuda.core import *
    device = Device()
    device.set_current()
    stream = device.create_stream()
    buffer, event = device.allocate(4, stream=stream), stream.record()
    host = LegacyPinnedMemoryResource().allocate(4)
    view = np.from_dlpack(host)
    kernel = Program('extern "C" __global__ void k(char* x) { *x = 5; }', "c++").compile("cubin").get_kernel("k")
    launch(stream, LaunchConfig(grid=1, block=1), kernel, buffer)
"""


def test_interpreter_exit_prints_nothing(run_python):
    assert run_python(SETUP_CODE + "    launch(stream, LaunchConfig(grid=1, block=1), kernel, host)") == ""


@pytest.mark.differs_from_nvidia
def test_forked_child_frees_nothing_and_error_recommends_spawn(run_python):
    code = """
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        for call in (stream.sync, event.sync, Device, device.create_stream, lambda: device.allocate(1, stream=stream)):
            try:
                call()
            except RuntimeError as error:
                print("fork" in str(error) and "spawn" in str(error), flush=True)
        del call, buffer, stream, event, kernel, view, host
        os._exit(0)
    print(os.waitpid(child, 0)[1])
    buffer.copy_to(host, stream=stream)
    stream.sync()
    print(view[0])
    """
    assert run_python(SETUP_CODE + code).split() == ["True"] * 5 + ["0", "5"]

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Awaiting streams and events."""

import asyncio
import gc
import threading

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import LEGACY_DEFAULT_STREAM

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]


@pytest.fixture
def stream_flag(device, allocate_pinned):
    """Blocks streams on a memory word until the test calls set()."""
    buffer, view = allocate_pinned("u4")

    class StreamFlag:
        def block_stream(self, stream):
            assert driver.cuStreamWaitValue32(stream.handle, buffer.handle, 1, 0) == (0,)

        def set(self):
            view[0] = 1

    # Freeing another test's pinned memory would wait for the blocked stream.
    gc.disable()
    # The watchdog turns a call that blocks the event loop into a test failure instead of a hang.
    timed_out = threading.Event()
    watchdog = threading.Timer(30, lambda: (timed_out.set(), StreamFlag().set()))
    watchdog.start()
    yield StreamFlag()
    watchdog.cancel()
    view[0] = 1
    gc.enable()
    device.sync()
    assert not timed_out.is_set()


@pytest.mark.parametrize("kind", ["stream", "default stream", "event"])
def test_event_loop_runs_while_work_is_awaited(stream, stream_flag, allocate_pinned, kind):
    out, view = allocate_pinned("i4")
    stream = LEGACY_DEFAULT_STREAM if kind == "default stream" else stream

    async def main():
        stream_flag.block_stream(stream)
        out.fill(np.int32(9), stream=stream)
        # Only the event loop sets the flag, so an await that blocked the loop would never return.
        asyncio.get_running_loop().call_later(0.02, stream_flag.set)
        await (stream.record() if kind == "event" else stream)
        return view[0]

    assert asyncio.run(main()) == 9


def test_wait_is_not_delayed_by_a_slower_wait(device, stream, stream_flag, delay_stream):
    async def main():
        other = device.create_stream()
        delay_stream(other, 0.01)
        stream_flag.block_stream(stream)
        blocked_wait = asyncio.ensure_future(stream.record())
        await asyncio.sleep(0)
        await asyncio.wait_for(other.record(), 20)
        was_done = blocked_wait.done()
        stream_flag.set()
        await blocked_wait
        return was_done

    assert asyncio.run(main()) is False


def test_wait_can_be_cancelled_and_its_loop_closed(stream, stream_flag):
    async def wait_with_timeout():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(stream, 0.01)

    async def wait_for_all():
        asyncio.get_running_loop().call_later(0.01, stream_flag.set)
        events = [stream.record() for _ in range(100)]
        await asyncio.gather(*events)
        return all(event.is_done for event in events)

    stream_flag.block_stream(stream)
    asyncio.run(wait_with_timeout())
    assert asyncio.run(wait_for_all())


def test_event_loop_does_not_poll(stream, stream_flag):
    async def main():
        wakeups = []
        loop = asyncio.get_running_loop()
        select = loop._selector.select
        loop._selector.select = lambda timeout: wakeups.append(timeout) or select(timeout)
        stream_flag.block_stream(stream)
        loop.call_later(0.2, stream_flag.set)
        await stream
        return len(wakeups)

    assert asyncio.run(main()) <= 5


def test_awaiting_a_capturing_stream_raises_and_preserves_the_capture(stream):
    async def main():
        await stream

    driver.cuStreamBeginCapture(stream.handle, 0)
    with pytest.raises(RuntimeError, match="captured"):
        asyncio.run(main())
    status, graph = driver.cuStreamEndCapture(stream.handle)
    assert (status, driver.cuGraphDestroy(graph)) == (0, (0,))


def test_kernel_fault_is_raised_by_await(run_python):
    code = """
    import asyncio, os
    from cuda.core import *
    Device().set_current()
    stream = Device().create_stream()
    source = '''extern "C" __global__ void k(int* out) {
        long long start = clock64();
        while (clock64() - start < 200000000);
        *out = 1;
    }'''
    kernel = Program(source, "c++").compile("cubin").get_kernel("k")
    async def main():
        launch(stream, LaunchConfig(grid=1, block=1), kernel, 8)
        await stream
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    try:
        asyncio.run(main())
    except CUDAError as error:
        print(str(error).partition(":")[0])
    """
    assert run_python(code) == "CUDA_ERROR_ILLEGAL_ADDRESS"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import functools
import gc
import threading
import time

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, host_launch, launch, utils

SPIN = """
extern "C" __global__ void spin(long long nanoseconds) {
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""


def pytest_ignore_collect(collection_path, config):
    """Skip the modules that import names which NVIDIA's core lacks."""
    own = ("cubin_trailer", "compile_cache", "doctor", "minimal_compilation", "signature", "ptx_stores")
    own += ("header_mutation", "listing", "module")
    is_nvidia_core = config.getoption("--nvidia") in ("core", "both")
    return (is_nvidia_core and collection_path.stem.removeprefix("test_") in own) or None


@pytest.fixture
def device():
    device = Device(0)
    device.set_current()
    return device


@pytest.fixture
def stream(device):
    stream = device.create_stream()
    yield stream
    device.sync()


@functools.cache
def compile_source(source):
    return Program(source, "c++").compile("cubin")


@pytest.fixture
def compile_kernel(device):
    """Return a function that compiles `source` and returns its kernel `name`."""
    return lambda source, name="k": compile_source(source).get_kernel(name)


@pytest.fixture
def allocate_pinned(device):
    """Return a function that allocates a zeroed pinned Buffer and a NumPy view of it."""

    def allocate(dtype, count=1):
        buffer = LegacyPinnedMemoryResource().allocate(np.dtype(dtype).itemsize * count)
        view = np.from_dlpack(buffer).view(dtype)
        view[:] = 0
        return buffer, view

    return allocate


@pytest.fixture
def read_buffer(allocate_pinned):
    """Return a function that copies a Buffer to the host in `stream` and returns its elements."""

    def copy_to_list(buffer, dtype, stream):
        host, view = allocate_pinned(dtype, buffer.size // np.dtype(dtype).itemsize)
        buffer.copy_to(host, stream=stream)
        stream.sync()
        return view.tolist()

    return copy_to_list


@pytest.fixture
def delay_stream(compile_kernel):
    """Return a function that launches a spinning kernel, so that unordered work in other streams finishes first."""
    kernel = compile_kernel(SPIN, "spin")
    return lambda stream, seconds=0.05: launch(stream, LaunchConfig(grid=1, block=1), kernel, int(seconds * 1e9))


class ManualEvent:
    """A host function that blocks its stream until set(). The timeout turns a deadlock into a failure."""

    def __init__(self):
        self.event, self.has_timed_out = threading.Event(), False

    def __call__(self):
        self.has_timed_out = not self.event.wait(timeout=20)

    def set(self):
        self.event.set()


@pytest.fixture
def _empty_release_queue(device):
    """Finishes the releases of earlier tests, some of which wait for the whole device."""
    gc.collect()
    # The driver releases a graph's objects on a thread of its own, and a pool's destruction follows its frees.
    for _ in range(3):
        time.sleep(0.005)
        device.sync()


@pytest.fixture
def block_stream(device, _empty_release_queue):
    """Yield a function that blocks a stream and returns its ManualEvent. A timeout of the event fails the test."""
    events = []

    def enqueue_manual_event(stream):
        events.append(ManualEvent())
        host_launch(stream, events[-1])
        return events[-1]

    yield enqueue_manual_event
    for event in events:
        event.set()
    device.sync()
    assert not any(event.has_timed_out for event in events)


@pytest.fixture
def count_pending(_empty_release_queue):
    """Returns the objects and the bytes that have become pending since the test began."""
    initial = utils.get_pending_release_statistics()
    return lambda: tuple(np.subtract(utils.get_pending_release_statistics(), initial).tolist())


@pytest.fixture(scope="session")
def wait_until():
    """Polls a predicate without calling into core, and returns whether it became true."""

    def wait(predicate, timeout=20):
        deadline = time.monotonic() + timeout
        while not predicate() and time.monotonic() < deadline:
            time.sleep(0.002)
        return bool(predicate())

    return wait


@pytest.fixture
def _true_partition_size(device):
    if driver.CUDA_VERSION < 13000 and device.name.startswith("Simulated"):
        pytest.skip(
            "needs a real GPU: CUDA 12 has no field in which the simulated device could report its partition size"
        )

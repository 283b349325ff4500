# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Threads create, use, close and drop objects in random order. Values must stay correct, and nothing may leak.

Run this file as `python test_stateful.py SECONDS` for a longer soak, which needs a GPU of its own.
"""

import gc
import os
import random
import statistics
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import (
    PER_THREAD_DEFAULT_STREAM,
    Buffer,
    Device,
    DeviceMemoryResource,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    PinnedMemoryResource,
    Program,
    VirtualMemoryResource,
    host_launch,
    launch,
    utils,
)
from cuda.core._utils.cuda_utils import handle_return
from cuda.core.graph import GraphDefinition
from cuda.core.utils import StridedMemoryView, copy_batch

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
# Memory that is freed before this has run is filled by its next user, and then counts as an error.
SOURCE = 'extern "C" __global__ void k(int* x, int expected, int* errors) { atomicAdd(errors, (*x)++ != expected); }'
THREAD_COUNT = 3
MIB = 1 << 20
# The queue's limit and its review step, the latest submission of each thread, and the small allocations.
MAX_PENDING_BYTES = (640 + THREAD_COUNT * 2 * 128 + 256) * MIB


class Item:
    """Memory, the value that it should hold, and the event after which it holds that value."""

    def __init__(self, memory, value, device, event):
        self.memory, self.value, self.device, self.event = memory, value, device, event


class Owner:
    def __init__(self, memory):
        self.memory = memory


class Worker:
    def __init__(self, seed, shared):
        self.random, self.shared, self.items = random.Random(seed), shared, []
        self.streams = {device: [device.create_stream()] for device in shared.devices}
        self.pools = {device: DeviceMemoryResource(device, {}) for device in shared.devices}

    def run(self, steps):
        item_operations = [
            self.use,
            self.use,
            self.replay,
            self.copy,
            self.view,
            self.drop,
            self.drop,
            self.send_to_other_thread,
        ]
        item_operations += [self.drop_in_callback, self.capture_in_driver, self.use_through_owners]
        device_operations = (
            [self.create] * 8
            + [self.receive_from_other_threads, self.recreate_streams_and_pool] * 2
            + [self.exhaust_pool]
        )
        for _ in range(steps):
            if self.items and self.random.random() < 0.65:
                self.random.choice(item_operations)(self.items.pop(self.random.randrange(len(self.items))))
            else:
                self.random.choice(device_operations)(self.random.choice(self.shared.devices))
            assert utils.get_pending_release_statistics().byte_count <= MAX_PENDING_BYTES

    def choose_stream(self, device, after=None):
        stream = self.random.choice([*self.streams[device], device.default_stream, PER_THREAD_DEFAULT_STREAM])
        if stream not in self.streams[device]:
            device.set_current()
            stream = stream if stream is PER_THREAD_DEFAULT_STREAM else device.default_stream
        if after is not None:
            stream.wait(after.event)
        return stream

    def create(self, device):
        device.set_current()
        stream, choices = self.choose_stream(device), [self.pools[device], *self.shared.resources[device]]
        buffer, value = self.random.choice(choices).allocate(64, stream=stream), self.random.randrange(10**6)
        buffer.fill(np.int32(value), stream=stream)
        self.items.append(Item(buffer, value, device, stream.record()))

    def use(self, item):
        stream = self.choose_stream(item.device, item)
        launch(stream, SINGLE_THREAD, self.shared.kernel, item.memory, item.value, self.shared.errors)
        self.items.append(Item(item.memory, item.value + 1, item.device, stream.record()))

    def replay(self, item):
        """As use(), through a graph that is dropped immediately, or left in a reference cycle with its callback."""
        item.device.set_current()
        stream, definition, cycle = self.choose_stream(item.device, item), GraphDefinition(), []
        arguments, is_updated = (item.memory, item.value, self.shared.errors), self.random.random() < 0.5
        node = definition.launch(SINGLE_THREAD, self.shared.kernel, *((None, 0, None) if is_updated else arguments))
        if self.random.random() < 0.3:
            node.callback(cycle.copy)
        cycle.append(definition.instantiate())
        if is_updated:
            cycle[0][node].update(config=SINGLE_THREAD, kernel=self.shared.kernel, args=arguments)
        cycle[0].launch(stream)
        self.items.append(Item(item.memory, item.value + 1, item.device, stream.record()))

    def copy(self, item):
        if not isinstance(item.memory, StridedMemoryView) and item.memory.size == 64:
            device = self.random.choice(self.shared.devices)
            stream = self.choose_stream(device, item)
            target = device.allocate(64, stream=stream)
            copy_batch(stream, [item.memory], [target])
            self.items.append(Item(target, item.value, device, stream.record()))

    def view(self, item):
        if not isinstance(item.memory, StridedMemoryView):
            buffer, item.memory = item.memory, StridedMemoryView.from_buffer(item.memory, (16,), dtype="i4")
            buffer.close()
        self.items.append(item)

    def drop(self, item):
        self.use(item)
        item = self.items.pop()
        if self.random.random() < 0.3:
            item.cycle = item
        elif self.random.random() < 0.5 and not isinstance(item.memory, StridedMemoryView):
            item.memory.close(self.choose_stream(item.device))

    def drop_in_callback(self, item):
        """A host function drops the last reference, or collects the cycle that holds it."""
        self.use(item)
        holder = [self.items.pop()]
        holder[0].cycle = self.random.choice([None, holder[0]])
        host_launch(self.choose_stream(item.device), lambda: (holder.clear(), gc.collect(0)))

    def capture_in_driver(self, item):
        """As use(), in a capture that core does not begin, during which other memory is dropped."""
        stream, event = self.random.choice(self.streams[item.device]), item.event
        scratch = item.device.allocate(64, stream=stream)
        item.device.set_current()
        stream.wait(event)
        handle_return(driver.cuStreamBeginCapture(stream.handle, self.random.choice([1, 2])))
        launch(stream, SINGLE_THREAD, self.shared.kernel, item.memory, item.value, self.shared.errors)
        del scratch
        gc.collect(0)
        graph = handle_return(driver.cuStreamEndCapture(stream.handle))
        executable = handle_return(driver.cuGraphInstantiate(graph, 0))
        handle_return(driver.cuGraphLaunch(executable, stream.handle))
        handle_return(driver.cuGraphExecDestroy(executable))
        handle_return(driver.cuGraphDestroy(graph))
        if self.random.random() < 0.5:
            self.items.append(Item(item.memory, item.value + 1, item.device, stream.record()))

    def use_through_owners(self, item):
        """As use(), through a Buffer that reports a large size and has a Python owner."""
        address = item.memory.ptr if isinstance(item.memory, StridedMemoryView) else item.memory.handle
        stream, owner = self.choose_stream(item.device, item), Owner(item.memory)
        owner.cycle = self.random.choice([None, owner])
        buffer = Buffer.from_handle(address, 128 * MIB if owner.cycle is None else 64, owner=owner)
        launch(stream, SINGLE_THREAD, self.shared.kernel, buffer, item.value, self.shared.errors)
        if self.random.random() < 0.5:
            self.items.append(Item(item.memory, item.value + 1, item.device, stream.record()))

    def exhaust_pool(self, device):
        """The pool fits one allocation, so each one needs the previous one's deferred free."""
        pool = DeviceMemoryResource(device, {"max_size": 32 * MIB})
        stream, other = device.create_stream(), self.random.choice(self.streams[device])
        for _ in range(2):
            buffer = pool.allocate(20 * MIB, stream=stream)
            other.wait(stream)
            buffer.fill(0, stream=other)
            del buffer

    def send_to_other_thread(self, item):
        self.shared.transferred_items.put(item)

    def receive_from_other_threads(self, device):
        self.shared.transferred_items.put(None)
        while (item := self.shared.transferred_items.get()) is not None:
            self.items.append(item)

    def recreate_streams_and_pool(self, device):
        streams = self.streams[device]
        streams.append(device.create_stream())
        if len(streams) > 3:
            streams.pop(0).close()
        self.pools[device].close()
        self.pools[device] = DeviceMemoryResource(
            device, {"max_size": 2**25, "ipc_enabled": self.random.random() < 0.2}
        )
        self.random.choice([streams[0].sync, device.set_current, lambda: gc.collect(0)])()


class SharedState:
    def __init__(self):
        self.devices = Device.get_all_devices()[:2]
        self.resources, self.transferred_items = {}, SimpleQueue()
        for device in self.devices:
            device.set_current()
            legacy, virtual = LegacyPinnedMemoryResource(), VirtualMemoryResource(device, {"handle_type": None})
            self.resources[device] = [device.memory_resource] * 4 + [PinnedMemoryResource({}), legacy, virtual]
        self.kernel = Program(SOURCE, "c++").compile("cubin").get_kernel("k")

    def run_round(self, seed, steps):
        """Run the workers. Return the free bytes of each device, the open file count and the live objects."""
        self.errors = LegacyPinnedMemoryResource().allocate(4)
        np.from_dlpack(self.errors)[:] = 0
        with ThreadPoolExecutor(THREAD_COUNT) as pool:
            list(pool.map(lambda index: Worker(THREAD_COUNT * seed + index, self).run(steps), range(THREAD_COUNT)))
        self.transferred_items = SimpleQueue()
        free = []
        for device in self.devices * 3:
            gc.collect()
            device.sync()
        for device in self.devices:
            device.set_current()
            for pool in (device.memory_resource, self.resources[device][4]):
                # The driver releases the objects of a foreign capture on a thread of its own.
                deadline = time.monotonic() + 20
                while (pool.attributes.used_mem_current or is_release_pending()) and time.monotonic() < deadline:
                    gc.collect()
                    device.sync()
                assert pool.attributes.used_mem_current == 0
                pool.trim()
            free.append(handle_return(driver.cuMemGetInfo())[0])
        assert np.from_dlpack(self.errors).tolist() == [0] * 4
        del self.errors  # It references some of the streams that used it.
        while is_release_pending() and time.monotonic() < deadline:
            gc.collect()
            device.sync()
        assert utils.get_pending_release_statistics() == (0, 0)
        object_counts = Counter(
            type(instance) for instance in gc.get_objects() if str(type(instance).__module__).startswith("cuda.core")
        )
        return free, len(os.listdir("/proc/self/fd")), object_counts  # noqa: PTH208


def is_release_pending():
    return utils.get_pending_release_statistics().object_count != 0


def get_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def run_soak(rounds, steps, seconds=0, is_device_exclusive=True):
    warnings.simplefilter("error")
    shared, deadline, seed, losses = SharedState(), time.monotonic() + seconds, 0, []
    (free, files, objects), resident = shared.run_round(seed, steps), get_resident_bytes()
    while (seed := seed + 1) < rounds or time.monotonic() < deadline:
        before, (free, *counts) = free, shared.run_round(seed, steps)
        losses.append(sum(before) - sum(free))
        assert counts[0] <= files
        # The pinned pool of each device references up to 64 of the streams that freed into it.
        assert (counts[1] - objects).total() <= 64 * len(shared.devices), counts[1] - objects
    growth = get_resident_bytes() - resident
    halves = sum(losses[: len(losses) // 2]), sum(losses[len(losses) // 2 :])
    step_count = seed * steps * THREAD_COUNT
    print(f"{len(shared.devices)} devices, {step_count} steps; bytes lost per half {halves}, host {growth}")
    # Free memory is a property of the whole device. A leak reduces it in every round.
    assert not is_device_exclusive or statistics.median(losses) <= 0
    assert growth < 2**26


def run_soak_in_subprocess(run_python, call, **variables):
    return run_python(f"import runpy, sys; runpy.run_path(sys.argv[1])['run_soak']({call})", __file__, **variables)


def test_on_two_simulated_devices(run_python):
    pytest.importorskip("lark", reason="needs cuda-bindings[simulator]")
    assert run_soak_in_subprocess(
        run_python, "3, 120", CUDA_PYTHON_SIMULATE="1", CUDA_PYTHON_SIMULATE_DEVICES="2"
    ).startswith("2 devices")


@pytest.mark.cuda_hardware("the soak exercises the real driver")
def test_soak(run_python):
    assert "7200 steps" in run_soak_in_subprocess(run_python, "8, 300, is_device_exclusive=False")


if __name__ == "__main__":
    run_soak(2, 300, float(sys.argv[1]))

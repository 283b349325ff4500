# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exported memory stays allocated until every importing process releases it or exits."""

import multiprocessing
import os
import pickle
import time

import numpy as np
import pytest
from cuda import core
from cuda.core import Device, DeviceMemoryResource, LegacyPinnedMemoryResource, PinnedMemoryResource

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]
IPC_OPTIONS = {"ipc_enabled": True, "max_size": 2**26}


def serve_commands(pipe):
    """Evaluate each expression received on `pipe` and send the result. `received` holds transferred objects."""
    Device().set_current()
    stream, received = Device().create_stream(), []

    def read(buffer):
        host = buffer.copy_to(LegacyPinnedMemoryResource().allocate(buffer.size), stream=stream)
        stream.sync()
        return np.unique(np.from_dlpack(host)).tolist()

    namespace = globals() | locals() | {"Buffer": core.Buffer}
    while command := pipe.recv():
        try:
            pipe.send(eval(command, namespace))
        except RuntimeError as error:
            pipe.send(str(error))


class RemoteProcess:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, child_pipe = context.Pipe()
        self.process = context.Process(target=serve_commands, args=(child_pipe,))
        self.process.start()
        child_pipe.close()

    def __call__(self, command):
        self.pipe.send(command)
        return self.pipe.recv()

    def send_objects(self, *objects):
        """Send `objects` to the process, and return a function that blocks until they have been received."""
        self.pipe.send(f"received.extend(pipe.recv() for _ in range({len(objects)}))")
        for item in objects:
            self.pipe.send(item)
        return self.pipe.recv


@pytest.fixture
def start_process(monkeypatch):
    monkeypatch.syspath_prepend(os.path.dirname(__file__))  # noqa: PTH120
    started = []

    def start():
        started.append(RemoteProcess())
        return started[-1]

    yield start
    for remote in started:
        remote.process.kill()
        remote.process.join()


@pytest.fixture
def pool(device):
    return DeviceMemoryResource(device, IPC_OPTIONS)


@pytest.fixture
def allocate_filled(stream):
    def allocate(pool, value):
        buffer = pool.allocate(512, stream=stream)
        buffer.fill(value, stream=stream)
        stream.sync()
        return buffer

    return allocate


def wait_for_used_bytes(pool, stream, expected_bytes):
    deadline = time.monotonic() + 20
    while pool.attributes.used_mem_current != expected_bytes and time.monotonic() < deadline:
        stream.sync()
        time.sleep(0.002)
    return pool.attributes.used_mem_current == expected_bytes


@pytest.mark.parametrize("kind", ["device", "pinned"])
@pytest.mark.parametrize("release_method", ["close", "kill"])
def test_buffer_deleted_in_transit_is_imported_intact_and_freed_later(
    pool, stream, allocate_filled, start_process, kind, release_method
):
    pool, importer = pool if kind == "device" else PinnedMemoryResource(IPC_OPTIONS), start_process()
    wait_until_received = importer.send_objects(allocate_filled(pool, 7))
    allocate_filled(pool, 9)
    wait_until_received()
    allocate_filled(pool, 9)
    assert (importer("read(received[0])"), wait_for_used_bytes(pool, stream, 512)) == ([7], True)
    if release_method == "kill":
        importer.process.kill()
    else:
        importer("received[0].fill(1, stream=stream), received[0].close()")
    assert wait_for_used_bytes(pool, stream, 0)


def test_forwarded_buffer_is_retained_for_last_importer_and_can_return_to_exporter(
    pool, stream, allocate_filled, start_process, read_buffer
):
    first_importer, second_importer = start_process(), start_process()
    first_importer.send_objects(allocate_filled(pool, 7))()
    returned = first_importer("received.pop()")
    assert (read_buffer(returned, "u1", stream), returned.is_mapped) == ([7] * 512, False)
    first_importer.send_objects(returned)()
    second_importer.send_objects(returned)()
    del returned
    first_importer("received.clear(), stream.sync()")
    allocate_filled(pool, 9)
    assert (second_importer("read(received.pop())"), wait_for_used_bytes(pool, stream, 0)) == ([7], True)


def test_descriptor_retains_memory_only_after_import(pool, stream, allocate_filled, start_process):
    importer, retained, freed = start_process(), allocate_filled(pool, 7), allocate_filled(pool, 8)
    importer.send_objects(pool, retained.ipc_descriptor, freed.ipc_descriptor)()
    importer("received.append(Buffer.from_ipc_descriptor(received[0], received[1], stream=stream))")
    pickled = pickle.dumps(freed)
    del retained, freed
    replacement = allocate_filled(pool, 9)
    assert importer("read(received[3])") == [7]
    assert "was freed by the exporting process" in importer(
        "Buffer.from_ipc_descriptor(received[0], received[2], stream=stream)"
    )
    with pytest.raises(RuntimeError, match="was freed by the exporting process"):
        pickle.loads(pickled)
    assert wait_for_used_bytes(pool, stream, 512 + replacement.size)


def test_exports_share_one_lock_file_and_are_released_independently(pool, stream, allocate_filled, start_process):
    importer, buffers = start_process(), [allocate_filled(pool, index % 100) for index in range(200)]
    importer.send_objects(pool, [buffer.ipc_descriptor for buffer in buffers])()
    importer("received.append([Buffer.from_ipc_descriptor(received[0], item, stream=stream) for item in received[1]])")
    del buffers
    importer("[buffer.close() for buffer in received[2][1::2]]")
    assert wait_for_used_bytes(pool, stream, 100 * 512)
    assert importer("[read(buffer)[0] for buffer in received[2][::2]]") == [index % 100 for index in range(0, 200, 2)]
    assert importer("sum('cuda-core' in os.path.realpath(entry) for entry in os.scandir('/proc/self/fd'))") == 1


def test_buffer_outlives_exporting_process(start_process, stream, read_buffer):
    exporter = start_process()
    exporter("received.append(DeviceMemoryResource(Device(), IPC_OPTIONS).allocate(8, stream=stream))")
    exporter("received[0].fill(5, stream=stream), stream.sync()")
    buffer = exporter("received[0]")
    exporter.pipe.send("")
    exporter.process.join()
    assert (exporter.process.exitcode, read_buffer(buffer, "u1", stream)) == (0, [5] * 8)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Inter-process sharing of pool memory and virtual memory."""

import os
import pickle
import rlcompleter
import subprocess
import sys

import pytest
from cuda.core import (
    Buffer,
    DeviceMemoryResource,
    LegacyPinnedMemoryResource,
    PinnedMemoryResource,
    VirtualMemoryResource,
)

pytestmark = pytest.mark.gpu
IPC_OPTIONS = {"ipc_enabled": True, "max_size": 2**25}

PROGRAM = """
import multiprocessing, pickle, sys
import numpy as np
from cuda.core import Buffer, Device, DeviceMemoryResource, LegacyPinnedMemoryResource, PinnedMemoryResource
from cuda.core import VirtualMemoryResource

def read_and_fill(buffer, value):
    Device().set_current()
    stream, host = Device().create_stream(), LegacyPinnedMemoryResource().allocate(buffer.size)
    buffer.copy_to(host, stream=stream)
    buffer.fill(value, stream=stream)
    stream.sync()
    return np.unique(np.from_dlpack(host)).tolist()

def run_child(buffer, pipe):
    Device().set_current()
    pipe.send((buffer.is_mapped, read_and_fill(buffer, 2)))
    alias = pipe.recv()
    buffer.close()
    pipe.send(read_and_fill(alias, 3))
    kind, handle, uuid, descriptor, pickled = pipe.recv()
    if handle is not None:
        arguments = [Device()] * (kind is DeviceMemoryResource)
        resource = kind.from_allocation_handle(*arguments, int(handle)).register(uuid)
        imported = Buffer.from_ipc_descriptor(resource, descriptor, stream=Device().default_stream)
        assert imported.handle == pickle.loads(pickled).handle
        try:
            resource.allocate(1, stream=Device().default_stream)
        except TypeError:
            pipe.send(read_and_fill(imported, 4))

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    device, context = Device(), multiprocessing
    device.set_current()
    shared, stream = {"ipc_enabled": True, "max_size": 2**25}, device.create_stream()
    for resource in (DeviceMemoryResource(device, shared), PinnedMemoryResource(shared), VirtualMemoryResource(device)):
        if type(resource).__name__.startswith(sys.argv[1]):
            break
    buffers = [resource.allocate(64, stream=stream)]
    if sys.argv[2] == "another":
        resource = type(resource)(*[device] * (sys.argv[1] == "Device"), shared)
    buffers.append(resource.allocate(64, stream=stream))
    stream.sync()
    if sys.argv[1] == "Virtual":
        buffers[0] = resource.modify_allocation(buffers[0], buffers[0].size + 1)
    read_and_fill(buffers[0], 1)
    read_and_fill(buffers[1], 5)
    pipe, child_pipe = context.Pipe()
    process = context.Process(target=run_child, args=(buffers[0], child_pipe))
    process.start()
    child_pipe.close()
    print(pipe.recv())
    pipe.send(buffers[0])
    print(pipe.recv())
    if sys.argv[1] == "Virtual":
        pipe.send([None] * 5)
    else:
        second, handle = buffers[1], resource.allocation_handle
        pipe.send((type(resource), handle, resource.uuid, second.ipc_descriptor, pickle.dumps(second)))
        assert (pipe.recv(), read_and_fill(second, 0)) == ([5], [4])
    process.join()
    print(process.exitcode, read_and_fill(buffers[0], 0))
"""


@pytest.mark.parametrize(
    ("kind", "second_pool"),
    [
        ("Device", "another"),
        pytest.param("Pinned", "another", marks=pytest.mark.differs_from_nvidia),
        ("Virtual", "none"),
        pytest.param("Device", "the same", marks=pytest.mark.differs_from_nvidia),
    ],
)
def test_two_processes_read_each_others_writes(tmp_path, kind, second_pool):
    (tmp_path / "share.py").write_text(PROGRAM)
    command = [sys.executable, tmp_path / "share.py", kind, second_pool]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert not result.stderr, result.stderr
    assert result.stdout.splitlines() == ["(True, [1])", "[2]", "0 [3]"]


@pytest.mark.differs_from_nvidia
def test_resource_without_ipc_rejects_export_and_import(device, stream):
    descriptor = (buffer := DeviceMemoryResource(device, IPC_OPTIONS).allocate(8, stream=stream)).ipc_descriptor
    for resource in (
        device.memory_resource,
        LegacyPinnedMemoryResource(),
        VirtualMemoryResource(device, {"handle_type": None}),
    ):
        with pytest.raises(RuntimeError, match="not IPC-enabled"):
            pickle.dumps(resource.allocate(8, stream=stream))
        with pytest.raises(RuntimeError, match="not IPC-enabled"):
            Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)
    for resource, invalid_descriptor in [(buffer.memory_resource, b"x"), (VirtualMemoryResource(device), descriptor)]:
        with pytest.raises(TypeError):
            Buffer.from_ipc_descriptor(resource, invalid_descriptor, stream=stream)


@pytest.mark.differs_from_nvidia
def test_buffer_unpickled_in_exporting_process_aliases_original(device, stream, read_buffer):
    resource = DeviceMemoryResource(device, IPC_OPTIONS)
    buffer = resource.allocate(4, stream=stream)
    buffer.fill(6, stream=stream)
    pickled = pickle.dumps(buffer)
    alias = pickle.loads(pickled)
    buffer.close()
    assert (read_buffer(alias, "u1", stream), alias.memory_resource) == ([6] * 4, resource)
    resource.close()
    with pytest.raises(RuntimeError, match="was not found"):
        pickle.loads(pickled)


def test_descriptor_owns_file_descriptors_and_retains_memory(device, stream, read_buffer):
    resource = VirtualMemoryResource(device)
    buffer = resource.allocate(1)
    buffer.fill(8, stream=stream)
    stream.sync()
    original = buffer.ipc_descriptor
    descriptor, (original_fd,) = type(original).from_fds(original.fds, original.sizes, size=4), original.fds
    with pytest.raises(TypeError):
        pickle.dumps(descriptor)
    del original, buffer
    with pytest.raises(OSError, match="Bad file"):
        os.fstat(original_fd)
    imported = Buffer.from_ipc_descriptor(resource, descriptor, stream=stream)
    assert read_buffer(imported, "u1", stream)[:4] == [8] * 4
    with pytest.raises(RuntimeError):
        imported.ipc_descriptor  # noqa: B018


@pytest.mark.differs_from_nvidia
def test_pool_handle_cannot_be_imported_as_the_other_kind_of_pool(device):
    device_pool, pinned_pool = DeviceMemoryResource(device, IPC_OPTIONS), PinnedMemoryResource(IPC_OPTIONS)
    with pytest.raises(TypeError, match="handle of a DeviceMemoryResource"):
        PinnedMemoryResource.from_allocation_handle(device_pool.allocation_handle)
    with pytest.raises(TypeError, match="handle of a PinnedMemoryResource"):
        DeviceMemoryResource.from_allocation_handle(device, pinned_pool.allocation_handle)


WRONG_KIND_PROGRAM = """
import multiprocessing
from cuda.core import Device, DeviceMemoryResource, PinnedMemoryResource

def import_as_both_kinds(handle):
    Device().set_current()
    for _ in range(2):
        try:
            PinnedMemoryResource.from_allocation_handle(handle)
        except TypeError:
            print("TypeError")
        resource = DeviceMemoryResource.from_allocation_handle(Device(), handle)
    print(resource.is_mapped)

if __name__ == "__main__":
    Device().set_current()
    pool = DeviceMemoryResource(Device(), {"ipc_enabled": True, "max_size": 2**25})
    child = multiprocessing.get_context("spawn").Process(target=import_as_both_kinds, args=(pool.allocation_handle,))
    child.start()
    child.join()
"""


@pytest.mark.differs_from_nvidia
def test_another_process_cannot_import_a_device_pool_as_pinned(tmp_path):
    (tmp_path / "main.py").write_text(WRONG_KIND_PROGRAM, "utf-8")
    output = subprocess.check_output([sys.executable, tmp_path / "main.py"], text=True, timeout=120)
    assert output.split() == ["TypeError", "TypeError", "True"]


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    ("create_object", "name"),
    [
        (lambda device, stream: DeviceMemoryResource(device), "allocation_handle"),
        (lambda device, stream: PinnedMemoryResource({}), "allocation_handle"),
        (lambda device, stream: device.allocate(8, stream=stream), "ipc_descriptor"),
        (lambda device, stream: LegacyPinnedMemoryResource().allocate(8), "ipc_descriptor"),
        (lambda device, stream: VirtualMemoryResource(device, {"handle_type": None}).allocate(8), "ipc_descriptor"),
        (lambda device, stream: stream.record(), "ipc_descriptor"),
    ],
)
def test_tab_completion_works_without_ipc(device, stream, create_object, name):
    value = create_object(device, stream)
    assert {f"value.{name}", "value.handle"} <= set(rlcompleter.Completer({"value": value}).attr_matches("value."))
    assert not hasattr(value, name)
    with pytest.raises(RuntimeError, match="not IPC-enabled"):
        getattr(value, name)

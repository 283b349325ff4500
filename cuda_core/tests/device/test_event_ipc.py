# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Events shared between processes."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Event, EventOptions

pytestmark = pytest.mark.gpu

IPC_OPTIONS = EventOptions(ipc_enabled=True)
CHILD_SCRIPT = """
import pickle, sys
from cuda.core import Device, Event
Device().set_current()
event = Event.from_ipc_descriptor(pickle.loads(bytes.fromhex(sys.argv[1])))
print(event.is_done, event.is_ipc_enabled, event.is_blocking_sync, flush=True)
event.sync()
print(event.is_done)
"""


@pytest.mark.parametrize("is_closed", [False, pytest.param(True, marks=pytest.mark.differs_from_nvidia)])
def test_another_process_waits_for_the_exported_event(stream, allocate_pinned, is_closed):
    flag, view = allocate_pinned("u4")
    gc.collect()  # Freeing another test's pinned memory would wait for the blocked stream.
    driver.cuStreamWaitValue32(stream.handle, flag.handle, 1, 0)
    try:
        event = stream.record(options=EventOptions(ipc_enabled=True, blocking_sync=True))
        command = [sys.executable, "-c", CHILD_SCRIPT, pickle.dumps(event.ipc_descriptor).hex()]
        if is_closed:
            event.close()
        child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        first_line = child.stdout.readline()
    finally:
        view[0] = np.uint32(1)
    assert (first_line, child.communicate(timeout=60)[0]) == ("False True True\n", "True\n")


@pytest.mark.differs_from_nvidia
def test_event_destroyed_after_completion_imports_as_complete(stream):
    pickled = pickle.dumps(stream.record(options=IPC_OPTIONS).ipc_descriptor)
    stream.sync()
    output = subprocess.check_output([sys.executable, "-c", CHILD_SCRIPT, pickled.hex()], text=True, timeout=60)
    assert (output, Event.from_ipc_descriptor(pickle.loads(pickled)).is_done) == ("True True False\nTrue\n", True)


def test_ipc_event_rejects_unsupported_operations(device, stream):
    event = stream.record(options=IPC_OPTIONS)
    for call in (
        lambda: device.create_event(IPC_OPTIONS),
        lambda: stream.record(event),
        lambda: stream.record(options=EventOptions(ipc_enabled=True, timing_enabled=True)),
    ):
        with pytest.raises(TypeError, match="IPC"):
            call()
    with pytest.raises(RuntimeError, match="not IPC-enabled"):
        _ = stream.record().ipc_descriptor


@pytest.mark.differs_from_nvidia
def test_import_in_the_exporting_process_returns_the_same_event(stream):
    event = stream.record(options=IPC_OPTIONS)
    assert pickle.loads(pickle.dumps(event)) == Event.from_ipc_descriptor(event.ipc_descriptor) == event
    with pytest.raises(TypeError, match="IPC-enabled"):
        pickle.dumps(stream.record())


@pytest.mark.differs_from_nvidia
def test_damaged_or_newer_descriptor_raises(stream):
    event = stream.record(options=IPC_OPTIONS)
    restore, (version, handle, *rest) = event.ipc_descriptor.__reduce__()
    with pytest.raises(ValueError, match="newer"):
        restore(version + 1, handle, *rest)
    with pytest.raises(ValueError, match="64 bytes, not 63"):
        restore(version, handle[1:], *rest)


def test_event_imported_by_another_process_has_no_device_or_context(device, stream):
    event = stream.record(options=IPC_OPTIONS)
    script = CHILD_SCRIPT + "print(event.device, event.context)"
    command = [sys.executable, "-c", script, pickle.dumps(event.ipc_descriptor).hex()]
    assert subprocess.check_output(command, text=True, timeout=60).endswith("None None\n")
    assert (event.device, event.context) == (device, device.context)


@pytest.mark.differs_from_nvidia
def test_event_unpickled_by_its_exporter_has_no_device_or_context(device, stream):
    event = stream.record(options=IPC_OPTIONS)
    imported = pickle.loads(pickle.dumps(event))
    stream.wait(imported)
    assert (imported.device, imported.context, event.device) == (None, None, device)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""An object acts on its own device and in its own process, regardless of the current context."""

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

TWO_DEVICES = {"CUDA_PYTHON_SIMULATE": "1", "CUDA_PYTHON_SIMULATE_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "0,1"}
PRELUDE = """
    import asyncio, gc, os, threading, warnings
    from cuda.bindings import driver
    from cuda.core import *
    device0 = Device(0)
    device0.set_current()
"""


def test_objects_belong_to_their_device_while_another_is_current(run_python):
    code = """
    device1 = Device(1)
    stream = device1.create_stream()
    array = device1.create_opaque_array(dict(shape=(4,), format="uint8", num_channels=1))
    green = device1.create_context({"resources": device1.resources.sm.split({"count": 2})[0]})
    objects = [stream, device1.create_event(), stream.record(), device1.default_stream]
    objects += [device1.default_stream.record(), array, green.create_stream()]
    print([item.device.device_id for item in objects], driver.cuStreamGetCtx(stream)[1] == device1.context.handle)
    buffer = device1.allocate(4, stream=device1.default_stream)
    buffer.fill(7, stream=device1.default_stream)
    device1.default_stream.sync()
    array.copy_from(buffer, stream=stream)
    result = array.copy_to(bytearray(4), stream=stream)
    device1.sync()
    print(buffer.device_id, list(result), Device() is device0, device0.default_stream is LEGACY_DEFAULT_STREAM)
    """
    assert run_python(PRELUDE + code, **TWO_DEVICES).splitlines() == [
        "[1, 1, 1, 1, 1, 1, 1] True",
        "1 [7, 7, 7, 7] True True",
    ]


def test_cross_device_use_raises_and_names_both_devices(run_python):
    code = """
    from cuda.core.texture import ResourceDescriptor
    device1 = Device(1)
    array = device0.create_opaque_array(dict(shape=(4,), format="uint8", num_channels=1))
    for call in (
        lambda: device1.create_stream().record(device0.create_event()),
        lambda: device1.create_texture_object(resource=ResourceDescriptor.from_opaque_array(array)),
        lambda: device1.create_context({"resources": [device0.resources.sm]}),
    ):
        try:
            call()
        except (CUDAError, ValueError) as error:
            print("device 0" in str(error) and "device 1" in str(error))
    """
    assert run_python(PRELUDE + code, **TWO_DEVICES).split() == ["True"] * 3


CREATE_OBJECTS = """
    from cuda.core.texture import ResourceDescriptor
    stream = device0.create_stream()
    event, ipc_event = stream.record(), stream.record(options={"ipc_enabled": True})
    green = device0.create_context({"resources": device0.resources.sm.split({"count": 8})[0]})
    green_stream = green.create_stream()
    array = device0.create_opaque_array(dict(shape=(4,), format="uint8", num_channels=1))
    texture = device0.create_texture_object(resource=ResourceDescriptor.from_opaque_array(array))
    async def wait():
        await stream
    asyncio.run(wait())
"""


def test_exit_is_silent_with_open_objects_and_a_running_thread(run_python):
    code = """
    def create_streams():
        while True:
            device0.create_stream().record().sync()
    threading.Thread(target=create_streams, daemon=True).start()
    device0.set_current(green)
    """
    assert run_python(PRELUDE + CREATE_OBJECTS + code) == ""


def test_forked_child_raises_with_spawn_advice_and_frees_nothing(run_python):
    code = """
    array.copy_from(b"abcd", stream=stream)
    stream.sync()
    warnings.simplefilter("ignore", DeprecationWarning)
    if (child := os.fork()) == 0:
        calls = [green.create_stream, device0.set_current, device0.sync, device0.create_event]
        calls += [lambda: asyncio.run(wait()), green_stream.record]
        calls += [lambda: ipc_event.ipc_descriptor, lambda: array.copy_to(bytearray(4), stream=stream)]
        calls += [lambda: device0.properties.clock_rate]
        for call in calls:
            try:
                call()
            except (RuntimeError, CUDAError) as error:
                print("spawn" in str(error), flush=True)
        del call, calls, stream, event, ipc_event, green, green_stream, array, texture
        gc.collect()
        os._exit(0)
    result = array.copy_to(bytearray(4), stream=stream)
    stream.sync()
    print(os.waitpid(child, 0)[1], result.decode())
    """
    assert run_python(PRELUDE + CREATE_OBJECTS + code).split() == ["True"] * 9 + ["0", "abcd"]


RESET = """
    old, event = device0.create_stream(), LEGACY_DEFAULT_STREAM.record()
    old.wait(LEGACY_DEFAULT_STREAM)
    assert driver.cuDevicePrimaryCtxReset(0) == (0,)
"""
AFTER_RESET = """
    Device().set_current()
    stream = device0.create_stream()
    stream.wait(LEGACY_DEFAULT_STREAM)
    stream.record().sync()
    print(device0.context.handle == driver.cuCtxGetCurrent()[1])
    for call in (old.sync, event.sync):
        try:
            call()
        except RuntimeError as error:
            print("reset" in str(error))
    del call, old, event
"""


@pytest.mark.cuda_hardware("the simulated context keeps its ID through a reset")
@pytest.mark.parametrize("other_library", ["", "    driver.cuDevicePrimaryCtxRetain(0)"])
def test_core_recovers_after_another_library_resets_the_primary_context(run_python, other_library):
    assert run_python(PRELUDE + RESET + other_library + AFTER_RESET).split() == ["True"] * 3

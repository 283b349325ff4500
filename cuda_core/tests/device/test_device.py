# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Devices, contexts, streams and events."""

import pickle
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver
from cuda.core import (
    LEGACY_DEFAULT_STREAM,
    PER_THREAD_DEFAULT_STREAM,
    Buffer,
    Context,
    CUDAError,
    Device,
    Event,
    EventOptions,
    Kernel,
    Stream,
    StreamOptions,
)

gpu = pytest.mark.gpu


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.differs_from_nvidia
def test_import_loads_neither_numpy_nor_a_library(run_python):
    code = "import sys, cuda.core; print({'numpy', 'cuda.pathfinder'} & set(sys.modules), cuda.core.__version__[:6])"
    assert run_python(code) == "set() 1.3.1."


@pytest.mark.differs_from_nvidia
def test_bindings_of_another_cuda_major_raise_at_import(run_python):
    code = """
        import cuda.bindings
        cuda.bindings.__version__ = "11.8.0"
        try:
            import cuda.core
        except ImportError as error:
            print(error)
    """
    assert re.match(r"This cuda.core was built for CUDA 1\d, but cuda-bindings is 11.8.0", run_python(code))


@pytest.mark.parametrize("cls", [Stream, Event, Context, Buffer, Kernel])
def test_factory_created_class_rejects_direct_construction(cls):
    with pytest.raises(RuntimeError, match="directly"):
        cls()


@pytest.mark.differs_from_nvidia
def test_borrowed_and_default_streams_need_no_driver():
    stream = Stream.from_handle(driver.CUstream(8))
    assert (stream.__cuda_stream__(), stream == Stream.from_handle(8), weakref.ref(stream)() is stream) == (
        (0, 8),
        True,
        True,
    )
    assert [int(item.handle) for item in (Stream.from_handle(0), LEGACY_DEFAULT_STREAM, PER_THREAD_DEFAULT_STREAM)] == [
        0,
        1,
        2,
    ]
    for item in (stream, stream, LEGACY_DEFAULT_STREAM):
        item.close()
    assert (stream.is_closed, int(stream.handle), LEGACY_DEFAULT_STREAM.is_closed) == (True, 0, False)
    with pytest.raises(RuntimeError, match="Stream has been closed"):
        stream.sync()


@gpu
def test_device_is_cached_per_thread(device):
    assert Device() is Device(0) is Device(device) is Device(device_id=0) is Device.get_all_devices()[0]
    other = call_in_new_thread(Device)
    assert (other is device, other == device, pickle.loads(pickle.dumps(device)) is device) == (False, True, True)
    for ordinal in (-1, len(Device.get_all_devices())):
        with pytest.raises(ValueError, match="device_id"):
            Device(ordinal)


@gpu
def test_device_reports_its_identity(device):
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", device.uuid)
    assert device.compute_capability == driver.cuDeviceComputeCapability(0)[1:]
    assert device.arch == "{}{}".format(*device.compute_capability)
    assert (len(device.pci_bus_id), device.properties.warp_size, "\0" in device.name) == (12, 32, False)
    assert not hasattr(device.properties, "warp_sise")


@gpu
def test_set_current_activates_the_primary_context(device):
    assert device.context.handle == driver.cuCtxGetCurrent()[1] == driver.cuDevicePrimaryCtxRetain(0)[1]
    assert device.set_current(device.context) is device.context


@gpu
@pytest.mark.differs_from_nvidia
def test_objects_work_in_a_thread_without_a_context_and_set_none(device, read_buffer):
    def fill_and_read():
        stream = device.create_stream()
        buffer = device.allocate(4, stream=stream)
        buffer.fill(3, stream=stream)
        stream.record().sync()
        actual = read_buffer(buffer, "u1", stream)
        buffer.close()
        device.sync()
        return actual, int(driver.cuCtxGetCurrent()[1])

    assert call_in_new_thread(fill_and_read) == ([3] * 4, 0)
    with pytest.raises(CUDAError, match="set_current"):
        call_in_new_thread(LEGACY_DEFAULT_STREAM.sync)


@gpu
@pytest.mark.differs_from_nvidia
def test_device_uses_its_own_context_while_another_is_current(device):
    create_arguments = (0, 0) if driver.CUDA_VERSION < 13000 else (None, 0, 0)
    status, other = driver.cuCtxCreate(*create_arguments)
    assert status == 0
    try:
        stream = device.create_stream()
        assert driver.cuStreamGetCtx(stream.handle)[1] == device.context.handle != other
        assert driver.cuCtxGetCurrent()[1] == LEGACY_DEFAULT_STREAM.context.handle == other
    finally:
        driver.cuCtxDestroy(other)


@gpu
def test_stream_options(device):
    assert device.create_stream().is_nonblocking
    stream = device.create_stream(options=StreamOptions(nonblocking=False, priority=-1))
    assert (stream.is_nonblocking, stream.priority, stream.device, stream.context) == (
        False,
        -1,
        device,
        device.context,
    )
    with pytest.raises(ValueError, match="5 is out of range"):
        device.create_stream(options={"priority": 5})


@gpu
@pytest.mark.differs_from_nvidia
def test_foreign_stream_is_retained(device, stream):
    class Foreign:
        def __cuda_stream__(self):
            return stream.__cuda_stream__()

    foreign = Foreign()
    foreign_reference, borrowed = weakref.ref(foreign), device.create_stream(foreign)
    del foreign
    assert (borrowed == stream, borrowed.device, foreign_reference() is None) == (True, device, False)
    borrowed.close()
    assert foreign_reference() is None


@gpu
@pytest.mark.parametrize("dependency_kind", ["event", "stream"])
def test_stream_wait_orders_later_work(device, stream, delay_stream, read_buffer, dependency_kind):
    other, buffer = device.create_stream(), device.allocate(1, stream=stream)
    buffer.fill(1, stream=stream)
    delay_stream(stream)
    buffer.fill(2, stream=stream)
    other.wait(stream.record() if dependency_kind == "event" else stream)
    assert read_buffer(buffer, "u1", other) == [2]
    with pytest.raises(ValueError, match="Event"):
        other.wait(0)


@gpu
def test_elapsed_time_is_measured_or_raises_with_the_cause(device, stream, delay_stream):
    timing_options = EventOptions(timing_enabled=True)
    start = stream.record(options=timing_options)
    delay_stream(stream, 0.02)
    end = stream.record(device.create_event(timing_options))
    end.sync()
    assert (end - start >= 15, end.is_done, end.is_timing_enabled, end.is_blocking_sync) == (True, True, True, False)
    for other, message in [
        (stream.record(), "timing enabled"),
        (device.create_event(timing_options), "must be recorded"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            other - start
    end.close()
    with pytest.raises(RuntimeError, match="closed"):
        end.sync()


@gpu
def test_each_property_equals_the_driver_attribute(device):
    names = [name for name in dir(device.properties) if name[0] != "_"]
    attributes = {
        name: getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name.upper()}", None) for name in names
    }
    assert len(names) == 143
    assert driver.CUDA_VERSION < 13000 or None not in attributes.values()
    for name, attribute in attributes.items():
        status, value = (1, None) if attribute is None else driver.cuDeviceGetAttribute(attribute, 0)
        actual = getattr(device.properties, name)
        assert status or actual == type(actual)(value), name
    assert (device.properties.unified_addressing is True, type(device.properties.compute_mode)) == (True, int)
    with pytest.raises(AttributeError):
        device.properties.warp_size = 64

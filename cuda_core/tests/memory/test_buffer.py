# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Buffers and memory resources."""

import gc

import numpy as np
import pytest
from cuda.core import (
    LEGACY_DEFAULT_STREAM,
    Buffer,
    CUDAOutOfMemoryError,
    CUDAWarning,
    DeviceMemoryResource,
    LegacyPinnedMemoryResource,
    MemoryResource,
    PinnedMemoryResource,
    Stream,
)

gpu = pytest.mark.gpu


class HostResource(MemoryResource):
    is_device_accessible, is_host_accessible, device_id = False, True, -1

    def __init__(self):
        self.memory, self.freed = np.arange(8, dtype="i1"), []

    def allocate(self, size, *, stream=None):
        return Buffer.from_handle(self.memory.ctypes.data, size, self, stream=stream)

    def deallocate(self, ptr, size, *, stream):
        self.freed.append((size, stream))


@pytest.mark.differs_from_nvidia
def test_resource_deallocates_once_on_last_specified_stream():
    resource, first_stream, second_stream = HostResource(), Stream.from_handle(0), LEGACY_DEFAULT_STREAM
    with resource.allocate(1) as buffer:
        assert (buffer.size, buffer.memory_resource, buffer.device_id) == (1, resource, -1)
    buffer.close()
    resource.allocate(2, stream=first_stream)
    resource.allocate(3, stream=first_stream).close(second_stream)
    assert resource.freed == [(1, second_stream), (2, first_stream), (3, second_stream)]
    assert (buffer.is_closed, buffer.handle, buffer.size, buffer.memory_resource) == (True, 0, 0, None)


@pytest.mark.differs_from_nvidia
def test_buffer_in_reference_cycle_is_freed():
    resource = HostResource()
    resource.buffer, freed = resource.allocate(1), resource.freed
    del resource
    gc.collect()
    assert len(freed) == 1


def test_deallocate_error_becomes_warning():
    class FailingResource(HostResource):
        def deallocate(self, ptr, size, *, stream):
            raise OSError("injected failure")

    with pytest.warns(CUDAWarning, match="injected failure"):
        FailingResource().allocate(1).close()


@pytest.mark.parametrize("arguments", [{"mr": HostResource(), "owner": 1}, {"stream": LEGACY_DEFAULT_STREAM}])
def test_from_handle_rejects_ambiguous_ownership(arguments):
    with pytest.raises(ValueError, match="mr|memory resource"):  # noqa: RUF043
        Buffer.from_handle(1, 1, **arguments)


def test_dlpack_export_retains_memory_after_buffer_is_deleted():
    resource = HostResource()
    buffer = resource.allocate(8)
    view, unconsumed_capsule = np.from_dlpack(buffer), buffer.__dlpack__()
    del buffer
    assert (view.tolist(), view.dtype, resource.freed) == ([*range(8)], np.int8, [])
    del view
    assert resource.freed == []
    del unconsumed_capsule
    assert len(resource.freed) == 1


def test_dlpack_export_rejects_copy():
    with pytest.raises(BufferError):
        HostResource().allocate(8).__dlpack__(copy=True)


@gpu
@pytest.mark.parametrize(
    ("create_resource", "expected"),
    [
        (lambda device: device.memory_resource, (False, 0, 2)),
        (lambda device: DeviceMemoryResource(device, {"max_size": 2**25}), (False, 0, 2)),
        (lambda device: PinnedMemoryResource(), (True, -1, 3)),
        (lambda device: PinnedMemoryResource({}), (True, -1, 3)),
        (lambda device: LegacyPinnedMemoryResource(), (True, -1, 3)),
    ],
)
def test_fill_and_copy_work_for_each_resource(device, stream, read_buffer, create_resource, expected):
    resource = create_resource(device)
    buffer = resource.allocate(8, stream=stream)
    assert (buffer.is_host_accessible, buffer.device_id, buffer.__dlpack_device__()[0]) == expected
    assert Buffer.from_handle(buffer.handle, 8).is_host_accessible == expected[0]
    for value, dtype, count in [(7, "u1", 8), (np.int16(-2), "i2", 4), (np.float32(1.5), "f4", 2)]:
        buffer.fill(value, stream=stream)
        assert read_buffer(buffer.copy_to(stream=stream), dtype, stream) == [value] * count
    assert resource.allocate(0, stream=stream).size == 0


@gpu
def test_invalid_size_value_or_stream_raises(device, stream):
    six_bytes, eight_bytes = device.allocate(6, stream=stream), device.allocate(8, stream=stream)
    for call, error in [
        (lambda: six_bytes.copy_from(eight_bytes, stream=stream), ValueError),
        (lambda: six_bytes.fill(256, stream=stream), OverflowError),
        (lambda: six_bytes.fill(b"abc", stream=stream), ValueError),
        (lambda: six_bytes.fill(b"abcd", stream=stream), ValueError),
        (lambda: six_bytes.fill(0, stream=None), TypeError),
        (lambda: device.allocate(-1, stream=stream), OverflowError),
    ]:
        with pytest.raises(error):
            call()


@gpu
@pytest.mark.differs_from_nvidia
def test_out_of_memory_error_reports_requested_and_free_bytes(device, stream):
    with pytest.raises(TypeError):
        device.allocate(1.5, stream=stream)
    with pytest.raises(CUDAOutOfMemoryError, match=rf"allocating {2**50} bytes .* bytes free"):
        device.allocate(2**50, stream=stream)


@gpu
def test_buffer_outlives_its_pool_and_stream(device, stream, read_buffer):
    resource, other_stream = DeviceMemoryResource(device, {}), device.create_stream()
    buffer = resource.allocate(4, stream=other_stream)
    buffer.fill(5, stream=other_stream)
    stream.wait(other_stream)
    resource.close()
    other_stream.close()
    assert read_buffer(buffer, "u1", stream) == [5] * 4
    buffer.close()
    with pytest.raises(RuntimeError, match="closed"):
        resource.allocate(4, stream=stream)


@gpu
@pytest.mark.differs_from_nvidia
def test_pool_subclass_receives_deallocate_calls(device, stream):
    class CountingResource(DeviceMemoryResource):
        freed = 0

        def deallocate(self, ptr, size, *, stream):
            self.freed += size
            super().deallocate(ptr, size, stream=stream)

    resource = CountingResource(device)
    resource.allocate(24, stream=stream).close()
    assert resource.freed == 24

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Stream-ordered host functions and host copies."""

import ctypes
import struct
import sys
import threading
import time
import weakref

import numpy as np
import pytest
from cuda.core import HOST_COPY_FN, Buffer, MemoryResource, host_launch, pack_host_copy_args

HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def test_copy_record_has_three_native_words():
    target, source = np.zeros(4, "u1"), np.ones(4, "u1")
    record = pack_host_copy_args(target, Buffer.from_handle(source.ctypes.data, 4), 3)
    assert struct.unpack("@PPN", record) == (target.ctypes.data, source.ctypes.data, 3)
    HOST_COPY_FN(record)
    assert target.tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((bytearray(2), b"abc", 3), ValueError),
        ((bytearray(3), b"ab", 3), ValueError),
        ((b"abc", b"def", 3), BufferError),
        ((bytearray(2), memoryview(b"abcd")[::2], 2), BufferError),
        ((0, 100, 1), ValueError),
        ((100, 102, 3), ValueError),
        ((100, 200, -1), OverflowError),
        ((-1, 200, 1), OverflowError),
        ((True, 200, 1), TypeError),
        ((np.int64(100), 200, 1), TypeError),
        ((ctypes.c_void_p(100), 200, 1), TypeError),
        (("text", 200, 1), TypeError),
    ],
)
def test_invalid_copy_arguments_are_rejected(arguments, error):
    with pytest.raises(error):
        pack_host_copy_args(*arguments)


@pytest.mark.gpu
def test_functions_run_in_stream_order(stream, allocate_pinned, delay_stream):
    (buffer, view), copied, observed = allocate_pinned("u1", 4), bytearray(4), []
    delay_stream(stream)
    buffer.fill(1, stream=stream)
    host_launch(stream, lambda: observed.append(int(view[0])))
    host_launch(stream, HOST_COPY_FN, user_data=pack_host_copy_args(copied, buffer, 4))
    host_launch(stream, HostFunction(observed.append), user_data=77)
    buffer.fill(2, stream=stream)
    stream.sync()
    assert (observed, copied, view[0]) == ([1, 77], b"\1\1\1\1", 2)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("fn", "user_data", "error"),
    [
        (5, None, TypeError),
        (print, b"data", ValueError),
        (ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(id), None, TypeError),
        (HOST_COPY_FN, None, ValueError),
        (HOST_COPY_FN, b"short", ValueError),
    ],
)
def test_invalid_function_or_user_data_is_rejected(stream, fn, user_data, error):
    with pytest.raises(error):
        host_launch(stream, fn, user_data=user_data)


@pytest.mark.gpu
def test_exception_is_reported_and_later_work_runs(stream, monkeypatch):
    observed = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: observed.append(report.exc_type))
    host_launch(stream, lambda: 1 / 0)
    host_launch(stream, lambda: observed.append("next"))
    stream.sync()
    assert observed == [ZeroDivisionError, "next"]


@pytest.mark.gpu
def test_capture_requires_graph_builder(stream):
    builder, observed = stream.create_graph_builder().begin_building(), []
    with pytest.raises(RuntimeError, match="capturing"):
        host_launch(stream, print)
    host_launch(builder, lambda: observed.append(len(observed)))
    graph = builder.end_building().complete()
    graph.launch(stream)
    graph.launch(stream)
    stream.sync()
    assert observed == [0, 1]


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_copy_retains_source_until_complete(stream):
    unblock, source, target = threading.Event(), np.full(4, 3, "u1"), bytearray(4)
    source_reference = weakref.ref(source)
    host_launch(stream, lambda: unblock.wait(20))
    host_launch(stream, HOST_COPY_FN, user_data=pack_host_copy_args(target, source, 4))
    del source
    was_retained = source_reference() is not None
    unblock.set()
    stream.sync()
    deadline = time.monotonic() + 20
    while source_reference() is not None and time.monotonic() < deadline:
        time.sleep(0.002)
    assert (was_retained, target, source_reference()) == (True, b"\3\3\3\3", None)


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_copy_operands_cannot_be_resized_until_complete(stream):
    unblock, target = threading.Event(), bytearray(4)
    record = pack_host_copy_args(target, b"abcd", 4)
    host_launch(stream, lambda: unblock.wait(20))
    host_launch(stream, HOST_COPY_FN, user_data=record)
    try:
        with pytest.raises(BufferError):
            target.extend(bytes(2**20))
    finally:
        unblock.set()
    stream.sync()
    target.extend(bytes(2**20))
    assert target[:5] == b"abcd\0"
    with pytest.raises(BufferError, match="dst was resized"):
        host_launch(stream, HOST_COPY_FN, user_data=record)


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_objects_released_in_function_are_freed_outside_it_before_sync_returns(device, stream):
    threads, callback_threads = [], []

    class Resource(MemoryResource):
        def deallocate(self, ptr, size, *, stream):
            threads.append(threading.get_ident())

    resources = [Buffer.from_handle(8, 8, mr=Resource(), stream=stream), device.create_stream(), stream.record()]
    host_launch(stream, lambda: (callback_threads.append(threading.get_ident()), resources.clear()))
    stream.sync()
    # Either this thread or the release queue's worker runs deallocate().
    assert (resources, len(threads), len(callback_threads)) == ([], 1, 1)
    assert threads != callback_threads


@pytest.mark.gpu
def test_concurrent_driver_calls_do_not_deadlock(device, stream):
    calls = []

    def submit_work():
        device.set_current()
        thread_stream = device.create_stream()
        for _ in range(30):
            host_launch(thread_stream, lambda: calls.append(None))
            device.allocate(64, stream=thread_stream).close()
            thread_stream.record().sync()

    threads = [threading.Thread(target=submit_work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 120

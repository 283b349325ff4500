# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import ctypes
import gc
import time
import weakref

import pytest
from bindings_support.recorder import write_memory
from cuda.bindings import driver

HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class RecordingCallback:
    def __init__(self, received):
        self.received = received

    def __call__(self, *arguments):
        self.received.append(arguments)


def test_callable_is_retained_until_it_has_run(driver_recorder):
    received = []
    callback = RecordingCallback(received)
    reference = weakref.ref(callback)
    driver.cuLaunchHostFunc(1, callback, {"any": "object"})
    del callback
    gc.collect()
    _, _, function, data = driver_recorder.calls[-1]
    HOST_FUNCTION(function)(data)
    assert received == [({"any": "object"},)]
    assert reference() is None


def test_captured_callable_is_repeatable_and_released_with_its_graph(driver_recorder):
    received = []
    callback = RecordingCallback(received)
    reference = weakref.ref(callback)

    def get_capture_info(_, state, __, graph, *___):
        write_memory(state, "i", 1)
        write_memory(graph, "P", 40)

    driver_recorder.handlers["cuStreamGetCaptureInfo"] = get_capture_info
    driver_recorder.handlers["cuUserObjectCreate"] = lambda handle, *_: write_memory(handle, "P", 50)
    driver.cuLaunchHostFunc(1, callback, None)
    del callback
    (*_, function, data), (_, _, payload, destructor, *_), retained = driver_recorder.calls[-3:]
    for _ in range(2):
        HOST_FUNCTION(function)(data)
    assert (received, retained) == ([(None,), (None,)], ("cuGraphRetainUserObject", 40, 50, 1, 1))
    HOST_FUNCTION(destructor)(payload)
    time.sleep(0)
    assert reference() is None


def test_callable_is_released_if_the_call_fails(driver_recorder):
    driver_recorder.handlers["cuLaunchHostFunc"] = lambda *_: 1
    callback = RecordingCallback([])
    reference = weakref.ref(callback)
    driver.cuLaunchHostFunc(1, callback, None)
    del callback
    assert reference() is None


@pytest.mark.parametrize("form", ["callable", "ctypes", "address", "class"])
def test_stream_callback_receives_stream_status_and_user_data(driver_recorder, form):
    received = []
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    c_function = prototype(RecordingCallback(received))
    forms = {
        "callable": RecordingCallback(received),
        "ctypes": c_function,
        "address": ctypes.cast(c_function, ctypes.c_void_p).value,
        "class": driver.CUstreamCallback(_ptr=ctypes.addressof(c_function)),
    }
    driver.cuStreamAddCallback(5, forms[form], 64, 0)
    _, _, function, data, _ = driver_recorder.calls[-1]
    prototype(function)(5, 2, data)
    assert received == [(driver.CUstream(5), driver.CUresult(2), 64) if form == "callable" else (5, 2, 64)]


def test_callback_without_user_data_returns_its_result(driver_recorder):
    def c_handler(grid, block, kernel, function, *_):
        write_memory(block, "i", ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(function)(32))

    driver_recorder.handlers["cuOccupancyMaxPotentialBlockSize"] = c_handler
    assert driver.cuOccupancyMaxPotentialBlockSize(1, lambda threads: 4 * threads, 0, 0)[2] == 128


def test_callable_in_record_outlives_the_record():
    received = []
    function = int(driver.CUDA_HOST_NODE_PARAMS(fn=RecordingCallback(received)).fn)
    gc.collect()
    HOST_FUNCTION(function)(8)
    assert received == [(8,)]


def test_bound_method_assigned_to_many_structs_has_one_closure():
    class Receiver:
        def receive(self, data):
            self.received = data

    first, second = Receiver(), Receiver()
    addresses = [
        {int(driver.CUDA_HOST_NODE_PARAMS(fn=receiver.receive).fn) for _ in range(5)} for receiver in (first, second)
    ]
    for number, (address,) in enumerate(addresses, 1):
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)(number)
    assert (first.received, second.received) == (1, 2)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Argument forms and results of `_v2.driver` that the comparison with NVIDIA's wheel does not cover."""

import array
import ctypes
import gc

import numpy as np
import pytest
from bindings_support.recorder import read_memory, write_memory
from cuda.bindings._v2 import driver


@pytest.mark.parametrize(
    "nodes", [[5, 6], (5, 6), array.array("l", [5, 6]), np.array([5, 6], "u8"), (ctypes.c_void_p * 2)(5, 6)]
)
def test_array_argument_is_a_sequence_or_a_buffer(driver_recorder, nodes):
    received = []
    driver_recorder.handlers["cuGraphAddEmptyNode"] = lambda *words: received.extend(read_memory(words[2], "2P"))
    driver.graph_add_empty_node(1, nodes, 2)
    assert received == [5, 6]
    with pytest.raises(RuntimeError, match="'dependencies' has 2 elements, but the call needs 3"):
        driver.graph_add_empty_node(1, nodes, 3)


@pytest.mark.parametrize(
    "nodes", [np.zeros(4, "i4"), np.zeros(2, "f8"), np.zeros(4, "i8")[::2], np.zeros(2, ">i8"), np.zeros((2, 1), "i8")]
)
def test_buffer_with_another_element_layout_is_rejected(driver_recorder, nodes):
    with pytest.raises(TypeError, match="'dependencies'"):
        driver.graph_add_empty_node(1, nodes, 2)
    assert driver_recorder.calls == []


def test_empty_queried_output_skips_the_call(driver_recorder):
    assert len(driver.module_enumerate_functions(1)) == 0
    assert [call[0] for call in driver_recorder.calls] == ["cuModuleGetFunctionCount"]


def test_failed_size_query_raises(driver_recorder):
    driver_recorder.handlers["cuModuleGetFunctionCount"] = lambda *_: driver.Result.ERROR_INVALID_HANDLE
    with pytest.raises(driver.InvalidHandleError):
        driver.module_enumerate_functions(1)


def test_unknown_status_raises_the_base_class(driver_recorder):
    driver_recorder.handlers["cuInit"] = lambda _: 12345
    with pytest.raises(driver.DriverError) as exception_info:
        driver.init(0)
    assert (exception_info.type, exception_info.value.status) == (driver.DriverError, 12345)


def test_repeated_failure_raises_a_new_equal_exception(driver_recorder):
    driver_recorder.handlers["cuEventQuery"] = lambda _: driver.Result.ERROR_NOT_READY
    errors = []
    for _ in range(2):
        with pytest.raises(driver.NotReadyError) as exception_info:
            driver.event_query(1)
        errors.append(exception_info.value)
    first, second = errors
    assert first is not second
    assert (second.args, second.status, vars(second)) == (("ERROR_NOT_READY (600)",), 600, vars(first))


def test_exception_has_the_output_that_describes_the_failure(driver_recorder):
    def fail_update(executable, graph, result_info):
        write_memory(result_info, "i", driver.GraphExecUpdateResult.ERROR_TOPOLOGY_CHANGED)
        return driver.Result.ERROR_GRAPH_EXEC_UPDATE_FAILURE

    driver_recorder.handlers["cuGraphExecUpdate"] = fail_update
    with pytest.raises(driver.GraphExecUpdateFailureError) as exception_info:
        driver.graph_exec_update_v2(1, 2)
    assert exception_info.value.result_info.result == driver.GraphExecUpdateResult.ERROR_TOPOLOGY_CHANGED


def test_log_buffer_must_hold_the_size_that_the_size_pointer_specifies(driver_recorder):
    with pytest.raises(ValueError, match="'buffer' has 8 bytes, but the call needs 9"):
        driver.logs_dump_to_memory(None, bytearray(8), ctypes.c_size_t(9), 0)


def test_pointer_member_retains_the_assigned_struct():
    config = driver.LaunchConfig(attrs=driver.LaunchAttribute(id=driver.LaunchAttributeID.PRIORITY))
    gc.collect()
    other_attribute = driver.LaunchAttribute()
    assert config.attrs != other_attribute.ptr
    assert read_memory(config.attrs, "i") == driver.LaunchAttributeID.PRIORITY


def test_function_pointer_member_stores_the_address_of_a_ctypes_function():
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(print)
    assert driver.HostNodeParams_v1(fn=function).fn == ctypes.cast(function, ctypes.c_void_p).value


def test_nested_struct_of_an_array_is_a_tuple_of_views():
    descriptors = driver.MemAccessDesc_v1(2)
    descriptors.location[1].id = 7
    assert (type(descriptors.location), descriptors[1].location.id) == (tuple, 7)

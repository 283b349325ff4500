# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of `_v2.driver` on a real or simulated device."""

import ctypes
import pickle

import numpy as np
import pytest
from bindings_support.device import PTX
from cuda.bindings._v2 import driver

pytestmark = pytest.mark.gpu


@pytest.fixture
def stream():
    driver.init(0)
    driver.ctx_push_current_v2(driver.device_primary_ctx_retain(0))
    stream = driver.stream_create(driver.StreamFlags.DEFAULT)
    yield stream
    driver.stream_destroy_v2(stream)
    driver.ctx_pop_current_v2()
    driver.device_primary_ctx_release_v2(0)


@pytest.fixture
def memory(stream):
    pointer = driver.mem_alloc_v2(16)
    driver.memset_d8_v2(pointer, 0, 16)
    yield pointer
    driver.mem_free_v2(pointer)


@pytest.fixture
def store_kernel(stream):
    module = driver.module_load_data(PTX)
    yield driver.module_get_function(module, "store")
    driver.module_unload(module)


def copy_to_host(pointer):
    host_array = np.empty(4, np.uint32)
    driver.memcpy_dtoh_v2(host_array, pointer, host_array.nbytes)
    return host_array.tolist()


def test_failure_raises_the_class_of_its_status(stream):
    with pytest.raises(driver.InvalidDeviceError, match=r"^ERROR_INVALID_DEVICE \(101\)$") as exception_info:
        driver.device_get(driver.device_get_count())
    restored = pickle.loads(pickle.dumps(exception_info.value))
    assert (type(restored), restored.status) == (driver.InvalidDeviceError, driver.Result.ERROR_INVALID_DEVICE)
    assert isinstance(restored, driver.DriverError)


def test_captured_launches_are_listed_and_replayed(stream, memory, store_kernel):
    config = driver.LaunchConfig(
        h_stream=stream, **{f"{name}_dim_{axis}": 1 for name in ("grid", "block") for axis in "xyz"}
    )
    driver.stream_begin_capture_v2(stream, driver.StreamCaptureMode.RELAXED)
    for index in range(3):
        arguments = (memory + 4 * index, 10 + index), (ctypes.c_void_p, ctypes.c_uint)
        driver.launch_kernel_ex(config, store_kernel, arguments, 0)
    graph = driver.stream_end_capture(stream)
    nodes = driver.graph_get_nodes(graph)
    assert [driver.graph_node_get_type(node) for node in nodes] == [driver.GraphNodeType.KERNEL] * 3
    sources, destinations, edge_data = driver.graph_get_edges(graph)
    assert (len(edge_data), {*sources, *destinations}) == (2, {*nodes})
    join_node = driver.graph_add_empty_node(graph, nodes, len(nodes))
    assert sorted(driver.graph_node_get_dependencies(join_node)[0]) == sorted(nodes)
    executable = driver.graph_instantiate(graph, 0)
    driver.graph_launch(executable, stream)
    assert copy_to_host(memory) == [10, 11, 12, 0]
    driver.graph_exec_destroy(executable)
    driver.graph_destroy(graph)


def test_python_callable_runs_as_a_host_function(stream):
    received = []
    driver.launch_host_func(stream, received.append, "data")
    driver.stream_synchronize(stream)
    assert received == ["data"]


def test_attribute_is_set_from_a_buffer_and_read_as_an_int(stream):
    pool, attribute = driver.device_get_default_mem_pool(0), driver.MemPoolAttribute.RELEASE_THRESHOLD
    previous_value = driver.mem_pool_get_attribute(pool, attribute)
    driver.mem_pool_set_attribute(pool, attribute, ctypes.c_uint64(2**33))
    assert driver.mem_pool_get_attribute(pool, attribute) == 2**33
    driver.mem_pool_set_attribute(pool, attribute, ctypes.c_uint64(previous_value))


def test_torch_tensor_is_copied_through_its_address(memory):
    torch = pytest.importorskip("torch")
    source, destination = torch.tensor([1, 2, 3, 4], dtype=torch.int32), torch.zeros(4, dtype=torch.int32)
    driver.memcpy_htod_v2(memory, source.data_ptr(), 16)
    driver.memcpy_dtoh_v2(destination.numpy(), memory, 16)
    assert destination.tolist() == [1, 2, 3, 4]

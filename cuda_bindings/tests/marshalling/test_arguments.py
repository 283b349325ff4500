# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Conversion of each parameter kind. A rejected argument must never reach the C function."""

import ctypes
import gc
import pathlib
import random
from fractions import Fraction

import numpy as np
import pytest
from bindings_support.recorder import read_memory, write_memory
from cuda.bindings import driver

SUCCESS = driver.CUresult.CUDA_SUCCESS


def test_success_without_outputs_returns_cached_tuple(driver_recorder):
    assert driver.cuInit(0) is driver.cuCtxSynchronize()
    assert driver.cuInit(0) == (SUCCESS,)


def test_unknown_status_is_returned(driver_recorder):
    driver_recorder.handlers["cuMemAlloc"] = lambda *_: 4242
    status, pointer = driver.cuMemAlloc(1)
    assert (type(status), status, status.value, pointer) == (driver.CUresult, 4242, 4242, None)


@pytest.mark.parametrize("value", [5, np.uint8(5), np.int64(5), 5.0, np.float32(5), driver.CUdevice(5), Fraction(5)])
def test_integral_values_convert_to_integer_parameter(driver_recorder, value):
    driver.cuInit(value)
    assert driver_recorder.calls == [("cuInit", 5)]


@pytest.mark.parametrize("value", [None, "5", b"5", 2.5, np.float32(2.5), float("nan"), 1j, ctypes.c_uint(5), [5]])
def test_non_integral_value_raises_type_error_naming_the_parameter(driver_recorder, value):
    with pytest.raises(TypeError, match=r"cuInit\(\) argument 'Flags'"):
        driver.cuInit(value)
    assert driver_recorder.calls == []


@pytest.mark.parametrize(
    ("call", "argument_index", "min_value", "max_value"),
    [
        (lambda n: driver.cuMemsetD8(0, n, 0), 1, 0, 2**8 - 1),
        (lambda n: driver.cuMemsetD16(0, n, 0), 1, 0, 2**16 - 1),
        (driver.cuInit, 0, 0, 2**32 - 1),
        (driver.cuDeviceGet, 1, -(2**31), 2**31 - 1),
        (driver.cuDeviceTotalMem, 1, -(2**31), 2**31 - 1),
        (driver.cuMemAlloc, 1, 0, 2**64 - 1),
        (driver.cuStreamQuery, 0, 0, 2**64 - 1),
        (driver.cuMemFreeHost, 0, 0, 2**64 - 1),
        (driver.cuCtxSetCacheConfig, 0, -(2**31), 2**32 - 1),
    ],
)
def test_integer_is_passed_exactly_or_raises_overflow_error(
    driver_recorder, call, argument_index, min_value, max_value
):
    rng = random.Random(max_value)
    numbers = [
        min_value - 1,
        min_value,
        max_value,
        max_value + 1,
        *(rng.randint(-(2**bits), 2**bits) for bits in range(1, 70)),
    ]
    for number in numbers:
        driver_recorder.calls.clear()
        if min_value <= number <= max_value:
            call(number)
            modulus = 2 ** max(max_value.bit_length(), 32)
            assert driver_recorder.calls[0][1 + argument_index] % modulus == number % modulus
        else:
            with pytest.raises(OverflowError):
                call(number)
            assert driver_recorder.calls == []


def test_stream_parameter_accepts_handles_none_and_stream_protocol(driver_recorder):
    class ExternalStream:
        def __cuda_stream__(self):
            return 0, 9

    for stream in (driver.CUstream(9), 9, driver.CUevent(9), np.uint64(9), ExternalStream(), None):
        driver.cuStreamQuery(stream)
    assert [call[1] for call in driver_recorder.calls] == [9, 9, 9, 9, 9, 0]


def test_void_pointer_accepts_addresses_and_buffers(driver_recorder):
    array, scalar, number = np.zeros((3, 2), order="F"), np.array(7.0, "f4"), ctypes.c_int(3)
    cases = [
        (None, 0),
        (driver.CUdeviceptr(64), 64),
        (np.int64(64), 64),
        (ctypes.c_void_p(64), 64),
        (array, array.ctypes.data),
        (scalar, scalar.ctypes.data),
        (number, ctypes.addressof(number)),
    ]
    for value, _ in cases:
        driver.cuMemFreeHost(value)
    assert [call[1] for call in driver_recorder.calls] == [address for _, address in cases]


@pytest.mark.parametrize(
    ("value", "error"),
    [
        ("text", TypeError),
        (driver.CUuuid(), TypeError),
        (ctypes.byref(ctypes.c_int()), TypeError),
        (np.zeros(64)[::2], ValueError),
        (memoryview(bytearray(64))[::2], ValueError),
        (bytearray(7), ValueError),
    ],
)
def test_copy_rejects_invalid_destination(driver_recorder, value, error):
    with pytest.raises(error, match="dstHost"):
        driver.cuMemcpyDtoH(value, 1, 8)
    assert driver_recorder.calls == []


def test_copy_rejects_interned_bytes_as_destination(driver_recorder):
    with pytest.raises(ValueError, match="bytearray"):
        driver.cuMemcpyDtoH(b" ", 1, 1)


def test_buffer_is_exported_only_during_the_call(driver_recorder):
    data = bytearray(8)

    def try_resize(*_):
        with pytest.raises(BufferError):
            data.extend(b"x")

    driver_recorder.handlers["cuMemcpyHtoD"] = try_resize
    driver.cuMemcpyHtoD(1, data, 8)
    with pytest.raises(TypeError):
        driver.cuLinkAddData(1, 0, data, 8, b"", 1, [0], ["x"])
    data.extend(b"x")
    assert len(data) == 9


@pytest.mark.parametrize("name", ["é k.cu", "é k.cu".encode(), bytearray("é k.cu".encode()), pathlib.Path("é k.cu")])
def test_string_is_passed_as_utf8(driver_recorder, name):
    received = []
    driver_recorder.handlers["cuModuleLoad"] = lambda _, text: received.append(ctypes.string_at(text))
    driver.cuModuleLoad(name)
    assert received == ["é k.cu".encode()]


def test_string_with_embedded_nul_is_rejected(driver_recorder):
    assert driver.cuDeviceGetByPCIBusId(b"0000:01:00.0\0   ")[0] is SUCCESS
    with pytest.raises(ValueError, match="NUL at byte 1"):
        driver.cuModuleLoad(b"a\0b")


@pytest.mark.parametrize("count", [1, 1024, 1025, 50_000])
def test_array_of_any_length_is_passed(driver_recorder, count):
    received = []
    driver_recorder.handlers["cuGraphAddEmptyNode"] = lambda _, __, nodes, n: received.extend(
        read_memory(nodes, f"{n}P")
    )
    driver.cuGraphAddEmptyNode(1, [driver.CUgraphNode(n) if n % 2 else n for n in range(count)], count)
    assert received == list(range(count))


@pytest.mark.parametrize("nodes", [None, [], [1], driver.CUgraphNode(1)])
def test_list_shorter_than_count_is_rejected(driver_recorder, nodes):
    with pytest.raises(RuntimeError, match=r"'dependencies'.* needs 2"):
        driver.cuGraphAddEmptyNode(1, nodes, 2)
    assert driver_recorder.calls == []


def test_list_that_shrinks_during_conversion_is_rejected(driver_recorder):
    class ListClearingInteger:
        def __int__(self):
            nodes.clear()
            return 1

    nodes = [ListClearingInteger(), 2, 3]
    with pytest.raises(RuntimeError, match="changed size"):
        driver.cuGraphAddEmptyNode(1, nodes, 3)


def test_optional_array_accepts_none(driver_recorder):
    driver.cuStreamBeginCaptureToGraph(1, 2, [3], None, 1, 0)
    assert driver_recorder.calls[0][4] == 0


def test_list_output_supports_count_query(driver_recorder):
    def get_nodes(_, array, count):
        if array:
            write_memory(array, "2P", 5, 6)
        write_memory(count, "N", 2)

    driver_recorder.handlers["cuGraphGetNodes"] = get_nodes
    assert driver.cuGraphGetNodes(1) == (SUCCESS, [], 2)
    assert driver.cuGraphGetNodes(1, 2) == (SUCCESS, [driver.CUgraphNode(5), driver.CUgraphNode(6)], 2)


@pytest.mark.parametrize("call", [lambda: driver.cuDeviceGetName(-1, 0), lambda: driver.cuGraphGetNodes(1, 2**63)])
def test_out_of_range_output_size_is_rejected(driver_recorder, call):
    with pytest.raises((ValueError, OverflowError)):
        call()
    assert driver_recorder.calls == []


def test_attribute_value_type_depends_on_the_attribute(driver_recorder):
    names = driver.CUpointer_attribute
    driver_recorder.handlers["cuPointerGetAttribute"] = lambda data, *_: write_memory(data, "B", 1)
    assert driver.cuPointerGetAttribute(names.CU_POINTER_ATTRIBUTE_IS_MANAGED, 0)[1] is True
    assert driver.cuPointerGetAttribute(int(names.CU_POINTER_ATTRIBUTE_CONTEXT), 0)[1] == driver.CUcontext(1)
    with pytest.raises(ValueError, match="no value type"):
        driver.cuPointerGetAttribute(999, 0)

    driver_recorder.handlers["cuMemRangeGetAttribute"] = lambda data, *_: write_memory(data, "3i", 0, 1, -2)
    accessed_by = driver.CUmem_range_attribute.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY
    assert driver.cuMemRangeGetAttribute(12, accessed_by, 0, 0)[1] == [0, 1, -2]

    driver_recorder.handlers["cuCoredumpGetAttribute"] = lambda _, text, size: write_memory(text, "5s", b"core")
    assert driver.cuCoredumpGetAttribute(driver.CUcoredumpSettings.CU_COREDUMP_FILE)[1] == b"core"


JIT = driver.CUjit_option
LOG_OPTIONS = [JIT.CU_JIT_WALL_TIME, JIT.CU_JIT_ERROR_LOG_BUFFER, JIT.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]


def test_jit_outputs_are_written_back_after_failure_and_list_is_reusable(driver_recorder):
    sizes = []

    def load_module(_, __, ___, ____, values):
        sizes.append(read_memory(values + 16, "I"))
        write_memory(values, "f", 1.5)
        write_memory(read_memory(values + 8, "P"), "3s", b"bad")
        write_memory(values + 16, "I", 3)
        return 218

    driver_recorder.handlers["cuModuleLoadDataEx"] = load_module
    values = [0.0, bytearray(16), 16]
    for _ in range(2):
        driver.cuModuleLoadDataEx(b"ptx", 3, LOG_OPTIONS, values)
        assert (values[0], values[1][: values[2]]) == (1.5, b"bad")
    assert sizes == [16, 16]


def test_link_options_are_written_until_the_link_state_is_destroyed(driver_recorder):
    slots = []

    def create_link_state(_, __, values, state):
        slots.append(values)
        write_memory(state, "P", 8)

    driver_recorder.handlers["cuLinkCreate"] = create_link_state
    driver_recorder.handlers["cuLinkComplete"] = lambda *_: write_memory(slots[0], "f", 2.5)
    values = [0, bytearray(16), 16]
    state = int(driver.cuLinkCreate(3, LOG_OPTIONS, values)[1])
    gc.collect()
    driver.cuLinkComplete(state)
    assert values[0] == 2.5
    driver.cuLinkDestroy(state)
    values[1].clear()


def test_log_size_larger_than_buffer_is_rejected(driver_recorder):
    with pytest.raises(ValueError, match="has length 16, but CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES is 17"):
        driver.cuModuleLoadDataEx(b"ptx", 3, LOG_OPTIONS, [0, bytearray(16), 17])

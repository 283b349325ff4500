# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import ctypes
import gc
import random

import numpy as np
import pytest
from bindings_support.recorder import read_memory
from cuda.bindings import driver

INTEGER_TYPES = [getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_char), ("b", ctypes.c_double))


@pytest.fixture
def launch(driver_recorder):
    """Return a function that launches a kernel and returns the bytes of each argument that C receives."""

    def launch_kernel(parameters, *sizes):
        received = []

        def c_handler(*words):
            pointers = read_memory(words[9], f"{len(sizes)}P") if sizes else []
            assert all(pointer % min(size, 8) == 0 for pointer, size in zip(pointers, sizes, strict=True))
            received.extend(map(ctypes.string_at, pointers, sizes))

        driver_recorder.handlers["cuLaunchKernel"] = c_handler
        driver.cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0, parameters, 0)
        return received

    return launch_kernel


def create_random_argument(rng):
    cls = rng.choice([*INTEGER_TYPES, ctypes.c_float, ctypes.c_double, ctypes.c_bool, ctypes.c_void_p, ctypes.c_size_t])
    if cls in (ctypes.c_float, ctypes.c_double):
        value = rng.choice([rng.uniform(-1e6, 1e6), rng.randrange(99), float("inf")])
    else:
        value = cls(rng.getrandbits(rng.choice([1, 7, 30, 60, 64]))).value or 0
    return rng.choice([value, value, cls(value), np.array(value)[()]]), cls, bytes(cls(value))


@pytest.mark.parametrize("count", [1, 3, 16, 512, 513, 4096])
def test_arguments_have_the_same_bytes_as_ctypes(launch, count):
    rng = random.Random(count)
    values, types, expected = zip(*(create_random_argument(rng) for _ in range(count)), strict=True)
    assert launch((values, types), *map(len, expected)) == list(expected)


def test_characters_structs_enums_and_handles_are_packed(launch):
    pair, pointer, member = Pair(b"x", 2.5), driver.CUdeviceptr(99), driver.CUresult(2)
    values = b"a", "é", -3, pair, pointer, member, pointer, None
    types = ctypes.c_char, ctypes.c_wchar, ctypes.c_char, None, None, None, ctypes.c_void_p, ctypes.c_void_p
    slot = bytes(ctypes.c_void_p(pointer.getPtr()))
    expected = [b"a", b"\xe9\0\0\0", b"\xfd", bytes(pair), bytes(ctypes.c_uint64(99)), b"\2\0\0\0", slot, bytes(8)]
    assert launch((values, types), *map(len, expected)) == expected


def test_address_or_buffer_of_pointers_is_passed_unchanged(launch, driver_recorder):
    number = ctypes.c_int(7)
    array = np.array([ctypes.addressof(number)], np.uint64)
    for form in (array, array.ctypes.data, (ctypes.c_void_p * 1)(ctypes.addressof(number))):
        assert launch(form, 4) == [bytes(number)]
    for form in (None, 0, ((), ())):
        launch(form)
        assert driver_recorder.calls[-1][10] == 0


@pytest.mark.parametrize("cls", INTEGER_TYPES)
def test_out_of_range_integer_raises_overflow_error(launch, driver_recorder, cls):
    value_count = 2 ** (8 * ctypes.sizeof(cls))
    min_value = -value_count // 2 if cls(-1).value < 0 else 0
    for value in (min_value - 1, min_value + value_count):
        with pytest.raises(OverflowError, match="element 1"):
            launch(((0, value), (cls, cls)))
    assert driver_recorder.calls == []


@pytest.mark.parametrize(
    "parameters",
    [
        ([1], [ctypes.c_int]),
        ((1, 2), (ctypes.c_int,)),
        ((1,), (int,)),
        ((1,), (np.int32,)),
        ((1,), ([],)),
        ((b"x",), (ctypes.c_char_p,)),
        ((1.0,), (ctypes.c_longdouble,)),
        ((Pair(),), (Pair,)),
        ((1,), (None,)),
        ((None,), (None,)),
        ((2.5,), (ctypes.c_int,)),
        (("1",), (ctypes.c_float,)),
        ((ctypes.c_int(1),), (ctypes.c_int64,)),
        [1, 2],
    ],
)
def test_malformed_arguments_raise_type_error(launch, driver_recorder, parameters):
    with pytest.raises(TypeError, match="kernelParams"):
        launch(parameters)
    assert driver_recorder.calls == []


def test_out_of_range_float_raises_overflow_error(launch):
    with pytest.raises(OverflowError):
        launch(((1e39,), (ctypes.c_float,)))


def test_struct_member_retains_its_kernel_arguments():
    node = driver.CUgraphNodeParams()
    node.kernel.kernelParams = (7, Pair(b"x", 2.5)), (ctypes.c_int, None)
    gc.collect()
    _reallocations = [Pair(b"y", 0.5) for _ in range(100)]
    number, pair = read_memory(node.kernel.kernelParams, "2P")
    assert (read_memory(number, "i"), read_memory(pair, "cd")) == (7, [b"x", 2.5])


@pytest.mark.parametrize(
    ("value", "cls", "expected"),
    [
        (ctypes.c_float(0.1), ctypes.c_double, ctypes.c_double(13421773 / 2**27)),
        (ctypes.c_float(-2.5), ctypes.c_double, ctypes.c_double(-2.5)),
        (ctypes.c_int(256), ctypes.c_bool, b"\1"),
        (ctypes.c_double(0), ctypes.c_bool, b"\0"),
    ],
)
def test_ctypes_scalar_is_converted_to_its_declared_type(launch, value, cls, expected):
    assert launch(((value,), (cls,)), ctypes.sizeof(cls)) == [bytes(expected)]


@pytest.mark.parametrize(("value", "cls"), [(ctypes.c_double(1), ctypes.c_float), (ctypes.c_int(1), ctypes.c_double)])
def test_other_ctypes_conversions_are_rejected(launch, value, cls):
    with pytest.raises(TypeError, match="element 0"):
        launch(((value,), (cls,)))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Which array dtypes a pointer accepts, which parameters accept arrays, and which records a struct accepts."""

import ctypes
import re

import numpy as np
import pytest
from cuda.core import LaunchConfig, ObjectCode, Program, launch
from cuda.core.utils import StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
TYPES = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
enum class Id : long long {};
struct Pair { int count; float weight; };
struct Size { int rows, columns; };
struct Nested { Pair pairs[2]; const float* data; __half scale; short tag; union { int i; float f; } any; };
struct Complex { float re, im; };
struct Span { const float* data; };
"""
Pair = np.dtype([("count", "i4"), ("weight", "f4")])
SwappedPair = np.dtype([("weight", "f4"), ("count", "i4")])


def create_nested_dtype(pair=Pair, data="u8", scale="f2", any="f4"):
    return np.dtype([("pairs", pair, 2), ("data", data), ("scale", scale), ("tag", "i2"), ("any", any)])


@pytest.fixture
def echo(compile_kernel, allocate_pinned, stream):
    """Return a function that passes `value` to a parameter of C++ type `type` and returns the bytes received."""

    def launch_echo(type, value):
        kernel = compile_kernel(
            f'{TYPES} extern "C" __global__ void k(char* out, {type} v) {{ memcpy(out, &v, sizeof v); }}'
        )
        out, view = allocate_pinned("u1", kernel.arguments_info[1].size)
        launch(stream, SINGLE_THREAD, kernel, out, value)
        stream.sync()
        return view.tobytes()

    return launch_echo


@pytest.fixture(params=["numpy", "view"])
def create_array(request, allocate_pinned):
    """Return a function that allocates an array of `dtype`, and returns it and its address as bytes."""

    def create(dtype):
        buffer, array = allocate_pinned(dtype, 16)
        if request.param == "view":
            array = StridedMemoryView.from_buffer(buffer, (16,), dtype=dtype)
        return array, int(buffer.handle).to_bytes(8, "little")

    return create


@pytest.mark.parametrize(
    ("type", "accepted_dtypes", "rejected_dtypes"),
    [
        ("float4*", "f4 c8 f2 i2 u1 f4,f4", "f8 i4 u4 i8 c16"),
        ("const double2*", "f8 c16 f4", "i8 c8"),
        ("__nv_bfloat162*", "u2 i4 u1", "f2 f4"),
        ("__half2*", "f2 u4", "f4 f8"),
        ("__nv_fp8_e4m3*", "u1 i1", "f4 f2 u2 ?"),
        ("__nv_fp8x4_e5m2*", "u1 u4", "f4 f2"),
        ("int4*", "i4 f4 f8 f2 u1", ""),
        ("unsigned char*", "u1 f8 ?", ""),
        ("Id*", "i8 u8", "f8 i4"),
        ("Pair*", "i4,f4 f4 u1", ""),
        ("Span", "f4", "f8"),
    ],
)
def test_pointer_checks_dtype(echo, create_array, type, accepted_dtypes, rejected_dtypes):
    for dtype in accepted_dtypes.split():
        array, address = create_array(dtype)
        assert echo(type, array) == address, dtype
    for dtype in rejected_dtypes.split():
        with pytest.raises(TypeError, match=f"argument 2 is an? {np.dtype(dtype).name} array, but the kernel reads"):
            echo(type, create_array(dtype)[0])


@pytest.mark.parametrize("type", ["__nv_fp8_e4m3*", "const __nv_fp8x2_e4m3*"])
def test_float8_pointer_checks_format(echo, allocate_pinned, type):
    ml_dtypes, buffer = pytest.importorskip("ml_dtypes"), allocate_pinned("u1", 16)[0]
    view = StridedMemoryView.from_buffer(buffer, (16,), dtype=ml_dtypes.float8_e4m3fn)
    assert echo(type, view) == int(buffer.handle).to_bytes(8, "little")
    with pytest.raises(TypeError, match="is a float8_e5m2 array, but the kernel reads float8_e4m3fn"):
        echo(type, view.view(dtype=ml_dtypes.float8_e5m2))


@pytest.mark.parametrize("type", ["size_t", "long long", "Id", "double", "Pair"])
def test_array_is_rejected_for_a_value(echo, create_array, type):
    with pytest.raises(TypeError, match=r"argument 2 is an array, .* array\.item\(\)"):
        echo(type, create_array("i8")[0])
    with pytest.raises(TypeError, match="argument 2 is None"):
        echo(type, None)


def test_torch_scalar_is_rejected_for_a_count(echo):
    count = (pytest.importorskip("torch").arange(10) < 5).sum()
    with pytest.raises(TypeError, match="is an array"):
        echo("size_t", count)
    assert echo("size_t", count.item()) == (5).to_bytes(8, "little")


@pytest.mark.parametrize("type", ["size_t", "long long"])
def test_buffer_is_an_address_for_a_64_bit_integer(echo, allocate_pinned, type):
    buffer = allocate_pinned("u1")[0]
    assert echo(type, buffer) == int(buffer.handle).to_bytes(8, "little")


def test_array_is_an_address_for_a_ptx_parameter(allocate_pinned, stream):
    ptx = Program('extern "C" __global__ void k(int* out) { *out = 7; }', "c++").compile("ptx").code
    array = allocate_pinned("i4")[1]
    launch(stream, SINGLE_THREAD, ObjectCode.from_ptx(ptx).get_kernel("k"), array)
    stream.sync()
    assert array[0] == 7


def create_record(dtype, library):
    """Return a record of `dtype` whose bytes are 1, 2, 3 and so on."""
    data = bytes(range(1, np.dtype(dtype).itemsize + 1))
    if library == "numpy":
        return np.frombuffer(data, dtype)[0]
    return np.ctypeslib.as_ctypes_type(np.dtype(dtype)).from_buffer_copy(data)


@pytest.mark.parametrize("library", ["numpy", "ctypes"])
@pytest.mark.parametrize(
    ("type", "dtype"),
    [
        ("Pair", Pair),
        ("Pair", "u4,f4"),
        ("Pair", [("storage", "u8", 1)]),
        ("Pair", [("storage", "i1", 8)]),
        ("Size", [("shape", "i4", 2)]),
        ("Size", [("dtype", "i4"), ("rows", "i4")]),
        ("float2", "f4,f4"),
        ("Span", [("data", "u8")]),
        ("Nested", create_nested_dtype(scale="u2")),
        ("Nested", create_nested_dtype(data="i8", scale="i2", any="i4")),
        ("Nested", "i4,f4,i4,f4,u8,u2,i2,f4"),
    ],
)
def test_record_with_equivalent_fields_is_passed(echo, library, type, dtype):
    record = create_record(dtype, library)
    assert echo(type, record) == echo(type, record) == bytes(range(1, np.dtype(dtype).itemsize + 1))


@pytest.mark.parametrize("library", ["numpy", "ctypes"])
@pytest.mark.parametrize(
    ("type", "dtype", "field"),
    [
        ("Pair", SwappedPair, "weight (float32 at offset 4)"),
        ("Pair", "f4,i4", "count (int32 at offset 0)"),
        ("Pair", "i4,i4", "weight"),
        ("Pair", [("count", "i8")], "weight"),
        ("Pair", "i2,i2,f4", "count"),
        ("Pair", ">i4,>f4", "count"),
        ("Size", [("columns", "i4"), ("rows", "i4")], "columns (int32 at offset 4)"),
        ("float2", "f4,i4", "y"),
        ("Nested", create_nested_dtype(pair=np.dtype("i4,u4"), scale="u2"), "pairs[0].weight"),
        ("Nested", create_nested_dtype(data="f8", scale="u2"), "data (pointer at offset 16)"),
    ],
)
def test_record_with_conflicting_field_is_rejected(echo, library, type, dtype, field):
    # A valid record of the same class must not disable the check.
    echo(type, create_record(f"V{np.dtype(dtype).itemsize}", "numpy"))
    for _ in range(2):
        with pytest.raises(TypeError, match=re.escape(f"but {type} has the field {field}")):
            echo(type, create_record(dtype, library))


def test_ctypes_inheritance_unions_and_bit_fields_are_accepted(echo):
    class Base(ctypes.Structure):
        _fields_ = (("low", ctypes.c_int, 16), ("high", ctypes.c_int, 16))

    class Number(ctypes.Union):
        _fields_ = (("integer", ctypes.c_int), ("real", ctypes.c_float))

    class Derived(Base):
        _fields_ = (("number", Number),)

    assert echo("Pair", Derived(1, 0, Number(real=2))) == np.array((1, 2), Pair).tobytes()


def test_typed_scalar_is_checked_against_struct_fields(echo):
    assert echo("Size", np.uint64(2 << 32 | 1)) == np.array([1, 2], "i4").tobytes()
    assert echo("Complex", 1 + 2j) == echo("Complex", np.complex64(1 + 2j)) == np.array([1, 2], "f4").tobytes()
    with pytest.raises(OverflowError, match="too large"):
        echo("Complex", 1e300j)
    for value in (np.float64(1), np.complex64(1), 1j, 1, 1.0):
        with pytest.raises(TypeError, match="argument 2"):
            echo("Pair", value)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Argument conversion for each value type and each source of signature information."""

import ctypes
import enum
import pickle
import random
import struct

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Kernel, LaunchConfig, ObjectCode, Program, launch

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

SINGLE_THREAD = LaunchConfig(grid=1, block=1)
TYPES = """
struct Box { char tag; double value; };
struct Wrapped { long long value; };
enum Colour { RED, GREEN };
struct Meters { float value; };
struct Index { int value; };
struct Handle { const float* data; };
struct Encoded { unsigned short bits; __device__ Encoded(float) {} };
struct Tag {};
struct Tagged : Tag { long long value; };
struct __nv_fp8_e4m3 { unsigned char bits; };
struct __nv_fp8_e5m2 { unsigned char bits; };
struct __nv_fp8_e8m0 { unsigned char bits; };
struct __half { unsigned short bits; };
struct __nv_bfloat16 { unsigned short bits; };
"""
ECHO = "__global__ void k(char* out, {} value) {{ memcpy(out, &value, sizeof value); }}"


class Box(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_char), ("value", ctypes.c_double))


class Colour(enum.IntEnum):
    GREEN = 1


@pytest.fixture
def echo(compile_kernel, allocate_pinned, stream):
    """Return a function that passes `value` to a parameter of C++ type `type` and returns the bytes received."""

    def launch_echo(type, value, kernel=None):
        kernel = kernel or compile_kernel(TYPES + 'extern "C" ' + ECHO.format(type))
        out, view = allocate_pinned("u1", kernel.arguments_info[1].size)
        # The second launch uses the fast paths that the first one cached.
        received = []
        for _ in range(2):
            view[:] = 0xEE
            launch(stream, SINGLE_THREAD, kernel, out, value)
            stream.sync()
            received.append(view.tobytes())
        assert received[0] == received[1]
        return received[0]

    return launch_echo


def test_python_float_converts_to_float_parameter(echo):
    assert echo("float", 2.5) == struct.pack("f", 2.5)


@pytest.mark.parametrize(
    ("type", "layout", "pairs"),
    [
        ("float", "f", [(3, 3), (np.float64(0.1), 0.1), (np.int32(3), 3), (ctypes.c_double(1.5), 1.5), (True, 1)]),
        ("float", "f", [(2**24 + 1, 2**24), (2**60 + 2**36 + 1, 2**60 + 2**37), (float("-inf"), float("-inf"))]),
        ("double", "d", [(0.1, 0.1), (np.float32(0.5), 0.5), (2**70, 2.0**70), (ctypes.c_float(2), 2)]),
        (
            "int",
            "i",
            [(-(2**31), -(2**31)), (4.0, 4), (np.int64(-5), -5), (np.uint32(2**32 - 1), -1), (Colour.GREEN, 1)],
        ),
        ("unsigned char", "B", [(255, 255), (np.int8(-1), 255), (ctypes.c_int(7), 7), (np.True_, 1)]),
        ("size_t", "N", [(2**64 - 1, 2**64 - 1), (np.int32(3), 3), (driver.CUdeviceptr(9), 9)]),
        ("long long", "q", [(-(2**63), -(2**63)), (2**63 - 1, 2**63 - 1), (np.longlong(-2), -2)]),
        ("bool", "?", [(True, True), (0, False), (np.True_, True), (ctypes.c_bool(True), True)]),
        ("Colour", "i", [(Colour.GREEN, 1), (np.int32(1), 1)]),
        ("__half", "e", [(1.5, 1.5), (np.float16(0.1), np.float16(0.1)), (np.uint16(0x3C00), 1.0), (2, 2)]),
        ("__nv_bfloat16", "H", [(1.0, 0x3F80), (1 + 2**-8, 0x3F80), (1 + 2**-8 + 2**-40, 0x3F81), (-2, 0xC000)]),
        ("float4", "4f", [((1, 2.5, np.float32(3), 4), (1, 2.5, 3, 4)), ((ctypes.c_float * 4)(5, 6), (5, 6, 0, 0))]),
        ("float2", "2f", [(1 + 2j, (1, 2)), (np.complex64(3j), (0, 3)), (np.complex128(4 + 1j), (4, 1))]),
        ("int3", "3i", [([1, -2, 3], (1, -2, 3))]),
        ("Wrapped", "q", [(7, 7), (np.int64(-7), -7), (struct.pack("q", 8), 8)]),
        ("Meters", "f", [(3, 3), (np.int32(3), 3), (np.float64(0.5), 0.5), (struct.pack("f", 8), 8)]),
        ("Tagged", "q", [(-3, -3)]),
        ("Index", "i", [(3, 3), (4.0, 4), (np.int64(-7), -7)]),
        ("Handle", "P", [(64, 64), (None, 0), (struct.pack("P", 8), 8), ((ctypes.c_void_p * 1)(16), 16)]),
        ("Encoded", "e", [(np.float16(3), 3), (np.uint16(0x3C00), 1)]),
        ("__nv_fp8_e4m3", "B", [(3, 0x44), (-448.0, 0xFE), (2**-9, 1), (np.uint8(3), 3), (float("nan"), 0x7F)]),
        ("__nv_fp8_e5m2", "B", [(3, 0x42), (57344, 0x7B), (np.float32(-0.0), 0x80)]),
        ("__nv_fp8_e8m0", "B", [(1, 127), (0.25, 125), (2.0**-127, 0)]),
        ("const float*", "P", [(None, 0), (2**63, 2**63), (ctypes.c_void_p(64), 64), (driver.CUdeviceptr(64), 64)]),
    ],
)
def test_values_convert_as_in_c(echo, type, layout, pairs):
    for value, expected in pairs:
        assert echo(type, value) == struct.pack(layout, *np.atleast_1d(np.array(expected, object))), value


@pytest.mark.parametrize("value", [Box(b"x", 2.5), np.array((b"x", 2.5), np.dtype("S1,f8", align=True))[()]])
def test_struct_is_passed_by_value(echo, value):
    assert struct.unpack("cd", echo("Box", value)) == (b"x", 2.5)


@pytest.mark.parametrize(
    ("type", "error", "values"),
    [
        ("int", OverflowError, [2**32 + 5, 2**31, -(2**31) - 1, np.int64(2**40), 1e30]),
        ("int", TypeError, [2.5, np.float32(2.5), float("nan"), None, "1", b"abcd", 1j, (1,), np.array([1], "i4")]),
        ("size_t", OverflowError, [-1, 2**64, np.int32(-1)]),
        ("bool", OverflowError, [2]),
        ("float", OverflowError, [1e39, 2**200, 2**2000]),
        ("float", TypeError, ["1.0", None, 1j, np.complex64(1)]),
        ("__half", OverflowError, [1e6]),
        ("__half", TypeError, [np.int16(3), ctypes.c_short(3)]),
        ("__nv_bfloat16", TypeError, [np.int16(3)]),
        ("__nv_fp8_e4m3", OverflowError, [465, float("inf"), 2**2000]),
        ("__nv_fp8_e4m3", TypeError, [np.int8(3)]),
        ("__nv_fp8_e8m0", ValueError, [3, 0, -1.0, 2.0**128]),
        ("Encoded", TypeError, [3, 3.0, np.float32(3)]),
        ("Index", TypeError, [2.5, (ctypes.c_float * 1)(3)]),
        ("float2", TypeError, [np.int64(3), np.uint64(3), (ctypes.c_int * 2)(1, 2)]),
        ("float4", TypeError, [1.0, (1, 2, 3), (1, 2, 3, "4"), bytes(12)]),
        ("Box", TypeError, [1, 2.5, bytes(15), ctypes.c_int(1), (b"x", 2.5)]),
        ("const float*", TypeError, [2.0, "x", [1.0], np.float32(1)]),
        ("const float*", OverflowError, [-1]),
    ],
)
def test_invalid_value_is_rejected_with_argument_position(echo, type, error, values):
    for value in values:
        with pytest.raises(error, match=r"^k\(char\* out, .* value\): argument 2 (is|has) ") as raised:
            echo(type, value)
        assert raised.type is error


def test_empty_struct_accepts_a_placeholder(compile_kernel, allocate_pinned, stream):
    kernel, (out, view) = (
        compile_kernel(TYPES + 'extern "C" __global__ void k(Tag, int* out) { *out += 1; }'),
        allocate_pinned("i4"),
    )
    for placeholder in (0, np.int8(0), b"\0"):
        launch(stream, SINGLE_THREAD, kernel, placeholder, out)
    stream.sync()
    assert view[0] == 3


@pytest.mark.parametrize(("type", "dtype_name"), [("__nv_fp8_e4m3", "float8_e4m3fn"), ("__nv_fp8_e5m2", "float8_e5m2")])
def test_float8_rounds_to_nearest_even(compile_kernel, allocate_pinned, stream, type, dtype_name):
    dtype = np.dtype(getattr(pytest.importorskip("ml_dtypes"), dtype_name))
    exact = np.arange(0x7F if "e4m3" in type else 0x7C, dtype="u1").view(dtype).astype("f4")
    midpoints = (exact[1:] + exact[:-1]) / 2
    values = np.concatenate([exact, -midpoints, np.nextafter(midpoints, 0), np.nextafter(midpoints, np.inf)])
    kernel, (out, view) = compile_kernel(TYPES + 'extern "C" ' + ECHO.format(type)), allocate_pinned("u1", len(values))
    for index, value in enumerate(values.tolist()):
        launch(stream, SINGLE_THREAD, kernel, out.handle + index, value)
    stream.sync()
    assert view.tobytes() == values.astype(dtype).tobytes()


def test_ml_dtypes_scalar_is_a_number(echo):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    assert echo("float", ml_dtypes.bfloat16(1.5)) == struct.pack("f", 1.5)
    assert echo("__nv_bfloat16", ml_dtypes.bfloat16(1.0)) == struct.pack("H", 0x3F80)
    assert echo("__nv_fp8_e4m3", ml_dtypes.float8_e5m2(3)) == b"\x44"


@pytest.mark.parametrize("type", ["__half", "Meters", "__nv_fp8_e4m3"])
def test_number_is_rejected_for_a_struct_that_only_ptx_describes(echo, device, type):
    ptx = Program(TYPES + 'extern "C" ' + ECHO.format(type), "c++").compile("ptx").code
    kernel = ObjectCode.from_ptx(ptx).get_kernel("k")
    for number in (3, 3.0):
        with pytest.raises(TypeError, match=r"argument 2 is an? (int|float), but the kernel expects . bytes"):
            echo(None, number, kernel)
    typed_scalar = np.dtype(f"u{kernel.arguments_info[1].size}").type(7)
    assert echo(None, typed_scalar, kernel) == typed_scalar.tobytes()


def test_error_raised_by_argument_is_preserved_and_annotated(echo):
    error = ValueError("is raised by the argument itself")

    class Failing:
        def __int__(self):
            raise error

    with pytest.raises(ValueError, match="argument itself") as raised:
        echo("int", Failing())
    assert (raised.value, error.__notes__) == (error, ["while reading k(char* out, int value): argument 2"])


@pytest.mark.parametrize("count", [0, 1, 3])
def test_wrong_argument_count_reports_signature(compile_kernel, stream, count):
    kernel = compile_kernel('extern "C" ' + ECHO.format("const float*"))
    with pytest.raises(TypeError, match=rf"k\(char\* out, const float\* value\) takes 2 arguments, but got {count}"):
        launch(stream, SINGLE_THREAD, kernel, *[0] * count)


def test_each_signature_source_converts_arguments(echo, device):
    source = 'extern "C" ' + ECHO.format("float")
    exact = Program(source, "c++").compile("cubin")
    mangled = Program(ECHO.format("float"), "c++").compile("cubin")
    ptx = ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry k(.param .u64 o, .param .f32 v) {"
    ptx += ".reg .b64 %a; .reg .f32 %f; ld.param.u64 %a, [o]; ld.param.f32 %f, [v]; st.f32 [%a], %f; ret; }"
    kernels = {
        "k(char*, float)": pickle.loads(pickle.dumps(exact)).get_kernel("k"),
        "k(char*, float) ": ObjectCode.from_cubin(mangled.code).get_kernel("_Z1kPcf"),
        "k(<64-bit integer>, <32-bit float>)": ObjectCode.from_ptx(b"\xef\xbb\xbf" + ptx.encode()).get_kernel("k"),
        "k(<8 bytes>, <4 bytes>)": Kernel.from_handle(int(exact.get_kernel("k").handle)),
    }
    for expected_signature, kernel in kernels.items():
        assert str(kernel.signature) == expected_signature.strip()
        assert echo(None, 2.5, kernel) == struct.pack("f", 2.5)
        assert echo(None, 3, kernel) == struct.pack("i" if "bytes" in expected_signature else "f", 3)


@pytest.mark.parametrize("count", [16, 500])
def test_random_scalar_signatures_receive_expected_bytes(compile_kernel, allocate_pinned, stream, count):
    generator = random.Random(count)
    dtypes = {"signed char": "i1", "unsigned short": "u2", "int": "i4", "size_t": "u8", "float": "f4", "double": "f8"}
    types = generator.choices([*dtypes], k=count)
    source = f'extern "C" __global__ void k(char* out, {", ".join(f"{type} a{n}" for n, type in enumerate(types))}) {{'
    source += "".join(f"*({type}*)(out + {8 * n}) = a{n};" for n, type in enumerate(types)) + "}"
    out, view = allocate_pinned("u1", 8 * count)
    for _ in range(3):
        typed = [np.frombuffer(generator.randbytes(3) + b"\x01" * 5, dtypes[type])[0] for type in types]
        forms = [(scalar, scalar.item(), np.ctypeslib.as_ctypes_type(scalar.dtype)(scalar.item())) for scalar in typed]
        launch(stream, SINGLE_THREAD, compile_kernel(source), out, *map(generator.choice, forms))
        stream.sync()
        assert view.tobytes() == b"".join(scalar.tobytes().ljust(8, b"\0") for scalar in typed)


@pytest.mark.parametrize("form", ['extern "C"', "", "template <int>"])
def test_random_mixed_signatures_convert_or_enqueue_nothing(form, allocate_pinned, stream):
    generator = random.Random(form)
    # By type: the struct format, a generator of field values, a constructor for the argument, and an invalid value.
    type_specs = {
        "Colour": ("i", lambda: (1,), Colour, 0.5),
        "bool": ("?", lambda: (generator.random() < 0.5,), bool, 2),
        "short": ("h", lambda: (generator.randrange(-(2**15), 2**15),), int, 2**15),
        "double": ("d", lambda: (generator.uniform(-1e300, 1e300),), float, 1j),
        "const Box*": ("P", lambda: (generator.getrandbits(64),), int, 1.0),
        "uchar3": ("3B", lambda: tuple(generator.randbytes(3)), lambda *lanes: lanes, (1, 2, 256)),
        "double2": ("2d", lambda: (generator.random(), generator.random()), complex, (1,)),
        "Box": ("cd", lambda: (generator.randbytes(1), generator.random()), Box, bytes(9)),
    }
    types = generator.choices([*type_specs], k=20)
    source = f"{TYPES}{form} __global__ void k(char* out, {', '.join(f'{t} a{n}' for n, t in enumerate(types))}) {{"
    source += "".join(f"memcpy(out + {16 * n}, &a{n}, sizeof a{n});" for n in range(20)) + "}"
    name = "k<1>" if "template" in form else "k"
    kernel = Program(source, "c++").compile("cubin", [name]).get_kernel(name)
    out, view = allocate_pinned("u1", 16 * 20)
    for _ in range(20):
        expected = [type_specs[type][1]() for type in types]
        values = [type_specs[type][2](*fields) for type, fields in zip(types, expected, strict=True)]
        invalid_index, view[:] = generator.randrange(20), 0
        with pytest.raises((TypeError, OverflowError), match=f"argument {invalid_index + 2} "):
            launch(
                stream,
                SINGLE_THREAD,
                kernel,
                out,
                *values[:invalid_index],
                type_specs[types[invalid_index]][3],
                *values[invalid_index + 1 :],
            )
        stream.sync()
        assert not view.any()
        launch(stream, SINGLE_THREAD, kernel, out, *values)
        stream.sync()
        assert [struct.unpack_from(type_specs[type][0], view, 16 * n) for n, type in enumerate(types)] == expected


def test_struct_larger_than_inline_storage_is_passed(compile_kernel, allocate_pinned, stream):
    kernel = compile_kernel(
        'struct S { int a[4000]; }; extern "C" __global__ void k(int* out, S s) { *out = s.a[3999]; }'
    )
    out, view = allocate_pinned("i4")
    launch(stream, SINGLE_THREAD, kernel, out, (ctypes.c_int * 4000)(*range(4000)))
    stream.sync()
    assert view[0] == 3999

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Seeded random kernels receive the bytes that a C++ call would pass, or the launch raises and enqueues nothing."""

import ctypes
import pickle
import random
import struct

import numpy as np
import pytest
from cuda.core import LaunchConfig, ObjectCode, Program, launch

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

SLOT_SIZE = 32
PREAMBLE = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
template <class T> struct Traits { using type = T; };
namespace geometry { struct Point { float x; int id; }; inline namespace v2 { struct Meters { float value; }; } }
struct Path { geometry::Point points[2]; double length; };
enum class Mode : short { FAST, EXACT };
// Debugging information has the size of a pointee only if the program uses that type.
__device__ Path used_path;
using Row = const float[2];
"""
# "@" stands for the parameter list and the body.
FORMS = {
    "plain": "__global__ void k@",
    "extern C": 'extern "C" __global__ void k@',
    "nested namespace": 'namespace a { namespace b { extern "C" __global__ void k@ } }',
    "inline namespace": "namespace a { inline namespace v1 { __global__ void k@ } }",
    "overload": "__global__ void k(double*) {} __global__ void k@",
    "device overload": 'template <class T> __device__ void k(T) {} extern "C" __global__ void k@',
    "macro": '#define NAME k\n#define KERNEL extern "C" __global__ void\nKERNEL NAME@',
    "header": 'extern "C" __global__ void k@',
    "dependent": "template <TEMPLATE_PARAMETERS> __global__ void k@",
    "explicit instantiation": "template <TEMPLATE_PARAMETERS> __global__ void k@\n"
    "template __global__ void k<TYPES>(char*, TYPES);",
}
POINT = np.dtype([("x", "f4"), ("id", "i4")])
PATH = np.dtype([("points", POINT, 2), ("length", "f8")])
SWAPPED_PATH = np.dtype([("points", "i4,f4", 2), ("length", "f8")])


def encode_small_float(number, exponent_bits, mantissa_bits):
    """Return the encoding of `number`, a positive integer that the format represents exactly."""
    exponent = number.bit_length() - 1
    code = (exponent + 2 ** (exponent_bits - 1) - 2 << mantissa_bits) + (number << mantissa_bits >> exponent)
    return code.to_bytes((exponent_bits + mantissa_bits + 1) // 8, "little")


def generate_cases(generator, create_array):
    """Return the valid arguments, the bytes that each must arrive as, and the invalid arguments, by C++ type."""
    first, second = generator.randint(1, 7), generator.randint(1, 7)
    numbers = [first, float(first), np.int32(first), np.float64(first), ctypes.c_float(first)]
    pairs = [(first, second), [float(first), np.int64(second)]]
    floats, doubles, halves, raw_bytes = map(create_array, ["f4", "f8", "f2", "u1"])
    path = np.array(([(first, second), (second, first)], 0.5), PATH)[()]
    cases = {
        "int": (numbers, struct.pack("i", first), [0.5, 2**31, floats]),
        "size_t": (numbers, struct.pack("N", first), [-1, doubles, None]),
        "Mode": (numbers, struct.pack("h", first), [0.5, 2**16]),
        "float": (numbers, struct.pack("f", first), [1j, "1", 1e39]),
        "double": (numbers, struct.pack("d", first), [doubles, (1,)]),
        "geometry::Meters": (numbers, struct.pack("f", first), [(ctypes.c_int * 1)(1), bytes(8)]),
        "float2": (pairs, struct.pack("2f", first, second), [1.0, np.int64(1), floats]),
        "uchar2": (pairs, bytes([first, second]), [(1, 256), (1, 2, 3)]),
        "geometry::Point": (
            [path["points"][0], np.ctypeslib.as_ctypes_type(POINT)(first, second)],
            struct.pack("fi", first, second),
            [1, floats, np.zeros((), "i4,f4")[()]],
        ),
        "Path": (
            [path, path.tobytes(), np.ctypeslib.as_ctypes_type(PATH).from_buffer_copy(path)],
            struct.pack("fifid", first, second, second, first, 0.5),
            [bytes(16), np.zeros((), SWAPPED_PATH)[()]],
        ),
    }
    for scalar_type, pair_type, bit_counts in [
        ("__half", "__half2", (5, 10)),
        ("__nv_bfloat16", "__nv_bfloat162", (8, 7)),
        ("__nv_fp8_e4m3", "__nv_fp8x2_e4m3", (4, 3)),
        ("__nv_fp8_e5m2", "__nv_fp8x2_e5m2", (5, 2)),
    ]:
        codes = [encode_small_float(number, *bit_counts) for number in (first, second)]
        cases[scalar_type] = numbers, codes[0], [1e39, np.dtype(f"i{len(codes[0])}").type(3)]
        cases[pair_type] = pairs, b"".join(codes), [3, (1, 1e39)]
    for pointer_type, valid_array, invalid_arrays in [
        ("const float*", floats, [doubles, floats[::2]]),
        ("Row*", floats, [doubles, halves]),
        ("float4*", halves, [doubles, floats[1:5]]),
        ("__nv_bfloat162*", raw_bytes, [halves, floats]),
        ("const __nv_fp8_e4m3*", raw_bytes, [floats]),
        ("Path*", doubles, [doubles[1:], 1.0]),
    ]:
        cases[pointer_type] = (
            [valid_array, valid_array.ctypes.data],
            struct.pack("P", valid_array.ctypes.data),
            invalid_arrays,
        )
    return cases


def compile_echo_kernel(form, types, directory):
    """Return code in which one kernel copies each parameter after the first to its slot."""
    is_template = "TEMPLATE_PARAMETERS" in FORMS[form]
    declared_types = [f"typename Traits<T{index}>::type" for index in range(len(types))] if is_template else types
    parameters = "".join(f", {type} a{index}" for index, type in enumerate(declared_types))
    body = "".join(f"memcpy(out + {SLOT_SIZE * index}, &a{index}, sizeof a{index});" for index in range(len(types)))
    source = PREAMBLE + FORMS[form].replace("@", f"(char* out{parameters}) {{ {body} }}")
    source = source.replace("TEMPLATE_PARAMETERS", ", ".join(f"class T{index}" for index in range(len(types))))
    source = source.replace("TYPES", ", ".join(types))
    if form == "header":
        (directory / "kernel.cuh").write_text(source)
        source = '#include "kernel.cuh"'
    expressions = [f"k<{', '.join(types)}>"] if form == "dependent" else []
    return Program(source, "c++", {"include_path": directory}).compile("cubin", expressions)


@pytest.mark.parametrize("has_structs", [False, True], ids=["no struct values", "struct values"])
@pytest.mark.parametrize("form", FORMS)
def test_kernel_receives_cxx_values_or_nothing_is_enqueued(form, has_structs, allocate_pinned, stream, tmp_path):
    generator, config = random.Random(f"{form} {has_structs}"), LaunchConfig(grid=1, block=1)
    arrays = {dtype: allocate_pinned(dtype, 24)[1] for dtype in ("f4", "f8", "f2", "u1")}
    types = [*generate_cases(generator, arrays.get)]
    # Struct values are resolved by another mechanism, which would hide a fault in that for the other types.
    types = [type for type in types if has_structs or type not in ("geometry::Meters", "geometry::Point", "Path")]
    generator.shuffle(types)
    code = compile_echo_kernel(form, types, tmp_path)
    symbols = [*code._get_type_infos()]
    code = generator.choice([code, pickle.loads(pickle.dumps(code)), ObjectCode.from_cubin(code.code)])
    (kernel,) = [kernel for kernel in map(code.get_kernel, symbols) if kernel.num_arguments > 1]
    out, received = allocate_pinned("u1", SLOT_SIZE * len(types))
    for _ in range(3):
        cases = generate_cases(generator, arrays.get)
        arguments, received[:] = [generator.choice(cases[type][0]) for type in types], 0
        for index, type in enumerate(types):
            for invalid in cases[type][2]:
                with pytest.raises((TypeError, ValueError, OverflowError), match=f": argument {index + 2} "):
                    launch(stream, config, kernel, out, *arguments[:index], invalid, *arguments[index + 1 :])
        stream.sync()
        assert not received.any()
        launch(stream, config, kernel, out, *arguments)
        stream.sync()
        slots = [slot.tobytes() for slot in received.reshape(-1, SLOT_SIZE)]
        assert dict(zip(types, slots, strict=True)) == {type: cases[type][1].ljust(SLOT_SIZE, b"\0") for type in types}

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests exact instructions against a real GPU, and approximate ones and math functions against error bounds."""

import math

import numpy as np
import pytest
from simulator import instructions
from simulator.harness import compile_kernel, run_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]


@pytest.mark.parametrize("family", instructions.EXACT)
def test_exact_instructions_match_gpu(family, assert_matches_gpu):
    variants = [variant for pattern in instructions.EXACT[family] for variant in instructions.expand_pattern(pattern)]
    results = zip(variants, instructions.run_variants(variants), strict=True)
    assert_matches_gpu(
        **{code: instructions.canonicalize_nans(outputs, types[0]) for (code, types), (_, outputs) in results}
    )


# The reference function, the operand range, and the relative and absolute error bounds from the PTX ISA.
APPROXIMATE = {
    "rcp.approx.f32": (np.reciprocal, 1e-3, 1e3, 2**-23, 0),
    "sqrt.approx.f32": (np.sqrt, 0, 1e6, 2**-23, 0),
    "rsqrt.approx.f32": (lambda x: x**-0.5, 1e-3, 1e3, 2**-22.9, 0),
    "div.approx.f32": (np.divide, 1e-3, 1e3, 2**-22, 0),
    "div.full.f32": (np.divide, 1e-3, 1e3, 2**-22, 0),
    "sin.approx.f32": (np.sin, -6, 6, 0, 2**-20.5),
    "cos.approx.f32": (np.cos, -6, 6, 0, 2**-20.5),
    "lg2.approx.f32": (np.log2, 0.5, 2, 0, 2**-22),
    "ex2.approx.f32": (np.exp2, -100, 100, 2**-22, 0),
    "tanh.approx.f32": (np.tanh, -5, 5, 2**-11, 0),
    "ex2.approx.f16": (np.exp2, -10, 10, 2**-9.9, 0),
    "tanh.approx.f16": (np.tanh, -5, 5, 0, 2**-10.987),
    "rcp.approx.ftz.f64": (np.reciprocal, 1e-3, 1e3, 2**-19, 0),
    "rsqrt.approx.ftz.f64": (lambda x: x**-0.5, 1e-3, 1e3, 2**-19, 0),
}


@pytest.mark.parametrize("code", APPROXIMATE)
def test_approximate_instruction_is_within_error_bound(code):
    function, low, high, relative, absolute = APPROXIMATE[code]
    type, size = code[-3:], int(code[-2:]) // 8

    def generate_operands(_, position):
        return (
            np.random.RandomState(position)
            .uniform(low, high, instructions.OPERAND_SET_COUNT)
            .astype(f"f{size}")
            .view(f"u{size}")
        )

    def to_floats(words):
        return words.astype(f"u{size}").view(f"f{size}").astype(float)

    ((inputs, outputs),) = instructions.run_variants([(code, [type] * (2 + code.startswith("div")))], generate_operands)
    np.testing.assert_allclose(to_floats(outputs), function(*to_floats(inputs)), relative, absolute)


# The reference function, the operand range, and the CUDA Programming Guide's ULP bounds for float and double.
MATH = {
    "exp": (np.exp, -80, 80, 2, 1),
    "exp2": (np.exp2, -100, 100, 2, 1),
    "expm1": (np.expm1, -2, 2, 1, 1),
    "log": (np.log, 1e-9, 1e3, 1, 1),
    "log10": (np.log10, 1e-9, 1e3, 2, 1),
    "log1p": (np.log1p, -0.9, 9, 1, 1),
    "sin": (np.sin, -1e7, 1e7, 2, 2),
    "cos": (np.cos, -1e12, 1e12, 2, 2),
    "tan": (np.tan, -9, 9, 4, 2),
    "asin": (np.arcsin, -1, 1, 2, 2),
    "atan": (np.arctan, -50, 50, 2, 2),
    "sinh": (np.sinh, -9, 9, 3, 2),
    "tanh": (np.tanh, -4, 4, 2, 1),
    "cbrt": (np.cbrt, -1e6, 1e6, 1, 1),
    "erf": (np.vectorize(lambda x: math.erf(x)), -3, 3, 2, 2),
    "tgamma": (np.vectorize(lambda x: math.gamma(x)), 0.1, 20, 5, 10),
    "pow": (np.power, 0.1, 12, 4, 2),
    "atan2": (np.arctan2, -5, 5, 3, 2),
    "hypot": (np.hypot, -1e9, 1e9, 3, 2),
    "fmod": (np.fmod, -1e3, 1e3, 0, 0),
}
BINARY_FUNCTIONS = ("pow", "atan2", "hypot", "fmod")
MATH_SOURCE = "".join(
    f'extern "C" __global__ void {name}_{type}({type}* x, {type}* y) {{ int i = blockIdx.x * 256 + threadIdx.x;'
    f" x[i] = {name}(x[i]{', y[i]' * (name in BINARY_FUNCTIONS)}); }}\n"
    for name in MATH
    for type in ("float", "double")
)


@pytest.mark.parametrize("type", ["float", "double"])
@pytest.mark.parametrize("name", MATH)
def test_math_function_is_within_ulp_bound(name, type):
    function, low, high, *bounds = MATH[name]
    x, y = np.random.RandomState(1).uniform(low, high, (2, 2048)).astype("f4" if type == "float" else "f8")
    expected = function(*np.array([x, y], np.longdouble)[: 1 + (name in BINARY_FUNCTIONS)]).astype(x.dtype)
    run_kernel(compile_kernel(MATH_SOURCE, name=f"{name}_{type}"), 8, 256, x, y)
    # math.erf and math.gamma compute in double, so allow for their own rounding error.
    reference_error = 4 * (type == "double" and isinstance(function, np.vectorize))
    np.testing.assert_array_max_ulp(x, expected, bounds[type == "double"] + reference_error)

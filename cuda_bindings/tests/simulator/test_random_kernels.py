# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares seeded random C++ kernels, which have no undefined behaviour, bit for bit with a real GPU."""

import random

import numpy as np
import pytest
from simulator.harness import compile_kernel, run_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

PRELUDE = """
typedef unsigned u32;
typedef unsigned long long u64;
__device__ __noinline__ u64 mix(u64 a, u32 b) { return (a ^ a >> 29) * (b | 1); }
// Avoids NaN and zero, because NaN payloads and the ordering of -0 and +0 may differ between compilers.
template <class T> __device__ T sanitize(T x) { return x > (T)-1e18 && x < (T)1e18 && x != 0 ? x : (T)1.25; }
"""
# Expression templates by result type. A letter in braces is an operand of that type.
EXPRESSION_TEMPLATES = {
    "i": [
        *("({i} + {i})", "({i} - {i})", "({i} * {i})", "({i} ^ {i})", "({i} & {i})", "({i} | ~{i})", "(u32){l}"),
        *("({i} << {i} % 32)", "({i} >> {i} % 32)", "(u32)((int){i} >> {i} % 32)", "({i} / ({i} | 1))", "({i} % 1000)"),
        *("(u32)((int){i} % (int)({i} >> 9 | 2))", "(u32)(short){i}", "(u32)(unsigned char){i}", "__brev({i})"),
        *("(u32)__popcll({l})", "(u32)__clz({i})", "__umulhi({i}, {i})", "__byte_perm({i}, {i}, {i} & 0x7777)"),
        "(u32)min((int){i}, (int){i})",
        "__funnelshift_l({i}, {i}, {i})",
        "__float_as_uint({f})",
        "({p} ? {i} : {i})",
        *("(u32)__float2int_rd({f})", "__double2uint_rn({d})", "slots[{i} % 8]", "__vaddus4({i}, {i})", "(u32){p}"),
    ],
    "l": [
        "({l} + {l})",
        "({l} * {l})",
        "({l} - {i})",
        "({l} ^ {l} >> {i} % 64)",
        "({l} / ({l} >> 17 | 1))",
        "(u64)(int){i}",
        *("mix({l}, {i})", "__umul64hi({l}, {l})", "(u64)__double_as_longlong({d})", "(u64)__float2ll_rz({f})"),
    ],
    "f": [
        "sanitize({f} + {f})",
        "sanitize({f} * {f})",
        "sanitize({f} / {f})",
        "sanitize(fmaf({f}, {f}, {f}))",
        "sqrtf(fabsf({f}))",
        "sanitize(__fadd_rd({f}, {f}))",
        "sanitize(__fmul_ru({f}, {f}))",
        "sanitize((float){d})",
        "sanitize((float)(int){i} / 4096)",
        *("fminf({f}, {f})", "sanitize(floorf({f}))", "sanitize(__ull2float_rz({l}))", "({p} ? {f} : -{f})"),
    ],
    "d": [
        "sanitize({d} - {d})",
        "sanitize({d} * {d})",
        "sanitize({d} / {d})",
        "sanitize(fma({d}, {d}, {d}))",
        "sqrt(fabs({d}))",
        "(double){f}",
        "sanitize((double)(long long){l} / 1e9)",
        "sanitize(__dadd_ru({d}, {d}))",
        "sanitize(rint({d}))",
    ],
    "p": ["({i} < {i})", "((int){i} >= (int){i})", "({f} > {f})", "({d} <= {d})", "({l} % 3 == 0)", "({p} != {p})"],
}
# Collective statements, which every thread of the block must execute.
COLLECTIVE_STATEMENTS = [
    "{i} = __shfl_xor_sync(~0u, {I}, {I} % 32);",
    "{d} = __shfl_down_sync(~0u, {D}, 3, 16);",
    "{i} ^= __ballot_sync(~0u, {P});",
    "{i} += __syncthreads_count({P});",
    "{i} += __reduce_max_sync(~0u, {I});",
    "tile[t] = {L}; __syncthreads(); {l} += tile[{I} % 64]; __syncthreads();",
    "tile[t] = 0; __syncthreads(); atomicAdd(tile + {I} % 5, {L}); __syncthreads();"
    " {l} ^= tile[t % 5]; __syncthreads();",
]


class KernelGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def choose_option(self, options):
        return options[int(self.random.random() * len(options))]

    def choose_variable(self, type):
        return f"{type}{self.choose_option('012')}"

    def fill_template(self, template, generate_operand):
        head, *rest = template.split("{")
        return head + "".join(generate_operand(part[0]) + part[2:] for part in rest)

    def generate_expression(self, type, depth=3):
        if type != "p" and (depth <= 0 or self.random.random() < 0.15):
            return self.choose_variable(type)
        return self.fill_template(
            self.choose_option(EXPRESSION_TEMPLATES[type][: 5 if depth <= 0 else None]),
            lambda inner: self.generate_expression(inner, depth - 1),
        )

    def generate_statements(self, depth, is_convergent):
        return "\n".join(self.generate_statement(depth, is_convergent) for _ in range(self.choose_option([2, 3, 4])))

    def generate_statement(self, depth, is_convergent):
        kind = self.choose_option(
            ["assign", "assign", "store"] + ["collective"] * 2 * is_convergent + ["if", "loop", "rounds"] * (depth > 0)
        )
        if kind == "collective":
            return self.fill_template(
                self.choose_option(COLLECTIVE_STATEMENTS),
                lambda c: self.choose_variable(c) if c.islower() else self.generate_expression(c.lower(), 1),
            )
        if kind == "assign":
            type = self.choose_option("iilfd")
            return f"{self.choose_variable(type)} {'+' * (type in 'il')}= {self.generate_expression(type)};"
        if kind == "store":
            return f"slots[{self.generate_expression('i', 1)} % 8] ^= {self.generate_expression('i')};"
        body = self.generate_statements(depth - 1, is_convergent and kind == "rounds")
        if kind == "if":
            condition = self.generate_expression("p", 2)
            return f"if ({condition}) {{ {body} }} else {{ {self.generate_statements(depth - 1, False)} }}"
        if kind == "rounds":
            return f"for (int round = 0; round < 3; round++) {{ {body} }}"
        count, condition = self.generate_expression("i", 1), self.generate_expression("p", 1)
        return f"for (u32 n = {count} % 6; n; n--) {{ {body} if ({condition}) break; }}"


def generate_source(seed):
    generator = KernelGenerator(seed)
    prologue = "".join(
        f"u64 l{n} = x[{n}]; u32 i{n} = x[{n}] >> 20;"
        f" float f{n} = sanitize((int)i{n} / 1e8f); double d{n} = sanitize((int)l{n} / 1e7);"
        for n in range(3)
    )
    epilogue = "".join(
        f"x[{n}] = l{n} + i{n} + slots[{n}]; x[{n + 3}] = __float_as_uint(f{n}) ^ __double_as_longlong(d{n});"
        for n in range(3)
    )
    return f"""{PRELUDE}
        extern "C" __global__ void k(u64* x) {{
            __shared__ u64 tile[64];
            u32 t = threadIdx.x, slots[8] = {{t, 1, 2, 3}};
            x += 6 * (blockIdx.x * 64 + t);
            {prologue}
            {" ".join(generator.generate_statements(2, True) for _ in range(3))}
            {epilogue}
        }}"""


@pytest.mark.parametrize("seed", range(60))
def test_random_kernel_matches_gpu(seed, assert_matches_gpu):
    x = np.random.RandomState(seed).randint(0, 2**64, (128, 6), np.uint64)
    run_kernel(compile_kernel(generate_source(seed), "--fmad=false", *["-G"] * (seed % 10 == 0)), 2, 64, x)
    assert_matches_gpu(x=x)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The PTX analysis that finds the parameters through which a kernel can store."""

import random

import pytest
from cuda.core import Program
from cuda.core._launch.ptx_stores import find_stored_parameters

HELPERS = """
#include <cuda/std/cstdint>
extern __device__ void external(float*);
__device__ __noinline__ void store(float* target, float value) { *target = value; }
__device__ __noinline__ float load(float* source) { return *source; }
__device__ __noinline__ float* advance(float* base, int offset) { return base + offset; }
"""


def compile_to_ptx(body, **options):
    source = HELPERS + f'extern "C" __global__ void k(float* a, float* b, float* c, long n) {{ {body} }}'
    options = {"arch": "sm_90", "relocatable_device_code": True, **options}
    return Program(source, "c++", options).compile("ptx").code.decode()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("", ""),
        ("a[n] = b[n] + c[n];", "a"),
        ("for (long i = threadIdx.x; i < n; i += 64) c[i] += a[3 * i] * b[i];", "c"),
        ("((float4*)b)[n] = __ldg((float4*)a + n);", "b"),
        ("atomicAdd(c, a[n]);", "c"),
        ("*(n ? a : b) = *c;", "ab"),
        ("a[*(long*)b] = 1;", "a"),
        ("a[(size_t)b % 16] = *b;", "a"),
        ("*(float*)((size_t)b & ~15ul) = *a;", "b"),
        ("__shared__ float tile[64]; tile[threadIdx.x] = a[n]; __syncthreads(); b[n] = tile[n];", "b"),
        ("store(b, load(a) + load(c));", "b"),
        ("*advance(c, n) = *a;", "c"),
        ('external(b); printf("%f", *a);', "b"),
        ("float* table[] = {a, b, a, b}; *table[n] = *c;", "ab"),
        ('asm volatile("{ .reg .b64 t; mov.b64 t, %0; st.f32 [t+4], 0f00000000; }" :: "l"(c));', "c"),
        ('asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(0), "l"(a));', ""),
        ('asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;" :: "l"(a), "r"(0));', "a"),
    ],
)
def test_stored_pointers_are_found(body, expected):
    indexes = find_stored_parameters(compile_to_ptx(body))["k"]
    assert "".join("abc"[index] for index in indexes if index < 3) == expected


def test_stores_are_found_in_debug_build():
    indexes = find_stored_parameters(compile_to_ptx("store(advance(b, n), load(a));", debug=True))["k"]
    assert set(indexes) - {3} == {1}


@pytest.mark.parametrize("seed", range(5))
def test_random_kernels_store_through_their_assignment_targets(seed):
    generator = random.Random(seed)
    targets = generator.sample("abc", generator.randint(1, 2))
    statements = [
        f"if (n > {index}) {target}[n * {generator.randint(1, 99)} + threadIdx.x] = {generator.choice('abc')}[{index}];"
        for index, target in enumerate(targets * 4)
    ]
    indexes = find_stored_parameters(compile_to_ptx(" ".join(statements)))["k"]
    assert {"abc"[index] for index in indexes if index < 3} == set(targets)


def test_corrupt_ptx_yields_valid_indexes():
    generator, ptx = random.Random(0), compile_to_ptx("store(advance(b, n), load(a)); external(c);")
    for _ in range(500):
        characters = list(ptx)
        for _ in range(generator.randint(1, 30)):
            start = generator.randrange(len(characters))
            characters[start : start + generator.randrange(12)] = generator.choices("()[]{},;.% \n", k=2)
        text = "".join(characters)
        for indexes in find_stored_parameters(text).values():
            assert all(0 <= index <= text.count(",") for index in indexes)

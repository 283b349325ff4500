# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares kernel results with NumPy and, where they are exact, bit for bit with a real GPU."""

import zlib

import numpy as np
import pytest
from cuda.bindings import driver
from simulator.harness import check_result, load_kernel_file, run_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]


@pytest.fixture
def rng():
    return np.random.RandomState(4)


def get_algorithm_kernel(name):
    return load_kernel_file("algorithms.cu", "--device-int128")(name)


def generate_floats(rng, *shape, dtype=np.float32):
    return rng.uniform(-1, 1, shape).astype(dtype)


def generate_integers(rng, count, low=0, high=1000):
    return rng.randint(low, high, count).astype(np.int32)


def test_saxpy_matches_numpy(rng, assert_matches_gpu):
    x, y = generate_floats(rng, 2, 10_001)
    expected = (2.5 * x.astype(float) + y).astype(np.float32)
    run_kernel(get_algorithm_kernel("saxpy"), 7, 96, 2.5, x, y, x.size)
    np.testing.assert_array_equal(y, expected)
    assert_matches_gpu(y=y)


def test_tree_reduction_matches_numpy(rng, assert_matches_gpu):
    x, partial = generate_floats(rng, 5000), np.zeros(5, np.float32)
    run_kernel(get_algorithm_kernel("sum_tree"), 5, 1024, x, partial, x.size, shared=4096)
    assert partial.sum() == pytest.approx(x.sum(dtype=float), abs=1e-4)
    assert_matches_gpu(partial=partial)


@pytest.mark.parametrize("name", ["shuffle", "volatile", "last_block", "redux", "spin_lock", "ticket_lock"])
def test_reduction_matches_numpy(name, rng, assert_matches_gpu):
    x, total = generate_integers(rng, 9999), np.zeros(8, np.int32)
    run_kernel(get_algorithm_kernel(f"sum_{name}"), 6, 64, x, total, x.size)
    assert total[0] == x.sum()
    assert_matches_gpu(total=total)


def test_spin_lock_serializes_16384_threads():
    total = np.zeros(2, np.int32)
    run_kernel(get_algorithm_kernel("sum_spin_lock"), 64, 256, np.ones(1 << 14, np.int32), total, 1 << 14)
    assert total.tolist() == [1 << 14, 0]


def test_argmax_matches_numpy(rng, assert_matches_gpu):
    x, best = abs(generate_floats(rng, 3000)), np.zeros(1, np.uint64)
    run_kernel(get_algorithm_kernel("argmax"), 3, 100, x, best, x.size)
    assert ~best.view(np.uint32)[0] == x.argmax()
    assert_matches_gpu(best=best)


@pytest.mark.parametrize("name", ["hillis_steele", "blelloch", "shuffle"])
def test_scan_matches_numpy(name, rng, assert_matches_gpu):
    x = generate_integers(rng, 256, -500)
    expected = x.cumsum()
    run_kernel(get_algorithm_kernel(f"scan_{name}"), 1, 256, x)
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


def test_scan_completes_when_blocks_depend_on_later_blocks(rng, assert_matches_gpu):
    x = generate_integers(rng, 12 * 128)
    expected = x.cumsum()
    run_kernel(get_algorithm_kernel("scan_chained"), 12, 128, x, np.zeros(12, np.int64))
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


@pytest.mark.parametrize("name", ["bitonic", "odd_even", "radix", "merge", "recursive", "in_local_memory"])
def test_sort_matches_numpy(name, rng, assert_matches_gpu):
    x = generate_integers(rng, 256, -200, 200)
    expected = np.sort(x)
    check_result(driver.cuCtxSetLimit(driver.CUlimit.CU_LIMIT_STACK_SIZE, 4096))
    run_kernel(get_algorithm_kernel(f"sort_{name}"), 1, 256, x)
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


@pytest.mark.parametrize(("name", "dtype"), [("naive", "f4"), ("tiled", "f4"), ("double", "f8")])
def test_matmul_matches_numpy(name, dtype, rng, assert_matches_gpu):
    a, b, c = generate_floats(rng, 3, 45, 45, dtype=dtype)
    run_kernel(get_algorithm_kernel(f"matmul_{name}"), (3, 3), (16, 16), a, b, c, 45)
    np.testing.assert_allclose(c, a.astype(float) @ b, atol=45 * np.finfo(dtype).eps)
    assert_matches_gpu(c=c)


def test_int8_matmul_matches_numpy(rng, assert_matches_gpu):
    (a, b), c = rng.randint(-128, 128, (2, 40, 40)).astype(np.int8), np.zeros((40, 40), np.int32)
    run_kernel(get_algorithm_kernel("matmul_int8"), 40, 40, a, b, c, 40)
    np.testing.assert_array_equal(c, a.astype(int) @ b.T)
    assert_matches_gpu(c=c)


def test_transpose_matches_numpy(rng, assert_matches_gpu):
    a, b = generate_integers(rng, (50, 70), -999).astype(np.int16), np.zeros((70, 50), np.int16)
    run_kernel(get_algorithm_kernel("transpose"), (3, 2), (32, 8), a, b, 50, 70)
    np.testing.assert_array_equal(b, a.T)
    assert_matches_gpu(b=b)


def test_sparse_matvec_matches_numpy(rng, assert_matches_gpu):
    dense, x, y = generate_floats(rng, 20, 300, dtype=float), generate_floats(rng, 300, dtype=float), np.zeros(20)
    dense[dense < np.linspace(0, 1, 20)[:, None]] = 0
    rows, columns = dense.nonzero()
    starts = np.searchsorted(rows, range(21)).astype(np.int32)
    run_kernel(
        get_algorithm_kernel("sparse_rows"), 20, 32, starts, columns.astype(np.int32), dense[rows, columns], x, y
    )
    np.testing.assert_allclose(y, dense @ x, atol=1e-13)
    assert_matches_gpu(y=y)


def test_1d_stencil_matches_numpy(rng, assert_matches_gpu):
    x, y = generate_floats(rng, 2, 1000)
    run_kernel(get_algorithm_kernel("stencil_1d"), 8, 128, x, y, 1000)
    np.testing.assert_allclose(y, np.convolve(x, np.array([1, 4, 6, 4, 1]) / 16, "same"), atol=2e-7)
    assert_matches_gpu(y=y)


def test_3d_stencil_matches_numpy(rng, assert_matches_gpu):
    u, v = generate_floats(rng, 14, 14, 14, dtype=float), np.zeros((14, 14, 14))
    run_kernel(get_algorithm_kernel("stencil_3d"), (2, 4, 5), (8, 4, 3), u, v, 14)
    expected = sum(np.roll(u, shift, axis) for axis in (2, 1, 0) for shift in (1, -1)) / 6
    np.testing.assert_array_equal(v, np.pad(expected[1:-1, 1:-1, 1:-1], 1))
    assert_matches_gpu(v=v)


def test_game_of_life_matches_numpy(rng, assert_matches_gpu):
    old, new = rng.randint(0, 2, (2, 37, 37)).astype(np.uint8)
    run_kernel(get_algorithm_kernel("life"), 37, 37, old, new)
    neighbor_counts = sum(np.roll(old, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1)) - old
    np.testing.assert_array_equal(new, (neighbor_counts == 3) | (neighbor_counts == 2) & (old == 1))
    assert_matches_gpu(new=new)


@pytest.mark.parametrize("name", ["global", "shared", "match"])
def test_histogram_matches_numpy(name, rng, assert_matches_gpu):
    x, bins = (generate_integers(rng, 20_004, 0, 256) ** 2 // 256).astype(np.uint8), np.zeros(256, np.uint32)
    run_kernel(get_algorithm_kernel(f"histogram_{name}"), 5, 256, x, bins, x.size)
    np.testing.assert_array_equal(bins, np.bincount(x, minlength=256))
    assert_matches_gpu(bins=bins)


def test_stream_compaction_matches_numpy(rng, assert_matches_gpu):
    x, selected, count = generate_integers(rng, 1000), np.zeros(1000, np.int32), np.zeros(1, np.int32)
    run_kernel(get_algorithm_kernel("compact"), 8, 128, x, selected, count, x.size)
    np.testing.assert_array_equal(np.sort(selected[: count[0]]), np.sort(x[x % 3 == 0]))
    assert_matches_gpu(selected=np.sort(selected))


def test_hash_set_contains_unique_keys(rng, assert_matches_gpu):
    x, table = generate_integers(rng, 4000, 0, 3000), np.full(4096, -1, np.int32)
    run_kernel(get_algorithm_kernel("hash_set"), 4, 128, x, table, x.size)
    np.testing.assert_array_equal(np.sort(table[table >= 0]), np.unique(x))
    assert_matches_gpu(table=np.sort(table))


def test_mandelbrot_matches_python(assert_matches_gpu):
    def count_escape_steps(c, z=0j, step=0):
        while step < 200 and z.real * z.real + z.imag * z.imag <= 4:
            z, step = complex(z.real * z.real - z.imag * z.imag, 2 * z.real * z.imag) + c, step + 1
        return step

    steps = np.zeros((32, 56), np.int32)
    run_kernel(get_algorithm_kernel("mandelbrot"), 32, 56, steps)
    assert steps.tolist() == [
        [count_escape_steps(complex(x / 16 - 2.5, y / 16 - 1)) for x in range(56)] for y in range(32)
    ]
    assert_matches_gpu(steps=steps)


def test_collatz_step_counts_are_correct(assert_matches_gpu):
    steps = np.zeros(1000, np.int32)
    run_kernel(get_algorithm_kernel("collatz"), 10, 100, steps)
    assert (steps[26], steps[96], steps[870]) == (111, 118, 178)
    assert_matches_gpu(steps=steps)


def test_crc32_matches_zlib(rng, assert_matches_gpu):
    rows, sums = rng.randint(0, 256, (50, 33)).astype(np.uint8), np.zeros(50, np.uint32)
    run_kernel(get_algorithm_kernel("crc32"), 1, 50, rows, sums, 33)
    assert sums.tolist() == [zlib.crc32(row) for row in rows]
    assert_matches_gpu(sums=sums)


def test_128_bit_modular_power_matches_python(rng, assert_matches_gpu):
    x, modulus = rng.randint(0, 2**62, 40).astype(np.uint64), 2**63 - 25
    expected = [pow(base, 65537, modulus) for base in x.tolist()]
    run_kernel(get_algorithm_kernel("power_modulo"), 1, 40, x, 65537, modulus)
    assert x.tolist() == expected
    assert_matches_gpu(x=x)


def test_softmax_matches_numpy(rng):
    rows = 5 * generate_floats(rng, 9, 32)
    weights = np.exp(rows.astype(float))
    run_kernel(get_algorithm_kernel("softmax"), 9, 32, rows)
    np.testing.assert_allclose(rows, weights / weights.sum(1, keepdims=True), rtol=2e-6)


def test_nbody_forces_match_numpy(rng):
    bodies, accelerations = abs(generate_floats(rng, 2, 96, 4))
    run_kernel(get_algorithm_kernel("gravity"), 3, 32, bodies, accelerations, 96)
    displacements = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
    scale = bodies[:, 3] * ((displacements**2).sum(2) + 0.01) ** -1.5
    np.testing.assert_allclose(accelerations[:, :3], (displacements * scale[..., None]).sum(1), atol=2e-4)


def compute_fibonacci(n):
    return n if n < 2 else compute_fibonacci(n - 1) + compute_fibonacci(n - 2)


def compute_vote_result(x, t):
    half = range(t // 16 * 16, t // 16 * 16 + 16)
    return sum(x[lane] % 2 for lane in half) + 100 * (5 in half) + 1000 * (20 not in half) + 10000


# Maps a kernel name to the expected value of x[t] after the kernel.
LANGUAGE_FEATURES = {
    "virtual_calls": lambda x, t: x[t] ** 2 if t % 2 else x[t] * (x[t] + 1) // 2,
    "function_pointers": lambda x, t: -x[t] if t % 2 else 2 * x[t],
    "recursion": lambda x, t: compute_fibonacci(x[t] % 12),
    "jump_table": lambda x, t: [3 * x[t] + 21, 3 * x[t], 2 * x[t], x[t] ^ 85, x[t], x[t] // 5, -x[t], 0, 0][x[t] % 9],
    "structs_by_value": lambda x, t: 2 * x[t] + 2 + x[t] % 5 + t * (x[t] % 5 == t % 5),
    "generic_pointers": lambda x, t: x[t] + 110 + (1, 2, 4)[t % 3],
    "initializers": lambda x, t: x[t] + (3, 5, 7)[t % 3] + b"en"[t % 2] + 5,
    "heap": lambda x, t: sum(i * i for i in range(x[t] % 20 + 1)),
    "named_barriers": lambda x, t: x[t] if t < 32 else 6 * x[t - 32],
    "early_exit": lambda x, t: x[39 - t] if t < 40 else x[t],
    "votes": compute_vote_result,
}


@pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimized", "debug"])
@pytest.mark.parametrize("name", LANGUAGE_FEATURES)
def test_language_feature_matches_python(name, options, rng, assert_matches_gpu):
    x = generate_integers(rng, 64)
    expected = [LANGUAGE_FEATURES[name](x.tolist(), t) for t in range(64)]
    check_result(driver.cuCtxSetLimit(driver.CUlimit.CU_LIMIT_STACK_SIZE, 4096))
    run_kernel(load_kernel_file("language.cu", *options)(name), 1, 64, x)
    assert x.tolist() == expected
    assert_matches_gpu(x=x)


def test_grid_constant_supports_dynamic_indexing(rng, assert_matches_gpu):
    x, weights = generate_integers(rng, 64), generate_integers(rng, 16)
    expected = weights[x % 16]
    run_kernel(load_kernel_file("language.cu")("grid_constant"), 1, 64, x, weights.view("V64")[0])
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


def test_printf_formats_arguments(capfd):
    run_kernel(
        load_kernel_file("language.cu")("print_formats"),
        1,
        1,
        np.frombuffer(bytearray(b"text\0"), "u1"),
        np.array([3.14159, -1e-9]),
    )
    output = capfd.readouterr().out
    assert output == "-3  3.14|text  |x 0x10000000000 -1.000000e-09 % hi 4294967295 4464    te\n"


def compute_labeled_sums(x):
    return [warp[warp % 3 == value % 3].sum() for warp in x.reshape(-1, 32) for value in warp]


# Maps a kernel name to the expected array after the kernel runs in 4 blocks of 64 threads.
LIBRARIES = {
    "tile_reduce": lambda x: x.reshape(-1, 8).max(1).repeat(8),
    "tile_scan": lambda x: x.reshape(-1, 16).cumsum(1),
    "wide_tile": lambda x: x.reshape(-1, 64).sum(1).repeat(64),
    "labeled": compute_labeled_sums,
    "coalesced": lambda x: np.where(x % 2, (x % 2).reshape(-1, 32).cumsum(1).ravel() - 1, x),
    "grid_sync": lambda x: np.roll(x, -3 * 65) + 3,
    "cluster_exchange": lambda x: x.reshape(2, 2, 64)[:, ::-1],
    "group_copy": lambda x: x.reshape(4, 64)[:, ::-1],
    "barrier_copy": lambda x: x.reshape(4, 64)[:, ::-1],
    "pipeline_copy": lambda x: x.reshape(4, 64)[:, ::-1],
    "atomic_reference": lambda x: [x.sum() - x[1], x[1:].max(), *x[2:]],
    "guarded_sum": lambda x: [x.sum(), *x[1:]],
    "containers": lambda x: 10 * (x // 10 ** (np.arange(256) % 4) % 10) + x // 1000,
    "cub_scan": lambda x: x.reshape(4, 64).cumsum(1),
    "cub_sort": lambda x: np.sort(x.reshape(4, 64)),
}


@pytest.mark.parametrize("name", LIBRARIES)
def test_library_kernel_matches_numpy(name, rng, assert_matches_gpu):
    x = generate_integers(rng, 256, 0, 10_000)
    expected = np.ravel(LIBRARIES[name](x.copy()))
    cluster = 2 if name == "cluster_exchange" else None
    run_kernel(load_kernel_file("libraries.cu")(name), 4, 64, x, cooperative=name == "grid_sync", cluster=cluster)
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


def test_complex_exponential_matches_numpy(rng):
    z = generate_floats(rng, 64, 2, dtype=float).view(complex)
    expected = np.exp(z) / (z + 3)
    run_kernel(load_kernel_file("libraries.cu")("complex_exponential"), 1, 64, z)
    np.testing.assert_allclose(z, expected, rtol=2e-15)


def test_half_arithmetic_matches_numpy(rng, assert_matches_gpu):
    a, b, c = 9 * generate_floats(rng, 3, 200, 2, dtype=np.float16)
    run_kernel(load_kernel_file("libraries.cu")("half_arithmetic"), 2, 100, a, b, c)
    np.testing.assert_array_equal(c, np.maximum(a * b + abs(a), b[:, ::-1]))
    assert_matches_gpu(c=c)


def test_bfloat16_rounds_to_nearest_even(rng, assert_matches_gpu):
    def round_to_bfloat16(x):
        bits = x.view(np.uint32)
        return (bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view(np.float32)

    x = 100 * generate_floats(rng, 200)
    expected = round_to_bfloat16(round_to_bfloat16(x) ** 2)
    run_kernel(load_kernel_file("libraries.cu")("bfloat_round_trip"), 2, 100, x)
    np.testing.assert_array_equal(x, expected)
    assert_matches_gpu(x=x)


def test_half_atomics_accumulate(assert_matches_gpu):
    total = np.zeros(4, np.float16)
    run_kernel(load_kernel_file("libraries.cu")("half_atomics"), 2, 30, total)
    assert total.tolist() == [10, 10, 10, 0]
    assert_matches_gpu(total=total)

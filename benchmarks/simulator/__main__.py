# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Times three algorithms on both simulators, checks every result, and prints a table. It needs numba."""

import ctypes
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver, nvrtc

from . import numba_kernels


class SimulatorCase(NamedTuple):
    name: str
    size: int
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arrays: list[Any]  # The last array is the output.
    expected: Any


def create_case(name: str, size: int) -> SimulatorCase:
    # The inputs are small integers, so that the float sums are exact in any order.
    a, b = np.random.default_rng(size).integers(0, 8, (2, size * size if name == "matmul" else size)).astype("f4")
    if name == "matmul":
        product = (a.reshape(size, size) @ b.reshape(size, size)).ravel()
        return SimulatorCase(name, size, (size // 16, size // 16, 1), (16, 16, 1), [a, b, np.zeros_like(a)], product)
    blocks = -(-size // 256)
    if name == "saxpy":
        return SimulatorCase(name, size, (blocks, 1, 1), (256, 1, 1), [a, b], 2 * a + b)
    sums = np.add.reduceat(a, range(0, size, 256))
    return SimulatorCase(name, size, (blocks, 1, 1), (256, 1, 1), [a, np.zeros_like(sums)], sums)


def check_result(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


def load_kernels() -> Any:
    program = check_result(
        nvrtc.nvrtcCreateProgram(Path(__file__).with_name("kernels.cu").read_bytes(), b"kernels.cu", 0, [], [])
    )
    check_result(nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_90"]))
    cubin = bytearray(check_result(nvrtc.nvrtcGetCUBINSize(program)))
    check_result(nvrtc.nvrtcGetCUBIN(program, cubin))
    return check_result(driver.cuModuleLoadData(cubin))


def run_on_simulated_device(module: Any, case: SimulatorCase, arrays: list[Any]) -> None:
    """Launch the kernel, including the copies in both directions, as numba does for host arrays."""
    pointers = [int(check_result(driver.cuMemAlloc(array.nbytes))) for array in arrays]
    for pointer, array in zip(pointers, arrays, strict=True):
        check_result(driver.cuMemcpyHtoD(pointer, array, array.nbytes))
    arguments = (*pointers, case.size), (*[ctypes.c_void_p] * len(pointers), ctypes.c_int)
    function = check_result(driver.cuModuleGetFunction(module, case.name.encode()))
    check_result(driver.cuLaunchKernel(function, *case.grid, *case.block, 0, 0, arguments, 0))
    check_result(driver.cuMemcpyDtoH(arrays[-1], pointers[-1], arrays[-1].nbytes))
    for pointer in pointers:
        check_result(driver.cuMemFree(pointer))


def run_on_numba(case: SimulatorCase, arrays: list[Any]) -> None:
    numba_kernels.create_kernel(case.name)[case.grid, case.block](*arrays, case.size)


def measure_seconds(
    run: Callable[[SimulatorCase, list[Any]], None],
    case: SimulatorCase,
    repetition_count: int,
    clock: Callable[[], float] = time.process_time,
) -> float:
    """Return the median time of `run`. The default clock, process CPU time, is the least sensitive to other load."""
    times = []
    for _ in range(repetition_count):
        arrays = [array.copy() for array in case.arrays]
        start = clock()
        run(case, arrays)
        times.append(clock() - start)
        np.testing.assert_array_equal(arrays[-1], case.expected)
    return statistics.median(times)


def main() -> None:
    os.environ["CUDA_PYTHON_SIMULATE"] = "1"
    check_result(driver.cuInit(0))
    check_result(driver.cuCtxSetCurrent(check_result(driver.cuDevicePrimaryCtxRetain(0))))
    run_case = partial(run_on_simulated_device, load_kernels())
    print("| Algorithm | Size | First launch | Later launches | numba | Ratio |\n|---|--:|--:|--:|--:|--:|")
    sizes = {"saxpy": (256, 16384, 1_000_000), "block_sum": (256, 16384, 1_000_000), "matmul": (16, 64, 512)}
    for name, (small, medium, large) in sizes.items():
        for size in (small, medium, large):
            case = create_case(name, size)
            first_launch = f"{measure_seconds(run_case, case, 1) * 1e3:.0f} ms" if size == small else ""
            warm_time = measure_seconds(run_case, case, 5 if size == large else 21)
            # numba's simulator takes minutes at the largest size.
            numba_time = None if size == large else measure_seconds(run_on_numba, case, 3)
            numba_cells = f"{numba_time * 1e3:,.0f} ms | {numba_time / warm_time:,.0f}x" if numba_time else " | "
            print(f"| {name} | {size:,} | {first_launch} | {warm_time * 1e3:.2f} ms | {numba_cells} |", flush=True)
    elapsed = measure_seconds(run_case, create_case("saxpy", 1_000_000), 11, time.perf_counter)
    print(f"\nIn wall-clock time, a later saxpy of 1,000,000 elements takes {elapsed * 1e3:.0f} ms.")


if __name__ == "__main__":
    main()

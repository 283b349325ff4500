# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Times a compile with a cold and with a warm cache, each in a new process, for several source sizes. Needs no GPU.

python -m benchmarks.compile_cache
python -m benchmarks.compile_cache --scaling    cache hits by header count, and Module lookups by kernel count

--scaling needs a device, which can be the simulated one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

SCRIPT = """
import resource, sys, time
from cuda.core import Program
source = sys.stdin.read()
start_time = time.perf_counter()
Program(source, "c++", {"arch": "sm_90"}).compile("cubin")
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
CUB = """
#include <cub/block/block_reduce.cuh>
extern "C" __global__ void sum(const float* x, float* out) {
    using Reduce = cub::BlockReduce<float, 128>;
    __shared__ Reduce::TempStorage storage;
    float total = Reduce(storage).Sum(x[threadIdx.x]);
    if (threadIdx.x == 0) *out = total;
}
"""


def generate_kernels(kernel_count: int, parameter_count: int) -> str:
    parameters = "".join(f", float a{n}" for n in range(parameter_count))
    body = "".join(f"out[{n}] = a{n};\n" for n in range(parameter_count))
    return "".join(
        f'extern "C" __global__ void k{n}(float* out{parameters}) {{\n{body}}}\n' for n in range(kernel_count)
    )


SOURCES = {
    "CUB": CUB,
    "20 kernels": generate_kernels(20, 8),
    "200 kernels": generate_kernels(200, 8),
    "50 arguments": generate_kernels(1, 50),
    "500 arguments": generate_kernels(1, 500),
}


def measure_compile(source: str, cache_directory: str) -> tuple[float, ...]:
    """Return the seconds taken, including loading NVRTC, and the peak resident set size in MiB."""
    environment = os.environ | {
        "XDG_CACHE_HOME": cache_directory,
        "CUDA_PYTHON_COMPILE_CACHE": "1",
        "CUDA_CACHE_DISABLE": "1",
    }
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], input=source, env=environment, text=True)
    return tuple(map(float, output.split()))


def measure_cache_hit(header_count: int, directory: Path) -> tuple[float, float, int]:
    """Return the seconds of a process's first hit and of a later one, and the first hit's peak allocation in bytes."""
    from cuda.core import Program
    from cuda.core._program.cache.cached_compile import validated_entries
    from cuda.core.utils import FileStreamProgramCache

    include_path = [directory / f"include{index}" for index in range(header_count // 10)]
    for index in range(header_count):
        include_path[index // 10].mkdir(exist_ok=True)
        (include_path[index // 10] / f"header{index}.h").write_text(f"#define N{index} {index}\n")
    source = "".join(f"#include <header{index}.h>\n" for index in range(header_count))
    cache = FileStreamProgramCache(directory / "cache")

    def compile_source() -> None:
        Program(source, "c++", {"arch": "sm_90", "include_path": include_path}).compile("cubin", cache=cache)

    compile_source()
    first_hit = min(timeit.repeat(compile_source, validated_entries.clear, time.process_time, repeat=10, number=1))
    later_hit = min(timeit.repeat(compile_source, timer=time.process_time, repeat=10, number=1))
    validated_entries.clear()
    tracemalloc.start()
    compile_source()
    peak_size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return first_hit, later_hit, peak_size


def measure_lookup(kernel_count: int) -> tuple[float, float]:
    """Return the mean seconds of a kernel's first lookup in a loaded Module, and of a later one."""
    from cuda.core import Module

    module = Module("".join(f"__global__ void k{index}(float*) {{}}\n" for index in range(kernel_count)))
    module["k0"]
    names = [f"k{index}" for index in range(1, kernel_count)]
    times = timeit.repeat(lambda: [module[name] for name in names], timer=time.process_time, repeat=10, number=1)
    return times[0] / len(names), min(times[1:]) / len(names)


def print_scaling_tables() -> None:
    print("| Headers | Directories | First hit, ms | Later hit, ms | Peak allocation, KiB |\n|---|---|---|---|---|")
    for header_count in (100, 1000):
        with tempfile.TemporaryDirectory() as directory:
            first, later, peak_size = measure_cache_hit(header_count, Path(directory))
        print(f"| {header_count} | {header_count // 10} | {first * 1e3:.2f} | {later * 1e3:.2f} | {peak_size >> 10} |")
    print("\n| Kernels | First lookup, µs | Later lookup, µs |\n|---|---|---|")
    for kernel_count in (20, 200):
        first, later = measure_lookup(kernel_count)
        print(f"| {kernel_count} | {first * 1e6:.1f} | {later * 1e6:.2f} |")


def print_compile_table() -> None:
    print("| Source | Cold, ms | Warm, ms | Ratio | Cold, MiB | Warm, MiB |\n|---|---|---|---|---|---|")
    for name, source in SOURCES.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            cold = measure_compile(source, cache_directory)
            warm = min(measure_compile(source, cache_directory) for _ in range(3))
        times = f"{cold[0] * 1e3:.0f} | {warm[0] * 1e3:.0f} | {cold[0] / warm[0]:.1f}"
        print(f"| {name} | {times} | {cold[1]:.0f} | {warm[1]:.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scaling", action="store_true")
    if parser.parse_args().scaling:
        print_scaling_tables()
    else:
        print_compile_table()

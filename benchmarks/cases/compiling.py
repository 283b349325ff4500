# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiling, linking, caches and kernel queries."""

import itertools
import pickle
import tempfile

from cuda.pathfinder import find_nvidia_header_directory

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace, NamespaceFactory
from .core import SAXPY, SAXPY_C_BASELINE, create_saxpy_setup
from .core import prepare_suite as prepare_core

# The header has an absolute path, because NVIDIA's Program has no default include directories.
FP16_SOURCE = '#include "{}/cuda_fp16.h"\nextern "C" __global__ void k(__half* x) {{ x[threadIdx.x] = 1; }}'


def prepare_suite() -> Namespace:
    from cuda import core
    from cuda.core import utils

    namespace = prepare_core()
    options = core.ProgramOptions(arch=f"sm_{namespace['device'].arch}")
    code = core.Program(SAXPY, "c++", options).compile("cubin")
    cache_directory = tempfile.TemporaryDirectory()
    return namespace | {
        "core": core,
        "pickle": pickle,
        "SAXPY": SAXPY,
        "FP16_SOURCE": FP16_SOURCE.format(find_nvidia_header_directory("cudart")),
        "options": options,
        "multiple_options": core.ProgramOptions(
            arch=options.arch, std="c++17", ftz=True, define_macro=[("N", "4"), "FAST"]
        ),
        "code": code,
        "ptx": core.Program(SAXPY, "c++", options).compile("ptx"),
        "kernel": code.get_kernel("k"),
        "unique_ids": itertools.count(hash(cache_directory.name) % 10**9),
        "cache_directory": cache_directory,
        "memory_cache": utils.InMemoryProgramCache(),
        "disk_cache": utils.FileStreamProgramCache(cache_directory.name),
    }


def create_module_setup(library: str) -> NamespaceFactory:
    return lambda namespace: create_saxpy_setup(library)(namespace) | {"saxpy": namespace["core"].Module(SAXPY)["k"]}


COMPILE = 'core.Program({}, "c++", options).compile("cubin"{})'
MODULE_CALL = "saxpy(2.0, x, y, out, grid=1, block=128)"
UNIQUE_SUFFIX = ' + f"__device__ int n = {next(unique_ids)};"'
CASES = [
    BenchmarkCase(
        "compile new source", COMPILE.format("SAXPY" + UNIQUE_SUFFIX, ""), call_count=1, is_library_bound=True
    ),
    BenchmarkCase(
        "compile new source with a header",
        COMPILE.format("FP16_SOURCE" + UNIQUE_SUFFIX, ""),
        call_count=1,
        is_library_bound=True,
    ),
    BenchmarkCase("compile the same source", COMPILE.format("SAXPY", ""), call_count=1, is_library_bound=True),
    BenchmarkCase("compile from a cache in memory", COMPILE.format("SAXPY", ", cache=memory_cache"), call_count=20),
    BenchmarkCase("compile from a cache on disk", COMPILE.format("SAXPY", ", cache=disk_cache"), call_count=20),
    BenchmarkCase(
        "link PTX",
        'core.Linker(ptx, options={"arch": options.arch}).link("cubin")',
        call_count=1,
        is_library_bound=True,
    ),
    BenchmarkCase("program options", 'core.ProgramOptions(arch="sm_90", std="c++17")'),
    BenchmarkCase("program flags", 'options.as_bytes("nvrtc")'),
    BenchmarkCase("program flags of several options", 'multiple_options.as_bytes("nvrtc")'),
    BenchmarkCase("pickle object code", "pickle.loads(pickle.dumps(code))"),
    BenchmarkCase("find a kernel", 'code.get_kernel("k")'),
    BenchmarkCase("kernel attribute", "kernel.attributes.num_regs"),
    BenchmarkCase(
        "kernel occupancy",
        "kernel.occupancy.max_active_blocks_per_multiprocessor(128, 0)",
        "int n; cuOccupancyMaxActiveBlocksPerMultiprocessor(&n, (CUfunction)kernel, 128, 0)",
    ),
    BenchmarkCase(
        "saxpy on torch tensors", MODULE_CALL, SAXPY_C_BASELINE, create_module_setup("torch"), "ours, through Module"
    ),
    BenchmarkCase(
        "saxpy on CuPy arrays", MODULE_CALL, SAXPY_C_BASELINE, create_module_setup("cupy"), "ours, through Module"
    ),
]

SUITE = BenchmarkSuite("core", prepare_suite, CASES, teardown="device.sync()")

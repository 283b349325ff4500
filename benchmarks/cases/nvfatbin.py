# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.nvfatbin."""

import ctypes

from cuda.pathfinder import load_nvidia_dynamic_lib

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import nvfatbin

    ctypes.CDLL(load_nvidia_dynamic_lib("nvfatbin").abs_path, ctypes.RTLD_GLOBAL)
    return {"nvfatbin": nvfatbin, "flags": ["-compress=false", "-g", "-64"]}


CASES = [
    BenchmarkCase(
        "nvfatbin: create with 3 options",
        "nvfatbin.destroy(nvfatbin.create(flags, 3))",
        "int nvFatbinCreate(void**, const char**, size_t), nvFatbinDestroy(void**) --- "
        'const char* o[] = {"-compress=false", "-g", "-64"}; void* h; nvFatbinCreate(&h, o, 3); nvFatbinDestroy(&h)',
    ),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, needs_gpu=False)

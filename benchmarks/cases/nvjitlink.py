# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.nvjitlink."""

import ctypes

from cuda.pathfinder import load_nvidia_dynamic_lib

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import nvjitlink

    ctypes.CDLL(load_nvidia_dynamic_lib("nvJitLink").abs_path, ctypes.RTLD_GLOBAL)
    return {"nvjitlink": nvjitlink, "linker": nvjitlink.create(1, ["-arch=sm_80"])}


CASES = [
    BenchmarkCase(
        "nvjitlink: version",
        "nvjitlink.version()",
        "int nvJitLinkVersion(int*, int*) --- int major, minor; nvJitLinkVersion(&major, &minor)",
    ),
    BenchmarkCase(
        "nvjitlink: log size",
        "nvjitlink.get_error_log_size(linker)",
        "int nvJitLinkGetErrorLogSize(long, size_t*) --- size_t n; nvJitLinkGetErrorLogSize(linker, &n)",
    ),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, needs_gpu=False)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Repeated calls must not leak memory or references."""

import ctypes
import gc
import os
import sys
import tracemalloc
from pathlib import Path

import pytest
from bindings_support.recorder import MANIFESTS
from bindings_support.verification import create_verifier
from cuda.bindings import driver

IS_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
JIT = driver.CUjit_option
LOG_OPTIONS = [JIT.CU_JIT_WALL_TIME, JIT.CU_JIT_ERROR_LOG_BUFFER, JIT.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]


def test_failed_and_successful_calls_do_not_leak(install_recorder):
    install_recorder("driver", hooked=False)
    nodes, values, types = [*range(2000), "x"], (1,) * 600, (ctypes.c_int,) * 600
    calls = [
        lambda: driver.cuGraphAddEmptyNode(1, nodes, 2000),
        lambda: driver.cuGraphAddEmptyNode(1, nodes, 2001),
        lambda: driver.cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0, (values, types), 0),
        lambda: driver.cuLaunchKernel(1, 1, 1, 1, 1, 1, 1, 0, 0, ((*values[1:], "x"), types), 0),
        lambda: driver.cuModuleLoadDataEx(bytearray(99), 3, LOG_OPTIONS, [0, bytearray(16), 17]),
        lambda: driver.cuModuleGetFunction(1, "text " * 20),
        lambda: driver.cuDeviceGetUuid("x"),
        lambda: setattr(driver.CUlaunchConfig(), "attrs", [driver.CUlaunchAttribute(), 1]),
        lambda: driver.CUmemAllocationProp().location.id,
        lambda: driver.CUstream(5),
    ]

    def measure_traced_memory(repeat_count):
        for call in calls * repeat_count:
            try:  # noqa: SIM105
                call()
            except (TypeError, ValueError):
                pass
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = measure_traced_memory(5)
        assert measure_traced_memory(1000) - before < 8000
    finally:
        tracemalloc.stop()


def get_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(
    not MANIFESTS or IS_SANITIZED, reason="needs the recorder, and an allocator that reuses freed memory"
)
def test_million_calls_do_not_increase_memory_use(install_recorder):
    """One third of the calls succeed, one third fail in C, and one third fail to convert their last argument."""
    recorders = [install_recorder(library, hooked=False) for library in MANIFESTS]
    verifiers = [create_verifier(recorder, name) for recorder in recorders for name in recorder.manifest["functions"]]
    valid_calls = [
        (getattr(verifier.module, verifier.name), tuple(verifier.get_arguments().values())) for verifier in verifiers
    ]
    invalid_calls = [(function, (*arguments[:-1], 1j)) for function, arguments in valid_calls]

    def call_and_measure(repeat_count):
        for status, selected_calls in ((0, valid_calls), (1, valid_calls), (0, invalid_calls)):
            for recorder in recorders:
                recorder.get_variable("status").value = status
            for function, arguments in selected_calls:
                for _ in range(repeat_count):
                    try:  # noqa: SIM105
                        function(*arguments)
                    except Exception:
                        pass
        gc.collect()
        references = sum(
            sys.getrefcount(argument)
            for _, arguments in valid_calls
            for argument in arguments
            if type(argument) is not int
        )
        return sys.getallocatedblocks(), references, get_resident_bytes()

    call_and_measure(2)
    before, after = call_and_measure(2), call_and_measure(10**6 // (3 * len(valid_calls)) + 1)
    growth = [final - initial for initial, final in zip(before, after, strict=True)]
    # A leak of one object or reference per call in any single function would exceed 200.
    assert (growth[0] < 100, abs(growth[1]) < 100, growth[2] < 2**20) == (True, True, True), growth

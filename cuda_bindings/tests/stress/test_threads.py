# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Concurrent calls from several threads."""

import threading

from bindings_support.recorder import RECORDER_ENVIRONMENT, read_memory, write_memory
from cuda.bindings import driver


def test_concurrent_calls_do_not_share_arguments(driver_recorder):
    driver_recorder.handlers["cuGraphAddEmptyNode"] = lambda out, _, nodes, n: write_memory(
        out, "P", sum(read_memory(nodes, f"{n}P"))
    )
    results = {}

    def call_repeatedly(seed):
        results[seed] = {int(driver.cuGraphAddEmptyNode(1, [seed] * 50, 50)[1]) for _ in range(200)}

    threads = [threading.Thread(target=call_repeatedly, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {seed: {seed * 50} for seed in range(4)}


def test_concurrent_first_calls_load_each_library(run_python, driver_recorder):
    code = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from cuda.bindings import cufile, driver, nvml, nvvm, runtime, utils
        sys.setswitchinterval(1e-6)
        expected_results = {
            lambda: driver.cuInit(0): (0,),
            runtime.cudaRuntimeGetVersion: (0, driver.CUDA_VERSION),
            nvml.device_get_count_v2: 0,
            lambda: nvml.FieldValue(2).field_id.tolist(): [0, 0],
        }
        calls = [*expected_results] * 64
        print(all(ThreadPoolExecutor(16).map(lambda call: call() == expected_results[call], calls)))
    """
    assert run_python(code, **RECORDER_ENVIRONMENT) == "True"

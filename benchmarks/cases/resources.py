# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""SM partitioning, virtual memory management and cuda.core.system."""

import ctypes

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace
from .nvml import format_c_call


def prepare_suite() -> Namespace:
    from cuda import core

    device = core.Device()
    device.set_current()
    return {"core": core, "device": device}


def prepare_sm_split(namespace: Namespace) -> Namespace:
    from cuda.bindings import driver

    return {
        "sm": namespace["device"].resources.sm,
        "options": namespace["core"].SMResourceOptions(count=8),
        "has_structured_split": int(min(driver.CUDA_VERSION, driver.cuDriverGetVersion()[1]) >= 13010),
    }


def prepare_virtual_memory(namespace: Namespace) -> Namespace:
    return {"virtual": namespace["core"].VirtualMemoryResource(namespace["device"])}


def prepare_nvml(namespace: Namespace) -> Namespace:
    from cuda.bindings import nvml

    gpu = namespace["device"].to_system_device()
    ctypes.CDLL("libnvidia-ml.so.1", ctypes.RTLD_GLOBAL)
    return {"gpu": gpu, "handle": nvml.device_get_handle_by_index_v2(gpu.index), "usage": gpu.memory_info}


# cuDevSmResourceSplit is declared as a weak symbol, because headers and drivers before CUDA 13.1 lack it.
SPLIT_C_BASELINE = """
    int split_structured(void*, unsigned, void*, void*, unsigned, void*)
        __asm__("cuDevSmResourceSplit") __attribute__((weak));
    CUdevResource partitions[2], *all_sms = (CUdevResource*)sm
    ---
    unsigned count = 1, group[16] = {8};
    if (has_structured_split) split_structured(partitions, 1, all_sms, partitions + 1, 0, group);
    else cuDevSmResourceSplitByCount(partitions, &count, all_sms, partitions + 1, 0, 8)
"""
CASES = [
    BenchmarkCase("split the multiprocessors", "sm.split(options)", SPLIT_C_BASELINE, prepare_sm_split),
    BenchmarkCase(
        "virtual allocate and free",
        "virtual.allocate(1).close()",
        prepare=prepare_virtual_memory,
        call_count=10,
        is_library_bound=True,
    ),
    BenchmarkCase(
        "NVML memory in use", "gpu.memory_info.used", prepare=prepare_nvml, call_count=20, is_library_bound=True
    ),
    BenchmarkCase("NVML member of a reading", "usage.used", prepare=prepare_nvml),
    BenchmarkCase(
        "NVML architecture",
        "gpu.arch",
        format_c_call("nvmlDeviceGetArchitecture", "long, void*", "handle, out"),
        prepare_nvml,
    ),
]

SUITE = BenchmarkSuite("core", prepare_suite, CASES)

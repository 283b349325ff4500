# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""cuda.bindings.nvml. These queries make no system call, whose variance would exceed the overhead."""

import ctypes

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda.bindings import nvml

    nvml.init_v2()
    ctypes.CDLL("libnvidia-ml.so.1", ctypes.RTLD_GLOBAL)
    device = nvml.device_get_handle_by_index_v2(0)
    return {"nvml": nvml, "device": device, "usage": nvml.Memory_v2(), "values": nvml.FieldValue(64)}


def format_c_call(function: str, parameters: str, arguments: str) -> str:
    """Return a C baseline that declares `function` itself, because nvml.h is not a runtime dependency."""
    return f"int {function}({parameters}) --- long long out[16]; {function}({arguments})"


CASES = [
    BenchmarkCase(
        "nvml: device count", "nvml.device_get_count_v2()", format_c_call("nvmlDeviceGetCount_v2", "void*", "out")
    ),
    BenchmarkCase(
        "nvml: index",
        "nvml.device_get_index(device)",
        format_c_call("nvmlDeviceGetIndex", "long, void*", "device, out"),
    ),
    BenchmarkCase(
        "nvml: PCI struct",
        "nvml.device_get_pci_info_v3(device)",
        format_c_call("nvmlDeviceGetPciInfo_v3", "long, void*", "device, out"),
    ),
    BenchmarkCase("nvml: read a member", "usage.free"),
    BenchmarkCase("nvml: a member of one of 64 structs", "values[40].field_id"),
    BenchmarkCase("nvml: a column of 64 structs", "values.field_id"),
    BenchmarkCase("nvml: make 64 structs", "nvml.FieldValue(64)"),
]
SUITE = BenchmarkSuite("bindings", prepare_suite, CASES, needs_gpu=False)

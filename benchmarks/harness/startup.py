# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Measures the startup costs of a new process: imports, and the time to complete a first kernel."""

import subprocess
import sys
from collections.abc import Iterator

SCRIPT_TEMPLATE = """
import time
start_time = time.perf_counter()
{code}
seconds = time.perf_counter() - start_time
print(seconds, next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmRSS")))
"""
# The source contains a timestamp, so that every compilation is a cache miss.
FIRST_KERNEL = """
from cuda.core import Device, LaunchConfig, Program, launch
device = Device()
device.set_current()
stream = device.create_stream()
source = 'extern "C" __global__ void k(int* x) { *x = %d; }' % (time.time_ns() % 10**9)
kernel = Program(source, "c++").compile("cubin").get_kernel("k")
launch(stream, LaunchConfig(grid=1, block=1), kernel, device.allocate(4, stream=stream))
stream.sync()
"""
# cuda.core imports its names lazily, so only the last statement is representative of a program.
IMPORT_STATEMENTS = [
    "import cuda.bindings.driver",
    "import cuda.core",
    "from cuda.core import Device, LaunchConfig, Program, launch",
]
SAMPLE_COUNT = 2


def measure_startup(
    environment: dict[str, str], has_gpu: bool, failures: dict[str, str]
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Yield `(name, (milliseconds, resident MiB))` for each sample. Errors are added to `failures`."""
    scripts = {code: code for code in IMPORT_STATEMENTS} | ({"first kernel": FIRST_KERNEL} if has_gpu else {})
    for name, code in [*scripts.items()] * SAMPLE_COUNT:
        command = [sys.executable, "-c", SCRIPT_TEMPLATE.format(code=code)]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        if result.returncode:
            failures[name] = result.stderr
        else:
            seconds, kibibytes = map(float, result.stdout.split())
            yield name, (seconds * 1e3, kibibytes / 1024)

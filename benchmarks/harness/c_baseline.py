# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles the C baseline of a benchmark case into a timed loop."""

import ctypes
import functools
import hashlib
import re
import shlex
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

from .case import Namespace

TOOLKIT_LIBRARIES = {"cuda_runtime_api.h": "cudart", "nvrtc.h": "nvrtc", "nvJitLink.h": "nvJitLink", "nvvm.h": "nvvm"}
DRIVER_LIBRARIES = {"cuda.h": "libcuda.so.1", "nvml.h": "libnvidia-ml.so.1"}
SOURCE_TEMPLATE = """
#include <cuda.h>
#include <{header}>
#include <time.h>
double measure_seconds(int call_count, const unsigned long long *variable_values) {{
    {declarations}
    struct timespec start_time, end_time;
    {setup};
    clock_gettime(CLOCK_MONOTONIC, &start_time);
    for (int call_index = 0; call_index < call_count; call_index++) {{ {statement}; }}
    clock_gettime(CLOCK_MONOTONIC, &end_time);
    return (end_time.tv_sec - start_time.tv_sec) + (end_time.tv_nsec - start_time.tv_nsec) * 1e-9;
}}
"""


def compile_c_baseline(code: str, header: str, namespace: Namespace, cache_directory: Path) -> Callable[[int], float]:
    """Return a function that executes `code` a given number of times and returns the elapsed seconds.

    Any part of `code` before `---` is untimed setup. The processes of a run share the libraries in `cache_directory`.
    """
    setup, _, statement = code.rpartition("---")
    identifiers = dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*\b(?!\()", code))
    variables = {name: _convert_to_c(namespace[name]) for name in identifiers if name in namespace}
    declarations = "\n".join(
        f"{c_type} {name} = ({c_type})variable_values[{index}];"
        for index, (name, (c_type, _)) in enumerate(variables.items())
    )
    source = SOURCE_TEMPLATE.format(header=header, declarations=declarations, setup=setup, statement=statement)
    include_flags = _load_libraries(header)
    library_path = cache_directory / f"{hashlib.sha256(source.encode()).hexdigest()}.so"
    if not library_path.exists():
        command = [*shlex.split(sysconfig.get_config_var("CC")), "-O2", "-shared", "-fPIC", *include_flags, "-xc", "-"]
        result = subprocess.run([*command, "-o", library_path], input=source, text=True, capture_output=True)
        if result.returncode:
            raise RuntimeError(f"The C baseline failed to compile:\n{result.stderr}")
    measure_seconds = ctypes.CDLL(str(library_path)).measure_seconds
    measure_seconds.restype = ctypes.c_double
    variable_values = (ctypes.c_uint64 * len(variables))(*(value for _, value in variables.values()))
    return lambda call_count: measure_seconds(call_count, variable_values)


@functools.cache
def _load_libraries(header: str) -> list[str]:
    """Load the driver and the library that `header` declares with RTLD_GLOBAL, and return their include flags."""
    library_path = DRIVER_LIBRARIES.get(header) or load_nvidia_dynamic_lib(TOOLKIT_LIBRARIES[header]).abs_path
    for path in (DRIVER_LIBRARIES["cuda.h"], library_path):
        ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    return [f"-I{find_nvidia_header_directory(name)}" for name in ("cudart", TOOLKIT_LIBRARIES.get(header, "cudart"))]


def _convert_to_c(value: Any) -> tuple[str, int]:
    """Return the C type and the 64-bit representation of `value`."""
    value = getattr(value, "handle", value)
    if isinstance(value, int):
        return "long long", value
    if hasattr(value, "__int__") and hasattr(value, "getPtr"):
        return type(value).__name__, int(value)
    if hasattr(value, "getPtr"):
        return f"{type(value).__name__} *", value.getPtr()
    if isinstance(value, bytes):
        return "const char *", ctypes.cast(ctypes.c_char_p(value), ctypes.c_void_p).value or 0
    return "void *", value.ctypes.data

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Sessions that run tests under AddressSanitizer and compute-sanitizer."""

import os
import subprocess
from pathlib import Path

import nox
from cudagen.variants import VARIANT_ENV_VAR, get_selected_variant

from . import environment, suites, wheels

ASAN_FLAGS = "-fsanitize=address -fno-omit-frame-pointer"
# Leak detection is off because CPython does not free all memory at exit. The `test` session checks for leaks.
ASAN_OPTIONS = "detect_leaks=0:allocator_may_return_null=1:protect_shadow_gap=0"
PYTEST_NO_TESTS_COLLECTED = 5


@nox.session(name="asan")
def run_address_sanitizer(session: nox.Session) -> None:
    """Build both packages with AddressSanitizer and test them. Other arguments are passed to pytest."""
    variant = get_selected_variant()
    # The wheels are not written to dist/VARIANT, because they can be imported only with libasan preloaded.
    wheel_directory = Path(session.create_tmp(), "wheels").absolute()
    wheels.build_wheels(session, variant, wheel_directory, CFLAGS=ASAN_FLAGS, LDFLAGS=ASAN_FLAGS)
    environment.install_built_wheels(session, variant, wheel_directory)
    session.install(*wheels.get_runtime_requirements(variant, wheel_directory, "test"))

    library_directories = wheels.get_site_packages(session).absolute().glob("nvidia/*/lib")
    variables = {
        VARIANT_ENV_VAR: variant.name,
        "CUDA_PYTHON_RECORDER": str(wheel_directory / "recorder"),
        # Without a preloaded libstdc++, AddressSanitizer cannot intercept the C++ exceptions of NVIDIA's compilers.
        "LD_PRELOAD": " ".join(_find_compiler_library(name) for name in ("libasan.so", "libstdc++.so.6")),
        # AddressSanitizer's dlopen interceptor ignores the caller's RUNPATH, which NVRTC uses to load nvrtc-builtins.
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, library_directories)),
        # pymalloc allocates objects from shared arenas, in which AddressSanitizer cannot detect overflows.
        "PYTHONMALLOC": "malloc",
        "ASAN_OPTIONS": ASAN_OPTIONS,
    }
    core_variables = variables | {"CUDA_PYTHON_SIMULATE": "1"}
    # The stress test limits resident memory growth to 64 MiB, which the default quarantine of 256 MiB exceeds.
    stress_variables = core_variables | {"ASAN_OPTIONS": f"{ASAN_OPTIONS}:quarantine_size_mb=32"}
    # A filter such as -k may deselect every test of one pytest run.
    success_codes = [0, PYTEST_NO_TESTS_COLLECTED] if session.posargs else [0]
    for tests, test_variables in [
        (suites.ASAN_BINDINGS_TESTS, variables),
        (suites.ASAN_CORE_TESTS, core_variables),
        (suites.STRESS_TESTS, stress_variables),
    ]:
        # --capture=sys leaves file descriptor 2 uncaptured, so the report is visible when the process aborts.
        command = ["python", "-m", "pytest", "--capture=sys", *tests, *session.posargs]
        session.run(*command, env=test_variables, success_codes=success_codes)


@nox.session(name="memcheck")
def run_compute_sanitizer(session: nox.Session) -> None:
    """Run core's memory and graph tests under the toolkit's compute-sanitizer, on a GPU."""
    arguments = environment.prepare_environment(session, get_selected_variant(), "test")
    # API errors are not reported because many tests cause them deliberately. --track-stream-ordered-races is off
    # because it ignores host synchronization, which is what orders a deferred free after the uses of the memory.
    options = ["--report-api-errors=no", "--error-exitcode=1"]
    command = ["python", "-m", "pytest", "--require-gpu", "-m", "not blocks_under_sanitizer"]
    command += [*suites.MEMCHECK_TESTS, *arguments]
    session.run("compute-sanitizer", "--target-processes=application-only", *options, *command, external=True)


def _find_compiler_library(name: str) -> str:
    return subprocess.check_output([os.environ.get("CC", "cc"), f"-print-file-name={name}"], text=True).strip()

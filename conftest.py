# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Shared by every suite: markers, NVIDIA's packages as a reference, and a check that ours are under test."""

import functools
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Generator

import cuda.bindings
import pytest

MISSING_FRAMEWORK = re.compile(r"could not import .(torch|cupy|jax)\b.|\b(torch|cupy|jax) is not installed")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--require-gpu", action="store_true", help="fail, not skip, if there is no real GPU")
    parser.addoption("--require-frameworks", action="store_true", help="fail, not skip, without torch, CuPy or JAX")
    parser.addoption("--nvidia", choices=["bindings", "core", "both"], help="which packages are NVIDIA's, not ours")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu: needs a device")
    config.addinivalue_line("markers", "blocks_under_sanitizer: compute-sanitizer waits for the stream that it blocks")
    config.addinivalue_line("markers", "differs_from_nvidia: NVIDIA's packages differ in more than message text")
    # No test reads or fills the user's own compile cache.
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ["XDG_CACHE_HOME"] = cache.name
    # JAX would otherwise take most of a GPU that other test processes share.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    config.addinivalue_line("markers", "cuda_hardware(reason): needs a real GPU")
    for name in ("bindings", "core"):
        expected = "NVIDIA's" if config.getoption("--nvidia") in (name, "both") else "ours"
        if importlib.util.find_spec(f"cuda.{name}"):
            package = importlib.import_module(f"cuda.{name}")
            if ("+independent" in package.__version__) != (expected == "ours"):
                raise pytest.UsageError(f"{package.__file__} is not {expected}: it has version {package.__version__}")
    if config.getoption("--nvidia") in ("core", "both"):
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        for name in ("raises", "warns"):
            patch.setattr(pytest, name, ignore_match_argument(getattr(pytest, name)))
    if config.getoption("--require-gpu"):
        os.environ["CUDA_PYTHON_SIMULATE"] = "0"
        if reason := get_device_error():
            raise pytest.UsageError(f"--require-gpu: {reason}")


def ignore_match_argument(function: Callable[..., object]) -> Callable[..., object]:
    """Wrap pytest.raises or pytest.warns so that only the type is checked: NVIDIA's messages differ from ours."""
    return lambda *arguments, match=None, **keywords: function(*arguments, **keywords)


def pytest_report_header() -> str:
    from cuda.bindings import driver

    device = get_device_error() or driver.cuDeviceGetName(256, 0)[1].partition(b"\0")[0].decode()
    return f"cuda.bindings {cuda.bindings.__version__} in {cuda.bindings.__path__[0]}\ndevice: {device}"


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and (reason := get_device_error()):
        pytest.skip(reason)
    if item.get_closest_marker("differs_from_nvidia") and item.config.getoption("--nvidia") in ("core", "both"):
        pytest.skip("tests behaviour that differs from NVIDIA's")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    is_missing = report.skipped and MISSING_FRAMEWORK.search(str(report.longrepr))
    if is_missing and item.config.getoption("--require-frameworks"):
        report.outcome, report.longrepr = "failed", f"--require-frameworks: {is_missing[0]}"
    return report


@functools.cache
def get_device_error() -> str:
    from cuda.bindings import driver

    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        return "no GPU: the NVIDIA driver is not installed"
    return f"no GPU: cuInit returned {status.name}" if status else ""


def run_subprocess(code: str, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-c", textwrap.dedent(code), *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="session")
def run_python(pytestconfig: pytest.Config) -> object:
    """Return a function that runs code in a subprocess and returns its stdout. Its stderr must be empty."""

    def run(code: str, *arguments: str, **variables: str) -> str:
        if variables.get("CUDA_PYTHON_SIMULATE") == "1" and pytestconfig.getoption("--nvidia") in ("bindings", "both"):
            pytest.skip("the simulated device is part of our bindings")
        result = run_subprocess(code, *arguments, **variables)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run


@pytest.fixture(scope="session")
def run_reference() -> object:
    """Return a function that runs code on NVIDIA's packages and parses its stdout as JSON."""
    if not os.environ.get("CUDA_PYTHON_REFERENCE"):
        pytest.skip("NVIDIA's packages are not installed: run the tests through nox, which fetches them")

    def run(code: str, *arguments: str, newest: bool = False, **variables: str) -> object:
        package_directory = os.environ["CUDA_PYTHON_REFERENCE" + "_NEWEST" * newest]
        check = "import cuda.bindings\nassert 'independent' not in cuda.bindings.__version__\n"
        result = run_subprocess(check + textwrap.dedent(code), *arguments, PYTHONPATH=package_directory, **variables)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import hashlib
import json
import os
import textwrap
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver
from simulator import harness

RECORDED_RESULTS_PATH = Path(__file__).with_name("recorded.json")
RECORDED_RESULTS_VERSION = 1


@pytest.fixture
def device():
    """Make the primary context of device 0 current. The device is a GPU or simulated, and must run sm_90 code."""
    harness.check_result(driver.cuInit(0))
    if harness.check_result(driver.cuDeviceComputeCapability(0)) != [9, 0]:
        pytest.skip("these kernels and their recorded results are for compute capability 9.0")
    harness.check_result(driver.cuCtxPushCurrent(harness.check_result(driver.cuDevicePrimaryCtxRetain(0))))
    yield
    harness.check_result(driver.cuCtxPopCurrent())


@pytest.fixture
def stream():
    """A non-blocking stream."""
    stream = harness.check_result(driver.cuStreamCreate(1))
    yield stream
    harness.check_result(driver.cuStreamDestroy(stream))


@pytest.fixture
def run_script(run_python):
    """Like the `run_python` fixture, but the script can use the harness functions, `sys`, and the driver as `cu`."""
    prelude = f"import sys; sys.path.append({str(Path(__file__).parent.parent)!r})\n"
    prelude += "from simulator.harness import *\nfrom cuda.bindings import driver as cu\n"
    return lambda code, *arguments, **variables: run_python(prelude + textwrap.dedent(code), *arguments, **variables)


@pytest.fixture
def simulated_context():
    """A new context on the simulated device, which the test may leave with a sticky error."""
    harness.check_result(driver.cuInit(0))
    if not harness.is_simulated():
        pytest.skip("requires the simulated device")
    context = harness.create_context()
    yield context
    harness.check_result(driver.cuCtxDestroy(context))


@pytest.fixture(scope="session")
def recorded_results():
    stored = json.loads(RECORDED_RESULTS_PATH.read_text(encoding="utf-8"))
    assert stored["version"] == RECORDED_RESULTS_VERSION
    return stored["results"]


@pytest.fixture
def assert_matches_gpu(request, recorded_results):
    """Return a function that asserts that its keyword arguments equal the values recorded for this test on a GPU.

    Arrays are compared by digest. If CUDA_PYTHON_RECORD names a directory, the function writes the values there
    instead. See record.py.
    """

    def compare_values(**values):
        actual = {
            name: _compute_digest(value) if isinstance(value, np.ndarray) else value for name, value in values.items()
        }
        actual = json.loads(json.dumps(actual))
        test_name = request.node.name
        if output_directory := os.environ.get("CUDA_PYTHON_RECORD"):
            assert not harness.is_simulated(), "CUDA_PYTHON_RECORD requires a real GPU"
            path = Path(output_directory, hashlib.sha256(repr((test_name, *actual)).encode()).hexdigest())
            path.with_suffix(".json").write_text(json.dumps({test_name: actual}), encoding="utf-8")
            np.savez_compressed(path, **{name: item for name, item in values.items() if isinstance(item, np.ndarray)})
        else:
            assert actual == {name: recorded_results.get(test_name, {}).get(name, "not recorded") for name in actual}

    return compare_values


def _compute_digest(array):
    # NaN payloads are unspecified, so replace every NaN with one value.
    canonical = np.where(np.isnan(array), np.nan, array).astype(array.dtype) if array.dtype.kind == "f" else array
    return hashlib.sha256(canonical.tobytes()).hexdigest()[:12]

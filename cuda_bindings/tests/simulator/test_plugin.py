# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests the pytest plugin in a temporary user project."""

import os
import subprocess
import sys

import pytest

TESTS = """
import os, pytest

def test_simulated():
    assert os.environ.get("CUDA_PYTHON_SIMULATE") == "1"

@pytest.mark.cuda_hardware("it times the tensor cores")
def test_hardware():
    pass
"""


@pytest.fixture
def run_pytest(tmp_path):
    def run_pytest(tests, *options, conftest=""):
        (tmp_path / "test_user.py").write_text(tests, encoding="utf-8")
        (tmp_path / "conftest.py").write_text(conftest, encoding="utf-8")
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("CUDA_PYTHON", "PYTEST"))
        }
        command = [sys.executable, "-m", "pytest", "-ra", "--strict-markers", *options]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
        ).stdout

    return run_pytest


def test_option_takes_effect_before_conftest_is_loaded(run_pytest):
    conftest = "from cuda.bindings import driver as d\nd.cuInit(0)\nassert b'Simulated' in d.cuDeviceGetName(64, 0)[1]"
    output = run_pytest(TESTS, "--cuda-simulate", conftest=conftest)
    assert "1 passed, 1 skipped" in output
    assert "needs a real GPU: it times the tensor cores" in output
    assert "CUDA ran on the simulated device, not on a GPU." in output


def test_plugin_has_no_effect_without_option(run_pytest):
    output = run_pytest(
        TESTS + "\ndef test_no_import():\n    import sys\n    assert 'cuda.bindings.driver' not in sys.modules"
    )
    assert "1 failed, 2 passed" in output
    assert "FAILED test_user.py::test_simulated" in output
    assert "simulated device" not in output


def test_marker_requires_reason(run_pytest):
    assert "cuda_hardware requires a reason" in run_pytest(
        "import pytest\n@pytest.mark.cuda_hardware\ndef test_a(): pass"
    )

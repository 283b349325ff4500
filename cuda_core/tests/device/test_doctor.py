# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""`python -m cuda.core doctor`."""

import os
import subprocess
import sys

import cuda.core
import pytest
from cuda.core import _doctor
from cuda.core._program import toolkit

pytestmark = pytest.mark.differs_from_nvidia


def run_doctor(**variables):
    command = [sys.executable, "-m", "cuda.core", "doctor"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def list_fixes(check):
    return [finding.fix for finding in check() if finding.fix]


def test_valid_installation_reports_no_problems(pytestconfig):
    if pytestconfig.getoption("--nvidia"):
        pytest.skip("doctor reports a mixed installation as a problem")
    result = run_doctor(CUDA_PYTHON_SIMULATE="1")
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    for expected_text in (
        cuda.core.__version__,
        "Simulated CUDA device",
        "libnvrtc.so",
        "libnvJitLink.so",
        "No problems",
    ):
        assert expected_text in result.stdout


def test_missing_device_is_reported_and_other_checks_run():
    result = run_doctor(CUDA_PYTHON_SIMULATE="0", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, "nvidia-smi" in result.stdout, "libnvrtc.so" in result.stdout) == (1, True, True)


def test_version_mismatches_report_fix_commands(monkeypatch):
    nvrtc_release = toolkit.format_version(toolkit.get_nvrtc_version())
    monkeypatch.setattr(toolkit, "get_driver_version", lambda: (12, 0))
    monkeypatch.setattr(toolkit, "read_header_version", lambda directory: (11, 8))
    monkeypatch.setattr(_doctor, "get_nvjitlink_version", lambda: (12, 3))
    assert list_fixes(_doctor.check_driver) == [_doctor.DRIVER_UPGRADE_FIX]
    assert list_fixes(_doctor.check_nvjitlink) == [f'pip install "cuda-toolkit[nvjitlink]=={nvrtc_release}.*"']
    assert [
        fix.endswith(f']=={nvrtc_release}.*"') and "cudart" in fix for fix in list_fixes(_doctor.check_headers)
    ] == [True]


def test_conflicting_installation_is_detected(tmp_path, monkeypatch):
    def install_distribution(version, file):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
        (record := tmp_path / f"cuda_core-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: cuda-core\nVersion: {version}\n")
        (record / "RECORD").write_text(f"{file},,\n")
        return record

    monkeypatch.setattr(cuda.core, "__path__", [str(tmp_path / "cuda" / "core")])
    install_distribution(cuda.core.__version__, "cuda/core/__init__.py")
    assert list_fixes(_doctor.check_packages) == []
    other_record = install_distribution("1.3.1", "cuda/core/_module.so")
    assert list_fixes(_doctor.check_packages) == [_doctor.REINSTALL_FIX]
    other_record.rename(tmp_path / "removed")
    assert list_fixes(_doctor.check_packages) == [f"delete {tmp_path}/cuda/core; {_doctor.REINSTALL_FIX}"]

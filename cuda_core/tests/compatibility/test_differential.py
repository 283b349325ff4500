# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Calls every public callable of cuda.core on NVIDIA's wheel and on ours, and compares values and exception types.

The calls are in differential/cases/. differential/differences.txt lists each deliberate difference under its row of
docs/differences.md. On a GPU the reference is both of NVIDIA's packages; otherwise it is NVIDIA's core on our bindings.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from bindings_support.recorder import MANIFESTS
from compatibility.differential import case_files, comparison
from cuda.bindings import driver

pytestmark = [pytest.mark.differs_from_nvidia, pytest.mark.gpu]

ROOT = Path(__file__).parents[3]
DEVICE_CASE_FILES = ["devices", "memory", "programs", "arrays", "graphs"]
# The heading, in differences.txt, of the calls that NVIDIA's core cannot make without a GPU.
SIMULATOR_LIMITATION = "Only on the simulated device"


class Comparison(NamedTuple):
    reference: comparison.Results
    ours: comparison.Results
    cases: list[case_files.Case]
    is_simulated: bool


def run_worker(directory, packages, names, **variables):
    output_path = directory / f"{packages}-{names[0]}.jsonl"
    search_path = [Path(__file__).parent, ROOT / "cuda_bindings/tests/support"]
    command = [sys.executable, "-m", "differential.worker", output_path, packages, *names]
    environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-2000:]
    return output_path


@pytest.fixture(scope="module")
def results(run_reference, tmp_path_factory, pytestconfig):
    is_simulated = driver.cuDeviceGetName(256, 0)[1].startswith(b"Simulated")
    can_run_on_our_bindings = driver.CUDA_VERSION >= 13050 and "nvml" in MANIFESTS
    if (
        pytestconfig.getoption("--nvidia")
        or driver.CUDA_VERSION < 13000
        or (is_simulated and not can_run_on_our_bindings)
    ):
        pytest.skip("needs our packages for CUDA 13 and, without a GPU, the 13.5 variant and the recorder")
    directory = tmp_path_factory.mktemp("differential")
    names = DEVICE_CASE_FILES + ["hardware"] * (not is_simulated and get_compute_capability_major() >= 9)
    reference_paths = [run_worker(directory, "core" if is_simulated else "both", names)]
    our_paths = [run_worker(directory, "none", names)]
    if can_run_on_our_bindings:
        names = [*names, "stubbed"]
        reference_paths.append(run_worker(directory, "core", ["stubbed"], CUDA_PYTHON_SIMULATE="1"))
        our_paths.append(run_worker(directory, "none", ["stubbed"], CUDA_PYTHON_SIMULATE="1"))
    cases = [case for name in names for case in case_files.read_cases(name)]
    return Comparison(
        comparison.read_results(*reference_paths), comparison.read_results(*our_paths), cases, is_simulated
    )


def get_compute_capability_major():
    return driver.cuDeviceGetAttribute(driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0)[1]


def find_problems(reference, ours, cases, is_simulated):
    listed = comparison.read_listed_differences()
    patterns = {
        line: comparison.compile_pattern(line)
        for line, row in listed.items()
        if is_simulated or row != SIMULATOR_LIMITATION
    }
    differences = comparison.find_differences(reference, ours)
    problems = [
        f"not listed: {line}" for line in differences if not any(item.fullmatch(line) for item in patterns.values())
    ]
    problems += [f"ours crashes: {source}" for source, outcome in ours.outcomes.items() if not outcome]
    if is_simulated:
        # Which listed differences occur on a GPU depends on its driver.
        problems += [
            f"obsolete: {line}" for line, item in patterns.items() if not any(map(item.fullmatch, differences))
        ]
        problems += [f"no case: {name}" for name in sorted(reference.required - reference.called)]
        problems += [f"not a {case.kind} case: {case.source}" for case in cases if is_vacuous(case, reference, ours)]
    return problems


def is_vacuous(case, *results):
    """Whether a case compares nothing that it is meant to, for example because of a misspelled name."""
    outcomes = [result.outcomes[case.source] for result in results]
    if any("NameError" in outcome.get("error", ()) for outcome in outcomes):
        return True
    return case.kind != "mutant" and not any(
        ("error" if case.kind == "error" else "value") in item for item in outcomes
    )


def test_every_public_callable_matches_nvidias_or_is_a_listed_difference(results):
    """This is one test so that only one xdist worker runs the cases."""
    assert len(results.reference.outcomes) > 2500
    problems = find_problems(*results)
    assert not problems, "\n".join(problems)


def test_listed_differences_are_rows_of_the_manual():
    rows = re.findall(r"^\| (.*?) \|", (ROOT / "docs/differences.md").read_text("utf-8"), re.M)
    assert set(comparison.read_listed_differences().values()) - set(rows) == {SIMULATOR_LIMITATION}


@pytest.mark.parametrize(
    ("expected", "actual", "is_equivalent"),
    [
        ({"error": ["ValueError"]}, {"error": ["InvalidValueError", "ValueError"]}, True),
        ({"error": ["InvalidValueError", "ValueError"]}, {"error": ["ValueError"]}, False),
        ({"error": ["ValueError"]}, {"value": "None"}, False),
        ({"value": "'ptx'"}, {"value": "'ptx'@Format.PTX"}, True),
        ({"value": "'ptx'@Format.PTX"}, {"value": "'ptx'"}, False),
        ({"value": "1"}, {"value": "True"}, False),
        ({"value": "1"}, None, False),
        ({}, {}, False),
    ],
)
def test_outcomes_are_compared_by_value_and_exception_class(expected, actual, is_equivalent):
    assert comparison.are_equivalent(expected, actual) == is_equivalent

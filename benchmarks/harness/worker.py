# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the cases of one implementation in a subprocess, and restarts it if a case crashes or corrupts the context."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

PYTEST_COMMAND = [
    *(sys.executable, "-m", "pytest", "-q", "--tb=line", "-c", os.devnull),
    *("-p", "no:cacheprovider", "-p", "pytest_benchmark.plugin", "--benchmark-quiet", "--benchmark-disable-gc"),
]
EXIT_NO_TESTS_COLLECTED = 5
# One line of the log that the pytest module writes.
Outcome = dict[str, Any]


def run_cases(
    pytest_module: Path,
    environment: dict[str, str],
    settings: dict[str, Any],
    keyword_expression: str,
    work_directory: Path,
    failures: dict[str, str],
) -> list[Outcome]:
    """Return the outcomes that have timings. Cases in `failures` are skipped, and new failures are added to it.

    After a failure that leaves a sticky error in the context, later failures in the same process are discarded and
    their cases run again in a new process.
    """
    completed: dict[str, Outcome] = {}
    while True:
        process_settings = settings | {"excluded_case_ids": [*completed, *failures]}
        outcomes, output = _run_pytest(pytest_module, environment, process_settings, keyword_expression, work_directory)
        failed_outcomes = [outcome for outcome in outcomes if "failure" in outcome]
        completed |= {outcome["case_id"]: outcome for outcome in outcomes if "failure" not in outcome}
        if not failed_outcomes:
            if output:
                failures["pytest"] = output
            break
        for outcome in failed_outcomes:
            failures[outcome["case_id"]] = outcome["failure"] + (f"\n{output}" if outcome.get("has_crashed") else "")
            if not outcome.get("is_context_usable"):
                break
        last_failure = failed_outcomes[-1]
        if not last_failure.get("has_crashed") and last_failure["case_id"] in failures:
            break
    return [outcome for outcome in completed.values() if "timings" in outcome]


def _run_pytest(
    pytest_module: Path,
    environment: dict[str, str],
    settings: dict[str, Any],
    keyword_expression: str,
    work_directory: Path,
) -> tuple[list[Outcome], str]:
    """Return the last outcome logged for each case, and an excerpt of the process's output if it failed."""
    log_path, settings_path = work_directory / "outcomes.jsonl", work_directory / "settings.json"
    log_path.write_bytes(b"")
    paths = {"log_path": str(log_path), "cache_directory": str(work_directory)}
    settings_path.write_text(json.dumps(settings | paths), "utf-8")
    result = subprocess.run(
        [*PYTEST_COMMAND, f"--confcutdir={pytest_module.parent}", "-k", keyword_expression, pytest_module],
        env=environment | {"BENCHMARK_SETTINGS": str(settings_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    outcomes = {outcome["case_id"]: outcome for outcome in map(json.loads, log_path.read_text("utf-8").splitlines())}
    output = f"Exit status {result.returncode}.\n{result.stdout[-1500:]}{result.stderr[:1500]}"
    return [*outcomes.values()], "" if result.returncode in (0, EXIT_NO_TESTS_COLLECTED) else output

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the benchmarks alternately on our packages and on NVIDIA's, and writes results.json, table.md and chart.svg."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from .harness.chart import save_chart
from .harness.results import Results, read_results, write_results
from .harness.revision import install_revision
from .harness.startup import measure_startup
from .harness.tables import format_comparison_table, format_report
from .harness.worker import run_cases

PYTEST_MODULE = Path(__file__).with_name("pytest_cases.py")
DEVICE_SCRIPT = """
from cuda.bindings import driver
driver.cuInit(0)
print(driver.cuDeviceGetName(256, 0)[1].partition(b"\\0")[0].decode() + f", driver {driver.cuDriverGetVersion()[1]}")
"""
VERSIONS_SCRIPT = (
    "import cuda.bindings as b, cuda.core as c; print(f'cuda-bindings {b.__version__}, cuda-core {c.__version__}')"
)


def main() -> None:
    parser = argparse.ArgumentParser("nox -s bench --", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--turns", type=int, default=3, help="repetitions, each in a new process per implementation")
    parser.add_argument("--rounds", type=int, default=60, help="rounds of each case in each repetition")
    parser.add_argument("-k", default="", help="run only the cases that match this pytest keyword expression")
    parser.add_argument("--compare", type=Path, metavar="RESULTS", help="an earlier results.json to compare with")
    parser.add_argument("--against", metavar="COMMIT", help="also run this commit, or this directory of wheels")
    parser.add_argument("--require-gpu", action="store_true")
    options = parser.parse_args()
    # Read before the run, which may overwrite the file.
    previous_results = read_results(options.compare) if options.compare else None
    with tempfile.TemporaryDirectory() as work_directory:
        results, failures = run_benchmarks(options, Path(work_directory))
    save_chart(results, options.output / "chart.svg")
    print(format_report(results))
    if previous_results:
        print(format_comparison_table(previous_results, results))
    for implementation, messages in failures.items():
        for case_id, message in messages.items():
            print(f"\nFailed on {implementation}: {case_id}\n{message}", file=sys.stderr)
    # Failures on the commit of --against do not fail the run: that commit may predate the API that a case uses.
    if failures["ours"] or failures["nvidia"]:
        sys.exit(f"{len(failures['ours'])} cases failed on our packages, and {len(failures['nvidia'])} on NVIDIA's.")


def create_environments(
    base_environment: dict[str, str], revision: str | None, work_directory: Path
) -> dict[str, dict[str, str]]:
    """Return the environment variables of each implementation's processes."""
    package_paths = {"ours": "", "nvidia": os.environ["CUDA_PYTHON_REFERENCE_NEWEST"]}
    if revision:
        package_paths["before"] = str(install_revision(revision, work_directory))
    # Each implementation has its own cuda.core and driver compile caches, separate from the user's.
    return {
        implementation: base_environment
        | {
            "PYTHONPATH": os.pathsep.join(filter(None, [path, base_environment.get("PYTHONPATH")])),
            "XDG_CACHE_HOME": str(work_directory / f"{implementation}-cache"),
            "CUDA_CACHE_PATH": str(work_directory / f"{implementation}-driver-cache"),
        }
        for implementation, path in package_paths.items()
    }


def run_benchmarks(options: argparse.Namespace, work_directory: Path) -> tuple[Results, dict[str, dict[str, str]]]:
    """Return the results, and the failure messages by implementation and case."""
    base_environment = os.environ | {"CUDA_PYTHON_SIMULATE": "0", "PYTHONDONTWRITEBYTECODE": ""}
    probe = subprocess.run([sys.executable, "-c", DEVICE_SCRIPT], env=base_environment, capture_output=True, text=True)
    device = probe.stdout.strip()
    if not device:
        if options.require_gpu:
            sys.exit("--require-gpu: no GPU was found.")
        base_environment["LD_LIBRARY_PATH"] = os.environ["CUDA_PYTHON_RECORDER"]
    environments = create_environments(base_environment, options.against, work_directory)
    results: Results = {
        "device": device or "none (stub libraries)",
        "python": platform.python_version(),
        "versions": {
            name: subprocess.check_output([sys.executable, "-c", VERSIONS_SCRIPT], env=environment, text=True).strip()
            for name, environment in environments.items()
        },
        "rows": defaultdict(lambda: defaultdict(list)),
        "startup": defaultdict(lambda: defaultdict(list)),
    }
    failures: dict[str, dict[str, str]] = {implementation: {} for implementation in environments}
    for repetition in range(options.turns):
        for implementation, environment in sorted(environments.items(), reverse=bool(repetition % 2)):
            start_time, messages = time.monotonic(), failures[implementation]
            settings = {"implementation": implementation, "has_gpu": bool(device), "round_count": options.rounds}
            for outcome in run_cases(PYTEST_MODULE, environment, settings, options.k, work_directory, messages):
                results["rows"][outcome["key"]][outcome["implementation"]].append(outcome["timings"])
            for name, sample in measure_startup(environment, bool(device), messages):
                results["startup"][name][implementation].append(sample)
            seconds = time.monotonic() - start_time
            print(f"Repetition {repetition + 1} of {options.turns}: {implementation}, {seconds:.0f} s", file=sys.stderr)
            # Written after every process, so that an interrupted run keeps its completed repetitions.
            write_results(results, options.output / "results.json")
            (options.output / "table.md").write_text(format_report(results), "utf-8")
    return results, failures


if __name__ == "__main__":
    main()

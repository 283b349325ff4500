# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Times every function and struct member of our bindings and of NVIDIA's, on the recorder's stub libraries."""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from .harness.results import SweepTimes, write_results
from .harness.sweep_tables import format_sweep_report

TEST_SUPPORT_DIRECTORY = Path(__file__).parents[1] / "cuda_bindings" / "tests" / "support"


def main() -> None:
    parser = argparse.ArgumentParser("nox -s sweep --", description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--turns", type=int, default=3, help="repetitions of each case; the minimum time is reported")
    parser.add_argument("-k", default="", help="run only the symbols whose `LIBRARY NAME` matches this regex")
    parser.add_argument("--worst", type=int, default=15, help="lowest ratios to list, for functions and for structs")
    parser.add_argument("--threaded", action="store_true", help="run a second, idle thread in each process")
    options = parser.parse_args()

    symbols = [symbol for symbol in list_symbols() if re.search(options.k, symbol)]
    times = time_symbols(symbols, options.turns, options.threaded)
    write_results({"rows": times}, options.output / "sweep.json")
    print(format_sweep_report(times, options.worst))
    timed_symbols = {key.partition(" ")[2] for key, implementations in times.items() if "ours" in implementations}
    if failed_symbols := [symbol for symbol in symbols if symbol not in timed_symbols]:
        sys.exit(f"These symbols could not be timed on our bindings: {', '.join(failed_symbols)}")


def list_symbols() -> list[str]:
    """Return `LIBRARY NAME` for each function and each public struct."""
    symbols = []
    for path in sorted(Path(os.environ["CUDA_PYTHON_RECORDER"]).glob("*.json")):
        manifest = json.loads(path.read_text("utf-8"))
        symbols += [f"{path.stem} {name}" for name in (*manifest["functions"], *manifest["members"]) if name[0] != "_"]
    return symbols


def time_symbols(symbols: list[str], repetition_count: int, is_threaded: bool) -> SweepTimes:
    """Time each symbol on both implementations consecutively, so that clock and load drift affect both equally."""
    times: SweepTimes = defaultdict(dict)
    package_paths = {"ours": os.environ.get("PYTHONPATH", ""), "nvidia": os.environ["CUDA_PYTHON_REFERENCE_NEWEST"]}
    for repetition in range(repetition_count):
        print(f"Repetition {repetition + 1} of {repetition_count}", file=sys.stderr)
        with ExitStack() as stack:
            workers = {
                implementation: stack.enter_context(start_worker(implementation, path, is_threaded))
                for implementation, path in package_paths.items()
            }
            for symbol in symbols:
                for implementation, worker in workers.items():
                    assert worker.stdout
                    print(symbol, file=worker.stdin, flush=True)
                    for key, time in json.loads(worker.stdout.readline()).items():
                        best_times = times[key.replace(" ", f" {symbol.split()[0]} ")]
                        best_times[implementation] = min(time, best_times.get(implementation, math.inf))
    return times


def start_worker(implementation: str, package_path: str, is_threaded: bool) -> "subprocess.Popen[str]":
    variables = {
        "PYTHONPATH": os.pathsep.join(filter(None, [package_path, str(TEST_SUPPORT_DIRECTORY)])),
        "LD_LIBRARY_PATH": os.environ["CUDA_PYTHON_RECORDER"],
        "CUDA_PYTHON_SIMULATE": "0",
    }
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarks.sweep_worker", implementation, str(is_threaded)],
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


if __name__ == "__main__":
    main()

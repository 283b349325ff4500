# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Times one benchmark case and its C baseline with pytest-benchmark."""

import statistics
import time
import timeit
from pathlib import Path
from typing import Any

from .c_baseline import compile_c_baseline
from .case import BenchmarkCase, BenchmarkSuite, Namespace

# A case whose rounds take longer than this runs proportionally fewer rounds.
ROUND_BUDGET_SECONDS = 0.0125
MIN_ROUND_COUNT = 5
WARMUP_ROUND_COUNT = 3


def time_case(
    benchmark: Any,
    suite: BenchmarkSuite,
    case: BenchmarkCase,
    namespace: Namespace,
    max_round_count: int,
    cache_directory: Path,
) -> dict[str, float]:
    """Return the median nanoseconds per call in C, in Python, and of their difference.

    A round of the C baseline precedes each round of Python, so that clock and load drift cancel in the difference.
    """
    namespace = namespace | (case.prepare(namespace) if case.prepare else {})
    measure_c_seconds = (
        compile_c_baseline(case.c_baseline, suite.header, namespace, cache_directory) if case.c_baseline else None
    )
    timer = timeit.Timer(case.statement, globals=namespace)
    teardown_code = compile(suite.teardown, "teardown", "exec")
    c_times: list[float] = []

    def run_teardown() -> None:
        exec(teardown_code, namespace)

    def run_c_round() -> None:
        c_times.append(measure_c_seconds(case.call_count) if measure_c_seconds else 0.0)
        run_teardown()

    def run_python_round() -> None:
        timer.timeit(case.call_count)

    _check_statuses(case.statement, namespace)
    for _ in range(WARMUP_ROUND_COUNT):
        start_time = time.perf_counter()
        run_c_round()
        run_python_round()
        run_teardown()
    budget_fraction = ROUND_BUDGET_SECONDS / (time.perf_counter() - start_time)
    round_count = min(max_round_count, max(int(max_round_count * budget_fraction), MIN_ROUND_COUNT))
    c_times.clear()
    benchmark.pedantic(run_python_round, setup=run_c_round, teardown=run_teardown, rounds=round_count)
    python_times = benchmark.stats.stats.data
    overheads = [python_time - c_time for python_time, c_time in zip(python_times, c_times, strict=True)]
    series = {"c": c_times, "python": python_times, "overhead": overheads}
    return {name: statistics.median(seconds) * 1e9 / case.call_count for name, seconds in series.items()}


class _StatusCheckingProxy:
    """Wraps a module of the bindings, and asserts that each of its functions returns a success status."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.module, name)
        if not name.startswith(("cu", "nvrtc")) or isinstance(attribute, type) or not callable(attribute):
            return attribute

        def call_and_check(*arguments: Any) -> Any:
            result = attribute(*arguments)
            assert not result[0], f"{name} returned {result[0]!r}"
            return result

        return call_and_check


def _check_statuses(statement: str, namespace: Namespace) -> None:
    """Execute `statement` once with status checks: a failing call returns early, and would be reported as fast."""
    modules = ("driver", "runtime", "nvrtc")
    exec(statement, namespace | {name: _StatusCheckingProxy(namespace[name]) for name in modules if name in namespace})

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the benchmark cases on the packages that this process imports. `benchmarks.run` passes this module to pytest."""

import faulthandler
import json
import os
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cuda.bindings
import pytest

from .cases import load_suites
from .harness.case import BenchmarkCase, BenchmarkSuite, Namespace
from .harness.results import LIBRARY_BOUND_SUFFIX
from .harness.timing import time_case

SETTINGS = json.loads(Path(os.environ["BENCHMARK_SETTINGS"]).read_text("utf-8"))
IMPLEMENTATION = SETTINGS["implementation"]
assert ("+independent" in cuda.bindings.__version__) == (IMPLEMENTATION != "nvidia"), cuda.bindings.__path__
CASE_TIMEOUT_SECONDS = 180

cached_namespaces: dict[Callable[[], Namespace], Namespace] = {}


def _is_applicable(suite: BenchmarkSuite, case: BenchmarkCase) -> bool:
    if suite.needs_gpu and not SETTINGS["has_gpu"]:
        return False
    if IMPLEMENTATION == "ours":
        return case.alternative != "nvidia"
    if IMPLEMENTATION == "before":
        return not case.alternative
    is_replaced = any(other.name == case.name and other.alternative == "nvidia" for other in suite.cases)
    return case.alternative == ("nvidia" if is_replaced else "")


def _format_case_id(suite: BenchmarkSuite, case: BenchmarkCase) -> str:
    return f"{suite.package}: {case.name} {case.alternative}".strip()


def _is_context_usable() -> bool:
    from cuda.bindings import driver

    return not SETTINGS["has_gpu"] or not driver.cuCtxSynchronize()[0]


PARAMETERS = [
    pytest.param(suite, case, id=_format_case_id(suite, case))
    for suite in load_suites()
    for case in suite.cases
    if _is_applicable(suite, case) and _format_case_id(suite, case) not in SETTINGS["excluded_case_ids"]
]


@pytest.mark.parametrize(("suite", "case"), PARAMETERS)
def test_case(benchmark: Any, suite: BenchmarkSuite, case: BenchmarkCase) -> None:
    def log_outcome(**outcome: object) -> None:
        with Path(SETTINGS["log_path"]).open("a", encoding="utf-8") as log:
            print(json.dumps({"case_id": _format_case_id(suite, case), **outcome}), file=log)

    # The parent process reads the last outcome of each case, which is this one if the process terminates.
    log_outcome(failure="The process crashed or timed out.", has_crashed=True)
    faulthandler.dump_traceback_later(CASE_TIMEOUT_SECONDS, exit=True, file=2)
    try:
        if suite.prepare not in cached_namespaces:
            cached_namespaces[suite.prepare] = suite.prepare()
        namespace, cache_directory = cached_namespaces[suite.prepare], Path(SETTINGS["cache_directory"])
        timings = time_case(benchmark, suite, case, namespace, SETTINGS["round_count"], cache_directory)
    except pytest.skip.Exception:
        log_outcome()
        raise
    except Exception:
        log_outcome(failure=traceback.format_exc(-3), is_context_usable=_is_context_usable())
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()
    group = suite.package + (LIBRARY_BOUND_SUFFIX if case.is_library_bound else "")
    log_outcome(key=f"{group}: {case.name}", implementation=case.alternative or IMPLEMENTATION, timings=timings)

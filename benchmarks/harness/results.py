# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The formats of results.json and sweep.json, and the statistics computed from them.

results.json, format 1:

    device, python    the GPU and driver, and the Python version
    versions          {implementation: package versions}
    rows              {"GROUP: CASE": {implementation: [{"c", "python", "overhead": ns per call} per repetition]}}
    startup           {name: {implementation: [[milliseconds, resident MiB] per sample]}}

An implementation is "ours", "nvidia", "before" (the commit of `--against`) or a case's `alternative` label.

sweep.json, format 1:

    rows              {"OPERATION LIBRARY NAME": {implementation: ns per call}}
"""

import json
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

FORMAT_VERSION = 1
LIBRARY_BOUND_SUFFIX = ", whole time"
# An overhead below either limit is measurement noise, and is rounded up so that it cannot inflate a ratio.
MIN_OVERHEAD_NS = 20.0
MIN_OVERHEAD_FRACTION_OF_C = 0.02

Results = dict[str, Any]
Repetitions = list[dict[str, float]]
SweepTimes = dict[str, dict[str, float]]


@dataclass(frozen=True)
class CaseComparison:
    """One case on our packages and on a reference implementation. Times are nanoseconds per call."""

    group: str
    name: str
    c_time: float
    overhead: float
    reference_overhead: float
    overhead_ratio: float
    # The minimum and maximum of `overhead_ratio` over the repetitions.
    ratio_range: tuple[float, float]
    call_time: float
    reference_call_time: float

    @property
    def key(self) -> str:
        return f"{self.group}: {self.name}"

    @property
    def call_ratio(self) -> float:
        return self.reference_call_time / self.call_time


def read_results(path: Path) -> Results:
    """Read a results.json or a sweep.json, and exit with a message if it has another format."""
    try:
        results = json.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot read benchmark results from {path}: {error}") from error
    if not isinstance(results, dict) or results.get("format") != FORMAT_VERSION:
        raise SystemExit(f"{path} does not contain benchmark results of format {FORMAT_VERSION}.")
    return results


def write_results(results: Results, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": FORMAT_VERSION} | results, indent=1), "utf-8")


def compute_median(repetitions: Repetitions, field: str) -> float:
    return median(repetition[field] for repetition in repetitions)


def compute_overhead(repetitions: Repetitions) -> float:
    noise_floor = max(MIN_OVERHEAD_NS, MIN_OVERHEAD_FRACTION_OF_C * compute_median(repetitions, "c"))
    return max(compute_median(repetitions, "overhead"), noise_floor)


def compare_cases(results: Results, reference: str = "nvidia") -> list[CaseComparison]:
    """Return a comparison for each case that ran both on our packages and on the implementation `reference`."""
    comparisons = []
    for key, implementations in results["rows"].items():
        if "ours" not in implementations or reference not in implementations:
            continue
        repetitions, reference_repetitions = implementations["ours"], implementations[reference]
        overhead, reference_overhead = compute_overhead(repetitions), compute_overhead(reference_repetitions)
        ratios = [
            compute_overhead([reference_repetition]) / compute_overhead([repetition])
            for repetition, reference_repetition in zip(repetitions, reference_repetitions, strict=False)
        ]
        group, _, name = key.partition(": ")
        comparisons.append(
            CaseComparison(
                group=group,
                name=name,
                c_time=compute_median(repetitions, "c"),
                overhead=overhead,
                reference_overhead=reference_overhead,
                overhead_ratio=reference_overhead / overhead,
                ratio_range=(min(ratios), max(ratios)),
                call_time=compute_median(repetitions, "python"),
                reference_call_time=compute_median(reference_repetitions, "python"),
            )
        )
    return comparisons


def compare_startup(results: Results, reference: str = "nvidia") -> dict[str, tuple[float, ...]]:
    """Return the medians `(ms, MiB, reference ms, reference MiB)` of each startup measurement."""
    return {
        name: tuple(median(values) for key in ("ours", reference) for values in zip(*samples[key], strict=True))
        for name, samples in results["startup"].items()
        if "ours" in samples and reference in samples
    }

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Regenerates the benchmark tables in docs/performance.md and README.md.

A table is the text between the comments `<!-- Generated: NAME -->` and `<!-- End of generated text -->`.
"""

import argparse
import re
import sys
import textwrap
from pathlib import Path
from statistics import geometric_mean

from .harness import tables
from .harness.results import (
    LIBRARY_BOUND_SUFFIX,
    CaseComparison,
    Results,
    SweepTimes,
    compare_cases,
    compare_startup,
    read_results,
)
from .harness.sweep_tables import ALL_FUNCTIONS, compute_group_ratios, format_thread_table

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "docs/performance.md", ROOT / "README.md")
GENERATED_BLOCK = re.compile(r"(<!-- Generated: ([\w-]+) -->\n).*?(<!-- End of generated text -->)", re.S)
GROUPS = {"core": "core", "core-library-bound": f"core{LIBRARY_BOUND_SUFFIX}", "bindings": "bindings"}
SUMMARY_CASES = ("core: launch, 3 arguments", "core: launch, 16 arguments", "core: idle stream sync")
STARTUP_HIGHLIGHTS = {
    "import cuda.bindings.driver": "`import cuda.bindings.driver`",
    "first kernel": "From the first import to a completed first kernel",
}


def format_summary_table(comparisons: list[CaseComparison]) -> str:
    rows = []
    for group in ("bindings", "core"):
        cases = [case for case in comparisons if case.group == group]
        rows.append([f"{group}: geometric mean of {len(cases)} cases", *tables.format_mean_cells(cases)])
    cases_by_key = {case.key: case for case in comparisons}
    rows += [[key, *tables.format_case_cells(cases_by_key[key])] for key in SUMMARY_CASES]
    return tables.format_table(["Nanoseconds", *tables.CALL_COLUMNS, *tables.OVERHEAD_COLUMNS], rows)


def format_highlights(results: Results) -> str:
    startup = compare_startup(results)
    lines = [
        f"- {label}: {startup[name][0]:.0f} ms, against {startup[name][2]:.0f} ms with NVIDIA's packages."
        for name, label in STARTUP_HIGHLIGHTS.items()
        if name in startup
    ]
    lines += [
        f"- Launching {case.name}: {case.call_time / 1e3:.1f} µs, "
        f"against {case.reference_call_time / 1e3:.1f} µs with Triton."
        for case in compare_cases(results, "Triton")
    ]
    return "\n".join(lines)


def format_result_blocks(results: Results) -> dict[str, str]:
    comparisons = compare_cases(results)
    required = (*GROUPS.values(), *SUMMARY_CASES)
    available = {name for case in comparisons for name in (case.group, case.key)}
    if missing := [name for name in required if name not in available]:
        sys.exit(f"The results have no timings for {missing}. Run all benchmarks on a GPU, without -k.")
    return {
        "environment": textwrap.fill(tables.format_environment(results), 120, break_on_hyphens=False),
        "summary": format_summary_table(comparisons),
        "highlights": format_highlights(results),
        "alternatives": tables.format_alternatives_table(results),
        "startup": tables.format_startup_table(results),
        **{name: tables.format_group_table(comparisons, group) for name, group in GROUPS.items()},
    }


def format_sweep_blocks(one_thread: SweepTimes, two_threads: SweepTimes) -> dict[str, str]:
    ratios, threaded_ratios = (compute_group_ratios(times)[ALL_FUNCTIONS] for times in (one_thread, two_threads))
    return {
        "sweep": format_thread_table(one_thread, two_threads),
        "sweep-summary": (
            f"Over all {len(ratios):,} functions of the bindings, called on stub libraries, the mean ratio is "
            f"{geometric_mean(ratios):.1f}\n({geometric_mean(threaded_ratios):.1f} with a second Python thread)."
        ),
    }


def replace_blocks(text: str, blocks: dict[str, str]) -> str:
    """Return `text` with its generated blocks replaced. A block whose name is not in `blocks` is unchanged."""
    return GENERATED_BLOCK.sub(
        lambda match: f"{match[1]}\n{blocks[match[2]]}\n\n{match[3]}" if match[2] in blocks else match[0], text
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.update_docs", description=__doc__)
    parser.add_argument("results", type=Path, nargs="?", help="the results.json of a complete run on a GPU")
    parser.add_argument(
        "--sweep",
        type=Path,
        nargs=2,
        metavar=("ONE_THREAD", "TWO_THREADS"),
        help="the sweep.json files of runs without and with --threaded",
    )
    options = parser.parse_args()
    if not options.results and not options.sweep:
        parser.error("pass a results.json, --sweep, or both")
    blocks: dict[str, str] = {}
    if options.results:
        blocks |= format_result_blocks(read_results(options.results))
    if options.sweep:
        blocks |= format_sweep_blocks(*(read_results(path)["rows"] for path in options.sweep))
    for page in PAGES:
        page.write_text(replace_blocks(page.read_text("utf-8"), blocks), "utf-8")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Formats the contents of a results.json as Markdown tables."""

from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from .results import LIBRARY_BOUND_SUFFIX, CaseComparison, Results, compare_cases, compare_startup, compute_median

CALL_COLUMNS = ("Whole call: ours", "NVIDIA's", "Ratio")
OVERHEAD_COLUMNS = ("Overhead: ours", "NVIDIA's", "Ratio")


def format_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table with the first column left-aligned and the others right-aligned."""
    header, *body = (f"| {' | '.join(cells)} |" for cells in (columns, *rows))
    return "\n".join([header, "|---|" + "--:|" * (len(columns) - 1), *body])


def format_environment(results: Results) -> str:
    versions = "; ".join(f"{name}: {packages}" for name, packages in results["versions"].items())
    return f"Device: {results['device']}. Python {results['python']}. Packages, {versions}."


def format_case_cells(case: CaseComparison) -> list[str]:
    """Return the cells for `CALL_COLUMNS` and `OVERHEAD_COLUMNS`."""
    return [
        *_format_cells(case.call_time, case.reference_call_time, case.call_ratio),
        *_format_cells(case.overhead, case.reference_overhead, case.overhead_ratio),
    ]


def format_mean_cells(cases: Sequence[CaseComparison]) -> list[str]:
    """Return the geometric means for `CALL_COLUMNS` and `OVERHEAD_COLUMNS`."""
    cells = []
    for fields in (
        ("call_time", "reference_call_time", "call_ratio"),
        ("overhead", "reference_overhead", "overhead_ratio"),
    ):
        cells += _format_cells(*(geometric_mean(getattr(case, field) for case in cases) for field in fields))
    return cells


def format_group_table(comparisons: Sequence[CaseComparison], group: str) -> str:
    """Return the table of the cases in `group`, in nanoseconds."""
    cases = [case for case in comparisons if case.group == group]
    if group.endswith(LIBRARY_BOUND_SUFFIX):
        # These cases have no C baseline, so the overhead columns would repeat the whole-call columns.
        rows = [[case.name, *format_case_cells(case)[: len(CALL_COLUMNS)], _format_range(case)] for case in cases]
        return format_table(["Case, ns", *CALL_COLUMNS, "Range"], rows)
    rows = [[case.name, f"{case.c_time:,.0f}", *format_case_cells(case), _format_range(case)] for case in cases]
    rows.append([f"**Geometric mean of {len(cases)} cases**", "", *format_mean_cells(cases), ""])
    return format_table(["Case, ns", "C", *CALL_COLUMNS, *OVERHEAD_COLUMNS, "Range"], rows)


def format_alternatives_table(results: Results) -> str:
    """Return the whole-call times of the cases that have alternative implementations, such as Triton's."""
    rows = []
    for key, implementations in results["rows"].items():
        call_times = {
            name: compute_median(repetitions, "python")
            for name, repetitions in implementations.items()
            if name not in ("nvidia", "before")
        }
        if "ours" in call_times and len(call_times) > 1:
            rows += [
                [f"{key.partition(': ')[2]}: {name}", f"{time / 1e3:.1f}", f"{time / call_times['ours']:.1f}"]
                for name, time in sorted(call_times.items(), key=lambda item: item[1])
            ]
    return format_table(["Case and implementation", "Whole call, µs", "Relative to ours"], rows)


def format_startup_table(results: Results) -> str:
    rows = [
        [
            name,
            *(f"{value:.1f}" for value in (time, reference_time, reference_time / time)),
            *(f"{value:.0f}" for value in (memory, reference_memory)),
        ]
        for name, (time, memory, reference_time, reference_memory) in compare_startup(results).items()
    ]
    return format_table(["New process", "Ours, ms", "NVIDIA's, ms", "Ratio", "Ours, MiB", "NVIDIA's, MiB"], rows)


def format_revision_table(results: Results) -> str:
    """Return the change from the commit of `--against`, with the largest regression first."""
    cases = sorted(compare_cases(results, "before"), key=lambda case: case.overhead_ratio)
    times = [(case.key, case.reference_overhead, case.overhead) for case in cases]
    for name, (time, _, reference_time, _) in compare_startup(results, "before").items():
        times.append((name, reference_time * 1e6, time * 1e6))
    rows = [[name, f"{before:,.0f}", f"{after:,.0f}", f"{after / before - 1:+.0%}"] for name, before, after in times]
    return format_table(["Case", "Overhead at the other commit, ns", "Overhead now, ns", "Change"], rows)


def format_comparison_table(before: Results, after: Results) -> str:
    """Return the change in the overhead ratios of two runs. Ratios vary far less between machines than times do."""
    old, new = ({case.key: case.overhead_ratio for case in compare_cases(results)} for results in (before, after))
    keys = sorted(old.keys() & new.keys(), key=lambda key: (new[key] / old[key], key))
    rows = [[key, f"{old[key]:.1f}", f"{new[key]:.1f}", f"{new[key] / old[key] - 1:+.0%}"] for key in keys]
    return format_table(["Case", "Ratio before", "Ratio after", "Change"], rows)


def format_report(results: Results) -> str:
    """Return the contents of table.md."""
    comparisons = compare_cases(results)
    sections = [format_environment(results)]
    for group in dict.fromkeys(case.group for case in comparisons):
        sections += [f"## {group}", format_group_table(comparisons, group)]
    if any(implementations.keys() - results["versions"].keys() for implementations in results["rows"].values()):
        sections += ["## Alternative implementations", format_alternatives_table(results)]
    sections += ["## Startup", format_startup_table(results)]
    if "before" in results["versions"]:
        sections += ["## Change from the other commit", format_revision_table(results)]
    return "\n\n".join(sections) + "\n"


def _format_cells(time: float, reference_time: float, ratio: float) -> list[str]:
    return [f"{time:,.0f}", f"{reference_time:,.0f}", f"{ratio:.1f}"]


def _format_range(case: CaseComparison) -> str:
    return "{:.1f} to {:.1f}".format(*case.ratio_range)

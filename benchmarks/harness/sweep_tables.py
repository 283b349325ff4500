# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Formats the contents of a sweep.json as Markdown tables."""

from collections import defaultdict
from statistics import geometric_mean

from .results import MIN_OVERHEAD_NS, SweepTimes
from .tables import format_table

ALL_FUNCTIONS = "all functions"
# A ratio below this is counted as slower than NVIDIA's bindings.
SLOWER_RATIO = 0.9


def pair_times(times: SweepTimes) -> dict[str, tuple[float, float]]:
    """Return `(our ns, NVIDIA's ns)`, rounded up to the noise floor, for each case that ran on both packages."""
    return {
        key: (max(by_implementation["ours"], MIN_OVERHEAD_NS), max(by_implementation["nvidia"], MIN_OVERHEAD_NS))
        for key, by_implementation in times.items()
        if len(by_implementation) == 2
    }


def group_cases(times: SweepTimes) -> dict[str, list[str]]:
    """Return the case keys by library for functions, then for all functions, then by operation for structs."""
    groups = defaultdict(list)
    for key in times:
        operation, library, _ = key.split()
        for group in (f"{library} functions", ALL_FUNCTIONS) if operation == "function" else (f"structs: {operation}",):
            groups[group].append(key)
    order = sorted(groups, key=lambda group: (group.startswith("structs"), group == ALL_FUNCTIONS, group))
    return {group: groups[group] for group in order}


def compute_group_ratios(times: SweepTimes) -> dict[str, list[float]]:
    """Return NVIDIA's time divided by ours for each case, by group."""
    pairs = pair_times(times)
    ratios = {
        group: [pairs[key][1] / pairs[key][0] for key in keys if key in pairs]
        for group, keys in group_cases(times).items()
    }
    return {group: values for group, values in ratios.items() if values}


def format_sweep_report(times: SweepTimes, worst_count: int) -> str:
    """Return the means by group, and the `worst_count` lowest ratios among functions and among structs."""
    pairs = pair_times(times)
    ratios = {key: reference_time / time for key, (time, reference_time) in pairs.items()}
    rows = []
    for group, all_keys in group_cases(times).items():
        if keys := [key for key in all_keys if key in pairs]:
            time, reference_time = map(geometric_mean, zip(*(pairs[key] for key in keys), strict=True))
            slower_count = sum(ratios[key] < SLOWER_RATIO for key in keys)
            means = (f"{time:.0f}", f"{reference_time:.0f}", f"{reference_time / time:.2f}")
            rows.append([group, str(len(keys)), str(len(all_keys)), *means, str(slower_count)])
    sections = [
        "Geometric means, in nanoseconds, of the cases that ran on both implementations.",
        format_table(["Group", "Compared", "Total", "Ours", "NVIDIA's", "Ratio", f"Below {SLOWER_RATIO}"], rows),
    ]
    for is_function in (True, False):
        keys = sorted((key for key in ratios if key.startswith("function") == is_function), key=ratios.__getitem__)
        rows = [[key, *(f"{time:.0f}" for time in pairs[key]), f"{ratios[key]:.2f}"] for key in keys[:worst_count]]
        sections.append(format_table(["Lowest ratios", "Ours", "NVIDIA's", "Ratio"], rows))
    return "\n\n".join(sections)


def format_thread_table(one_thread: SweepTimes, two_threads: SweepTimes) -> str:
    """Return the mean ratio of each group in a sweep without and with `--threaded`."""
    ratios, threaded_ratios = compute_group_ratios(one_thread), compute_group_ratios(two_threads)
    rows = [
        [group, f"{geometric_mean(ratios[group]):.1f}", f"{geometric_mean(threaded_ratios[group]):.1f}"]
        for group in ratios
        if group in threaded_ratios
    ]
    return format_table(["Group", "One thread", "Two threads"], rows)

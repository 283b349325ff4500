# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Plots the overhead ratios of a results.json."""

from pathlib import Path

from matplotlib.figure import Figure

from .results import Results, compare_cases

TARGET_RATIO = 3


def save_chart(results: Results, path: Path) -> None:
    """Save a bar chart with one bar per case, on a logarithmic axis with its origin at a ratio of 1."""
    cases = sorted(compare_cases(results), key=lambda case: case.overhead_ratio)
    ratios = [case.overhead_ratio for case in cases]
    colors = ["seagreen" if ratio >= TARGET_RATIO else "goldenrod" if ratio >= 1 else "firebrick" for ratio in ratios]
    figure = Figure(figsize=(10, 1.2 + 0.2 * len(cases)), layout="constrained")
    axes = figure.add_subplot(title="NVIDIA's overhead divided by ours", xscale="log")
    bars = axes.barh([case.key for case in cases], [ratio - 1 for ratio in ratios], left=1, color=colors)
    axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=3, fontsize="small")
    grid_ratios = (1, TARGET_RATIO, 10)
    axes.set_xlim(min([1, *ratios]) / 1.5, max([10, *ratios]) * 1.5)
    axes.set_xticks(grid_ratios, [f"{ratio}x" for ratio in grid_ratios])
    axes.minorticks_off()
    axes.grid(axis="x")
    axes.margins(y=0.005)
    axes.invert_yaxis()
    figure.savefig(path)

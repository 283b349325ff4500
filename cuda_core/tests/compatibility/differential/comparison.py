# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the records of two workers, and reads the list of deliberate differences."""

import json
import re
from pathlib import Path
from typing import NamedTuple


class Results(NamedTuple):
    """An outcome is {"value": its description}, {"error": the names of its class and bases}, or {} for a crash."""

    outcomes: dict
    called: set
    required: set


def read_results(*paths):
    results = Results({}, set(), set())
    for line in (line for path in paths for line in path.read_text("utf-8").splitlines()):
        for name, items in json.loads(line).items():
            getattr(results, name).update(items)
    return results


def format_outcome(outcome):
    if outcome is None:
        return "is missing"
    return (
        f"raises {outcome['error'][0]}"
        if "error" in outcome
        else f"returns {outcome['value']}"
        if outcome
        else "crashes"
    )


def are_equivalent(expected, actual):
    """Ours may raise a subclass of NVIDIA's exception, and may return an enum member that equals NVIDIA's value."""
    if "error" in expected:
        return expected["error"][0] in (["AttributeError"] if actual is None else actual.get("error", ()))
    value = (actual or {}).get("value")
    return value is not None and expected.get("value") in (value, re.sub(r"@[\w.]+", "", value))


def find_differences(reference, ours):
    """Return a line, in the format of differences.txt, for each outcome of `reference` that `ours` does not match."""
    return [
        f"{source} | {format_outcome(expected)} | {format_outcome(ours.outcomes.get(source))}"
        for source, expected in reference.outcomes.items()
        if not are_equivalent(expected, ours.outcomes.get(source))
    ]


def read_listed_differences():
    """Return the heading of each line of differences.txt, which is the first cell of a row of docs/differences.md."""
    rows = {}
    for line in Path(__file__).with_name("differences.txt").read_text("utf-8").splitlines():
        if line.startswith("## "):
            row = line.removeprefix("## ")
        elif line and not line.startswith("#"):
            rows[line] = row
    return rows


def compile_pattern(pattern):
    """In `pattern`, `...` matches any text in one of the three columns."""
    return re.compile("[^|]*".join(map(re.escape, pattern.split("..."))))

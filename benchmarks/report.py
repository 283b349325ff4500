# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the overhead ratios of two results.json files."""

import argparse
from pathlib import Path

from .harness.results import read_results
from .harness.tables import format_comparison_table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.report", description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("after", type=Path)
    options = parser.parse_args()
    print(format_comparison_table(read_results(options.before), read_results(options.after)))


if __name__ == "__main__":
    main()

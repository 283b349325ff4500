# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Print the job matrices of the workflows in the format of $GITHUB_OUTPUT."""

import json
import sys

from ..common.command import create_parser, run_command
from ..common.release_branches import CONFIG_PATH, ReleaseBranchConfig


def build_matrices(config: ReleaseBranchConfig) -> dict[str, object]:
    # The default variant identifies the release branch, even on a pull request's topic branch. Main also tests the
    # variants of maintenance branches, because fixes are merged into main first.
    default = config.default_variant
    variants = next((names for names in config.maintenance_branches.values() if default in names), config.variants)
    (first_python, *other_pythons), first_platform = config.python_versions, config.platforms[0]
    # Build every variant on every platform, and the default variant with every Python version.
    builds = [
        {"variant": variant, "platform": platform, "python": first_python}
        for variant in variants
        for platform in config.platforms
    ]
    builds += [{"variant": default, "platform": first_platform, "python": python} for python in other_pythons]
    return {
        "builds": builds,
        "gpu": [{"variant": variant, "platform": first_platform, "python": first_python} for variant in variants],
        "benchmarks": [{"variant": default, "platform": first_platform, "python": first_python}],
        "platforms": config.platforms,
    }


def main(arguments: list[str]) -> int:
    root = create_parser("matrix", __doc__).parse_args(arguments).repo
    config = ReleaseBranchConfig.parse((root / CONFIG_PATH).read_text(encoding="utf-8"))
    for name, matrix in build_matrices(config).items():
        print(f"{name}={json.dumps(matrix)}")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The CI job matrices."""

import json

import pytest


@pytest.mark.parametrize(("default", "variants"), [("13.5", ["12.9", "13.0", "13.4", "13.5"]), ("12.9", ["12.9"])])
def test_matrix_covers_branch_variants_platforms_and_python_versions(repo, run_tool, default, variants):
    settings = f'default = "{default}"\npythons = ["3.11", "3.12"]\nplatforms = ["x86_64", "aarch64"]\n\n'
    repo.write_files({"ci/variants.toml": settings + repo.read_file("main", "ci/variants.toml").partition("\n\n")[2]})
    jobs = {name: json.loads(value) for name, value in (line.split("=") for line in run_tool("matrix").splitlines())}
    assert [tuple(job.values()) for job in jobs["builds"]] == [
        *((variant, machine, "3.11") for variant in variants for machine in ("x86_64", "aarch64")),
        (default, "x86_64", "3.12"),
    ]
    assert [job["variant"] for job in jobs["gpu"]] == variants
    assert all(job in jobs["builds"] for job in jobs["gpu"] + jobs["benchmarks"])

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The `lint` session."""

from pathlib import Path

import nox
from cudagen import shared
from cudagen.variants import get_selected_variant

from . import wheels

SOURCE_DIRECTORIES = ["cuda_bindings/src", "cuda_core/src"]


@nox.session(name="lint")
def run_linters(session: nox.Session) -> None:
    """Run ruff, cython-lint and mypy."""
    session.install(*wheels.get_dependency_groups("lint"), *wheels.get_build_requirements(get_selected_variant()))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    cython_files = sorted(path for directory in SOURCE_DIRECTORIES for path in Path(directory).rglob("*.p[xy][dx]"))
    session.run("cython-lint", *cython_files)

    # mypy checks both the source and the type stubs that a build generates.
    stub_directory = Path(session.create_tmp(), "stubs").absolute()
    with session.chdir("cuda_bindings"):
        session.run("python", "-m", "cudagen.generate", stub_directory)
        session.run("python", "-m", "cudagen.build_support.pyx_stubs", "../cuda_core/src", stub_directory)
    for package in shared.DESTINATION_DIRECTORIES:
        for name, text in shared.read_shared_modules(package).items():
            (stub_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (stub_directory / name).write_text(text, encoding="utf-8")
    search_path = ":".join(map(str, [*SOURCE_DIRECTORIES, stub_directory, "cuda_bindings"]))
    targets = ["-p", "cuda.bindings", "-p", "cuda.core", "-p", "cudagen", "-p", "benchmarks", "-m", "noxfile"]
    session.run("mypy", *targets, env={"MYPYPATH": search_path})

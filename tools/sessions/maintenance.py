# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The maintainers' sessions, which docs/maintaining.md describes."""

import sys

import nox

PYPROJECT_PATH = "tools/pyproject.toml"
CONSTRAINTS_PATH = "tools/constraints.txt"


def _install_group(session: nox.Session, group_name: str) -> None:
    requirements = nox.project.dependency_groups(nox.project.load_toml(PYPROJECT_PATH), group_name)
    session.install("--constraint", CONSTRAINTS_PATH, *requirements)


def _run_module(session: nox.Session, module: str) -> None:
    """Install the dependency group that has the session's name, and run `module`."""
    _install_group(session, session.name)
    session.run("python", "-m", module, *session.posargs)


@nox.session(name="backport", default=False)
def run_backport(session: nox.Session) -> None:
    """Backport commits or a pull request: -- --to BRANCH COMMIT... | --pr N | --pending | --continue | --status"""
    _run_module(session, "tools.backport")


@nox.session(name="release", default=False)
def release_package(session: nox.Session) -> None:
    """Release a package: -- PACKAGE VERSION [--dry-run]"""
    _run_module(session, "tools.release")


@nox.session(name="branch", default=False)
def create_branch(session: nox.Session) -> None:
    """Create a maintenance branch: -- 12.9.x [--dry-run]"""
    _run_module(session, "tools.release.branch")


@nox.session(name="spdx")
def check_licences(session: nox.Session) -> None:
    """Check licences with reuse and against ci/licences.toml: [-- --fix]"""
    _run_module(session, "tools.checks.spdx")


@nox.session(name="matrix", default=False, python=False)
def print_matrices(session: nox.Session) -> None:
    """Print the job matrices of the workflows."""
    session.run(sys.executable, "-m", "tools.checks.matrix", *session.posargs)


# actionlint has no official wheel, so it is installed from conda-forge.
@nox.session(name="workflows", default=False, venv_backend="micromamba|mamba|conda")
def check_workflows(session: nox.Session) -> None:
    """Check the GitHub workflows with actionlint and zizmor."""
    session.conda_install("actionlint=1.7.12", "shellcheck", channel="conda-forge")
    _install_group(session, "workflows")
    session.run("actionlint")
    session.run("zizmor", "--offline", "--strict-collection", "--persona=pedantic", ".github")


@nox.session(name="tools")
def check_tools(session: nox.Session) -> None:
    """Type-check and test the maintainers' tools."""
    _install_group(session, "tools")
    session.run("mypy", "--config-file", PYPROJECT_PATH)
    session.run("python", "-m", "pytest", "tools/tests", *session.posargs)


@nox.session(name="rehearsal", default=False)
def run_end_to_end_test(session: nox.Session) -> None:
    """Branch, backport, release and install from a clone of HEAD, with real builds and a fake GitHub server."""
    _install_group(session, "tools")
    session.run("python", "-m", "pytest", "--capture=no", "tools/tests/release/end_to_end.py", *session.posargs)


@nox.session(name="pins", default=False)
def update_constraints(session: nox.Session) -> None:
    """Pin the dependencies of the maintainers' sessions: [-- --upgrade]"""
    session.install("--constraint", CONSTRAINTS_PATH, "uv")
    groups = [f"--group={PYPROJECT_PATH}:{group}" for group in ("tools", "workflows")]
    options = ["--quiet", "--universal", "--python-version=3.11", "--no-header", "--no-annotate"]
    session.run("uv", "pip", "compile", *options, *groups, "--output-file", CONSTRAINTS_PATH, *session.posargs)

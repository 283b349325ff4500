# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""GPU sessions that test compatibility with NVIDIA's packages and with the libraries that depend on them."""

import shutil
from pathlib import Path

import nox
from cudagen.variants import get_selected_variant

from . import environment

NUMBA_TEST_REQUIREMENTS = ["cffi", "filecheck", "pytest-xdist"]
CLIENT_REQUIREMENTS = ["numba-cuda==0.30.4", "torch", f"cupy-cuda{get_selected_variant().major}x"]


@nox.session(name="clients")
def run_client_tests(session: nox.Session) -> None:
    """Run NVIDIA's cuda-core, numba-cuda's test suite, torch and CuPy on our packages, on a GPU."""
    arguments = environment.prepare_environment(session, get_selected_variant(), "test")
    if not any(argument.startswith("--wheels") for argument in session.posargs):
        clients = [] if "--host-packages" in session.posargs else CLIENT_REQUIREMENTS
        session.install(*NUMBA_TEST_REQUIREMENTS, *clients)
    _run_pytest_with_nvidia_packages(session, "core", "cuda_bindings/clients", *arguments)


@nox.session(name="peers")
@nox.parametrize("nvidia", ["both", "bindings"], ids=["both", "bindings"])
def run_reference_tests(session: nox.Session, nvidia: str) -> None:
    """Run core's tests on both of NVIDIA's packages, or on our core with NVIDIA's bindings, on a GPU."""
    arguments = environment.prepare_environment(session, get_selected_variant(), "test")
    _run_pytest_with_nvidia_packages(session, nvidia, "cuda_core/tests", *arguments)


def _run_pytest_with_nvidia_packages(session: nox.Session, nvidia: str, *arguments: str) -> None:
    """Run pytest with the NVIDIA packages that `nvidia` selects ("bindings", "core" or "both") shadowing ours."""
    overlay_directory = Path(session.create_tmp(), "overlay").absolute()
    reference_directory = Path(str(session.env["CUDA_PYTHON_REFERENCE_NEWEST"]))
    shutil.rmtree(overlay_directory, ignore_errors=True)
    (overlay_directory / "cuda").mkdir(parents=True)
    for package in ("bindings", "core") if nvidia == "both" else (nvidia,):
        for path in (reference_directory / "cuda" / package, *reference_directory.glob(f"cuda_{package}*")):
            (overlay_directory / path.relative_to(reference_directory)).symlink_to(path)
    # The cuda_simulate plugin is part of our bindings, so it cannot be imported when NVIDIA's shadow them.
    options = ["--require-gpu", f"--nvidia={nvidia}", "-p", "no:cuda_simulate"]
    session.run("python", "-m", "pytest", *options, *arguments, env={"PYTHONPATH": str(overlay_directory)})

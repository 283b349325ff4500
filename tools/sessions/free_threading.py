# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The `free-threaded` session."""

import nox
from cudagen.variants import get_selected_variant

from . import environment, suites

# Importing an extension module that does not declare free-threading support enables the GIL.
GIL_CHECK_SCRIPT = (
    "import sys; from cuda.core import *; from cuda.core import graph, texture; sys.exit(sys._is_gil_enabled())"
)


@nox.session(
    name="free-threaded",
    default=False,
    venv_backend="micromamba|mamba|conda",
    venv_params=["--channel=conda-forge", "python-freethreading=3.14"],
)
def run_free_threaded_tests(session: nox.Session) -> None:
    """Build both packages for free-threaded Python 3.14, and run core's lifetime tests."""
    arguments = environment.prepare_environment(session, get_selected_variant(), "demo")
    session.install("pytest>=9")
    session.run("python", "-c", GIL_CHECK_SCRIPT)
    session.run("python", "-m", "pytest", *suites.FREE_THREADED_TESTS, *arguments)

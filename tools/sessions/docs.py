# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The `docs` session."""

import shutil

import nox
from cudagen.variants import get_selected_variant

from .. import ROOT
from . import environment, wheels


@nox.session(name="docs")
def build_docs(session: nox.Session) -> None:
    """Build the API reference of cuda.core into build/reference."""
    session.install(*wheels.get_dependency_groups("docs"))
    # The "demo" group skips NVIDIA's reference wheels, which this session does not use.
    environment.prepare_environment(session, get_selected_variant(), "demo")
    output_directory = ROOT / "build/reference"
    shutil.rmtree(output_directory, ignore_errors=True)
    session.run("python", ROOT / "tools/docs/reference.py", output_directory)
    session.log(f"Open {output_directory / 'index.html'}")

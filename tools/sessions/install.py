# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The `install` session, which tests every installation method outside the working tree, without a system toolkit."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nox
from cudagen.variants import get_selected_variant

from .. import ROOT
from .wheels import PACKAGE_DIRECTORIES

INSTALL_METHODS = ("path", "git", "sdist", "wheel")


@nox.session(name="install")
def check_installation(session: nox.Session) -> None:
    """Install HEAD from a path, git URL, sdist and wheel (or by the listed methods), and compile a kernel."""
    variant = get_selected_variant()
    variables = _get_variables_without_toolkit()
    session.install("build")
    with tempfile.TemporaryDirectory(prefix="cuda python é ") as directory_name:
        directory = Path(directory_name)
        clone = directory / "clone"
        session.run(
            "git", "clone", "--quiet", "--no-tags", "-c", "advice.detachedHead=false", ROOT, clone, external=True
        )
        shutil.copy(ROOT / "tools/checks/installed_core.py", directory)
        for method in session.posargs or INSTALL_METHODS:
            if method not in INSTALL_METHODS:
                session.error(f"The installation method {method} is not one of {', '.join(INSTALL_METHODS)}")
            urls = [_prepare_package_url(session, method, clone, package) for package in PACKAGE_DIRECTORIES]
            python = directory / method / "bin/python"
            with session.chdir(directory):
                session.run(sys.executable, "-m", "venv", method, external=True)
                requirements = [*urls, f"cuda-core[cu{variant.major}]"]
                session.run(python, "-m", "pip", "install", "-q", *requirements, env=variables, external=True)
                session.run(python, "installed_core.py", env=variables, external=True)
            shutil.rmtree(directory / method)


def _prepare_package_url(session: nox.Session, method: str, clone: Path, package: str) -> str:
    """Return the URL from which pip installs `package`, after building the sdist or wheel if `method` requires it."""
    if method == "path":
        return (clone / package).as_uri()
    if method == "git":
        return f"git+{clone.as_uri()}#subdirectory={package}"
    output_directory = clone.with_name(f"{package}-{method}")
    command = ["python", "-m", "build", f"--{method}", "-o", str(output_directory), str(clone / package)]
    session.run(*command, env=_get_variables_without_toolkit(), silent=True)
    return next(output_directory.iterdir()).as_uri()


def _get_variables_without_toolkit() -> dict[str, str | None]:
    """Return environment overrides that hide a system CUDA toolkit. nox unsets a variable whose value is None."""
    search_path = [directory for directory in os.get_exec_path() if not Path(directory, "nvcc").exists()]
    unset_names = ("CUDA_HOME", "CUDA_PATH", "CPATH", "C_INCLUDE_PATH", "LD_LIBRARY_PATH", "CONDA_PREFIX", "PYTHONPATH")
    return {"PATH": os.pathsep.join(search_path), **dict.fromkeys(unset_names)}

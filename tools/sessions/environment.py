# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Install both packages and a session's dependencies, from the package index or offline from a wheel directory."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nox
from cudagen.variants import VARIANT_ENV_VAR, Variant

from . import wheels

# Maps a subdirectory of dist/VARIANT to the variable from which tests and benchmarks read its installed location.
REFERENCE_ENV_VARS = {"reference": "CUDA_PYTHON_REFERENCE", "reference-newest": "CUDA_PYTHON_REFERENCE_NEWEST"}


def prepare_environment(session: nox.Session, variant: Variant, group_name: str) -> list[str]:
    """Install both packages and the dependency group `group_name`. Return the unconsumed `session.posargs`."""
    parser = argparse.ArgumentParser(f"nox -s {session.name} --", allow_abbrev=False, add_help=False)
    parser.add_argument("--wheels", type=Path, help="install from this directory, without network access or a build")
    parser.add_argument("--host-packages", action="store_true", help="also expose the packages of python3 on PATH")
    parser.add_argument("--frameworks", action="store_true", help="install torch, JAX and, with a GPU, CuPy")
    options, arguments = parser.parse_known_args(session.posargs)
    uses_reference = group_name != "demo"

    if options.wheels:
        wheel_directory = Path(session.invoked_from, options.wheels)
        install_built_wheels(session, variant, wheel_directory)
        if dependencies := sorted(wheel_directory.glob("wheelhouse/*.whl")):
            session.install("--no-index", "--no-deps", *map(str, dependencies))
    else:
        wheel_directory = wheels.get_dist_directory(variant)
        wheels.build_wheels(session, variant, wheel_directory)
        install_built_wheels(session, variant, wheel_directory)
        session.install(*wheels.get_runtime_requirements(variant, wheel_directory, group_name))
        if uses_reference:
            wheels.download_reference_wheels(session, variant)
    _configure_host_packages(session, is_enabled=options.host_packages)
    framework_group = f"frameworks-cu{variant.major}" if "--require-gpu" in arguments else "frameworks"
    _install_frameworks(session, wheels.get_dependency_groups(framework_group) if options.frameworks else [])
    if options.frameworks:
        arguments.append("--require-frameworks")

    session.env.update({VARIANT_ENV_VAR: variant.name, "CUDA_PYTHON_RECORDER": str(wheel_directory / "recorder")})
    if "--require-gpu" in arguments:
        session.env["CUDA_PYTHON_SIMULATE"] = "0"
    elif "CUDA_PYTHON_SIMULATE" not in os.environ and not _has_gpu():
        session.warn("No GPU was found, so CUDA runs on the simulated device.")
        session.env["CUDA_PYTHON_SIMULATE"] = "1"
    if uses_reference:
        _install_reference_wheels(session, wheel_directory)
    return arguments


def install_built_wheels(session: nox.Session, variant: Variant, wheel_directory: Path) -> None:
    paths = [*wheel_directory.glob(f"cuda_bindings-{variant.name}.*.whl"), *wheel_directory.glob("cuda_core-*.whl")]
    if len(paths) != len(wheels.PACKAGE_DIRECTORIES):
        session.error(
            f"{wheel_directory} must contain one wheel per package for CUDA {variant.name}: run wheels-{variant.name}."
        )
    # Uncommitted changes do not alter the version, so without --force-reinstall pip would skip a rebuilt wheel.
    session.install("--no-index", "--no-deps", "--force-reinstall", *map(str, paths))


def _install_reference_wheels(session: nox.Session, wheel_directory: Path) -> None:
    for name, variable in REFERENCE_ENV_VARS.items():
        if paths := sorted(wheel_directory.glob(f"{name}/*.whl")):
            target = Path(session.virtualenv.location, "tmp", name).absolute()
            shutil.rmtree(target, ignore_errors=True)
            session.install("--no-index", "--no-deps", "--target", str(target), *map(str, paths))
            session.env[variable] = str(target)


def _has_gpu() -> bool:
    script = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def _install_frameworks(session: nox.Session, requirements: list[str]) -> None:
    """Install `requirements` into a directory that follows site-packages on sys.path.

    The frameworks depend on NVIDIA's cuda-bindings and on other toolkit versions, which must not replace ours.
    """
    digest = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:12]
    directory = Path(session.virtualenv.location, f"frameworks-{digest}").absolute()
    if requirements and not directory.exists():
        # pip creates the target directory only after every download has succeeded.
        session.install("--target", str(directory), *requirements)
    pth_file = wheels.get_site_packages(session) / "frameworks.pth"
    pth_file.write_text(f"{directory}\n" if requirements else "", encoding="utf-8")


def _configure_host_packages(session: nox.Session, *, is_enabled: bool) -> None:
    """If `is_enabled`, append the site-packages of python3 on PATH (a GPU runner's torch and CuPy) to sys.path."""
    # numba-cuda is activated by a .pth file, which addsitedir executes. Only `clients` uses addsitedir, because that
    # file imports many modules and would distort the import benchmarks.
    template = "import site; site.addsitedir({!r})" if session.name == "clients" else "{}"
    command = ["python3", "-c", f"import sysconfig; print({template!r}.format(sysconfig.get_path('purelib')))"]
    pth_file = wheels.get_site_packages(session) / "host.pth"
    pth_file.write_bytes(subprocess.check_output(command) if is_enabled else b"")

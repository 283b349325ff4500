# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Build and download the wheels of a CUDA variant into dist/VARIANT, which contains:

*.whl              cuda-bindings and cuda-core
recorder/          the stub libraries that record calls
reference/         NVIDIA's cuda-bindings for the same headers
reference-newest/  NVIDIA's newest cuda-bindings and cuda-core for the same CUDA major version
wheelhouse/        with --offline-kit, every other wheel that the sessions install
"""

import os
import shutil
from pathlib import Path

import nox
from cudagen import spec
from cudagen.variants import VARIANT_ENV_VAR, VARIANTS, VARIANTS_CONFIG, Variant

from .. import ROOT

PACKAGE_DIRECTORIES = ("cuda_bindings", "cuda_core")


def get_dependency_groups(*names: str) -> list[str]:
    """Return the requirements in the dependency groups `names` of the top-level pyproject.toml."""
    return list(nox.project.dependency_groups(nox.project.load_toml(ROOT / "pyproject.toml"), *names))


def get_dist_directory(variant: Variant) -> Path:
    return ROOT / "dist" / variant.name


def get_site_packages(session: nox.Session) -> Path:
    (site_packages,) = Path(session.virtualenv.location).glob("lib/python*/site-packages")
    return site_packages


def get_newest_variant(major_version: int) -> Variant:
    return [variant for variant in VARIANTS.values() if variant.major == major_version][-1]


def get_build_requirements(variant: Variant) -> list[str]:
    projects = [nox.project.load_toml(ROOT / package / "pyproject.toml") for package in PACKAGE_DIRECTORIES]
    build_tools = [requirement for project in projects for requirement in project["build-system"]["requires"]]
    return build_tools + variant.get_requirements(
        {extra for library in spec.load_all_specs() for extra in library.extras}
    )


def get_runtime_requirements(variant: Variant, wheel_directory: Path, *group_names: str) -> list[str]:
    """Return the two wheels in `wheel_directory` with their extras, the toolkit pins and the groups `group_names`."""
    bindings_wheel, core_wheel = sorted(wheel_directory.glob("*.whl"))
    return [
        f"{bindings_wheel}[all,simulator]",
        f"{core_wheel}[cu{variant.major}]",
        *variant.get_requirements(["cudart", *variant.floating]),
        *get_dependency_groups(*group_names),
    ]


def build_wheels(session: nox.Session, variant: Variant, output_directory: Path, **compiler_variables: str) -> None:
    """Build both wheels and the recorder. The environment variables `compiler_variables` apply only to the wheels."""
    session.install(*get_build_requirements(variant))
    _install_cudla_header(session)
    for stale_wheel in output_directory.glob("*.whl"):
        stale_wheel.unlink()
    variables = {VARIANT_ENV_VAR: variant.name, "CUDA_PYTHON_WERROR": os.environ.get("CUDA_PYTHON_WERROR", "1")}
    for package in PACKAGE_DIRECTORIES:
        options = ["--no-build-isolation", "--no-deps", "-w", str(output_directory)]
        _run_pip(session, "wheel", *options, ROOT / package, **variables, **compiler_variables)
    with session.chdir(ROOT / "cuda_bindings"):
        session.run("python", "-m", "cudagen.emit.recorder", output_directory / "recorder", env=variables)


def _install_cudla_header(session: nox.Session) -> None:
    """Install the cuDLA wheel, which exists only for aarch64, so that the module is built and tested everywhere."""
    script = "from importlib.metadata import requires; print(*requires('cuda-toolkit'), sep='\\n')"
    requirements = str(session.run("python", "-c", script, silent=True)).splitlines()
    if pins := {line.partition(";")[0] for line in requirements if line.startswith("nvidia-cudla")}:
        directory = Path(session.virtualenv.location, "tmp", "cudla").absolute()
        session.install("--no-deps", "--upgrade", "--platform=manylinux2014_aarch64", f"--target={directory}", *pins)
        (get_site_packages(session) / "cudla.pth").write_text(f"{directory}\n", encoding="utf-8")


def download_wheelhouse(session: nox.Session, variant: Variant) -> None:
    dist_directory = get_dist_directory(variant)
    wheelhouse = dist_directory / "wheelhouse"
    shutil.rmtree(wheelhouse, ignore_errors=True)
    requirements = get_runtime_requirements(variant, dist_directory, "test", "bench", "demo")
    _run_pip(session, "download", "-d", wheelhouse, *requirements)
    for built_wheel in dist_directory.glob("*.whl"):
        (wheelhouse / built_wheel.name).unlink()
    download_reference_wheels(session, variant)


def download_reference_wheels(session: nox.Session, variant: Variant) -> None:
    newest_variant = get_newest_variant(variant.major)
    for name, pins in {
        "reference": [f"cuda_bindings=={variant.reference}"],
        "reference-newest": [
            f"cuda_bindings=={newest_variant.reference}",
            f"cuda_core=={VARIANTS_CONFIG['reference-core']}",
        ],
    }.items():
        directory = get_dist_directory(variant) / name
        shutil.rmtree(directory, ignore_errors=True)
        _run_pip(session, "download", "--no-deps", "-d", directory, *pins)


def _run_pip(session: nox.Session, *arguments: str | Path, **variables: str) -> None:
    session.run("python", "-m", "pip", *arguments, env=variables, silent=True)

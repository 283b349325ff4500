# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Locates headers, static libraries and licences in the installed CUDA toolkit wheels."""

from importlib import metadata
from pathlib import Path

from .spec import load_all_specs
from .variants import Variant


def find_include_directories(variant: Variant) -> list[Path]:
    """Return the include directories of the toolkit wheels of `variant` and of each spec's optional `wheel`."""
    directories = variant.find_include_directories()
    # CUDA 12 installs nvvm.h in a nested include directory.
    directories += [nested for directory in directories if (nested := directory.parent / "nvvm/include").exists()]
    for wheel_name in [spec.wheel for spec in load_all_specs() if spec.wheel]:
        for wheel in metadata.distributions(name=wheel_name):
            directories += Path(str(wheel.locate_file("nvidia"))).glob("*/include")
    return [*dict.fromkeys(directories)]


def find_static_library(file_name: str, variant: Variant) -> Path:
    candidates = (directory.parent / "lib" / file_name for directory in variant.find_include_directories())
    return next(path for path in candidates if path.exists())


def read_static_library_license(file_name: str, variant: Variant) -> str:
    """Return the licence of the wheel that contains static library `file_name`. It is distributed with that code."""
    site_packages = find_static_library(file_name, variant).parents[3]
    file_lists = (wheel.files or [] for wheel in metadata.distributions(path=[str(site_packages)]))
    wheel_files = next(files for files in file_lists if any(file.name == file_name for file in files))
    return next(file for file in wheel_files if file.parent.name == "licenses").read_text()

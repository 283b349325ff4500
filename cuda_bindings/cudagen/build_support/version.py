# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Package versions: the NVIDIA API version, then the release number, then the commit count since the release tag.

    cuda-bindings  13.4.RELEASE.DISTANCE+independent[.gCOMMIT][.dirty]        tag cuda-bindings-vRELEASE
    cuda-core      1.3.1.RELEASE.DISTANCE+independent.cu13[.gCOMMIT][.dirty]  tag cuda-core-vRELEASE

Clients call int() on the first three fields, so at least one more field always precedes the local version label.
"""

import re
from pathlib import Path

from setuptools_scm import ScmVersion, get_version

from ..variants import Variant

CORE_API_VERSION = "1.3.1"

# The release number before the first tag.
# For cuda-bindings it must exceed the patch version in requirements like cuda-bindings>=12.9.8.
INITIAL_RELEASE_NUMBERS = {"cuda-bindings": 100, "cuda-core": 0}


def get_package_version(package: str, directory: Path, variant: Variant) -> str:
    """Return the version of `package`, whose sources are in `directory` of a checkout or an unpacked sdist."""
    pkg_info = directory / "PKG-INFO"
    if pkg_info.exists():
        match = re.search(r"^Version: .*\.(\d+\.\d+)\+independent(?:\.cu\d+)?(.*)$", pkg_info.read_text("utf-8"), re.M)
        if not match:
            raise SystemExit(f"{pkg_info} has no Version field with the +independent label. Unpack the sdist again.")
        release, label = match.groups()
    else:
        release, _, label = _get_git_version(package, directory.parent).partition("+independent")
    return format_version(package, variant.name, release, label)


def format_version(package: str, variant: str, release: str, label: str = "") -> str:
    """Return the version string of `package`. `release` is RELEASE.DISTANCE, and `label` extends the local label."""
    if package == "cuda-core":
        return f"{CORE_API_VERSION}.{release}+independent.cu{variant.partition('.')[0]}{label}"
    return f"{variant}.{release}+independent{label}"


def _get_git_version(package: str, root: Path) -> str:
    def format_release(scm: ScmVersion) -> str:
        return f"{max(int(str(scm.tag).partition('.')[0]), INITIAL_RELEASE_NUMBERS[package])}.{scm.distance}"

    def format_local_label(scm: ScmVersion) -> str:
        return "+independent" + (f".{scm.node[:8]}" if scm.node and scm.distance else "") + ".dirty" * scm.dirty

    return get_version(
        root=root,
        version_scheme=format_release,
        local_scheme=format_local_label,
        scm={"git": {"describe_command": f"git describe --dirty --tags --long --match {package}-v[0-9]*"}},
        fallback_version=f"{INITIAL_RELEASE_NUMBERS[package]}.0",
    )

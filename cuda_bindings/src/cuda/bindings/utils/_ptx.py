# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Parsing of PTX ISA versions, and their mapping to CUDA versions."""

import re

# For each major PTX ISA version, the CUDA release that introduced each minor version.
RELEASES = {
    1: "1.0 1.1 2.0 2.1 2.2",
    2: "3.0 3.1 3.2 4.0",
    3: "4.1 5.0 5.5",
    4: "6.0 6.5 7.0 7.5",
    5: "8.0",
    6: "9.0 9.1 9.2 10.0 10.1 10.2",
    7: "11.0 11.1 11.2 11.3 11.4 11.5 11.6 11.7 11.8",
    8: "12.0 12.1 12.2 12.3 12.4 12.5 12.7 12.8 12.9",
    9: "13.0 13.1 13.2 13.3 13.4 13.5",
}
CUDA_VERSIONS = {
    f"{major}.{minor}": 1000 * int(release[:-2]) + 10 * int(release[-1])
    for major, releases in RELEASES.items()
    for minor, release in enumerate(releases.split())
}
COMMENT_OR_VERSION = re.compile(r"//.*|/\*(?s:.*?)(?:\*/|\Z)|\.version\s+(\d+\.\d+)")


def get_ptx_ver(ptx: str) -> str:
    """Return the version in the `.version` directive of `ptx`, such as "8.8"."""
    for match in COMMENT_OR_VERSION.finditer(ptx):
        if match[1]:
            return match[1]
    raise ValueError("ptx has no .version directive, which must be the first directive of a PTX module.")


def get_minimal_required_cuda_ver_from_ptx_ver(ptx_version: str) -> int:
    """Return the minimum `cuDriverGetVersion` value that supports `ptx_version`: 12090 for "8.8"."""
    if ptx_version not in CUDA_VERSIONS:
        raise ValueError(
            f"ptx_version {ptx_version!r} is not a PTX ISA version from '1.0' to {[*CUDA_VERSIONS][-1]!r}."
        )
    return CUDA_VERSIONS[ptx_version]

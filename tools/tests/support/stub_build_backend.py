# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A build backend for two stub packages that have the names and versions of the real ones, and require no compiler.

Each wheel build appends a line to the file STUB_BUILD_LOG. STUB_BUILD_FAULT selects a fault to inject.
"""

import os
import platform
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

FAULT = os.environ.get("STUB_BUILD_FAULT")
VARIANT = os.environ["CUDA_PYTHON_VARIANT"]
NAME = Path("name").read_text()


def format_version(number):
    assert "GH_TOKEN" not in os.environ
    if NAME == "cuda_core":
        return f"{Path('api').read_text()}.{number}.0+independent.cu{VARIANT[:2]}"
    return f"{VARIANT}.{number}.0+independent"


def format_metadata(number):
    extras = "".join(f"Provides-Extra: {extra}\n" for extra in ("all", "cu12", "cu13"))
    return f"Metadata-Version: 2.4\nName: {NAME}\nVersion: {format_version(number)}\n{extras}"


def build_sdist(directory, config_settings=None):
    describe_command = ["git", "describe", "--tags", "--exact-match", "--match", f"{NAME.replace('_', '-')}-v*"]
    number = subprocess.check_output(describe_command, text=True).strip().rpartition("v")[2]
    Path("number").write_text(number)
    Path("PKG-INFO").write_text(format_metadata(number))
    stem = f"{NAME}-{format_version(number)}"
    with tarfile.open(Path(directory, f"{stem}.tar.gz"), "w:gz") as archive:
        archive.add(".", stem)
    return f"{stem}.tar.gz"


def build_wheel(directory, config_settings=None, metadata_directory=None):
    with Path(os.environ["STUB_BUILD_LOG"]).open("a") as log:
        print(NAME, VARIANT, file=log)
    assert f"build {VARIANT}" != FAULT
    number = int(Path("number").read_text()) + (FAULT == "version")
    abi = "cp{}{}".format(*sys.version_info)
    stem, tag = f"{NAME}-{format_version(number)}", f"{abi}-{abi}-linux_{platform.machine()}"
    files = {
        f"{NAME}.py": "raise ImportError" if FAULT == "import" else f"VARIANT = {VARIANT!r}",
        f"{stem}.dist-info/METADATA": format_metadata(number),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        f"{stem}.dist-info/licenses/LICENSE": "../LICENSE" if FAULT == "licence" else Path("LICENSE").read_text(),
    }
    record_path = f"{stem}.dist-info/RECORD"
    files[record_path] = "".join(f"{name},,\n" for name in [*files, record_path])
    with zipfile.ZipFile(Path(directory, f"{stem}-{tag}.whl"), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return f"{stem}-{tag}.whl"

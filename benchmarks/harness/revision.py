# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Builds and installs this project's packages from another commit, for `--against`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGES = ("cuda_bindings", "cuda_core")
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def install_revision(revision: str, work_directory: Path) -> Path:
    """Install both packages and return their directory. `revision` is a commit, or a directory with its two wheels."""
    wheel_directory = Path(revision) if Path(revision).is_dir() else _build_wheels(revision, work_directory)
    wheels = [wheel for package in PACKAGES for wheel in wheel_directory.glob(f"{package}-*.whl")]
    if len(wheels) != len(PACKAGES):
        sys.exit(f"--against: {wheel_directory} must contain exactly one wheel of each of {' and '.join(PACKAGES)}.")
    target_directory = work_directory / "before"
    subprocess.run([*PIP, "install", "--no-index", "--no-deps", "--target", target_directory, *wheels], check=True)
    return target_directory


def _build_wheels(revision: str, work_directory: Path) -> Path:
    git, worktree, wheel_directory = ("git", "-C", str(ROOT)), work_directory / "worktree", work_directory / "wheels"
    rev_parse = [*git, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"]
    if not (commit := subprocess.run(rev_parse, capture_output=True, text=True).stdout.strip()):
        sys.exit(f"--against: {revision!r} is neither a commit nor a directory of wheels.")
    print(f"Building {commit[:10]}", file=sys.stderr)
    subprocess.run([*git, "worktree", "add", "--quiet", "--detach", worktree, commit], check=True)
    environment = os.environ | {"CUDA_PYTHON_WERROR": os.environ.get("CUDA_PYTHON_WERROR", "1")}
    try:
        for package in PACKAGES:
            # Copy the build cache, so that only modules whose sources differ are compiled.
            for cache in (ROOT / package).glob(f"build/{os.environ.get('CUDA_PYTHON_VARIANT', '')}*/modules"):
                shutil.copytree(cache, worktree / cache.relative_to(ROOT), ignore=shutil.ignore_patterns("*.c"))
            command = [*PIP, "wheel", "--no-build-isolation", "--no-deps", "-w", str(wheel_directory)]
            subprocess.run([*command, worktree / package], env=environment, check=True)
    finally:
        subprocess.run([*git, "worktree", "remove", "--force", worktree], check=True)
    return wheel_directory

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Create the release commit, in which towncrier converts a package's changelog fragments to a changelog section."""

import subprocess
import sys

from ..common.command import CommandError
from ..common.git import Repository, get_subprocess_environment
from .plan import Release

TOWNCRIER_CONFIG_PATH = "ci/towncrier.toml"


def create_release_commit(repo: Repository, release: Release, *, skip_signing: bool) -> tuple[str, str]:
    """Return the release commit, which is not yet on any branch, and the release notes."""
    with repo.create_worktree(release.source_commit) as worktree:
        directory = f"{release.directory_name}/changes"
        fragments = [path for path in (worktree.path / directory).glob("*") if path.name != "README.md"]
        if not fragments:
            raise CommandError(
                f"There are no changelog fragments for {release.package}. Add one: see {directory}/README.md."
            )
        for path in fragments:
            try:
                text = path.read_text(encoding="utf-8-sig")
            except (UnicodeDecodeError, IsADirectoryError):
                raise CommandError(f"The fragment {directory}/{path.name} is not a UTF-8 text file.") from None
            if not text.strip():
                raise CommandError(f"The fragment {directory}/{path.name} is empty.")
            path.write_text(text, encoding="utf-8")
        _, _, notes = _run_towncrier(worktree, release, "--draft").partition("\n")
        _run_towncrier(worktree, release, "--keep")
        for path in fragments:
            path.unlink()
        signing_options = ["--no-gpg-sign"] if skip_signing else []
        message = f"Release {release.package} {release.number}\n\n{release.title}"
        return worktree.commit_all(message, *signing_options), notes.strip()


def _run_towncrier(worktree: Repository, release: Release, mode: str) -> str:
    command = [sys.executable, "-X", "utf8", "-m", "towncrier", "build", mode, "--config", TOWNCRIER_CONFIG_PATH]
    command += ["--dir", release.directory_name, "--name", release.title, "--version", str(release.number)]
    result = subprocess.run(
        command, cwd=worktree.path, env=get_subprocess_environment(), capture_output=True, encoding="utf-8", check=False
    )
    if result.returncode:
        raise CommandError(f"towncrier failed on the fragments of {release.package}:\n{result.stderr.strip()}")
    return result.stdout

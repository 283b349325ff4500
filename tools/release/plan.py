# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Describe a release and validate its preconditions. This module modifies neither the remote nor the working tree."""

import re
import subprocess
import sys
from dataclasses import dataclass

from cudagen.build_support.version import INITIAL_RELEASE_NUMBERS, format_version

from .. import ROOT
from ..common.command import CommandError, escape_unprintable
from ..common.git import Repository
from ..common.release_branches import ReleaseBranchConfig
from . import index

PACKAGES = list(INITIAL_RELEASE_NUMBERS)
BINDINGS_PACKAGE = "cuda-bindings"


@dataclass(frozen=True)
class Release:
    package: str
    number: int
    branch: str
    source_commit: str  # The parent of the release commit.
    config: ReleaseBranchConfig
    is_tag_pushed: bool  # True when resuming a run that was interrupted after it pushed the tag.

    @property
    def tag(self) -> str:
        return f"{self.package}-v{self.number}"

    @property
    def directory_name(self) -> str:
        """The name of the package's directory, which is also the prefix of its sdist and wheel names."""
        return self.package.replace("-", "_")

    @property
    def versions(self) -> dict[str, str]:
        """The package version by CUDA variant, oldest first. cuda-core has one version per CUDA major version."""
        variants = self.config.get_released_variants(self.branch)
        return {variant: format_version(self.package, variant, f"{self.number}.0") for variant in variants}

    @property
    def title(self) -> str:
        return f"{self.package} {', '.join(dict.fromkeys(self.versions.values()))}"


def plan_release(repo: Repository, package: str, version: str) -> Release:
    """Return the release of `package` numbered `version`. Raise CommandError if a precondition does not hold."""
    if status_entries := repo.read_records("status", "--porcelain", "--untracked-files=normal", "--no-renames"):
        paths = ", ".join(escape_unprintable(entry[3:]) for entry in status_entries[:5])
        raise CommandError(f"The working tree is dirty ({paths}). Commit or stash the changes first.")
    branch = repo.run("branch", "--show-current") or "A detached HEAD"
    head = repo.run("rev-parse", "HEAD")
    config = ReleaseBranchConfig.load(repo, head)
    variants = config.get_released_variants(branch)

    repo.fetch()
    tag_pattern = f"refs/tags/{package}-v*"
    pushed_numbers = _parse_release_numbers(repo.run_on_remote(["ls-remote", "--refs"], tag_pattern))
    used_numbers = pushed_numbers | _parse_release_numbers(repo.run("for-each-ref", "--format=%(refname)", tag_pattern))
    records = index.read_records(repo)
    used_numbers |= {record.number for record in records.values() if record.package == package}
    last_number = max([INITIAL_RELEASE_NUMBERS[package], *used_numbers])
    hint = f"The next release of {package} is {last_number + 1}."
    if not re.fullmatch(r"v?[0-9]{1,9}", version):
        raise CommandError(f"VERSION must be a release number, not {escape_unprintable(version)}. {hint}")
    number = int(version.removeprefix("v"))
    tag = f"{package}-v{number}"

    is_unfinished = number in pushed_numbers and tag not in records
    if is_unfinished and (tag_branch := _read_tag_branch(repo, tag)):
        if tag_branch != branch:
            raise CommandError(f"{tag} is an unfinished release from {tag_branch}. Resume it on that branch. {hint}")
        source_commit = repo.run("rev-parse", f"refs/tags/{tag}^")
        source_config = ReleaseBranchConfig.load(repo, source_commit)
        return Release(package, number, branch, source_commit, source_config, is_tag_pushed=True)
    if number in used_numbers:
        raise CommandError(f"{tag} is already in use. {hint}")
    if number <= last_number:
        raise CommandError(f"Release number {number} is too low: numbers increase across all branches. {hint}")
    if number > last_number + 1:
        raise CommandError(f"Release number {number} is too high: numbers are consecutive. {hint}")
    if not repo.is_ancestor(head, f"refs/remotes/{repo.remote}/{branch}"):
        raise CommandError(f"{branch} differs from {repo.remote}/{branch}. Merge your commits upstream first.")
    if config.default_variant not in variants:
        raise CommandError(
            f"The sdist is built for the default variant, {config.default_variant}, which {branch} does not release."
        )
    return Release(package, number, branch, head, config, is_tag_pushed=False)


def check_pending_backports(repo: Repository, release: Release) -> None:
    """Raise CommandError if the branch of `release` is missing a labelled pull request."""
    # The backport package is independent of this one, so it runs as a command.
    command = [sys.executable, "-m", "tools.backport", "--repo", str(repo.path), f"--remote={repo.remote}"]
    if subprocess.run([*command, "--pending", "--to", release.branch], cwd=ROOT, check=False).returncode:
        raise CommandError(
            f"The check for pending backports to {release.branch} failed; see the output above. "
            "Merge the backports, remove their labels, or pass --ignore-pending."
        )


def create_tag_object(repo: Repository, release: Release, commit: str, notes: str) -> str:
    """Create a tag object without a ref, so that a failed push leaves no tag in the user's repository.

    The tag message stores `notes` and `release.branch`, which are required to resume the release.
    """
    header = f"object {commit}\ntype commit\ntag {release.tag}\ntagger {repo.run('var', 'GIT_COMMITTER_IDENT')}"
    return repo.run("mktag", stdin=f"{header}\n\n{release.title}\n\n{notes}\n\nReleased-from: {release.branch}\n")


def read_tag_notes(repo: Repository, release: Release) -> str:
    return _read_tag_body(repo, release.tag).rpartition("\n\nReleased-from: ")[0]


def _read_tag_branch(repo: Repository, tag: str) -> str | None:
    match = re.search(r"\nReleased-from: (\S+)\s*\Z", _read_tag_body(repo, tag))
    return match[1] if match else None


def _read_tag_body(repo: Repository, tag: str) -> str:
    return repo.run("for-each-ref", "--format=%(contents:body)", f"refs/tags/{tag}")


def _parse_release_numbers(refs: str) -> set[int]:
    return set(map(int, re.findall(r"-v([0-9]+)$", refs, re.M)))

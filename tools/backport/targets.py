# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Validate the --to and --exclude options, and run a backport for each target."""

import posixpath
from collections.abc import Callable

from ..common.command import CommandError, escape_unprintable, run_command
from ..common.git import Repository
from .change import Backport
from .cherry_pick import is_in_paths
from .patches import read_changed_paths


def resolve_target_tip(repo: Repository, target: str) -> str:
    """Return the tip of the local branch `target`, or of the remote branch if the local one is missing or behind."""
    local_tip = remote_tip = None
    if repo.try_run("check-ref-format", f"refs/heads/{target}"):
        local_tip, remote_tip = repo.resolve_commit(f"refs/heads/{target}"), repo.resolve_remote_branch(target)
    tip = remote_tip if remote_tip and (not local_tip or repo.is_ancestor(local_tip, remote_tip)) else local_tip
    if not tip:
        raise CommandError(
            f"There is no branch {escape_unprintable(target)}, locally or on {repo.remote}. Check the name, or fetch."
        )
    return tip


def create_backport(
    repo: Repository,
    commits: list[str],
    target: str,
    base: str,
    excluded_paths: list[str],
    pull_request_number: int | None = None,
) -> Backport:
    """Return the backport. Raise CommandError if an excluded path is in neither `commits` nor `base`."""
    excluded_paths = sorted(set(map(posixpath.normpath, excluded_paths)))
    if excluded_paths:
        paths = set(repo.read_records("ls-tree", "-r", "--name-only", base)).union(
            *read_changed_paths(repo, commits).values()
        )
        for excluded_path in excluded_paths:
            if not any(is_in_paths(path, [excluded_path]) for path in paths):
                raise CommandError(
                    f"--exclude {escape_unprintable(excluded_path)} matches no file in the commits or on {target}. "
                    "Pass a file or directory relative to the root of the repository."
                )
    return Backport(commits, target, base, pull_request_number, excluded_paths)


def run_for_each_target(targets: list[str], backport_to: Callable[[str], int]) -> int:
    """Call `backport_to` for every target, even after an error, and return the highest exit status."""
    return max(run_command(backport_to, target) for target in dict.fromkeys(targets))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Predict whether an open pull request will apply to a maintenance branch. Its code is merged, but never run."""

from ..common.command import CommandError
from ..common.git import Repository
from ..common.release_branches import MAIN_BRANCH
from . import report
from .change import INCOMPLETE_EXIT_STATUS, Backport
from .cherry_pick import CherryPicker, find_first_conflict
from .merge import create_scratch_commit, merge_commits
from .prerequisites import find_prerequisites
from .pull_requests import PullRequest


def create_squash_commit(repo: Repository, pull: PullRequest, main_tip: str) -> str:
    """Return the commit that a squash merge of `pull` would add to `main_tip`."""
    # The head of a pull request from a fork is on no branch of the remote.
    repo.run_on_remote(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head"], f"refs/pull/{pull.number}/head")
    if not repo.resolve_commit(pull.head_commit):
        raise CommandError(f"The head of #{pull.number} is no longer {pull.head_commit[:10]}. Repeat the check.")
    merge = merge_commits(repo, main_tip, pull.head_commit)
    if merge.conflicts:
        raise CommandError(f"#{pull.number} conflicts with {MAIN_BRANCH}. Resolve that conflict first.")
    return create_scratch_commit(repo, merge.tree, main_tip, f"{pull.title} (#{pull.number})")


def check_backport(repo: Repository, backport: Backport) -> int:
    """Print whether `backport` applies, and return the exit status."""
    target = backport.target
    with repo.create_worktree(backport.base) as worktree:
        picker = CherryPicker(worktree, backport)
        merges = picker.compute_merges()
        if not (conflict := find_first_conflict(merges)):
            print(f"{target}: {'applies cleanly.' if merges else report.format_no_change(backport)}")
            return 0
        print(*report.format_conflict(repo, target, conflict), sep="\n", flush=True)
        print(*report.format_prerequisites(repo, target, find_prerequisites(picker)), sep="\n")
    return INCOMPLETE_EXIT_STATUS

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Backport to a new local branch, and pause at each conflict."""

from dataclasses import replace
from itertools import takewhile

from ..common.command import CommandError, escape_unprintable
from ..common.git import Repository
from . import report
from .change import INCOMPLETE_EXIT_STATUS, Backport, format_command
from .cherry_pick import EXCLUDED_PATH_TRAILER, CherryPicker, create_commits, find_first_conflict
from .merge import Merge
from .prerequisites import find_prerequisites
from .resolution import PausedBackport, ResolutionWorktree


def start_backport(repo: Repository, backport: Backport, *, dry_run: bool) -> int:
    """Apply `backport` and create its branch, or pause at its first conflict. Return the exit status."""
    target, branch = backport.target, backport.branch
    with repo.create_worktree(backport.base) as worktree:
        picker = CherryPicker(worktree, backport)
        if not (merges := picker.compute_merges()):
            print(f"{target}: {report.format_no_change(backport)}")
            return 0
        if existing_tip := repo.resolve_commit(f"refs/heads/{branch}"):
            _validate_existing_branch(worktree, backport, existing_tip)
            print(f"{target}: already on {branch}, nothing to do.")
            return 0
        if not dry_run and (paused := _remove_superseded_worktrees(repo, backport)):
            _print_status(repo, paused)
            return INCOMPLETE_EXIT_STATUS
        if conflict := find_first_conflict(merges):
            print(*report.format_conflict(repo, target, conflict), sep="\n", flush=True)
        elif dry_run:
            summary = report.format_summary(repo, backport, {merge.commit for merge in merges})
            print(f"{target}: would create {branch}", *summary, sep="\n")
        if not dry_run:
            _commit_until_conflict(repo, backport, merges, backport.base, previous=None)
        if not conflict:
            return 0
        prerequisites = find_prerequisites(picker)
    print(*report.format_prerequisites(repo, target, prerequisites), sep="\n")
    for line in report.format_retry_command(repo, backport, prerequisites, is_local=True):
        print(line)
    return INCOMPLETE_EXIT_STATUS


def continue_backport(repo: Repository, branch: str) -> int:
    """Commit the resolution of the paused backport `branch`, and apply its remaining commits."""
    paused = _select_worktree(repo, branch, "--continue")
    state, backport = paused.state, paused.state.backport
    if paused.list_unresolved_files():
        _print_status(repo, paused)
        return INCOMPLETE_EXIT_STATUS
    tip = paused.commit_resolution()
    with repo.create_worktree(tip) as worktree:
        picker = CherryPicker(worktree, backport)
        remaining_commits = picker.missing_commits[picker.missing_commits.index(state.conflicting_commit) + 1 :]
        merges = list(picker.iterate_merges(repo.resolve_tree(tip), remaining_commits))
    if conflict := find_first_conflict(merges):
        print(*report.format_conflict(repo, backport.target, conflict), sep="\n")
    _commit_until_conflict(repo, backport, merges, tip, previous=state)
    if conflict:
        return INCOMPLETE_EXIT_STATUS
    paused.remove()
    return 0


def abort_backport(repo: Repository, branch: str) -> int:
    paused = _select_worktree(repo, branch, "--abort")
    paused.remove()
    print(f"Aborted {paused.state.backport.branch}.")
    return 0


def print_paused_backports(repo: Repository) -> int:
    worktrees = ResolutionWorktree.list_all(repo)
    for paused in worktrees:
        try:
            _print_status(repo, paused)
        except CommandError as error:
            print(f"{paused.state.backport.branch}: {error}")
    if not worktrees:
        print("No backport is in progress.")
    return INCOMPLETE_EXIT_STATUS if worktrees else 0


def _commit_until_conflict(
    repo: Repository, backport: Backport, merges: list[Merge], parent: str, previous: PausedBackport | None
) -> None:
    """Commit `merges` on `parent` and create the branch, or check out the first conflict."""
    clean_merges = list(takewhile(lambda merge: not merge.conflicts, merges))
    tip = create_commits(repo, backport, parent, clean_merges)
    applied_commits = [*previous.applied_commits, previous.conflicting_commit] if previous else []
    applied_commits += [merge.commit for merge in clean_merges]
    if conflict := find_first_conflict(merges):
        paths = [file.path for file in conflict.conflicts]
        state = PausedBackport(backport, applied_commits, tip, conflict.commit, conflict.tree, paths, not previous)
        paused = ResolutionWorktree(repo, state)
        paused.check_out_conflict(conflict)
        _print_instructions(repo, paused)
    else:
        repo.run("branch", "--no-track", backport.branch, tip)
        summary = report.format_summary(repo, backport, applied_commits)
        print(f"{backport.target}: created {backport.branch}", *summary, sep="\n")


def _validate_existing_branch(worktree: Repository, backport: Backport, tip: str) -> None:
    trailer_format = f"--format=%(trailers:key={EXCLUDED_PATH_TRAILER},valueonly)"
    excluded_paths = set(filter(None, worktree.run("log", trailer_format, f"{backport.base}..{tip}").split("\n")))
    if excluded_paths != set(map(escape_unprintable, backport.excluded_paths)):
        raise CommandError(f"{backport.branch} exists with different --exclude options. Rename or delete it.")
    if CherryPicker(worktree, replace(backport, base=tip)).compute_merges():
        raise CommandError(f"{backport.branch} exists and is missing part of this change. Finish, rename or delete it.")


def _remove_superseded_worktrees(repo: Repository, backport: Backport) -> ResolutionWorktree | None:
    """Remove the unedited worktrees whose commits `backport` includes. Return its own worktree if that is edited."""
    for paused in ResolutionWorktree.list_all(repo):
        other = paused.state.backport
        is_same_branch = other.branch == backport.branch
        if is_same_branch or (other.target == backport.target and set(other.commits) <= set(backport.commits)):
            if not paused.has_user_changes():
                paused.remove()
            elif is_same_branch:
                return paused
    return None


def _select_worktree(repo: Repository, branch: str, option: str) -> ResolutionWorktree:
    """Return the worktree of `branch`, or the only one if `branch` is empty."""
    worktrees = ResolutionWorktree.list_all(repo)
    matches = [paused for paused in worktrees if branch in ("", paused.state.backport.branch)]
    if len(matches) == 1:
        return matches[0]
    if not worktrees:
        raise CommandError("No backport is in progress.")
    commands = [format_command(repo, option, paused.state.backport.branch) for paused in worktrees]
    raise CommandError("\n".join([f"{option} requires the name of a backport that is in progress:", *commands]))


def _print_status(repo: Repository, paused: ResolutionWorktree) -> None:
    state = paused.state
    commits = state.backport.commits
    lines = paused.list_unresolved_files() or ["  All conflicts are resolved."]
    position = f"commit {commits.index(state.conflicting_commit) + 1} of {len(commits)}"
    print(f"{state.backport.branch} is in progress at {position}: {repo.format_commit(state.conflicting_commit)}")
    print(*lines, sep="\n")
    _print_instructions(repo, paused)


def _print_instructions(repo: Repository, paused: ResolutionWorktree) -> None:
    print(
        f"Resolve the conflicts and stage the files in {paused.worktree.path}, then run:",
        format_command(repo, "--continue", paused.state.backport.branch),
        sep="\n",
        flush=True,
    )

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Commit history queries: resolve revisions, sort commits, and detect those that a branch already contains."""

import re
from collections.abc import Iterable
from functools import cache

from ..common.command import CommandError, escape_unprintable
from ..common.git import Repository

_CHERRY_PICK_PATTERN = re.compile(r"^\W*\(cherry picked from commit ([0-9a-f]{40,64})\)\s*$", re.M)
_REVERT_PATTERN = re.compile(r"^This reverts commit ([0-9a-f]{40,64})", re.M)
# The forms in which a commit message states that it contains a pull request. A mere mention, as in "See #7", is none.
_PULL_REQUEST_PATTERNS = [
    re.compile(r"\(#([0-9]{1,9})\)"),  # The suffix of a squash merge.
    re.compile(r"(?:^Merge pull request |\[PR )#([0-9]{1,9})\b"),
    re.compile(r"^Merge .*backport.*/pr-([0-9]{1,9})\b"),
]
_BACKPORT_OF_PATTERN = re.compile(r"\bbackport(?:s|ed)?(?: of| from)?(?: PR| pull request)?:? #([0-9]{1,9})\b", re.I)


def resolve_revisions(repo: Repository, revisions: Iterable[str]) -> list[str]:
    """Return the commits to cherry-pick, oldest first. An element of `revisions` may be a range."""
    commits = []
    for revision in revisions:
        if ".." in revision:
            resolved = repo.run("rev-list", "--reverse", "--first-parent", "--end-of-options", revision, "--").split()
        else:
            resolved = list(filter(None, [repo.resolve_commit(revision)]))
        if not resolved:
            raise CommandError(f"{escape_unprintable(revision)} matches no commit in {repo.path}. Fetch it first.")
        for commit in resolved:
            commits += expand_merge(repo, commit)
    return sort_topologically(repo, commits)


def expand_merge(repo: Repository, commit: str) -> list[str]:
    """Return the commits that `commit` merged, which preserves their authors, or `[commit]` if it is not a merge."""
    if not repo.resolve_commit(f"{commit}^2"):
        return [commit]
    merged_range = f"{commit}^..{commit}"
    # A manual conflict resolution exists only in a merge commit, so such a merge is cherry-picked as one commit.
    if repo.run("log", "--merges", "--remerge-diff", "--format=", merged_range, "--").strip():
        return [commit]
    return repo.run("rev-list", "--reverse", "--topo-order", "--no-merges", merged_range, "--").split()


def sort_topologically(repo: Repository, commits: Iterable[str]) -> list[str]:
    """Return `commits` without duplicates, with ancestors before descendants."""
    unique_commits = dict.fromkeys(commits)
    if len(unique_commits) < 2:
        return list(unique_commits)
    # The range ends at the common ancestor, so that git does not sort the entire history.
    common_ancestors = repo.run("merge-base", "--octopus", *unique_commits, max_status=1).split()
    revisions = [*unique_commits, *(f"^{ancestor}" for ancestor in common_ancestors)]
    history = repo.run("rev-list", "--reverse", "--topo-order", "--stdin", stdin="\n".join(revisions)).split()
    return [commit for commit in common_ancestors + history if commit in unique_commits]


def find_missing_commits(repo: Repository, tip: str, commits: list[str]) -> list[str]:
    """Return the `commits` that `tip` has reverted, or contains neither as an ancestor nor as a `cherry-pick -x`."""
    if not commits:
        return []
    unreachable = repo.run("rev-list", "--stdin", stdin="\n".join([*commits, f"^{tip}"])).split()
    ancestors = set(commits).difference(unreachable)
    messages, reverted = _read_effective_messages(repo, get_range_since_merge_base(repo, tip, commits), commits)
    present = _parse_source_commits(messages) | messages.keys() | (ancestors - reverted)
    return [commit for commit in commits if commit not in present]


def find_cherry_picked_commits(repo: Repository, revision_range: str) -> set[str]:
    """Return the source commits that the unreverted commits in `revision_range` record with `cherry-pick -x`."""
    messages, _ = _read_effective_messages(repo, revision_range, [])
    return _parse_source_commits(messages)


def _parse_source_commits(messages: dict[str, str]) -> set[str]:
    return {source for message in messages.values() for source in _CHERRY_PICK_PATTERN.findall(message)}


def find_named_pull_requests(repo: Repository, revision_range: str) -> set[int]:
    """Return the numbers of the pull requests that the unreverted commits in `revision_range` state they contain."""
    messages, _ = _read_effective_messages(repo, revision_range, [])
    return {number for message in messages.values() for number in parse_pull_request_numbers(message)}


def parse_pull_request_numbers(message: str) -> set[int]:
    subject, *body = message.split("\n")
    if _REVERT_PATTERN.search(message) or 'Revert "' in subject:
        return set()
    # A squash merge of several commits lists their subjects as bullets.
    subjects = [subject, *(line for line in body if line.startswith("* ") and 'Revert "' not in line)]
    numbers = [number for pattern in _PULL_REQUEST_PATTERNS for line in subjects for number in pattern.findall(line)]
    return set(map(int, numbers + _BACKPORT_OF_PATTERN.findall(message)))


def _read_effective_messages(
    repo: Repository, revision_range: str, backported_commits: list[str]
) -> tuple[dict[str, str], set[str]]:
    """Return the messages of the unreverted commits in `revision_range` by hash, and the reverted hashes."""
    messages: dict[str, str] = {}
    reverted: set[str] = set()
    # Iterate from the newest commit, so that a revert that was itself reverted is ignored.
    for commit, message in _read_messages(repo, revision_range).items():
        equivalent_commits = {commit, *_CHERRY_PICK_PATTERN.findall(message)}
        if equivalent_commits.isdisjoint(reverted):
            messages[commit] = message
            if equivalent_commits.isdisjoint(backported_commits):  # A backported revert is part of the backport.
                reverted.update(_REVERT_PATTERN.findall(message))
    return messages, reverted


@cache
def _read_messages(repo: Repository, revision_range: str) -> dict[str, str]:
    records = repo.read_records("log", "--topo-order", "--format=%H%n%B", revision_range, "--")
    return {commit: message for commit, _, message in (record.partition("\n") for record in records)}


def get_range_since_merge_base(repo: Repository, tip: str, commits: list[str]) -> str:
    if not (merge_base := repo.run("merge-base", "--octopus", tip, *commits, max_status=1)):
        raise CommandError(f"{repo.format_commit(tip)} has no common ancestor with {repo.format_commit(commits[0])}.")
    return f"{merge_base}..{tip}"

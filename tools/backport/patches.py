# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compare commits by their patches."""

from functools import cache

from ..common.git import Repository


def read_changed_paths(repo: Repository, commits: list[str]) -> dict[str, frozenset[str]]:
    """Map each non-empty commit to the paths that differ from its first parent, with both paths of a rename."""
    options = ["--stdin", "-z", "-r", "--root", "--diff-merges=first-parent"]
    fields = iter(repo.run("diff-tree", *options, stdin=_join_lines(commits)).split("\0")[:-1])
    paths_by_commit: dict[str, list[str]] = {}
    for field in fields:  # A commit hash precedes its pairs of ":MODES OBJECTS STATUS" and path.
        if not field.startswith(":"):
            paths = paths_by_commit[field] = []
        else:
            paths.append(next(fields))
    return {commit: frozenset(paths) for commit, paths in paths_by_commit.items()}


def find_patch_equivalent_commits(repo: Repository, revision_range: str, commits: list[str]) -> set[str]:
    """Return the `commits` whose patch ID occurs in `revision_range`."""
    if not commits:
        return set()
    # An equivalent patch changes the same paths. This filter avoids computing the diff of every commit in the range.
    path_sets = set(read_changed_paths(repo, commits).values())
    similar_commits = [
        commit for commit, paths in _read_range_paths(repo, revision_range).items() if paths in path_sets
    ]
    if not (applied_patch_ids := set(_compute_patch_ids(repo, similar_commits).values())):
        return set()
    return {commit for commit, patch_id in _compute_patch_ids(repo, commits).items() if patch_id in applied_patch_ids}


def is_squashed_in_range(repo: Repository, revision_range: str, commits: list[str]) -> bool:
    """Return whether `commits` are several consecutive commits whose combined patch occurs in `revision_range`."""
    parent = len(commits) > 1 and repo.resolve_commit(f"{commits[0]}^")
    if not parent or repo.run("rev-list", "--reverse", f"{parent}..{commits[-1]}", "--").split() != commits:
        return False
    return bool(find_patch_equivalent_commits(repo, revision_range, [f"{commits[-1]} {parent}"]))


@cache
def _read_range_paths(repo: Repository, revision_range: str) -> dict[str, frozenset[str]]:
    return read_changed_paths(repo, repo.run("rev-list", "--no-merges", revision_range, "--").split())


def _compute_patch_ids(repo: Repository, commits: list[str]) -> dict[str, str]:
    """Map commits to patch IDs. An element "COMMIT PARENT" of `commits` selects the diff between those two."""
    if not commits:
        return {}
    patches = repo.run("diff-tree", "--stdin", "--patch", "--full-index", stdin=_join_lines(commits))
    # --verbatim includes whitespace in the ID, because indentation is significant in Python.
    pairs = map(str.split, repo.run("patch-id", "--verbatim", stdin=patches + "\n").splitlines())
    return {commit: patch_id for patch_id, commit in pairs}


def _join_lines(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Cherry-pick commits without checking them out: first compute the trees, then create the commits."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from ..common.command import escape_unprintable
from ..common.git import Repository
from .change import Backport
from .history import find_missing_commits, get_range_since_merge_base
from .merge import Merge, create_scratch_commit, merge_commits
from .patches import find_patch_equivalent_commits, is_squashed_in_range

EXCLUDED_PATH_TRAILER = "Excluded-path"


def is_in_paths(path: str, paths: Iterable[str]) -> bool:
    """Return whether `path` is one of `paths`, or is inside one of them."""
    return any(f"{path}/".startswith(f"{other}/") for other in paths)


class CherryPicker:
    """Applies `backport`. The temporary `worktree` provides the target's .gitattributes and a scratch index."""

    def __init__(self, worktree: Repository, backport: Backport) -> None:
        self.worktree, self.backport = worktree, backport
        self.base_tree = worktree.resolve_tree(backport.base)
        self.missing_commits = find_missing_commits(worktree, backport.base, backport.commits)
        self._merges: dict[tuple[str, str], Merge] = {}

    @cached_property
    def _equivalent_commits(self) -> set[str]:
        repo, commits = self.worktree, self.missing_commits
        revision_range = get_range_since_merge_base(repo, self.backport.base, commits)
        if is_squashed_in_range(repo, revision_range, commits):
            return set(commits)
        return find_patch_equivalent_commits(repo, revision_range, commits)

    def iterate_merges(self, tree: str, commits: list[str]) -> Iterator[Merge]:
        """Apply `commits` to `tree`, and yield each merge that changes the tree or conflicts."""
        for commit in commits:
            if (tree, commit) not in self._merges:
                self._merges[tree, commit] = self._merge_commit(tree, commit)
            merge = self._merges[tree, commit]
            # Compare patch IDs only after a conflict: if an equivalent patch applies cleanly, it has been undone.
            is_applied = commit in self._equivalent_commits if merge.conflicts else merge.tree == tree
            if not is_applied:
                tree = merge.tree
                yield merge

    def compute_merges(self) -> list[Merge]:
        """Return the merges of the backport, or an empty list if together they change nothing."""
        merges = list(self.iterate_merges(self.base_tree, self.missing_commits))
        return merges if merges and (find_first_conflict(merges) or merges[-1].tree != self.base_tree) else []

    def _merge_commit(self, tree: str, commit: str) -> Merge:
        repo, source = self.worktree, commit
        parent = repo.resolve_commit(f"{commit}^")
        # An excluded path is restored in the source and in the result, because a file may have two different names.
        excluded_paths = self._add_renamed_paths(commit) if self.backport.excluded_paths else []
        if excluded_paths and parent:
            source = create_scratch_commit(repo, self._restore_paths(commit, parent, excluded_paths), parent)
        # Git 2.39 has no `merge-tree --merge-base`. A commit of `tree` on `parent` makes `parent` the merge base.
        merge = replace(merge_commits(repo, create_scratch_commit(repo, tree, parent), source), commit=commit)
        if not excluded_paths:
            return merge
        conflicts = [conflict for conflict in merge.conflicts if not is_in_paths(conflict.path, excluded_paths)]
        return Merge(commit, self._restore_paths(merge.tree, tree, excluded_paths), conflicts)

    def _add_renamed_paths(self, commit: str) -> list[str]:
        """Return the excluded paths with the other path of each rename, which would otherwise become a deletion."""
        options = ["-r", "--diff-merges=first-parent", "--no-commit-id", "--find-renames", "--diff-filter=R"]
        records = self.worktree.read_records("diff-tree", *options, commit)
        excluded_paths = self.backport.excluded_paths
        renames = zip(records[1::3], records[2::3], strict=True)
        return excluded_paths + [
            path for rename in renames if any(is_in_paths(path, excluded_paths) for path in rename) for path in rename
        ]

    def _restore_paths(self, tree: str, original_tree: str, paths: list[str]) -> str:
        """Return `tree` with `paths` as they are in `original_tree`."""
        self.worktree.run("read-tree", tree)
        self.worktree.run("reset", "--quiet", "--no-refresh", original_tree, "--", *paths)
        return self.worktree.run("write-tree")


def find_first_conflict(merges: Iterable[Merge]) -> Merge | None:
    return next((merge for merge in merges if merge.conflicts), None)


def format_message(repo: Repository, backport: Backport, commit: str) -> str:
    """Return the message of `commit`, with the line that `git cherry-pick -x` adds and the excluded paths."""
    trailers, _, message = repo.run("log", "-1", "--format=%(trailers)%x00%B", commit).partition("\0")
    lines = [f"(cherry picked from commit {commit})"]
    lines += [f"{EXCLUDED_PATH_TRAILER}: {escape_unprintable(path)}" for path in backport.excluded_paths]
    return message.rstrip() + ("\n" if trailers else "\n\n") + "\n".join(lines) + "\n"


def create_commits(repo: Repository, backport: Backport, parent: str, merges: Iterable[Merge]) -> str:
    """Commit `merges` on `parent` with their original authors, and return the last commit."""
    for merge in merges:
        name, email, date = repo.run("log", "-1", "--date=raw", "--format=%an%n%ae%n%ad", merge.commit).split("\n")
        author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": f"@{date}"}
        parent = repo.commit_tree(merge.tree, [parent], format_message(repo, backport, merge.commit), author)
    return parent

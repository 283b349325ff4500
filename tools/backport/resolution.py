# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Backports that wait for a manual conflict resolution.

Each has a worktree in the git directory, `backports/NAME`, and its state in `backports/NAME.json`.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import quote

from ..common.command import CommandError, escape_unprintable
from ..common.git import Repository
from .change import Backport
from .cherry_pick import create_commits, format_message
from .merge import Merge, find_paths_with_markers

FORMAT_VERSION = 1


@dataclass(frozen=True)
class PausedBackport:
    """The content of NAME.json. The field names, here and in Backport, are the JSON keys."""

    backport: Backport
    applied_commits: list[str]  # The source commits that precede `conflicting_commit`.
    tip: str  # The commit that contains `applied_commits`.
    conflicting_commit: str
    conflict_tree: str
    conflicting_paths: list[str]
    is_first_conflict: bool


class ResolutionWorktree:
    def __init__(self, repo: Repository, state: PausedBackport) -> None:
        self.state = state
        directory = _get_state_directory(repo)
        name = quote(state.backport.branch.removeprefix("backport/").replace("/", "+"), safe="+")
        self.worktree = Repository(directory / name, repo.remote)
        self._state_path = directory / f"{name}.json"
        # `repo` may be this worktree, which cannot remove itself.
        self._common_repo = Repository(directory.parent)

    @classmethod
    def list_all(cls, repo: Repository) -> list["ResolutionWorktree"]:
        return [cls(repo, _read_state(path)) for path in sorted(_get_state_directory(repo).glob("*.json"))]

    def check_out_conflict(self, merge: Merge) -> None:
        """Store `self.state`, and put the worktree into the state in which `git cherry-pick` leaves a conflict."""
        worktree = self.worktree
        if not self._state_path.exists():
            self._common_repo.remove_worktree(worktree.path)  # A killed process may have left one.
            options = ["--quiet", "--detach", "--no-checkout"]
            self._common_repo.run("worktree", "add", *options, str(worktree.path), self.state.tip)
        partial_path = self._state_path.with_suffix(".part")
        partial_path.write_text(json.dumps({"format": FORMAT_VERSION, **asdict(self.state)}), encoding="utf-8")
        partial_path.replace(self._state_path)

        worktree.run("reset", "--quiet", "--hard", self.state.tip)
        worktree.run("read-tree", "--reset", "-u", merge.tree)
        index_info = ""
        for conflict in merge.conflicts:
            if conflict.entries:
                index_info += f"0 {'0' * len(merge.tree)}\t{conflict.path}\0"  # Mode 0 removes the merged entry.
            for stage, entry in conflict.entries.items():
                index_info += f"{entry.mode} {entry.object_id} {stage}\t{conflict.path}\0"
        worktree.run("update-index", "-z", "--index-info", stdin=index_info)
        # With these two files, `git commit` also preserves the author and records the source commit.
        message_path = Path(worktree.run("rev-parse", "--path-format=absolute", "--git-path", "MERGE_MSG"))
        message_path.write_text(format_message(worktree, self.state.backport, merge.commit), "utf-8", "surrogateescape")
        worktree.run("update-ref", "CHERRY_PICK_HEAD", merge.commit)

    def list_unresolved_files(self) -> list[str]:
        """Return a line for each file that prevents committing the resolution."""
        if not (self.worktree.path / ".git").exists():
            raise CommandError(f"The worktree {self.worktree.path} was deleted. Use --abort, then repeat the backport.")
        reasons = {}
        for entry in self._read_status():
            status, path = entry[:2], entry[3:]
            if "U" in status or status in ("AA", "DD"):
                reasons[path] = "unmerged"
            elif status[1] != " ":
                reasons[path] = "untracked" if status == "??" else "has unstaged changes"
        if not reasons:
            paths = find_paths_with_markers(
                self.worktree, self.worktree.run("write-tree"), self.state.conflicting_paths
            )
            reasons = dict.fromkeys(paths, "contains conflict markers")
        return [f"  - {escape_unprintable(path)} ({reason})" for path, reason in reasons.items()]

    def _read_status(self) -> list[str]:
        return self.worktree.read_records("status", "--porcelain", "--untracked-files=all", "--no-renames")

    def commit_resolution(self) -> str:
        """Commit the staged resolution, unless the user has committed it, and return the commit."""
        worktree, state = self.worktree, self.state
        head, tree = worktree.run("rev-parse", "HEAD"), worktree.run("write-tree")
        has_staged_changes = tree != worktree.resolve_tree(head)
        is_aborted = head == state.tip and not has_staged_changes and not worktree.resolve_commit("CHERRY_PICK_HEAD")
        if is_aborted or not worktree.is_ancestor(state.tip, head):
            raise CommandError(
                f"The cherry-pick of {state.conflicting_commit[:10]} onto {state.tip[:10]} was reset in "
                f"{worktree.path}. Commit its replacement there, or use --abort."
            )
        # An empty resolution is also committed, to record that the source commit needs no further backport.
        if head == state.tip or has_staged_changes:
            head = create_commits(worktree, state.backport, head, [Merge(state.conflicting_commit, tree, [])])
            worktree.run("reset", "--quiet", head)
        return head

    def has_user_changes(self) -> bool:
        worktree, state = self.worktree, self.state
        if not (worktree.path / ".git").exists():
            return False
        return (
            not state.is_first_conflict
            or worktree.run("rev-parse", "HEAD") != state.tip
            or any(entry.startswith("??") for entry in self._read_status())
            or not worktree.try_run("diff", "--quiet", "--no-ext-diff", state.conflict_tree, "--")
        )

    def remove(self) -> None:
        self._state_path.unlink()
        self._common_repo.remove_worktree(self.worktree.path)


def _get_state_directory(repo: Repository) -> Path:
    return Path(repo.run("rev-parse", "--path-format=absolute", "--git-common-dir"), "backports")


def _read_state(path: Path) -> PausedBackport:
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields.pop("format") != FORMAT_VERSION:
            raise ValueError(f"only format {FORMAT_VERSION} is supported")
        return PausedBackport(**fields | {"backport": Backport(**fields["backport"])})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CommandError(f"{path} is not a valid backport state file: {error}") from None

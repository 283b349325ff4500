# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Find the earlier commits that a conflicting backport depends on.

Candidates are verified by cherry-picking. A sufficient set has applied cleanly, and is minimal unless the search timed
out: removing any one commit from it causes a conflict.
"""

import time
from copy import copy
from dataclasses import dataclass, field, replace
from subprocess import TimeoutExpired

from ..common.command import CommandError, escape_unprintable
from .candidates import iterate_candidates
from .cherry_pick import CherryPicker, find_first_conflict
from .history import find_cherry_picked_commits, find_named_pull_requests, parse_pull_request_numbers
from .merge import Merge
from .patches import find_patch_equivalent_commits

# The number of merges is quadratic in this limit. A fix with more prerequisites should be rewritten instead.
MAX_PREREQUISITES = 40
SEARCH_TIMEOUT_SECONDS = 15


@dataclass
class Prerequisites:
    """If not `is_sufficient`, `commits` are only the direct candidates for the first conflict."""

    commits: list[str] = field(default_factory=list)  # In topological order, oldest first.
    is_sufficient: bool = False
    stop_reason: str = ""  # Why the search ended early.


def find_prerequisites(picker: CherryPicker) -> Prerequisites:
    """Search for the prerequisites of `picker.backport`. A timeout or a git error gives a partial result."""
    picker = copy(picker)
    picker.worktree = replace(picker.worktree, deadline=time.monotonic() + SEARCH_TIMEOUT_SECONDS)
    result = Prerequisites()
    try:
        _PrerequisiteSearch(picker).run(result)
    except TimeoutExpired:
        result.stop_reason = f"it exceeded {SEARCH_TIMEOUT_SECONDS} s"
    except CommandError as error:
        result.stop_reason = escape_unprintable(str(error))
    return result


class _PrerequisiteSearch:
    def __init__(self, picker: CherryPicker) -> None:
        self.picker, self.repo, self.base = picker, picker.worktree, picker.backport.base
        commits = picker.missing_commits
        options = ["--reverse", "--topo-order", "--format=%H%n%P%n%s"]
        records = [record.split("\n") for record in self.repo.read_records("log", *options, *commits, f"^{self.base}")]
        self.indices = {commit: index for index, (commit, _, _) in enumerate(records)}
        self.target_range = f"{commits[-1]}..{self.base}"
        named_pull_requests = find_named_pull_requests(self.repo, self.target_range)
        self.eligible_commits = {
            commit
            for commit, parents, subject in records
            if " " not in parents and named_pull_requests.isdisjoint(parse_pull_request_numbers(subject))
        }.difference(commits, find_cherry_picked_commits(self.repo, self.target_range))

    def run(self, result: Prerequisites) -> None:
        """Store the best result so far in `result`, so that it is valid if this method raises."""
        required: list[str] = []
        while merge := self._find_conflict(required):
            candidates = self._find_candidates(merge, required, by_line=True)
            if not required:
                result.commits = candidates[-MAX_PREREQUISITES:]
            candidates = candidates or self._find_candidates(merge, required, by_line=False)
            required = self._sort_commits(required + candidates)
            if len(required) > MAX_PREREQUISITES:
                result.stop_reason = f"it exceeded {MAX_PREREQUISITES} commits"
            if not candidates or result.stop_reason:
                return
        result.commits, result.is_sufficient = required, True
        previous: list[str] = []
        while result.commits != previous:  # Iterate to a fixed point: removing one commit can make another redundant.
            previous = result.commits
            for commit in reversed(previous):
                subset = [other for other in result.commits if other != commit]
                if not self._find_conflict(subset):
                    result.commits = subset

    def _sort_commits(self, commits: list[str]) -> list[str]:
        # A commit without an index is an ancestor of the target that the target has reverted.
        return sorted(commits, key=lambda commit: self.indices.get(commit, -1))

    def _find_conflict(self, extra_commits: list[str]) -> Merge | None:
        commits = self._sort_commits(extra_commits + self.picker.missing_commits)
        return find_first_conflict(self.picker.iterate_merges(self.picker.base_tree, commits))

    def _find_candidates(self, merge: Merge, required: list[str], *, by_line: bool) -> list[str]:
        """Return the most specific new candidates for each conflicting file."""
        candidates: set[str] = set()
        for conflict in merge.conflicts:
            for commits in iterate_candidates(self.repo, self.base, merge, conflict, by_line=by_line):
                new_commits = (commits & self.eligible_commits).difference(required)
                applied_commits = find_patch_equivalent_commits(
                    self.repo, self.target_range, list(new_commits - candidates)
                )
                self.eligible_commits -= applied_commits
                if file_candidates := new_commits - applied_commits:
                    candidates |= file_candidates
                    break
            if len(required) + len(candidates) > MAX_PREREQUISITES:
                break
        return self._sort_commits(list(candidates))

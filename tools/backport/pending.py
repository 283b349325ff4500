# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""List the labelled pull requests that are not yet backported."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any

from ..common.command import escape_unprintable
from ..common.git import Repository
from ..common.github import GitHubRepository
from .change import Backport
from .cherry_pick import CherryPicker, find_first_conflict
from .history import find_named_pull_requests
from .labels import list_branch_labels
from .pull_requests import find_backport_pull_request, find_merged_commits, get_pull_request


def list_pending_backports(
    github: GitHubRepository, repo: Repository, main_tip: str, tips_by_branch: dict[str, str]
) -> Iterator[str]:
    """Yield one line per pending backport, grouped by branch and sorted by merge time."""

    @cache
    def get_commits(number: int) -> list[str]:
        return find_merged_commits(github, repo, get_pull_request(github, number))

    for target, tip in tips_by_branch.items():
        merge_base = repo.run("merge-base", main_tip, tip)
        merge_base_time = datetime.fromtimestamp(int(repo.run("log", "-1", "--format=%ct", merge_base)), UTC)
        backported_numbers = find_named_pull_requests(repo, f"{merge_base}..{tip}")
        titles = _list_labelled_pull_requests(github, target, since=merge_base_time)
        if not (numbers := [number for number in titles if number not in backported_numbers]):
            continue
        with repo.create_worktree(tip) as worktree:
            for number in numbers:
                backport = Backport(get_commits(number), target, tip, number)
                if not (merges := CherryPicker(worktree, backport).compute_merges()):
                    continue
                pull = find_backport_pull_request(github, backport)
                if pull and pull["merged_at"]:
                    continue  # The backport was merged with a rewritten message, or deliberately reverted.
                state = "conflicts" if find_first_conflict(merges) else "applies cleanly"
                if pull:
                    state += f", #{pull['number']} is {pull['state']}"
                yield f"{target} is missing #{number} {escape_unprintable(titles[number])} ({state})"


def _list_labelled_pull_requests(github: GitHubRepository, target: str, since: datetime) -> dict[int, str]:
    """Return the titles of the merged pull requests that select `target`, by number, in merge order."""
    pulls = []
    for label in list_branch_labels(target):
        issues: list[Any] = github.list_all(github.rest.issues.list_for_repo, labels=label, state="closed", since=since)
        for issue in issues:
            if "pull_request" in issue and (merge_time := issue["pull_request"].get("merged_at")):
                pulls.append((merge_time, issue["number"], issue["title"]))
    return {number: title for _, number, title in sorted(pulls)}

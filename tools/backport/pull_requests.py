# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Query GitHub for the commits and backports of a pull request."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..common.command import CommandError
from ..common.git import Repository
from ..common.github import GitHubRepository
from .change import Backport
from .history import expand_merge

if TYPE_CHECKING:
    from githubkit_schemas.v2022_11_28.types import PullRequestSimpleTypeForResponse


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    author: str
    labels: list[str]
    state: str  # "open", "closed" or "merged".
    head_commit: str
    merge_commit: str | None
    commit_count: int
    requested_users: list[str]
    requested_teams: list[str]


def get_pull_request(github: GitHubRepository, number: int) -> PullRequest:
    pull = github.rest.pulls.get(github.owner, github.name, number).json()
    return PullRequest(
        number=number,
        title=pull["title"],
        author=pull["user"]["login"],
        labels=[label["name"] for label in pull["labels"]],
        state="merged" if pull["merged"] else pull["state"],
        head_commit=pull["head"]["sha"],
        merge_commit=pull["merge_commit_sha"],
        commit_count=pull["commits"],
        requested_users=[user["login"] for user in pull.get("requested_reviewers") or []],
        requested_teams=[team["slug"] for team in pull.get("requested_teams") or []],
    )


def find_merged_commits(github: GitHubRepository, repo: Repository, pull: PullRequest) -> list[str]:
    """Return the commits that merging `pull` added, oldest first."""
    last_commit = repo.resolve_commit(pull.merge_commit or "")
    if not last_commit:
        raise CommandError(
            f"#{pull.number} was merged as {pull.merge_commit}, which no branch of {repo.remote} contains."
        )
    if repo.resolve_commit(f"{last_commit}^2"):
        return expand_merge(repo, last_commit)
    return _find_introduced_commits(github, repo, pull.number, last_commit, pull.commit_count)


def _find_introduced_commits(
    github: GitHubRepository, repo: Repository, number: int, last_commit: str, max_count: int
) -> list[str]:
    """Return the commits, ending at `last_commit`, that the squash or rebase merge of pull request `number` added.

    GitHub does not report the merge method, a rebase omits empty commits, and the API lists at most 250 commits per
    pull request. This function therefore bisects for the newest commit that is not associated with `number`.
    """
    if max_count <= 1:
        return [last_commit]

    def is_unassociated(commit: str) -> bool:
        pulls = github.list_all(github.rest.repos.list_pull_requests_associated_with_commit, commit)
        return all(pull["number"] != number for pull in pulls)

    newest_first = repo.run("rev-list", "--first-parent", f"--max-count={max_count}", last_commit, "--").split()
    commit_count = bisect_left(newest_first, True, key=is_unassociated)
    if not commit_count:
        raise CommandError(f"GitHub has not yet associated {last_commit[:10]} with #{number}. Try again in a minute.")
    return newest_first[:commit_count][::-1]


def find_backport_pull_request(github: GitHubRepository, backport: Backport) -> PullRequestSimpleTypeForResponse | None:
    """Return the newest pull request from `backport.branch`, in any state."""
    head = f"{github.owner}:{backport.branch}"
    return next(iter(github.list_all(github.rest.pulls.list, head=head, base=backport.target, state="all")), None)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Open the backports of a pull request, and report each outcome on it. Every step is idempotent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from githubkit.exception import RequestFailed

from ..common.command import CommandError, escape_unprintable
from ..common.git import Repository
from ..common.github import GitHubRepository, convert_request_errors, retry_operation
from . import report
from .change import INCOMPLETE_EXIT_STATUS, Backport, format_command
from .cherry_pick import CherryPicker, create_commits
from .comments import CONFLICT_MARKER, format_code_block, format_outcome_marker, has_comment, post_comment_once
from .merge import Merge
from .prerequisites import find_prerequisites
from .pull_requests import PullRequest, find_backport_pull_request

MAX_TITLE_LENGTH = 256  # GitHub's limit.


@dataclass(frozen=True)
class BackportBot:
    github: GitHubRepository
    repo: Repository
    source: PullRequest
    dry_run: bool

    @contextmanager
    def report_errors(self, target: str = "") -> Iterator[None]:
        """Post a CommandError on the source pull request, then raise it again."""
        try:
            with convert_request_errors():
                yield
        except CommandError as error:
            lines = [escape_unprintable(line) for line in str(error).splitlines()]
            destination = f" to `{target}`" if target else ""
            text = f"@{self.source.author}, the backport{destination} failed.\n\n{format_code_block(lines)}"
            try:
                with convert_request_errors():
                    self._post_outcome(f"{target} {error}", text)
            except CommandError as comment_error:
                raise CommandError(f"{error}\nThe comment about this error also failed: {comment_error}") from None
            raise

    def _post_outcome(self, key: str, text: str) -> None:
        if not self.dry_run:
            post_comment_once(self.github, self.source.number, format_outcome_marker(key), text)

    def open_backport(self, backport: Backport) -> int:
        """Push `backport` and open its pull request, as a draft if it conflicts. Return the exit status."""
        target = backport.target
        existing = find_backport_pull_request(self.github, backport)
        if existing and not (existing["state"] == "open" and existing["draft"]):
            number, state = existing["number"], "merged" if existing["merged_at"] else existing["state"]
            print(f"{target}: #{number} is {state}, nothing to do.")
            self._announce_pull_request(number, f"The backport to `{target}`, #{number}, is {state}.", state == "open")
            return 0

        with self.repo.create_worktree(backport.base) as worktree:
            picker = CherryPicker(worktree, backport)
            if not (merges := picker.compute_merges()):
                print(f"{target}: {report.format_no_change(backport)}")
                self._post_outcome(f"{target} no change", f"`{target}`: {report.format_no_change(backport)}")
                return 0
            conflict_lines = [
                line for merge in merges if merge.conflicts for line in report.format_conflict(self.repo, target, merge)
            ]
            summary = report.format_summary(self.repo, backport, {merge.commit for merge in merges})
            print(*conflict_lines or summary, sep="\n", flush=True)
            if self.dry_run:
                print(
                    f"{target}: would open {'a draft' if conflict_lines else 'a pull request'} from {backport.branch}"
                )
                return INCOMPLETE_EXIT_STATUS if conflict_lines else 0

            number = retry_operation(partial(self._create_pull_request, backport, merges, summary))
            print(f"{target}: #{number} {'is a draft' if existing else 'opened'}.", flush=True)
            if not conflict_lines:
                self._announce_pull_request(number, f"Opened #{number}, the backport to `{target}`.", is_open=True)
                return 0
            text = f"@{self.source.author}, the backport to `{target}` conflicts. Opened #{number} as a draft."
            self._announce_pull_request(number, f"{text}\n\n{format_code_block(conflict_lines)}", is_open=True)
            if not has_comment(self.github, number, CONFLICT_MARKER):
                self._post_conflict_report(number, picker, conflict_lines)
        return INCOMPLETE_EXIT_STATUS

    def _create_pull_request(self, backport: Backport, merges: list[Merge], summary: list[str]) -> int:
        github, repo = self.github, self.repo
        if existing := find_backport_pull_request(github, backport):
            return existing["number"]
        # An existing remote branch may contain a manual conflict resolution, so it is never overwritten.
        if not repo.resolve_remote_branch(backport.branch):
            repo.push({f"refs/heads/{backport.branch}": create_commits(repo, backport, backport.base, merges)})
            repo.fetch()  # In a single-branch clone, the push does not create the remote-tracking branch.
        return github.rest.pulls.create(
            github.owner,
            github.name,
            title=f"[Backport {backport.target}] {self.source.title}"[:MAX_TITLE_LENGTH],
            body=f"Backport of #{self.source.number}.\n\n{format_code_block(summary)}",
            head=backport.branch,
            base=backport.target,
            draft=any(merge.conflicts for merge in merges),
        ).json()["number"]

    def _announce_pull_request(self, number: int, text: str, is_open: bool) -> None:
        """Request the reviews and post `text`, unless an earlier run has posted the outcome of backport `number`."""
        key = f"#{number}"
        if self.dry_run or has_comment(self.github, self.source.number, format_outcome_marker(key)):
            return
        if is_open:
            self._copy_reviewers(number)
        self._post_outcome(key, text)

    def _copy_reviewers(self, number: int) -> None:
        github, source = self.github, self.source
        # A user who has submitted a review is no longer a requested reviewer. A deleted account is null.
        reviews: list[Any] = github.list_all(github.rest.pulls.list_reviews, source.number)
        users = [review["user"]["login"] for review in reviews if review["user"] and review["user"]["type"] == "User"]
        requests: list[Any] = [
            {"reviewers": [user]} for user in dict.fromkeys(users + source.requested_users) if user != source.author
        ]
        requests += [{"team_reviewers": [team]} for team in source.requested_teams]
        # GitHub rejects an entire request if one reviewer is not a collaborator, so each has a separate request.
        for data in requests:
            try:
                retry_operation(
                    partial(github.rest.pulls.request_reviewers, github.owner, github.name, number, data=data)
                )
            except RequestFailed as error:
                if error.response.status_code not in (403, 422):
                    raise
                print(f"#{number}: GitHub rejected the review request {data}.")

    def _post_conflict_report(self, number: int, picker: CherryPicker, conflict_lines: list[str]) -> None:
        backport, prerequisites = picker.backport, find_prerequisites(picker)
        lines = report.format_prerequisites(self.repo, backport.target, prerequisites)
        lines += report.format_retry_command(self.repo, backport, prerequisites, is_local=False)
        print(*lines, sep="\n")
        commands = [
            format_command(None, "--pr", str(self.source.number), *backport.options),
            format_command(None, "--continue", backport.branch),
            f"  git push --force-with-lease origin {backport.branch}",
        ]
        text = (
            f"@{self.source.author}, #{self.source.number} does not apply cleanly.\n\n"
            f"{format_code_block(conflict_lines + lines)}\n\n"
            "This draft contains each listed file as git left it, so review those without conflict markers too. "
            f"Edit its branch, or resolve the conflicts locally and replace it:\n\n{format_code_block(commands)}"
        )
        post_comment_once(self.github, number, CONFLICT_MARKER, text)

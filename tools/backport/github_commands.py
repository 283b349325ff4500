# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The backport commands that query GitHub: --pr and --pending."""

import argparse
from contextlib import AbstractContextManager

from ..common.command import CommandError, escape_unprintable, run_command
from ..common.git import Repository
from ..common.github import GitHubRepository, connect_to_github, convert_request_errors
from ..common.release_branches import CONFIG_PATH, MAIN_BRANCH, ReleaseBranchConfig
from .bot import BackportBot
from .change import INCOMPLETE_EXIT_STATUS
from .check import check_backport, create_squash_commit
from .labels import find_label_errors, select_target_branches
from .local import start_backport
from .pending import list_pending_backports
from .pull_requests import find_merged_commits, get_pull_request
from .targets import create_backport, resolve_target_tip, run_for_each_target


def run_pending(repo: Repository, options: argparse.Namespace) -> int:
    with connect_to_github(repo) as github:
        repo.fetch()
        tips = {target: _resolve_remote_tip(repo, target) for target in options.to or _list_branches(repo)}
        lines = list(list_pending_backports(github, repo, _resolve_remote_tip(repo, MAIN_BRANCH), tips))
    print("\n".join(lines) or "No backports are pending.")
    return INCOMPLETE_EXIT_STATUS if lines else 0


def run_pull_request(repo: Repository, options: argparse.Namespace) -> int:
    with connect_to_github(repo) as github:
        return _backport_pull_request(github, repo, options)


def _backport_pull_request(github: GitHubRepository, repo: Repository, options: argparse.Namespace) -> int:
    source = get_pull_request(github, options.pr)
    if source.state != "merged" and not options.check:
        raise CommandError(f"Pull request #{source.number} is not merged. Use --check to test whether it will apply.")
    bot = BackportBot(github, repo, source, options.dry_run)

    def handle_errors(target: str = "") -> AbstractContextManager[None]:
        return bot.report_errors(target) if options.open else convert_request_errors()

    def raise_label_error(message: str) -> int:
        with handle_errors():
            raise CommandError(message)

    with handle_errors():
        repo.fetch()
        branches = _list_branches(repo)
    label_errors = [] if options.to else find_label_errors(source.labels, branches)
    status = max((run_command(raise_label_error, message) for message in label_errors), default=0)
    if not (targets := options.to or select_target_branches(source.labels, branches)):
        print(f"No label of #{source.number} selects a maintenance branch, nothing to do.")
        return status
    with handle_errors():
        if source.state == "merged":
            commits = find_merged_commits(github, repo, source)
        else:
            commits = [create_squash_commit(repo, source, _resolve_remote_tip(repo, MAIN_BRANCH))]

    def backport_to(target: str) -> int:
        with handle_errors(target):
            is_local_target = options.to and not (options.open or options.check)
            base = resolve_target_tip(repo, target) if is_local_target else _resolve_remote_tip(repo, target)
            backport = create_backport(repo, commits, target, base, options.exclude, source.number)
            if options.check:
                return check_backport(repo, backport)
            if options.open:
                return bot.open_backport(backport)
            return start_backport(repo, backport, dry_run=options.dry_run)

    return max(status, run_for_each_target(targets, backport_to))


def _list_branches(repo: Repository) -> list[str]:
    return list(ReleaseBranchConfig.load(repo, _resolve_remote_tip(repo, MAIN_BRANCH)).maintenance_branches)


def _resolve_remote_tip(repo: Repository, branch: str) -> str:
    if tip := repo.resolve_remote_branch(branch):
        return tip
    raise CommandError(f"{repo.remote} has no branch {escape_unprintable(branch)}. Check the name and {CONFIG_PATH}.")

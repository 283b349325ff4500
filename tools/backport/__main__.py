# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Backport commits or a merged pull request. The working tree is not modified."""

import argparse
import sys

from ..common.command import create_parser, run_command
from ..common.git import Repository, add_remote_option
from . import local
from .history import resolve_revisions
from .targets import create_backport, resolve_target_tip, run_for_each_target


def main(arguments: list[str]) -> int:
    options = _parse_arguments(arguments)
    repo = Repository.open(options.repo, options.remote)
    if options.status:
        return local.print_paused_backports(repo)
    if options.continue_branch is not None:
        return local.continue_backport(repo, options.continue_branch)
    if options.abort_branch is not None:
        return local.abort_backport(repo, options.abort_branch)
    if not options.commits:
        # This module is imported lazily, because importing githubkit is slower than backporting a commit.
        from .github_commands import run_pending, run_pull_request

        return run_pending(repo, options) if options.pending else run_pull_request(repo, options)

    def backport_to(target: str) -> int:
        backport = create_backport(repo, commits, target, resolve_target_tip(repo, target), options.exclude)
        return local.start_backport(repo, backport, dry_run=options.dry_run)

    commits = resolve_revisions(repo, options.commits)
    return run_for_each_target(options.to, backport_to)


def _parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = create_parser("backport", __doc__)
    add_remote_option(parser)
    add = parser.add_argument
    add("commits", nargs="*", metavar="COMMIT", help="a commit, a merge commit or a range A..B")
    add("--to", action="append", default=[], metavar="BRANCH", help="a target branch; repeatable")
    add("--exclude", action="append", default=[], metavar="PATH", help="omit a file or directory; repeatable")
    add("--pr", type=int, metavar="N", help="a merged pull request; --to defaults to its labels")
    add("--open", action="store_true", help="with --pr: push and open pull requests, as the bot does")
    add("--check", action="store_true", help="with --pr: report whether it applies, even before it is merged")
    add("--pending", action="store_true", help="list labelled changes that are not yet backported")
    add("--dry-run", action="store_true", help="report the result without creating a branch")
    add("--status", action="store_true", help="list the backports that are paused at a conflict")
    add("--continue", dest="continue_branch", nargs="?", const="", metavar="NAME", help="resume a paused backport")
    add("--abort", dest="abort_branch", nargs="?", const="", metavar="NAME", help="discard a paused backport")
    options = parser.parse_intermixed_args(arguments)
    paused_mode_count = options.status + (options.continue_branch is not None) + (options.abort_branch is not None)
    if bool(options.commits) + (options.pr is not None) + options.pending + paused_mode_count != 1:
        parser.error("specify exactly one of COMMIT, --pr, --pending, --status, --continue and --abort")
    if options.commits and not options.to:
        parser.error("COMMIT requires --to BRANCH")
    if (options.open or options.check) and (options.pr is None or options.open == options.check):
        parser.error("--open and --check require --pr, and are mutually exclusive")
    if options.exclude and not options.commits and options.pr is None:
        parser.error("--exclude requires COMMIT or --pr")
    if paused_mode_count and (options.to or options.dry_run):
        parser.error("--status, --continue and --abort accept neither --to nor --dry-run")
    return options


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))

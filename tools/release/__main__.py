# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Release a package from the current branch. Nothing is pushed or uploaded until every artifact has passed its checks.
The working tree is not modified, and repeating the command resumes an interrupted release."""

import argparse
import sys

from ..common.command import CommandError, create_parser, run_command
from ..common.git import Repository, add_remote_option
from ..common.github import connect_to_github, get_token, retry_operation
from ..common.release_branches import MAIN_BRANCH
from . import index, plan, publish
from .artifacts import BUILDERS, ReleaseArtifacts
from .notes import create_release_commit
from .plan import Release
from .push import push_release


def main(arguments: list[str]) -> int:
    parser = create_parser("release", __doc__)
    add_remote_option(parser)
    parser.add_argument("package", choices=plan.PACKAGES)
    parser.add_argument("version", metavar="VERSION", help="the release number: 101 for cuda-bindings 13.5.101.0")
    parser.add_argument("--builder", choices=BUILDERS, default=BUILDERS[0], help="local requires no container engine")
    parser.add_argument("--ignore-pending", action="store_true", help="do not check for pending backports")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--dry-run", action="store_true", help="validate, then print the notes and the artifact list")
    mode.add_argument("--build-only", action="store_true", help="only build and check the wheels of this platform")
    options = parser.parse_args(arguments)

    repo = Repository.open(options.repo, options.remote)
    release = plan.plan_release(repo, options.package, options.version)
    if release.is_tag_pushed:
        commit, notes = repo.run("rev-parse", f"refs/tags/{release.tag}^{{}}"), plan.read_tag_notes(repo, release)
    else:
        commit, notes = create_release_commit(repo, release, skip_signing=options.dry_run or options.build_only)
    artifacts = ReleaseArtifacts(repo, release, options.builder)
    if not release.is_tag_pushed and not options.build_only:
        _validate_branch(repo, release, artifacts, options)
    prefix = "Resuming " if release.is_tag_pushed else ""
    print(f"{prefix}{release.tag} from {release.branch}: {release.title}\n\n{notes}\n", flush=True)

    if options.dry_run:
        print("Would tag, publish and index:", artifacts.sdist.name, *artifacts.wheels, sep="\n  ")
        try:
            artifacts.resolve_requirements()
        except CommandError as error:
            print(f"Before this release: {error}")
    elif options.build_only:
        artifacts.build(commit)
        print(f"Built and checked in {artifacts.staging_directory}")
    else:
        _build_and_publish(repo, release, commit, notes, artifacts)
    return 0


def _validate_branch(
    repo: Repository, release: Release, artifacts: ReleaseArtifacts, options: argparse.Namespace
) -> None:
    # A commit whose build has started remains releasable when the remote branch advances.
    if release.source_commit != repo.resolve_remote_branch(release.branch) and not artifacts.sdist.exists():
        raise CommandError(f"{release.branch} differs from {repo.remote}/{release.branch}. Pull first.")
    if release.branch == MAIN_BRANCH or options.ignore_pending:
        return
    if options.dry_run and not get_token():
        print("Pending backports are not checked, because GH_TOKEN is not set.")
    else:
        plan.check_pending_backports(repo, release)


def _build_and_publish(
    repo: Repository, release: Release, commit: str, notes: str, artifacts: ReleaseArtifacts
) -> None:
    with connect_to_github(repo) as github:
        github_release = publish.find_github_release(github, release)
        if github_release and not release.is_tag_pushed:
            raise CommandError(
                f"{release.tag} is already in use: it has no tag, but has a release at {github_release['html_url']}. "
                "Restore the tag, or delete that release."
            )
        if not github_release or github_release["draft"]:
            if platforms := sorted({wheel.platform for wheel in artifacts.list_unstaged_wheels(is_native=False)}):
                raise CommandError(
                    f"Wheels for {', '.join(platforms)} are missing. Use the release workflow, or run this command "
                    f"with --build-only on that platform and copy the wheels to {artifacts.staging_directory}."
                )
            artifacts.build(commit)
            if not release.is_tag_pushed:
                push_release(repo, release, commit, plan.create_tag_object(repo, release, commit, notes))
            checksums = artifacts.write_checksums()
            github_release = retry_operation(lambda: publish.publish_release(github, release, notes, checksums))
        index.add_record(repo, release.tag, publish.fetch_release_record(github, release, github_release))
    print(f"Released {github_release['html_url']}\nRun `git pull` to get the release commit.")


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))

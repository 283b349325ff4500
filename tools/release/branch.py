# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Create a maintenance branch from the remote's main and assign its variants. The working tree is not modified."""

import sys

import tomlkit

from ..common.command import CommandError, create_parser, escape_unprintable, run_command
from ..common.git import Repository, add_remote_option
from ..common.release_branches import CONFIG_PATH, MAIN_BRANCH, ReleaseBranchConfig


def main(arguments: list[str]) -> int:
    parser = create_parser("branch", __doc__)
    add_remote_option(parser)
    parser.add_argument("name", metavar="NAME", help="12.9.x for CUDA 12.9, or 12.x for all CUDA 12 variants of main")
    parser.add_argument("--dry-run", action="store_true", help="validate and report without pushing")
    options = parser.parse_args(arguments)
    branch = options.name

    repo = Repository.open(options.repo, options.remote)
    repo.fetch()
    config = ReleaseBranchConfig.load(repo, f"refs/remotes/{repo.remote}/{MAIN_BRANCH}")
    if branch in config.maintenance_branches and repo.resolve_remote_branch(branch):
        print(f"{branch} already exists, nothing to do.")
        return 0
    main_variants = config.get_released_variants(MAIN_BRANCH)
    variants = [variant for variant in main_variants if branch in (f"{variant}.x", f"{variant.partition('.')[0]}.x")]
    if not variants:
        raise CommandError(
            f"{escape_unprintable(branch)} matches no variant of {MAIN_BRANCH}, "
            f"which releases {', '.join(main_variants)}."
        )
    if config.default_variant in variants:
        raise CommandError(
            f"{config.default_variant} is the default variant of {MAIN_BRANCH}. Set a newer default first."
        )
    if repo.resolve_remote_branch(branch):
        raise CommandError(
            f"{repo.remote} has a branch {branch} that {CONFIG_PATH} does not list. Delete it, or list it."
        )

    if not options.dry_run:
        _create_branch(repo, branch, variants)
    print(f"{'Would create' if options.dry_run else 'Created'} {branch}, which releases CUDA {', '.join(variants)}.")
    return 0


def _create_branch(repo: Repository, branch: str, variants: list[str]) -> None:
    with repo.create_worktree(f"refs/remotes/{repo.remote}/{MAIN_BRANCH}") as worktree:
        path = worktree.path / CONFIG_PATH
        document = tomlkit.parse(path.read_text(encoding="utf-8-sig"))
        document["branches"][branch] = variants
        path.write_text(document.as_string(), encoding="utf-8")
        main_commit = worktree.commit_all(f"Release CUDA {', '.join(variants)} from the branch {branch}")
        document["default"] = variants[-1]
        path.write_text(document.as_string(), encoding="utf-8")
        branch_commit = worktree.commit_all(f"Build for CUDA {variants[-1]} by default")
    repo.push({f"refs/heads/{MAIN_BRANCH}": main_commit, f"refs/heads/{branch}": branch_commit})


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Push the release commit and its tag atomically, also if the branch has advanced during the build."""

from ..common.command import CommandError, escape_unprintable
from ..common.git import MAX_RETRIES, Repository
from .plan import Release


def push_release(repo: Repository, release: Release, commit: str, tag_object: str) -> None:
    branch_tip = _fetch_branch_tip(repo, release)
    for retry_count in range(MAX_RETRIES + 1):
        new_tip = commit if branch_tip == release.source_commit else _merge_release(repo, release, commit, branch_tip)
        try:
            repo.push({f"refs/heads/{release.branch}": new_tip, f"refs/tags/{release.tag}": tag_object})
            return
        except CommandError:
            previous_tip, branch_tip = branch_tip, _fetch_branch_tip(repo, release)
            if branch_tip == previous_tip or retry_count == MAX_RETRIES:
                raise


def _fetch_branch_tip(repo: Repository, release: Release) -> str:
    repo.fetch()
    tip = repo.resolve_remote_branch(release.branch)
    if not tip or not repo.is_ancestor(release.source_commit, tip):
        raise CommandError(
            f"{repo.remote}/{release.branch} no longer contains the built commit {release.source_commit[:10]}."
        )
    return tip


def _merge_release(repo: Repository, release: Release, commit: str, branch_tip: str) -> str:
    """Return a merge of `commit` into `branch_tip`. The tag must be on the branch, because versions derive from it."""
    print(f"{release.branch} has advanced. Merging the release of {release.source_commit[:10]} into it.", flush=True)
    options = ["--write-tree", "--name-only", "--no-messages", "-z"]
    tree, *paths = repo.run("merge-tree", *options, branch_tip, commit, max_status=1).split("\0")[:-1]
    if paths:
        raise CommandError(
            f"The release notes in {escape_unprintable(', '.join(paths))} changed on {release.branch} during the "
            "build. Pull, then start a new release."
        )
    return repo.commit_tree(tree, [branch_tip, commit], f"Merge {release.tag} into {release.branch}\n")

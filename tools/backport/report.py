# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The reports that the command line, the check and the bot print for a backport."""

from collections.abc import Collection

from ..common.command import escape_unprintable
from ..common.git import Repository
from .change import Backport, format_command
from .history import sort_topologically
from .merge import BASE_STAGE, SOURCE_STAGE, TARGET_STAGE, FileConflict, Merge, find_paths_with_markers
from .prerequisites import Prerequisites


def format_no_change(backport: Backport) -> str:
    return f"already applied{' or excluded' if backport.excluded_paths else ''}, nothing to do."


def format_summary(repo: Repository, backport: Backport, applied_commits: Collection[str]) -> list[str]:
    omitted = "no change" if backport.excluded_paths else "already applied"
    lines = [
        f"  {'cherry-picked' if commit in applied_commits else omitted:15} {repo.format_commit(commit)}"
        for commit in backport.commits
    ]
    return lines + [f"  {'excluded':15} {escape_unprintable(path)}" for path in backport.excluded_paths]


def format_conflict(repo: Repository, target: str, merge: Merge) -> list[str]:
    """Return lines that list each conflicting file of `merge` with its kind of conflict."""
    paths_with_markers = find_paths_with_markers(repo, merge.tree, [conflict.path for conflict in merge.conflicts])
    return [
        f"{target}: {repo.format_commit(merge.commit)} conflicts in",
        *(
            f"  - {escape_unprintable(conflict.path)} ({_describe_conflict(conflict, target)}"
            f"{'' if conflict.path in paths_with_markers else '; no conflict markers'})"
            for conflict in merge.conflicts
        ),
    ]


def _describe_conflict(conflict: FileConflict, target: str) -> str:
    kinds = conflict.kinds
    if "contents" in kinds:
        content_kind = "binary" if "binary" in kinds else "content" if BASE_STAGE in conflict.entries else "add/add"
        kinds = list(dict.fromkeys(content_kind if kind == "contents" else kind for kind in kinds))
    description = ", ".join(kinds)
    if any(kind.endswith("/delete") for kind in kinds):
        if TARGET_STAGE not in conflict.entries:
            return f"{description}: {target} does not have the file"
        if SOURCE_STAGE not in conflict.entries:
            return f"{description}: the commit deletes the file, which differs on {target}"
    return description


def format_prerequisites(repo: Repository, target: str, prerequisites: Prerequisites) -> list[str]:
    lines = [f"  {repo.format_commit(commit)} ({_format_size(repo, commit)})" for commit in prerequisites.commits]
    if prerequisites.is_sufficient:
        lines.insert(0, f"{target} is missing these prerequisite commits:")
    elif lines:
        lines.insert(0, f"{target} is missing these earlier commits that change the same lines:")
    if prerequisites.stop_reason:
        lines.append(f"The search for prerequisites is incomplete: {prerequisites.stop_reason}.")
    elif not prerequisites.is_sufficient:
        lines.append("The search found no earlier commits that avoid the conflict.")
    return lines


def format_retry_command(
    repo: Repository, backport: Backport, prerequisites: Prerequisites, *, is_local: bool
) -> list[str]:
    """Return the command that includes `prerequisites`, if they are sufficient. If `is_local`, it names `repo`."""
    if not prerequisites.is_sufficient:
        return []
    hashes = [commit[:10] for commit in sort_topologically(repo, prerequisites.commits + backport.commits)]
    command = format_command(repo if is_local else None, *backport.options, *hashes)
    return ["The backport applies cleanly with them:", command]


def _format_size(repo: Repository, commit: str) -> str:
    output = repo.run("diff-tree", "-r", "--root", "--find-renames", "--numstat", "--no-commit-id", commit)
    rows = [line.split("\t") for line in output.split("\n") if line]
    # The line counts of a binary file are "-".
    added_count, deleted_count = (sum(int(row[column]) for row in rows if row[column] != "-") for column in (0, 1))
    return f"{len(rows)} file{'' if len(rows) == 1 else 's'}, +{added_count} -{deleted_count}"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""List the earlier commits that may have caused a conflict, from the most specific query to the least."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from subprocess import TimeoutExpired

from ..common.command import CommandError
from ..common.git import Repository
from .merge import BASE_STAGE, SOURCE_STAGE, TARGET_STAGE, FileConflict, Merge

QUERY_TIMEOUT_SECONDS = 5

_HUNK_HEADER_PATTERN = re.compile(r"^@@ -(\d+)(?:,(\d+))? ", re.M)
_COMMIT_LINE_PATTERN = re.compile(r"^[0-9a-f]{40,64}\b", re.M)


def iterate_candidates(
    repo: Repository, base: str, merge: Merge, conflict: FileConflict, *, by_line: bool
) -> Iterator[set[str]]:
    """Yield sets of commits in `base..merge.commit^` that changed the file of `conflict`.

    If `by_line`, they changed the conflicting lines, or added, deleted or renamed the file.
    """
    parent = repo.resolve_commit(f"{merge.commit}^")
    if not parent:
        return
    history = f"{base}..{parent}"
    log_command = ["log", "--no-patch", "--format=%H", history]
    queries = []
    paths = _find_parent_paths(repo, parent, merge.commit, conflict)
    if by_line and (line_ranges := _find_conflicting_lines(repo, conflict)):
        options = [f"-L{first},{last}" for first, last in line_ranges]
        queries.append(["blame", "--incremental", "--no-textconv", *options, history, "--", paths[0]])
        # Unlike blame, `git log -L` also finds the commits that only deleted lines.
        queries.append([*log_command, *(f"{option}:{paths[0]}" for option in options)])
    file_options = ["--follow", "--diff-filter=ADR"] if by_line else ["--follow"]
    queries += [[*log_command, *file_options, "--", path] for path in paths]
    for query in queries:
        deadline = min(time.monotonic() + QUERY_TIMEOUT_SECONDS, repo.deadline or float("inf"))
        # On some histories, `git log -L` fails an internal assertion or takes minutes. The next query replaces it.
        with suppress(CommandError, TimeoutExpired):
            yield set(_COMMIT_LINE_PATTERN.findall(replace(repo, deadline=deadline).run(*query)))


def _find_parent_paths(repo: Repository, parent: str, commit: str, conflict: FileConflict) -> list[str]:
    """Return the file's path in `parent`. It differs from `conflict.path` if `commit` or the target renamed it."""
    if base_entry := conflict.entries.get(BASE_STAGE):
        records = repo.read_records("diff-tree", "-r", parent, commit)
        changes = zip(records[::2], records[1::2], strict=True)
        paths = [path for metadata, path in changes if metadata.split()[2] == base_entry.object_id]
        if paths and conflict.path not in paths:
            return paths
    return [conflict.path]


def _find_conflicting_lines(repo: Repository, conflict: FileConflict) -> list[tuple[int, int]]:
    """Return the line ranges of the merge base that differ on the target and that touch a change in the source."""
    if not {BASE_STAGE, TARGET_STAGE} <= conflict.entries.keys() or conflict.entries[BASE_STAGE].mode == "160000":
        return []

    def list_hunks(stage: int) -> list[tuple[int, int]]:
        """Return the replaced ranges as zero-based offsets, with an exclusive end."""
        options = ["--unified=0", "--inter-hunk-context=0", "--no-ext-diff", "--no-color", "--histogram"]
        patch = repo.run("diff", *options, *(conflict.entries[side].object_id for side in (BASE_STAGE, stage)), "--")
        headers = [(int(line), int(count or 1)) for line, count in _HUNK_HEADER_PATTERN.findall(patch)]
        return [(line - 1, line - 1 + count) if count else (line, line) for line, count in headers]

    hunks = list_hunks(TARGET_STAGE)
    if SOURCE_STAGE in conflict.entries:
        source_hunks = list_hunks(SOURCE_STAGE)
        hunks = [hunk for hunk in hunks if any(hunk[0] <= end and start <= hunk[1] for start, end in source_hunks)]
    # An empty range is extended to the adjacent lines.
    return [(start + 1, end) if start < end else (max(start, 1), end + 1) for start, end in hunks]

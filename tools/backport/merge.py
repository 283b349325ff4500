# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Three-way merges with `git merge-tree`, which writes neither the index nor the working tree."""

import re
from dataclasses import dataclass
from itertools import islice

from ..common.command import CommandError
from ..common.git import Repository

BASE_STAGE, TARGET_STAGE, SOURCE_STAGE = 1, 2, 3
# `git checkout --merge` recreates the markers with the labels "ours" and "theirs".
_MARKER_PATTERN = r"^(<{7,}|>{7,}) ((target|source)-0-g[0-9a-f]+|ours|theirs)"
# The merge base search visits the newest commits first, so it ends immediately for a timestamp in the future.
_SCRATCH_IDENTITY = "backport <> 4102444800 +0000"


@dataclass(frozen=True)
class IndexEntry:
    mode: str
    object_id: str


@dataclass(frozen=True)
class FileConflict:
    path: str
    kinds: list[str]  # Git's names, such as "contents" and "modify/delete".
    entries: dict[int, IndexEntry]  # By stage. Empty for a conflict about a directory.


@dataclass(frozen=True)
class Merge:
    """The result of merging `commit`. If it has `conflicts`, `tree` contains the conflict markers."""

    commit: str
    tree: str
    conflicts: list[FileConflict]


def create_scratch_commit(repo: Repository, tree: str, parent: str | None, message: str = "") -> str:
    """Return an unreferenced commit, which requires neither a configured identity nor a signature."""
    parent_line = f"parent {parent}\n" if parent else ""
    text = f"tree {tree}\n{parent_line}author {_SCRATCH_IDENTITY}\ncommitter {_SCRATCH_IDENTITY}\n\n{message}\n"
    return repo.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=text)


def merge_commits(repo: Repository, target: str, source: str) -> Merge:
    # Git labels the conflict markers with these arguments, which use the revision syntax of `git describe`.
    revisions = f"target-0-g{target}", f"source-0-g{source}"
    output = repo.run("merge-tree", "--write-tree", "-z", "--allow-unrelated-histories", *revisions, max_status=1)
    if not output:
        raise CommandError(f"git merge-tree cannot merge {source} into {target}.")
    # After the last NUL, git may print advice about submodules. The empty field that replaces it ends the last section.
    fields = iter([*output.split("\0")[:-1], ""])
    tree = next(fields)
    entries: dict[str, dict[int, IndexEntry]] = {}
    for record in iter(fields.__next__, ""):
        metadata, _, path = record.partition("\t")
        mode, object_id, stage = metadata.split()
        entries.setdefault(path, {})[int(stage)] = IndexEntry(mode, object_id)
    kinds: dict[str, list[str]] = {path: [] for path in entries}
    for path_count in iter(fields.__next__, ""):
        *paths, message_type, _ = islice(fields, int(path_count) + 2)
        if match := re.match(r"CONFLICT ?\((.*)\)", message_type):
            for path in [path for path in paths if path in entries] or paths[:1]:
                kinds.setdefault(path, []).append(match[1])
    conflicts = [FileConflict(path, list(dict.fromkeys(kinds[path])), entries.get(path, {})) for path in sorted(kinds)]
    return Merge(source, tree, conflicts)


def find_paths_with_markers(repo: Repository, tree: str, paths: list[str]) -> list[str]:
    options = ["-z", "--files-with-matches", "--extended-regexp", "-e", _MARKER_PATTERN]
    records = repo.run("grep", *options, tree, "--", *paths, max_status=1).split("\0")[:-1]
    return [record.removeprefix(f"{tree}:") for record in records]

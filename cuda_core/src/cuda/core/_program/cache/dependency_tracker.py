# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Records the Dependencies of a compilation by repeating its include searches."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable

from cuda.core._program.cache.change_detector import ChangeDetector
from cuda.core._program.cache.dependencies import (
    Dependencies,
    compute_digest,
    get_file_type,
    get_stat_signature,
    list_entries,
)
from cuda.core._program.listing import FileAccesses, HeaderSearch

# ruff: noqa: PTH116, PTH118  # Path normalizes paths, which changes the meaning of ".." after a symbolic link.

# Testing for one name takes about as long as listing this many bytes of a directory.
DIRECTORY_BYTES_PER_NAME = 256
MIN_DIRECTORY_BYTES = 4096


class NameTree:
    """A trie of header names, by path component."""

    def __init__(self) -> None:
        self.children: defaultdict[str, NameTree] = defaultdict(NameTree)
        # The keys of `children`, by their lower-case form.
        self.spellings: defaultdict[str, set[str]] = defaultdict(set)
        self.is_header = False
        # Whether the listing omits the result of a search for a name in this subtree.
        self.is_unlisted = False

    def insert(self, name: str, is_unlisted: bool) -> None:
        node = self
        for component in filter(None, name.split("/")):
            node.spellings[component.lower()].add(component)
            node.is_unlisted |= is_unlisted
            node = node.children[component]
        node.is_unlisted |= is_unlisted
        node.is_header = True


class DependencyTracker:
    """Create one before a compilation that searches `directories`, and call collect() once after it."""

    def __init__(self, directories: Iterable[str]) -> None:
        try:
            self._detector: ChangeDetector | None = ChangeDetector([".", *directories])
        except OSError:
            self._detector = None
        self._file_paths: set[str] = set()
        self._file_types: dict[str, int] = {}
        self._searched_names: set[str] = set()
        self._directory_entries: dict[str, set[str]] = {}
        # The paths that must not have changed during the compilation.
        self._required_paths: set[str] = set()

    def collect(self, accesses: FileAccesses | None) -> Dependencies | None:
        """Return None if `accesses` is None, or if the compiler may have seen other files than the current ones."""
        if accesses is None or self._detector is None:
            return None
        try:
            self._repeat_searches(accesses)
            if not {*map(os.path.normpath, accesses.read_paths)} <= {*map(os.path.normpath, self._file_paths)}:
                return None
            paths = sorted(self._file_paths | accesses.read_paths)
            files = [(path, get_stat_signature(os.stat(path)), compute_digest(path)) for path in paths]
            if not all(map(self._detector.is_unchanged, [*paths, *self._required_paths])):
                return None
        except (OSError, ValueError, RecursionError):
            return None
        entries = [(path, sorted(names & self._searched_names)) for path, names in self._directory_entries.items()]
        return Dependencies(files, self._file_types, sorted(self._searched_names), entries)

    def collect_files(self, paths: Iterable[str]) -> Dependencies | None:
        """As collect(), for a compiler that reads only `paths`."""
        names = dict.fromkeys(paths, False)
        return self.collect(FileAccesses({*names}, [HeaderSearch([""], names)]))

    def _repeat_searches(self, accesses: FileAccesses) -> None:
        absolute_tree = NameTree()
        for directories, names in accesses.searches:
            relative_tree = NameTree()
            for name, is_unlisted in names.items():
                (absolute_tree if name.startswith("/") else relative_tree).insert(name, is_unlisted)
            for directory in directories if relative_tree.children else ():
                self._visit_path(directory, relative_tree)
        self._visit_path("/", absolute_tree)

    def _visit_path(self, path: str, node: NameTree) -> None:
        file_type = get_file_type(path or ".")
        if node.is_header and file_type == stat.S_IFREG:
            self._file_paths.add(path)
        elif node.is_header or file_type != stat.S_IFDIR:
            self._file_types[path] = file_type
        # A file that existed only during the compilation is otherwise in `read_paths`, where collect() detects it.
        if file_type or node.is_unlisted:
            self._required_paths.add(path)
        if file_type == stat.S_IFDIR and node.children:
            for name in self._select_children(path, node):
                self._visit_path(os.path.join(path, name), node.children[name])

    def _select_children(self, directory: str, node: NameTree) -> Iterable[str]:
        """Return the children of `node` to visit. If `directory` lacks many, record its entries and omit those."""
        path = directory or "."
        max_missing_count = max(os.stat(path).st_size, MIN_DIRECTORY_BYTES) // DIRECTORY_BYTES_PER_NAME
        if len(node.children) <= max_missing_count:
            return node.children
        entries = self._directory_entries.get(path) or list_entries(path)
        names = {name for entry in entries for name in node.spellings.get(entry, ())}
        if len(node.children) - len(names) <= max_missing_count:
            return node.children
        self._directory_entries[path] = entries
        self._searched_names.update(node.spellings)
        if node.is_unlisted:
            # One missing name is sufficient to require that `directory` is unmodified.
            missing = (name for name, child in node.children.items() if child.is_unlisted and name not in names)
            self._required_paths.add(os.path.join(directory, next(missing, "")))
        return names

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The loaded NVRTC behaves as cuda.core._program.listing assumes. A failure means that a release has changed that."""

import functools
import os
import random
from pathlib import Path

import pytest
from cuda.core._program import listing
from cuda.core._program.backends.nvrtc import NvrtcProgram
from cuda.core._program.cache.dependency_tracker import DependencyTracker

pytestmark = pytest.mark.differs_from_nvidia

FLAGS = [b"--include-path=first", b"--include-path=second/"]


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_listing(source, files, flags=FLAGS):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    program = NvrtcProgram(source.encode(), "source/main.cu")
    status, text = listing.compile_with_listing(functools.partial(program.run, expressions=()), flags)
    return status, text


def find_accesses(source, files, flags=FLAGS):
    """Return the paths that were read, and whether each search is unlisted, by directory and name."""
    status, text = create_listing(source, files, flags)
    assert status == 0
    accesses = listing.parse_listing(text, "source/main.cu", flags)
    searches = {(path, name): names[name] for paths, names in accesses.searches for path in paths for name in names}
    # NVRTC's built-in header searches for names that start with two underscores.
    return accesses.read_paths, {key: value for key, value in searches.items() if not key[1].startswith("__")}


def test_listing_has_each_opened_path_without_normalization():
    Path("real/nested").mkdir(parents=True)
    Path("first").symlink_to("real/nested")
    files = {"real/nested/a.h": '#include "../b é\\.h"', "real/b é\\.h": "", "b é\\.h": "#error", "second/c.h": ""}
    read_paths, searches = find_accesses('#include <a.h>\n#line 9 "other.h"\n#include <c.h>', files)
    assert read_paths == {"first/a.h", "first/../b é\\.h", "second/c.h"}
    assert searches == {
        (directory, name): False for directory in ("first", "second/") for name in ("a.h", "../b é\\.h", "c.h")
    }


@pytest.mark.parametrize(
    "directive",
    [
        "#define NAME <a.h>\n#include NAME",
        "#inc\\\nlude <a\\\n.h>",
        "/**/ # /**/ include /**/ <a.h>",
        "#include <a.h>\r\n",
    ],
)
def test_listing_has_expanded_directive(directive):
    read_paths, searches = find_accesses(directive, {"second/a.h": ""})
    assert (read_paths, ("first", "a.h") in searches) == ({"second/a.h"}, True)


def test_skipped_directive_is_not_a_search():
    assert find_accesses("#if 0\n#include <a.h>\n#endif", {}) == (set(), {})


@pytest.mark.parametrize("text", ["#pragma once\n#define ONCE", "#ifndef GUARD\n#define GUARD\n#endif"])
def test_included_inode_is_skipped_but_its_search_is_listed(text):
    Path("first").mkdir()
    Path("first/a.h").touch()
    Path("first/symbolic.h").symlink_to("a.h")
    os.link("first/a.h", "first/hard.h")
    source = "".join(f"#include <{name}.h>\n" for name in ("a", "symbolic", "hard", "copy"))
    read_paths, searches = find_accesses(source, {"first/a.h": text, "first/copy.h": text})
    assert read_paths == {"first/a.h", "first/copy.h"}
    assert [searches["first", f"{name}.h"] for name in ("a", "symbolic", "hard")] == [False, True, True]


@pytest.mark.parametrize("operand", ['"b.h"', "<b.h>"])
@pytest.mark.parametrize("directory", ["", "source", "first", "second", "second/nested", "second/nested/deep"])
@pytest.mark.parametrize("is_query", [False, True])
def test_header_is_found_only_in_reported_directories(operand, directory, is_query):
    directive = f"#if !__has_include({operand})\n#error\n#endif" if is_query else f"#include {operand}"
    files = {"second/nested/a.h": '#include "deep/c.h"', "second/nested/deep/c.h": directive}
    status, _ = create_listing("#include <nested/a.h>", files | {str(Path(directory, "b.h")): ""})
    is_expected = directory in ("first", "second") or (operand[0] == '"' and directory == "second/nested/deep")
    assert (status == 0) == is_expected
    if is_expected:
        assert {(directory, "b.h"), (f"{directory}/", "b.h")} & find_accesses("#include <nested/a.h>", {})[1].keys()


@pytest.mark.parametrize("directory", ["", "first"])
def test_pre_included_header_is_listed(directory):
    path = str(Path(directory, "a.h"))
    read_paths, searches = find_accesses("", {path: ""}, [*FLAGS, b"--pre-include=a.h"])
    assert ({*map(os.path.normpath, read_paths)}, (directory, "a.h") in searches) == ({path}, True)


def test_truncated_listing_is_rejected():
    _, text = create_listing("#include <a.h>", {"first/a.h": ""})
    assert listing.parse_listing(text[: text.index(b"__nv_name_map")], "source/main.cu", FLAGS) is None


def test_fuzzed_listing_is_parsed_or_rejected():
    generator, outcomes = random.Random(6), set()
    Path("first").mkdir()
    Path("first/n.h").touch()
    valid_listing = b'L 1 "p"\nN#include <n.h>\nL 1 "first/n.h" 1\nN#if __has_include("m.h")\nL 2 "p" 2\n'
    valid_listing += b'L 1 "__nv_name_map" 1\nL 3 "p" 2\n'
    for _ in range(400):
        text = bytearray(valid_listing)
        for _ in range(generator.randrange(4)):
            index = generator.randrange(len(text))
            text[index : index + generator.randrange(3)] = generator.choices(b'\n\0\xff"<>/.NL 12', k=2)
        dependencies = DependencyTracker(()).collect(listing.parse_listing(bytes(text), "p", FLAGS))
        outcomes.add(dependencies and dependencies.is_up_to_date())
    assert outcomes == {None, True}

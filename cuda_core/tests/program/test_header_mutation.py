# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The compile cache equals a new compilation after headers are edited, linked, moved and shadowed."""

import contextlib
import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest
from cuda.bindings import nvrtc
from cuda.core import NVRTCError, Program
from cuda.core._program.cache import cached_compile
from cuda.core.utils import InMemoryProgramCache

pytestmark = pytest.mark.differs_from_nvidia

KERNEL = "\n__global__ void k(int* out) { *out = N; }\n"


class Workspace:
    """Compiles in an empty directory, and can run a function immediately before and after NVRTC reads the headers."""

    def __init__(self):
        self.cache, self.compile_count, self.hooks = InMemoryProgramCache(), 0, (None, None)
        self._compile_program = nvrtc.nvrtcCompileProgram

    def compile_program(self, *arguments):
        (before, after), self.hooks = self.hooks, (None, None)
        self.compile_count += 1
        if before:
            before()
        result = self._compile_program(*arguments)
        if after:
            after()
        return result

    def compile_ptx(self, source, include_path, *, before=None, after=None, is_cached=True):
        """Return None if the compilation fails."""
        self.hooks = before, after
        options = {"arch": "compute_80", "include_path": include_path, "no_cache": not is_cached, "minimal": True}
        try:
            return Program(source, "c++", options).compile("ptx", cache=self.cache if is_cached else None).code
        except NVRTCError:
            return None

    def compile_value(self, source, include_path="current", **arguments):
        return int(re.search(rb"%r\d+, (\d+);", self.compile_ptx(source + KERNEL, include_path, **arguments))[1])


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    workspace = Workspace()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(nvrtc, "nvrtcCompileProgram", workspace.compile_program)
    return workspace


def write_header(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text + "\n")


def replace_link(path, target, create_link=os.symlink):
    create_link(target, "link.tmp")
    Path("link.tmp").replace(path)


def swap_paths(first, second):
    Path(first).rename("swap.tmp")
    Path(second).rename(first)
    Path("swap.tmp").rename(second)


@pytest.mark.parametrize("create_link", [os.symlink, os.link])
def test_link_and_identical_copy_of_once_only_header_differ(workspace, create_link):
    text = "#pragma once\n#ifdef N\n#undef N\n#define N 1002\n#else\n#define N 1001\n#endif"
    source = '#include "a.h"\n#include "b.h"'
    write_header("a.h", text)
    for _ in range(2):
        replace_link("b.h", "a.h", create_link)
        assert workspace.compile_value(source) == 1001
        Path("b.h").unlink()
        write_header("b.h", text)
        assert workspace.compile_value(source) == 1002


def swap_and_add_file(first, second):
    swap_paths(first, second)
    Path(first, f"stamp{len([*Path(first).iterdir()])}").touch()


SWITCHES = {
    "directory link": lambda: replace_link(
        "current", "v2" if Path("current").readlink().name == "middle" else "middle"
    ),
    "intermediate link": lambda: replace_link("middle", "v2" if Path("middle").readlink().name == "v1" else "v1"),
    "ancestor directory": lambda: swap_paths("v1", "v2"),
    "include directory": lambda: swap_paths("v1/include", "v2/include"),
    "include directory with a new file": lambda: swap_and_add_file("v1/include", "v2/include"),
    "file": lambda: swap_paths("v1/include/n.h", "v2/include/n.h"),
}


@pytest.mark.parametrize("is_reverted", [False, True])
@pytest.mark.parametrize("switch", SWITCHES)
def test_switch_during_compilation_is_not_cached(workspace, switch, is_reverted):
    for version in (1, 2):
        write_header(f"v{version}/include/n.h", f"#define N 100{version}")
    Path("middle").symlink_to("v1")
    Path("current").symlink_to("middle")
    arguments, function = ("#include <n.h>", "current/include"), SWITCHES[switch]
    during = workspace.compile_value(*arguments, before=function if is_reverted else None, after=function)
    assert (during, workspace.compile_value(*arguments)) == ((1002, 1001) if is_reverted else (1001, 1002))


def test_ancestor_that_is_replaced_and_then_modified_is_detected(workspace):
    for version in (1, 2):
        write_header(f"v{version}/include/n.h", f"#define N 100{version}")
    assert workspace.compile_value("#include <n.h>", "v1/include", after=lambda: swap_and_add_file("v1", "v2")) == 1001
    assert workspace.compile_value("#include <n.h>", "v1/include") == 1002


def test_working_directory_changed_during_compilation_is_not_cached(workspace):
    write_header("n.h", "#define N 1001")
    write_header("other/n.h", "#define N 1002")
    assert workspace.compile_value('#include "n.h"', after=lambda: os.chdir("other")) == 1001
    assert workspace.compile_value('#include "n.h"') == 1002


@pytest.mark.parametrize("other_header_count", [0, 40])
@pytest.mark.parametrize("directive", ["#include <n.h>", "#if __has_include(<m.h>)\n#define N 1002\n#endif"])
def test_file_that_exists_only_during_compilation_is_not_cached(workspace, directive, other_header_count):
    for name in ("n", *range(other_header_count)):
        write_header(f"second/{name}.h", "")
    Path("first").mkdir()
    source = "".join(f"#include <{index}.h>\n" for index in range(other_header_count))
    arguments = f"{source}{directive}\n#ifndef N\n#define N 1001\n#endif", ["first", "second"]
    path = Path("first", re.search(r"<(.*)>", directive)[1])
    during = workspace.compile_value(*arguments, before=lambda: write_header(path, "#define N 1002"), after=path.unlink)
    assert (during, workspace.compile_value(*arguments)) == (1002, 1001)


def test_unrelated_files_created_during_compilation_do_not_prevent_caching(workspace):
    write_header("project/include/n.h", "#define N 1001")

    def create_logs():
        Path("a.log").touch()
        Path("project/b.log").touch()

    assert [workspace.compile_value('#include "n.h"', "project/include", after=create_logs) for _ in "12"] == [1001] * 2
    assert workspace.compile_count == 1


def test_dependency_record_is_linear_in_headers_and_directories(workspace):
    sizes = []
    for directory_count in (4, 40):
        directories = [f"{directory_count:02}/{index:02}" for index in range(directory_count)]
        for index in range(10 * directory_count):
            write_header(f"{directories[index // 10]}/library/{index:03}.h", "#define N 1001")
        source = "".join(f"#include <library/{index:03}.h>\n" for index in range(10 * directory_count))
        assert workspace.compile_value(source, directories) == workspace.compile_value(source, directories) == 1001
        sizes.append(len(json.dumps([*cached_compile.validated_entries.values()][-1].dependencies)))
    assert (workspace.compile_count, sizes[1] < 11 * sizes[0]) == (2, True)
    write_header(f"{directories[0]}/library/399.h", "#undef N\n#define N 1002")
    assert workspace.compile_value(source, directories) == 1002


class HeaderMutator:
    """Applies random changes to a tree of headers. Each header appends a unique number to an array."""

    DIRECTORIES = ("first", "second", "third", "spare")
    NAMES = ("a.h", "b.h", "nested/a.h", "nested/c.h")

    def __init__(self, seed):
        self.generator = random.Random(seed)
        for name in self.NAMES:
            write_header(f"fallback/{name}", self.generate_header())
        for directory in self.DIRECTORIES:
            Path(directory, "nested").mkdir(parents=True)
        Path("current").symlink_to("third")
        for _ in range(4):
            self.write_file()

    def generate_header(self):
        guard, number = self.generator.choice(["", "#pragma once\n"]), self.generator.randrange(10**6)
        nested = f'#ifndef NESTED\n#define NESTED\n#include "{self.generator.choice(self.NAMES)}"\n#endif'
        return f"{guard}{number},\n{self.generator.choice(['', nested])}"

    def choose_path(self):
        return Path(self.generator.choice(self.DIRECTORIES), self.generator.choice(self.NAMES))

    def choose_existing_file(self):
        paths = [Path(directory, name) for directory in self.DIRECTORIES for name in self.NAMES]
        return self.generator.choice([path for path in paths if path.is_file()] or [Path("fallback/a.h")])

    def write_file(self):
        write_header(self.choose_path(), self.generate_header())

    def edit_with_same_mtime(self):
        status = (path := self.choose_existing_file()).stat()
        path.write_text(re.sub(r"\d(?=,)", lambda digit: str(9 - int(digit[0])), path.read_text()))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def delete_file(self):
        self.choose_path().unlink(missing_ok=True)

    def move_file(self):
        self.choose_path().replace(self.choose_path())

    def link_file(self):
        create_link = self.generator.choice([os.symlink, os.link, shutil.copy])
        replace_link(self.choose_path(), self.choose_existing_file().resolve(), create_link)

    def replace_with_copy(self):
        replace_link(path := self.choose_existing_file(), path, shutil.copy)

    def swap_directories(self):
        suffix = self.generator.choice(["", "nested"])
        swap_paths(*(Path(name, suffix) for name in self.generator.sample(self.DIRECTORIES, 2)))

    def switch_directory_link(self):
        replace_link("current", self.generator.choice(self.DIRECTORIES))

    def apply_mutation(self):
        mutations = [self.write_file, self.edit_with_same_mtime, self.delete_file, self.move_file, self.link_file]
        mutations += [self.link_file, self.replace_with_copy, self.swap_directories, self.switch_directory_link]
        # A mutation fails if its operand is missing or is in a cycle of links.
        with contextlib.suppress(OSError):
            self.generator.choice(mutations)()
        Path("link.tmp").unlink(missing_ok=True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUDA_PYTHON_FUZZ", "1")) * 4))
def test_cache_equals_new_compilation_after_random_mutations(workspace, seed):
    mutator, results, hit_count = HeaderMutator(seed), set(), 0
    directives = [f"#include <{name}>" for name in mutator.NAMES] + ['#if __has_include("spare/b.h")\n1,\n#endif']
    # With this many names, the cache lists the directories instead of testing for each name.
    directives += [f"#if __has_include(<{index}.h>)\n#endif" for index in range(seed % 2 * 40)]
    source = "\n".join(["__device__ int numbers[] = {", *directives, "};"])
    arguments = source, ["first", "current", "second", "fallback"]
    for step in range(30):
        mutator.apply_mutation()
        if step % 2:
            workspace.cache.clear()
            before = mutator.generator.choice([None, mutator.apply_mutation])
            workspace.compile_ptx(*arguments, before=before, after=mutator.apply_mutation)
        if step % 3 == 0:
            cached_compile.validated_entries.clear()
        compile_count, cached = workspace.compile_count, workspace.compile_ptx(*arguments)
        hit_count += workspace.compile_count == compile_count
        assert cached == workspace.compile_ptx(*arguments, is_cached=False), f"step {step}"
        results.add(cached)
    assert (len(results) > 3, hit_count > 0) == (True, True)

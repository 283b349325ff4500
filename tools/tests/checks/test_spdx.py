# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The licence checks, using the real reuse tool."""

# REUSE-IgnoreStart
import random
from datetime import date

import pytest

from tools import ROOT
from tools.checks.spdx import add_header
from tools.tests.support.repositories import GitRepository

BOM = b"\xef\xbb\xbf"


def make_header(licence="Apache-2.0", comment="#", newline="\n"):
    lines = [f"SPDX-FileCopyrightText: {date.today().year} Us", f"SPDX-License-Identifier: {licence}"]
    return "".join(f"{comment} {line}{newline}".lstrip() for line in lines).encode()


@pytest.fixture(scope="module")
def template_repo(tmp_path_factory):
    repo = GitRepository(tmp_path_factory.mktemp("template"))
    repo("init", "--quiet", "--template=")
    paths = "".join(f'"{path}" = "Apache-2.0"\n' for path in (".gitignore", "LICENSES", "ci", "src"))
    files = {
        ".gitignore": make_header() + b"build/\n",
        "LICENSES/Apache-2.0.txt": (ROOT / "LICENSE").read_bytes(),
        "LICENSES/MIT.txt": "The text.",
        "ci/licences.toml": BOM
        + make_header()
        + f'format = 1\nholder = "Us"\n[paths]\n{paths}vendor = "MIT"\n'.encode(),
        "src/a.py": make_header(),
        "vendor/b.py": make_header("MIT"),
    }
    repo.commit("Start", files)
    return repo


def test_compliant_tree_passes_and_ignored_files_are_skipped(repo, run_tool):
    repo.write_files({"build/output.py": "no header"})
    assert run_tool("spdx") == "4 files match the licence policy.\n"


def test_each_violation_is_reported_and_not_modified_by_fix(repo, run_tool):
    files = {
        "new/c.py": make_header(),
        "src/wrong é.py": make_header("MIT"),
        "src/third_party.py": b"# Copyright 2020 Somebody Else\n",
        "src/pyproject.toml": make_header() + b'[project]\nlicense = "MIT"\n',
    }
    repo.commit("Add", files)
    lines = run_tool("spdx", "--fix", status=1).splitlines()
    assert lines[:3] == [
        "new: has no entry in ci/licences.toml. Add its licence there.",
        "src/pyproject.toml: declares MIT, but ci/licences.toml specifies Apache-2.0 for src.",
        "src/wrong é.py: declares MIT, but ci/licences.toml specifies Apache-2.0 for src.",
    ]
    assert [line.partition(":")[0] for line in lines[3:]] == ["src/third_party.py"]
    assert {name: (repo.path / name).read_bytes() for name in files} == files


def test_fix_inserts_policy_licence_and_preserves_other_bytes(repo, run_tool):
    crlf = make_header(newline="\r\n")
    cases = {
        "src/run": (b"#!/bin/sh\necho\n", b"#!/bin/sh\n" + make_header() + b"\necho\n"),
        "src/bare.sh": (b"#!/bin/sh", b"#!/bin/sh\n" + make_header()),
        "src/é bom.py": (BOM + b"a\r\nb\nc", BOM + crlf + b"\r\na\r\nb\nc"),
        "src/both.py": (BOM + b"#!/bin/python\r\n# Why.\r\n", BOM + b"#!/bin/python\r\n" + crlf + b"\r\n# Why.\r\n"),
        "src/old.py": (b"# coding: latin-1\n'\xe9'\n", b"# coding: latin-1\n" + make_header() + b"\n'\xe9'\n"),
        "src/part.pxi": (b"pass\n", make_header() + b"\npass\n"),
        "vendor/kernel.cu": (b"int x;\n", make_header("MIT", "//") + b"\nint x;\n"),
        "src/data.json": (b"{}", b"{}"),
        "src/wide.py": ("x = 1".encode("utf-16"),) * 2,
    }
    repo.write_files({name: before for name, (before, _) in cases.items()})
    (repo.path / "src/run").chmod(0o755)
    repo("add", "--all")
    output = run_tool("spdx", status=1)
    assert all(name in output for name in cases)
    run_tool("spdx", "--fix")
    assert {name: (repo.path / name).read_bytes() for name in cases} == {
        name: after for name, (_, after) in cases.items()
    }
    assert (repo.path / "src/data.json.license").read_bytes() == make_header(comment="")
    assert (repo.path / "src/run").stat().st_mode & 0o777 == 0o755


def test_fix_reports_notices_in_prose_and_skips_untracked_files(repo, run_tool):
    notices = {
        "src/gpl.c": b"/* You may copy it subject to the GNU General\r\n * Public\r\n * License. */\r\n",
        "src/mit.py": b"# Permission is hereby\n# granted, to any person\n",
        "src/short.py": b"# License: LGPLv3\n",
        "src/wide.py": "# Licensed under other terms".encode("utf-16"),
    }
    repo.commit("Add", notices)
    repo.write_files({"src/notes.py": "pass\n", "src/notes.json": "{}"})
    before = repo.snapshot_working_tree()
    output = run_tool("spdx", "--fix", status=1)
    assert [line.partition(":")[0] for line in sorted(output.splitlines()) if "notice (" in line] == list(notices)
    assert repo.snapshot_working_tree() == before


@pytest.mark.parametrize(
    ("name", "preamble", "body"),
    [
        ("page.md", b"---\ntitle: A\n---\n", b"Text\n\n---\n"),
        ("page.md", BOM + b"---\r\ntitle: A\r\n...\r\n", b"Text\r\n"),
        ("page.html", b"+++\ntitle = 1\n+++\n", b"Text\n"),
        ("page.md", b"", b"---\nA horizontal rule.\n"),
        ("documents.yaml", b"", b"---\na: 1\n---\nb: 2\n"),
    ],
)
def test_header_follows_front_matter(tmp_path, name, preamble, body):
    path = tmp_path / name
    path.write_bytes(preamble + body)
    add_header(path, "Us", "Apache-2.0")
    content = path.read_bytes()
    assert content.startswith((preamble + b"<!--", preamble + b"# SPDX"))
    assert content.endswith(body)


def test_header_is_single_insertion_for_random_content(tmp_path):
    generator, path = random.Random(0), tmp_path / "file.py"
    tokens = [BOM, b"#!", b"# coding: utf-8", b"\n", b"\r\n", b"\r", b"x", b"\xe9", b" "]
    for _ in range(500):
        before = b"".join(generator.choices(tokens, k=generator.randrange(7)))
        path.write_bytes(before)
        add_header(path, "Us", "Apache-2.0")
        after = path.read_bytes()
        [newline] = [newline for newline in (b"\n", b"\r\n") if make_header(newline=newline.decode()) in after]
        preamble, _, body = after.partition(make_header(newline=newline.decode()))
        assert before in (preamble + body.removeprefix(newline), preamble.removesuffix(newline) + body)
        assert preamble in (b"", BOM) or preamble.endswith(b"\n")
        assert after.startswith(BOM) == before.startswith(BOM)
        assert after.startswith(b"#!") == before.startswith(b"#!")


def test_unsupported_policy_format_is_rejected(repo, run_tool):
    repo.write_files({"ci/licences.toml": "format = 2\n"})
    assert "only format 1 is supported" in run_tool("spdx", status=2)


# REUSE-IgnoreEnd

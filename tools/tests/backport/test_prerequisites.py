# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The search for the earlier commits that a conflicting backport requires."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from tools.backport import candidates, prerequisites
from tools.tests.support.repositories import make_lines


def parse_suggested_arguments(text):
    """Return the arguments of the backport command on the last line of the conflict report `text`."""
    arguments = shlex.split(text.splitlines()[-1])
    assert arguments[:4] == ["./nox", "-s", "backport", "--"]
    return arguments[4:]


def test_conflict_report_lists_paths_prerequisites_and_working_command(repo, run_tool, run_backport):
    backported = repo.commit("Already backported", {"spec.toml": make_lines(l5="zero")})
    repo.commit(
        f"Backport\n\n(cherry picked from commit {backported})", {"spec.toml": make_lines(l5="zero")}, branch="12.9.x"
    )
    indirect = repo.commit("Indirect prerequisite", {"other.py": "one\n"})
    direct = repo.commit("Direct prerequisite", {"spec.toml": make_lines(l5="one"), "other.py": "two\n"})
    repo.commit("Same file, unrelated lines", {"spec.toml": make_lines(l5="one", l30="unrelated")})
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed", l30="unrelated")})
    text = run_backport(fix, status=1)
    assert text.splitlines()[:2] + text.splitlines()[4:-1] == [
        f"12.9.x: {fix[:10]} Fix conflicts in",
        "  - spec.toml (content)",
        "12.9.x is missing these prerequisite commits:",
        f"  {indirect[:10]} Indirect prerequisite (1 file, +1 -1)",
        f"  {direct[:10]} Direct prerequisite (2 files, +2 -2)",
        "The backport applies cleanly with them:",
    ]
    assert repo.list_backport_branches() == []
    run_tool("backport", *parse_suggested_arguments(text))
    assert repo.read_file(repo.list_backport_branches()[0], "spec.toml") == make_lines(l5="fixed")
    assert run_tool("backport", "--status") == "No backport is in progress.\n"


@pytest.mark.parametrize(
    ("earlier", "fix"),
    [
        ({"né w.txt": "a\n"}, {"né w.txt": "b\n"}),
        ({"blob": b"\0a"}, {"blob": b"\0b"}),
        ({"spec.toml": make_lines(l6=None)}, {"spec.toml": make_lines(l5="fixed", l6=None)}),
        ({"spec.toml": make_lines(l5="a")}, {"spec.toml": None}),
        ({"spec.toml": None, "moved.toml": make_lines(l5="a")}, {"moved.toml": make_lines(l5="b")}),
        ({"spec.toml": make_lines(l5="a")}, {"spec.toml": None, "moved.toml": make_lines(l5="b")}),
        ({"spec.toml": make_lines(l40=None)}, {"spec.toml": make_lines(l39="fixed", l40=None)}),
    ],
    ids=["new file", "binary", "deleted line", "deleted file", "renamed", "renamed by the fix", "deleted last line"],
)
def test_prerequisite_is_found_for_each_type_of_change(repo, run_backport, earlier, fix):
    required, last = repo.commit("Earlier", earlier), repo.commit("Fix", fix)
    assert parse_suggested_arguments(run_backport(last, status=1))[-3:] == ["12.9.x", required[:10], last[:10]]


def test_commits_with_empty_combined_diff_are_not_suggested(repo, run_backport):
    for text in ("attempt", "line 5"):
        repo.commit("Change or revert", {"spec.toml": make_lines(l5=text)})
    required, fix = (repo.commit(text, {"spec.toml": make_lines(l5=text)}) for text in ("Prerequisite", "Fix"))
    assert parse_suggested_arguments(run_backport(fix, status=1))[-3:] == ["12.9.x", required[:10], fix[:10]]


def test_conflict_with_branch_only_change_suggests_no_commits(repo, run_backport):
    repo.commit("Branch-only change", {"spec.toml": make_lines(l5="diverged")}, branch="12.9.x")
    repo.commit("Same file, unrelated lines", {"spec.toml": make_lines(l30="unrelated")})
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed", l30="unrelated")})
    text = run_backport(fix, status=1)
    assert "unrelated lines" not in text
    assert text.endswith("The search found no earlier commits that avoid the conflict.\n")


def test_adapted_backport_that_names_its_pull_request_is_not_suggested(repo, run_backport):
    repo.commit("Earlier (#7)", {"spec.toml": make_lines(l5="one")})
    repo.commit("[12.9.x] Earlier (#7) (#8)", {"spec.toml": make_lines(l5="adapted")}, branch="12.9.x")
    assert "Earlier" not in run_backport(repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")}), status=1)


@pytest.fixture
def intercept_git(tmp_path, monkeypatch):
    """Return a function that makes git run the shell `command` when its arguments match the shell `pattern`."""

    def intercept(pattern, command):
        wrapper = tmp_path / "bin/git"
        wrapper.parent.mkdir()
        wrapper.write_text(
            f'#!/bin/sh\ncase "$*" in {pattern}) touch {tmp_path}/intercepted; {command};; esac\n'
            f'exec {shutil.which("git")} "$@"\n'
        )
        wrapper.chmod(0o755)
        monkeypatch.setenv("PATH", str(wrapper.parent), prepend=os.pathsep)

    yield intercept
    assert (tmp_path / "intercepted").exists()


@pytest.mark.parametrize("command", ["ulimit -c 0; kill -ABRT $$", "exec sleep 600"], ids=["aborts", "hangs"])
def test_search_falls_back_when_line_log_fails(repo, run_backport, intercept_git, monkeypatch, command):
    monkeypatch.setattr(candidates, "QUERY_TIMEOUT_SECONDS", 2)
    required = repo.commit("Delete a line", {"spec.toml": make_lines(l6=None)})
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed", l6=None)})
    intercept_git('*" log "*" -L"*', command)
    assert parse_suggested_arguments(run_backport(fix, status=1))[-2:] == [required[:10], fix[:10]]


@pytest.mark.parametrize(("command", "reason"), [("exec sleep 600", "it exceeded 1 s"), ("exit 128", "git log failed")])
def test_failed_search_leaves_conflict_resolvable(
    repo, run_tool, run_backport, intercept_git, monkeypatch, command, reason
):
    monkeypatch.setattr(prerequisites, "SEARCH_TIMEOUT_SECONDS", 1 if "sleep" in command else 60)
    repo.commit("Earlier", {"spec.toml": make_lines(l5="one")})
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    intercept_git('*" log "*--reverse*', command)
    lines = run_backport(fix, status=1).splitlines()
    assert lines[1] == "  - spec.toml (content)"
    assert f"The search for prerequisites is incomplete: {reason}" in lines[-1]
    assert "spec.toml (unmerged)" in run_tool("backport", "--status", status=1)


def test_prerequisite_search_stops_at_limit(repo, run_backport, monkeypatch):
    monkeypatch.setattr(prerequisites, "MAX_PREREQUISITES", 2)
    for step in range(4):
        repo.commit(f"Step {step}", {"spec.toml": make_lines(l5=str(step))})
    text = run_backport("main", status=1)
    assert "incomplete: it exceeded 2 commits" in text
    assert "Step 2" in text


@pytest.mark.parametrize("seed", range(4))
def test_suggested_prerequisites_are_sufficient_and_minimal_in_random_history(repo, run_tool, run_backport, seed):
    generator, lines = random.Random(seed), {}
    for step in range(7):
        lines |= {f"l{number}": f"step {step}" for number in generator.sample([3, 4, 12, 20, 21, 30, 38], 2)}
        repo.commit(f"Step {step}", {"spec.toml": make_lines(**lines)})
    *required, last = parse_suggested_arguments(run_backport("main", status=1))[4:]

    def applies_cleanly(commits):
        repo("switch", "--quiet", "--force", "--detach", "12.9.x")
        status = subprocess.run(["git", "cherry-pick", *commits], cwd=repo.path, capture_output=True).returncode
        repo("cherry-pick", "--quit")
        repo("reset", "--hard")
        return status == 0

    assert applies_cleanly([*required, last])
    assert not any(
        applies_cleanly([*(commit for commit in required if commit != omitted), last]) for omitted in required
    )

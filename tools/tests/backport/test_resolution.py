# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kinds of conflict, and their resolution with --continue, --abort and --status."""

import random
import re
import shlex
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from tools.tests.support.repositories import AUTHOR, GitRepository, make_lines

MOVED_SPEC = {"spec.toml": None, "moved.toml": make_lines()}
FIXED_SPEC = {"spec.toml": make_lines(l5="fixed")}
RESOLVED_SPEC = {"spec.toml": make_lines(l5="resolved")}


def get_worktree(text):
    return GitRepository(Path(re.search(r"stage the files in (.*), then run:", text)[1]))


@pytest.fixture
def run_command(run_tool):
    return partial(run_tool, "backport")


@pytest.fixture
def worktree(repo, run_backport):
    """Pause a backport of main at a conflict in spec.toml, and return its worktree."""
    repo.commit("Diverge", {"spec.toml": make_lines(l5="diverged")}, branch="12.9.x")
    repo.commit("Fix", FIXED_SPEC)
    return get_worktree(run_backport("main", status=1))


@pytest.mark.parametrize(
    ("target_files", "source_files", "expected"),
    [
        ({"new": "a\n"}, {"new": "b\n"}, "new (add/add)"),
        ({"other.py": b"\0a"}, {"other.py": b"\0b"}, "other.py (binary; no conflict markers)"),
        ({"spec.toml": None}, FIXED_SPEC, "spec.toml (modify/delete: 12.9.x does not have the file; no conflict m"),
        (FIXED_SPEC, {"spec.toml": None}, "spec.toml (modify/delete: the commit deletes the file, which differs on"),
        ({"spec.toml": None}, MOVED_SPEC, "moved.toml (rename/delete: 12.9.x does not have the file; no conflict m"),
        (MOVED_SPEC, {"spec.toml": None, "é b.toml": make_lines()}, "é b.toml (rename/rename; no conflict markers)"),
        ({"new/file": "a\n"}, {"new": "b\n"}, "(file/directory; no conflict markers)"),
    ],
    ids=lambda value: value.partition("(")[2][:13] if isinstance(value, str) else "",
)
def test_each_kind_of_conflict_is_named_and_can_be_continued(
    repo, run_backport, run_command, target_files, source_files, expected
):
    repo.commit("Diverge", target_files, branch="12.9.x")
    text = run_backport(repo.commit("Fix", source_files), status=1)
    assert expected in text
    assert "(unmerged)" in run_command("--continue", status=1)
    worktree = get_worktree(text)
    worktree("read-tree", "--reset", "-u", "main")
    run_command("--continue")
    assert repo("diff", "main", repo.list_backport_branches()[0]) == ""


def test_submodule_conflict_is_named_and_can_be_continued(repo, run_backport, run_command):
    def commit_submodule(digit):
        repo("update-index", "--add", "--cacheinfo", f"160000,{digit * 40},vendor")
        repo("commit", "--quiet", "-m", f"Use {digit}")

    commit_submodule("1")
    repo("branch", "--force", "12.9.x")
    commit_submodule("2")
    commit_submodule("3")
    text = run_backport("main", status=1)
    assert "  - vendor (submodule" in text
    get_worktree(text)("update-index", "--cacheinfo", f"160000,{'3' * 40},vendor")
    run_command("--continue")
    assert repo("diff", "main", repo.list_backport_branches()[0]) == ""


def test_ambiguous_directory_rename_is_a_conflict(repo, run_backport):
    repo.commit("Add", {"old/a": make_lines(l1="a"), "old/b": "b\n"})
    repo("branch", "--force", "12.9.x")
    repo.commit("Split", {"old/a": None, "old/b": None, "x/a": make_lines(l1="a"), "y/b": "b\n"}, branch="12.9.x")
    assert "  - old (directory rename" in run_backport(repo.commit("Fix", {"old/c": "c\n"}), status=1)


def test_continue_applies_remaining_commits_and_pauses_at_each_conflict(repo, run_backport, run_command):
    repo.commit("Diverge", {"spec.toml": make_lines(l5="diverged"), "other.py": "diverged\n"}, branch="12.9.x")
    steps = {
        "A": {"a": "a\n"},
        "B": FIXED_SPEC,
        "C": {"c": "c\n", "x": "x\n"},
        "D": {"other.py": "d\n"},
        "E": {"e": "e\n"},
    }
    commits = [repo.commit(message, files) for message, files in steps.items()]
    before = repo.snapshot_working_tree()
    text = run_backport(*commits, "--exclude", "x", status=1)
    worktree = get_worktree(text)
    assert "in progress at commit 2 of 5" in run_command("--status", status=1)
    worktree.write_files(RESOLVED_SPEC)
    worktree("add", "spec.toml")
    assert "D conflicts in\n  - other.py (content)" in run_command(*shlex.split(text.splitlines()[3])[4:], status=1)
    worktree("checkout", "--theirs", "other.py")
    worktree("add", "other.py")
    assert run_command("--continue").count("cherry-picked") == 5

    [branch] = repo.list_backport_branches()
    assert repo.list_subjects(f"12.9.x..{branch}") == list(steps)
    log = repo("log", "--reverse", "--format=%an <%ae> %b", f"12.9.x..{branch}")
    assert re.findall(rf"{AUTHOR} \(cherry picked from commit (\w+)\)", log) == commits
    assert repo("diff", "--name-status", "main", branch).splitlines() == ["M\tspec.toml", "D\tx"]
    assert repo.read_file(branch, "spec.toml") == RESOLVED_SPEC["spec.toml"]
    assert (repo.snapshot_working_tree(), len(repo("worktree", "list").splitlines())) == (before, 1)
    assert run_command("--status") == "No backport is in progress.\n"


def test_continue_rejects_markers_unstaged_changes_and_untracked_files(repo, worktree, run_command):
    worktree("add", "spec.toml")
    assert "spec.toml (contains conflict markers)" in run_command("--continue", status=1)
    worktree.write_files(RESOLVED_SPEC | {"new.py": "new\n"})
    text = run_command("--continue", status=1)
    assert "spec.toml (has unstaged changes)\n  - new.py (untracked)" in text
    assert repo.list_backport_branches() == []


def test_resolution_committed_with_git_is_accepted_from_inside_worktree(repo, worktree, run_command):
    worktree.write_files(RESOLVED_SPEC)
    worktree("commit", "--all", "--no-edit")
    worktree.commit("Adapt", {"other.py": "adapted\n"})
    run_command("--repo", worktree.path, "--continue")
    [branch] = repo.list_backport_branches()
    assert repo.list_subjects(f"12.9.x..{branch}") == ["Fix", "Adapt"]
    assert repo("log", "-1", "--format=%an %b", f"{branch}^").startswith("Author (cherry picked from commit")
    assert len(repo("worktree", "list").splitlines()) == 1


def test_empty_resolution_records_the_commit(repo, worktree, run_command, run_backport):
    worktree("checkout", "HEAD", "--", "spec.toml")
    run_command("--continue")
    assert "already on backport/" in run_backport("main")


def test_cherry_pick_aborted_with_git_is_not_recorded(worktree, run_command):
    worktree("cherry-pick", "--abort")
    assert "was reset" in run_command("--continue", status=2)


def test_repeated_backport_preserves_edits(worktree, run_backport):
    worktree.write_files(RESOLVED_SPEC)
    assert "is in progress" in run_backport("main", status=1)
    assert (worktree.path / "spec.toml").read_text() == RESOLVED_SPEC["spec.toml"]


def test_abort_requires_name_if_several_are_paused_and_accepts_deleted_worktree(repo, worktree, run_command):
    repo("branch", "--force", "13.0.x", "12.9.x")
    other_worktree = get_worktree(run_command("--to", "13.0.x", "main", status=1))
    commands = run_command("--abort", status=2).splitlines()[1:]
    run_command(*shlex.split(commands[1])[4:])
    assert (worktree.path.exists(), other_worktree.path.exists()) == (True, False)
    shutil.rmtree(worktree.path)
    assert "was deleted" in run_command("--continue", status=2)
    run_command("--abort")
    assert (repo.list_backport_branches(), len(repo("worktree", "list").splitlines())) == ([], 1)
    assert "No backport is in progress" in run_command("--abort", status=2)


def test_dry_run_does_not_pause(repo, run_backport, run_command):
    repo.commit("Diverge", {"spec.toml": None}, branch="12.9.x")
    run_backport("--dry-run", repo.commit("Fix", FIXED_SPEC), status=1)
    assert run_command("--status") == "No backport is in progress.\n"


def test_unsupported_state_format_is_rejected(repo, run_command):
    repo.write_files({".git/backports/later.json": '{"format": 2}'})
    assert "only format 1 is supported" in run_command("--status", status=2)


@pytest.mark.parametrize("seed", range(6))
def test_index_matches_git_cherry_pick_for_random_changes(repo, run_backport, seed):
    generator = random.Random(seed)
    names = ["a", "b c", "é\td", "e\nf", "dir/g", "dir/h"]
    contents = {name: make_lines().replace("line", f"file {index} " * 3) for index, name in enumerate(names)}
    repo.commit("Add", contents)
    repo("branch", "--force", "12.9.x")
    for side, branch in enumerate(["12.9.x", None]):
        files = {"spec.toml": make_lines(l5=side)}
        for name, content in contents.items():
            edited = content.replace(f" {generator.choice([5, 30])}\n", f" {side}\n")
            renamed = {name: None, f"{name}{generator.randrange(2)}": edited}
            files |= generator.choice([{}, {name: None}, {name: edited}, renamed])
        repo.commit("Change", files, branch=branch)
    worktree = get_worktree(run_backport("main", status=1))
    repo("switch", "--quiet", "--detach", "12.9.x")
    subprocess.run(
        ["git", "-c", "merge.directoryRenames=true", "cherry-pick", "main"], cwd=repo.path, capture_output=True
    )
    assert worktree("ls-files", "--stage") == repo("ls-files", "--stage")

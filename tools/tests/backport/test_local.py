# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Backports to a local branch."""

import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tools import ROOT
from tools.common.git import Repository
from tools.tests.support.repositories import AUTHOR, make_lines


def test_backport_preserves_author_and_message_and_records_source_commit(repo, run_backport):
    repo("config", "commit.cleanup", "strip")
    repo.commit("Unrelated", {"other.py": "new\n"})
    fix = repo.commit("Fix naïve `$(row)`\n\n#include is no comment.\n", {"spec.toml": make_lines(l5="fixed")})
    assert f"created backport/12.9.x/{fix[:10]}" in run_backport("main")
    [branch] = repo.list_backport_branches()
    assert repo("log", "--format=%an <%ae>|%cn|%B", f"12.9.x..{branch}") == (
        f"{AUTHOR}|Maintainer|Fix naïve `$(row)`\n\n#include is no comment.\n\n(cherry picked from commit {fix})\n"
    )
    assert (repo.read_file(branch, "spec.toml"), repo.read_file(branch, "other.py")) == (
        make_lines(l5="fixed"),
        "other\n",
    )


def test_backport_preserves_dirty_working_tree_and_ignores_hooks_and_config(repo, run_backport, monkeypatch):
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    repo("switch", "--quiet", "12.9.x")
    repo.write_files({"spec.toml": "staged\n"})
    repo("add", "spec.toml")
    repo.write_files({"spec.toml": "unstaged\n", "untracked": "untracked\n"})
    for hook in ("post-checkout", "prepare-commit-msg"):
        repo.write_files({f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{repo.path}/ran'\nexit 1\n"})
        (repo.path / ".git/hooks" / hook).chmod(0o755)
    repo("config", "color.ui", "always")
    before = repo.snapshot_working_tree()
    with monkeypatch.context() as patch:
        patch.setenv("GIT_INDEX_FILE", str(repo.path / ".git/index"))
        patch.setenv("GIT_DIR", str(repo.path / ".git"))
        run_backport(fix)
    assert repo.snapshot_working_tree() == before
    assert repo.list_subjects(f"12.9.x..{repo.list_backport_branches()[0]}") == ["Fix"]
    assert len(repo("worktree", "list").splitlines()) == 1


def test_killed_run_preserves_working_tree_and_next_run_removes_stale_worktree(repo, run_backport, tmp_path):
    repo.commit(
        "Diverge", {".gitattributes": "spec.toml merge=kill\n", "spec.toml": make_lines(l30="x")}, branch="12.9.x"
    )
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    repo("worktree", "add", "--quiet", "--detach", tmp_path / "unmounted")
    (tmp_path / "unmounted").rename(tmp_path / "moved")
    repo.write_files({"other.py": "unsaved\n"})
    before = repo.snapshot_working_tree()
    # During the cherry-pick, this merge driver kills the process group that is started below.
    repo("config", "merge.kill.driver", "kill -KILL 0")
    command = [sys.executable, "-m", "tools.backport", "--repo", repo.path, "--to", "12.9.x", fix]
    assert subprocess.run(command, cwd=ROOT, start_new_session=True, check=False).returncode == -signal.SIGKILL
    repo("config", "--remove-section", "merge.kill")
    assert (repo.snapshot_working_tree(), repo.list_backport_branches()) == (before, [])
    [stale_worktree] = [Path(line.split()[0]) for line in repo("worktree", "list").splitlines() if "locked" in line]

    run_backport(fix)
    assert not stale_worktree.exists()
    assert repo("worktree", "list").splitlines()[1].startswith(str(tmp_path / "unmounted"))
    assert len(repo("worktree", "list").splitlines()) == 2


def test_worktree_of_running_process_is_not_removed(repo, run_backport):
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    with Repository(repo.path).create_worktree("main") as active_worktree:
        run_backport(fix)
        assert active_worktree.run("rev-parse", "HEAD") == fix


def test_dry_run_and_repeated_run_change_no_refs(repo, run_backport):
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    assert "would create" in run_backport("--dry-run", fix)
    assert repo.list_backport_branches() == []
    run_backport(fix)
    refs = repo.list_refs()
    assert "already on backport/12.9.x/" in run_backport(fix)
    assert repo.list_refs() == refs


def test_existing_unrelated_branch_is_not_overwritten(repo, run_backport):
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    repo("branch", f"backport/12.9.x/{fix[:10]}", "12.9.x")
    refs = repo.list_refs()
    assert "is missing part of this change" in run_backport(fix, status=2)
    assert repo.list_refs() == refs


@pytest.mark.parametrize("form", ["newest first", "range", "merge"])
def test_commits_are_applied_in_topological_order(repo, run_backport, form):
    repo("switch", "--quiet", "--create", "topic")
    first, second = (repo.commit(text, {"spec.toml": make_lines(l5=text)}) for text in ("First", "Second"))
    repo("switch", "--quiet", "main")
    repo("merge", "--quiet", "--no-ff", "-m", "Merge", "topic")
    run_backport(*{"newest first": [second, first, second], "range": ["12.9.x..topic"], "merge": ["main"]}[form])
    assert repo.list_subjects(f"12.9.x..{repo.list_backport_branches()[0]}") == ["First", "Second"]


def test_manual_edits_in_merge_commit_are_preserved(repo, run_backport):
    repo("switch", "--quiet", "--create", "topic")
    repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    repo("switch", "--quiet", "main")
    repo("merge", "--quiet", "--no-ff", "--no-commit", "topic")
    run_backport(repo.commit("Merge", {"spec.toml": make_lines(l5="fixed", l20="only in the merge")}))
    assert repo.read_file(repo.list_backport_branches()[0], "spec.toml") == make_lines(
        l5="fixed", l20="only in the merge"
    )


def test_backport_follows_file_and_directory_renames(repo, run_backport):
    repo.commit("Add", {"old/a spec.toml": make_lines(l1="é")})
    repo("branch", "--force", "12.9.x")
    repo("mv", "old", "new")
    repo.commit("Rename")
    run_backport(repo.commit("Fix", {"new/a spec.toml": make_lines(l1="é", l9="fixed"), "new/test.py": "test\n"}))
    [branch] = repo.list_backport_branches()
    assert repo.read_file(branch, "old/a spec.toml") == make_lines(l1="é", l9="fixed")
    assert repo.read_file(branch, "old/test.py") == "test\n"


def test_bom_crlf_and_binary_content_are_preserved(repo, run_backport):
    files = {"windows.txt": b"\xef\xbb\xbfa\r\nb\r\n", "latin.txt": b"caf\xe9\n", "blob": bytes(range(256))}
    fix = repo.commit("Add", files)
    run_backport(fix)
    assert repo("rev-parse", f"{repo.list_backport_branches()[0]}^{{tree}}") == repo("rev-parse", f"{fix}^{{tree}}")


def test_error_on_one_target_does_not_stop_other_targets(repo, run_backport):
    repo.commit("Branch-only change", {"spec.toml": make_lines(l5="diverged")}, branch="12.9.x")
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    text = run_backport("--to", "missing", "--to", "13.0.x", fix, status=2)
    assert "Fix conflicts in" in text
    assert "no branch missing" in text
    assert repo.list_backport_branches() == [f"backport/13.0.x/{fix[:10]}"]


def test_remote_branch_is_used_when_local_branch_is_behind(repo, origin, run_backport):
    newer = repo.commit("Newer", {"other.py": "newer\n"}, branch="12.9.x")
    repo("push", "--quiet", "origin", "12.9.x")
    repo("branch", "--force", "12.9.x", "12.9.x^")
    run_backport(repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")}))
    assert repo("rev-parse", f"{repo.list_backport_branches()[0]}^") == newer


@pytest.mark.parametrize("scenario", ["ancestor", "recorded", "same patch", "squashed", "part of a larger commit"])
def test_already_applied_change_creates_no_branch(repo, run_backport, scenario):
    fixes = [repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})]
    commit_on_target = partial(repo.commit, branch="12.9.x")
    if scenario == "ancestor":
        repo("branch", "--force", "12.9.x")
    elif scenario == "recorded":
        commit_on_target(f"Fix\n\n(cherry picked from commit {fixes[0]})", {"spec.toml": make_lines(l5="adapted")})
    elif scenario == "part of a larger commit":
        commit_on_target("More", {"spec.toml": make_lines(l5="fixed", l30="more")})
    else:
        if scenario == "squashed":
            fixes.append(repo.commit("Fix better", {"spec.toml": make_lines(l5="better")}))
        commit_on_target("Manual copy", {"spec.toml": repo.read_file("main", "spec.toml")})
        commit_on_target("Later change", {"spec.toml": make_lines(l5="later")})
    assert run_backport(*fixes) == "12.9.x: already applied, nothing to do.\n"
    assert repo.list_backport_branches() == []


def test_patches_that_differ_in_indentation_are_not_equivalent(repo, run_backport):
    repo.commit("Different indentation", {"spec.toml": make_lines(l5="  return")}, branch="12.9.x")
    assert "conflicts" in run_backport(repo.commit("Fix", {"spec.toml": make_lines(l5="    return")}), status=1)


def test_reverted_backport_is_missing_until_revert_is_reverted(repo, run_backport):
    fix = repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")})
    repo("switch", "--quiet", "12.9.x")
    repo("cherry-pick", "-x", fix)
    repo("revert", "--no-edit", "HEAD")
    assert "would create" in run_backport("--dry-run", fix)
    repo("revert", "--no-edit", "HEAD")
    repo.commit("Later change", {"spec.toml": make_lines(l5="later")})
    assert "already applied" in run_backport(fix)


def test_undone_equivalent_patch_is_reapplied(repo, run_backport):
    for text in ("fixed", "line 5"):
        repo.commit("Manual copy", {"spec.toml": make_lines(l5=text)}, branch="12.9.x")
    run_backport(repo.commit("Fix", {"spec.toml": make_lines(l5="fixed")}))
    assert repo.read_file(repo.list_backport_branches()[0], "spec.toml") == make_lines(l5="fixed")


def test_range_with_commit_and_its_revert_is_backported_once(repo, run_backport):
    repo.commit("Attempt", {"spec.toml": make_lines(l5="attempt")})
    repo("revert", "--no-edit", "HEAD")
    assert "already applied" in run_backport("main~2..main")
    repo.commit("Fix", {"other.py": "fixed\n"})
    run_backport("main~3..main")
    repo("branch", "--force", "12.9.x", repo.list_backport_branches()[0])
    assert "already applied" in run_backport("main~3..main")


def test_commit_preserves_author_date_and_trailers_and_is_signed_if_configured(repo, run_backport, tmp_path):
    repo.write_files({"other.py": "new\n"})
    repo("commit", "--all", "--date=1999-02-03T04:05:06+0530", "-m", "Fix\n\nCo-authored-by: B <b@example.invalid>")
    signer = tmp_path / "gpg"
    signer.write_text("#!/bin/sh\ncat >/dev/null\nprintf '\\n[GNUPG:] SIG_CREATED \\n' >&2\necho signature\n")
    signer.chmod(0o755)
    repo("config", "gpg.program", signer)
    repo("config", "commit.gpgSign", "true")
    run_backport("main")
    [branch] = repo.list_backport_branches()
    assert repo("log", "-1", "--format=%aI %(trailers:key=Co-authored-by,valueonly)", branch) == (
        "1999-02-03T04:05:06+05:30 B <b@example.invalid>\n"
    )
    assert "gpgsig signature" in repo("cat-file", "commit", branch)


def test_excluded_paths_keep_their_content_on_the_target(repo, run_backport):
    repo.commit("Add", {"old.txt": make_lines(l1="old"), "docs/a": "a\n", "docs/b": "b\n"})
    repo("branch", "--force", "12.9.x")
    repo.commit("Diverge", {"docs/a": "diverged\n"}, branch="12.9.x")
    files = {"docs/a": "new\n", "docs/b": None, "docs/é c": "c\n", "docs.py": "new\n"}
    fix = repo.commit("Fix", files | {"old.txt": None, "new.txt": make_lines(l1="old", l9="new")})
    run_backport(fix, status=1)
    run_backport(fix, "--exclude", "./docs/", "--exclude", "new.txt")
    [branch] = repo.list_backport_branches()
    assert repo("diff", "--name-status", "12.9.x", branch) == "A\tdocs.py"
    assert repo("log", "-1", "--format=%B", branch).endswith("Excluded-path: docs\nExcluded-path: new.txt\n")
    assert "different --exclude options" in run_backport(fix, "--exclude", "docs", status=2)
    assert "--exclude doc matches no file" in run_backport(fix, "--exclude", "doc", status=2)


@pytest.mark.parametrize("excluded_path", ["spec.toml", "moved.toml"])
def test_renamed_file_is_excluded_by_either_name(repo, run_backport, excluded_path):
    repo.commit("Rename", {"spec.toml": None, "moved.toml": make_lines()})
    run_backport(
        repo.commit("Fix", {"moved.toml": make_lines(l5="fixed"), "other.py": "new\n"}), "--exclude", excluded_path
    )
    assert repo("diff", "--name-only", "12.9.x", repo.list_backport_branches()[0]) == "other.py"


def test_control_characters_in_subject_are_escaped(repo, run_backport):
    text = run_backport(repo.commit("Fix \x1b[2J\rall", {"other.py": "new\n"}))
    assert "Fix \\x1b[2J\\rall" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing matches no commit"),
        (["main..main"], "matches no commit"),
        (["--to=main~1", "main"], "no branch"),
    ],
)
def test_invalid_revision_or_branch_is_reported(repo, run_tool, arguments, message):
    repo.commit("Fix")
    assert message in run_tool("backport", "--to=12.9.x", *arguments, status=2)


def test_shallow_clone_is_rejected(repo, run_backport, tmp_path):
    repo.commit("Fix")
    repo("clone", "--quiet", "--depth=1", repo.path.as_uri(), tmp_path / "shallow")
    assert "git fetch --unshallow" in run_backport("--repo", tmp_path / "shallow", "main", status=2)

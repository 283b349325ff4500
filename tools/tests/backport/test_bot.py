# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Backports of pull requests, against the fake GitHub server."""

from functools import partial

import pytest

from tools.tests.support.fake_github_server import DROP_CONNECTION
from tools.tests.support.repositories import AUTHOR, make_lines

FIX_COMMITS = {"Fix": {"spec.toml": make_lines(l5="fixed")}}
SINGLE_TARGET_LABELS = ["to-be-backported:12.9.x"]


@pytest.fixture
def run_bot(run_tool, github):
    return partial(run_tool, "backport", "--open", "--pr")


def list_comment_texts(github, number):
    return [comment["body"].partition("\n")[2] for comment in github.comments.get(number, [])]


def list_backport_pull_requests(github):
    return [pull for pull in github.pulls.values() if pull["head"]["ref"].startswith("backport/")]


@pytest.mark.parametrize(
    ("method", "expected_subjects"),
    [("squash", ["Fix it (#2)"]), ("rebase", ["One", "Two"]), ("merge", ["One", "Two"])],
)
def test_each_merge_method_backports_only_the_pull_request_commits(
    repo, run_tool, merge_pull_request, method, expected_subjects
):
    merge_pull_request("Before", {"Before": {"other.py": "before\n"}}, method="rebase")
    steps = {"One": {"spec.toml": make_lines(l5="one")}, "Empty": {}, "Two": {"spec.toml": make_lines(l5="two")}}
    merge_pull_request("Fix it", steps, method=method)
    merge_pull_request("After", {"After": {"other.py": "after\n"}})
    run_tool("backport", "--pr", 2, "--to", "12.9.x")
    branch = "backport/12.9.x/pr-2"
    assert repo.list_subjects(f"12.9.x..{branch}") == expected_subjects
    assert set(repo("log", "--format=%an <%ae>", f"12.9.x..{branch}").splitlines()) == {AUTHOR}
    assert (repo.read_file(branch, "spec.toml"), repo.read_file(branch, "other.py")) == (
        make_lines(l5="two"),
        "other\n",
    )


def test_pull_request_with_over_250_commits_is_backported_with_few_requests(repo, run_tool, github):
    before = repo.commit("Unrelated", {"other.py": "before\n"})
    stream = "".join(
        f"commit refs/heads/topic\ncommitter {AUTHOR} {1_800_000_000 + step} +0000\ndata <<END\nStep {step}\nEND\n"
        + f"from {before}\n" * (step == 0)
        + f"M 644 inline count\ndata <<END\n{step}\nEND\n"
        for step in range(260)
    )
    repo("fast-import", "--quiet", stdin=stream.encode())
    repo("push", "--quiet", "origin", "topic:main")
    github.mark_merged(
        github.add_pull_request("Long", "topic", commits=263), repo("rev-list", "main..topic").split()[::-1]
    )
    run_tool("backport", "--pr", 1, "--to", "12.9.x")
    assert repo.list_subjects("12.9.x..backport/12.9.x/pr-1") == [f"Step {step}" for step in range(260)]
    assert len(github.requests) <= 10


def test_label_opens_one_pull_request_per_maintenance_branch(repo, origin, github, run_bot, merge_pull_request):
    title = 'Fix `id`; $(touch x) "é" ${{ secrets }} --force'
    merge_pull_request(title, FIX_COMMITS)
    before, local_refs = repo.snapshot_working_tree(), repo.list_refs()
    run_bot(1)
    assert [(pull["title"], pull["base"]["ref"], pull["draft"]) for pull in list_backport_pull_requests(github)] == [
        (f"[Backport 12.9.x] {title}", "12.9.x", False),
        (f"[Backport 13.0.x] {title}", "13.0.x", False),
    ]
    assert origin.read_file("backport/13.0.x/pr-1", "spec.toml") == make_lines(l5="fixed")
    assert (repo.snapshot_working_tree(), repo.list_refs()) == (before, local_refs)

    assert list_comment_texts(github, 1) == [
        "Opened #2, the backport to `12.9.x`.",
        "Opened #3, the backport to `13.0.x`.",
    ]

    refs, writes = origin.list_refs(), github.write_requests
    assert "12.9.x: #2 is open, nothing to do" in run_bot(1)
    assert (origin.list_refs(), github.write_requests) == (refs, writes)


def test_label_added_after_merge_selects_one_branch(github, run_bot, merge_pull_request):
    pull = merge_pull_request("Fix", FIX_COMMITS, labels=["bug"])
    assert "nothing to do" in run_bot(1)
    pull["labels"].append({"name": "to-be-backported:13.0.x"})
    run_bot(1)
    assert [pull["base"]["ref"] for pull in list_backport_pull_requests(github)] == ["13.0.x"]


def test_label_cannot_select_unlisted_branch(repo, github, run_bot, merge_pull_request):
    repo("push", "--quiet", "origin", "main:refs/heads/feature")
    merge_pull_request("Fix", FIX_COMMITS, labels=["to-be-backported:feature", *SINGLE_TARGET_LABELS])
    assert "to-be-backported:feature selects no maintenance branch" in run_bot(1, status=2)
    assert [pull["base"]["ref"] for pull in list_backport_pull_requests(github)] == ["12.9.x"]


def test_title_is_truncated_to_maximum_length(github, run_bot, merge_pull_request):
    merge_pull_request("x" * 256, FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    run_bot(1)
    assert list_backport_pull_requests(github)[0]["title"] == "[Backport 12.9.x] " + "x" * 238


def test_unmerged_pull_request_is_rejected(github, run_bot):
    github.add_pull_request("From a fork", "topic", labels=SINGLE_TARGET_LABELS)
    assert "#1 is not merged" in run_bot(1, status=2)
    assert github.write_requests == []


def test_merge_not_yet_associated_with_pull_request_is_rejected(github, run_bot, merge_pull_request):
    merge_pull_request("Fix", FIX_COMMITS | {"More": {"other.py": "more\n"}}, method="rebase")
    github.pulls_by_commit.clear()
    assert "Try again" in run_bot(1, status=2)
    assert "Try again" in list_comment_texts(github, 1)[0]


def test_dry_run_makes_no_remote_changes(origin, github, run_bot, merge_pull_request):
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    refs = origin.list_refs()
    assert "would open a pull request" in run_bot(1, "--dry-run")
    assert (origin.list_refs(), github.write_requests) == (refs, [])


def test_already_applied_change_opens_no_pull_request(repo, github, run_bot, merge_pull_request):
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    repo("push", "--quiet", "origin", "main:12.9.x")
    assert "already applied" in run_bot(1)
    assert list_backport_pull_requests(github) == []
    assert list_comment_texts(github, 1) == ["`12.9.x`: already applied, nothing to do."]


def test_closed_backport_is_not_reopened(github, run_bot, merge_pull_request):
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    run_bot(1)
    github.pulls[2]["state"] = "closed"
    assert "#2 is closed" in run_bot(1)
    assert len(list_backport_pull_requests(github)) == 1


def test_conflict_opens_draft_with_one_comment(repo, origin, github, run_bot, merge_pull_request):
    earlier = repo.commit("``` @everyone <img>", {"spec.toml": make_lines(l5="one")})
    pull = merge_pull_request(
        "Fix", FIX_COMMITS | {"Test": {"test.py": "test\n"}}, method="rebase", labels=SINGLE_TARGET_LABELS
    )
    github.comments[2] = [{"body": "Unrelated comment"}] * 130
    output = run_bot(1, status=1)
    [draft] = list_backport_pull_requests(github)
    assert draft["draft"]
    assert "<<<<<<<" in origin.read_file("backport/12.9.x/pr-1", "spec.toml")
    assert origin("log", "--reverse", "--format=%s %an", "12.9.x..backport/12.9.x/pr-1") == "Fix Author\nTest Author"
    comment = github.comments[2][-1]["body"]
    assert f"\n      {earlier[:10]} ``` @everyone <img> (1 file, +1 -1)\n" in comment
    assert f"--to 12.9.x {earlier[:10]} " in comment
    assert pull["merge_commit_sha"][:10] in comment
    assert all(f"\n    {line}\n" in comment for line in output.splitlines() if "opened" not in line)

    repo("fetch", "--quiet")
    resolved = repo.commit("Resolve", {"spec.toml": make_lines(l5="resolved")}, branch="backport/12.9.x/pr-1")
    repo("push", "--quiet", "origin", "backport/12.9.x/pr-1")
    run_bot(1, status=1)
    assert (len(github.comments[2]), origin("rev-parse", "backport/12.9.x/pr-1")) == (131, resolved)


def test_modify_delete_conflict_is_described_on_both_pull_requests(repo, github, run_bot, merge_pull_request):
    repo.commit("Delete", {"spec.toml": None, "other.py": "diverged\n"}, branch="12.9.x")
    repo("push", "--quiet", "origin", "12.9.x")
    merge_pull_request(
        "Fix", FIX_COMMITS | {"More": {"other.py": "more\n"}}, method="rebase", labels=SINGLE_TARGET_LABELS
    )
    run_bot(1, status=1)
    for number in (1, 2):
        [comment] = list_comment_texts(github, number)
        assert "spec.toml (modify/delete: 12.9.x does not have the file; no conflict markers)" in comment
        assert "other.py (content)" in comment


@pytest.mark.parametrize(
    "label", ["to-be-backported:12.9", "to-be-backported-12.9.x", "to-be-backproted", "backport:12.9.x"]
)
def test_mistyped_label_is_reported_in_one_comment(github, run_bot, merge_pull_request, label):
    merge_pull_request("Fix", FIX_COMMITS, labels=[label, "no-backport", "to-be-discussed", "backported"])
    for _ in range(2):
        run_bot(1, status=2)
    [comment] = list_comment_texts(github, 1)
    assert (
        f"The label {label} selects no maintenance branch. Use one of: to-be-backported, to-be-backported:12.9.x"
        in comment
    )


def test_reviewers_are_copied_once(github, run_bot, merge_pull_request):
    source = merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    source.update(requested_reviewers=[{"login": "requested"}], requested_teams=[{"slug": "team"}])
    users = [{"login": login, "type": "User"} for login in ("outsider", "approver", "contributor", "approver")]
    github.reviews[1] = [{"user": user} for user in [*users, None, {"login": "linter[bot]", "type": "Bot"}]]
    github.collaborators = {"approver", "requested", "team", "contributor", "linter[bot]"}
    for _ in range(2):
        run_bot(1)
    assert github.pulls[2]["requested_reviewers"] == [{"login": "approver"}, {"login": "requested"}]
    assert github.pulls[2]["requested_teams"] == [{"slug": "team"}]


def test_github_error_on_one_target_is_reported_and_does_not_stop_the_next(github, run_bot, merge_pull_request):
    merge_pull_request("Fix", FIX_COMMITS)
    github.inject_fault("POST", "/pulls$", 403, "Forbidden")
    run_bot(1, status=2)
    failure, success = list_comment_texts(github, 1)
    assert "the backport to `12.9.x` failed.\n\n    GitHub returned 403" in failure
    assert success == "Opened #2, the backport to `13.0.x`."


def test_remote_option_selects_the_project_repository(repo, origin, run_bot, merge_pull_request, sleep_durations):
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    repo("remote", "rename", "origin", "upstream")
    assert "has no remote origin. Pass --remote with one of ['upstream']" in run_bot(1, status=2)
    run_bot(1, "--remote", "upstream")
    assert origin.read_file("backport/12.9.x/pr-1", "spec.toml") == make_lines(l5="fixed")


@pytest.mark.parametrize("is_applied", [False, True])
@pytest.mark.parametrize("path", ["/pulls$", "/comments$"])
def test_dropped_post_is_retried_without_duplicates(github, run_bot, merge_pull_request, path, is_applied):
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    github.inject_fault("POST", path, DROP_CONNECTION, is_applied=is_applied)
    assert "Retrying" in run_bot(1)
    assert (len(list_backport_pull_requests(github)), len(github.comments[1])) == (1, 1)


@pytest.mark.parametrize("path", ["/pulls$", "/2/comments$"])
def test_interrupted_run_is_resumed(repo, github, run_bot, merge_pull_request, path):
    repo.commit("Earlier", {"spec.toml": make_lines(l5="one")})
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    github.inject_fault("POST", path, 502, repeat_count=4)
    assert "GitHub returned 502 for POST" in run_bot(1, status=2)
    run_bot(1, status=1)
    assert (len(list_backport_pull_requests(github)), len(github.comments[2])) == (1, 1)

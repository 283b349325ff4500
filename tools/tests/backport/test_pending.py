# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The list of pending backports, and the check before a merge."""

import random
from functools import partial

import pytest

from tools.backport.history import parse_pull_request_numbers
from tools.tests.support.fake_github_server import get_timestamp
from tools.tests.support.repositories import make_lines

FIX_COMMITS = {"Fix": {"spec.toml": make_lines(l5="fixed")}}
SINGLE_TARGET_LABELS = ["to-be-backported:12.9.x"]


def test_pending_lists_missing_backports_across_pages(repo, github, run_tool, merge_pull_request):
    list_pending = partial(run_tool, "backport", "--pending")
    assert list_pending() == "No backports are pending.\n"
    github.max_page_size = 2
    merge_pull_request("Partly backported", {"A": {"a": "a\n"}})
    merge_pull_request("Unlabelled", {"B": {"spec.toml": make_lines(l5="one")}}, labels=[])
    merge_pull_request("Conflicting", FIX_COMMITS)
    merge_pull_request("Single target", {"C": {"c": "c\n"}}, labels=SINGLE_TARGET_LABELS)
    github.add_pull_request("Declined", "topic", labels=["to-be-backported"])["state"] = "closed"
    github.issues.append(
        {"number": 99, "state": "closed", "labels": [{"name": SINGLE_TARGET_LABELS[0]}], "updated_at": get_timestamp()}
    )
    run_tool("backport", "--open", "--pr", 1)
    repo("push", "--quiet", "origin", "origin/backport/12.9.x/pr-1:refs/heads/12.9.x")
    writes = github.write_requests
    assert list_pending(status=1).splitlines() == [
        "12.9.x is missing #3 Conflicting (conflicts)",
        "12.9.x is missing #4 Single target (applies cleanly)",
        "13.0.x is missing #1 Partly backported (applies cleanly, #7 is open)",
        "13.0.x is missing #3 Conflicting (conflicts)",
    ]
    assert github.write_requests == writes


def test_pending_omits_squashed_backport_without_source_commit(repo, github, run_tool, merge_pull_request):
    repo.commit("Earlier", {"spec.toml": make_lines(l5="one")})
    merge_pull_request("Fix", FIX_COMMITS, labels=SINGLE_TARGET_LABELS)
    run_tool("backport", "--open", "--pr", 1, status=1)
    squashed = repo.commit("Fix", {"spec.toml": make_lines(l5="adapted")}, branch="12.9.x")
    repo("push", "--quiet", "origin", "12.9.x")
    github.mark_merged(github.pulls[2], [squashed])
    assert run_tool("backport", "--pending") == "No backports are pending.\n"


def test_adapted_backports_are_recognized_without_further_requests_until_reverted(
    repo, github, run_backport, merge_pull_request
):
    messages = ["[PR #1/0123abc backport][12.9.x] Fix (#91)", "Fix (#2) (#92)", "Fix\n\nBackport of #3."]
    for index, message in enumerate(messages):
        merge_pull_request("Fix", {"Fix": {"spec.toml": make_lines(l5=index)}})
        repo.commit(message, {"spec.toml": make_lines(l5=f"adapted {index}")}, branch="12.9.x")
    repo("push", "--quiet", "origin", "12.9.x")
    assert run_backport("--pending") == "No backports are pending.\n"
    assert {request.path.rpartition("/")[2] for request in github.requests} == {"issues"}
    repo("switch", "--quiet", "12.9.x")
    repo("revert", "--no-edit", "HEAD")
    repo("push", "--quiet", "origin", "12.9.x")
    assert run_backport("--pending", status=1) == "12.9.x is missing #3 Fix (conflicts)\n"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Merge pull request #9 from example/backport/12.9.x/pr-7", {7, 9}),
        ("Several fixes\n\n* One (#7)\n* Two (#8)", {7, 8}),
        ("Backport PR #7: Fix", {7}),
        ("Prepare for #7\n\nSee #8, and the other fix (#9).", set()),
        ('[12.9.x] Revert "Fix (#7)"', set()),
        ("Backport #7x", set()),
    ],
)
def test_only_statements_of_a_backport_name_a_pull_request(message, expected):
    assert parse_pull_request_numbers(message) == expected


def test_random_message_names_only_numbers_that_it_contains():
    generator = random.Random(0)
    tokens = ["(#", "[PR #", "Backport of #", "Merge ", "/pr-", "7", "9" * 5000, "٣", ")", "\n", "* ", " ", "\udcff"]
    for _ in range(2000):
        message = "".join(generator.choices(tokens, k=generator.randrange(8)))
        assert all(str(number) in message for number in parse_pull_request_numbers(message))


def test_check_reports_each_branch_before_the_merge_and_writes_nothing(repo, origin, github, run_tool, tmp_path):
    earlier = repo.commit("Earlier", {"spec.toml": make_lines(l5="one")})
    repo("push", "--quiet", "origin", "main", "main:13.0.x")
    fork = type(repo)(tmp_path / "fork")
    origin("clone", "--quiet", ".", fork.path)
    pull = github.add_pull_request("Fix", "topic", labels=["to-be-backported"])
    pull["head"]["sha"] = fork.commit("Fix", FIX_COMMITS["Fix"])
    fork("push", "--quiet", "origin", "HEAD:refs/pull/1/head")
    repo.commit("Later", {"other.py": "later\n"})
    repo("push", "--quiet", "origin", "main")
    refs = origin.list_refs(), repo.list_refs()
    run_check = partial(run_tool, "backport", "--pr", 1, "--check")

    assert run_check(status=1).splitlines()[1:] == [
        "  - spec.toml (content)",
        "12.9.x is missing these prerequisite commits:",
        f"  {earlier[:10]} Earlier (1 file, +1 -1)",
        "13.0.x: applies cleanly.",
    ]
    pull["labels"] = [{"name": "to-be-backported:13.0.x"}]
    assert run_check() == "13.0.x: applies cleanly.\n"
    pull["labels"].append({"name": "to-be-backported:12.9"})
    assert "selects no maintenance branch" in run_check(status=2)
    assert (origin.list_refs(), repo.list_refs(), github.write_requests) == (*refs, [])

    repo.commit("Conflicting", {"spec.toml": make_lines(l5="two")})
    repo("push", "--quiet", "origin", "main")
    assert "#1 conflicts with main" in run_check(status=2)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Rate limiting, error reporting and parsing of the remote URL."""

import time

import pytest

from tools.common.command import CommandError
from tools.common.git import Repository
from tools.common.github import connect_to_github
from tools.tests.support.fake_github_server import DROP_CONNECTION


@pytest.fixture
def fetch_title(repo, github):
    github.add_pull_request("Title", "topic")

    def fetch(number=1):
        with connect_to_github(Repository(repo.path)) as remote:
            return remote.rest.pulls.get(remote.owner, remote.name, number).json()["title"]

    return fetch


@pytest.mark.parametrize(
    ("status", "message", "headers", "expected"),
    [
        (403, "You have exceeded a secondary rate limit.", {"Retry-After": 30}, [31, 31]),
        (429, "Too Many Requests", {"Retry-After": 0}, [1, 1]),
        (403, "You have exceeded a secondary rate limit.", {"X-RateLimit-Remaining": 4000}, [60, 120]),
        (503, "Service Unavailable", {}, [1, 2]),
        (DROP_CONNECTION, "", {}, [1, 2]),
    ],
)
def test_request_is_retried_after_expected_delay(
    github, fetch_title, sleep_durations, status, message, headers, expected
):
    github.inject_fault("GET", "/pulls", status, message, headers, repeat_count=2)
    assert (fetch_title(), sleep_durations) == ("Title", expected)


def test_primary_rate_limit_delays_retry_until_reset(github, fetch_title, sleep_durations):
    reset_time = int(time.time()) + 600
    github.inject_fault(
        "GET", "/pulls", 403, "API rate limit exceeded", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": reset_time}
    )
    assert fetch_title() == "Title"
    assert reset_time <= time.time() + sleep_durations[0] <= time.time() + 601


def test_delay_above_maximum_raises_without_sleeping(github, fetch_title, sleep_durations):
    github.inject_fault("GET", "/pulls", 429, "Too Many Requests", {"Retry-After": 3000})
    with pytest.raises(CommandError, match="Try again in 3000 s"):
        fetch_title()
    assert sleep_durations == []


def test_retry_count_is_limited(github, fetch_title):
    github.inject_fault("GET", "/pulls", 500, repeat_count=99)
    with pytest.raises(CommandError, match="returned 500"):
        fetch_title()
    assert len(github.requests) == 4


def test_permission_error_is_not_retried(github, fetch_title, sleep_durations):
    github.inject_fault("GET", "/pulls", 403, "Resource not accessible by integration")
    with pytest.raises(CommandError, match=r"403 for GET /repos/example/cuda-python/pulls/1: .*not accessible"):
        fetch_title()
    assert sleep_durations == []


def test_write_requests_are_limited_to_one_per_second(repo, github, sleep_durations, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 5.0)
    with connect_to_github(Repository(repo.path)) as remote:
        for _ in range(3):
            remote.rest.issues.create_comment(remote.owner, remote.name, 1, body="Text")
    assert sleep_durations == [0, 1, 1]


def test_missing_pull_request_invalid_token_and_missing_token_have_distinct_errors(fetch_title, monkeypatch):
    with pytest.raises(CommandError, match="404"):
        fetch_title(2)
    monkeypatch.setenv("GH_TOKEN", "expired")
    with pytest.raises(CommandError, match="Bad credentials"):
        fetch_title()
    monkeypatch.delenv("GH_TOKEN")
    with pytest.raises(CommandError, match="Set GH_TOKEN"):
        fetch_title()


def test_connection_failure_is_reported(github, fetch_title):
    github.close()
    with pytest.raises(CommandError, match="Cannot connect to GitHub"):
        fetch_title()


@pytest.mark.parametrize(
    "url",
    [
        "https://host.invalid/example/cuda-python",
        "https://user@host.invalid/example/cuda-python.git/",
        "git@host.invalid:example/cuda-python.git",
        "ssh://git@host.invalid:443/example/cuda-python.git",
    ],
)
def test_repository_is_parsed_from_origin_url(repo, fetch_title, monkeypatch, url):
    monkeypatch.delenv("GITHUB_REPOSITORY")
    with pytest.raises(CommandError, match="Set GITHUB_REPOSITORY"):
        fetch_title()
    repo("remote", "set-url", "origin", url)
    assert fetch_title() == "Title"

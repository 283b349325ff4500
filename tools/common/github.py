# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A GitHub REST API client, with the rate limiting and retries that GitHub's best-practices guide recommends."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import httpx
from githubkit import GitHub, Response, TokenAuthStrategy
from githubkit.exception import GitHubException, RateLimitExceeded, RequestError, RequestFailed
from githubkit.typing import RetryOption
from githubkit_schemas.v2022_11_28.rest import RestNamespace

from .command import CommandError, escape_unprintable
from .git import MAX_RETRIES, Repository

TOKEN_ENV_VARS = ("GH_TOKEN", "GITHUB_TOKEN")
# Later API versions omit merge_commit_sha from pull requests.
API_VERSION_HEADER = {"X-GitHub-Api-Version": "2022-11-28"}
MAX_RETRY_DELAY = timedelta(minutes=15)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class GitHubRepository:
    """A repository on GitHub. Callers read responses with .json(), which GitHub's schema types."""

    client: GitHub[TokenAuthStrategy]
    owner: str
    name: str

    @property
    def rest(self) -> RestNamespace:
        return self.client.rest("2022-11-28")

    def list_all(self, endpoint: Callable[..., Response[Any, list[Item]]], *path: Any, **query: Any) -> list[Item]:
        """Return the items from every page of the paginated `endpoint`."""
        untyped_endpoint: Any = endpoint
        query |= {"per_page": 100, "headers": API_VERSION_HEADER}
        return list(self.client.rest.paginate(untyped_endpoint, Response.json, self.owner, self.name, *path, **query))


def get_token() -> str | None:
    return next(filter(None, map(os.environ.get, TOKEN_ENV_VARS)), None)


@contextmanager
def connect_to_github(repo: Repository) -> Iterator[GitHubRepository]:
    """Yield the GitHub repository of `repo`, and convert request errors to CommandError."""
    token = get_token()
    if not token:
        raise CommandError("A GitHub token is required. Set GH_TOKEN, for example to the output of `gh auth token`.")
    owner, name = _get_owner_and_name(repo)
    client = GitHub(
        token,
        base_url=os.environ.get("GITHUB_API_URL"),
        timeout=120,
        http_cache=False,
        auto_retry=_decide_retry,
        event_hooks={"request": [RateLimiter()]},
    )
    with convert_request_errors(), client:
        yield GitHubRepository(client, owner, name)


@contextmanager
def convert_request_errors() -> Iterator[None]:
    try:
        yield
    except RequestFailed as error:
        retry_hint = (
            f" Try again in {error.retry_after.total_seconds():.0f} s." if isinstance(error, RateLimitExceeded) else ""
        )
        raise CommandError(
            f"GitHub returned {error.response.status_code} for {error.request.method} {error.request.url.path}: "
            f"{escape_unprintable(error.response.text[:500])}{retry_hint}"
        ) from None
    except RequestError as error:
        raise CommandError(f"Cannot connect to GitHub: {error.exc!r}") from None


def _get_owner_and_name(repo: Repository) -> tuple[str, str]:
    location = os.environ.get("GITHUB_REPOSITORY") or repo.get_remote_url()
    match = re.fullmatch(r"(?:\w+://[^/]+/|[^/:]+:)?([\w.-]+)/([\w.-]+?)(?:\.git)?/?", location)
    if not match:
        raise CommandError(
            f"The URL of {repo.remote} is not a GitHub repository URL. Set GITHUB_REPOSITORY=OWNER/NAME."
        )
    return match[1], match[2]


def retry_operation(operation: Callable[[], Result]) -> Result:
    """Call `operation`, and call it again after a POST that GitHub may or may not have applied.

    The client cannot resend such a request, because POST is not idempotent. `operation` must therefore query the
    current state before each POST.
    """
    for retry_count in range(MAX_RETRIES):
        try:
            return operation()
        except RequestError as error:
            if not _is_transient(error) or error.exc.request.method != "POST":
                raise
            print(f"{_describe_error(error)}. Retrying in {2**retry_count} s.", flush=True)
            time.sleep(2**retry_count)
    return operation()


def _is_transient(error: RequestError[Any]) -> bool:
    if isinstance(error, RequestFailed):
        return error.response.status_code >= 500
    return isinstance(error.exc, httpx.TransportError)


def _describe_error(error: RequestError[Any]) -> str:
    if isinstance(error, RequestFailed):
        return f"GitHub returned {error.response.status_code}"
    return f"The connection to GitHub failed with {type(error.exc).__name__}"


def _decide_retry(error: GitHubException, retry_count: int) -> RetryOption:
    if retry_count == MAX_RETRIES or not isinstance(error, RequestError):
        return RetryOption(False)
    status, text = (error.response.status_code, error.response.text) if isinstance(error, RequestFailed) else (0, "")
    if isinstance(error, RateLimitExceeded):
        delay = error.retry_after + timedelta(seconds=1)  # The rate limit headers have a resolution of 1 s.
    elif status == 429 or (status == 403 and "rate limit" in text):
        delay = timedelta(minutes=2**retry_count)  # A secondary rate limit without a Retry-After header.
    elif _is_transient(error) and error.exc.request.method != "POST":  # `retry_operation` handles POST.
        delay = timedelta(seconds=2**retry_count)
    else:
        return RetryOption(False)
    if delay <= MAX_RETRY_DELAY:
        print(f"{_describe_error(error)}. Retrying in {delay.total_seconds():.0f} s.", flush=True)
    return RetryOption(delay <= MAX_RETRY_DELAY, delay)


class RateLimiter:
    """An httpx request hook that limits requests other than GET to one per second."""

    next_request_time = 0.0

    def __call__(self, request: httpx.Request) -> None:
        if request.method != "GET":
            time.sleep(max(0.0, self.next_request_time - time.monotonic()))
            self.next_request_time = time.monotonic() + 1

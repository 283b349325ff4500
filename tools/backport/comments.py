# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Comments that are posted at most once. Each contains a hidden marker, by which a later run recognizes it."""

import hashlib
from typing import Any

from ..common.github import GitHubRepository, retry_operation

CONFLICT_MARKER = "<!-- backport conflict, format 1 -->"
# GitHub limits a body or comment to 65,536 characters.
MAX_CODE_BLOCK_LENGTH = 30_000


def format_outcome_marker(key: str) -> str:
    digest = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:16]
    return f"<!-- backport outcome {digest}, format 1 -->"


def format_code_block(lines: list[str]) -> str:
    """Return an indented Markdown code block, in which backticks, links and mentions in `lines` have no effect."""
    return "\n".join(f"    {line}" for line in lines)[:MAX_CODE_BLOCK_LENGTH]


def has_comment(github: GitHubRepository, number: int, marker: str) -> bool:
    comments: list[Any] = github.list_all(github.rest.issues.list_comments, number)
    return any(comment.get("body", "").startswith(marker) for comment in comments)


def post_comment_once(github: GitHubRepository, number: int, marker: str, text: str) -> None:
    def post_comment() -> None:
        if not has_comment(github, number, marker):
            github.rest.issues.create_comment(github.owner, github.name, number, body=f"{marker}\n{text}")

    retry_operation(post_comment)

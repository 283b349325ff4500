# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The description of a backport to one branch."""

import hashlib
import shlex
from dataclasses import dataclass, field

from .. import ROOT
from ..common.git import DEFAULT_REMOTE, Repository

# The exit status for a conflict or a pending backport. An error exits with 2.
INCOMPLETE_EXIT_STATUS = 1


@dataclass(frozen=True)
class Backport:
    """A backport of `commits` to the branch `target`, whose tip is `base`."""

    commits: list[str]
    target: str
    base: str
    pull_request_number: int | None = None
    excluded_paths: list[str] = field(default_factory=list)

    @property
    def branch(self) -> str:
        """The name of the branch that contains the result."""
        if self.pull_request_number:
            return f"backport/{self.target}/pr-{self.pull_request_number}"
        digest = hashlib.sha256("".join(self.commits[:-1]).encode()).hexdigest()[:4]
        suffix = f"-{digest}" if len(self.commits) > 1 else ""
        return f"backport/{self.target}/{self.commits[-1][:10]}{suffix}"

    @property
    def options(self) -> list[str]:
        return ["--to", self.target, *(f"--exclude={path}" for path in self.excluded_paths)]


def format_command(repo: Repository | None, *arguments: str) -> str:
    """Return an indented backport command line that operates on `repo`, or on the reader's clone if it is None."""
    options = ["--repo", str(repo.path)] if repo and repo.path != ROOT else []
    options += ["--remote", repo.remote] if repo and repo.remote != DEFAULT_REMOTE else []
    return "  " + shlex.join(["./nox", "-s", "backport", "--", *options, *arguments])

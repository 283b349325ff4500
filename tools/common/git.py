# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A git wrapper that is independent of the user's working tree, hooks and display configuration."""

import argparse
import fcntl
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from .command import CommandError, escape_unprintable

DEFAULT_REMOTE = "origin"
MAX_RETRIES = 3

_CONFIG_OVERRIDES = {
    "color.ui": "false",
    "core.hooksPath": os.devnull,
    "core.sparseCheckout": "false",
    "i18n.commitEncoding": "utf-8",
    "i18n.logOutputEncoding": "utf-8",
    "log.showSignature": "false",
    "merge.directoryRenames": "true",
    "merge.renames": "true",
    "rerere.enabled": "false",
}
_GIT_COMMAND = [
    "git",
    "--literal-pathspecs",
    "--no-optional-locks",
    *(argument for key, value in _CONFIG_OVERRIDES.items() for argument in ("-c", f"{key}={value}")),
]
# Git sets these variables when it runs a hook. If inherited, they redirect commands to the user's working tree.
_REPOSITORY_ENV_VARS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_WORKTREE_LOCK_REASON = "temporary worktree of the CUDA Python tools"


def get_subprocess_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_ENV_VARS}


def add_remote_option(parser: argparse.ArgumentParser) -> None:
    help_text = f"the remote of the project's repository (default: {DEFAULT_REMOTE})"
    parser.add_argument("--remote", default=DEFAULT_REMOTE, metavar="NAME", help=help_text)


@dataclass(frozen=True)
class Repository:
    path: Path
    remote: str = DEFAULT_REMOTE
    # A time.monotonic() value. A command that is still running then raises subprocess.TimeoutExpired.
    deadline: float | None = field(default=None, compare=False)

    @classmethod
    def open(cls, path: Path, remote: str = DEFAULT_REMOTE) -> "Repository":
        """Return the repository that contains `path`. Raise CommandError if it is a shallow clone."""
        repo = cls(Path(cls(path).run("rev-parse", "--show-toplevel")), remote)
        if repo.run("rev-parse", "--is-shallow-repository") == "true":
            raise CommandError(f"{repo.path} is a shallow clone. Run `git fetch --unshallow` in it.")
        if remote != DEFAULT_REMOTE:
            repo.get_remote_url()
        return repo

    def run(
        self, *arguments: str, stdin: str = "", environment: dict[str, str] | None = None, max_status: int = 0
    ) -> str:
        """Run git and return its output without the final newline. Raise CommandError above `max_status`."""
        return self._read_output(arguments[0], self._run_unchecked(arguments, stdin, environment), max_status)

    def _run_unchecked(
        self, arguments: tuple[str, ...], stdin: str = "", environment: dict[str, str] | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*_GIT_COMMAND, "-C", str(self.path), *arguments],
            input=stdin.encode(errors="surrogateescape"),
            capture_output=True,
            env=get_subprocess_environment() | (environment or {}),
            timeout=self.deadline and self.deadline - time.monotonic(),
            check=False,
        )

    def _read_output(self, subcommand: str, result: subprocess.CompletedProcess[bytes], max_status: int = 0) -> str:
        if not 0 <= result.returncode <= max_status:
            message = (result.stderr + result.stdout[-2000:]).decode(errors="replace").strip()
            raise CommandError(f"git {subcommand} failed in {self.path}:\n{message}")
        return result.stdout.decode(errors="surrogateescape").removesuffix("\n")

    def get_remote_url(self) -> str:
        if self.remote not in (remotes := self.run("remote").splitlines()):
            raise CommandError(
                f"{self.path} has no remote {escape_unprintable(self.remote)}. Pass --remote with one of {remotes}."
            )
        return self.run("remote", "get-url", "--", self.remote)

    def run_on_remote(self, command: list[str], *refs: str) -> str:
        """Run the idempotent `command` on `self.remote`, and retry it after any failure except a rejected ref."""
        self.get_remote_url()
        for retry_count in range(MAX_RETRIES + 1):
            result = self._run_unchecked((*command, "--", self.remote, *refs))
            is_rejected = b"\n!\t" in result.stdout  # The flag of `git push --porcelain`.
            if not result.returncode or is_rejected or retry_count == MAX_RETRIES:
                break
            print(f"git {command[0]} failed. Retrying in {2**retry_count} s.", flush=True)
            time.sleep(2**retry_count)
        return self._read_output(command[0], result)

    def try_run(self, *arguments: str) -> bool:
        """Run git and return whether its exit status is 0."""
        return self._run_unchecked(arguments).returncode == 0

    def read_records(self, subcommand: str, *arguments: str) -> list[str]:
        """Run `subcommand` with -z and return its NUL-terminated records."""
        return self.run(subcommand, "-z", *arguments).split("\0")[:-1]

    def resolve_commit(self, revision: str) -> str | None:
        result = self._run_unchecked(("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}"))
        return result.stdout.decode().strip() if result.returncode == 0 else None

    def resolve_remote_branch(self, branch: str) -> str | None:
        return self.resolve_commit(f"refs/remotes/{self.remote}/{branch}")

    def resolve_tree(self, revision: str) -> str:
        return self.run("rev-parse", f"{revision}^{{tree}}")

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.try_run("merge-base", "--is-ancestor", ancestor, descendant)

    def format_commit(self, commit: str) -> str:
        """Return the abbreviated hash and the subject of `commit`."""
        return escape_unprintable(self.run("log", "-1", "--abbrev=10", "--format=%h %s", commit))

    def fetch(self) -> None:
        """Update every remote-tracking branch and fetch the reachable tags, even in a single-branch clone."""
        refspec = f"+refs/heads/*:refs/remotes/{self.remote}/*"
        self.run_on_remote(["fetch", "--quiet", "--prune", "--no-prune-tags"], refspec)

    def push(self, objects_by_ref: dict[str, str]) -> None:
        """Atomically create or fast-forward the remote refs in `objects_by_ref`."""
        refspecs = (f"{object_id}:{ref}" for ref, object_id in objects_by_ref.items())
        self.run_on_remote(["push", "--porcelain", "--atomic", "--no-follow-tags"], *refspecs)

    def commit_all(self, message: str, *options: str) -> str:
        self.run("add", "--all", "--force")  # --force overrides the user's ignore rules.
        self.run("commit", "--quiet", "--cleanup=whitespace", "--file=-", *options, stdin=message)
        return self.run("rev-parse", "HEAD")

    @cached_property
    def _signs_commits(self) -> bool:
        return self.run("config", "--type=bool", "--default=false", "commit.gpgSign") == "true"

    def commit_tree(
        self, tree: str, parents: list[str], message: str, environment: dict[str, str] | None = None
    ) -> str:
        """Create a commit without a ref. Unlike `git commit-tree`, this method respects commit.gpgSign."""
        options = ["--gpg-sign" if self._signs_commits else "--no-gpg-sign", *(f"-p{parent}" for parent in parents)]
        return self.run("commit-tree", *options, tree, stdin=message, environment=environment)

    @contextmanager
    def create_worktree(self, commit: str) -> Iterator["Repository"]:
        """Yield a temporary, detached worktree at `commit`, after removing those of killed processes."""
        self._remove_stale_worktrees()
        path = Path(tempfile.mkdtemp(prefix="cuda-python-")).resolve()
        with _lock_directory(path):
            try:
                options = ["--quiet", "--detach", "--lock", f"--reason={_WORKTREE_LOCK_REASON}"]
                self.run("worktree", "add", *options, str(path), commit)
                yield Repository(path, self.remote)
            finally:
                self.remove_worktree(path)

    def _remove_stale_worktrees(self) -> None:
        # `git worktree prune` would also unregister the user's worktrees on unmounted file systems.
        for entry in self.run("worktree", "list", "--porcelain", "-z").split("\0\0"):
            fields = entry.split("\0")
            if f"locked {_WORKTREE_LOCK_REASON}" in fields:
                path = Path(fields[0].removeprefix("worktree "))
                try:
                    with _lock_directory(path):
                        self.remove_worktree(path)
                except FileNotFoundError:
                    self.remove_worktree(path)
                except (BlockingIOError, PermissionError):
                    continue  # The worktree belongs to a running process or to another user.

    def remove_worktree(self, path: Path) -> None:
        shutil.rmtree(path, ignore_errors=True)
        self.try_run("worktree", "remove", "--force", "--force", str(path))


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive flock on `directory`. The kernel releases it even if the process is killed."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)

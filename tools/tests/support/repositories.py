# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Git repositories for the tests. They are manipulated with git directly, not with the code under test."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

AUTHOR = "Author <author@example.invalid>"

CONFIG_TEMPLATE = """\
default = "13.5"
pythons = ["{python}"]
platforms = ["{platform}"]

[variants."12.9"]
[variants."13.0"]
[variants."13.4"]
[variants."13.5"]

# Maintenance branches.
[branches]
"""


def make_lines(**changes):
    """Return 40 numbered lines. The argument lN="text" replaces line N, and lN=None deletes it."""
    lines = (changes.get(f"l{number}", f"line {number}") for number in range(1, 41))
    return "".join(f"{line}\n" for line in lines if line is not None)


@dataclass
class GitRepository:
    path: Path

    def __call__(self, *arguments, stdin=None):
        result = subprocess.run(["git", "-C", self.path, *arguments], input=stdin, capture_output=True, check=False)
        assert not result.returncode, result.stderr.decode()
        return result.stdout.decode(errors="surrogateescape").removesuffix("\n")

    def write_files(self, files):
        for name, content in files.items():
            path = self.path / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, message, files=None, *, branch=None):
        """Commit `files` and return the hash. If `branch` is set, commit there and switch back."""
        if branch:
            self("switch", "--quiet", branch)
        self.write_files(files or {})
        self("add", "--all")
        self("commit", "--quiet", "--allow-empty", "--cleanup=verbatim", f"--author={AUTHOR}", "-m", message)
        commit = self("rev-parse", "HEAD")
        if branch:
            self("switch", "--quiet", "-")
        return commit

    def read_file(self, ref, name):
        return self("cat-file", "blob", f"{ref}:{name}") + "\n"

    def list_subjects(self, commits):
        return self("log", "--reverse", "--format=%s", commits).splitlines()

    def list_backport_branches(self):
        return self("for-each-ref", "--format=%(refname:short)", "refs/heads/backport").split()

    def list_refs(self):
        return self("for-each-ref", "refs/heads", "refs/tags")

    def snapshot_working_tree(self):
        """Return the bytes of HEAD, the index and every file in the working tree."""
        files = [path for path in self.path.rglob("*") if path.is_file() and ".git" not in path.parts]
        return {path: path.read_bytes() for path in [*files, self.path / ".git/HEAD", self.path / ".git/index"]}

    def merge_pull_request(self, github, title, steps, *, method="squash", labels=("to-be-backported",)):
        """Commit `steps`, which maps messages to files, on a topic branch, and merge it as GitHub does for `method`."""
        pull = github.add_pull_request(title, "topic", labels=labels, commits=len(steps))
        self("switch", "--quiet", "--detach", "main")
        topic = [self.commit(message, files) for message, files in steps.items()]
        self("switch", "--quiet", "main")
        base_commit = self.commit("Unrelated commit")
        if method == "merge":
            self("merge", "--quiet", "--no-ff", "-m", f"Merge pull request #{pull['number']}", topic[-1])
        elif method == "squash":
            self("merge", "--quiet", "--squash", topic[-1])
            self.commit(f"{title} (#{pull['number']})")
        else:
            for commit, files in zip(topic, steps.values(), strict=True):
                if files:  # A rebase drops empty commits.
                    self("cherry-pick", commit)
        github.mark_merged(pull, self("rev-list", "--reverse", "--topo-order", f"{base_commit}..main").split())
        self("push", "--quiet", "origin", "main")
        return pull

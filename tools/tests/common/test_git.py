# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Retries of the git commands that connect to the remote."""

import pytest

from tools.common.command import CommandError
from tools.common.git import Repository


@pytest.mark.parametrize("service", ["upload", "receive"])
def test_dropped_connection_is_retried(repo, origin, sleep_durations, tmp_path, service):
    flag = tmp_path / "dropped"
    command = f"test -e {flag} || {{ touch {flag}; exit 1; }}; git {service}-pack"
    repo("config", f"remote.origin.{service}pack", command)
    commit = repo.commit("New")
    Repository(repo.path).push({"refs/heads/main": commit})
    Repository(repo.path).fetch()
    assert (origin("rev-parse", "main"), sleep_durations) == (commit, [1])


def test_rejected_push_is_not_retried(repo, origin, sleep_durations):
    origin("branch", "--force", "12.9.x", origin("commit-tree", "-m", "Other", "-p", "main", "main^{tree}"))
    with pytest.raises(CommandError, match="rejected"):
        Repository(repo.path).push({"refs/heads/12.9.x": repo.commit("New")})
    assert sleep_durations == []

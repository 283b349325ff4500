# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import importlib
import os
import platform
import shutil
import sys
import time
from functools import partial

import pytest

from tools.common.command import run_command
from tools.tests.support import fake_github_server
from tools.tests.support.repositories import CONFIG_TEMPLATE, GitRepository, make_lines

COMMAND_MODULES = {
    "backport": "tools.backport.__main__",
    "release": "tools.release.__main__",
    "branch": "tools.release.branch",
    "matrix": "tools.checks.matrix",
    "spdx": "tools.checks.spdx",
}


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    """Hide the user's git configuration, GitHub tokens and GitHub URLs from the tests."""
    config = tmp_path_factory.mktemp("git") / "config"
    config.write_text("[user]\nname = Maintainer\nemail = maintainer@example.invalid\n[init]\ndefaultBranch = main\n")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_", "GH_", "CUDA_PYTHON_"))]:
            patch.delenv(name)
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("GIT_CONFIG_NOSYSTEM", "1")
        yield


@pytest.fixture(scope="session")
def config_text():
    return CONFIG_TEMPLATE.format(python="{}.{}".format(*sys.version_info), platform=platform.machine())


@pytest.fixture(scope="session")
def template_repo(isolate_environment, tmp_path_factory, config_text):
    """Return the repository that `repo` copies: main, with two maintenance branches at its tip."""
    repo = GitRepository(tmp_path_factory.mktemp("template"))
    repo("init", "--quiet", "--template=")
    branch_entries = '"12.9.x" = ["12.9"]\n"13.0.x" = ["13.0"]\n'
    repo.commit(
        "Start", {"ci/variants.toml": config_text + branch_entries, "spec.toml": make_lines(), "other.py": "other\n"}
    )
    repo("branch", "12.9.x")
    repo("branch", "13.0.x")
    return repo


@pytest.fixture
def repo(template_repo, tmp_path):
    return GitRepository(shutil.copytree(template_repo.path, tmp_path / "my cloné", symlinks=True))


@pytest.fixture
def origin(repo, tmp_path):
    bare = GitRepository(tmp_path / "origin.git")
    repo("clone", "--quiet", "--bare", "--template=", ".", bare.path)
    repo("remote", "add", "origin", bare.path)
    repo("fetch", "--quiet", "origin")
    return bare


@pytest.fixture
def sleep_durations(monkeypatch):
    """Replace time.sleep, and return the list that records its arguments."""
    durations = []
    monkeypatch.setattr(time, "sleep", durations.append)
    return durations


@pytest.fixture
def github(origin, monkeypatch, sleep_durations):
    server = fake_github_server.FakeGitHubServer(origin.path)
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GITHUB_REPOSITORY", f"{fake_github_server.OWNER}/{fake_github_server.NAME}")
    monkeypatch.setenv("GH_TOKEN", fake_github_server.TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield server
    server.close()


@pytest.fixture
def run_tool(repo, capfd):
    """Return a function that runs a command on `repo`, checks its exit status and returns its output."""

    def run(name, *arguments, status=0):
        module = importlib.import_module(COMMAND_MODULES[name])
        capfd.readouterr()
        actual_status = run_command(module.main, ["--repo", str(repo.path), *map(str, arguments)])
        output = "".join(capfd.readouterr())
        assert actual_status == status, output
        return output

    return run


@pytest.fixture
def run_backport(run_tool):
    return partial(run_tool, "backport", "--to", "12.9.x")


@pytest.fixture
def merge_pull_request(repo, github):
    return partial(repo.merge_pull_request, github)

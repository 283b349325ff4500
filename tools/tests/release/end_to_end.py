# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Branch, backport, release and install from a clone of HEAD, with real builds and the fake GitHub server.

It takes minutes and requires the package index, so only `./nox -s rehearsal` collects it.
"""

import platform
import subprocess
import sys

import pytest
import tomlkit
from cudagen.build_support.version import CORE_API_VERSION

from tools import ROOT
from tools.tests.support.repositories import GitRepository

SPEC_PATH = "cuda_bindings/cudagen/specs/nvrtc.toml"


@pytest.fixture(scope="module")
def template_repo(tmp_path_factory):
    """Return a clone of HEAD with no releases, restricted to the current Python version and platform."""
    repo = GitRepository(tmp_path_factory.mktemp("template"))
    repo("init", "--quiet")
    repo("pull", "--quiet", "--no-tags", ROOT, "HEAD")
    config = tomlkit.parse(repo.read_file("main", "ci/variants.toml"))
    config.update(pythons=["{}.{}".format(*sys.version_info)], platforms=[platform.machine()], branches={})
    repo.commit("Restrict the build matrix", {"ci/variants.toml": config.as_string()})
    return repo


def test_branch_backport_release_and_install(repo, origin, github, tmp_path):
    def run_session(session, *arguments, status=0):
        """Run the clone's tools with the same command as the nox session `session`."""
        print(f"\n$ ./nox -s {session} -- {' '.join(arguments)}", flush=True)
        module = "tools.release.branch" if session == "branch" else f"tools.{session}"
        command = [sys.executable, "-m", module, *arguments]
        result = subprocess.run(command, cwd=repo.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        print(*result.stdout.splitlines()[-4 if result.returncode == status else 0 :], sep="\n")
        assert result.returncode == status
        return result.stdout

    # The branch is created with an invalid spec, so its release fails without the backport.
    valid_spec = repo.read_file("main", SPEC_PATH)
    repo.commit(
        "Add an invalid spec entry", {SPEC_PATH: valid_spec.replace("holds_gil = [", 'holds_gil = ["nvrtcMisspelt", ')}
    )
    repo("push", "--quiet", "origin", "main")
    run_session("branch", "12.9.x")
    repo("pull", "--quiet", "origin", "main")
    fragment = {"cuda_bindings/changes/1.fixed.md": "The NVRTC spec builds."}
    repo.merge_pull_request(
        github, "Fix the NVRTC spec", {"Fix": {SPEC_PATH: valid_spec}, "Note": fragment}, method="rebase"
    )
    repo("switch", "--quiet", "12.9.x")
    arguments = ["release", "cuda-bindings", "101", "--builder=local"]
    assert "12.9.x is missing #1" in run_session(*arguments, status=2)
    assert "nvrtcMisspelt" in run_session(*arguments, "--ignore-pending", status=2)

    assert "12.9.x is missing #1" in run_session("backport", "--pending", status=1)
    run_session("backport", "--pr", "1", "--open")
    assert github.pulls[2]["title"] == "[Backport 12.9.x] Fix the NVRTC spec"
    origin("branch", "--force", "12.9.x", github.pulls[2]["head"]["ref"])
    assert "No backports are pending" in run_session("backport", "--pending")

    for package, number in [("cuda-bindings", "101"), ("cuda-core", "1")]:
        repo("pull", "--quiet", "origin", "12.9.x")
        run_session("release", package, number, "--builder=local")
    assert "The NVRTC spec builds. (#1)" in origin.read_file("12.9.x", "cuda_bindings/CHANGELOG.md")

    python, index_url = tmp_path / "user/bin/python", f"{github.url}/pages/12.9"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "user"], check=True)
    index_options = ["--extra-index-url", f"{index_url}/simple", "--constraint", f"{index_url}/constraints.txt"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", *index_options, "cuda-core[cu12]"], check=True)
    subprocess.run([python, "-I", repo.path / "tools/checks/installed_core.py"], check=True)
    script = "import cuda.bindings, cuda.core; print(cuda.bindings.__version__, cuda.core.__version__)"
    versions = subprocess.check_output([python, "-I", "-c", script], text=True).split()
    print("Installed", *versions)
    assert versions == ["12.9.101.0+independent", f"{CORE_API_VERSION}.1.0+independent.cu12"]

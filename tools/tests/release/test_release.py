# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Releases of two stub packages to the fake GitHub server, using the real towncrier, uv and pip."""

import hashlib
import json
import os
import platform
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from cudagen.build_support.version import CORE_API_VERSION

from tools import ROOT
from tools.tests.support.fake_github_server import DROP_CONNECTION
from tools.tests.support.repositories import GitRepository

WHEEL_SUFFIX = "-cp{0}{1}-cp{0}{1}-linux_{2}.whl".format(*sys.version_info[:2], platform.machine())
INSTALL_CHECK_SCRIPT = """
import os
import cuda_bindings
assert cuda_bindings.VARIANT == os.environ["CUDA_PYTHON_VARIANT"]
"""


@pytest.fixture(scope="module")
def template_repo(tmp_path_factory, config_text):
    """Main releases 13.4 and 13.5, and the branch 12.9.x releases 12.9."""
    repo = GitRepository(tmp_path_factory.mktemp("template"))
    repo("init", "--quiet", "--template=")
    config_text = config_text.replace('[variants."13.0"]\n', "") + '"12.9.x" = ["12.9"]\n'
    files = {"ci/variants.toml": config_text, "tools/checks/installed_bindings.py": INSTALL_CHECK_SCRIPT}
    files["tools/checks/installed_core.py"] = INSTALL_CHECK_SCRIPT + "import cuda_core\n"
    copied_paths = [".gitignore", "ci/towncrier.toml", "ci/cibuildwheel.toml"]
    for name in ("cuda_bindings", "cuda_core"):
        copied_paths += [f"{name}/LICENSE", f"{name}/changes/README.md"]
        files |= {
            f"{name}/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "stub"\nbackend-path = ["."]\n',
            f"{name}/stub.py": (ROOT / "tools/tests/support/stub_build_backend.py").read_bytes(),
            f"{name}/name": name,
            f"{name}/api": CORE_API_VERSION,
            f"{name}/CHANGELOG.md": "# Changelog\n\n<!-- releases -->\n",
            f"{name}/changes/7.fixed.md": f"\ufeffA naïve {{{{ fix }}}}\r\nin {name}.\r\n",
        }
    repo.commit("Start", files | {name: (ROOT / name).read_bytes() for name in copied_paths})
    repo("branch", "12.9.x")
    repo.commit(
        "Default", {"ci/variants.toml": config_text.replace('default = "13.5"', 'default = "12.9"')}, branch="12.9.x"
    )
    return repo


@pytest.fixture
def list_builds(tmp_path, tmp_path_factory, monkeypatch):
    """Return a function that lists the wheel builds so far."""
    log = tmp_path / "builds"
    log.touch()
    monkeypatch.setenv("STUB_BUILD_LOG", str(log))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "uv"))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return lambda: log.read_text().splitlines()


@pytest.fixture
def run_release(run_tool, github, list_builds):
    """The check for pending backports starts another interpreter, so only its own test enables it."""
    return partial(run_tool, "release", "--builder=local", "--ignore-pending")


@pytest.fixture
def on_maintenance_branch(repo):
    """Switch to 12.9.x, which releases faster than main because it has one variant."""
    repo("switch", "--quiet", "12.9.x")


@pytest.fixture
def run_rejected_release(repo, origin, github, run_release):
    """Return a function that runs a release, and asserts that it fails without side effects."""

    def run(*arguments):
        before = (
            repo.snapshot_working_tree(),
            repo("for-each-ref", "refs/heads"),
            origin.list_refs(),
            github.write_requests,
        )
        output = run_release(*arguments, status=2)
        assert (
            repo.snapshot_working_tree(),
            repo("for-each-ref", "refs/heads"),
            origin.list_refs(),
            github.write_requests,
        ) == before
        return output

    return run


def get_published_release(github, tag):
    [github_release] = [candidate for candidate in github.releases.values() if candidate["tag_name"] == tag]
    assert not github_release["draft"]
    return github_release, {
        asset["name"]: github.asset_contents[asset["id"]] for asset in github.get_release_assets(github_release)
    }


def resolve_versions_with_pip(github, variant, *arguments):
    index_url = f"{github.url}/pages/{variant}"
    command = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir", "install"]
    command += [
        "--dry-run",
        "--quiet",
        "--report=-",
        f"--index-url={index_url}/simple",
        "-c",
        f"{index_url}/constraints.txt",
    ]
    output = subprocess.check_output([*command, *arguments], env=os.environ | {"PIP_CONFIG_FILE": os.devnull})
    return [item["metadata"]["version"] for item in json.loads(output)["install"]]


def test_release_publishes_notes_tag_files_checksums_and_index(repo, origin, github, run_release):
    repo.write_files({".git/info/exclude": "*.html\n"})
    before, source = repo.snapshot_working_tree(), repo("rev-parse", "main")
    run_release("cuda-bindings", 101)
    assert {path: data for path, data in repo.snapshot_working_tree().items() if "dist" not in path.parts} == before

    assert origin("rev-parse", "cuda-bindings-v101^{}", "main^").split() == [origin("rev-parse", "main"), source]
    assert origin("diff", "--name-status", "main^", "main").splitlines() == [
        "M\tcuda_bindings/CHANGELOG.md",
        "D\tcuda_bindings/changes/7.fixed.md",
    ]
    notes = "### Fixed\n\n- A naïve {{ fix }}\n  in cuda_bindings. (#7)"
    changelog = origin.read_file("main", "cuda_bindings/CHANGELOG.md")
    assert "## Release 101: cuda-bindings 13.4.101.0+independent, 13.5.101.0+independent (" in changelog
    assert notes in changelog

    github_release, files = get_published_release(github, "cuda-bindings-v101")
    assert (github_release["body"], github_release["make_latest"]) == (notes, "true")
    checksums = files.pop("SHA256SUMS").decode().splitlines()
    assert sorted(files) == [
        f"cuda_bindings-13.4.101.0+independent{WHEEL_SUFFIX}",
        f"cuda_bindings-13.5.101.0+independent{WHEEL_SUFFIX}",
        "cuda_bindings-13.5.101.0+independent.tar.gz",
    ]
    assert set(checksums) == {f"{hashlib.sha256(data).hexdigest()}  {name}" for name, data in files.items()}
    index_page = origin.read_file("gh-pages", "13.4/simple/cuda-bindings/index.html")
    assert index_page.count("<a ") == 1
    assert f"#sha256={hashlib.sha256(files[min(files)]).hexdigest()}" in index_page


def test_pip_resolves_each_variant_after_releases_from_two_branches(repo, github, run_release, list_builds, tmp_path):
    github.max_page_size = 2
    for branch, bindings, core in [("main", 101, 1), ("12.9.x", "v102", 2)]:
        repo("switch", "--quiet", branch)
        run_release("cuda-bindings", bindings)
        repo("pull", "--quiet", "origin", branch)
        run_release("cuda-core", core)
    assert [build for build in list_builds() if "core" in build] == ["cuda_core 13.5", "cuda_core 12.9"]
    assert get_published_release(github, "cuda-core-v2")[0]["make_latest"] == "false"

    # A second index provides the same package name with a higher version.
    other_index = tmp_path / "other-index"
    other_index.mkdir()
    (other_index / "cuda_bindings-99.0-py3-none-any.whl").touch()
    for variant, expected in {
        "12.9": ["12.9.102.0+independent", f"{CORE_API_VERSION}.2.0+independent.cu12"],
        "13.4": ["13.4.101.0+independent", f"{CORE_API_VERSION}.1.0+independent.cu13"],
    }.items():
        assert (
            resolve_versions_with_pip(github, variant, f"--find-links={other_index}", "cuda-bindings", "cuda-core")
            == expected
        )


@pytest.mark.usefixtures("on_maintenance_branch")
def test_later_release_preserves_earlier_index_entries_and_numbers(repo, origin, run_release, run_rejected_release):
    run_release("cuda-bindings", 101)
    repo("pull", "--quiet", "origin", "12.9.x")
    assert "no changelog fragments" in run_rejected_release("cuda-bindings", 102)
    repo.commit("More", {"cuda_bindings/changes/+more.added.md": "More."})
    repo("push", "--quiet", "origin", "12.9.x")
    assert "cuda-bindings-v101 is already in use. The next release of cuda-bindings is 102." in run_rejected_release(
        "cuda-bindings", 101
    )
    run_release("cuda-bindings", 102)
    assert origin.read_file("gh-pages", "12.9/constraints.txt") == "cuda-bindings==12.9.102.0+independent\n"
    assert origin.read_file("gh-pages", "12.9/simple/cuda-bindings/index.html").count("<a ") == 4


def test_dry_run_prints_release_without_token(repo, origin, github, run_release, list_builds, monkeypatch):
    monkeypatch.delenv("GH_TOKEN")
    before = repo.snapshot_working_tree(), repo.list_refs(), origin.list_refs()
    output = run_release("cuda-bindings", 101, "--dry-run")
    assert "A naïve" in output
    assert "13.4.101.0+independent for Python" in output
    assert (repo.snapshot_working_tree(), repo.list_refs(), origin.list_refs(), list_builds(), github.requests) == (
        *before,
        [],
        [],
    )


@pytest.mark.parametrize("name", ["cuda_core/name", "untracked"])
def test_dirty_working_tree_is_rejected(repo, run_rejected_release, name):
    repo.write_files({name: "changed"})
    assert f"dirty ({name})" in run_rejected_release("cuda-bindings", 101)


@pytest.mark.parametrize("switch", ["--create=feature", "--detach"])
def test_non_release_branch_is_rejected(repo, run_rejected_release, switch):
    repo("switch", "--quiet", switch)
    assert "not a release branch. Switch to main or 12.9.x" in run_rejected_release("cuda-bindings", 101)


def test_branch_that_differs_from_remote_is_rejected(repo, run_rejected_release):
    repo.commit("Unreviewed")
    assert "differs from origin/main" in run_rejected_release("cuda-bindings", 101)
    repo("push", "--quiet", "origin", "main")
    repo("reset", "--quiet", "--hard", "HEAD^")
    assert "differs from origin/main" in run_rejected_release("cuda-bindings", 101)


@pytest.mark.parametrize(
    ("version", "message"),
    [
        ("105", "is already in use"),
        ("104", "too low"),
        ("100", "too low"),
        ("107", "too high"),
        ("1001", "too high"),
        ("13.5.106", "release number"),
        ("١٠٦", "number"),
    ],
)
def test_used_lower_skipped_or_malformed_number_is_rejected(origin, run_rejected_release, version, message):
    origin("tag", "cuda-bindings-v105", "12.9.x")
    output = run_rejected_release("cuda-bindings", version)
    assert message in output
    assert "The next release of cuda-bindings is 106." in output


def test_first_release_number_exceeds_that_of_untagged_builds(run_rejected_release):
    assert "is 101" in run_rejected_release("cuda-bindings", 100)


def test_number_of_release_with_deleted_tag_is_rejected(github, run_rejected_release):
    github.add_release(tag_name="cuda-bindings-v101")
    for number in range(120):
        github.add_release(tag_name=f"other-{number}")
    assert "is already in use" in run_rejected_release("cuda-bindings", 101)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"7.fixed.md": None}, "no changelog fragments for cuda-bindings"),
        ({"8.added.md": "\ufeff\r\n"}, "8.added.md is empty"),
        ({"8.added.md": b"caf\xe9"}, "8.added.md is not a UTF-8 text file"),
        ({"8.bugfix.md": "Text."}, "8.bugfix.md"),
    ],
)
def test_missing_or_invalid_fragments_are_rejected(repo, run_rejected_release, files, message):
    repo.commit("Notes", {f"cuda_bindings/changes/{name}": content for name, content in files.items()})
    repo("push", "--quiet", "origin", "main")
    assert message in run_rejected_release("cuda-bindings", 101)


def test_core_has_dry_run_but_is_rejected_until_bindings_are_released(run_release, run_rejected_release):
    output = run_release("cuda-core", 1, "--dry-run")
    assert "Would tag, publish and index" in output
    assert "Release cuda-bindings first" in output
    assert "Release cuda-bindings first" in run_rejected_release("cuda-core", 1)


def test_invalid_token_is_detected_before_building(run_rejected_release, list_builds, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "expired")
    assert "Bad credentials" in run_rejected_release("cuda-bindings", 101)
    assert list_builds() == []


@pytest.mark.usefixtures("on_maintenance_branch")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("import", "with CUDA 12.9: run failed"),
        ("licence", "does not contain"),
        ("version", "not 12.9.101.0+independent for"),
    ],
)
def test_invalid_wheel_is_neither_published_nor_staged(repo, origin, github, run_release, monkeypatch, fault, message):
    monkeypatch.setenv("STUB_BUILD_FAULT", fault)
    before = repo.list_refs(), origin.list_refs()
    assert message in run_release("cuda-bindings", 101, status=2)
    assert (repo.list_refs(), origin.list_refs(), github.write_requests, list(repo.path.rglob("*.whl"))) == (
        *before,
        [],
        [],
    )


def test_staged_wheels_are_reused_after_build_failure(github, run_release, list_builds, monkeypatch):
    monkeypatch.setenv("STUB_BUILD_FAULT", "build 13.5")
    run_release("cuda-bindings", 101, status=2)
    monkeypatch.delenv("STUB_BUILD_FAULT")
    run_release("cuda-bindings", 101)
    assert list_builds() == ["cuda_bindings 13.4", "cuda_bindings 13.5", "cuda_bindings 13.5"]
    assert len(get_published_release(github, "cuda-bindings-v101")[1]) == 4


@pytest.mark.usefixtures("on_maintenance_branch")
@pytest.mark.parametrize(
    ("method", "path", "options"),
    [
        ("POST", "/releases$", {"repeat_count": 4}),
        ("POST", "^/uploads", {"skip_count": 1, "repeat_count": 4}),
        ("PATCH", "/releases", {"repeat_count": 4}),
        ("GET", "/assets", {"skip_count": 1, "repeat_count": 4}),
    ],
    ids=["draft", "upload", "publication", "index"],
)
def test_release_interrupted_after_tag_push_is_resumed(
    repo, origin, github, run_release, list_builds, method, path, options
):
    github.inject_fault(method, path, 502, **options)
    assert "GitHub returned 502" in run_release("cuda-bindings", 101, status=2)
    tag = origin("rev-parse", "cuda-bindings-v101")
    assert "Resuming" in run_release("cuda-bindings", 101)
    github_release, files = get_published_release(github, "cuda-bindings-v101")
    assert (len(files), list_builds(), origin("rev-parse", "cuda-bindings-v101")) == (3, ["cuda_bindings 12.9"], tag)
    assert github_release["body"].startswith("### Fixed\n\n- A naïve")
    assert sum(path.startswith("/uploads") for _, path in github.write_requests) == 3 + 4 * (path == "^/uploads")
    assert origin.read_file("gh-pages", "12.9/constraints.txt") == "cuda-bindings==12.9.101.0+independent\n"


@pytest.mark.usefixtures("on_maintenance_branch")
def test_another_clone_resumes_release_only_from_its_branch(
    repo, origin, github, run_release, run_rejected_release, tmp_path
):
    github.inject_fault("POST", "^/uploads", 502, skip_count=1, repeat_count=4)
    run_release("cuda-bindings", 101, status=2)
    repo("switch", "--quiet", "main")
    assert "unfinished release from 12.9.x" in run_rejected_release("cuda-bindings", 101)
    origin("clone", "--quiet", "--branch=12.9.x", ".", tmp_path / "other")
    run_release("--repo", tmp_path / "other", "cuda-bindings", 101)
    files = get_published_release(github, "cuda-bindings-v101")[1]
    checksums = files.pop("SHA256SUMS").decode().split()[::2]
    assert sorted(checksums) == sorted(hashlib.sha256(data).hexdigest() for data in files.values())


@pytest.mark.usefixtures("on_maintenance_branch")
def test_dropped_connections_are_retried_without_duplicates(github, run_release):
    for path in ("/releases$", "^/uploads"):
        github.inject_fault("POST", path, DROP_CONNECTION, is_applied=True)
    assert run_release("cuda-bindings", 101).count("Retrying") == 2
    assert len(get_published_release(github, "cuda-bindings-v101")[1]) == 3


def test_pending_backport_prevents_release(repo, origin, github, run_tool, merge_pull_request, monkeypatch):
    pull = merge_pull_request("Fix", {"Fix": {"fix": "fix\n"}})
    repo("switch", "--quiet", "12.9.x")
    assert "12.9.x is missing #1 Fix" in run_tool("release", "cuda-bindings", 101, status=2)
    assert (origin("tag"), github.write_requests) == ("", [])
    pull["labels"] = []
    assert "No backports are pending" in run_tool("release", "cuda-bindings", 101, "--dry-run")
    monkeypatch.delenv("GH_TOKEN")
    assert "are not checked" in run_tool("release", "cuda-bindings", 101, "--dry-run")


@pytest.mark.usefixtures("on_maintenance_branch")
@pytest.mark.parametrize("moment", ["before the build job", "during the push"])
def test_built_commit_is_released_after_branch_advances(repo, origin, run_release, list_builds, tmp_path, moment):
    source = repo("rev-parse", "HEAD")
    later = repo.commit("Later", {"cuda_bindings/changes/8.fixed.md": "Later."})
    repo("push", "--quiet", "origin", "HEAD:refs/heads/topic")
    repo("reset", "--quiet", "--hard", source)
    if moment == "before the build job":
        origin("branch", "--force", "12.9.x", later)
        run_release("cuda-bindings", 101, "--build-only")
    else:
        advance = f"git -C {origin.path} update-ref refs/heads/12.9.x {later}"
        repo(
            "config",
            "remote.origin.receivepack",
            f"test -e {tmp_path}/done || {advance}; touch {tmp_path}/done; git receive-pack",
        )
    run_release("cuda-bindings", 101)
    release_commit = origin("rev-parse", "cuda-bindings-v101^{}")
    assert origin("rev-parse", f"{release_commit}^", "12.9.x^1", "12.9.x^2").split() == [source, later, release_commit]
    assert origin("ls-tree", "--name-only", "12.9.x:cuda_bindings/changes").split() == ["8.fixed.md", "README.md"]
    assert "Later" not in origin.read_file("12.9.x", "cuda_bindings/CHANGELOG.md")
    assert list_builds() == ["cuda_bindings 12.9"]


@pytest.mark.usefixtures("on_maintenance_branch")
def test_fragment_edited_during_build_prevents_release(repo, origin, run_release):
    run_release("cuda-bindings", 101, "--build-only")
    repo.commit("Reword", {"cuda_bindings/changes/7.fixed.md": "Reworded."})
    repo("push", "--quiet", "origin", "12.9.x")
    repo("reset", "--quiet", "--hard", "HEAD^")
    assert "7.fixed.md changed on 12.9.x during the build" in run_release("cuda-bindings", 101, status=2)
    assert origin("tag") == ""


@pytest.mark.usefixtures("on_maintenance_branch")
def test_rejected_push_creates_no_tag(repo, origin, github, run_release):
    origin.write_files({"hooks/update": '#!/bin/sh\ncase "$1" in refs/heads/*) echo protected; exit 1;; esac\n'})
    (origin.path / "hooks/update").chmod(0o755)
    assert "protected" in run_release("cuda-bindings", 101, status=2)
    assert (repo("tag"), origin("tag"), github.write_requests) == ("", "", [])


@pytest.mark.usefixtures("on_maintenance_branch")
def test_asset_renamed_by_github_leaves_release_as_draft(github, run_release):
    github.sanitize_asset_name = lambda name: name.replace("+", ".")
    assert "as cuda_bindings-12.9.101.0.independent.tar.gz" in run_release("cuda-bindings", 101, status=2)
    assert [github_release["draft"] for github_release in github.releases.values()] == [True]


@pytest.mark.usefixtures("on_maintenance_branch")
def test_wheels_of_other_platforms_are_required_and_read_from_staging_directory(
    repo, github, run_release, run_rejected_release
):
    config_text = repo.read_file("HEAD", "ci/variants.toml").replace("platforms = [", 'platforms = ["other", ')
    repo.commit("Two platforms", {"ci/variants.toml": config_text})
    repo("push", "--quiet", "origin", "12.9.x")
    assert "Wheels for other are missing" in run_rejected_release("cuda-bindings", 101)
    run_release("cuda-bindings", 101, "--build-only")
    assert github.write_requests == []
    [wheel] = repo.path.glob("dist/release/*/*.whl")
    wheel.with_name(wheel.name.replace(platform.machine(), "other")).write_bytes(b"from the other machine")
    run_release("cuda-bindings", 101)
    assert b"from the other machine" in get_published_release(github, "cuda-bindings-v101")[1].values()


def test_cibuildwheel_accepts_config_and_invokes_container_engine(run_release, tmp_path, monkeypatch):
    engine = tmp_path / "bin/docker"
    engine.parent.mkdir()
    engine.write_text(f'#!/bin/sh\necho "$CUDA_PYTHON_VARIANT" > {tmp_path}/variant\nexit 1\n')
    engine.chmod(0o755)
    monkeypatch.setenv("PATH", str(engine.parent), prepend=os.pathsep)
    monkeypatch.setenv("CIBW_CACHE_PATH", str(tmp_path / "cache"))
    output = run_release("cuda-bindings", 101, "--builder=cibuildwheel", status=2)
    assert (tmp_path / "variant").read_text() == "13.4\n"
    assert re.search(r"environment:\s+CUDA_PYTHON_VARIANT=\W?13\.4", output)
    assert "manylinux_2_28" in output

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Creation of maintenance branches, and the package versions on each branch."""

import tomllib

import pytest
from cudagen.build_support.version import CORE_API_VERSION, get_package_version
from cudagen.variants import Variant


@pytest.fixture
def without_maintenance_branches(repo, origin, config_text):
    repo.commit("No branches yet", {"ci/variants.toml": "\ufeff" + config_text.replace("\n", "\r\n")})
    repo("push", "--quiet", "origin", "main", ":12.9.x", ":13.0.x")


def read_default_and_branches(origin, branch):
    config = tomllib.loads(origin.read_file(branch, "ci/variants.toml"))
    return config["default"], config["branches"]


@pytest.mark.usefixtures("without_maintenance_branches")
def test_branch_is_created_once_without_modifying_working_tree(repo, origin, run_tool):
    repo.write_files({"other.py": "unsaved\n"})
    before, refs = repo.snapshot_working_tree(), origin.list_refs()
    assert "Would create 12.9.x" in run_tool("branch", "12.9.x", "--dry-run")
    assert origin.list_refs() == refs

    run_tool("branch", "12.9.x")
    assert read_default_and_branches(origin, "main") == ("13.5", {"12.9.x": ["12.9"]})
    assert read_default_and_branches(origin, "12.9.x") == ("12.9", {"12.9.x": ["12.9"]})
    assert origin("rev-parse", "12.9.x^") == origin("rev-parse", "main")
    assert "# Maintenance branches." in origin.read_file("main", "ci/variants.toml")

    refs = origin.list_refs()
    assert "already exists" in run_tool("branch", "12.9.x")
    assert (origin.list_refs(), repo.snapshot_working_tree()) == (refs, before)


def test_major_version_branch_receives_remaining_variants_of_main(repo, origin, run_tool):
    config_text = repo.read_file("main", "ci/variants.toml").replace('default = "13.5"', 'default = "14.0"')
    repo.commit("CUDA 14", {"ci/variants.toml": config_text + '[variants."14.0"]\n[variants."13.10"]\n'})
    repo("push", "--quiet", "origin", "main")
    run_tool("branch", "13.x")
    default, branches = read_default_and_branches(origin, "13.x")
    assert (default, branches["13.x"]) == ("13.10", ["13.4", "13.5", "13.10"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("11.8.x", "which releases 13.4, 13.5"),
        ("12.x", "no variant"),
        ("13.5.x", "default"),
        ("13.4.x", "does not list"),
    ],
)
def test_invalid_branch_name_is_rejected(origin, run_tool, name, message):
    origin("branch", "13.4.x", "main")
    refs = origin.list_refs()
    assert message in run_tool("branch", name, status=2)
    assert origin.list_refs() == refs


def test_each_branch_derives_versions_from_its_own_tags(repo):
    def get_version(package, variant):
        return get_package_version(package, repo.path / "package", Variant(variant, "", ""))

    repo("tag", "cuda-bindings-v102", repo.commit("Release", branch="12.9.x"))
    repo("tag", "cuda-bindings-v101", repo.commit("Release", {"other.py": "one\n"}))
    repo("tag", "cuda-core-v7", (tip := repo.commit("Release")))
    assert get_version("cuda-bindings", "13.4") == f"13.4.101.1+independent.g{tip[:7]}"
    assert get_version("cuda-core", "13.4") == f"{CORE_API_VERSION}.7.0+independent.cu13"
    repo("switch", "--quiet", "12.9.x")
    assert get_version("cuda-bindings", "12.9") == "12.9.102.0+independent"

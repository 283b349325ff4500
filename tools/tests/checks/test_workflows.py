# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Invariants of the workflows that neither actionlint nor zizmor checks."""

import re

import yaml

from tools import ROOT
from tools.release.plan import PACKAGES

WORKFLOW_TEXTS = {path.stem: path.read_text() for path in (ROOT / ".github/workflows").glob("*.yml")}
WORKFLOWS = {name: yaml.load(text, yaml.BaseLoader) for name, text in WORKFLOW_TEXTS.items()}
JOBS = [(workflow, job) for workflow in WORKFLOWS.values() for job in workflow["jobs"].values()]


def test_fork_pull_request_cannot_use_self_hosted_runner():
    conditions = [job.get("if") for _, job in JOBS if "self-hosted" in job["runs-on"]]
    assert conditions == [
        "github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository",
        "github.event_name != 'pull_request'",
    ]
    assert [name for name, text in WORKFLOW_TEXTS.items() if "self-hosted" in text] == ["ci"]
    assert set(WORKFLOWS["ci"]["on"]) == {"push", "pull_request", "workflow_dispatch"}


def test_write_tokens_come_from_app_and_are_not_exposed_to_pull_request_code():
    assert all(set(job.get("permissions", workflow["permissions"]).values()) == {"read"} for workflow, job in JOBS)
    assert "secrets." not in WORKFLOW_TEXTS["ci"] + WORKFLOW_TEXTS["backport-check"]
    checkouts = [
        step for step in WORKFLOWS["backport"]["jobs"]["backport"]["steps"] if "checkout" in step.get("uses", "")
    ]
    assert [step["with"]["ref"] for step in checkouts] == ["main"]
    event_fields = set(re.findall(r"github\.event\.pull_request\.(\w+)", WORKFLOW_TEXTS["backport"]))
    assert event_fields == {"number", "merged", "labels"}


def test_release_workflow_options_match_releasable_packages():
    assert WORKFLOWS["release"]["on"]["workflow_dispatch"]["inputs"]["package"]["options"] == PACKAGES


def test_gpu_job_installs_and_requires_frameworks():
    command = WORKFLOWS["ci"]["jobs"]["gpu"]["steps"][-1]["run"]
    assert {"--require-gpu", "--frameworks"} <= set(command.split())

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Publish a GitHub release. It remains a draft until every asset is uploaded, and is not modified afterwards."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..common.command import CommandError
from ..common.github import API_VERSION_HEADER, GitHubRepository
from ..common.release_branches import MAIN_BRANCH
from .index import ReleaseFile, ReleaseRecord
from .plan import Release

if TYPE_CHECKING:
    from githubkit_schemas.v2022_11_28.types import ReleaseTypeForResponse as GitHubRelease


def find_github_release(github: GitHubRepository, release: Release) -> GitHubRelease | None:
    # The "get a release by tag name" endpoint does not return drafts.
    candidates = github.list_all(github.rest.repos.list_releases)
    return next((candidate for candidate in candidates if candidate["tag_name"] == release.tag), None)


def publish_release(
    github: GitHubRepository, release: Release, notes: str, checksums: dict[Path, str]
) -> GitHubRelease:
    """Upload the files in `checksums` to the existing or a new draft, then publish the draft."""
    repos = github.rest.repos
    draft = find_github_release(github, release)
    if draft and not draft["draft"]:
        return draft  # Another run published it during the build.
    draft = draft or repos.create_release(github.owner, github.name, tag_name=release.tag, draft=True).json()
    expected_digests = {path.name: f"sha256:{digest}" for path, digest in checksums.items()}
    uploaded_names = set()
    for asset in github.list_all(repos.list_release_assets, draft["id"]):
        if asset["state"] == "uploaded" and (asset["name"], asset["digest"]) in expected_digests.items():
            uploaded_names.add(asset["name"])
        else:  # Delete `asset` if its upload is incomplete or it is from an earlier build.
            repos.delete_release_asset(github.owner, github.name, asset["id"])
    for path in checksums:
        if path.name not in uploaded_names:
            _upload_asset(github, draft, path, expected_digests[path.name])
    return repos.update_release(
        github.owner,
        github.name,
        draft["id"],
        tag_name=release.tag,
        name=release.title,
        body=notes,
        draft=False,
        make_latest="true" if release.branch == MAIN_BRANCH else "false",
    ).json()


def _upload_asset(github: GitHubRepository, draft: GitHubRelease, path: Path, digest: str) -> None:
    print(f"Uploading {path.name}", flush=True)
    asset = github.client.request(
        "POST",
        draft["upload_url"].partition("{")[0],  # The upload host differs from the API host.
        params={"name": path.name},
        content=path.read_bytes(),
        headers={**API_VERSION_HEADER, "Content-Type": "application/octet-stream"},
    ).json()
    # GitHub renames assets whose names contain special characters, and pip parses the version from the name.
    if (asset["name"], asset["digest"]) != (path.name, digest):
        raise CommandError(f"GitHub stored {path.name} ({digest}) as {asset['name']} ({asset['digest']}).")


def fetch_release_record(github: GitHubRepository, release: Release, github_release: GitHubRelease) -> ReleaseRecord:
    """Build the index record from the assets on GitHub, so that it describes the files that users download."""
    files = [
        ReleaseFile(asset["name"], asset["browser_download_url"], (asset["digest"] or "").removeprefix("sha256:"))
        for asset in github.list_all(github.rest.repos.list_release_assets, github_release["id"])
    ]
    return ReleaseRecord(release.package, release.number, release.versions, files)

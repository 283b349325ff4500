# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The static package index, stored on the branch that GitHub Pages serves.

    releases/TAG.json                  one record per completed release, from which the other files are rendered
    VARIANT/simple/PACKAGE/index.html  the simple repository API, with links to the GitHub release assets
    VARIANT/constraints.txt            pins of the newest releases

The pins are required because NVIDIA's packages have the same names, and pip selects the highest version of any index.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from html import escape

from ..common.command import CommandError
from ..common.git import Repository

INDEX_BRANCH = "gh-pages"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ReleaseFile:
    name: str
    url: str
    sha256: str

    @property
    def url_with_hash(self) -> str:
        return f"{self.url}#sha256={self.sha256}"


@dataclass(frozen=True)
class ReleaseRecord:
    """The content of releases/TAG.json. The field names, here and in ReleaseFile, are the JSON keys."""

    package: str
    number: int
    versions: dict[str, str]  # Maps a CUDA variant to the package version.
    files: list[ReleaseFile]

    def get_variant_files(self, variant: str) -> list[ReleaseFile]:
        version = self.versions.get(variant)
        return [file for file in self.files if file.name.removesuffix(".tar.gz").split("-")[1:2] == [version]]


def read_records(repo: Repository) -> dict[str, ReleaseRecord]:
    """Return the release records by tag, as of the last fetch."""
    tip = repo.resolve_remote_branch(INDEX_BRANCH)
    if not tip:
        return {}
    paths = repo.read_records("ls-tree", "--name-only", tip, "releases/")
    return {path.removeprefix("releases/").removesuffix(".json"): _read_record(repo, tip, path) for path in paths}


def _read_record(repo: Repository, commit: str, path: str) -> ReleaseRecord:
    try:
        fields = json.loads(repo.run("cat-file", "blob", f"{commit}:{path}"))
        if fields.pop("format") != FORMAT_VERSION:
            raise ValueError(f"only format {FORMAT_VERSION} is supported")
        return ReleaseRecord(**fields | {"files": [ReleaseFile(**file) for file in fields["files"]]})
    except (ValueError, KeyError, TypeError) as error:
        raise CommandError(f"{path} on {INDEX_BRANCH} is not a valid release record: {error}") from None


def find_newest_file(records: Iterable[ReleaseRecord], package: str, variant: str, pattern: str) -> ReleaseFile | None:
    """Return the most recently released file of `package` for `variant` whose name matches the glob `pattern`."""
    newest_first = sorted(records, key=lambda record: -record.number)
    files = (file for record in newest_first if record.package == package for file in record.get_variant_files(variant))
    return next((file for file in files if fnmatchcase(file.name, pattern)), None)


def add_record(repo: Repository, tag: str, record: ReleaseRecord) -> None:
    """Add `record`, render the index and push it."""
    repo.fetch()
    pages = _render_index([*read_records(repo).values(), record])
    pages[f"releases/{tag}.json"] = json.dumps({"format": FORMAT_VERSION, **asdict(record)}, indent=1) + "\n"
    empty_tree = repo.run("hash-object", "-w", "-t", "tree", "--stdin")
    parent = repo.resolve_remote_branch(INDEX_BRANCH) or repo.run("commit-tree", "-m", "Create the index", empty_tree)
    with repo.create_worktree(parent) as worktree:
        for path, text in pages.items():
            (worktree.path / path).parent.mkdir(parents=True, exist_ok=True)
            (worktree.path / path).write_text(text, encoding="utf-8")
        repo.push({f"refs/heads/{INDEX_BRANCH}": worktree.commit_all(f"Add {tag} to the index")})


def _render_index(records: list[ReleaseRecord]) -> dict[str, str]:
    records = sorted(records, key=lambda record: record.number)
    variants = sorted({variant for record in records for variant in record.versions})
    variant_links = {variant: f"{variant}/simple/" for variant in variants}
    pages = {".nojekyll": "", "index.html": _render_page("CUDA variants", variant_links)}
    for variant in variants:
        variant_records = [record for record in records if variant in record.versions]
        newest_versions = dict(sorted({record.package: record.versions[variant] for record in variant_records}.items()))
        pages[f"{variant}/constraints.txt"] = "".join(
            f"{package}=={version}\n" for package, version in newest_versions.items()
        )
        package_links = {package: f"{package}/" for package in newest_versions}
        pages[f"{variant}/simple/index.html"] = _render_page(f"CUDA {variant}", package_links)
        for package in newest_versions:
            file_links = {
                file.name: file.url_with_hash
                for record in variant_records
                if record.package == package
                for file in record.get_variant_files(variant)
            }
            pages[f"{variant}/simple/{package}/index.html"] = _render_page(package, file_links)
    return pages


def _render_page(title: str, links: dict[str, str]) -> str:
    anchors = "".join(f'<a href="{escape(url)}">{escape(text)}</a><br>\n' for text, url in links.items())
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8">'
        f'<meta name="pypi:repository-version" content="1.0"><title>{escape(title)}</title></head>\n'
        f"<body>\n{anchors}</body>\n</html>\n"
    )

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Check that every file declares a licence, per the REUSE specification, and that it matches ci/licences.toml."""

import codecs
import json
import re
import subprocess
import sys
import tomllib
from datetime import date
from pathlib import Path
from typing import Any

from reuse.comment import CommentStyle, EmptyCommentStyle, PythonCommentStyle, get_comment_style

from ..common.command import CommandError, create_parser, escape_unprintable, run_command
from ..common.git import Repository, get_subprocess_environment

POLICY_PATH = "ci/licences.toml"
FORMAT_VERSION = 1

# REUSE-IgnoreStart
_HEADER_TEMPLATE = "SPDX-FileCopyrightText: {year} {holder}\nSPDX-License-Identifier: {licence}"
# REUSE-IgnoreEnd
# The bytes that must precede the header: a BOM, a shebang or XML declaration, and an encoding declaration.
_PREAMBLE_PATTERN = rb"(?:\xef\xbb\xbf)?(?:(?:%b).*\n?)?(?:#.*coding[:=].*\n?)?"
# YAML or TOML front matter, which a site generator recognizes only at the start of a document.
_FRONT_MATTER_PATTERN = rb"(?:\xef\xbb\xbf)?(---|\+\+\+)[ \t]*\r?\n(?:.*\n)*?(?:\1|\.\.\.)[ \t]*(?:\r?\n|\Z)"
_DOCUMENT_SUFFIXES = (".md", ".markdown", ".mdx", ".html", ".rst")
# Phrases of the common licence notices. The words may be separated by line breaks and comment characters.
_LICENCE_NOTICE_PHRASES = (
    "public licen[cs]e",
    "free software",
    "(?:licen[cs]ed|released|distributed|available) under",
    "under the terms",
    "permission (?:is hereby granted|to use)",
    "redistribution and use",
    "all rights reserved",
    "public domain",
    "(?:apache|bsd|isc|mit|boost software|zlib)(?: style)? licen[cs]e",
    "creative commons",
    "[al]?gpl(?:v?[23])?",
)
_LICENCE_NOTICE_PATTERN = re.compile(
    rf"\b(?:{'|'.join(_LICENCE_NOTICE_PHRASES)})\b".replace(" ", r"\W{1,40}").encode(), re.I
)


def main(arguments: list[str]) -> int:
    parser = create_parser("spdx", __doc__)
    parser.add_argument("--fix", action="store_true", help="first add a header to each tracked file with no licence")
    options = parser.parse_args(arguments)
    repo = Repository(Path(Repository(options.repo).run("rev-parse", "--show-toplevel")))
    copyright_holder, licences = _load_policy(repo.path)

    report = _get_lint_report(repo)
    violations = []
    if options.fix:
        violations = _add_missing_headers(repo, report, copyright_holder, licences)
        report = _get_lint_report(repo)

    violations += _find_policy_violations(repo, report, licences)
    if not report["summary"]["compliant"]:
        violations += _run_reuse_lint(repo, "--lines").splitlines() or ["`reuse lint` failed."]
    print("\n".join(map(escape_unprintable, violations)) or f"{len(report['files'])} files match the licence policy.")
    return int(bool(violations))


def _add_missing_headers(repo: Repository, report: Any, copyright_holder: str, licences: dict[str, str]) -> list[str]:
    """Add a header to each tracked file without a licence, and return a message for each that has a notice in prose."""
    tracked_paths = set(repo.read_records("ls-files", "--cached"))
    messages = []
    for file in report["files"]:
        name, licence = file["path"], licences.get(Path(file["path"]).parts[0])
        # The licence of a file that has any notice must be determined manually.
        if not licence or name not in tracked_paths or file["spdx_expressions"] or file["copyrights"]:
            continue
        if match := _LICENCE_NOTICE_PATTERN.search((repo.path / name).read_bytes().replace(b"\0", b"")):
            notice = " ".join(match[0].decode(errors="replace").split())
            messages.append(f'{name}: may have a licence notice ("{notice}"). Add its header manually.')
        else:
            add_header(repo.path / name, copyright_holder, licence)
            print(f"Added a header to {escape_unprintable(name)}")
    return messages


def _load_policy(root: Path) -> tuple[str, dict[str, str]]:
    try:
        policy = tomllib.loads((root / POLICY_PATH).read_text(encoding="utf-8-sig"))
        if policy["format"] != FORMAT_VERSION:
            raise ValueError(f"only format {FORMAT_VERSION} is supported")
        return policy["holder"], policy["paths"]
    except (OSError, ValueError, KeyError) as error:
        raise CommandError(f"{POLICY_PATH} cannot be read: {error!r}") from None


def _run_reuse_lint(repo: Repository, output_option: str) -> str:
    command = [sys.executable, "-X", "utf8", "-m", "reuse"]
    command += ["--no-multiprocessing", "--root", ".", "lint", output_option]
    result = subprocess.run(
        command, cwd=repo.path, env=get_subprocess_environment(), capture_output=True, encoding="utf-8", check=False
    )
    if result.returncode and not result.stdout:
        raise CommandError(f"reuse failed:\n{result.stderr.strip()}")
    return result.stdout


def _get_lint_report(repo: Repository) -> Any:
    return json.loads(_run_reuse_lint(repo, "--json"))


def _find_policy_violations(repo: Repository, report: Any, licences: dict[str, str]) -> list[str]:
    top_level_paths = {
        path.partition("/")[0] for path in repo.read_records("ls-files", "--cached", "--others", "--exclude-standard")
    }
    violations = [
        f"{top_level_path}: has no entry in {POLICY_PATH}. Add its licence there."
        for top_level_path in top_level_paths - licences.keys()
    ]
    declarations = [
        (file["path"], expression["value"]) for file in report["files"] for expression in file["spdx_expressions"]
    ]
    for path in repo.path.glob("*/pyproject.toml"):
        if project := tomllib.loads(path.read_text(encoding="utf-8-sig")).get("project"):
            # A LicenseRef term covers third-party code that the wheel links statically, which is not in the repository.
            project_licence = str(project.get("license", "no licence in [project]")).partition(" AND LicenseRef-")[0]
            declarations.append((str(path.relative_to(repo.path)), project_licence))
    for name, licence in declarations:
        top_level_path = Path(name).parts[0]
        expected = licences.get(top_level_path, licence)
        if licence != expected:
            violations.append(
                f"{name}: declares {licence}, but {POLICY_PATH} specifies {expected} for {top_level_path}."
            )
    return sorted(violations)


def add_header(path: Path, copyright_holder: str, licence: str) -> None:
    """Insert the header and preserve all other bytes. `reuse annotate` would change line endings and drop comments."""
    content = path.read_bytes()
    text = _HEADER_TEMPLATE.format(year=date.today().year, holder=copyright_holder, licence=licence)
    style = _detect_comment_style(path, content)
    if not style:
        path.with_name(f"{path.name}.license").write_text(text + "\n", encoding="utf-8")
        return
    shebang_pattern = b"|".join(re.escape(prefix.encode()) for prefix in ["#!", *style.SHEBANGS])
    body = re.sub(b"\\A" + _PREAMBLE_PATTERN % shebang_pattern, b"", content)
    if path.suffix.lower() in _DOCUMENT_SUFFIXES and (front_matter := re.match(_FRONT_MATTER_PATTERN, content)):
        body = content[front_matter.end() :]
    preamble = content[: len(content) - len(body)]
    needs_newline = preamble.removeprefix(codecs.BOM_UTF8)[-1:] not in (b"", b"\n")
    header = ("\n" if needs_newline else "") + style.create_comment(text) + ("\n\n" if body else "\n")
    newline = "\r\n" if re.match(rb".*\r\n", content) else "\n"
    path.write_bytes(preamble + header.replace("\n", newline).encode() + body)


def _detect_comment_style(path: Path, content: bytes) -> type[CommentStyle] | None:
    """Return the comment style of `path`, or None if it has none or `content` has NUL bytes (binary or UTF-16)."""
    style = get_comment_style(path)
    if not style and (path.suffix == ".pxi" or content.startswith(b"#!")):
        return PythonCommentStyle
    return None if not style or issubclass(style, EmptyCommentStyle) or b"\0" in content else style


if __name__ == "__main__":
    sys.exit(run_command(main, sys.argv[1:]))

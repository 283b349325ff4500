# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Build the sdist and wheels of a release. A file is staged atomically, and only after it has passed its checks."""

import hashlib
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cudagen.variants import VARIANT_ENV_VAR

from ..common.command import CommandError
from ..common.git import Repository, get_subprocess_environment
from ..common.github import TOKEN_ENV_VARS
from . import index
from .plan import BINDINGS_PACKAGE, Release

BUILDERS = ("cibuildwheel", "local")
CHECKSUM_FILE_NAME = "SHA256SUMS"
UV_COMMAND = (sys.executable, "-m", "uv")


@dataclass(frozen=True)
class Wheel:
    version: str
    variants: tuple[str, ...]  # The CUDA variants that the wheel supports, oldest first.
    python_version: str
    platform: str

    @property
    def abi_tag(self) -> str:
        return f"cp{self.python_version.replace('.', '')}"

    @property
    def suffix_pattern(self) -> str:
        """A glob for the end of the file name. The manylinux tag is determined during the build."""
        return f"-{self.abi_tag}-{self.abi_tag}-*_{self.platform}.whl"

    def __str__(self) -> str:
        return f"{self.version} for Python {self.python_version} on {self.platform}"


class ReleaseArtifacts:
    def __init__(self, repo: Repository, release: Release, builder: str) -> None:
        self.repo, self.release, self.builder = repo, release, builder
        versions, config = release.versions, release.config
        self.staging_directory = repo.path / "dist/release" / f"{release.tag}-{release.source_commit[:10]}-{builder}"
        self.sdist = self.staging_directory / f"{release.directory_name}-{versions[config.default_variant]}.tar.gz"
        self.wheels = [
            Wheel(version, tuple(name for name in versions if versions[name] == version), python_version, machine)
            for version in dict.fromkeys(versions.values())
            for python_version in config.python_versions
            for machine in config.platforms
        ]

    def resolve_requirements(self) -> dict[tuple[Wheel, str], list[str]]:
        """Return the published packages that each wheel is checked with, by wheel and variant."""
        is_bindings = self.release.package == BINDINGS_PACKAGE
        return {
            (wheel, variant): [] if is_bindings else [self._get_bindings_requirement(wheel, variant)]
            for wheel in self.wheels
            for variant in wheel.variants
        }

    def _get_bindings_requirement(self, wheel: Wheel, variant: str) -> str:
        file = index.find_newest_file(self._release_records, BINDINGS_PACKAGE, variant, f"*{wheel.suffix_pattern}")
        if not file:
            raise CommandError(
                f"The index has no {BINDINGS_PACKAGE} for CUDA {variant}, Python {wheel.python_version} and "
                f"{wheel.platform}, which {self.release.package} requires. Release {BINDINGS_PACKAGE} first."
            )
        return f"{BINDINGS_PACKAGE} @ {file.url_with_hash}"

    @cached_property
    def _release_records(self) -> list[index.ReleaseRecord]:
        return list(index.read_records(self.repo).values())

    def _find_wheel_file(self, wheel: Wheel, directory: Path) -> Path | None:
        return next(directory.glob(f"{self.release.directory_name}-{wheel.version}{wheel.suffix_pattern}"), None)

    def list_unstaged_wheels(self, *, is_native: bool) -> list[Wheel]:
        """Return the unstaged wheels of this machine's platform if `is_native`, or else of the other platforms."""
        unstaged = [wheel for wheel in self.wheels if not self._find_wheel_file(wheel, self.staging_directory)]
        return [wheel for wheel in unstaged if (wheel.platform == platform.machine()) == is_native]

    def build(self, commit: str) -> None:
        """Build and stage the sdist of `commit`, then build and stage this platform's wheels from the sdist."""
        requirements = self.resolve_requirements()
        self.staging_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="cuda-python-") as temporary_directory:
            # The version is derived from the tag, which must not yet exist in the user's repository, so tag a clone.
            clone = Repository(Path(temporary_directory, "clone"))
            self.repo.run("clone", "--quiet", "--shared", "--no-checkout", "--no-tags", ".", str(clone.path))
            clone.run("checkout", "--quiet", "--detach", commit)
            clone.run("update-ref", f"refs/tags/{self.release.tag}", commit)
            if not self.sdist.exists():
                self._build_sdist(clone.path, Path(temporary_directory, "sdist"))
            for wheel in self.list_unstaged_wheels(is_native=True):
                with tempfile.TemporaryDirectory(dir=temporary_directory) as build_directory:
                    wheel_path = self._build_wheel(wheel, clone.path, Path(build_directory))
                    for variant in wheel.variants:
                        venv = Path(build_directory, variant)
                        self._check_install(wheel, variant, wheel_path, requirements[wheel, variant], clone.path, venv)
                    self._stage_file(wheel_path)

    def _build_sdist(self, source_root: Path, output_directory: Path) -> None:
        package_directory = source_root / self.release.directory_name
        command = (*UV_COMMAND, "build", "--sdist", "--out-dir", output_directory, package_directory)
        _run_step(f"Building {self.sdist.name}", command, source_root, self.release.config.default_variant)
        if not (output_directory / self.sdist.name).exists():
            raise CommandError(f"The build produced {_format_file_names(output_directory)}, not {self.sdist.name}.")
        self._stage_file(output_directory / self.sdist.name)

    def _build_wheel(self, wheel: Wheel, source_root: Path, build_directory: Path) -> Path:
        output_directory, variant = build_directory / "wheel", wheel.variants[-1]
        command: tuple[str | Path, ...]
        if self.builder == "local":
            # When it builds from an archive, uv rejects a wheel whose version differs from that in the archive name.
            shutil.unpack_archive(self.sdist, build_directory, filter="data")
            unpacked_sdist = build_directory / self.sdist.name.removesuffix(".tar.gz")
            command = (*UV_COMMAND, "build", "--wheel", "--python", wheel.python_version)
            command += ("--out-dir", output_directory, unpacked_sdist)
        else:
            command = (sys.executable, "-m", "cibuildwheel", "--only", f"{wheel.abi_tag}-manylinux_{wheel.platform}")
            command += ("--config-file", source_root / "ci/cibuildwheel.toml")
            command += ("--output-dir", output_directory, self.sdist)
        _run_step(f"Building {wheel}", command, build_directory, variant)
        wheel_path = self._find_wheel_file(wheel, output_directory)
        if not wheel_path:
            raise CommandError(f"The build produced {_format_file_names(output_directory)}, not {wheel}.")
        with zipfile.ZipFile(wheel_path) as archive:
            licence_texts = [archive.read(name) for name in archive.namelist() if ".dist-info/licenses/" in name]
        if (source_root / self.release.directory_name / "LICENSE").read_bytes() not in licence_texts:
            raise CommandError(f"{wheel_path.name} does not contain {self.release.directory_name}/LICENSE.")
        return wheel_path

    def _check_install(
        self, wheel: Wheel, variant: str, wheel_path: Path, extra_requirements: list[str], source_root: Path, venv: Path
    ) -> None:
        package = self.release.package
        if package == BINDINGS_PACKAGE:
            extra, script = "all", "installed_bindings.py"
        else:
            extra, script = f"cu{variant.partition('.')[0]}", "installed_core.py"
        requirements = [f"{package}[{extra}] @ {wheel_path.as_uri()}", *extra_requirements]
        python = venv / "bin/python"
        commands: dict[str, tuple[str | Path, ...]] = {
            "environment": (*UV_COMMAND, "venv", "--quiet", "--python", wheel.python_version, venv),
            "install": (*UV_COMMAND, "pip", "install", "--python", python, *requirements),
            "run": (python, "-I", source_root / "tools/checks" / script),
        }
        for step, command in commands.items():
            _run_step(f"Checking {wheel} with CUDA {variant}: {step}", command, venv.parent, variant)

    def _stage_file(self, path: Path) -> None:
        partial_path = Path(shutil.copy(path, self.staging_directory / f"{path.name}.part"))
        partial_path.replace(self.staging_directory / path.name)

    def write_checksums(self) -> dict[Path, str]:
        """Write SHA256SUMS, and return the SHA-256 digest of every file to upload, including SHA256SUMS."""
        wheel_paths = filter(None, (self._find_wheel_file(wheel, self.staging_directory) for wheel in self.wheels))
        checksums = {path: _compute_sha256(path) for path in [self.sdist, *wheel_paths]}
        checksum_file = self.staging_directory / CHECKSUM_FILE_NAME
        text = "".join(f"{digest}  {path.name}\n" for path, digest in checksums.items())
        checksum_file.write_text(text, encoding="utf-8")
        return checksums | {checksum_file: _compute_sha256(checksum_file)}


def _run_step(description: str, command: tuple[str | Path, ...], working_directory: Path, variant: str) -> None:
    print(description, flush=True)
    # A build runs third-party code from the package index, which must not be able to read the GitHub token.
    environment = {name: value for name, value in get_subprocess_environment().items() if name not in TOKEN_ENV_VARS}
    if subprocess.run(
        command, cwd=working_directory, env=environment | {VARIANT_ENV_VAR: variant}, check=False
    ).returncode:
        raise CommandError(f"{description} failed; see the output above. The next run reuses the staged wheels.")


def _format_file_names(directory: Path) -> str:
    return ", ".join(sorted(path.name for path in directory.glob("[!.]*"))) or "no files"


def _compute_sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()

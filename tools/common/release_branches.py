# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The release branches and their CUDA variants, as ci/variants.toml defines them at a specific commit."""

import tomllib
from dataclasses import dataclass

from .command import CommandError
from .git import Repository

MAIN_BRANCH = "main"
CONFIG_PATH = "ci/variants.toml"


@dataclass(frozen=True)
class ReleaseBranchConfig:
    default_variant: str
    python_versions: list[str]
    platforms: list[str]
    variants: list[str]  # Sorted by ascending CUDA version.
    maintenance_branches: dict[str, list[str]]  # Maps a branch name to the variants that it releases.

    @classmethod
    def load(cls, repo: Repository, commit: str) -> "ReleaseBranchConfig":
        return cls.parse(repo.run("cat-file", "blob", f"{commit}:{CONFIG_PATH}") + "\n")

    @classmethod
    def parse(cls, text: str) -> "ReleaseBranchConfig":
        try:
            document = tomllib.loads(text.removeprefix("\ufeff"))
            variants = sorted(document["variants"], key=lambda name: [int(field) for field in name.split(".")])
            config = cls(
                document["default"], document["pythons"], document["platforms"], variants, document["branches"]
            )
        except KeyError as key:
            raise CommandError(f"{CONFIG_PATH} is missing the key {key}.") from None
        except ValueError as error:
            raise CommandError(f"{CONFIG_PATH} cannot be parsed: {error}") from None
        for branch, branch_variants in config.maintenance_branches.items():
            if not isinstance(branch_variants, list) or not branch_variants:
                raise CommandError(
                    f'{CONFIG_PATH}: the entry for {branch} must list its variants, as in "12.9.x" = ["12.9"].'
                )
        return config

    def get_released_variants(self, branch: str) -> list[str]:
        """Return the variants that `branch` releases. Main releases those that no maintenance branch lists."""
        branches = self.maintenance_branches
        if branch == MAIN_BRANCH:
            return [name for name in self.variants if not any(name in names for names in branches.values())]
        if branch not in branches:
            raise CommandError(f"{branch} is not a release branch. Switch to {' or '.join([MAIN_BRANCH, *branches])}.")
        return [name for name in self.variants if name in branches[branch]]

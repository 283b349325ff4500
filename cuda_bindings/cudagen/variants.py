# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The CUDA variants of variants.toml, and the toolkit wheels that provide the headers of each."""

import os
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path

VARIANT_ENV_VAR = "CUDA_PYTHON_VARIANT"
VARIANTS_CONFIG = tomllib.loads(Path(__file__).with_name("variants.toml").read_text(encoding="utf-8-sig"))


@dataclass(frozen=True)
class Variant:
    name: str
    toolkit: str
    reference: str
    extras: dict[str, str] = field(default_factory=dict)
    floating: dict[str, str] = field(default_factory=dict)
    newer: dict[str, str] = field(default_factory=dict)

    @property
    def major(self) -> int:
        return int(self.name.partition(".")[0])

    def format_toolkit_requirement(self, extras: Iterable[str]) -> str:
        return f"cuda-toolkit[{','.join(sorted({self.extras.get(extra, extra) for extra in extras}))}]"

    def get_requirements(self, extras: Iterable[str]) -> list[str]:
        """Return pinned requirements for the wheels that provide the toolkit `extras`."""
        extras = sorted(extras)
        pins = [pin for extra in extras if (pin := (self.floating | self.newer).get(extra))]
        return [f"{self.format_toolkit_requirement({*extras} - {*self.newer})}=={self.toolkit}", *pins]

    def resolve_library_variant(self, name: str) -> "Variant":
        """Return the variant against which `since` and `until` are evaluated: the header version of library `name`."""
        if name not in self.newer:
            return self
        wheel, _, version = self.newer[name].partition("==")
        if version not in [distribution.version for distribution in metadata.distributions(name=wheel)]:
            raise SystemExit(
                f"CUDA {self.name} requires {self.newer[name]} for the {name} header. Install that wheel first."
            )
        return replace(self, name=version.rpartition(".")[0])

    def find_include_directories(self) -> list[Path]:
        """Return the include directories of the installed toolkit wheels. A system toolkit is never used."""
        for toolkit in metadata.distributions(name="cuda-toolkit"):
            if toolkit.version == self.toolkit:
                return sorted(Path(str(toolkit.locate_file("nvidia"))).glob("*/include"))
        raise SystemExit(
            f"The CUDA {self.name} headers are not installed. Build with build isolation, "
            f"or first install cuda-toolkit=={self.toolkit} with the extras listed in the specs."
        )


VARIANTS = {name: Variant(name, **fields) for name, fields in VARIANTS_CONFIG["variants"].items()}


def get_selected_variant() -> Variant:
    name = os.environ.get(VARIANT_ENV_VAR) or VARIANTS_CONFIG["default"]
    if name not in VARIANTS:
        raise SystemExit(f"{VARIANT_ENV_VAR}={name} is not a variant. Choose one of {', '.join(VARIANTS)}.")
    return VARIANTS[name]

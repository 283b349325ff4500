# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runtime modules that both packages need.

Neither package may import the other's private modules, so the build copies these into a private subpackage of each.
"""

from pathlib import Path

# The subpackage that receives the modules, by distribution.
DESTINATION_DIRECTORIES = {"cuda-bindings": "cuda/bindings/_internal", "cuda-core": "cuda/core/_base"}


def read_shared_modules(package: str) -> dict[str, str]:
    """Return the source of each shared module, keyed by its path in the distribution `package`."""
    paths = Path(__file__).parent.glob("[!_]*.py")
    return {f"{DESTINATION_DIRECTORIES[package]}/{path.name}": path.read_text("utf-8") for path in paths}

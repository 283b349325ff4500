# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Generates type stubs for handwritten Cython modules from their annotations and docstrings.

python -m cudagen.build_support.pyx_stubs SOURCE_DIRECTORY OUTPUT_DIRECTORY
"""

import logging
import sys
from pathlib import Path

from stubgen_pyx import StubgenPyx


def generate_stubs(source_directory: Path) -> dict[str, str]:
    """Return the stub of each .pyx file under `source_directory`, keyed by the relative path of the .pyi file."""
    # stubgen_pyx warns about each C type that it cannot resolve. No such type occurs in a Python signature.
    logging.getLogger("stubgen_pyx").setLevel(logging.ERROR)
    converter = StubgenPyx()
    files = {}
    for path in sorted(source_directory.rglob("*.pyx")):
        pxd_path = path.with_suffix(".pxd")
        pxd_text = pxd_path.read_text("utf-8") if pxd_path.exists() else None
        name = path.relative_to(source_directory).with_suffix(".pyi").as_posix()
        files[name] = converter.convert_str(path.read_text("utf-8"), pxd_text, path)
    return files


if __name__ == "__main__":
    for name, text in generate_stubs(Path(sys.argv[1])).items():
        stub_path = Path(sys.argv[2], name)
        stub_path.parent.mkdir(parents=True, exist_ok=True)
        stub_path.write_text(text, encoding="utf-8")

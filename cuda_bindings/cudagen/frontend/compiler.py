# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the C compiler on the headers of one library."""

import os
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..spec import Spec
from ..toolkit import find_include_directories
from ..variants import Variant

FOREIGN_TYPES_HEADER = "foreign_types.h"


@dataclass(frozen=True)
class HeaderCompiler:
    temporary_directory: Path
    include_directories: list[Path]
    preamble: str  # C source that includes the library's headers.

    def compile(self, source: str, *flags: str | Path) -> str:
        """Run the compiler on `preamble` followed by `source`, and return its standard output."""
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
        include_flags = [f"-I{path}" for path in (self.temporary_directory, *self.include_directories)]
        command = [*compiler, *include_flags, "-x", "c", "-", *flags]
        return subprocess.run(
            command, input=self.preamble + source, stdout=subprocess.PIPE, encoding="utf-8", check=True
        ).stdout

    def evaluate_constants(self, expressions: list[str]) -> list[int]:
        """Compile and run a program that prints the values of the integer constant `expressions`."""
        initializers = "".join(f"{{({expression}) > 0, (long long)({expression})}},\n" for expression in expressions)
        program = self.temporary_directory / "evaluate"
        self.compile(
            "#include <stddef.h>\n#include <stdio.h>\n"
            f"int main(void) {{ const long long values[][2] = {{{initializers}}};\n"
            "for (size_t i = 0; i < sizeof values / sizeof *values; i++)\n"
            'printf(values[i][0] ? "%llu\\n" : "%lld\\n", values[i][1]); }\n',
            "-w",
            "-o",
            program,
        )
        return [*map(int, subprocess.run([program], stdout=subprocess.PIPE, check=True).stdout.split())]


@contextmanager
def create_header_compiler(spec: Spec, variant: Variant) -> Iterator[HeaderCompiler]:
    """Yield a compiler for the headers of `spec`, with an empty stub file for each of `spec.foreign_headers`."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for header in spec.foreign_headers:
            (directory / header).parent.mkdir(exist_ok=True)
            (directory / header).touch()
        typedefs = "".join(f"typedef {type} {alias};\n" for alias, type in spec.foreign_types.items())
        (directory / FOREIGN_TYPES_HEADER).write_text(f"#include <stdint.h>\n{typedefs}", encoding="utf-8")
        preamble = "".join(f"#define {macro}\n" for macro in spec.defines)
        preamble += "".join(f"#include <{header}>\n" for header in (FOREIGN_TYPES_HEADER, *spec.headers))
        preamble += "".join(f"{declaration};\n" for declaration in spec.declarations)
        yield HeaderCompiler(directory, find_include_directories(variant), preamble)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The setuptools build of both packages: generates sources, then compiles the modules whose inputs changed."""

import copy
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import Cython
import setuptools
from Cython.Build.Dependencies import DependencyTree
from Cython.Compiler.Main import CompilationOptions, Context, default_options
from setuptools.command.build_ext import build_ext

from ..shared import read_shared_modules
from ..toolkit import find_include_directories, find_static_library
from ..variants import Variant
from .flags import C_FLAGS, CYTHON_DIRECTIVES
from .version import get_package_version

SOURCE_DIRECTORY = Path("src")
INCLUDE_DIRECTORY = Path(__file__).parent.with_name("include")
# -Werror is opt-in, so that a warning from a newer compiler does not fail a user's installation.
WARNINGS_ARE_ERRORS = os.environ.get("CUDA_PYTHON_WERROR") == "1"


def setup_package(
    package: str,
    variant: Variant,
    *,
    generate_files: Callable[[], dict[str, str]],
    generated_modules: list[str],
    package_directory: str,
    include_directories: tuple[Path, ...] = (),
    directives: tuple[str, ...] = (),
    static_libraries: dict[str, str] | None = None,
    module_flags: dict[str, list[str]] | None = None,
    **metadata: Any,
) -> None:
    """Build `package`.

    `generate_files` returns the text of each generated file, keyed by path. Files under `package_directory` are copied
    into the wheel, except for .pyx files, which are compiled as `generated_modules`. `include_directories` extends the
    search path of .pxd files and C headers, and `directives` extends the Cython directives. `static_libraries` maps a
    module name to the toolkit's static library that the module links. `module_flags` maps a module name to C compiler
    flags that override `C_FLAGS`.
    """
    version = get_package_version(package, Path.cwd(), variant)
    build_directory = Path("build", f"{variant.name}-{sys.implementation.cache_tag}{sys.abiflags}")
    # Sanitizer builds use -O0, which preserves every memory access and compiles several times faster.
    if is_sanitized := "-fsanitize" in os.environ.get("CFLAGS", ""):
        build_directory = build_directory.with_name(f"{build_directory.name}-sanitized")
    generated_directory = build_directory / "generated"
    search_path = [SOURCE_DIRECTORY, generated_directory, *include_directories]
    directive_list = ",".join([CYTHON_DIRECTIVES, *directives])

    class BuildExtensions(build_ext):
        def get_outputs(self) -> list[str]:
            return [*super().get_outputs(), *self.generated_outputs]

        def run(self) -> None:
            # An editable install copies `get_outputs()` into its link tree, so nothing is written to src/.
            self.inplace = False
            self.generated_outputs: list[str] = []
            files = generate_files() | read_shared_modules(package)
            files[f"{package_directory}/_version.py"] = _format_version_module(version)
            shutil.rmtree(generated_directory, ignore_errors=True)
            for name, text in files.items():
                _write_file(generated_directory / name, text)
                if name.startswith(package_directory) and not name.endswith(".pyx"):
                    _write_file(Path(self.build_lib, name), text)
                    self.generated_outputs.append(str(Path(self.build_lib, name)))
            for extension in self.extensions:
                extension.sources = [str(_find_source(extension.name, search_path))]
                extension.include_dirs = [
                    *map(str, [*search_path, INCLUDE_DIRECTORY, *find_include_directories(variant)])
                ]
                if static_libraries and extension.name in static_libraries:
                    extension.extra_objects = [str(find_static_library(static_libraries[extension.name], variant))]
                    extension.libraries += ["rt", "pthread"]
                    # Prevent symbol interposition, in both directions, with a shared libcudart in the same process.
                    extension.extra_link_args += ["-Wl,--exclude-libs,ALL", "-Wl,-Bsymbolic"]
            self.digests = _compute_digests(self.extensions, search_path, variant, directive_list)
            self.extensions.sort(key=lambda extension: -Path(extension.sources[0]).stat().st_size)
            self.parallel = len(os.sched_getaffinity(0))
            super().run()

        def build_extension(self, extension: setuptools.Extension) -> None:
            module_path = Path(self.get_ext_fullpath(extension.name))
            cached_module = build_directory / "modules" / extension.name / self.digests[extension.name]
            if cached_module.exists():
                module_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(cached_module, module_path)
                return
            shutil.rmtree(cached_module.parent, ignore_errors=True)
            cached_module.parent.mkdir(parents=True)
            c_extension = copy.copy(extension)
            c_source = _run_cython(extension, search_path, directive_list, cached_module.with_name("module.c"))
            c_extension.sources = [str(c_source)]
            super().build_extension(c_extension)
            # The rename is atomic, so an interrupted build cannot leave a truncated module in the cache.
            Path(shutil.copy(module_path, cached_module.with_suffix(".part"))).replace(cached_module)

    # Delete the previous output, so that the wheel includes no module whose source has been removed.
    shutil.rmtree(build_directory / "lib", ignore_errors=True)
    handwritten_modules = [
        ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts) for path in SOURCE_DIRECTORY.rglob("*.pyx")
    ]
    link_flags = [] if is_sanitized else ["-s"]
    final_flags = ["-O0", "-g1"] * is_sanitized + ["-Werror"] * WARNINGS_ARE_ERRORS
    setuptools.setup(
        version=version,
        ext_modules=[
            setuptools.Extension(
                name,
                [],
                extra_compile_args=C_FLAGS + (module_flags or {}).get(name, []) + final_flags,
                extra_link_args=[*link_flags],
                libraries=["dl", "m"],
            )
            for name in sorted(handwritten_modules + generated_modules)
        ],
        cmdclass={"build_ext": BuildExtensions},
        options={
            "build": {
                "build_base": str(build_directory),
                "build_lib": str(build_directory / "lib"),
                "build_temp": str(build_directory),
            },
            "editable_wheel": {"mode": "strict"},
        },
        **metadata,
    )


def _find_source(module: str, search_path: list[Path]) -> Path:
    relative_path = Path(*module.split(".")).with_suffix(".pyx")
    return next(path for directory in search_path if (path := directory / relative_path).exists())


def _compute_digests(
    extensions: list[setuptools.Extension], search_path: list[Path], variant: Variant, directive_list: str
) -> dict[str, str]:
    """Return a hash of the build inputs of each extension, keyed by module name.

    Modification times are unusable, because an isolated build reinstalls Cython and the headers.
    """
    dependency_tree = DependencyTree(
        Context([*map(str, search_path)], {}, options=CompilationOptions(default_options)), quiet=True
    )
    flags = [os.environ.get(name) for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")]
    common_inputs = repr((Cython.__version__, sys.version, directive_list, variant.toolkit, flags)).encode()
    common_inputs += b"".join(
        path.read_bytes() for path in sorted([*SOURCE_DIRECTORY.rglob("*.h"), *INCLUDE_DIRECTORY.glob("*.h")])
    )
    digests = {}
    for extension in extensions:
        inputs = sorted(Path(path).read_bytes() for path in dependency_tree.all_dependencies(*extension.sources))
        digests[extension.name] = hashlib.sha256(
            b"\0".join([common_inputs, repr(extension.extra_compile_args).encode(), *inputs])
        ).hexdigest()
    return digests


def _run_cython(
    extension: setuptools.Extension, search_path: list[Path], directive_list: str, output_path: Path
) -> Path:
    command = [
        sys.executable,
        "-m",
        "cython",
        "-X",
        directive_list,
        *(f"-I{directory}" for directory in search_path),
        *["-Werror"] * WARNINGS_ARE_ERRORS,
    ]
    subprocess.run([*command, "--module-name", extension.name, "-o", output_path, *extension.sources], check=True)
    return output_path


def _format_version_module(version: str) -> str:
    public_version, _, local_label = version.partition("+")
    fields = (*map(int, public_version.split(".")), local_label)
    return f"__version__ = version = {version!r}\n__version_tuple__ = version_tuple = {fields!r}\n"


def _write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The versions and paths of the loaded CUDA Toolkit libraries, and of their headers and libdevice."""

import functools
import os
import re
from pathlib import Path

from cuda.bindings import driver, nvrtc
from cuda.core._base.errors import handle_return

Version = tuple[int, int]
PACKAGE_INCLUDE_DIRECTORY = Path(__file__).parent / "include"
# For each toolkit component, a header whose presence identifies that component's include directory.
SENTINEL_HEADERS = {"cudart": "cuda_fp16.h", "nvcc": "crt/mma.h", "cccl": "cuda/std/cstdint"}


@functools.cache
def get_library_path(name: str) -> Path:
    """Return the path of "nvrtc", "nvJitLink" or "nvvm".

    Call a function of the library first, so that a missing library is reported with the bindings' error message.
    """
    from cuda.pathfinder import load_nvidia_dynamic_lib

    return Path(load_nvidia_dynamic_lib(name).abs_path or "").resolve()


@functools.cache
def get_nvrtc_version() -> Version:
    major, minor = handle_return(nvrtc.nvrtcVersion(), "reading NVRTC's version")
    return major, minor


def get_driver_version() -> Version:
    return divmod(int(handle_return(driver.cuDriverGetVersion(), "reading the driver's version")) // 10, 100)


def format_version(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


def get_cache_directory(name: str) -> Path:
    cache_home = os.environ.get("XDG_CACHE_HOME", "")
    if not cache_home.startswith("/"):
        cache_home = os.path.expanduser("~/.cache")  # noqa: PTH111
    return _join_cache_path(cache_home, name)


@functools.lru_cache(maxsize=8)
def _join_cache_path(cache_home: str, name: str) -> Path:
    return Path(cache_home, "cuda-python", name)


def get_bundled_header_directory() -> Path:
    """Return the directory into which NVRTC 13.3 and later extract their bundled headers."""
    return get_cache_directory("nvrtc-bundled-headers")


def has_bundled_headers() -> bool:
    return get_nvrtc_version() >= (13, 3)


@functools.cache
def find_header_directories() -> dict[str, Path]:
    """Return the include directory of each installed component in SENTINEL_HEADERS.

    Prefer the installation of the loaded NVRTC, then any installation with the same major version.
    """
    from cuda.pathfinder import find_nvidia_header_directory

    major = get_nvrtc_version()[0]
    root = get_library_path("nvrtc").parent.parent
    # CUDA 12 wheels each have an include directory. CUDA 13 wheels, conda and the installers share one.
    wheel_directories = [root.parent / f"cuda_{wheel}" / "include" for wheel in ("runtime", "nvcc", "cccl")]
    candidates = [
        root / "include",
        root / "include" / "cccl",
        *(wheel_directories if root.name == "cuda_nvrtc" else ()),
    ]
    directories = {}
    for component, sentinel in SENTINEL_HEADERS.items():
        if directory := next((candidate for candidate in candidates if (candidate / sentinel).is_file()), None):
            directories[component] = directory
        elif not has_bundled_headers() and (fallback := find_nvidia_header_directory(component)):
            version = read_header_version(Path(fallback))
            if version is None or version[0] == major:
                directories[component] = Path(fallback)
    return directories


def read_header_version(directory: Path) -> Version | None:
    """Return the version of the toolkit that contains the include directory `directory`, or None."""
    for file in (directory / "cuda_runtime_api.h", directory.parent / "cuda_runtime_api.h"):
        if file.is_file() and (match := re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", file.read_bytes())):
            return divmod(int(match[1]) // 10, 100)
    return None


def format_install_command(*extras: str) -> str:
    return f'pip install "cuda-toolkit[{",".join(extras)}]=={format_version(get_nvrtc_version())}.*"'


def format_header_install_command() -> str:
    return format_install_command("cudart", "cccl", "nvcc" if get_nvrtc_version() < (13, 0) else "crt")


def find_libdevice() -> Path:
    from cuda.pathfinder import find_bitcode_lib

    root = get_library_path("nvvm").parent.parent
    candidates = [directory / "libdevice" / "libdevice.10.bc" for directory in (root, root / "nvvm")]
    return next(filter(Path.is_file, candidates), None) or Path(find_bitcode_lib("device"))

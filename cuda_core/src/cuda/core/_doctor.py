# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Installation diagnostics: report each component, detect version mismatches and print a fix for each problem."""

import importlib.metadata
import platform
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cuda.bindings
import cuda.core
from cuda.bindings import driver, nvrtc, nvvm
from cuda.core._base.errors import handle_return
from cuda.core._base.version_check import CUDA_MAJOR
from cuda.core._device import Device
from cuda.core._program import toolkit
from cuda.core._program.backends.nvjitlink import get_nvjitlink_version
from cuda.core._program.cache import cached_compile
from cuda.core._program.program import Program
from cuda.core._program.toolkit import format_version

REINSTALL_FIX = (
    "pip uninstall -y cuda-core cuda-bindings, until neither is found; then, in a checkout: "
    f'pip install ./cuda_bindings "./cuda_core[cu{CUDA_MAJOR}]"'
)
MIN_DRIVER = {"12": ((12, 4), 550), "13": ((13, 0), 580)}[CUDA_MAJOR]
DRIVER_UPGRADE_FIX = f"install release {MIN_DRIVER[1]} or later of NVIDIA's driver, then check it with: nvidia-smi"
TEST_SOURCE = "#include <stdint.h>\n#include <cuda_fp16.h>\n__global__ void k(__half* x, int32_t n) { *x = n; }"


class Finding(NamedTuple):
    """One line of the report. It is a problem if `fix` is not empty."""

    text: str
    fix: str = ""


def check_packages() -> Iterator[Finding]:
    yield Finding(f"Python {platform.python_version()}, {sys.executable}")
    for name, package in (("cuda-core", cuda.core), ("cuda-bindings", cuda.bindings)):
        directory = Path(package.__path__[0])
        vendor = "" if "+independent" in package.__version__ else " (NVIDIA's)"
        yield Finding(f"{name} {package.__version__}{vendor}, {directory}")
        site_directory = directory.parent.parent
        installed = [*importlib.metadata.distributions(name=name, path=[str(site_directory)])]
        if other_versions := [
            distribution.version for distribution in installed if distribution.version != package.__version__
        ]:
            yield Finding(f"{name} {', '.join(other_versions)} is installed in the same directory", REINSTALL_FIX)
        elif installed and installed[0].files:
            recorded_files = {site_directory / file for file in installed[0].files}
            modules = [file for file in directory.rglob("*") if file.suffix in (".py", ".so")]
            if unrecorded_files := sorted(set(modules) - recorded_files):
                count, example = len(unrecorded_files), unrecorded_files[0]
                problem = f"{count} files from another {name} installation are present, such as {example}"
                yield Finding(problem, f"delete {directory}; {REINSTALL_FIX}")


def check_driver() -> Iterator[Finding]:
    version = toolkit.get_driver_version()
    yield Finding(f"for CUDA {format_version(version)}")
    if version < MIN_DRIVER[0]:
        yield Finding(
            f"this cuda-core requires a driver for CUDA {format_version(MIN_DRIVER[0])} or later", DRIVER_UPGRADE_FIX
        )


def check_devices() -> Iterator[Finding]:
    handle_return(driver.cuInit(0), "initializing the driver")
    for index in range(handle_return(driver.cuDeviceGetCount())):
        device = Device(index)
        yield Finding(
            f"{index}: {device.name}, sm_{device.arch}, {handle_return(driver.cuDeviceTotalMem(index)) >> 20} MiB"
        )
        status, supported = nvrtc.nvrtcGetSupportedArchs() if _has_nvrtc() else (1, [])
        if not status and int(device.arch) not in supported:
            is_old = int(device.arch) < min(supported)
            downgrade_command = 'CUDA_PYTHON_VARIANT=12.9 pip install ./cuda_bindings "./cuda_core[cu12]"'
            yield Finding(
                f"NVRTC cannot compile for sm_{device.arch}",
                downgrade_command if is_old else _format_upgrade_command("nvrtc"),
            )


def _has_nvrtc() -> bool:
    try:
        return bool(toolkit.get_nvrtc_version())
    except RuntimeError:
        return False


def _format_upgrade_command(extras: str) -> str:
    return f'pip install --upgrade "cuda-toolkit[{extras}]=={CUDA_MAJOR}.*"'


def check_nvrtc() -> Iterator[Finding]:
    version = toolkit.get_nvrtc_version()
    yield Finding(f"{format_version(version)}, {toolkit.get_library_path('nvrtc')}")
    if str(version[0]) != CUDA_MAJOR:
        yield Finding(f"cuda-core requires NVRTC for CUDA {CUDA_MAJOR}", _format_upgrade_command("nvrtc"))


def check_nvjitlink() -> Iterator[Finding]:
    with warnings.catch_warnings(action="ignore"):
        version = get_nvjitlink_version()
    if version is None:
        yield Finding(
            "not found; the driver's linker is used, which does not support LTO", _format_upgrade_command("nvjitlink")
        )
        return
    yield Finding(f"{format_version(version)}, {toolkit.get_library_path('nvJitLink')}")
    if _has_nvrtc() and version < toolkit.get_nvrtc_version():
        yield Finding(
            "nvJitLink is older than NVRTC and cannot link NVRTC's output", toolkit.format_install_command("nvjitlink")
        )


def check_nvvm() -> Iterator[Finding]:
    yield Finding(f"IR {format_version(nvvm.ir_version()[:2])}, {toolkit.get_library_path('nvvm')}")


def check_headers() -> Iterator[Finding]:
    directories = toolkit.find_header_directories()
    for component in toolkit.SENTINEL_HEADERS:
        if component in directories:
            version = toolkit.read_header_version(directories[component])
            yield Finding(
                f"{component} {format_version(version)}, {directories[component]}"
                if version
                else f"{component}, {directories[component]}"
            )
            if component == "cudart" and version and version != toolkit.get_nvrtc_version():
                yield Finding(
                    f"NVRTC is {format_version(toolkit.get_nvrtc_version())}", toolkit.format_header_install_command()
                )
        elif toolkit.has_bundled_headers():
            yield Finding(f"{component}: bundled with NVRTC, in {toolkit.get_bundled_header_directory()}")
        else:
            yield Finding(f"{component}: not found", toolkit.format_header_install_command())
    arch = handle_return(nvrtc.nvrtcGetSupportedArchs())[-1]
    Program(TEST_SOURCE, "c++", {"arch": f"sm_{arch}", "no_cache": True}).compile("cubin")
    yield Finding("a test kernel that includes these headers compiles")


def check_cache() -> Iterator[Finding]:
    directory = toolkit.get_cache_directory("compile-cache")
    if not cached_compile.is_cache_enabled():
        yield Finding(f"disabled by {cached_compile.CACHE_ENV_VAR}")
    elif (store := cached_compile.get_default_cache()) is None:
        yield Finding(
            f"{directory} cannot be created, or is writable by other users", 'export XDG_CACHE_HOME="$(mktemp -d)"'
        )
    else:
        yield Finding(f"{len(store)} entries, {directory}")


# By component: the check function, and the fix to print if that function raises.
CHECKS = {
    "packages": (check_packages, REINSTALL_FIX),
    "driver": (check_driver, DRIVER_UPGRADE_FIX),
    "devices": (check_devices, "unset CUDA_VISIBLE_DEVICES, and check that nvidia-smi lists a GPU"),
    "NVRTC": (check_nvrtc, _format_upgrade_command("nvrtc")),
    "nvJitLink": (check_nvjitlink, _format_upgrade_command("nvjitlink")),
    "NVVM": (check_nvvm, _format_upgrade_command("nvcc" if CUDA_MAJOR == "12" else "nvvm")),
    "headers": (check_headers, _format_upgrade_command(f"nvrtc,cudart,cccl,{'nvcc' if CUDA_MAJOR == '12' else 'crt'}")),
    "cache": (check_cache, f"export {cached_compile.CACHE_ENV_VAR}=0"),
}


def run_checks() -> Iterator[tuple[str, Finding]]:
    causes = set()
    for component, (check, fix) in CHECKS.items():
        try:
            for finding in check():
                yield component, finding
        except Exception as error:
            cause = str(error).partition("\n")[0]
            yield (
                component,
                Finding("not checked, because of an error above") if cause in causes else Finding(cause, fix),
            )
            causes.add(cause)


def run_doctor() -> int:
    """Print the report. Return the exit status: 1 if there is a problem, otherwise 0."""
    problem_count, previous_component = 0, ""
    for component, finding in run_checks():
        print(
            f"{component if component != previous_component else '':<11}{'PROBLEM: ' * bool(finding.fix)}{finding.text}"
        )
        if finding.fix:
            print(f"{'':<11}fix: {finding.fix}")
        problem_count, previous_component = problem_count + bool(finding.fix), component
    print(f"\n{problem_count or 'No'} problem{'s' * (problem_count != 1)} found.")
    return int(problem_count > 0)

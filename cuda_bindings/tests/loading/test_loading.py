# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import ctypes
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from bindings_support.recorder import MANIFESTS, RECORDER_ENVIRONMENT, Recorder
from cuda.bindings import __version__, driver
from cuda.bindings._internal import driver as internal
from cuda.bindings._internal.libraries import SymbolProvider
from cuda.bindings._internal.utils import FunctionNotFoundError
from cudagen import toolkit, variants


def test_import_loads_no_library_and_no_optional_dependency(run_python):
    code = """
        import sys
        from cuda.bindings import cufile, driver, nvfatbin, nvjitlink, nvml, nvrtc, nvvm, runtime, utils
        from cuda.bindings._v2 import driver, nvrtc
        print([name for name in ("cuda.pathfinder", "numpy", "ctypes") if name in sys.modules])
        print([line for line in open("/proc/self/maps") if "libcu" in line or "libnv" in line or "static_" in line])
    """
    assert run_python(code).split() == ["[]", "[]"]


def test_version_starts_with_the_variant():
    major, minor, release = map(int, __version__.split(".")[:3])
    assert (major * 1000 + minor * 10, release >= 100) == (driver.CUDA_VERSION, True)


def test_missing_driver_error_names_the_library_and_the_remedy(run_python):
    code = """
        from cuda.bindings import driver
        from cuda.bindings._internal import libraries
        from cuda.pathfinder import DynamicLibNotFoundError
        libraries.DriverSymbolProvider.__init__.__defaults__ = ("libcuda.so.absent",)
        for _ in range(2):
            try:
                driver.cuInit(0)
            except DynamicLibNotFoundError as error:
                print(error)
    """
    message = run_python(code, CUDA_PYTHON_SIMULATE="0")
    assert message.count("libcuda.so.absent") == message.count("Install it") == 2


@pytest.mark.parametrize(
    ("call", "remedy"), [("nvml.init_v2()", "part of the NVIDIA driver"), ("nvvm.version()", "cuda-toolkit[nvvm]")]
)
def test_missing_library_error_names_its_provider(run_python, call, remedy):
    code = f"""
        import cuda.pathfinder
        from cuda.bindings import nvml, nvvm
        def fail_to_load(name):
            raise cuda.pathfinder.DynamicLibNotFoundError(name)
        cuda.pathfinder.load_nvidia_dynamic_lib = fail_to_load
        try:
            {call}
        except cuda.pathfinder.DynamicLibNotFoundError as error:
            print(error)
    """
    message = run_python(code)
    assert (remedy in message, "pip install" in message) == (True, "cuda-toolkit" in remedy)


def test_missing_nvml_function_error_names_the_driver():
    message = str(SymbolProvider("nvml", 0).create_not_found_error("nvmlInit_v2"))
    assert ("Upgrade the driver" in message, "pip install" in message) == (True, False)


def test_only_a_function_newer_than_the_driver_fails(install_recorder):
    driver_version = Recorder("driver").get_variable("driver_version")
    driver_version.value = 12000
    try:
        install_recorder("driver")
    finally:
        driver_version.value = 1 << 30
    assert driver.cuInit(0) == (0,)
    with pytest.raises(FunctionNotFoundError, match=r"cuKernelGetParamInfo .* CUDA 12\.4 or later"):
        driver.cuKernelGetParamInfo(1, 0)
    assert internal._inspect_function_pointer("__cuKernelGetParamInfo") == 0


def test_inspected_function_pointers_are_the_library_addresses(driver_recorder):
    address = ctypes.cast(driver_recorder.library.cuMemAlloc_v2, ctypes.c_void_p).value
    assert internal._inspect_function_pointers()["__cuMemAlloc_v2"] == address
    with pytest.raises(KeyError):
        internal._inspect_function_pointer("cuMemAlloc")


@pytest.mark.parametrize(
    ("setting", "expected"), [("", [0, 4000]), ("0", [0, 4000]), ("1", [2, 7000]), ("true", [2, 7000])]
)
def test_default_stream_setting_is_read_at_the_first_call(run_python, driver_recorder, setting, expected):
    code = """
        import ctypes, os, sys
        recorder = ctypes.CDLL(sys.argv[1])
        from cuda.bindings import driver
        os.environ["CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"] = sys.argv[2]
        driver.cuInit(0)
        versions = (ctypes.c_int * 1000).in_dll(recorder, "recorder_lookup_versions")
        print([ctypes.c_int.in_dll(recorder, "recorder_lookup_flags").value, versions[int(sys.argv[3])]])
    """
    index = driver_recorder.manifest["symbols"].index("cuLaunchKernel")
    assert json.loads(run_python(code, driver_recorder.path, setting, str(index), **RECORDER_ENVIRONMENT)) == expected


def test_capsule_calls_the_library_without_the_gil(driver_recorder):
    from cuda.bindings import cydriver

    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    address = get_pointer(cydriver.__pyx_capi__["cuMemAlloc"], b"CUresult (CUdeviceptr *, size_t)")
    assert ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(address)(8, 16) == 0
    assert driver_recorder.calls == [("cuMemAlloc", 8, 16)]


def test_extension_compiles_against_the_installed_pxd_files(run_python, tmp_path):
    pytest.importorskip("Cython", reason="needs the tools and headers of a build")
    try:
        headers = toolkit.find_include_directories(variants.get_selected_variant())
    except SystemExit as error:
        pytest.skip(str(error))
    source = "".join(f"from cuda.bindings cimport cy{name}\n" for name in {*MANIFESTS, "driver", "runtime"})
    source += "cdef int version = 0\nwith nogil:\n    cyruntime.cudaRuntimeGetVersion(&version)\n"
    source += "print(version, cyruntime.make_cudaPos(1, 2, 3).z, cydriver.CUresult.CUDA_ERROR_NOT_READY)\n"
    (tmp_path / "client.pyx").write_text(source)
    site_packages = Path(driver.__file__).parents[2]
    subprocess.run([sys.executable, "-m", "cython", "-3", f"-I{site_packages}", "client.pyx"], cwd=tmp_path, check=True)
    include_directories = [sysconfig.get_path("include"), *headers]
    flags = ["-shared", "-fPIC", "-Wall", "-Werror", *(f"-I{directory}" for directory in include_directories)]
    subprocess.run(["cc", *flags, "client.c", "-o", "client.so"], cwd=tmp_path, check=True)
    assert run_python("import sys; sys.path.insert(0, sys.argv[1]); import client", str(tmp_path)) == (
        f"{driver.CUDA_VERSION} 3 600"
    )

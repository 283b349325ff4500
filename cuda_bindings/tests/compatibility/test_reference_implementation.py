# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the modules with NVIDIA's wheel for the same headers: by introspection, and call by call on the recorder.

Every permitted difference corresponds to a row of the table of differences in docs/bindings.md.
"""

import json
import re
from pathlib import Path

import pytest
from bindings_support.api_description import describe_module
from bindings_support.recorder import MANIFESTS, RECORDER_DIRECTORY, RECORDER_ENVIRONMENT
from cuda.bindings import driver

MODULES = ["driver", "runtime", "nvrtc", "nvjitlink", "nvvm", "nvfatbin", "cufile", "nvml", "cudla", "utils"]
SUPPORT_DIRECTORY = str(Path(__file__).parents[1] / "support")
CALL_HELPER = """
    import importlib, importlib.util, json, sys
    directory, module, function, library = sys.argv[1:]
    sys.path.insert(0, directory)
    result = None
    if importlib.util.find_spec("cuda.bindings." + library):
        result = getattr(importlib.import_module("bindings_support." + module), function)(library)
    print(json.dumps(result))
"""

# Patterns of the names whose description differs, keyed by a word of the row in the manual.
API_DIFFERENCES = {
    "cudaBindingsDriverGlobal": r"cudaBindings\w+Global",
    "ArrayConfigParameter": r"ArrayConfigParameter\.\w+\.name",
    "CUDA_EGL_INFINITE_TIMEOUT": r"CUDA_EGL_INFINITE_TIMEOUT",
    "NVLINK_MAX_LINKS": r"NVLINK_MAX_LINKS|RESOURCE_ABI_EXTERNAL_BYTES|\w+\.\w*(COUNT|MAX)(\.name)?",
}
# Patterns of the functions whose calls differ, keyed in the same way.
CALL_DIFFERENCES = {
    "cuDeviceGetLuid": r"cuDeviceGetLuid",
    "cuGraphExecUpdate": r"cu(da)?GraphExecUpdate|nvrtc\w+BundledHeaders\w*|cu(da)?Memcpy(3D)?BatchAsync",
    "cuStreamAddCallback": r"cu(da)?(StreamAddCallback|DeviceRegisterAsyncNotification|LogsRegisterCallback)",
    "cuGraphicsMapResources": r"cu(da)?(Graphics(Unm|M)apResources|MemGetLocationInfo|MemBatchDecompressAsync)",
    "cuGLGetDevices": r"cu(da)?GLGetDevices|cuTexRef[GS]etBorderColor",
    "cuPointerSetAttribute": r"cuPointerSetAttribute",
    "getLocalRuntimeVersion": r"getLocalRuntimeVersion",
    "use_count": r"use_count|device_get_gsp_firmware_version|vgpu_type_get_name",
    "readv": r"(read|write)v?",
    "device_get_gpu_instances": r"device_get_gpu_instances|gpu_instance_get_compute_instances",
    "device_get_handle_by_uuidv": r"device_get_handle_by_uuidv",
    "device_set_hostname_v1": r"device_(set_hostname_v1|set_nvlink_device_low_power_\w+|get_vgpu_type_supported_\w+)",
    "device_get_field_values": r"device_get_field_values",
    "device_get_platform_info": r"device_get_platform_info",
    "submit_task": r"submit_task",
    "create_device": r"create_device",
}


def run_on_reference(run_reference, module, function, library, newest=False):
    results = run_reference(CALL_HELPER, SUPPORT_DIRECTORY, module, function, library, newest=newest)
    if results is None:
        pytest.skip(f"this release of NVIDIA's bindings has no {library} module")
    return results


def filter_undocumented(results, documented_patterns):
    return {
        name: value for name, value in results.items() if not re.fullmatch("|".join(documented_patterns.values()), name)
    }


def test_manual_has_a_row_for_each_difference():
    manual = (Path(__file__).parents[3] / "docs/bindings.md").read_text(encoding="utf-8")
    table = manual.partition("## Differences from NVIDIA's")[2].partition("\n## ")[0]
    assert [word for word in (*API_DIFFERENCES, *CALL_DIFFERENCES, "ul_val") if word not in table] == []


@pytest.mark.parametrize("library", MODULES)
def test_every_public_name_matches_the_reference(run_reference, library):
    if library == "cudla":
        pytest.importorskip("cuda.bindings.cudla", reason="built only where the nvidia-cudla wheel is installed")
    expected, actual = (
        run_on_reference(run_reference, "api_description", "describe_module", library),
        describe_module(library),
    )
    # `unsigned long` is 8 bytes on Linux, but NVIDIA's dtype has 4.
    expected = json.loads(json.dumps(expected).replace('"ul_val", 0, "<u4"', '"ul_val", 0, "<u8"'))
    assert len(expected) > (2 if library == "utils" else 30)
    differences = {
        name: (description, actual.get(name))
        for name, description in expected.items()
        if actual.get(name) != description
    }
    if filter_undocumented(differences, API_DIFFERENCES):
        # Where NVIDIA's releases differ, as in canonical enum names and padding members, the newest release applies.
        newest = run_on_reference(run_reference, "api_description", "describe_module", library, newest=True)
        release_dependent = [
            name for name in differences if name in actual or re.search(r"\.(name|padding|reserved\d*)$", name)
        ]
        differences = {
            name: pair
            for name, pair in differences.items()
            if name not in release_dependent or newest.get(name) != pair[1]
        }
    assert filter_undocumented(differences, API_DIFFERENCES) == {}


@pytest.mark.parametrize("library", MANIFESTS)
def test_reference_passes_the_same_bytes_and_returns_equal_values(run_reference, library, capsys):
    """Run NVIDIA's wheel through the verifiers that test_every_binding.py uses."""
    failure_messages = run_on_reference(run_reference, "verification", "verify_module", library)
    differences = {name: message for name, message in failure_messages.items() if message}
    with capsys.disabled():
        print(
            f"\n{library}: {len(MANIFESTS[library]['functions'])} functions on the recorder; NVIDIA's wheel has "
            f"{len(failure_messages)} of them, and {len(failure_messages) - len(differences)} behave the same"
        )
    assert len(failure_messages) > 10
    if filter_undocumented(differences, CALL_DIFFERENCES):
        newest = run_on_reference(run_reference, "verification", "verify_module", library, newest=True)
        differences = {name: message for name, message in differences.items() if newest.get(name) != ""}
    assert filter_undocumented(differences, CALL_DIFFERENCES) == {}


def test_int_for_a_handle_pointer_is_an_address_in_both_implementations(run_reference, install_recorder):
    code = """
        import json, sys
        sys.path.insert(0, sys.argv[1])
        from bindings_support.recorder import Recorder
        recorder = Recorder("nvrtc")
        recorder.install_in_capsules()
        from cuda.bindings import nvrtc
        nvrtc.nvrtcDestroyProgram(4096)
        print(json.dumps(recorder.calls))
    """
    from cuda.bindings import nvrtc

    recorder = install_recorder("nvrtc")
    nvrtc.nvrtcDestroyProgram(4096)
    assert (
        run_reference(code, SUPPORT_DIRECTORY)
        == [[*call] for call in recorder.calls]
        == [["nvrtcDestroyProgram", 4096]]
    )


@pytest.mark.skipif(not MANIFESTS, reason="no recorder")
@pytest.mark.parametrize("per_thread", ["0", "1"])
def test_each_function_uses_the_same_abi_version_as_the_reference(run_python, run_reference, per_thread):
    code = """
        import ctypes, json, sys
        recorder = ctypes.CDLL(sys.argv[1])
        try:
            from cuda.bindings._internal import driver
        except ImportError:  # in NVIDIA's 13.0
            from cuda.bindings._bindings import cydriver as driver
        addresses = driver._inspect_function_pointers()
        start = ctypes.cast(recorder.cuInit, ctypes.c_void_p).value
        print(json.dumps({key: address - start for key, address in addresses.items() if address}))
    """
    environment = {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": per_thread, **RECORDER_ENVIRONMENT}
    recorder = str(RECORDER_DIRECTORY / "libcuda.so.1")
    expected, actual = (
        run_reference(code, recorder, **environment),
        json.loads(run_python(code, recorder, **environment)),
    )
    assert len(expected) > 400
    assert {key: offset for key, offset in expected.items() if actual.get(key) != offset} == {}


@pytest.mark.skipif(driver.CUDA_VERSION < 13000, reason="NVIDIA's bindings for CUDA 12 have no envvar_bool")
def test_envvar_bool_matches_the_reference_for_every_accepted_value(run_python, run_reference):
    code = """
        import json, os, sys
        from cuda.bindings.utils import envvar_bool
        results = []
        for os.environ["FLAG"] in sys.argv[1:]:
            results.append([envvar_bool("FLAG"), envvar_bool("FLAG", True)])
        print(json.dumps(results))
    """
    values = ["", " ", "0", "00", "0x0", "1", "007", "-1", "0x10", "true", "FALSE", " yes ", "no", "on", "off"]
    assert json.loads(run_python(code, *values)) == run_reference(code, *values, newest=True)

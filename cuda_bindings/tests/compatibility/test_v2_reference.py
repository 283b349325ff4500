# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the `_v2` modules with NVIDIA's: their names, their structs, and every call.

Every permitted difference corresponds to a row of the table of differences in docs/bindings.md.
"""

import json
import re
from pathlib import Path

import pytest
from bindings_support.recorder import MANIFESTS
from cuda.bindings import driver

pytestmark = pytest.mark.skipif(driver.CUDA_VERSION < 13000, reason="NVIDIA's bindings for CUDA 12 have no `_v2`")

SUPPORT_DIRECTORY = str(Path(__file__).parents[1] / "support")
CALL_HELPER = """
    import importlib, json, sys
    directory, module, function, library = sys.argv[1:]
    sys.path.insert(0, directory)
    print(json.dumps(getattr(importlib.import_module("bindings_support." + module), function)(library)))
"""
NVRTC_PROGRAM = """
    import json, sys
    sys.path.insert(0, sys.argv[1])
    from bindings_support.v2_calls import describe_outcome
    from cuda.bindings._v2 import nvrtc

    outcomes = [describe_outcome(call) for call in (nvrtc.version, nvrtc.get_supported_archs)]
    for body, option in [(b"*x = N;", b"-arch=sm_90"), (b"*x = N;", b"-dlto"), (b"?", b"-G"), (b"", b"-invalid")]:
        source = b'#include "n.h"\\ntemplate <class T> __global__ void k(T* x) {' + body + b"}"
        program = nvrtc.create_program(source, b"k.cu", [b"#define N 7"], [b"n.h"])
        nvrtc.add_name_expression(program, "k<int>")
        outcomes.append(describe_outcome(nvrtc.compile_program, program, [option]))
        outcomes += [describe_outcome(nvrtc.get_lowered_name, program, name) for name in ("k<int>", "absent")]
        for call in (nvrtc.get_ptx, nvrtc.get_cubin, nvrtc.get_program_log, nvrtc.get_optix_ir, nvrtc.get_ltoir_size,
                     nvrtc.get_pch_create_status, nvrtc.destroy_program):
            outcomes.append(describe_outcome(call, program))
    outcomes.append(describe_outcome(nvrtc.create_program, b"", b"k.cu", [b""], []))
    outcomes.append(describe_outcome(nvrtc.compile_program, 0))
    print(json.dumps(outcomes))
"""
# Patterns of "function: case: NVIDIA's outcome -> our outcome", keyed by a phrase of the row in the manual.
CALL_DIFFERENCES = {
    "`device_get_nv_sci_sync_attributes`": r"device_get_nv_sci_sync_attributes: (valid 0|keywords): result -> result",
    "`device_get_p2p_atomic_capabilities`": r"device_get_p2p_atomic_capabilities: (valid 0|keywords): result -> result",
    "`None` for a pointer; `str` for `char*`": r".*=(None|str): (Type|Value)Error -> accepted",
    "an address for `char*`": r"logs_dump_to_file: \w+=2\*\*70: TypeError -> OverflowError",
    "`None` or too few elements": r".*=None: accepted -> MissingArrayError|.*=\[object\]: TypeError -> RuntimeError",
}


@pytest.fixture(scope="module")
def run_on_both(run_python, run_reference):
    """Return a function that runs code on NVIDIA's wheel and on these bindings, and returns both results."""
    if (
        run_reference("from cuda.bindings import driver; print(driver.CUDA_VERSION)", newest=True)
        != driver.CUDA_VERSION
    ):
        pytest.skip("the `_v2` modules follow NVIDIA's newest release, which has other headers than this variant")

    def run(code, *arguments):
        variables = {"CUDA_PYTHON_SIMULATE": "0"}
        expected = run_reference(code, SUPPORT_DIRECTORY, *arguments, newest=True, **variables)
        return expected, json.loads(run_python(code, SUPPORT_DIRECTORY, *arguments, **variables))

    return run


def is_compatible(expected, actual):
    """Return whether the outcome `actual` equals `expected`, or is a subclass of the exception `expected`."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return set(expected["raises"]) <= set(actual["raises"]) and expected["status"] == actual["status"]
    return expected == actual


def summarize_outcome(outcome):
    """Return "result", an exception name, or "accepted" if the arguments reached C, which then failed."""
    if not isinstance(outcome, dict):
        return "result"
    return outcome["raises"][0] if outcome["status"] is None else "accepted"


def test_manual_has_a_row_for_each_difference():
    manual = (Path(__file__).parents[3] / "docs/bindings.md").read_text(encoding="utf-8")
    assert [
        phrase
        for phrase in (*CALL_DIFFERENCES, "address_mode")
        if phrase not in manual.partition("## Differences from")[2]
    ] == []


@pytest.mark.parametrize("library", ["driver", "nvrtc"])
def test_every_public_name_matches_the_reference(run_on_both, library):
    expected, actual = run_on_both(CALL_HELPER, "api_description", "describe_module", f"_v2.{library}")
    assert len(expected) > 80
    assert {name: (value, actual.get(name)) for name, value in expected.items() if actual.get(name) != value} == {}


@pytest.mark.parametrize("library", ["driver", "nvrtc"])
def test_every_struct_member_reads_and_writes_the_same_bytes(run_on_both, library):
    expected, actual = run_on_both(CALL_HELPER, "v2_calls", "trace_structs", library)
    assert expected
    if library == "driver":
        # NVIDIA's class accesses the 4-byte elements of `address_mode` as 8 bytes, which overwrites the next members.
        for traces in (expected, actual):
            traces["TextureDesc_v1"] = traces["TextureDesc_v1"][0] | {"address_mode": None}
    assert {name: actual[name] for name in expected} == expected


@pytest.mark.skipif(not MANIFESTS, reason="no recorder")
@pytest.mark.parametrize(("library", "function_count"), [("driver", 519), ("nvrtc", 29)])
def test_every_call_passes_the_same_bytes_and_has_the_same_outcome(run_on_both, library, function_count):
    expected, actual = run_on_both(CALL_HELPER, "v2_calls", "trace_module", library)
    successful_cases = [
        case for case, (outcome, c_calls) in expected.items() if c_calls and not isinstance(outcome, dict)
    ]
    assert len({case.partition(":")[0] for case in successful_cases}) >= function_count
    differences = {
        f"{case}: {summarize_outcome(outcome)} -> {summarize_outcome(actual[case][0])}": (expected[case], actual[case])
        for case, (outcome, c_calls) in expected.items()
        if not is_compatible(outcome, actual[case][0]) or c_calls != actual[case][1]
    }
    documented_pattern = "|".join(CALL_DIFFERENCES.values())
    assert {case: traces for case, traces in differences.items() if not re.fullmatch(documented_pattern, case)} == {}


def test_real_nvrtc_gives_the_same_outputs_and_errors(run_on_both):
    expected, actual = run_on_both(NVRTC_PROGRAM)
    assert {"b'_Z1kIiEvPT_'", "None"} <= {outcome for outcome in expected if isinstance(outcome, str)}
    assert [pair for pair in zip(expected, actual, strict=True) if not is_compatible(*pair)] == []

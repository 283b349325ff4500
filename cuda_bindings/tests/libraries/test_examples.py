# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import runpy
from pathlib import Path

import pytest
from bindings_support.recorder import write_memory

EXAMPLES = Path(__file__).parents[2] / "examples"
HARDWARE_MARKS = [pytest.mark.gpu, pytest.mark.cuda_hardware("the library loads the real driver directly")]


@pytest.mark.parametrize(
    ("name", "expected_output"),
    [
        ("ir_to_fatbin", "a fatbin of"),
        pytest.param("driver_saxpy", "y[999] = 1999.0", marks=pytest.mark.gpu),
        pytest.param("v2_saxpy", "y[999] = 1999.0", marks=pytest.mark.gpu),
        pytest.param("runtime_graph", "2 nodes wrote 7", marks=HARDWARE_MARKS),
        pytest.param("nvml_status", "MiB used", marks=HARDWARE_MARKS),
    ],
)
def test_example_prints_its_result(run_python, name, expected_output):
    path = EXAMPLES / f"{name}.py"
    assert expected_output in run_python("import runpy, sys; runpy.run_path(sys.argv[1])", str(path))


def test_cudla_example_runs_on_the_recorder(install_recorder, capsys):
    pytest.importorskip("cuda.bindings.cudla", reason="built only where the nvidia-cudla wheel is installed")
    recorder = install_recorder("cudla")
    recorder.handlers["device_get_count"] = lambda count: write_memory(count, "Q", 1)
    recorder.handlers["device_get_attribute"] = lambda _, __, attribute: write_memory(attribute, "I", 2)
    runpy.run_path(str(EXAMPLES / "cudla_devices.py"))
    assert capsys.readouterr().out.endswith("has 1 devices\n0: version 2\n")

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Which calls release the GIL. The recorder's hook is `PyGILState_Check`, so the status is 1 if the GIL is held."""

import ctypes
import json
import sysconfig
from pathlib import Path

import pytest
from bindings_support.recorder import MANIFESTS, RECORDER_ENVIRONMENT
from cuda.bindings import driver

pytestmark = pytest.mark.skipif(bool(sysconfig.get_config_var("Py_GIL_DISABLED")), reason="this interpreter has no GIL")


@pytest.mark.parametrize(("name", "is_held"), [("cuCtxSynchronize", 0), ("cuCtxGetCurrent", 1)])
def test_gil_is_released_except_for_nonblocking_queries(driver_recorder, name, is_held):
    hook = driver_recorder.get_variable("hook", ctypes.c_void_p)
    hook.value = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value
    assert getattr(driver, name)()[0] == is_held


def test_graph_query_holds_the_gil_only_if_there_is_no_other_thread(driver_recorder, run_python):
    code = """
        import ctypes, sys, threading
        from cuda.bindings import driver
        driver.cuInit(0)
        hook = ctypes.c_void_p.in_dll(ctypes.CDLL(sys.argv[1]), "recorder_hook")
        hook.value = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value

        def print_gil_states():
            print(int(driver.cuGraphNodeGetType(1)[0]), int(driver.cuCtxSynchronize()[0]), end=" ")

        print_gil_states()
        (thread := threading.Thread(target=print_gil_states)).start()
        thread.join()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        print_gil_states()
    """
    assert run_python(code, driver_recorder.path, **RECORDER_ENVIRONMENT) == "1 0 0 0 0 0"


@pytest.mark.skipif(not MANIFESTS, reason="no recorder")
@pytest.mark.parametrize(
    ("library", "name"),
    [
        ("driver", "cuLaunchKernel"),
        ("driver", "cuMemcpyHtoDAsync"),
        ("driver", "cuEventRecord"),
        ("driver", "cuStreamQuery"),
        ("driver", "cuDeviceGetProperties"),
        ("runtime", "cudaGetDevice"),
        ("runtime", "cudaGraphNodeGetType"),
        ("nvml", "device_get_power_usage"),
        ("cufile", "get_parameter_size_t"),
        ("nvrtc", "nvrtcGetPTX"),
    ],
)
def test_call_that_can_block_releases_the_gil_in_a_single_thread(run_python, library, name):
    code = """
        import ctypes, json, sys
        sys.path.insert(0, sys.argv[1])
        from bindings_support.recorder import Recorder
        from bindings_support.verification import create_verifier

        with Recorder(sys.argv[2]).install(hooked=False) as recorder:
            verifier = create_verifier(recorder, sys.argv[3])
            arguments = verifier.get_arguments()
            hook = recorder.get_variable("hook", ctypes.c_void_p)
            hook.value = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value
            result = getattr(verifier.module, verifier.name)(**arguments)
        # A snake-case module raises for status 1.
        print(json.dumps(0 if recorder.manifest["error"] else int(result[0])))
    """
    support_directory = str(Path(__file__).parents[1] / "support")
    assert json.loads(run_python(code, support_directory, library, name)) == 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of the runtime module that need no device."""

import numpy as np
import pytest
from bindings_support.recorder import RECORDER_ENVIRONMENT
from cuda.bindings import driver, runtime


def test_runtime_is_statically_linked_and_needs_no_driver(run_python):
    code = """
        from cuda.bindings import runtime
        error = runtime.cudaError_t.cudaErrorInvalidValue
        print(runtime.cudaRuntimeGetVersion()[1], runtime.cudaGetErrorName(error)[1], error.__doc__)
        print(any("libcudart" in line for line in open("/proc/self/maps")))
    """
    assert run_python(code).split("\n") == [f"{driver.CUDA_VERSION} b'cudaErrorInvalidValue' invalid argument", "False"]


def test_local_runtime_version_is_read_from_the_shared_library():
    status, version = runtime.getLocalRuntimeVersion()
    assert (status, version // 1000) == (0, driver.CUDA_VERSION // 1000)


def test_default_stream_setting_selects_per_thread_functions(run_python):
    code = """
        from cuda.bindings._internal import runtime, static_runtime
        legacy, per_thread = static_runtime.ADDRESSES["cudaMemcpy"]
        print([legacy, per_thread].index(runtime._inspect_function_pointer("__cudaMemcpy")), legacy != per_thread)
    """
    assert [run_python(code, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting) for setting in "01"] == [
        "0 True",
        "1 True",
    ]


def test_runtime_handles_subclass_driver_handles(install_recorder):
    recorder, stream = install_recorder("runtime"), runtime.cudaStream_t(5)
    assert isinstance(stream, driver.CUstream)
    assert (stream == driver.CUstream(5), repr(stream), hash(stream)) == (True, "<CUstream 0x5>", 5)
    runtime.cudaStreamSynchronize(driver.CUstream(6))
    assert recorder.calls == [("cudaStreamSynchronize", 6)]


def test_inline_functions_return_a_struct_without_a_status():
    extent, pitched = runtime.make_cudaExtent(1, 2, 3), runtime.make_cudaPitchedPtr(4096, 5, 6, 7)
    assert (extent.width, extent.height, extent.depth, pitched.ptr, pitched.ysize) == (1, 2, 3, 4096, 7)
    _, channel = runtime.cudaCreateChannelDesc(8, 16, 0, 0, runtime.cudaChannelFormatKind.cudaChannelFormatKindFloat)
    assert (channel.x, channel.y, channel.f) == (8, 16, 2)


def test_host_buffer_must_include_the_last_row(install_recorder):
    install_recorder("runtime")
    assert runtime.cudaMemcpy2D(np.empty(36, "u1"), 16, 4096, 4, 4, 3, 2) == (0,)
    for rows, pitch in ((3, 17), (2**40, 2**40)):
        with pytest.raises(ValueError, match="'dst' has 36 bytes"):
            runtime.cudaMemcpy2D(np.empty(36, "u1"), pitch, 4096, 4, 4, rows, 2)


def test_jit_options_with_runtime_names_are_validated(install_recorder):
    install_recorder("runtime")
    keys = [runtime.cudaJitOption.cudaJitInfoLogBuffer, runtime.cudaJitOption.cudaJitInfoLogBufferSizeBytes]
    with pytest.raises(ValueError, match="has length 8"):
        runtime.cudaLibraryLoadData(b"code", keys, [bytearray(8), 9], 2, None, None, 0)


def test_status_docstring_comes_from_the_library_or_is_none(run_python, driver_recorder):
    code = """
        from cuda.bindings import driver, nvrtc
        from cuda.bindings._internal import libraries
        libraries.DriverSymbolProvider.__init__.__defaults__ = ("libcuda.so.absent",)
        print(driver.CUresult(1).__doc__, driver.CUresult.__doc__, nvrtc.nvrtcResult(1).__doc__)
    """
    assert (
        run_python(code, CUDA_PYTHON_SIMULATE=RECORDER_ENVIRONMENT["CUDA_PYTHON_SIMULATE"])
        == "None None NVRTC_ERROR_OUT_OF_MEMORY"
    )

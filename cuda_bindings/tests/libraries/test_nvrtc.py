# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests with the real NVRTC library, which needs no GPU."""

import pytest
from cuda.bindings import nvrtc

SUCCESS = nvrtc.nvrtcResult.NVRTC_SUCCESS


@pytest.fixture
def program():
    source = '#include "n.h"\ntemplate <class T> __global__ void fill(T* out) { *out = N; }'
    status, handle = nvrtc.nvrtcCreateProgram(source, b"fill.cu", 1, [b"#define N 12345"], ["n.h"])
    assert status is SUCCESS
    assert nvrtc.nvrtcAddNameExpression(handle, b"fill<int>") == (SUCCESS,)
    assert nvrtc.nvrtcCompileProgram(handle, 1, [b"-arch=sm_80"]) == (SUCCESS,)
    yield handle
    assert nvrtc.nvrtcDestroyProgram(handle) == (SUCCESS,)
    assert int(handle) == 0


@pytest.mark.parametrize("create_buffer", [bytearray, lambda size: b" " * size])
def test_outputs_fill_the_callers_buffer(program, create_buffer):
    ptx, cubin = create_buffer(nvrtc.nvrtcGetPTXSize(program)[1]), create_buffer(nvrtc.nvrtcGetCUBINSize(program)[1])
    assert nvrtc.nvrtcGetPTX(program, ptx) == nvrtc.nvrtcGetCUBIN(program, cubin) == (SUCCESS,)
    assert (b"12345" in ptx, ptx[-1], cubin[:4]) == (True, 0, b"\x7fELF")
    assert nvrtc.nvrtcGetLoweredName(program, b"fill<int>") == (SUCCESS, b"_Z4fillIiEvPT_")


def test_short_buffer_is_rejected(program):
    with pytest.raises(ValueError, match="has 10 bytes"):
        nvrtc.nvrtcGetPTX(program, bytearray(10))


def test_empty_log_does_not_modify_interned_bytes(program):
    size = nvrtc.nvrtcGetProgramLogSize(program)[1]
    assert (size, nvrtc.nvrtcGetProgramLog(program, b" " * size)) == (1, (SUCCESS,))
    assert bytes([32])[0] == 32


def test_supported_architectures_and_error_strings_are_returned():
    status, archs = nvrtc.nvrtcGetSupportedArchs()
    assert (status, len(archs), 80 in archs) == (SUCCESS, nvrtc.nvrtcGetNumSupportedArchs()[1], True)
    assert nvrtc.nvrtcGetErrorString(6) == (SUCCESS, b"NVRTC_ERROR_COMPILATION")


def test_python_flow_callback_cancels_compilation():
    _, handle = nvrtc.nvrtcCreateProgram(b"__global__ void cancelled() {}", b"k.cu", 0, [], [])
    nvrtc.nvrtcSetFlowCallback(handle, lambda payload, _: payload, 1)
    assert nvrtc.nvrtcCompileProgram(handle, 0, []) == (nvrtc.nvrtcResult.NVRTC_ERROR_CANCELLED,)
    nvrtc.nvrtcDestroyProgram(handle)

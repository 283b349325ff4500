# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests linking of separately compiled units with the driver's linker and with nvJitLink."""

import ctypes

import numpy as np
import pytest
from cuda.bindings import driver as cu
from cuda.pathfinder import load_nvidia_dynamic_lib
from simulator.harness import check_result, compile_source, is_simulated, load_library, run_kernel

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

# Both units define a static `offset` and a static `helper`.
CALLER = """
static __device__ int offset = 100;
static __device__ __noinline__ int helper(int x) { return x + offset; }
extern __device__ int scale;
__device__ int scaled(int);
extern "C" __global__ void k(int* x) { offset = 100; x[threadIdx.x] = helper(scaled(threadIdx.x)) + scale; }
"""
CALLEE = """
static __device__ volatile int offset = 20;
static __device__ __noinline__ int helper(int x) { return x + offset; }
__device__ int scale = 3;
__device__ int scaled(int x) { return helper(x * scale); }
"""


def run_linked_kernel(image):
    x = np.zeros(3, np.int32)
    run_kernel(check_result(cu.cuLibraryGetKernel(load_library(image), "k")), 1, 3, x)
    return x.tolist()


def test_driver_linker_resolves_symbols():
    state = check_result(cu.cuLinkCreate(0, None, None))
    for input_type, source in enumerate((CALLER, CALLEE)):
        unit = compile_source(source, "-rdc=true", target=("CUBIN", "PTX")[input_type])
        check_result(cu.cuLinkAddData(state, input_type, unit, len(unit), b"unit", 0, None, None))
    assert run_linked_kernel(ctypes.string_at(*check_result(cu.cuLinkComplete(state)))) == [123, 126, 129]
    check_result(cu.cuLinkDestroy(state))


def call_nvjitlink(name, *arguments):
    """Call nvJitLink<name>, through the simulator's wrapper if the device is simulated, and assert success."""
    library = ctypes.CDLL(None, handle=load_nvidia_dynamic_lib("nvJitLink")._handle_uint)
    address = ctypes.cast(library[f"nvJitLink{name}"], ctypes.c_void_p).value
    if is_simulated():
        from cuda.bindings._simulator import get_toolchain_entry_point

        address = get_toolchain_entry_point(f"nvJitLink{name}", address)
    assert ctypes.CFUNCTYPE(ctypes.c_int)(address)(*arguments) == 0


@pytest.mark.parametrize("targets", ["PTX PTX", "CUBIN PTX", "CUBIN CUBIN", "LTOIR LTOIR"])
def test_nvjitlink_resolves_symbols(targets):
    handle, size, lto = ctypes.c_void_p(), ctypes.c_size_t(), "LTOIR" in targets
    call_nvjitlink("Create", ctypes.byref(handle), 1 + lto, (ctypes.c_char_p * 2)(b"-arch=sm_90", b"-lto"))
    for source, target in zip((CALLER, CALLEE), targets.split(), strict=True):
        unit = compile_source(source, "-rdc=true", *["-dlto"] * lto, target=target)
        input_type = {"CUBIN": 1, "PTX": 2, "LTOIR": 3}[target]
        call_nvjitlink("AddData", handle, input_type, unit, ctypes.c_size_t(len(unit)), b"unit")
    call_nvjitlink("Complete", handle)
    call_nvjitlink("GetLinkedCubinSize", handle, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    call_nvjitlink("GetLinkedCubin", handle, image)
    call_nvjitlink("Destroy", ctypes.byref(handle))
    assert run_linked_kernel(image.raw) == [123, 126, 129]

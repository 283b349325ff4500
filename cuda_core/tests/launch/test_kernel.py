# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kernel attributes, occupancy queries, and calls through a Module."""

import ctypes
import gc

import numpy as np
import pytest
from cuda import core
from cuda.bindings import driver
from cuda.core import CUDAError, LaunchConfig, NVRTCError, Program, launch

pytestmark = pytest.mark.gpu

TILED = """
extern "C" __global__ void __launch_bounds__(256) k(int* out) {
    __shared__ int tile[1000];
    tile[threadIdx.x] = *out; __syncthreads(); *out = tile[*out];
}
"""
SOURCE = """
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
namespace n { __global__ void overload(int*) {} __global__ void overload(float*) {} }
template <class T> __global__ void store(T* out, T value) { *out = value; }
"""


def test_attributes_match_kernel_and_are_read_only(compile_kernel, device):
    attributes = compile_kernel(TILED).attributes
    assert (attributes.max_threads_per_block, attributes[device].shared_size_bytes) == (256, 4000)
    assert (attributes[0].binary_version, attributes.cluster_size_must_be_set) == (int(device.arch), False)
    with pytest.raises(AttributeError):
        attributes.num_regs = 1


def test_occupancy_matches_device_limits(compile_kernel, device):
    occupancy, limits = compile_kernel(TILED).occupancy, device.properties
    block_count = limits.max_threads_per_multiprocessor // 256
    assert occupancy.max_active_blocks_per_multiprocessor(256, 0) == block_count
    assert occupancy.max_potential_block_size(0, 0) == (block_count * limits.multiprocessor_count, 256)
    assert occupancy.max_potential_block_size(0, 128).max_block_size == 128
    available_bytes = occupancy.available_dynamic_shared_memory_per_block(block_count, 256)
    assert 0 < available_bytes < limits.max_shared_memory_per_multiprocessor // block_count


@pytest.mark.parametrize(
    "form",
    [
        "function as _ptr",
        *[pytest.param(form, marks=pytest.mark.differs_from_nvidia) for form in ("value", "pointer as _ptr")],
    ],
)
def test_shared_memory_size_accepts_callback(compile_kernel, form):
    occupancy = compile_kernel(TILED).occupancy
    size_callback = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)(lambda threads: 0 if threads <= 64 else 10**6)
    pointer = ctypes.cast(size_callback, ctypes.c_void_p)
    if form == "value":
        function = driver.CUoccupancyB2DSize(pointer.value)
    else:
        function = driver.CUoccupancyB2DSize(
            _ptr=pointer.value if form == "function as _ptr" else ctypes.addressof(pointer)
        )
    assert occupancy.max_potential_block_size(function, 0).max_block_size == 64


@pytest.mark.differs_from_nvidia
def test_shared_memory_callback_must_be_a_function_or_null(compile_kernel):
    occupancy, data = compile_kernel(TILED).occupancy, ctypes.c_size_t(64)
    assert occupancy.max_potential_block_size(driver.CUoccupancyB2DSize(), 0).max_block_size == 256
    for callback in (driver.CUoccupancyB2DSize(64), driver.CUoccupancyB2DSize(_ptr=ctypes.addressof(data))):
        with pytest.raises(ValueError, match="0x40, which is not the address of a function"):
            occupancy.max_potential_block_size(callback, 0)


@pytest.mark.differs_from_nvidia
def test_occupancy_opts_in_to_dynamic_shared_memory(compile_kernel, device):
    occupancy, max_bytes = (
        compile_kernel(TILED + " ").occupancy,
        device.properties.max_shared_memory_per_block_optin - 4000,
    )
    assert [occupancy.max_active_blocks_per_multiprocessor(32, size) for size in (max_bytes, max_bytes + 1)] == [1, 0]


def test_cluster_occupancy_matches_device_limits(compile_kernel, device, stream):
    if device.compute_capability < (9, 0):
        pytest.skip("clusters need compute capability 9.0")
    occupancy, config = compile_kernel(TILED).occupancy, LaunchConfig(grid=8, cluster=2, block=256)
    assert occupancy.max_potential_cluster_size(config, stream=stream) == 8
    max_clusters = occupancy.max_active_blocks_per_multiprocessor(256, 0) * device.properties.multiprocessor_count // 2
    assert max_clusters // 2 < occupancy.max_active_clusters(config, stream=stream) <= max_clusters


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("linkage", ['extern "C"', ""])
def test_struct_pointer_checks_array_size_and_alignment(linkage, allocate_pinned, stream):
    source = f"struct P {{ float x, y, z, u, v; }}; {linkage} __global__ void k(P* p, struct Q*) {{ p[1].x = 7; }}"
    kernel = Program(source, "c++").compile("cubin").get_kernel("k" if linkage else "_Z1kP1PP1Q")
    view, config = allocate_pinned("f4", 12)[1], LaunchConfig(grid=1, block=1)
    launch(stream, config, kernel, view[1:11], view[:1])
    stream.sync()
    assert view[6] == 7
    with pytest.raises(ValueError, match="48 bytes, which is not a multiple of the kernel's element size, 20 bytes"):
        launch(stream, config, kernel, view, None)
    with pytest.raises(ValueError, match="aligned to 4 bytes"):
        launch(stream, config, kernel, view.view("u1")[2:42], None)


@pytest.mark.differs_from_nvidia
def test_module_looks_up_kernels_by_cxx_name(allocate_pinned, device, stream):
    module, (buffer, x), y = core.Module(SOURCE), allocate_pinned("f4", 5), allocate_pinned("f4", 5)[1]
    x[:] = range(5)
    module["saxpy"](2, x, y, 4, grid=2, block=3)
    device.sync()
    module["store<float>"](buffer, 9, grid=1, block=1, stream=stream)
    stream.sync()
    assert (x[0], y.tolist()) == (9, [0, 2, 4, 6, 0])
    assert repr(module["saxpy"]) == "<Function saxpy(float, const float*, float*, int)>"
    with pytest.raises(TypeError, match="float64 array"):
        module["saxpy"](2, allocate_pinned("f8")[1], y, 1, grid=1, block=1)
    with pytest.raises(ValueError, match=r"overloaded.*n::overload\(int\*\)"):
        module["n::overload"]
    with pytest.raises(CUDAError, match=r"Available kernels.*saxpy"):
        module["sapxy"]
    with pytest.raises(NVRTCError, match=r"mine\.cu\(1\)"):
        core.Module("oops", name="mine.cu")


@pytest.mark.differs_from_nvidia
@pytest.mark.cuda_hardware("torch and CuPy need a real GPU")
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_call_uses_current_stream_of_framework(library):
    xp = pytest.importorskip(library)
    saxpy = core.Module(SOURCE)["saxpy"]

    def create_ones():
        return xp.ones(1 << 22, dtype=xp.float32, **{"device": "cuda"} if library == "torch" else {})

    for stream_context in (
        xp.cuda.stream(xp.cuda.Stream()) if library == "torch" else xp.cuda.Stream(non_blocking=True),
        None,
    ):
        with stream_context or np.errstate():
            y = create_ones()
            for _ in range(20):
                saxpy(2, create_ones() * 3, y, len(y), grid=1 << 14, block=256)
            assert (float(y.min()), float(y.max())) == (121, 121)


@pytest.mark.differs_from_nvidia
def test_call_without_context_runs_on_device_of_buffer(run_python):
    pytest.importorskip("llvmlite", reason="two devices are simulated")
    code = """
        import threading, numpy as np
        from cuda.core import Device, LegacyPinnedMemoryResource
        from cuda.core import Module
        store = Module("__global__ void store(int* out, int value) { *out = value; }")["store"]
        Device(1).set_current()
        stream = Device(1).default_stream
        buffer, host = Device(1).allocate(4, stream=stream), LegacyPinnedMemoryResource().allocate(4)
        thread = threading.Thread(target=lambda: store(buffer, 7, grid=1, block=1))
        thread.start(), thread.join()
        buffer.copy_to(host, stream=stream), stream.sync()
        print(np.from_dlpack(host).view("i4")[0])
    """
    assert run_python(code, CUDA_PYTHON_SIMULATE="1", CUDA_PYTHON_SIMULATE_DEVICES="2") == "7"


@pytest.mark.parametrize("exported", ["library", "kernel"])
def test_exported_handle_keeps_library_loaded(device, exported):
    code = Program('extern "C" __global__ void k() {}', "c++").compile("cubin")
    handle = code.handle if exported == "library" else driver.cuKernelGetLibrary(code.get_kernel("k").handle)[1]
    del code
    gc.collect()
    assert driver.cuLibraryGetKernelCount(handle) == (0, 1)
    assert driver.cuLibraryUnload(handle) == (0,)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Helpers that compile and launch kernels with only `cuda.bindings`, on a GPU or on the simulated device."""

import functools
from pathlib import Path

import numpy as np
from cuda.bindings import driver, nvrtc
from cuda.pathfinder import find_nvidia_header_directory

LAUNCH_ATTRIBUTE = driver.CUlaunchAttributeID
PTX_HEADER = ".version 8.0\n.target sm_90\n.address_size 64\n"


class CudaError(Exception):
    def __init__(self, status):
        self.name = status.name.removeprefix("CUDA_ERROR_")
        super().__init__(f"{self.name}: {driver.cuGetErrorString(status)[1].decode()}")


def check_result(result):
    status, *outputs = result
    if status:
        raise CudaError(status)
    return outputs[0] if len(outputs) == 1 else outputs


def get_status_name(result):
    return result[0].name.removeprefix("CUDA_").removeprefix("ERROR_")


def to_json_value(value):
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    return value.partition(b"\0")[0].decode() if isinstance(value, bytes) else int(value)


def summarize_result(result):
    """Return the outputs of a successful call, or the status name of a failed call."""
    return get_status_name(result) if result[0] else [to_json_value(value) for value in result[1:]]


def get_status_names(**results):
    return {name: get_status_name(result) for name, result in results.items()}


def summarize_results(**results):
    return {name: summarize_result(result) for name, result in results.items()}


def create_location(location_type="DEVICE", id=0):
    memory_location = driver.CUmemLocation()
    memory_location.type, memory_location.id = driver.CUmemLocationType[f"CU_MEM_LOCATION_TYPE_{location_type}"], id
    return memory_location


def create_access_descriptors(flags, id=0):
    descriptor = driver.CUmemAccessDesc()
    descriptor.location, descriptor.flags = create_location(id=id), flags
    return [descriptor]


def is_simulated():
    return driver.cuDeviceGetName(64, 0)[1].startswith(b"Simulated")


def initialize_context(device=0):
    check_result(driver.cuInit(0))
    check_result(driver.cuCtxSetCurrent(check_result(driver.cuDevicePrimaryCtxRetain(device))))


def create_context(device=0):
    return check_result(driver.cuCtxCreate(*[None] * (driver.CUDA_VERSION >= 13000), 0, device))


@functools.cache
def compile_source(source, *options, target="CUBIN"):
    """Compile `source` for compute capability 9.0 with NVRTC, and return the `target` output: CUBIN, PTX or LTOIR."""
    if "#include" in source:
        options += tuple(f"-I{find_nvidia_header_directory(name)}" for name in ("cudart", "cccl"))
    _, program = nvrtc.nvrtcCreateProgram(source, "test.cu", 0, None, None)
    options = ["-arch=sm_90" if target == "CUBIN" else "-arch=compute_90", "-std=c++17", *options]
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)[0]
    output_name = "ProgramLog" if failed else target
    output = bytearray(getattr(nvrtc, f"nvrtcGet{output_name}Size")(program)[1])
    getattr(nvrtc, f"nvrtcGet{output_name}")(program, output)
    nvrtc.nvrtcDestroyProgram(program)
    assert not failed, output.decode()
    return bytes(output)


def load_library(image):
    return check_result(
        driver.cuLibraryLoadData(image.encode() if isinstance(image, str) else image, None, None, 0, None, None, 0)
    )


def compile_kernel(source, *options, name="k"):
    return check_result(driver.cuLibraryGetKernel(load_library(compile_source(source, *options)), name))


@functools.cache
def load_kernel_file(file, *options):
    """Compile and load `kernels/<file>`, and return a function that looks up a kernel by name."""
    source = Path(__file__).with_name("kernels").joinpath(file).read_text(encoding="utf-8")
    library = load_library(compile_source('#define KERNEL extern "C" __global__ void\n' + source, *options))
    return lambda name: check_result(driver.cuLibraryGetKernel(library, name))


def upload_array(array):
    pointer = int(check_result(driver.cuMemAlloc(array.nbytes)))
    check_result(driver.cuMemcpyHtoD(pointer, array, array.nbytes))
    return pointer


def download_array(pointer, dtype, count=1):
    array = np.empty(count, dtype)
    check_result(driver.cuMemcpyDtoH(array, pointer, array.nbytes))
    return array


def pack_arguments(*arguments):
    """Return a kernelParams array and the values that it points to. An int is 64 bits, and a float is 32 bits."""
    values = [np.array(np.float32(item) if type(item) is float else item) for item in arguments]
    return np.array([value.ctypes.data for value in values] or [0], np.uint64), values


def enqueue_kernel(function, grid, block, *arguments, shared=0, stream=0, cooperative=False, cluster=None):
    """Call cuLaunchKernelEx and return its result."""
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = _to_dim3(grid)
    config.blockDimX, config.blockDimY, config.blockDimZ = _to_dim3(block)
    config.sharedMemBytes, config.hStream = shared, stream
    attribute = driver.CUlaunchAttribute()
    if cooperative:
        attribute.id, attribute.value.cooperative = LAUNCH_ATTRIBUTE.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 1
    if cluster:
        attribute.id, size = LAUNCH_ATTRIBUTE.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, attribute.value.clusterDim
        size.x, size.y, size.z = _to_dim3(cluster)
    config.attrs, config.numAttrs = [attribute], int(cooperative or bool(cluster))
    pointers, _values = pack_arguments(*arguments)
    return driver.cuLaunchKernelEx(config, int(function), pointers, 0)


def run_kernel(function, grid, block, *arguments, **options):
    """Launch a kernel and synchronize. Each NumPy array is copied to the device, and back after the kernel."""
    pointers = {id(item): upload_array(item) for item in arguments if isinstance(item, np.ndarray)}
    check_result(
        enqueue_kernel(function, grid, block, *(pointers.get(id(item), item) for item in arguments), **options)
    )
    check_result(driver.cuCtxSynchronize())
    for array in {id(item): item for item in arguments if id(item) in pointers}.values():
        check_result(driver.cuMemcpyDtoH(array, pointers[id(array)], array.nbytes))
        check_result(driver.cuMemFree(pointers[id(array)]))


def _to_dim3(size):
    return (*np.atleast_1d(size).tolist(), 1, 1)[:3]

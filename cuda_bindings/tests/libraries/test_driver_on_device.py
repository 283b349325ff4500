# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of the driver module on a real or simulated device, for semantics that the recorder cannot verify."""

import ctypes
import threading

import numpy as np
import pytest
from bindings_support.device import PTX, check_status
from cuda.bindings import driver, nvrtc

pytestmark = pytest.mark.gpu

JIT = driver.CUjit_option


@pytest.fixture
def stream():
    check_status(driver.cuInit(0))
    check_status(driver.cuCtxPushCurrent(check_status(driver.cuDevicePrimaryCtxRetain(0))))
    stream = check_status(driver.cuStreamCreate(0))
    yield stream
    check_status(driver.cuStreamDestroy(stream))
    check_status(driver.cuCtxPopCurrent())
    check_status(driver.cuDevicePrimaryCtxRelease(0))


@pytest.fixture
def memory(stream):
    pointer = check_status(driver.cuMemAlloc(4096))
    yield pointer
    check_status(driver.cuMemFree(pointer))


def copy_to_host(pointer, dtype, count=1):
    host_array = np.empty(count, dtype)
    check_status(driver.cuMemcpyDtoH(host_array, pointer, host_array.nbytes))
    return host_array.tolist()


def test_kernel_with_512_arguments_compiles_and_runs(stream, memory):
    names = [f"a{n}" for n in range(511)]
    source = f'extern "C" __global__ void k(double* out, {", ".join("float " + name for name in names)}) {{'
    source += "".join(f"out[{n}] = {name};" for n, name in enumerate(names)) + "}"
    major, minor = check_status(driver.cuDeviceComputeCapability(0))
    program = check_status(nvrtc.nvrtcCreateProgram(source, "k.cu", 0, None, None))
    check_status(nvrtc.nvrtcCompileProgram(program, 1, [f"-arch=sm_{major}{minor}"]))
    cubin = bytearray(check_status(nvrtc.nvrtcGetCUBINSize(program)))
    check_status(nvrtc.nvrtcGetCUBIN(program, cubin))
    module = check_status(driver.cuModuleLoadData(cubin))
    values = [n / 4 for n in range(511)]
    parameters = (int(memory), *values), (ctypes.c_void_p, *[ctypes.c_float] * 511)
    check_status(
        driver.cuLaunchKernel(
            check_status(driver.cuModuleGetFunction(module, "k")), 1, 1, 1, 1, 1, 1, 0, stream, parameters, 0
        )
    )
    assert copy_to_host(memory, "f8", 511) == values


def test_graph_runs_a_kernel_and_a_python_function(stream, memory):
    function = check_status(driver.cuModuleGetFunction(check_status(driver.cuModuleLoadData(PTX)), b"store"))
    graph, received = check_status(driver.cuGraphCreate(0)), []
    shape = {f"{level}Dim{axis}": 1 for level in ("grid", "block") for axis in "XYZ"}
    kernel = driver.CUDA_KERNEL_NODE_PARAMS(func=function, kernelParams=((memory, 42), (None, ctypes.c_int)), **shape)
    first = check_status(driver.cuGraphAddKernelNode(graph, None, 0, kernel))
    second = check_status(
        driver.cuGraphAddHostNode(graph, [first], 1, driver.CUDA_HOST_NODE_PARAMS(fn=received.append, userData=7))
    )
    assert check_status(driver.cuGraphGetNodes(graph)) == [[], 2]
    assert check_status(driver.cuGraphGetEdges(graph, 1))[:2] == [[first], [second]]
    executable = check_status(driver.cuGraphInstantiate(graph, 0))
    for _ in range(2):
        check_status(driver.cuGraphLaunch(executable, stream))
    check_status(driver.cuStreamSynchronize(stream))
    assert (copy_to_host(memory, "i4"), received) == ([42], [7, 7])


def test_python_callbacks_run_in_stream_order(stream):
    received, done = [], threading.Event()

    def callback(*arguments):
        received.append(arguments)
        done.set()

    check_status(driver.cuLaunchHostFunc(stream, received.append, "first"))
    check_status(driver.cuStreamAddCallback(stream, callback, "second", 0))
    check_status(driver.cuStreamSynchronize(stream))
    assert done.is_set()
    assert received == ["first", (stream, driver.CUresult.CUDA_SUCCESS, "second")]


def test_pointer_and_pool_attributes_have_their_types(stream, memory):
    names = [
        driver.CUpointer_attribute[f"CU_POINTER_ATTRIBUTE_{name}"] for name in ("CONTEXT", "IS_MANAGED", "RANGE_SIZE")
    ]
    assert check_status(driver.cuPointerGetAttributes(3, names, memory)) == [
        check_status(driver.cuCtxGetCurrent()),
        False,
        4096,
    ]
    properties = driver.CUmemPoolProps(allocType=1, location=driver.CUmemLocation(type=1))
    pool = check_status(driver.cuMemPoolCreate(properties))
    threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    check_status(driver.cuMemPoolSetAttribute(pool, threshold, 2**40))
    assert check_status(driver.cuMemPoolGetAttribute(pool, threshold)) == driver.cuuint64_t(2**40)
    check_status(driver.cuMemPoolDestroy(pool))


def test_jit_error_log_and_its_size_are_written_back(stream):
    keys, values = [JIT.CU_JIT_ERROR_LOG_BUFFER, JIT.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES], [bytearray(4096), 4096]
    status, module = driver.cuModuleLoadDataEx(PTX.replace(b"ret;", b"nonsense;"), 2, keys, values)
    assert (status.name, module) == ("CUDA_ERROR_INVALID_PTX", None)
    assert b"nonsense" in values[0][: values[1]]
    assert values[1] < 4096


@pytest.mark.cuda_hardware("the simulated linker does not report its wall time")
def test_linker_writes_back_its_wall_time(stream):
    values = [0.0]
    state = check_status(driver.cuLinkCreate(1, [JIT.CU_JIT_WALL_TIME], values))
    check_status(
        driver.cuLinkAddData(state, driver.CUjitInputType.CU_JIT_INPUT_PTX, PTX, len(PTX), "store", 0, None, None)
    )
    address, size = check_status(driver.cuLinkComplete(state))
    assert (ctypes.string_at(address, size)[:4], values[0] > 0) == (b"\x7fELF", True)
    check_status(driver.cuLinkDestroy(state))


@pytest.mark.parametrize(("setting", "expected"), [("0", "False"), ("1", "True")])
def test_stream_zero_follows_the_default_stream_setting(run_python, setting, expected):
    code = """
        from cuda.bindings import driver
        driver.cuInit(0)
        driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
        print(driver.cuStreamGetId(0) == driver.cuStreamGetId(driver.CU_STREAM_PER_THREAD))
    """
    assert run_python(code, CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting) == expected


@pytest.mark.parametrize("operation", ["synchronize", "free", "copy", "load"])
def test_queries_that_hold_the_gil_do_not_wait_for_a_host_function(stream, memory, operation):
    """The queries must not block on a running host function, or on another thread that is blocked behind it."""
    context, graph, event = (
        check_status(driver.cuCtxGetCurrent()),
        check_status(driver.cuGraphCreate(0)),
        check_status(driver.cuEventCreate(0)),
    )
    node, allocation = (
        check_status(driver.cuGraphAddEventRecordNode(graph, None, 0, event)),
        check_status(driver.cuMemAlloc(2**24)),
    )
    entered, released, outcome = threading.Event(), threading.Event(), []

    def block_stream(_):
        entered.set()
        outcome.append(released.wait(30))

    check_status(driver.cuLaunchHostFunc(stream, block_stream, None))
    blocking_call = {
        "synchronize": driver.cuCtxSynchronize,
        "free": lambda: driver.cuMemFree(allocation),
        "copy": lambda: driver.cuMemcpyDtoH(bytearray(4096), memory, 4096),
        "load": lambda: driver.cuModuleUnload(check_status(driver.cuModuleLoadData(PTX))),
    }[operation]

    def run_blocking_call():
        driver.cuCtxSetCurrent(context)
        blocking_call()

    blocked_thread = threading.Thread(target=run_blocking_call)
    entered.wait()
    blocked_thread.start()
    blocked_thread.join(0.2)
    queries = [
        (driver.cuCtxGetCurrent,),
        (driver.cuCtxGetDevice,),
        (driver.cuCtxGetId, context),
        (driver.cuDeviceGetAttribute, 1, 0),
        (driver.cuDeviceGetName, 64, 0),
        (driver.cuDeviceGetPCIBusId, 16, 0),
        (driver.cuDeviceGetUuid, 0),
        (driver.cuDeviceTotalMem, 0),
        (driver.cuGraphGetNodes, graph, 1),
        (driver.cuGraphNodeGetDependencies, node),
        (driver.cuGraphNodeGetType, node),
        (driver.cuGraphEventRecordNodeGetEvent, node),
    ]
    statuses = {function(*arguments)[0] for function, *arguments in queries}
    released.set()
    blocked_thread.join()
    check_status(driver.cuCtxSynchronize())
    assert (statuses, outcome) == ({0}, [True])
    check_status(driver.cuGraphDestroy(graph))
    check_status(driver.cuEventDestroy(event))
    if operation != "free":
        check_status(driver.cuMemFree(allocation))

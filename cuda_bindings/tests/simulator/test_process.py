# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests environment variables, signals, garbage collection, interpreter exit and IPC on the simulated device."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulator.harness import (
    check_result,
    create_access_descriptors,
    create_location,
    download_array,
    load_library,
    run_kernel,
    upload_array,
)

SIMULATOR_ENVIRONMENT = {"CUDA_PYTHON_SIMULATE": "1"}
START_INFINITE_KERNEL = """
    initialize_context()
    flag = int(check_result(cu.cuMemAllocHost(4)))
    k = compile_kernel('extern "C" __global__ void k(volatile int* x) { for (;;) *x = 1; }')
    check_result(enqueue_kernel(k, 100, 64, flag))
    import ctypes
    while not ctypes.c_int.from_address(flag).value:
        pass
"""


def test_simulator_is_not_imported_when_disabled(run_script):
    code = """
        import contextlib
        compile_source("__global__ void k() {}")
        with contextlib.suppress(RuntimeError):
            cu.cuInit(0)
        print([name for name in sys.modules if "_simulator" in name or name in ("lark", "llvmlite")])
    """
    assert run_script(code, CUDA_PYTHON_SIMULATE="0") == "[]"


def test_every_implementation_matches_its_prototype(run_script):
    code = """
        from cuda.bindings._simulator.driver_api import dispatch
        symbols = [symbol for symbol in dispatch._implementations if symbol in dispatch.PROTOTYPES]
        for symbol in symbols:
            dispatch._create_adapter(symbol, dispatch.PROTOTYPES[symbol][1])
        print(len(symbols))
    """
    assert int(run_script(code, **SIMULATOR_ENVIRONMENT)) > 280


@pytest.mark.parametrize(
    ("count", "visible", "expected"),
    [
        ("3", "0,1,2", "[1, 2, 3]"),
        ("3", "2,0,7,1", "[3, 1]"),
        ("", "0", "[1]"),
        ("0", "0", "NO_DEVICE"),
        ("2", "", "NO_DEVICE"),
    ],
)
def test_environment_selects_visible_devices(count, visible, expected, run_script):
    code = """
        result = cu.cuInit(0)
        bus = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_PCI_BUS_ID
        bus_ids = [check_result(cu.cuDeviceGetAttribute(bus, n)) for n in range(cu.cuDeviceGetCount()[1] or 0)]
        print(bus_ids or get_status_name(result))
    """
    assert (
        run_script(code, CUDA_PYTHON_SIMULATE_DEVICES=count, CUDA_VISIBLE_DEVICES=visible, **SIMULATOR_ENVIRONMENT)
        == expected
    )


def test_invalid_device_count_is_reported(run_script):
    code = "import os; os.dup2(1, 2); print(get_status_name(cu.cuInit(0)))"
    output = run_script(code, CUDA_PYTHON_SIMULATE_DEVICES="two", **SIMULATOR_ENVIRONMENT)
    assert output.endswith("CUDA_PYTHON_SIMULATE_DEVICES is 'two', not an integer from 0 to 64\nINVALID_VALUE")


def test_peer_memory_requires_peer_access(run_script):
    code = """
        import os
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        initialize_context(1)
        owner, remote = check_result(cu.cuCtxGetCurrent()), upload_array(np.array([5], np.int32))
        initialize_context(0)
        k = compile_kernel('extern "C" __global__ void k(int* x) { ++*x; }')
        check_result(cu.cuCtxEnablePeerAccess(owner, 0))
        run_kernel(k, 1, 1, remote)
        check_result(cu.cuCtxDisablePeerAccess(owner))
        print(download_array(remote, np.int32))
        try:
            run_kernel(k, 1, 1, remote)
        except CudaError as error:
            print(error)
    """
    output = run_script(code, CUDA_PYTHON_SIMULATE_DEVICES="2", CUDA_VISIBLE_DEVICES="0,1", **SIMULATOR_ENVIRONMENT)
    assert output.startswith("[6]\nILLEGAL_ADDRESS")
    assert "on device 0, has no access to the 4 bytes" in output


@pytest.mark.parametrize("exception_name", ["KeyboardInterrupt", "TimeoutError"])
def test_signal_aborts_infinite_kernel(exception_name, run_script):
    code = f"""{START_INFINITE_KERNEL}
    import os, signal, threading
    os.dup2(1, 2)
    def handler(*_):
        raise {exception_name}
    signal.signal(signal.SIGINT, handler)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        cu.cuCtxSynchronize()
        print("not reached")
    except {exception_name}:
        print(get_status_name(cu.cuCtxSynchronize()))
    """
    assert run_script(code, **SIMULATOR_ENVIRONMENT).endswith("interrupted while running k\nLAUNCH_FAILED")


def test_exit_does_not_wait_for_running_kernel(run_script):
    code = f"""{START_INFINITE_KERNEL}
    class SynchronizesOnDelete:
        def __del__(self, synchronize=cu.cuCtxSynchronize):
            print(synchronize()[0].name)
    finalized_at_exit = SynchronizesOnDelete()
    """
    assert run_script(code, **SIMULATOR_ENVIRONMENT) == "CUDA_ERROR_DEINITIALIZED"


def test_finalizers_do_not_run_inside_driver_calls(run_script):
    code = """
        import gc
        initialize_context()
        k = compile_kernel('extern "C" __global__ void k(int* x) { ++*x; }')
        total = upload_array(np.zeros(1, np.int32))
        stream, statuses = check_result(cu.cuStreamCreate(0)), []
        class Cycle:
            def __del__(self):
                statuses.append(get_status_name(cu.cuStreamSynchronize(stream)))
        gc.set_threshold(5)
        for _ in range(300):
            cycle = Cycle()
            cycle.self_reference = cycle
            check_result(enqueue_kernel(k, 1, 1, total, stream=stream))
        del cycle
        gc.collect()
        print(download_array(total, np.int32), len(statuses), set(statuses))
    """
    assert run_script(code, **SIMULATOR_ENVIRONMENT) == "[300] 300 {'SUCCESS'}"


def test_host_threads_launch_concurrently(run_script):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        def run_kernels(n):
            initialize_context()
            x = np.zeros(64, np.int64)
            k = compile_kernel('extern "C" __global__ void k(long long* x, long long n) { x[threadIdx.x] += n; }')
            for _ in range(10):
                run_kernel(k, 1, 64, x, n)
            return int(x.sum())
        print([*ThreadPoolExecutor(4).map(run_kernels, range(4))])
    """
    assert run_script(code, **SIMULATOR_ENVIRONMENT) == "[0, 640, 1280, 1920]"


def test_saved_cubin_runs_in_another_process(run_script, tmp_path):
    path = str(tmp_path / "k.cubin")
    source = 'extern "C" __global__ void k(int* x) { *x = 42; }'
    run_script("open(sys.argv[1], 'wb').write(compile_source(sys.argv[2]))", path, source, **SIMULATOR_ENVIRONMENT)
    code = """
        initialize_context()
        x = np.zeros(1, np.int32)
        module = check_result(cu.cuModuleLoad(sys.argv[1].encode()))
        run_kernel(check_result(cu.cuModuleGetFunction(module, "k")), 1, 1, x)
        print(x)
    """
    assert run_script(code, path, **SIMULATOR_ENVIRONMENT) == "[42]"


@pytest.mark.gpu
@pytest.mark.usefixtures("device")
@pytest.mark.cuda_hardware("checks that the real driver accepts a cubin with embedded PTX")
def test_cubin_with_embedded_ptx_runs_on_gpu(run_script, tmp_path):
    path = tmp_path / "k.cubin"
    source = 'extern "C" __global__ void k(int* x) { *x = 42; }'
    run_script("open(sys.argv[1], 'wb').write(compile_source(sys.argv[2]))", str(path), source, **SIMULATOR_ENVIRONMENT)
    x = np.zeros(1, np.int32)
    run_kernel(check_result(cu.cuLibraryGetKernel(load_library(path.read_bytes()), "k")), 1, 1, x)
    assert x == 42


def test_missing_dependency_error_names_extra(run_script):
    code = """
        import os
        os.dup2(1, 2)
        sys.modules["lark"] = None
        initialize_context()
        print(get_status_name(cu.cuModuleLoadData(PTX_HEADER.encode())))
    """
    assert run_script(code, **SIMULATOR_ENVIRONMENT).endswith(
        'needs lark: pip install "cuda-bindings[simulator]"\nNOT_SUPPORTED'
    )


@pytest.mark.gpu
@pytest.mark.usefixtures("device")
def test_ipc_shares_memory_and_event(run_script, stream):
    pointer, event = upload_array(np.array([1, 2], np.int32)), check_result(cu.cuEventCreate(6))
    handles = check_result(cu.cuIpcGetMemHandle(pointer)), check_result(cu.cuIpcGetEventHandle(event))
    check_result(cu.cuCtxSynchronize())
    check_result(cu.cuMemsetD32Async(pointer, 3, 1, stream))
    check_result(cu.cuEventRecord(event, stream))
    code = """
        import pickle
        initialize_context()
        memory, event = pickle.loads(bytes.fromhex(sys.argv[1]))
        pointer = check_result(cu.cuIpcOpenMemHandle(memory, 1))
        check_result(cu.cuStreamWaitEvent(0, check_result(cu.cuIpcOpenEventHandle(event)), 0))
        print(download_array(pointer, np.int32, 2))
        check_result(cu.cuMemsetD32(pointer, 9, 1))
        check_result(cu.cuCtxSynchronize())
        check_result(cu.cuIpcCloseMemHandle(pointer))
    """
    assert run_script(code, pickle.dumps(handles).hex()) == "[3 2]"
    assert download_array(pointer, np.int32, 2).tolist() == [9, 2]


@pytest.mark.gpu
@pytest.mark.usefixtures("device")
def test_ipc_shares_pool_and_virtual_memory(stream):
    properties, physical, size = cu.CUmemPoolProps(), cu.CUmemAllocationProp(), 2 << 20
    properties.allocType, properties.handleTypes, properties.location = 1, 1, create_location()
    physical.type, physical.requestedHandleTypes, physical.location = 1, 1, create_location()
    pool, memory = check_result(cu.cuMemPoolCreate(properties)), check_result(cu.cuMemCreate(size, physical, 0))
    pooled = check_result(cu.cuMemAllocFromPoolAsync(4, pool, stream))
    mapped = check_result(cu.cuMemAddressReserve(size, 0, 0, 0))
    check_result(cu.cuMemMap(mapped, size, 0, memory, 0))
    check_result(cu.cuMemSetAccess(mapped, size, create_access_descriptors(3), 1))
    check_result(cu.cuMemsetD32Async(pooled, 7, 1, stream))
    check_result(cu.cuStreamSynchronize(stream))
    descriptors = (
        check_result(cu.cuMemPoolExportToShareableHandle(pool, 1, 0)),
        check_result(cu.cuMemExportToShareableHandle(memory, 1, 0)),
    )
    code = f"""if True:
        import pickle, sys
        sys.path.append({str(Path(__file__).parent.parent)!r})
        from simulator.harness import create_access_descriptors, driver as cu, check_result, initialize_context
        initialize_context()
        pool = check_result(cu.cuMemPoolImportFromShareableHandle({descriptors[0]}, 1, 0))
        check_result(cu.cuMemPoolSetAccess(pool, create_access_descriptors(3), 1))
        pooled = check_result(cu.cuMemPoolImportPointer(pool, pickle.load(sys.stdin.buffer)))
        mapped = check_result(cu.cuMemAddressReserve({size}, 0, 0, 0))
        memory = check_result(cu.cuMemImportFromShareableHandle({descriptors[1]}, 1))
        check_result(cu.cuMemMap(mapped, {size}, 0, memory, 0))
        check_result(cu.cuMemSetAccess(mapped, {size}, create_access_descriptors(3), 1))
        check_result(cu.cuMemcpyDtoD(mapped, pooled, 4))
        check_result(cu.cuCtxSynchronize())
        check_result(cu.cuMemFree(pooled))
    """
    export_data = pickle.dumps(check_result(cu.cuMemPoolExportPointer(pooled)))
    subprocess.run([sys.executable, "-c", code], input=export_data, pass_fds=descriptors, check=True, timeout=60)
    for descriptor in descriptors:
        os.close(descriptor)
    assert download_array(mapped, np.int32) == 7

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of the runtime, NVML queries and cuFile on a GPU. No test changes a device setting."""

import ctypes
import gc
import inspect
import os
import re
import runpy
import shutil
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from bindings_support.device import PTX, check_status
from cuda.bindings import cufile, driver, nvml, runtime

pytestmark = [pytest.mark.gpu, pytest.mark.cuda_hardware("these libraries load the real driver directly")]
KIND = runtime.cudaMemcpyKind


@pytest.fixture
def stream():
    check_status(runtime.cudaSetDevice(0))
    stream = check_status(runtime.cudaStreamCreate())
    yield stream
    check_status(runtime.cudaStreamDestroy(stream))


@pytest.fixture
def memory(stream):
    pointer = check_status(runtime.cudaMalloc(8192))
    yield pointer
    check_status(runtime.cudaFree(pointer))


@pytest.fixture
def device():
    nvml.init_v2()
    yield nvml.device_get_handle_by_pci_bus_id_v2(check_status(driver.cuDeviceGetPCIBusId(32, 0)))
    nvml.shutdown()


def copy_to_host(pointer, dtype, count=1):
    host_array = np.empty(count, dtype)
    check_status(runtime.cudaMemcpy(host_array, pointer, host_array.nbytes, KIND.cudaMemcpyDeviceToHost))
    return host_array.tolist()


def test_runtime_and_driver_report_the_same_device():
    properties = check_status(runtime.cudaGetDeviceProperties(0))
    assert properties.name == check_status(driver.cuDeviceGetName(256, 0)).partition(b"\0")[0]
    assert properties.uuid.bytes == check_status(driver.cuDeviceGetUuid(0)).bytes
    assert [properties.major, properties.minor] == check_status(driver.cuDeviceComputeCapability(0))
    assert runtime.cudaSetDevice(999) == runtime.cudaGetLastError() == (runtime.cudaError_t.cudaErrorInvalidDevice,)


def test_runtime_launches_a_library_kernel(stream, memory):
    library = check_status(runtime.cudaLibraryLoadData(PTX, None, None, 0, None, None, 0))
    kernel, unit_dimensions = check_status(runtime.cudaLibraryGetKernel(library, "store")), runtime.dim3(x=1, y=1, z=1)
    check_status(
        runtime.cudaLaunchKernel(
            kernel, unit_dimensions, unit_dimensions, ((memory, 77), (ctypes.c_void_p, ctypes.c_uint)), 0, stream
        )
    )
    assert copy_to_host(memory, "u4") == [77]
    config = runtime.cudaLaunchConfig_t(gridDim=unit_dimensions, blockDim=unit_dimensions, stream=stream)
    check_status(runtime.cudaLaunchKernelExC(config, kernel, ((memory, 78), (ctypes.c_void_p, ctypes.c_uint))))
    assert copy_to_host(memory, "u4") == [78]
    check_status(runtime.cudaLibraryUnload(library))


def test_pitched_copy_round_trips_through_a_cuda_array(stream):
    rows, result = np.arange(12, dtype="f4").reshape(3, 4), np.zeros((3, 4), "f4")
    channel = check_status(
        runtime.cudaCreateChannelDesc(32, 0, 0, 0, runtime.cudaChannelFormatKind.cudaChannelFormatKindFloat)
    )
    array = check_status(runtime.cudaMallocArray(channel, 4, 3, 0))
    check_status(runtime.cudaMemcpy2DToArray(array, 0, 0, rows, 16, 16, 3, KIND.cudaMemcpyHostToDevice))
    check_status(runtime.cudaMemcpy2DFromArray(result, 16, array, 0, 0, 16, 3, KIND.cudaMemcpyDeviceToHost))
    assert (result.tolist(), check_status(runtime.cudaArrayGetInfo(array))[1].height) == (rows.tolist(), 3)
    check_status(runtime.cudaFreeArray(array))


def test_attribute_values_round_trip_with_their_types(stream):
    pool = check_status(runtime.cudaDeviceGetDefaultMemPool(0))
    threshold = runtime.cudaMemPoolAttr.cudaMemPoolAttrReleaseThreshold
    check_status(runtime.cudaMemPoolSetAttribute(pool, threshold, 2**40))
    assert check_status(runtime.cudaMemPoolGetAttribute(pool, threshold)) == driver.cuuint64_t(2**40)
    check_status(runtime.cudaMemPoolSetAttribute(pool, threshold, 0))
    policy = runtime.cudaStreamAttrID.cudaLaunchAttributeSynchronizationPolicy
    check_status(runtime.cudaStreamSetAttribute(stream, policy, runtime.cudaStreamAttrValue(syncPolicy=2)))
    assert check_status(runtime.cudaStreamGetAttribute(stream, policy)).syncPolicy.name == "cudaSyncPolicySpin"


def test_captured_callable_runs_per_launch_and_is_released_with_the_last_executable(stream, memory):
    received = []

    def record_call(data):
        received.append(data)

    reference = weakref.ref(record_call)
    check_status(runtime.cudaStreamBeginCapture(stream, runtime.cudaStreamCaptureMode.cudaStreamCaptureModeGlobal))
    check_status(runtime.cudaMemsetAsync(memory, 1, 4, stream))
    check_status(runtime.cudaLaunchHostFunc(stream, record_call, "data"))
    graph = check_status(runtime.cudaStreamEndCapture(stream))
    nodes, _ = check_status(runtime.cudaGraphGetNodes(graph, check_status(runtime.cudaGraphGetNodes(graph))[1]))
    node_types = {check_status(runtime.cudaGraphNodeGetType(node)).name for node in nodes}
    assert node_types == {"cudaGraphNodeTypeMemset", "cudaGraphNodeTypeHost"}
    executable = check_status(runtime.cudaGraphInstantiate(graph, 0))
    check_status(runtime.cudaGraphDestroy(graph))
    del record_call
    for _ in range(2):
        time.sleep(0.05)
        check_status(runtime.cudaGraphLaunch(executable, stream))
    assert (copy_to_host(memory, "u4"), received) == ([0x01010101], ["data", "data"])
    check_status(runtime.cudaGraphExecDestroy(executable))
    deadline = time.monotonic() + 30
    while reference() and time.monotonic() < deadline:
        time.sleep(0.01)
        gc.collect()
    assert reference() is None


def test_nvml_and_driver_report_the_same_device(device, memory):
    assert nvml.device_get_name(device).encode() == check_status(driver.cuDeviceGetName(256, 0)).partition(b"\0")[0]
    uuid = nvml.device_get_uuid(device)
    assert uuid.replace("-", "")[3:] == check_status(driver.cuDeviceGetUuid(0)).bytes.hex()
    assert nvml.device_get_handle_by_uuid(uuid) == nvml.device_get_handle_by_uuidv(nvml.UUIDType.ASCII, uuid) == device
    assert [*nvml.device_get_cuda_compute_capability(device)] == check_status(driver.cuDeviceComputeCapability(0))
    usage = nvml.device_get_memory_info_v2(device)
    assert 0 < usage.used < usage.total >= check_status(driver.cuDeviceTotalMem(0))
    assert 5 < nvml.device_get_temperature_v(device, nvml.TemperatureSensors.GPU) < 110
    assert nvml.device_get_max_clock_info(device, nvml.ClockType.MEM) in nvml.device_get_supported_memory_clocks(device)
    assert len(nvml.device_get_compute_running_processes_v3(device)) >= 1
    limit = nvml.device_get_field_values(device, [nvml.FieldId.DEV_POWER_CURRENT_LIMIT])
    assert (limit.nvml_return, limit.value.ui_val[0]) == (0, nvml.device_get_power_management_limit(device))


def test_nvml_accepts_every_query_whose_only_parameter_is_a_device(device, capsys):
    """An incorrect struct size, struct version or count protocol would raise an error outside `unsupported_errors`."""
    unsupported_errors = (
        nvml.NotSupportedError,
        nvml.NoPermissionError,
        nvml.NotFoundError,
        nvml.NotReadyError,
        nvml.FunctionNotFoundError,
        RuntimeError,
    )
    outcomes = {}
    for name, function in vars(nvml).items():
        if name.startswith("device_get_") and [*inspect.signature(function).parameters] == ["device"]:
            try:
                repr(function(device))
                outcomes[name] = "succeeded"
            except unsupported_errors:
                outcomes[name] = "unsupported"
            except nvml.NvmlError as error:
                outcomes[name] = type(error).__name__
    success_count = [*outcomes.values()].count("succeeded")
    with capsys.disabled():
        print(f"\n{success_count} of {len(outcomes)} NVML queries succeeded")
    # Queries for MIG devices, vGPU hosts, fans and confidential computing return other errors if the feature is absent.
    failures = {name: outcome for name, outcome in outcomes.items() if outcome not in ("succeeded", "unsupported")}
    assert {
        name: outcome for name, outcome in failures.items() if not re.search("vgpu|mig|instance_id|fan|conf_", name)
    } == {}
    assert success_count > 50


def test_cufile_driver_opens_and_retains_parameters(stream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # cuFile writes its log to the working directory.
    depth = cufile.SizeTConfigParameter.EXECUTION_MAX_IO_QUEUE_DEPTH
    cufile.set_parameter_size_t(depth, 64)
    cufile.set_parameter_string(cufile.StringConfigParameter.LOGGING_LEVEL, "ERROR")
    cufile.driver_open()
    assert (cufile.get_version() > 1000, cufile.use_count(), cufile.get_parameter_size_t(depth)) == (True, 1, 64)
    assert cufile.get_parameter_string(cufile.StringConfigParameter.LOGGING_LEVEL, 32) == "ERROR"
    with pytest.raises(cufile.cuFileError, match="IO_NOT_SUPPORTED"):
        cufile.handle_register(cufile.Descr(type=99))
    cufile.driver_close()


def test_cufile_transfers_between_file_and_device_memory(memory, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = np.random.default_rng(0).bytes(8192)
    (tmp_path / "é data").write_bytes(data)
    file = os.open(tmp_path / "é data", os.O_RDWR | os.O_DIRECT)
    try:
        cufile.driver_open()
        description = cufile.Descr(type=cufile.FileHandleType.OPAQUE_FD)
        description.handle.fd = file
        handle = cufile.handle_register(description)
    except cufile.cuFileError as error:
        os.close(file)
        pytest.skip(f"cuFile cannot use this machine or file system: {error}")
    assert cufile.read(handle, memory, 4096, 4096, 0) == 4096
    assert bytes(copy_to_host(memory, "u1", 4096)) == data[4096:]
    assert cufile.write(handle, memory, 4096, 0, 0) == 4096
    with pytest.raises(cufile.cuFileError, match="HANDLE_ALREADY_REGISTERED"):
        cufile.handle_register(description)
    cufile.handle_deregister(handle)
    cufile.driver_close()
    os.close(file)
    assert (tmp_path / "é data").read_bytes() == data[4096:] * 2

    example = Path(__file__).parents[2] / "examples/cufile_read.py"
    runpy.run_path(shutil.copy(example, "example.py"))
    assert capsys.readouterr().host_array == "read {0} of {0} bytes\n".format(example.stat().st_size)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the statuses and outputs of valid and invalid driver calls with those recorded from a real driver.

No test passes a stale handle, because that can crash the real driver.
"""

import ctypes
import threading

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulator.harness import (
    PTX_HEADER,
    check_result,
    compile_kernel,
    compile_source,
    create_context,
    download_array,
    enqueue_kernel,
    get_status_name,
    get_status_names,
    load_library,
    pack_arguments,
    summarize_result,
    summarize_results,
)

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("device")]

POINTER, FUNCTION, LIMIT = cu.CUpointer_attribute, cu.CUfunction_attribute, cu.CUlimit
SOURCE = """
__device__ int counter = 7;
__constant__ short table[3] = {1, 2, 3};
__managed__ int shared_with_host = 5;
struct Wide { char c; double d[2]; };
extern "C" __global__ void k(int* out, char c, Wide w, short s) {
    __shared__ int tile[100];
    tile[threadIdx.x % 100] = table[c % 3] + shared_with_host;
    __syncthreads();
    if (out) *out = tile[s] + counter++;
}
extern "C" __global__ void empty() {}
extern "C" __global__ void __launch_bounds__(128) bounded() {}
extern "C" __global__ void __cluster_dims__(2, 1, 1) clustered() {}
"""


def call_on_new_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


def test_calls_before_cuinit_match_gpu(run_python, assert_matches_gpu):
    code = """
        from cuda.bindings import driver as cu
        calls = cu.cuDeviceGetCount(), cu.cuCtxGetCurrent(), cu.cuMemAlloc(1), cu.cuDriverGetVersion(), cu.cuInit(1)
        print(*(result[0].name for result in calls))
    """
    assert_matches_gpu(statuses=run_python(code))


def test_calls_in_forked_child_match_gpu(run_python, assert_matches_gpu):
    code = """
        import os, warnings
        from cuda.bindings import driver as cu
        warnings.simplefilter("ignore")
        cu.cuInit(0), cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
        if not os.fork():
            print(cu.cuMemAlloc(1)[0].name, cu.cuInit(0)[0].name, flush=True)
            os._exit(0)
        os.wait()
    """
    assert_matches_gpu(statuses=run_python(code))


def test_device_queries_match_gpu(assert_matches_gpu):
    names = "WARP_SIZE MAX_THREADS_PER_BLOCK MAX_BLOCK_DIM_Z MAX_GRID_DIM_X MAX_GRID_DIM_Y TOTAL_CONSTANT_MEMORY"
    names += " MAX_SHARED_MEMORY_PER_BLOCK MAX_SHARED_MEMORY_PER_BLOCK_OPTIN MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"
    names += " MAX_THREADS_PER_MULTIPROCESSOR MAX_BLOCKS_PER_MULTIPROCESSOR RESERVED_SHARED_MEMORY_PER_BLOCK"
    limits = {name: cu.CUdevice_attribute[f"CU_DEVICE_ATTRIBUTE_{name}"] for name in names.split()}
    assert_matches_gpu(
        **{name: summarize_result(cu.cuDeviceGetAttribute(attribute, 0)) for name, attribute in limits.items()},
        **summarize_results(
            bad_ordinal=cu.cuDeviceGet(99),
            negative_ordinal=cu.cuDeviceGet(-1),
            name_of_bad_device=cu.cuDeviceGetName(64, 99),
            bad_attribute=cu.cuDeviceGetAttribute(9999, 0),
            attribute_of_bad_device=cu.cuDeviceGetAttribute(1, 99),
            peer_of_itself=cu.cuDeviceCanAccessPeer(0, 0),
            by_bus=cu.cuDeviceGetByPCIBusId(check_result(cu.cuDeviceGetPCIBusId(16, 0))),
            by_unknown_bus=cu.cuDeviceGetByPCIBusId(b"0000:FE:1F.0"),
            by_malformed_bus=cu.cuDeviceGetByPCIBusId(b"malformed"),
            retain_bad_device=cu.cuDevicePrimaryCtxRetain(99),
            error_name=cu.cuGetErrorName(700),
            bad_error_name=cu.cuGetErrorName(12345),
        ),
    )


def test_calls_without_current_context_match_gpu(assert_matches_gpu, stream):
    pointer = check_result(cu.cuMemAlloc(8))
    event = check_result(cu.cuEventCreate(0))
    library = load_library(compile_source(SOURCE))
    empty = check_result(cu.cuLibraryGetKernel(library, "empty"))
    assert_matches_gpu(
        **call_on_new_thread(
            lambda: get_status_names(
                current=cu.cuCtxGetCurrent(),
                device=cu.cuCtxGetDevice(),
                pop=cu.cuCtxPopCurrent(),
                synchronize=cu.cuCtxSynchronize(),
                allocate=cu.cuMemAlloc(8),
                allocate_host=cu.cuMemAllocHost(8),
                memory_info=cu.cuMemGetInfo(),
                create_stream=cu.cuStreamCreate(0),
                create_event=cu.cuEventCreate(0),
                query_default_stream=cu.cuStreamQuery(0),
                synchronize_stream=cu.cuStreamSynchronize(stream),
                record=cu.cuEventRecord(event, stream),
                fill=cu.cuMemsetD8(pointer, 0, 8),
                fill_on_stream=cu.cuMemsetD8Async(pointer, 0, 8, stream),
                copy_on_stream=cu.cuMemcpyAsync(pointer, int(pointer) + 4, 4, stream),
                launch_on_stream=enqueue_kernel(empty, 1, 1, stream=stream),
                allocate_on_stream=cu.cuMemAllocAsync(8, stream),
                pointer_attribute=cu.cuPointerGetAttribute(POINTER.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer),
                load_module=cu.cuModuleLoadData(compile_source(SOURCE)),
                function_of_kernel=cu.cuKernelGetFunction(empty),
                parameter_info=cu.cuKernelGetParamInfo(check_result(cu.cuLibraryGetKernel(library, "k")), 0),
                create_graph=cu.cuGraphCreate(0),
                free=cu.cuMemFree(pointer),
            )
        )
    )


def test_context_calls_match_gpu(assert_matches_gpu, stream):
    primary = check_result(cu.cuCtxGetCurrent())
    event = check_result(cu.cuEventCreate(0))
    pointer = check_result(cu.cuMemAlloc(8))
    function = check_result(cu.cuKernelGetFunction(compile_kernel(SOURCE, name="empty")))
    other = create_context()
    actual = summarize_results(
        stack_size=cu.cuCtxGetLimit(LIMIT.CU_LIMIT_STACK_SIZE),
        heap_size=cu.cuCtxGetLimit(LIMIT.CU_LIMIT_MALLOC_HEAP_SIZE),
        bad_limit=cu.cuCtxGetLimit(99),
        priorities=cu.cuCtxGetStreamPriorityRange(),
        version=cu.cuCtxGetApiVersion(other),
        flags=cu.cuCtxGetFlags(),
        bad_flags=cu.cuCtxSetFlags(3),
        push_null=cu.cuCtxPushCurrent(None),
        destroy_primary=cu.cuCtxDestroy(primary),
        peer_on_same_device=cu.cuCtxEnablePeerAccess(primary, 0),
        disable_peer=cu.cuCtxDisablePeerAccess(primary),
        record_across_contexts=cu.cuEventRecord(event, 0),
        wait_across_contexts=cu.cuStreamWaitEvent(0, event, 0),
        launch_across_contexts=enqueue_kernel(function, 1, 1),
        launch_on_its_own_stream=enqueue_kernel(function, 1, 1, stream=stream),
        copy_across_contexts=cu.cuMemcpyHtoD(pointer, bytes(8), 8),
    )
    other_pointer = check_result(cu.cuMemAlloc(8))
    check_result(cu.cuCtxDestroy(other))
    assert_matches_gpu(
        **actual,
        freed_with_context=get_status_name(cu.cuMemFree(other_pointer)),
        popped=check_result(cu.cuCtxGetCurrent()) == primary,
    )


def test_primary_context_lifecycle_matches_gpu(run_python, assert_matches_gpu):
    code = """
        from cuda.bindings import driver as cu
        cu.cuInit(0)
        def print_results(*results):
            print(*(f"{result[0].name}{[*result[1:]] if len(result) > 2 else ''}" for result in results))
        print_results(cu.cuDevicePrimaryCtxGetState(0), cu.cuDevicePrimaryCtxRelease(0))
        cu.cuCtxSetCurrent(cu.cuDevicePrimaryCtxRetain(0)[1])
        print_results(cu.cuDevicePrimaryCtxGetState(0), cu.cuDevicePrimaryCtxReset(0), cu.cuDevicePrimaryCtxGetState(0))
        print_results(cu.cuMemAlloc(1), cu.cuDevicePrimaryCtxRetain(0), cu.cuMemAlloc(1))
        releases = cu.cuDevicePrimaryCtxRelease(0), cu.cuDevicePrimaryCtxRelease(0)
        print_results(*releases, cu.cuMemAlloc(1), cu.cuCtxGetDevice())
    """
    assert_matches_gpu(lines=run_python(code).splitlines())


def test_stream_and_event_calls_match_gpu(assert_matches_gpu, stream):
    first, second, untimed, unrecorded = (check_result(cu.cuEventCreate(flags)) for flags in (0, 0, 2, 0))
    flag = check_result(cu.cuMemHostAlloc(4, 2))
    flag_value = ctypes.c_uint.from_address(flag)
    flag_value.value = 0
    check_result(cu.cuEventRecord(first, stream))
    check_result(cu.cuStreamWaitValue32(stream, flag, 1, 0))
    check_result(cu.cuEventRecord(second, stream))
    check_result(cu.cuEventRecord(untimed, stream))
    pending_statuses = get_status_names(
        busy_stream=cu.cuStreamQuery(stream),
        busy_event=cu.cuEventQuery(second),
        time_before_completion=cu.cuEventElapsedTime(first, second),
        legacy_is_not_blocked=cu.cuStreamSynchronize(1),
    )
    flag_value.value = 1
    assert_matches_gpu(
        **pending_statuses,
        **summarize_results(
            flags=cu.cuStreamGetFlags(stream),
            legacy_flags=cu.cuStreamGetFlags(1),
            per_thread_flags=cu.cuStreamGetFlags(2),
            clamped=cu.cuStreamGetPriority(check_result(cu.cuStreamCreateWithPriority(0, -99))),
        ),
        **get_status_names(
            synchronize=cu.cuStreamSynchronize(stream),
            time=cu.cuEventElapsedTime(first, second),
            untimed=cu.cuEventElapsedTime(first, untimed),
            unrecorded_time=cu.cuEventElapsedTime(first, unrecorded),
            unrecorded_query=cu.cuEventQuery(unrecorded),
            unrecorded_wait=cu.cuStreamWaitEvent(stream, unrecorded, 0),
            null_event=cu.cuEventRecord(None, stream),
            stream_flags=cu.cuStreamCreate(8),
            event_flags=cu.cuEventCreate(0x100),
            timed_interprocess=cu.cuEventCreate(4),
            wait_flags=cu.cuStreamWaitEvent(stream, first, 8),
            external_outside_capture=cu.cuEventRecordWithFlags(first, stream, 1),
            destroy_default=cu.cuStreamDestroy(0),
            ipc_of_local_event=cu.cuIpcGetEventHandle(first),
            ipc_in_same_process=cu.cuIpcOpenMemHandle(
                check_result(cu.cuIpcGetMemHandle(check_result(cu.cuMemAlloc(8)))), 1
            ),
        ),
    )


def test_calls_from_host_function_match_gpu(assert_matches_gpu, stream):
    actual, event = {}, check_result(cu.cuEventCreate(0))

    def host_function(_):
        actual.update(
            get_status_names(query=cu.cuStreamQuery(stream), allocate=cu.cuMemAlloc(8), count=cu.cuDeviceGetCount())
        )
        actual.update(get_status_names(event=cu.cuEventQuery(event)))
        actual.update(get_status_names(current=cu.cuCtxGetCurrent(), name=cu.cuGetErrorName(1)))

    check_result(cu.cuLaunchHostFunc(stream, host_function, 0))
    check_result(cu.cuStreamSynchronize(stream))
    assert_matches_gpu(**actual)


def test_module_calls_match_gpu(assert_matches_gpu):
    module, library = check_result(cu.cuModuleLoadData(compile_source(SOURCE))), load_library(compile_source(SOURCE))
    counter, size = check_result(cu.cuModuleGetGlobal(module, "counter"))
    managed = int(check_result(cu.cuLibraryGetManaged(library, "shared_with_host"))[0])
    entry = ".visible .entry k() { ret; }"
    assert_matches_gpu(
        counter=[size, download_array(counter, np.int32).item()],
        table=download_array(check_result(cu.cuLibraryGetGlobal(library, "table"))[0], np.int16, 3).tolist(),
        managed=ctypes.c_int.from_address(managed).value,
        **summarize_results(count=cu.cuLibraryGetKernelCount(library), functions=cu.cuModuleGetFunctionCount(module)),
        **get_status_names(
            invalid_image=cu.cuModuleLoadData(b"this is not an image" + bytes(64)),
            syntax=cu.cuModuleLoadData(f"{PTX_HEADER} .entry k( {{".encode()),
            unknown_instruction=cu.cuModuleLoadData(f"{PTX_HEADER} .entry k() {{ frobnicate; }}".encode()),
            later_target=cu.cuModuleLoadData((PTX_HEADER.replace("8.0", "8.7").replace("90", "120") + entry).encode()),
            earlier_target=cu.cuModuleLoadData((PTX_HEADER.replace("90", "75") + entry).encode()),
            other_cubin=cu.cuModuleLoadData(compile_source(SOURCE.partition("struct")[0], "-arch=sm_80")),
            no_file=cu.cuModuleLoad(b"/no/such/file.cubin"),
            no_function=cu.cuModuleGetFunction(module, "absent"),
            no_kernel=cu.cuLibraryGetKernel(library, "absent"),
            no_global=cu.cuModuleGetGlobal(module, "absent"),
            not_managed=cu.cuLibraryGetManaged(library, "counter"),
            free_global=cu.cuMemFree(counter),
            unload_module_of_library=cu.cuModuleUnload(check_result(cu.cuLibraryGetModule(library))),
            unload=cu.cuModuleUnload(module),
        ),
    )


def test_kernel_queries_match_gpu(assert_matches_gpu):
    k, bounded, clustered = (compile_kernel(SOURCE, name=name) for name in ("k", "bounded", "clustered"))
    function = check_result(cu.cuKernelGetFunction(k))
    names = "SHARED_SIZE_BYTES CONST_SIZE_BYTES LOCAL_SIZE_BYTES PTX_VERSION BINARY_VERSION MAX_THREADS_PER_BLOCK"
    names += " MAX_DYNAMIC_SHARED_SIZE_BYTES PREFERRED_SHARED_MEMORY_CARVEOUT"
    names += " CLUSTER_SIZE_MUST_BE_SET REQUIRED_CLUSTER_WIDTH"
    attributes = {name: FUNCTION[f"CU_FUNC_ATTRIBUTE_{name}"] for name in names.split()}
    dynamic = FUNCTION.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert_matches_gpu(
        **{
            name: [check_result(cu.cuKernelGetAttribute(value, item, 0)) for item in (k, bounded, clustered)]
            for name, value in attributes.items()
        },
        parameters=[summarize_result(cu.cuKernelGetParamInfo(k, index)) for index in range(5)],
        block_size=check_result(cu.cuOccupancyMaxPotentialBlockSize(function, 0, 0, 0))[1],
        limited_block_size=check_result(cu.cuOccupancyMaxPotentialBlockSize(function, 0, 0, 200))[1],
        **summarize_results(
            name=cu.cuKernelGetName(k),
            by_threads=cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 200, 0),
            by_memory=cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 32, 30_000),
            by_too_much_memory=cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 32, 60_000),
            of_no_threads=cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 0, 0),
            available_shared_memory=cu.cuOccupancyAvailableDynamicSMemPerBlock(function, 8, 128),
            set_read_only=cu.cuFuncSetAttribute(function, FUNCTION.CU_FUNC_ATTRIBUTE_NUM_REGS, 8),
            set_too_much=cu.cuKernelSetAttribute(dynamic, 227 << 10, k, 0),
            set=cu.cuKernelSetAttribute(dynamic, 100_000, k, 0),
            inherited_by_function=cu.cuFuncGetAttribute(dynamic, function),
        ),
    )


def test_launch_validation_matches_gpu(assert_matches_gpu):
    k, empty, bounded, clustered = (
        compile_kernel(SOURCE, name=name) for name in ("k", "empty", "bounded", "clustered")
    )
    unused_parameters = compile_kernel('extern "C" __global__ void k(double, double) {}')
    pointers, _values = pack_arguments(0, np.int8(0), np.zeros(1, "V24")[0], np.int16(0))
    packed, size, short_size = np.zeros(64, np.uint8), ctypes.c_size_t(42), ctypes.c_size_t(8)
    extra, too_short = (
        np.array([1, packed.ctypes.data, 2, ctypes.addressof(n), 0], np.uint64) for n in (size, short_size)
    )
    assert_matches_gpu(
        **get_status_names(
            empty_grid=enqueue_kernel(empty, 0, 1),
            empty_block=enqueue_kernel(empty, 1, (1, 0)),
            block_x_too_large=enqueue_kernel(empty, 1, 1025),
            large_block=enqueue_kernel(empty, 1, (32, 33)),
            block_z_too_large=enqueue_kernel(empty, 1, (1, 1, 65)),
            grid_y_too_large=enqueue_kernel(empty, (1, 65536), 1),
            beyond_bounds=enqueue_kernel(bounded, 1, 129),
            all_shared=enqueue_kernel(empty, 1, 1, shared=48 << 10),
            too_much_shared=enqueue_kernel(empty, 1, 1, shared=(48 << 10) + 1),
            large_cooperative=enqueue_kernel(empty, 100_000, 1024, cooperative=True),
            uneven_cluster=enqueue_kernel(empty, 3, 1, cluster=2),
            large_cluster=enqueue_kernel(empty, 16, 1, cluster=16),
            required_cluster=enqueue_kernel(clustered, 4, 1),
            uneven_required_cluster=enqueue_kernel(clustered, 3, 1),
            other_cluster=enqueue_kernel(clustered, 4, 1, cluster=4),
            null_function=cu.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0),
            no_arguments=cu.cuLaunchKernel(int(k), 1, 1, 1, 1, 1, 1, 0, 0, 0, 0),
            packed=cu.cuLaunchKernel(int(k), 1, 1, 1, 1, 1, 1, 0, 0, 0, extra.ctypes.data),
            packed_short=cu.cuLaunchKernel(int(unused_parameters), 1, 1, 1, 1, 1, 1, 0, 0, 0, too_short.ctypes.data),
            params_and_extra=cu.cuLaunchKernel(int(k), 1, 1, 1, 1, 1, 1, 0, 0, pointers, extra.ctypes.data),
            synchronize=cu.cuCtxSynchronize(),
        )
    )


FAULTS = {
    "null": "*(volatile int*)0 = 1;",
    "far": "x[1ll << 36] = 1;",
    "misaligned": "*(volatile int*)((char*)x + 2) = 1;",
    "shared": "__shared__ volatile int s[4]; s[n << 20] = 1;",
    "trap": "__trap();",
    "assert": "assert(n == 2);",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_kernel_fault_is_sticky(fault, run_script, assert_matches_gpu):
    code = """
        import os
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        initialize_context()
        k = compile_kernel('extern "C" __global__ void k(int* x, long long n) {%s}' % sys.argv[1])
        x = int(check_result(cu.cuMemAlloc(64)))
        results = enqueue_kernel(k, 1, 1, x, 1), cu.cuCtxSynchronize()
        results += cu.cuMemAlloc(1), cu.cuMemFree(x), cu.cuCtxGetDevice()
        print(*map(get_status_name, (*results, enqueue_kernel(k, 1, 1, x, 1), cu.cuStreamQuery(0))))
    """
    assert_matches_gpu(statuses=run_script(code, FAULTS[fault]))

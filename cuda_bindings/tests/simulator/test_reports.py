# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests the errors that the simulated device detects, and the report for each."""

import ctypes

import numpy as np
import pytest
from cuda.bindings import driver as cu
from simulator.harness import (
    PTX_HEADER,
    CudaError,
    check_result,
    compile_kernel,
    compile_source,
    download_array,
    enqueue_kernel,
    get_status_name,
    get_status_names,
    load_library,
    run_kernel,
)

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("simulated_context")]

PRELUDE = """__constant__ int table[4]; __device__ int first[4], second[4];
__device__ int recurse(int n) { return *(volatile int*)first ? n : recurse(n + 1) / recurse(n + 2); }
extern "C" __global__ void k(int* x, long long n) { int t = threadIdx.x;
"""


def compile_body(body, *options):
    """Compile a kernel whose `body` is on line 4 of test.cu."""
    return compile_kernel(f"{PRELUDE}{body}\n}}", "-lineinfo", *options)


# Each kernel runs in 2 blocks of 64 threads, with 100 ints at x, n = 100, and 16 bytes of dynamic shared memory.
KERNEL_ERRORS = {
    "past the end": (
        "x[blockIdx.x * 64 + t] = 1;",
        r"ILLEGAL_ADDRESS.*kernel k, thread \(36, 0, 0\) of block \(1, 0, 0\): invalid write of 4 bytes: "
        r"0x\w+ is 0 bytes past the end of the 400 bytes at 0x\w+ \(cuMemAlloc on device 0\)\n"
        r"  at .*test.cu:4; st.global",
    ),
    "before the start": ("x[0] = x[t - 2];", r"ILLEGAL_ADDRESS.*invalid read .* 8 bytes before the start of the 400"),
    "null": ("((int*)(n - 100))[t] = 1;", "ILLEGAL_ADDRESS.*null pointer"),
    "misaligned": ("*(double*)(x + 1) = 1;", "MISALIGNED_ADDRESS.*not a multiple of 8; it is 4 bytes into the 400"),
    "misaligned vector": ("((int4*)(x + 2))[t % 2] = {t, t, t, t};", "MISALIGNED_ADDRESS.*multiple of 16"),
    "atomic": ("atomicAdd(x + n, 1);", "ILLEGAL_ADDRESS.*past the end"),
    "into the next shared array": (
        "__shared__ int a[60], b[60]; b[t % 60] = 0; a[t] = 1; __syncthreads(); x[t] = a[n % 7] + b[n % 7];",
        r"ILLEGAL_ADDRESS.*thread \(60, 0, 0\).*offset 240 is outside the 240 bytes of __shared__ a\n",
    ),
    "dynamic shared": (
        "extern __shared__ int d[]; d[t] = 1;",
        "ILLEGAL_ADDRESS.*offset 16 is outside the 16 bytes of dynamic shared memory",
    ),
    "local": ("int local[8] = {}; local[n] = 1; x[t] = local[x[t]];", "ILLEGAL_ADDRESS.*outside the thread's 32 bytes"),
    "into the next global": ("first[t] = second[0];", r"ILLEGAL_ADDRESS.*past the end .*\(the variable first"),
    "constant": ("x[0] = table[t];", r"ILLEGAL_ADDRESS.*past the end .*\(the variable table"),
    "write to constant": (
        'int* p = table; asm("" : "+l"(p)); *p = 1;',
        "ILLEGAL_ADDRESS.*has read-only access to .*variable table",
    ),
    "use after free": (
        "int* volatile p = (int*)malloc(8); free(p); *p = 1;",
        r"ILLEGAL_ADDRESS.*\(device-side malloc.*freed by device-side free",
    ),
    "double free": ("void* volatile p = malloc(8); free(p); free(p);", "ILLEGAL_ADDRESS.*not a live malloc allocation"),
    "printf with an invalid string pointer": ('printf("%s", (char*)n);', "ILLEGAL_ADDRESS.*invalid pointer argument"),
    "recursion": ("x[t] = recurse(n);", "ILLEGAL_ADDRESS.*stack overflow"),
    "call through an invalid pointer": ("((void (*)())x)();", "INVALID_PC"),
    "assert": ("assert(t != 7);", r"ASSERT.*thread \(7, 0, 0\).*test.cu:4: .*Assertion `t != 7` failed"),
    "calling lane not in the member mask": (
        "x[t] = __shfl_sync(0xFFFE, t, 1);",
        "ILLEGAL_INSTRUCTION.*lane 0 is not in the member mask",
    ),
    "warp barrier and block barrier deadlock": (
        "if (t) __syncthreads();\n else __syncwarp();",
        r"LAUNCH_TIMEOUT.*\n  1 thread\(s\) blocked at .*test.cu:5; bar.warp.sync.*\n"
        r"  63 thread\(s\) blocked at .*test.cu:4; bar.sync",
    ),
    "too few threads for a barrier": (
        'asm volatile("bar.sync 1, 96;");',
        "LAUNCH_TIMEOUT.*deadlock: all threads of a block or cluster are blocked",
    ),
}


@pytest.mark.parametrize("error_name", KERNEL_ERRORS)
def test_kernel_error_is_reported(error_name, capfd):
    body, expected = KERNEL_ERRORS[error_name]
    with pytest.raises(CudaError, match=expected) as error_info:
        run_kernel(compile_body(body), 2, 64, np.zeros(100, np.int32), 100, shared=16)
    assert str(error_info.value).split(": ", 2)[2] in capfd.readouterr().err


@pytest.mark.parametrize("free_function", ["cuMemFree", "cuMemFreeAsync"])
def test_use_after_free_is_detected_after_later_allocation(free_function):
    stale = int(check_result(cu.cuMemAllocAsync(400, 0)))
    check_result(cu.cuMemFree(stale) if free_function == "cuMemFree" else cu.cuMemFreeAsync(stale, 0))
    check_result(cu.cuMemAllocAsync(400, 0))
    with pytest.raises(CudaError, match=rf"ILLEGAL_ADDRESS.* the 400 bytes at {stale:#x} .*freed by {free_function}\n"):
        run_kernel(compile_body("x[t] = 1;"), 1, 1, stale, 0)


def test_free_on_another_stream_faults_running_kernel():
    first = check_result(cu.cuStreamCreate(1))
    second = check_result(cu.cuStreamCreate(1))
    pointer = int(check_result(cu.cuMemAllocAsync(4, 0)))
    started = int(check_result(cu.cuMemAllocHost(4)))
    check_result(
        enqueue_kernel(
            compile_body("for (;;) atomicAdd(x, 1), *(volatile int*)n = 1;"), 1, 1, pointer, started, stream=first
        )
    )
    check_result(cu.cuStreamWaitValue32(second, started, 1, 1))
    check_result(cu.cuMemFreeAsync(pointer, second))
    with pytest.raises(CudaError, match="freed by cuMemFreeAsync"):
        check_result(cu.cuStreamSynchronize(first))


def test_kernel_cannot_access_pageable_memory():
    array = np.zeros(4, np.int32)
    with pytest.raises(CudaError, match="host memory that is not pinned or managed"):
        run_kernel(compile_body("x[t] = 1;"), 1, 4, array.ctypes.data, 0)
    assert not array.any()


def test_kernel_can_access_only_registered_range():
    array = np.zeros(8, np.int32)
    check_result(cu.cuMemHostRegister(array, 16, 0))
    with pytest.raises(CudaError, match=r"past the end of the 16 bytes"):
        run_kernel(compile_body("x[t] = 1;"), 1, 8, array.ctypes.data, 0)
    assert array.tolist() == [1, 1, 1, 1, 0, 0, 0, 0]


def test_partially_out_of_bounds_access_is_reported():
    with pytest.raises(CudaError, match="4 bytes from the end of the 12 bytes"):
        run_kernel(compile_body("((double*)x)[t] = 1;"), 1, 2, np.zeros(3, np.int32), 0)


def test_uninitialized_memory_reads_as_nan():
    out, pointer = np.zeros(2, np.float32), int(check_result(cu.cuMemAlloc(4)))
    run_kernel(compile_body("__shared__ volatile int s[2]; x[0] = s[t]; x[1] = *(int*)n;"), 1, 1, out, pointer)
    assert np.isnan(out).all()


def test_fault_affects_only_its_context(simulated_context):
    results = (
        enqueue_kernel(compile_body("__trap();"), 1, 1, 0, 0),
        cu.cuMemAlloc(4),
        cu.cuCtxSynchronize(),
        cu.cuMemAlloc(4),
    )
    assert [*map(get_status_name, results)] == ["SUCCESS", "SUCCESS", "LAUNCH_FAILED", "LAUNCH_FAILED"]
    check_result(cu.cuCtxPushCurrent(check_result(cu.cuDevicePrimaryCtxRetain(0))))
    out = np.zeros(1, np.int32)
    run_kernel(compile_body("*x = n;"), 1, 1, out, 5)
    check_result(cu.cuCtxPopCurrent())
    assert out == 5


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "x[1] = tex1Dfetch<int>(n, 0);",
            r"the instruction tex\.1d\.v4\.s32\.s32 \(.*test.cu:4, line \d+ of the PTX\)",
        ),
        ('asm volatile("mov.u32 %0, %%pm3;" : "=r"(x[1]));', "the register %pm3"),
        ('if (n) asm volatile("wgmma.fence.sync.aligned;");', r"the instruction wgmma\.fence"),
        (
            'asm volatile("add.rn.unknown.f32 %0, %0, %0;" : "+f"(*(float*)x));',
            r"the instruction add\.rn\.unknown\.f32",
        ),
    ],
)
def test_unsupported_feature_is_reported_at_launch(body, expected):
    library = load_library(
        compile_source(
            f'{PRELUDE}x[0] = 1; {body} }} extern "C" __global__ void supported() {{}}', "-lineinfo", target="PTX"
        )
    )
    pointer = int(check_result(cu.cuMemAlloc(8)))
    with pytest.raises(CudaError, match=f"NOT_SUPPORTED.*kernel k uses a feature that is not simulated: {expected}"):
        check_result(enqueue_kernel(check_result(cu.cuLibraryGetKernel(library, "k")), 1, 1, pointer, 0))
    run_kernel(check_result(cu.cuLibraryGetKernel(library, "supported")), 1, 1)
    assert download_array(pointer, np.int32) == -1


def test_undefined_function_is_reported():
    library = load_library(PTX_HEADER + ".extern .func undefined_function(); .entry k() { call undefined_function; }")
    with pytest.raises(CudaError, match=r"NOT_SUPPORTED.*the external function undefined_function"):
        check_result(enqueue_kernel(check_result(cu.cuLibraryGetKernel(library, "k")), 1, 1))


def test_unsupported_driver_call_is_reported():
    with pytest.raises(CudaError, match=r"NOT_SUPPORTED.*cuArrayCreate_v2 is not simulated"):
        check_result(cu.cuArrayCreate(cu.CUDA_ARRAY_DESCRIPTOR()))


def test_cubin_without_ptx_error_names_remedy(run_script, tmp_path):
    path = tmp_path / "foreign é.cubin"
    run_script(
        "open(sys.argv[1], 'wb').write(compile_source('__global__ void k() {}'))", str(path), CUDA_PYTHON_SIMULATE="0"
    )
    with pytest.raises(CudaError, match=r"NO_BINARY_FOR_GPU.*contains no PTX.*while CUDA_PYTHON_SIMULATE was set"):
        check_result(cu.cuModuleLoad(bytes(path)))


def test_stale_handles_are_rejected():
    stream = check_result(cu.cuStreamCreate(0))
    event = check_result(cu.cuEventCreate(0))
    graph = check_result(cu.cuGraphCreate(0))
    library = load_library(compile_source(f"{PRELUDE}}}"))
    function = check_result(cu.cuLibraryGetKernel(library, "k"))
    for result in cu.cuStreamDestroy(stream), cu.cuEventDestroy(event), cu.cuGraphDestroy(graph):
        check_result(result)
    check_result(cu.cuLibraryUnload(library))
    actual = get_status_names(
        stream=cu.cuStreamQuery(stream), event=cu.cuEventQuery(event), kernel=enqueue_kernel(function, 1, 1, 0, 0)
    )
    assert set(actual.values()) == {"INVALID_HANDLE"}
    assert get_status_name(cu.cuGraphClone(graph)) == "INVALID_VALUE"


def test_kernel_launch_is_asynchronous():
    pinned = int(check_result(cu.cuMemAllocHost(8)))
    values = (ctypes.c_int * 2).from_address(pinned)
    check_result(enqueue_kernel(compile_body("while (!*(volatile int*)x) {} x[1] = 7;"), 1, 1, pinned, 0))
    assert (get_status_name(cu.cuStreamQuery(0)), values[1]) == ("NOT_READY", 0)
    values[0] = 1
    check_result(cu.cuStreamSynchronize(0))
    assert values[1] == 7


def test_kernels_in_two_streams_run_concurrently():
    pointer = int(check_result(cu.cuMemAlloc(4)))
    check_result(cu.cuMemsetD32(pointer, 0, 1))
    alternating_kernel = compile_body("for (int i = n; i < 6; i += 2) while (atomicCAS(x, i, i + 1) != i) {}")
    for parity in (1, 0):
        check_result(
            enqueue_kernel(alternating_kernel, 1, 1, pointer, parity, stream=check_result(cu.cuStreamCreate(0)))
        )
    assert download_array(pointer, np.int32) == 6

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Faults that users of CUDA from Python commonly report, tested through every API path that can trigger them."""

import ctypes
import pickle
import struct
import weakref

import numpy as np
import pytest
from cuda import core
from cuda.core import (
    Buffer,
    CUDAError,
    LaunchConfig,
    Linker,
    LinkerOptions,
    ObjectCode,
    Program,
    ProgramOptions,
    launch,
)
from cuda.core.graph import GraphDefinition
from cuda.core.utils import FileStreamProgramCache, InMemoryProgramCache, StridedMemoryView

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

ECHO_TEMPLATE = """
struct Box {{ int count; float weight; }};
extern "C" __global__ void k(char* out, {} value) {{ memcpy(out, &value, sizeof value); }}
"""
READ_SOURCE = 'extern "C" __global__ void k(float* out, const float* x) { *out = *x; }'
SHARED_MEMORY_SOURCE = """
extern "C" __global__ void k(int* out, int last) {
    extern __shared__ volatile int shared[];
    shared[last] = 9;
    *out = shared[last];
}
"""


class Box(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("weight", ctypes.c_float))


@pytest.fixture(params=["module", "linked", "captured", "node", "updated node", "updated graph"])
def launch_source(request, compile_kernel, device, stream):
    """Return a function that launches kernel `k` of a source on `stream`, through the parametrized API path.

    The fixture retains only the loaded code, because unloading it would synchronize the device.
    """
    loaded = []

    def launch_kernel(source, *arguments, **launch_options):
        launch_options = {"grid": 1, "block": 1, **launch_options}
        config, kernel, definition = LaunchConfig(**launch_options), compile_kernel(source), GraphDefinition()
        match request.param:
            case "module":
                loaded.append(core.Module(source)["k"])
                loaded[-1](*arguments, **launch_options, stream=stream)
            case "linked":
                ptx = Program(source, "c++", {"relocatable_device_code": True}).compile("ptx")
                loaded.append(pickle.loads(pickle.dumps(Linker(ptx, options=LinkerOptions()).link("cubin"))))
                launch(stream, config, loaded[-1].get_kernel("k"), *arguments)
            case "captured":
                builder = device.create_graph_builder().begin_building()
                launch(builder, config, kernel, *arguments)
                builder.end_building().complete().launch(stream)
            case "node":
                definition.launch(config, kernel, *arguments)
                definition.instantiate().launch(stream)
            case "updated node" | "updated graph":
                node = definition.launch(
                    LaunchConfig(grid=1, block=1), compile_kernel('extern "C" __global__ void k() {}')
                )
                graph = definition.instantiate() if request.param == "updated graph" else None
                (graph[node] if graph else node).update(config=config, kernel=kernel, args=arguments)
                (graph or definition.instantiate()).launch(stream)

    return launch_kernel


@pytest.mark.parametrize(
    ("parameter_type", "value", "expected"),
    [
        ("float", 2.5, struct.pack("f", 2.5)),
        ("float4", (1, 2, 3, 4), struct.pack("4f", 1, 2, 3, 4)),
        ("Box", Box(3, 2.5), struct.pack("if", 3, 2.5)),
        ("Box", np.array((3, 2.5), "i4,f4")[()], struct.pack("if", 3, 2.5)),
    ],
    ids=["float", "tuple", "ctypes", "record"],
)
def test_argument_converts_to_parameter_type(launch_source, allocate_pinned, stream, parameter_type, value, expected):
    out, view = allocate_pinned("u1", len(expected))
    launch_source(ECHO_TEMPLATE.format(parameter_type), out, value)
    stream.sync()
    assert view.tobytes() == expected


def test_invalid_argument_is_named_and_kernel_does_not_run(launch_source, allocate_pinned, stream):
    (out, view), (_, floats), (_, doubles) = allocate_pinned("i4"), allocate_pinned("f4", 4), allocate_pinned("f8")
    read_only = floats.view()
    read_only.flags.writeable = False
    floats[:] = doubles[:] = 1
    for source, arguments, error, message in [
        (ECHO_TEMPLATE.format("int"), (out, 2**32 + 5), OverflowError, "argument 2"),
        (ECHO_TEMPLATE.format("int"), (out,), TypeError, r"k\(char\* out, int value\) takes 2 arguments, but got 1"),
        (ECHO_TEMPLATE.format("int"), (out, 1, 2), TypeError, "takes 2 arguments, but got 3"),
        (ECHO_TEMPLATE.format("Box"), (out, b"1234"), TypeError, "argument 2"),
        (ECHO_TEMPLATE.format("Box"), (out, np.zeros((), "f4,i4")[()]), TypeError, "Box has the field count"),
        (ECHO_TEMPLATE.format("size_t"), (out, doubles.view("i8").reshape(())), TypeError, r"array\.item\(\)"),
        (READ_SOURCE, (out, doubles), TypeError, "float64"),
        (READ_SOURCE, (out, floats[::2]), ValueError, "contiguous"),
        (READ_SOURCE, (read_only, floats), ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=message):
            launch_source(source, *arguments)
    stream.sync()
    assert view[0] == 0


@pytest.mark.parametrize("kind", ["buffer", "array", "view"])
def test_argument_outlives_kernel_that_reads_it(launch_source, allocate_pinned, stream, delay_stream, kind):
    (out, view), (_, memory) = allocate_pinned("f4"), allocate_pinned("f4")
    values = memory.view()
    argument = {
        "buffer": lambda array: Buffer.from_handle(array.ctypes.data, 4, owner=array),
        "array": lambda array: array,
        "view": lambda array: StridedMemoryView.from_dlpack(array, -1),
    }[kind](values)
    # Compile in a first launch, so that compilation does not outlast the delay.
    launch_source(READ_SOURCE, out, out)
    stream.sync()
    memory[0] = 7
    weakref.finalize(values, memory.fill, -1)
    delay_stream(stream)
    launch_source(READ_SOURCE, out, argument)
    del argument, values
    stream.sync()
    assert view[0] == 7


def test_oversized_block_error_reports_thread_limit(launch_source):
    with pytest.raises((CUDAError, ValueError), match=r"2,?048 threads.*1,?024"):
        launch_source(READ_SOURCE, None, None, block=(64, 32))


def test_large_shared_memory_is_opted_in_up_to_device_limit(launch_source, device, allocate_pinned, stream):
    out, view = allocate_pinned("i4")
    limit = device.properties.max_shared_memory_per_block_optin
    launch_source(SHARED_MEMORY_SOURCE, out, limit // 4 - 1, shmem_size=limit)
    stream.sync()
    assert view[0] == 9
    with pytest.raises((CUDAError, ValueError), match=f"{limit}|{limit:,}"):
        launch_source(SHARED_MEMORY_SOURCE, out, 0, shmem_size=limit + 4)


@pytest.mark.parametrize("api_path", ["module", "linked", "bare ptx", "bare cubin"])
def test_unknown_kernel_error_lists_available_kernels(device, api_path):
    source = 'extern "C" __global__ void saxpy() {}'
    ptx, cubin = (Program(source, "c++").compile(target) for target in ("ptx", "cubin"))
    get_kernel = {
        "module": core.Module(source).__getitem__,
        "linked": Linker(ptx, options=LinkerOptions()).link("cubin").get_kernel,
        "bare ptx": ObjectCode.from_ptx(ptx.code).get_kernel,
        "bare cubin": ObjectCode.from_cubin(cubin.code).get_kernel,
    }[api_path]
    with pytest.raises(CUDAError, match=r"'saxpi'.*saxpy"):
        get_kernel("saxpi")


@pytest.mark.parametrize("api_path", ["module", "in memory", "on disk"])
def test_edited_header_is_detected_with_bom_crlf_and_non_ascii_path(
    device, allocate_pinned, stream, tmp_path, api_path
):
    include_directory = tmp_path / "mes en-têtes"
    include_directory.mkdir()
    source = f'\ufeff// Größe\r\n#include <stdint.h>\r\n#include "{tmp_path}/a.h"\r\n#include <b.h>\r\n'
    source += "template <class T> __global__ void k(T* out) { *out = int32_t(A + B); }\r\n"
    cache = FileStreamProgramCache(tmp_path / "cache") if api_path == "on disk" else InMemoryProgramCache()
    out, view = allocate_pinned("i4")
    for a, b in [(1, 10), (1, 10), (2, 10), (2, 20)]:
        (tmp_path / "a.h").write_text(f"#define A {a}\n")
        (include_directory / "b.h").write_text(f"#define B {b}\n")
        if api_path == "module":
            kernel = core.Module(source, include_path=include_directory)["k<int>"].kernel
        else:
            program = Program(source, "c++", ProgramOptions(include_path=include_directory))
            kernel = program.compile("cubin", name_expressions="k<int>", cache=cache).get_kernel("k<int>")
        launch(stream, LaunchConfig(grid=1, block=1), kernel, out)
        stream.sync()
        assert view[0] == a + b


def test_cxx_compiles_to_ptx_with_no_device(run_python):
    code = """
        from cuda.core import Program
        print(b".entry k" in Program('extern "C" __global__ void k() {}', "c++", {"arch": "sm_90"}).compile("ptx").code)
    """
    assert run_python(code, CUDA_PYTHON_SIMULATE="0", CUDA_VISIBLE_DEVICES="") == "True"


def test_forked_child_does_not_release_graphs_or_modules(run_python):
    code = """
        import gc, os, warnings
        import numpy as np
        from cuda.core import *
        device = Device()
        device.set_current()
        stream, host = device.create_stream(), LegacyPinnedMemoryResource().allocate(1)
        add = Module("__global__ void add(char* x) { *x += 5; }")["add"]
        builder = device.create_graph_builder().begin_building()
        host.fill(1, stream=builder)
        add(host, grid=1, block=1, stream=builder)
        graph = builder.end_building().complete()
        warnings.simplefilter("ignore", DeprecationWarning)
        if (child := os.fork()) == 0:
            for call in (lambda: graph.launch(stream), lambda: add(host, grid=1, block=1), builder.complete):
                try:
                    call()
                except (RuntimeError, CUDAError) as error:
                    print("spawn" in str(error), flush=True)
            del call, graph, builder, add, host, stream
            gc.collect()
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        graph.launch(stream)
        stream.sync()
        print(status, np.from_dlpack(host)[0])
    """
    assert run_python(code).split() == ["True"] * 3 + ["0", "6"]


def test_graph_callback_does_not_deadlock_with_concurrent_driver_calls(run_python):
    code = """
        from concurrent.futures import ThreadPoolExecutor
        from cuda.core import *
        from cuda.core.graph import GraphDefinition
        device, calls, definition = Device(), [], GraphDefinition()
        device.set_current()
        definition.callback(lambda: calls.append(1))
        graph, stream = definition.instantiate(), device.create_stream()
        def allocate_repeatedly():
            for _ in range(50):
                LegacyPinnedMemoryResource().allocate(64).fill(0, stream=device.create_stream())
                device.sync()
        with ThreadPoolExecutor(1, initializer=device.set_current) as pool:
            future = pool.submit(allocate_repeatedly)
            for _ in range(200):
                graph.launch(stream)
            stream.sync()
            future.result()
        print(len(calls))
    """
    assert run_python(code) == "200"

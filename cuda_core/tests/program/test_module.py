# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A Module has one copy of each variable, whichever template instantiations are compiled later."""

import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import LaunchConfig, Module, Program, launch
from cuda.core._jit import kernel_loader
from cuda.core._jit.ptx_variables import PtxModule

pytestmark = pytest.mark.differs_from_nvidia

TEMPLATES = """
template <int N> __global__ void add(int* out, int index) { *out = get(index) += N; }
"""
PLAIN_KERNEL = "__global__ void read(int* out, int index) { *out = get(index); }"
GETTER = "\n__device__ int& get(int index) { return table[index]; }"
COUNTER = "__device__ int table[2] = {1, 2};" + GETTER + TEMPLATES + PLAIN_KERNEL


@pytest.fixture
def call(device, allocate_pinned):
    """Return a function that runs a Function on one thread and returns the integer that it stores."""
    buffer, out = allocate_pinned("i4")

    def call_function(function, *arguments):
        function(buffer, *arguments, grid=1, block=1)
        device.sync()
        return int(out[0])

    return call_function


@pytest.mark.parametrize("plain_kernel", [PLAIN_KERNEL, ""], ids=["with a plain kernel", "only templates"])
@pytest.mark.parametrize(
    "declaration",
    [
        "__device__ int table[2] = {1, 2};" + GETTER,
        "__managed__ int table[2] = {1, 2};" + GETTER,
        "namespace n1 { namespace { __device__ int table[2] = {1, 2}; } } using n1::table;" + GETTER,
        "static __device__ __noinline__ int& get(int index) { static int table[2] = {1, 2}; return table[index]; }",
        "template <class T> __device__ T value = 2; __device__ int& get(int) { return value<int>; }",
        "__device__ int values[2] = {1, 2}; __device__ int* table = values;" + GETTER,
        "__device__ int table[2] = {1, 2}; __device__ int& get(int) { const int table = 1; return ::table[table]; }",
    ],
    ids=["device", "managed", "internal", "static local", "variable template", "pointer", "shadowed"],
)
def test_instantiations_share_variable(call, declaration, plain_kernel):
    module = Module(declaration + TEMPLATES + plain_kernel)
    assert [call(module[name], 1) for name in ("add<10>", "add<100>", "add<10>")] == [12, 112, 122]
    if plain_kernel:
        assert call(module["read"], 1) == 122


@pytest.mark.parametrize(
    "options",
    [
        {"arch": "compute_80"},
        {"lineinfo": True},
        {"debug": True},
        {"relocatable_device_code": True},
        {"name_expressions": "add<10>"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_variable_is_shared_with_options(call, options):
    module = Module("namespace { __device__ int table[2] = {1, 2}; }" + GETTER + TEMPLATES + PLAIN_KERNEL, **options)
    assert [call(module[name], 0) for name in ("add<10>", "add<100>", "read")] == [11, 111, 111]


def test_instantiations_share_constant_that_host_writes(call):
    module = Module("""
        __constant__ int scale[2];
        __constant__ int offsets[2] = {100, 200};
        template <class T> __global__ void k(int* out, int index) { *out = scale[index] + scale[1] + offsets[index]; }
    """)
    library = driver.cuKernelGetLibrary(module["k<int>"].kernel.handle)[1]
    _, address, size = driver.cuLibraryGetGlobal(library, b"scale")
    for values in ([3, 40], [5, 60]):
        assert driver.cuMemcpyHtoD(address, np.int32(values), size) == (0,)
        driver.cuCtxSynchronize()
        assert [call(module[name], 0) for name in ("k<int>", "k<float>")] == [sum(values) + 100] * 2


def test_variable_that_only_later_instantiations_define_is_shared(call):
    module = Module("""
        __device__ int base = 1000;
        template <class T> __device__ T count;
        __global__ void plain() {}
        template <class T, int N> __global__ void k(int* out) { *out = base + (count<T> += N); }
    """)
    names = ["k<int, 1>", "k<int, 2>", "k<long, 4>", "k<int, 1>"]
    assert [call(module[name]) for name in names] == [1001, 1003, 1004, 1004]


def test_register_with_name_of_variable_is_not_redirected(call):
    module = Module("""
        __device__ int p = 5, x = 7, mov = 20;
        __global__ void plain(int* out) { *out = ++p; }
        template <int N> __global__ void k(int* out) {
            int value;
            asm volatile("{ .reg .b32 p; mov.b32 p, 300; mov.b32 %0, p; }" : "=r"(value));
            *out = value + p + x + mov + threadIdx.x;
        }
    """)
    assert (call(module["plain"]), call(module["k<1>"])) == (6, 333)


FUNCTION_TABLE = """
    __device__ int twice(int x) { return 2 * x; }
    __device__ int square(int x) { return x * x; }
    using Operation = int (*)(int);
    %s Operation operations[] = {twice, square};
    __device__ int value = 4;
    __global__ void increment(int* out) { *out = ++value; }
    template <int N> __global__ void apply(int* out, int index) { *out = operations[index](value); }
"""


@pytest.mark.parametrize("qualifiers", ["__device__ const", "__constant__"])
def test_immutable_function_table_is_copied_and_data_is_shared(call, qualifiers):
    module = Module(FUNCTION_TABLE % qualifiers)
    assert (call(module["increment"]), call(module["apply<1>"], 1)) == (5, 25)


@pytest.mark.parametrize(
    "source",
    [
        FUNCTION_TABLE % "__device__",
        """__device__ int value = 8, other; __global__ void increment(int* out) { *out = ++value; }
        template <int N> __global__ void apply(int* out, int index) {
            static int* pointers[] = {&value, &other};
            *out = *pointers[index];
        }""",
    ],
    ids=["function pointers", "address initializer"],
)
def test_unshareable_variable_is_rejected_with_remedy(call, source):
    with pytest.raises(ValueError, match=r"apply<1> cannot share .*(operations|value).*name_expressions=\['apply<1>'"):
        Module(source)["apply<1>"]
    module = Module(source, name_expressions="apply<1>")
    assert call(module["apply<1>"], 0) == 8


def test_library_constants_need_no_second_compilation(device, monkeypatch):
    module = Module("#include <cuda/std/type_traits>\n__global__ void plain() {} template <int> __global__ void k() {}")
    targets, compile_program = [], Program.compile

    def record_target(program, target, *arguments):
        targets.append(target)
        return compile_program(program, target, *arguments)

    monkeypatch.setattr(Program, "compile", record_target)
    module["k<1>"]
    assert targets == ["cubin"]


def test_changed_variable_size_is_rejected(device, tmp_path):
    (tmp_path / "table.h").write_text("__device__ int table[2];")
    module = Module("#include <table.h>" + GETTER + TEMPLATES + PLAIN_KERNEL, include_path=tmp_path)
    (tmp_path / "table.h").write_text("__device__ int table[3];")
    with pytest.raises(ValueError, match=r"table has 8 bytes .* expects 12 bytes"):
        module["add<1>"]


def test_kernel_keeps_variables_alive_without_module(call, device, stream, allocate_pinned):
    module, (buffer, out) = Module(COUNTER), allocate_pinned("i4")
    assert call(module["add<10>"], 0) == 11
    kernel, reference = module["add<100>"].kernel, weakref.ref(module)
    del module
    assert reference() is None
    gc.collect()
    device.sync()
    launch(stream, LaunchConfig(grid=1, block=1), kernel, buffer, 0)
    stream.sync()
    assert out[0] == 111


def test_first_lookup_in_capture_shares_variable(call, device, stream, allocate_pinned):
    module, (buffer, _) = Module(COUNTER), allocate_pinned("i4")
    builder = device.create_graph_builder().begin_building("global")
    launch(builder, LaunchConfig(grid=1, block=1), module["add<10>"].kernel, buffer, 0)
    graph = builder.end_building().complete()
    graph.launch(stream)
    graph.launch(stream)
    stream.sync()
    assert call(module["read"], 0) == 21


def test_threads_instantiate_concurrently(call, device):
    module = Module("__device__ int table[2];" + GETTER + TEMPLATES)
    with ThreadPoolExecutor(4) as pool:
        functions = [*pool.map(module.__getitem__, ["add<1>", "add<2>", "add<1>", "add<4>"])]
    assert [call(function, 0) for function in functions] == [1, 3, 4, 8]


def test_each_device_has_its_own_variables(run_python):
    pytest.importorskip("llvmlite", reason="two devices are simulated")
    code = f"""
        import numpy as np
        from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Module, launch
        from cuda.core.graph import GraphDefinition
        module, config = Module({COUNTER!r}), LaunchConfig(grid=1, block=1)
        kernel = module["add<10>"].kernel
        for device_id in (0, 1, 2, 1):
            device = Device(device_id)
            device.set_current()
            stream, buffer = device.create_stream(), LegacyPinnedMemoryResource().allocate(4)
            if device_id == 2:
                definition = GraphDefinition()
                definition.launch(config, kernel, buffer, 0)
                definition.instantiate().launch(stream)
            else:
                launch(stream, config, kernel, buffer, 0)
            module["read"](buffer, 0, grid=1, block=1, stream=stream)
            stream.sync()
            print(np.from_dlpack(buffer).view("i4")[0])
    """
    output = run_python(code, CUDA_PYTHON_SIMULATE="1", CUDA_PYTHON_SIMULATE_DEVICES="3")
    assert output.split() == ["11", "11", "11", "21"]


def test_lookup_parses_each_symbol_once_and_reuses_function(device, monkeypatch):
    module = Module("".join(f"__global__ void k{index}() {{}}" for index in range(10)))
    symbols, parse_symbol = [], kernel_loader.parse_function_symbol
    monkeypatch.setattr(kernel_loader, "parse_function_symbol", lambda name: symbols.append(name) or parse_symbol(name))
    functions = [module[f"k{index}"] for index in range(10)]
    assert (len(symbols), len({function.kernel for function in functions})) == (10, 10)
    assert module["k3"] is functions[3]


def test_fuzzed_ptx_is_rewritten_or_rejected():
    generator, outcomes = random.Random(13), set()
    valid_ptx = (
        b".address_size 64\n.const .align 4 .b8 a[8];\n.global .align 8 .u64 c = generic(a);\n"
        b".entry k()\n{\nld.const.v2.u32 {%r1, %r2}, [a+4]; // a\n{ .reg .b64 a; mov.b64 %rd1, a; }\n}\n"
    )
    rewritten, accessed = PtxModule(valid_ptx).redirect_variables({"a"})
    assert (accessed, ".global .align 8 .u64 c;" in rewritten) == (["a"], True)
    assert "ld.global.nc.v2.u32 {%r1, %r2}, [%cuda_core_address0];" in rewritten
    assert "mov.b64 %rd1, a;" in rewritten
    for _ in range(3000):
        ptx = bytearray(valid_ptx)
        for _ in range(generator.randrange(5)):
            index = generator.randrange(len(ptx))
            ptx[index : index + generator.randrange(3)] = generator.choices(b'a$_{}[];=/*" \n\xff', k=2)
        try:
            module = PtxModule(bytes(ptx))
        except ValueError:
            outcomes.add("rejected")
            continue
        rewritten, _ = module.redirect_variables({*module.variables})
        assert not any(module.text[slice(*variable.span)] in rewritten for variable in module.variables.values())
        outcomes.add(len(module.variables))
    assert outcomes == {"rejected", 0, 1, 2}

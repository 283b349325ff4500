# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Header search with default options, and precompiled headers. These tests need no GPU."""

import pytest
from cuda.bindings import nvrtc
from cuda.core import Linker, LinkerOptions, NVRTCError, Program

KERNEL = "\n__global__ void k(int* out) { *out = N; }\n"
C_NAMES = ["assert", "float", "inttypes", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"]


def compile_ptx(source, **options):
    return Program(source, "c++", {"arch": "compute_80", **options}).compile("ptx").code


@pytest.mark.differs_from_nvidia
def test_toolkit_and_c_headers_compile_together_and_are_cached(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    names = [
        "stdint.h",
        "cmath",
        "cuda_fp16.h",
        "cuda_bf16.h",
        "mma.h",
        "cuda_runtime.h",
        "cuda/std/cstdint",
        "cooperative_groups.h",
    ]
    source = "".join(f"#include <{name}>\n" for name in [*names, "cub/warp/warp_reduce.cuh", "stddef.h"])
    source += "#define N (12340 + sizeof(__half) + sizeof(cuda::std::int16_t) + sizeof(uint8_t))" + KERNEL
    assert b"12345" in compile_ptx(source)
    monkeypatch.delattr(nvrtc, "nvrtcCompileProgram")
    assert b"12345" in compile_ptx(source)


@pytest.mark.differs_from_nvidia
def test_cub_header_provides_block_and_warp_algorithms():
    source = """#include <cub/cub.cuh>
        __global__ void k(int* x) {
            __shared__ cub::BlockScan<int, 64>::TempStorage block;
            __shared__ cub::WarpReduce<int>::TempStorage warp;
            cub::BlockScan<int, 64>(block).ExclusiveSum(x[0], x[1]);
            x[2] = cub::WarpReduce<int>(warp).Sum(x[3]);
        }"""
    assert b"shfl.sync.up" in compile_ptx(source)


def test_host_only_thrust_header_reports_remedy():
    with pytest.raises(NVRTCError, match="requires a host compiler"):
        compile_ptx("#include <thrust/sort.h>")


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("include_path", [3, ["a", None]])
def test_non_path_include_path_is_rejected(include_path):
    with pytest.raises(TypeError, match="include-path must be a path"):
        compile_ptx("", include_path=include_path)


@pytest.mark.differs_from_nvidia
def test_cuda_h_provides_driver_types():
    assert b"12345" in compile_ptx("#include <cuda.h>\n#define N (12217 + sizeof(CUtensorMap))" + KERNEL)


@pytest.mark.differs_from_nvidia
def test_c_headers_define_correct_values():
    source = "".join(f"#include <{name}.h>\n#include <c{name}>\n" for name in C_NAMES) + "#include <stdbool.h>\n"
    source += """
        struct S { char a; double b; };
        static_assert(offsetof(S, b) == 8 && sizeof(std::uintptr_t) == 8 && std::int8_t(-1) < 0, "");
        static_assert(INT_MAX == 2147483647 && UINT16_MAX == 65535 && FLT_EPSILON == 1.0f / (1 << 23), "");
        static_assert(sizeof(PRId64) == 4 && PRIx32[0] == 'x', "");
        static_assert(INFINITY > FLT_MAX && M_PI_4 * 4 == 3.141592653589793, "");
        __global__ void k(float* x) { x[0] = std::sqrt(16.f); x[1] = -INFINITY; x[2] = NAN != NAN; }
    """
    code = compile_ptx(source)
    assert [bits in code for bits in (b"1082130432", b"-8388608", b"1065353216")] == [True] * 3


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("header", ["assert.h", "cassert"])
@pytest.mark.parametrize(
    ("preamble", "options", "is_enabled"),
    [
        ("", {}, True),
        ("#define NDEBUG", {}, False),
        ("#include <{header}>\n#define NDEBUG", {}, False),
        ("#undef NDEBUG", {"define_macro": "NDEBUG"}, True),
    ],
)
def test_assert_follows_ndebug_at_each_inclusion(header, preamble, options, is_enabled):
    source = f"{preamble.format(header=header)}\n#include <{header}>\n__global__ void k(int n) {{ assert(n); }}"
    assert (b"__assertfail" in compile_ptx(source, **options)) == is_enabled


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(("declared", "defined"), [("int64_t", "long"), ("unsigned long*", "uint64_t*")])
def test_link_error_explains_int64_mangling(declared, defined):
    def link(linkage):
        caller = f"{linkage} __device__ void f({declared}); __global__ void k() {{ f(0); }}"
        options = {"arch": "sm_80", "relocatable_device_code": True}
        objects = [
            Program(f"#include <stdint.h>\n{source}", "c++", options).compile("cubin")
            for source in (caller, f"{linkage} __device__ void f({defined}) {{}}")
        ]
        return Linker(*objects, options=LinkerOptions(arch="sm_80")).link("cubin")

    with pytest.raises(
        Exception, match=r'f\(.*long.*\) is undefined.* long long in NVRTC, but long in nvcc.*extern "C"'
    ):
        link("")
    assert link('extern "C"').code.startswith(b"\x7fELF")


def test_include_path_precedes_toolkit_headers(tmp_path):
    (tmp_path / "cuda_fp16.h").write_text("#define N 12345")
    assert b"12345" in compile_ptx("#include <cuda_fp16.h>" + KERNEL, include_path=str(tmp_path))


@pytest.mark.parametrize(("encoding", "cause"), [("utf-8-sig", "byte order mark"), ("utf-16", "UTF-16")])
def test_unsupported_header_encoding_is_reported(tmp_path, encoding, cause):
    (tmp_path / "my é.h").write_text("#define N 12345\n", encoding)
    with pytest.raises(NVRTCError, match=rf"my é\.h was saved as .*{cause}"):
        compile_ptx("#include <my é.h>" + KERNEL, include_path=tmp_path)


@pytest.mark.parametrize("text", [b"#define N \\\r\n12345\r\n", "// é\n#define N 12345".encode("latin-1")])
def test_header_with_crlf_or_latin1_compiles(tmp_path, text):
    (tmp_path / "n.h").write_bytes(text)
    assert b"12345" in compile_ptx("#include <n.h>" + KERNEL, include_path=str(tmp_path))


@pytest.mark.parametrize(("name", "remedy"), [("type_traits", "<cuda/std/type_traits>"), ("mine.h", "include_path")])
def test_missing_header_reports_remedy(name, remedy):
    with pytest.raises(NVRTCError, match=remedy):
        compile_ptx(f"#include <{name}>")


@pytest.mark.differs_from_nvidia
def test_missing_toolkit_headers_use_bundled_headers_or_report_install_command(monkeypatch, tmp_path):
    from cuda.core._program.backends import nvrtc as nvrtc_compiler

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("cuda.core._program.toolkit.find_header_directories", dict)
    monkeypatch.setattr(nvrtc_compiler, "get_include_flags", nvrtc_compiler.get_include_flags.__wrapped__)
    source = "#include <stdint.h>\n#define N (12341 + sizeof(int32_t))" + KERNEL
    if nvrtc.nvrtcVersion()[1:] >= (13, 3):
        assert b"12345" in compile_ptx(source)
        assert b"12345" in compile_ptx(source, use_bundled_headers=True)
    else:
        with pytest.raises(NVRTCError, match=r'pip install "cuda-toolkit\[cudart,cccl'):
            compile_ptx(source)


def test_precompiled_header_is_created_and_used(tmp_path):
    (tmp_path / "n.h").write_text("#define N 12345")
    source, file = "#include <n.h>" + KERNEL, str(tmp_path / "n.pch")
    options = {"arch": "sm_80", "include_path": str(tmp_path)}
    producer = Program(source, "c++", {**options, "create_pch": file})
    assert producer.pch_status is None
    code = producer.compile("cubin").code
    assert producer.pch_status == "created"
    consumer, logs = Program(source, "c++", {**options, "use_pch": file, "pch_messages": True}), []
    assert consumer.compile("cubin", logs=type("Log", (), {"write": logs.append})).code == code
    assert "using precompiled header" in logs[0]

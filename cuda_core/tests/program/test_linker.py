# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Linker, and the PTX and NVVM IR backends."""

import contextlib
import dataclasses
import json
import pickle
import random
import shutil
import subprocess

import pytest
from cuda.bindings import driver, nvfatbin, nvjitlink, nvrtc, nvvm
from cuda.core import CUDAError, LaunchConfig, Linker, LinkerOptions, ObjectCode, Program, ProgramOptions, launch

with contextlib.suppress(ImportError):  # NVIDIA's cuda.core lacks these modules.
    from cuda.core._program import images, linker

CALLER = """
extern __device__ float twice(float);
struct Pair { float a, b; };
extern "C" __global__ void __launch_bounds__(64)
k(Pair* out, float x) { out->a = twice(x); }
template <class T> __global__ void f(T* out) { *out = twice(3); }
"""
CALLEE = "__device__ float twice(float x) { return 2 * x; }"
OPTIONS_BY_CODE_TYPE = {"ptx": {}, "cubin": {}, "ltoir": {"link_time_optimization": True}}
IR = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-\
v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
"""
IR_KERNEL = """
declare float @__nv_fabsf(float)
declare float @half_of(float)
define void @k(float* %out, float %x) {
  %a = call float @__nv_fabsf(float %x)
  %b = call float @half_of(float %a)
  store float %b, float* %out
  ret void
}
@llvm.used = appending global [1 x i8*] [i8* bitcast (void (float*, float)* @k to i8*)], section "llvm.metadata"
!nvvm.annotations = !{!1}
!1 = !{void (float*, float)* @k, !"kernel", i32 1}
"""
IR_EXTRA = "define float @half_of(float %x) {\n %y = fmul float %x, 0.5\n ret float %y\n}"
SINGLE_THREAD = LaunchConfig(grid=1, block=1)


def compile_inputs(code_type, arch="sm_80"):
    options = {"arch": arch, "relocatable_device_code": True, **OPTIONS_BY_CODE_TYPE[code_type]}
    return [
        Program(CALLER, "c++", options).compile(code_type, ["f<int>"]),
        Program(CALLEE, "c++", options).compile(code_type),
    ]


def compile_ir(target, arch="sm_80"):
    options = ProgramOptions(arch=arch, use_libdevice=True, extra_sources=[("half", IR + IR_EXTRA)])
    return Program(IR + IR_KERNEL, "nvvm", options).compile(target)


@pytest.fixture
def run_kernel(allocate_pinned, stream):
    """Return a function that launches a kernel and returns the float that it writes to its first parameter."""

    def launch_and_read(kernel, *arguments):
        out, view = allocate_pinned("f4", 2)
        launch(stream, SINGLE_THREAD, kernel, out, *arguments)
        stream.sync()
        return view[0]

    return launch_and_read


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("code_type", OPTIONS_BY_CODE_TYPE)
def test_link_preserves_symbols_and_signatures(code_type):
    code = Linker(
        *compile_inputs(code_type), options={"arch": "sm_80", "name": "all", **OPTIONS_BY_CODE_TYPE[code_type]}
    ).link("cubin")
    code = pickle.loads(pickle.dumps(code))
    assert (code.code[:4], code.name, code.symbol_mapping) == (b"\x7fELF", "all", {"f<int>": b"_Z1fIiEvPT_"})
    pointer, number = code._get_type_infos()["k"].cxx_types
    assert (pointer.name, pointer.target.size, pointer.target.alignment, number.name) == ("Pair*", 8, 4, "float")


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("code_type", OPTIONS_BY_CODE_TYPE)
def test_linked_code_runs(code_type, device, run_kernel):
    code = Linker(*compile_inputs(code_type, f"sm_{device.arch}"), options=OPTIONS_BY_CODE_TYPE[code_type]).link(
        "cubin"
    )
    assert run_kernel(code.get_kernel("k"), 3) == 6


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("code_type", ["ptx", "cubin"])
def test_driver_links_if_nvjitlink_is_missing(code_type, device, run_kernel, monkeypatch):
    monkeypatch.setattr(linker, "get_nvjitlink_version", lambda: None)
    inputs = compile_inputs(code_type, f"sm_{device.arch}")
    assert Linker.which_backend() == "driver"
    assert run_kernel(Linker(*inputs, options={"max_register_count": 32}).link("cubin").get_kernel("k"), 3) == 6
    with pytest.raises(ValueError, match=r"link_time_optimization\. Install nvJitLink"):
        Linker(*inputs, options=OPTIONS_BY_CODE_TYPE["ltoir"])
    with pytest.raises(CUDAError, match="adding bad"):
        Linker(ObjectCode.from_ptx(b"nonsense", name="bad"))


@pytest.mark.differs_from_nvidia
def test_linker_is_reusable_for_each_target():
    lto_linker = Linker(*compile_inputs("ltoir"), options=LinkerOptions(arch="sm_80", link_time_optimization=True))
    assert b".entry k(" in lto_linker.link("ptx").code
    assert lto_linker.link("cubin").code == lto_linker.link("cubin").code
    if nvjitlink.version() >= (13, 3):
        second_linker = Linker(lto_linker.link("ltoir"), options={"arch": "sm_80", **OPTIONS_BY_CODE_TYPE["ltoir"]})
        assert b".entry k(" in second_linker.link("ptx").code


def create_fatbin(object_code, arch="80"):
    fatbin = nvfatbin.create([], 0)
    nvfatbin.add_cubin(fatbin, object_code.code, len(object_code.code), arch, "part")
    nvfatbin.get(fatbin, image := bytearray(nvfatbin.size(fatbin)))
    nvfatbin.destroy(fatbin)
    return bytes(image)


@pytest.mark.gpu
@pytest.mark.cuda_hardware("the simulated device runs no fatbin")
def test_fatbin_loads_and_runs(device, run_kernel):
    source, options = 'extern "C" __global__ void k(float* out) { *out = 7; }', {"arch": f"sm_{device.arch}"}
    image = create_fatbin(Program(source, "c++", options).compile("cubin"), device.arch)
    assert run_kernel(ObjectCode.from_fatbin(image).get_kernel("k")) == 7


@pytest.mark.skipif(not (shutil.which("cc") and shutil.which("ar")), reason="needs cc and ar")
def test_host_object_and_library_are_linked(tmp_path):
    caller, callee = compile_inputs("cubin")
    (tmp_path / "a.fatbin").write_bytes(create_fatbin(callee))
    # The layout that nvcc uses for relocatable device code: a fatbin, a module ID and a wrapper record.
    (tmp_path / "a.s").write_text("""
        .section __nv_relfatbin, "a"; .balign 8; image: .incbin "a.fatbin"
        .section __nv_module_id, "a"; .asciz "def a"
        .section .nvFatBinSegment, "aw"; .balign 8; .long 0x466243b1, 1; .quad image, 0
    """)
    subprocess.run("cc -c a.s && ar rc liba.a a.o", shell=True, cwd=tmp_path, check=True)
    for other in (ObjectCode.from_object(str(tmp_path / "a.o")), ObjectCode.from_library(str(tmp_path / "liba.a"))):
        assert b".text._Z5twicef" in Linker(caller, other, options=LinkerOptions(arch="sm_80")).link("cubin").code


def test_fatbin_file_is_linked(tmp_path):
    caller, callee = compile_inputs("cubin")
    (tmp_path / "a.fatbin").write_bytes(create_fatbin(callee))
    inputs = caller, ObjectCode.from_fatbin(str(tmp_path / "a.fatbin"))
    assert b"_Z5twicef" in Linker(*inputs, options=LinkerOptions(arch="sm_80")).link("cubin").code


def test_incremental_link_defers_undefined_symbols():
    if nvjitlink.version() < (13, 2):
        pytest.skip("an incremental link needs nvJitLink 13.2")
    caller, callee = compile_inputs("cubin")
    partial = Linker(caller, options=LinkerOptions(arch="sm_80", incremental=True)).link("cubin")
    assert b"_Z1fIiEvPT_" in Linker(partial, callee, options=LinkerOptions(arch="sm_80")).link("cubin").code


@pytest.mark.differs_from_nvidia
def test_error_log_is_readable_after_close():
    failing = Linker(compile_inputs("cubin")[0], options=LinkerOptions(arch="sm_80"))
    with pytest.raises(nvjitlink.nvJitLinkError, match="_Z5twicef"):
        failing.link("cubin")
    failing.close()
    assert ("_Z5twicef" in failing.get_error_log(), failing.is_closed, int(failing.handle)) == (True, True, 0)
    with pytest.raises(RuntimeError, match="closed"):
        failing.link("cubin")


def test_virtual_arch_is_rejected_with_remedy():
    with pytest.raises(nvjitlink.nvJitLinkError, match="specify a real arch"):
        Linker(*compile_inputs("ptx"), options={"arch": "compute_80"})


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="one"):
        Linker()
    with pytest.raises(TypeError):
        Linker(b"code", options=LinkerOptions(arch="sm_80"))
    for target in ("ltoir", "fatbin"):
        with pytest.raises(ValueError, match=f"(?i){target}"):
            Linker(*compile_inputs("ptx"), options=LinkerOptions(arch="sm_80")).link(target)


@pytest.mark.differs_from_nvidia
def test_ptx_file_with_bom_and_crlf_is_linked(tmp_path):
    caller, callee = compile_inputs("ptx")
    (tmp_path / "é a.ptx").write_bytes(images.BOM + caller.code.rstrip(b"\0").replace(b"\n", b"\r\n"))
    clean, saved = (
        Linker(first, callee, options={"arch": "sm_80"}).link("cubin")
        for first in (ObjectCode.from_ptx(caller.code), ObjectCode.from_ptx(tmp_path / "é a.ptx"))
    )
    assert (saved.code, saved._type_infos) == (clean.code, clean._type_infos)


FLAGS = """
    import dataclasses, json
    import cuda.core
    from cuda.core import LinkerOptions, ProgramOptions
    flags_by_option = {}
    for cls, arguments in [(LinkerOptions, ()), (ProgramOptions, ("nvvm",)), (ProgramOptions, ("nvvm", "ltoir"))]:
        for option in dataclasses.fields(cls)[2:]:
            type = str(option.type)
            for value in [True, False] if "bool" in type else [7] if "int" in type else ["x"]:
                # NVIDIA's cuda.core emits these two flags even for False.
                is_known_difference = value is False and option.name in ("time", "optimize_unused_variables")
                is_flag = option.name not in ("extra_sources", "use_bundled_headers")
                if is_flag and not is_known_difference and (option.name != "numba_debug" or arguments):
                    try:
                        flags = str(cls(arch="sm_90", **{option.name: value}).as_bytes(*arguments))
                    except cuda.core.CUDAError:
                        flags = "rejected"
                    flags_by_option[f"{arguments} {option.name}={value}"] = flags
    print(json.dumps(flags_by_option))
"""


def test_option_flags_match_reference_implementation(run_python, run_reference):
    expected = run_reference(FLAGS, newest=True)
    assert len(expected) > 180
    assert json.loads(run_python(FLAGS)) == expected


@pytest.mark.differs_from_nvidia
def test_false_omits_flag_and_tuple_repeats_flag():
    options = LinkerOptions(arch="sm_80", time=False, optimize_unused_variables=False, kernels_used=("a", "b"))
    assert options.as_bytes() == [b"-arch=sm_80", b"-kernels-used=a", b"-kernels-used=b"]
    assert dataclasses.replace(options, kernels_used=None).as_bytes() == [b"-arch=sm_80"]


def test_ptx_compiles_to_cubin():
    program = Program(compile_ir("ptx").code.decode(), "ptx", ProgramOptions(arch="sm_80", name="mine"))
    code = program.compile("cubin")
    assert (program.backend, code.name, code.code[:4]) == ("nvJitLink", "mine", b"\x7fELF")
    with pytest.raises(nvjitlink.nvJitLinkError, match="error log"):
        Program("nonsense", "ptx", ProgramOptions(arch="sm_80")).compile("cubin")


def test_nvvm_ir_compiles_with_extra_sources_and_libdevice():
    assert b".extern" not in compile_ir("ptx").code
    options = LinkerOptions(arch="sm_80", link_time_optimization=True, ptx=True)
    assert b"abs.f32" in Linker(compile_ir("ltoir"), options=options).link("ptx").code
    with pytest.raises(nvvm.nvvmError, match="expected top-level entity"):
        Program(b"nonsense", "nvvm", ProgramOptions(arch="sm_80")).compile("ptx")
    with pytest.raises(ValueError, match="target_type"):
        Program(IR, "nvvm", ProgramOptions(arch="sm_80")).compile("cubin")


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_nvvm_ir_runs(run_kernel):
    assert run_kernel(compile_ir("ptx").get_kernel("k"), -5) == 2.5


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_ptx_newer_than_driver_is_compiled_to_cubin(run_kernel, monkeypatch):
    loaded_magics, original = [], driver.cuLibraryLoadData

    def record_load(code, *arguments):
        loaded_magics.append(code[:4])
        return original(code, *arguments)

    monkeypatch.setattr(driver, "cuLibraryLoadData", record_load)
    monkeypatch.setattr(
        images, "get_max_ptx_version", lambda _, versions=[(7, 0)]: versions.pop() if versions else (99, 0)
    )
    assert (run_kernel(compile_ir("ptx").get_kernel("k"), -5), loaded_magics) == (2.5, [b"\x7fELF"])


@pytest.mark.gpu
def test_unsupported_ptx_version_reports_both_versions():
    message = r"PTX 99\.1, but the driver, for CUDA 1\d\.\d, supports up to \d\.\d.*upgrade"
    with pytest.raises(CUDAError, match=message):
        ObjectCode.from_ptx(b".version 99.1\n.target sm_80\n").get_kernel("k")


@pytest.mark.differs_from_nvidia
def test_max_ptx_version_matches_nvrtc_output():
    assert images.parse_ptx_version(compile_inputs("ptx")[1].code) == images.get_max_ptx_version(
        nvrtc.nvrtcVersion()[1:]
    )


@pytest.mark.differs_from_nvidia
def test_truncated_binary_is_rejected_and_corrupt_header_is_parsed():
    generator, cubin = random.Random(8), compile_inputs("cubin")[0].code
    cubin = cubin[: images.get_declared_size(cubin)]
    for size in [4, 63, len(cubin) - 1, *generator.sample(range(4, len(cubin)), 200)]:
        with pytest.raises(ValueError, match="truncated"):
            ObjectCode.from_cubin(cubin[:size]).get_kernel("k")
    with pytest.raises(ValueError, match="truncated"):
        ObjectCode.from_fatbin(b"\x50\xed\x55\xba\x01\x00\x10\x00" + (64).to_bytes(8, "little")).get_kernel("k")
    for _ in range(3000):
        corrupted = bytearray(cubin)
        for _ in range(3):
            corrupted[generator.choice([*range(4, 64), *range(-900, 0, 7)])] = generator.randrange(256)
        assert images.get_declared_size(bytes(corrupted)) >= images.ELF_HEADER.size or corrupted[32:48] != cubin[32:48]


@pytest.mark.differs_from_nvidia
def test_fatbin_with_excess_declared_size_is_rejected():
    generator, image = random.Random(12), create_fatbin(compile_inputs("cubin")[1])
    for _ in range(3000):
        corrupted = bytearray(image[: generator.choice([generator.randrange(16, len(image)), None])])
        corrupted[generator.randrange(4, 16)] = generator.choice([0, generator.randrange(256)])
        declared_size = int.from_bytes(corrupted[6:8], "little") + int.from_bytes(corrupted[8:16], "little")
        with (
            pytest.raises(ValueError, match="truncated") if declared_size > len(corrupted) else contextlib.nullcontext()
        ):
            images.check_not_truncated(bytes(corrupted), "fatbin")

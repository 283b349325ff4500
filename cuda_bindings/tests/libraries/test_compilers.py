# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests with the real nvJitLink, NVVM and nvFatbin libraries, which need no GPU."""

import pickle
import struct
from pathlib import Path

import pytest
from cuda.bindings import nvfatbin, nvjitlink, nvrtc, nvvm

CALLER = 'extern "C" __device__ int twice(int); extern "C" __global__ void run(int* x) { *x = twice(*x); }'
CALLEE = 'extern "C" __device__ int twice(int x) { return 2 * x; }'
IR = """
target triple = "nvptx64-nvidia-cuda"
target datalayout = "e-p:64:64:64-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-\
v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64"
define void @store_answer(i32* %out) {{
  store i32 4242, i32* %out
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{void (i32*)* @store_answer, !"kernel", i32 1}}
!nvvmir.version = !{{!1}}
!1 = !{{i32 {}, i32 {}}}
"""


def compile_source(source, output_type, *options):
    _, program = nvrtc.nvrtcCreateProgram(source, "source.cu", 0, None, None)
    options = ["-arch=sm_80", "-rdc=true", *options]
    assert nvrtc.nvrtcCompileProgram(program, len(options), options) == (0,)
    buffer = bytearray(getattr(nvrtc, f"nvrtcGet{output_type}Size")(program)[1])
    assert getattr(nvrtc, f"nvrtcGet{output_type}")(program, buffer) == (0,)
    nvrtc.nvrtcDestroyProgram(program)
    return bytes(buffer)


def read_output(module, name, handle):
    """Return the output of the function `name`, and check that it writes at most the size that it reports."""
    size = getattr(module, f"{name}_size" if name != "get" else "size")(handle)
    buffer = bytearray(b"\xee" * (size + 8))
    getattr(module, name)(handle, memoryview(buffer)[:size])
    assert buffer[size:] == b"\xee" * 8
    return bytes(buffer[:size])


@pytest.fixture
def create_linker():
    handles = []

    def create(*options):
        handles.append(nvjitlink.create(len(options) + 1, ["-arch=sm_80", *options]))
        return handles[-1]

    yield create
    for handle in handles:
        nvjitlink.destroy(handle)


@pytest.fixture
def program():
    handle = nvvm.create_program()
    yield handle
    nvvm.destroy_program(handle)


def test_versions_match_the_loaded_libraries():
    majors = {"libnvJitLink": nvjitlink.version()[0], "libnvfatbin": nvfatbin.version()[0]}
    loaded = Path("/proc/self/maps").read_text()
    assert [name for name, major in majors.items() if f"{name}.so.{major}" not in loaded] == []
    assert nvvm.version() == nvvm.ir_version()[:2] == (2, 0)


def test_ptx_from_memory_and_from_a_file_link_to_a_cubin(create_linker, tmp_path):
    handle, caller, path = create_linker(), compile_source(CALLER, "PTX"), tmp_path / "twice é.ptx"
    path.write_bytes(compile_source(CALLEE, "PTX"))
    nvjitlink.add_data(handle, nvjitlink.InputType.PTX, caller, len(caller), "caller")
    nvjitlink.add_file(handle, nvjitlink.InputType.PTX, path)
    nvjitlink.complete(handle)
    cubin = read_output(nvjitlink, "get_linked_cubin", handle)
    assert (cubin[:4], b".text.run" in cubin, b".text.twice" in cubin) == (b"\x7fELF", True, True)

    with pytest.raises(ValueError, match=f"has 8 bytes, but the call needs {len(cubin)}"):
        nvjitlink.get_linked_cubin(handle, bytearray(8))
    with pytest.raises(ValueError, match="'cubin' is read-only"):
        nvjitlink.get_linked_cubin(handle, bytes(len(cubin)))


def test_link_time_optimization_inlines_across_modules(create_linker):
    handle = create_linker("-lto", b"-ptx")
    for source in (CALLER, CALLEE):
        code = compile_source(source, "LTOIR", "-dlto")
        nvjitlink.add_data(handle, nvjitlink.InputType.LTOIR, code, len(code), "module")
    nvjitlink.complete(handle)
    ptx = read_output(nvjitlink, "get_linked_ptx", handle)
    assert (b".entry run" in ptx, b"call" in ptx) == (True, False)


def test_failed_link_raises_and_log_names_the_input(create_linker):
    handle, caller = create_linker(), compile_source(CALLER, "PTX")
    nvjitlink.add_data(handle, nvjitlink.InputType.PTX, caller, len(caller), "caller")
    # Reuse the memory of a freed input name, so that a dangling pointer would corrupt the log.
    _reallocations = [f"other{n}".encode() for n in range(10)]
    with pytest.raises(nvjitlink.nvJitLinkError):
        nvjitlink.complete(handle)
    assert b"'twice' in 'caller'" in read_output(nvjitlink, "get_error_log", handle)


def test_error_names_its_status_and_pickles():
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"^ERROR_UNRECOGNIZED_OPTION \(1\)$") as exception_info:
        nvjitlink.create(1, ["-no-such-option"])
    copy = pickle.loads(pickle.dumps(exception_info.value))
    assert (type(copy), copy.status, str(copy)) == (nvjitlink.nvJitLinkError, 1, str(exception_info.value))
    assert str(nvvm.nvvmError(999)) == "UNKNOWN_999 (999)"


def test_nvvm_compiles_ir_to_ptx(program):
    ir = IR.format(*nvvm.ir_version()).encode()
    nvvm.add_module_to_program(program, ir, len(ir), "answer")
    nvvm.verify_program(program, 0, [])
    nvvm.compile_program(program, 1, ["-arch=compute_80"])
    ptx = read_output(nvvm, "get_compiled_result", program)
    assert (b".target sm_80" in ptx, b".entry store_answer" in ptx, b"4242" in ptx) == (True, True, True)


def test_nvvm_log_describes_invalid_ir(program):
    nvvm.add_module_to_program(program, b"nonsense", 8, "bad.ll")
    with pytest.raises(nvvm.nvvmError) as exception_info:
        nvvm.compile_program(program, 0, None)
    assert nvvm.get_error_string(exception_info.value.status) == "NVVM_ERROR_COMPILATION"
    assert b"bad.ll" in read_output(nvvm, "get_program_log", program)


def test_fatbin_contains_its_inputs_and_links(create_linker):
    cubin, ptx = compile_source(CALLEE, "CUBIN"), compile_source(CALLEE, "PTX")
    handle = nvfatbin.create(["-compress=false"], 1)
    nvfatbin.add_cubin(handle, cubin, len(cubin), "80", "callee")
    nvfatbin.add_ptx(handle, ptx, len(ptx), "80", "callee", "")
    with pytest.raises(nvfatbin.nvFatbinError, match="ERROR_ELF_ARCH_MISMATCH"):
        nvfatbin.add_cubin(handle, cubin, len(cubin), "90", "callee")
    fatbin = read_output(nvfatbin, "get", handle)
    nvfatbin.destroy(handle)
    assert (struct.unpack_from("<I", fatbin), cubin in fatbin) == ((0xBA55ED50,), True)

    handle, caller = create_linker(), compile_source(CALLER, "PTX")
    nvjitlink.add_data(handle, nvjitlink.InputType.FATBIN, fatbin, len(fatbin), "callee")
    nvjitlink.add_data(handle, nvjitlink.InputType.PTX, caller, len(caller), "caller")
    nvjitlink.complete(handle)
    assert b".text.twice" in read_output(nvjitlink, "get_linked_cubin", handle)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Program, ProgramOptions and ObjectCode. These tests need no GPU."""

import dataclasses
import io
import json
import pickle
from pathlib import Path

import pytest
from cuda.core import LinkerOptions, NVRTCError, ObjectCode, Program, ProgramOptions

KERNEL = 'extern "C" __global__ void k(int* out) { *out = 12345; }\n'


def compile_source(source=KERNEL, target="cubin", *arguments, **options):
    return Program(source, "c++", {"arch": "sm_80", **options}).compile(target, *arguments)


@pytest.mark.differs_from_nvidia
def test_compiles_to_each_target():
    assert compile_source().code.startswith(b"\x7fELF")
    assert b"12345" in compile_source(target="ptx", arch="compute_80").code
    assert compile_source(target="ltoir", link_time_optimization=True).code_type == "ltoir"


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ("cubin", {"arch": "compute_90"}, "real arch"),
        ("cubin", {"link_time_optimization": True}, "no link_time_optimization"),
        ("ltoir", {}, "requires link_time_optimization"),
        ("fatbin", {}, "Unsupported target_type"),
    ],
)
def test_empty_output_raises_with_reason(target, options, reason):
    with pytest.raises(ValueError, match=reason):
        compile_source(target=target, **options)


def test_compile_error_reports_file_line_and_message():
    with pytest.raises(NVRTCError, match=r'(?s)NVRTC_ERROR_COMPILATION.*mine\.cu\(2\): error: identifier "oops"'):
        compile_source("\n__global__ void k() { oops; }", name="mine.cu")


def test_warnings_are_written_to_logs():
    logs = io.StringIO()
    compile_source("__global__ void k() { int unused; }", "cubin", (), logs)
    assert logs.getvalue().count('"unused" was declared but never referenced') == 1


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("expressions", ["f<int>", ["f<int>"], iter([b"f<int>"])])
def test_name_expressions_accept_str_list_and_iterator(expressions):
    code = compile_source("template <class T> __global__ void f(T*) {}", "cubin", expressions)
    assert code.symbol_mapping == {"f<int>": b"_Z1fIiEvPT_"}


@pytest.mark.differs_from_nvidia
def test_program_recompiles_with_different_name_expressions():
    program = Program("template <class T> __global__ void f(T*) {}", "C++", ProgramOptions(arch="sm_80"))
    assert [[*program.compile("cubin", [name]).symbol_mapping] for name in ("f<int>", "f<char>")] == [
        ["f<int>"],
        ["f<char>"],
    ]
    program.close()
    assert (program.is_closed, int(program.handle)) == (True, 0)
    with pytest.raises(RuntimeError, match="closed"):
        program.compile("cubin")


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("source", ["\ufeff" + KERNEL, KERNEL.replace("\n", "\r\n"), KERNEL + "// é\n", KERNEL + "\0"])
def test_bom_crlf_and_trailing_nul_do_not_change_output(source):
    assert compile_source(source, "ptx").code == compile_source(KERNEL, "ptx").code


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((KERNEL.encode(), "c++"), TypeError),
        ((KERNEL, "fortran"), RuntimeError),
        ((KERNEL.encode("utf-16-le").decode(), "c++"), ValueError),
        ((KERNEL, "c++", {"arch": "sm_80", "no_such": 1}), TypeError),
        ((KERNEL, "c++", {"arch": "sm_80", "include_path": {"a"}}), TypeError),
        ((KERNEL, "c++", "-O3"), TypeError),
    ],
)
def test_invalid_input_is_rejected(arguments, error):
    with pytest.raises(error):
        Program(*arguments)


@pytest.mark.differs_from_nvidia
def test_include_path_and_macros_take_effect(tmp_path):
    directory = tmp_path / "my héaders"
    directory.mkdir()
    (directory / "n.h").write_text("#define N (A + B)")
    source = '#include "n.h"\n__global__ void k(int* out) { *out = N; }'
    assert b"5432" in compile_source(source, "ptx", include_path=directory, define_macro=[("A", 5000), "B=432"]).code


def test_lineinfo_source_file_exists_until_close():
    program = Program(KERNEL, "c++", ProgramOptions(arch="sm_80", lineinfo=True))
    file = Path(program.compile("cubin").name)
    assert file.read_text() == KERNEL
    program.close()
    assert not file.exists()


FLAGS = """
    import dataclasses, json
    from cuda.core import ProgramOptions
    samples = {"bool": [True, False], "int": [7], "str": ["x"]}
    flags_by_option = {}
    for option in dataclasses.fields(ProgramOptions):
        if option.name not in ("arch", "extra_sources", "use_bundled_headers"):
            is_list = option.name in "ptxas_options define_macro undefine_macro include_path pre_include".split()
            kind = next((kind for kind in samples if kind in str(option.type)), "str")
            for value in samples["str" if is_list else kind] + [["a", "b"], ("a", "b")] * is_list:
                options = ProgramOptions(arch="sm_90", **{option.name: value})
                flags_by_option[f"{option.name}={value!r}"] = str(options.as_bytes("nvrtc"))
    print(json.dumps(flags_by_option))
"""


def test_option_flags_match_reference_implementation(run_python, run_reference):
    expected = run_reference(FLAGS, newest=True)
    assert len(expected) > 90
    assert json.loads(run_python(FLAGS)) == expected


def test_empty_log_is_not_written():
    writes = []
    Program(KERNEL, "c++", {"arch": "sm_90"}).compile("cubin", logs=type("Log", (), {"write": writes.append}))
    assert writes == []


@pytest.mark.parametrize("protocol", ["2", "5"])
def test_reference_implementation_pickles_load(run_reference, protocol):
    program = """
        import json, pickle, sys
        from cuda.core import ObjectCode
        from cuda.core._utils.cuda_utils import ComputeCapability
        code = ObjectCode.from_cubin(b"code", name="k.cu", symbol_mapping={"f<int>": b"_Z1f"})
        print(json.dumps([pickle.dumps(item, int(sys.argv[1])).hex() for item in (ComputeCapability(9, 0), code)]))
    """
    pickles = [*map(bytes.fromhex, run_reference(program, protocol, newest=True))]
    capability, code = map(pickle.loads, pickles)
    assert (capability.major, capability, pickle.dumps(capability, int(protocol))) == (9, (9, 0), pickles[0])
    assert (code.code, code.code_type, code.name, code.symbol_mapping) == (
        b"code",
        "cubin",
        "k.cu",
        {"f<int>": b"_Z1f"},
    )


@pytest.mark.differs_from_nvidia
def test_object_code_pickle_preserves_symbols_and_signatures():
    code = compile_source(KERNEL + "template <class T> __global__ void f(T*) {}", "cubin", ["f<int>"], name="a.cu")
    copy = pickle.loads(pickle.dumps(code))
    assert (copy.code, copy.code_type, copy.name, copy.symbol_mapping) == (
        code.code,
        "cubin",
        "a.cu",
        code.symbol_mapping,
    )
    (pointer,), *others = copy._get_type_infos()["k"]
    assert (pointer.name, pointer.target.size, others) == ("int*", 4, [(".u64",), (0,), ("out",)])


@pytest.mark.differs_from_nvidia
def test_pickle_format_2_loads_and_newer_format_is_rejected():
    stored = b"ccuda.core._program.object_code\nrestore\n(I2\nC\x03abcVcubin\nVn\n}Vf\nC\x01gs"
    stored += b'V{"k":[["int"],[".u32"],[[0,0]]]}\ntR.'
    code = pickle.loads(stored)
    assert (code.code, code.name, code.symbol_mapping) == (b"abc", "n", {"f": b"g"})
    (number,), *others = code._get_type_infos()["k"]
    assert (number.name, number.element, others) == ("int", ("int", 4, 1), [(".u32",), (), ()])
    with pytest.raises(ValueError, match="format 5"):
        pickle.loads(stored.replace(b"I2", b"I5"))


def test_options_behave_as_dataclass():
    options = ProgramOptions(std="c++17", arch="sm_80")
    assert options == ProgramOptions("default_program", "sm_80", std="c++17") == pickle.loads(pickle.dumps(options))
    options.ftz, options.std = True, None
    assert dataclasses.replace(options, debug=True).as_bytes("nvrtc")[1:] == [b"--device-debug", b"--ftz=true"]
    options.debug = True
    assert options.as_bytes("nvrtc")[1:] == [b"--device-debug", b"--ftz=true"]
    assert (len(dataclasses.asdict(options)), ProgramOptions(arch="sm_80").ftz) == (55, None)


@pytest.mark.differs_from_nvidia
def test_name_none_selects_default_name():
    assert ProgramOptions(name=None, arch="sm_80").name == ProgramOptions(None, "sm_80").name == "default_program"


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(("value", "count"), [(True, 1), (False, 0)])
def test_boolean_thread_count_is_an_integer(value, count):
    flags = LinkerOptions(arch="sm_80", split_compile=value, split_compile_extended=value).as_bytes()
    assert flags[1:] == [b"-split-compile=%d" % count, b"-split-compile-extended=%d" % count]
    assert b"12345" in compile_source(target="ptx", split_compile=value).code


def test_unloadable_code_type_and_direct_construction_raise():
    with pytest.raises(RuntimeError, match="link it"):
        ObjectCode.from_ltoir(b"x").get_kernel("k")
    with pytest.raises(RuntimeError, match="directly"):
        ObjectCode()

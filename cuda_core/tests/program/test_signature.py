# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Signature extraction. These tests need no GPU."""

import contextlib
import io
import random
import sys

import numpy as np
import pytest
from cuda.bindings import nvrtc
from cuda.core import NVRTCError, Program
from cuda.core._launch.cxx_types import Element
from cuda.core._launch.mangling import parse_function_symbol
from cuda.core._launch.signature import build_signature, demangle_symbol, split_declaration
from cuda.core._launch.type_info import (
    ParameterTypeInfo,
    deserialize_type_infos,
    parse_ptx_parameter_types,
    serialize_type_infos,
)
from cuda.core._program.backends import nvrtc_process
from cuda.core._program.signatures.debug_info import parse_debug_type_infos
from cuda.core._program.signatures.source_scan import scan_text

pytestmark = pytest.mark.differs_from_nvidia

TYPES = """
struct Box { int a; double b; };
template <class A, int N> struct Two {};
enum Colour : short { RED };
"""


def compile_type_infos(source, target="cubin", name_expressions=(), **options):
    options = {"arch": "sm_80", "link_time_optimization": target == "ltoir", "no_cache": True, **options}
    return Program(TYPES + source, "c++", options).compile(target, name_expressions)._type_infos


def get_type_names(type_info):
    return tuple(cxx_type.name for cxx_type in type_info.cxx_types)


def build_parameter(mangled_type, size, ptx_type=None):
    type_info = ParameterTypeInfo(ptx_types=() if ptx_type is None else (ptx_type,))
    return build_signature(f"_Z1k{mangled_type}" if mangled_type else "k", [(0, size)], type_info).parameters[0]


def test_extern_c_kernel_has_exact_types():
    type_infos = compile_type_infos(
        'extern "C" __global__ void k(const float* __restrict__, size_t, Two<Box, 3>*, Colour, Box) {}'
    )
    assert get_type_names(type_infos["k"]) == ("const float*", "unsigned long", "Two<Box, 3>*", "Colour", "Box")
    assert type_infos["k"].ptx_types == (".u64", ".u64", ".u64", ".u16", "")


@pytest.mark.parametrize(
    ("source", "pass_count"),
    [
        ('extern "C" __global__ void k(PARAMETERS) {}', 1),
        ('namespace a::b { inline namespace v { extern "C" __global__ void k(PARAMETERS) {} } }', 1),
        ("namespace a { __global__ void k(PARAMETERS) {} }", 1),
        ('__device__ void k(double*) {} namespace a { extern "C" __global__ void k(PARAMETERS) {} }', 1),
        ("namespace { __global__ void k(PARAMETERS) {} }", 2),
        ("__global__ void k(PARAMETERS) {} __global__ void k() {}", 2),
        ('#define DEFINE(name) extern "C" __global__ void name(PARAMETERS) {}\nDEFINE(k)', 2),
        ('template <class T> __device__ void k(T*, int) {} extern "C" __global__ void k(PARAMETERS) {}', 4),
    ],
)
def test_scope_and_overloads_do_not_affect_parameters(source, pass_count, sources):
    source = "__device__ Box used;\n" + source.replace(
        "PARAMETERS", "const float rows[][4], Box* box, Colour colour, size_t"
    )
    symbol, type_info = next(item for item in compile_type_infos(source).items() if item[1].ptx_types)
    signature = build_signature(symbol, [(0, 8), (8, 8), (16, 2), (24, 8)], type_info)
    rows, box, colour, _ = signature.parameters
    assert str(signature).endswith("k(const float (*)[4], Box*, Colour, unsigned long)")
    assert type_info.names == (() if "DEFINE" in source or "k() {}" in source else ("rows", "box", "colour", ""))
    assert (rows.pointee, rows.is_written, colour.element) == (("float", 4, 1), False, ("integer", 2, 1))
    assert (box.pointee.size * box.pointee.lanes, len(sources)) == (16, pass_count)
    assert box.pointee.size == 8 or pass_count == 4


@pytest.mark.parametrize("target", ["cubin", "ptx", "ltoir"])
@pytest.mark.parametrize("is_explicit", [False, True])
def test_dependent_types_are_resolved(target, is_explicit):
    source = """
    template <class T> struct Traits { using Input = const T*; using Sum = double; };
    template <class T, int N>
    __global__ void k(typename Traits<T>::Input input, typename Traits<T>::Sum sum, Two<T, (1 << N)>* two) {}
    """
    source += "template __global__ void k<short, 2>(const short*, double, Two<short, 4>*);" * is_explicit
    (type_info,) = compile_type_infos(source, target, () if is_explicit else ["k<short, 2>"]).values()
    assert get_type_names(type_info)[:2] == ("const short*", "double")
    assert type_info.names == ("input", "sum", "two")


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"lineinfo": True}, {"arch": "sm_100"}, {"target": "ltoir"}])
def test_struct_fields_have_names_and_offsets(options):
    source = """
    namespace n { struct Shape : Box { float sizes[2][3]; unsigned flag : 1; union { int i; float f; } any; Shape* next;
    #ifdef __CUDACC_DEBUG__
    char debug_only;
    #endif
    }; }
    extern "C" __global__ void k(n::Shape shape) {}
    """
    type_infos = compile_type_infos(source, **options)
    (shape,) = type_infos["k"].cxx_types
    expected = [("", 0, 16), ("sizes", 16, 24), ("any", 44, 4), ("next", 48, 8)]
    expected += [("debug_only", 56, 1)] * ("debug" in options)
    assert [(name, offset, type.size) for name, offset, type in shape.fields] == expected
    assert [(name, offset, type.name) for name, offset, type in shape.fields[0].type.fields] == [
        ("a", 0, "int"),
        ("b", 8, "double"),
    ]
    assert (shape.name, deserialize_type_infos(serialize_type_infos(type_infos))) == ("n::Shape", type_infos)


def test_reading_struct_fields_does_not_change_later_compilations(run_python):
    code = """
        from cuda.core import Program
        source = 'struct S { int a[3000]; }; extern "C" __global__ void k(int* out, S s) { *out = s.a[2999]; }'
        first, second = (Program(source, "c++", {"arch": "sm_80", "no_cache": True}).compile("ptx") for _ in range(2))
        print(first.code == second.code, first._type_infos["k"].cxx_types[1].fields[0].name)
    """
    assert run_python(code).split() == ["True", "a"]


@pytest.mark.parametrize("body", ["", "syntax error"])
def test_debug_pass_starts_first_and_leaves_no_process(monkeypatch, sources, body):
    children, start_child = [], nvrtc_process.ChildCompilation
    monkeypatch.setattr(
        nvrtc_process, "ChildCompilation", lambda *arguments: children.append(start_child(*arguments)) or children[-1]
    )
    with pytest.raises(NVRTCError) if body else contextlib.nullcontext():
        compile_type_infos(f"__global__ void k(Box box) {{ {body} }}")
    assert [b"cuda_core_" in source for source in sources[:2]] == [False, True]
    assert [child.process.returncode is not None for child in children] == [True]


@pytest.mark.parametrize("executable", [None, "/bin/false", "/missing/python3"])
def test_struct_has_no_fields_without_an_interpreter(monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    box, number = compile_type_infos('extern "C" __global__ void k(Box, float) {}')["k"].cxx_types
    assert (box.size, box.fields, number.name) == (16, None, "float")


@pytest.mark.parametrize("linkage", ["", 'extern "C"'])
def test_thousand_parameters_have_types_and_names(linkage, sources):
    parameters = ", ".join(f"const {'Box' if index % 2 else 'float'}* p{index}" for index in range(1000))
    ((symbol, type_info),) = compile_type_infos(f"{linkage} __global__ void k({parameters}) {{}}").items()
    assert get_type_names(type_info) == ("const float*", "const Box*") * 500
    assert (type_info.names[-1], len(sources), split_declaration(demangle_symbol(symbol))[0]) == ("p999", 1, "k")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("__global__ void k(const Colour, unsigned long, ::Box* __restrict__ c, int d = 1 < 2) {}", ("", "", "c", "d")),
        ("__global__ void k(Two<int, (2 > 1)>* a, /* int b, */ struct Box*, float c[]) {}", ("a", "", "c")),
        ("#if 0\n__global__ void k(int b, int a) {}\n#else\n__global__ void k(int a, int b) {}\n#endif", ()),
        (
            "#define NAME k\n#if 0\n__global__ void k(int b, int a) {}\n#endif\n__global__ void NAME(int a, int b) {}",
            (),
        ),
        ("#define BOTH int a, int b\n__global__ void k(BOTH, int c) {}", ()),
    ],
)
def test_parameter_names_are_exact_or_absent(source, expected):
    assert [type_info.names for type_info in compile_type_infos(source).values()] == [expected]


@pytest.mark.parametrize(
    "source",
    [
        'extern "C" __global__ void k(const float* __restrict__ x, size_t n) {}',
        'extern "C" {\n__global__\n\nvoid __launch_bounds__(64)\nk(const float*, // (a\r\n /* int, */ size_t)\n{}\n}',
        '#define int size_t\n#define T float\nextern "C" __global__ void k(\nconst T* x,\nint n) {}',
        'extern "C" __global__ void k(const float*\n#if 0\n, char\n#else\n, size_t\n#endif\n) {}',
        '#define K(a, b) extern "C" __global__ void k(a, b) {}\nK(const float*,\nsize_t)',
        '#define P(a) const a*\nextern "C" __global__ void k(P(\nfloat\n), size_t) {}',
        '// __global__ void k(int);\nextern "C" __global__ void k(const float*, size_t = 1);\n'
        "__global__ void k(const float*, size_t) {}",
        'typedef float real; extern "C" __global__ void k(const real*, \\\nsize_t) {}',
    ],
)
@pytest.mark.parametrize("target", ["cubin", "ltoir"])
def test_declaration_syntax_does_not_affect_types(source, target):
    assert get_type_names(compile_type_infos(source, target)["k"]) == ("const float*", "unsigned long")


@pytest.fixture
def sources(monkeypatch):
    """Return a list that records the source of each compiler pass."""
    recorded_sources, original = [], nvrtc.nvrtcCreateProgram

    def record_source(source, *arguments):
        recorded_sources.append(source)
        return original(source, *arguments)

    def record_child_source(library_path, source, *arguments):
        recorded_sources.append(source)
        return start_child(library_path, source, *arguments)

    start_child = nvrtc_process.ChildCompilation
    monkeypatch.setattr(nvrtc, "nvrtcCreateProgram", record_source)
    monkeypatch.setattr(nvrtc_process, "ChildCompilation", record_child_source)
    return recorded_sources


MIXED = """
#define T float
#define size 3
#include <cuda_fp16.h>
extern "C" __global__ void __launch_bounds__(64) k(Box* box, __half h) { box->a = size; }
__global__ void mangled(const Box*) {}
template <class U> __global__ void f(U*) {}
static __global__ void unused() {}
__device__ int variable;
#if 0
extern "C" __global__ void excluded(int) {}
#endif
// extern "C" __global__ void k(char) {}
"""


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"lineinfo": True}, {"relocatable_device_code": True}])
def test_type_probes_need_one_pass_and_do_not_change_output(options, sources):
    results = []
    for without_probes in (False, True):
        program, logs = Program(TYPES + MIXED, "c++", {"arch": "sm_80", "name": "a.cu", **options}), io.StringIO()
        # Reading the handle before compiling creates the program without type probes.
        assert not without_probes or program.handle
        code = program.compile("cubin", ["f<Colour>", "&variable"], logs)
        results.append((code.code, code.symbol_mapping, code._type_infos, logs.getvalue()))
        assert len(sources) == 3 if without_probes else len(sources) == 1
    assert results[0] == results[1]
    assert get_type_names(results[0][2]["k"]) == ("Box*", "__half")
    pointees = [results[0][2][symbol].cxx_types[0].target for symbol in ("_Z7mangledPK3Box", "_Z1fI6ColourEvPT_")]
    assert [(pointee.size, pointee.alignment) for pointee in pointees] == [(16, 8), (2, 2)]


@pytest.mark.parametrize(
    "other",
    [
        "namespace { __global__ void j(Box*) {} }",
        "#define KERNEL(Box) __global__ void Box(int) {}\n",
        "__device__ void j(int) {} __global__ void j(Box*) {}",
        "struct cuda_core {};",
    ],
)
def test_misdetected_kernel_does_not_affect_types(other):
    type_infos = compile_type_infos(other + 'extern "C" __global__ void k(char, short) {}')
    assert get_type_names(type_infos["k"]) == ("char", "short")


def test_compile_error_does_not_mention_probes():
    with pytest.raises(NVRTCError, match="At end of source") as raised:
        compile_type_infos('extern "C" __global__ void k(int) {')
    assert "cuda_core" not in str(raised.value)


@pytest.mark.parametrize("target", ["cubin", "ltoir"])
@pytest.mark.parametrize(
    ("source", "pass_count"), [("#include <outer.h>", 1), ("", 1), ("#define H <outer.h>\n#include H", 2)]
)
def test_kernel_in_header_has_types(sources, tmp_path, target, source, pass_count):
    (tmp_path / "outer.h").write_text('#pragma once\n#include "my kérnel.h"\n#include "outer.h"')
    (tmp_path / "my kérnel.h").write_bytes(b'extern "C" __global__ void k(float4* a,\r\n char b) {} // \xe9')
    type_infos = compile_type_infos(source, target, include_path=tmp_path, pre_include=None if source else "outer.h")
    assert (get_type_names(type_infos["k"]), len(sources)) == (("float4*", "char"), pass_count)


def test_lto_ir_of_device_functions_needs_one_pass(sources):
    assert compile_type_infos("#include <cuda_fp16.h>\n__device__ int f(Box box) { return box.a; }", "ltoir") == {}
    assert len(sources) == 1


def test_fuzzed_source_yields_probes_only_for_its_identifiers():
    generator = random.Random(9)
    for _ in range(3000):
        source = bytearray(MIXED.encode())
        for _ in range(generator.randrange(6)):
            index = generator.randrange(len(source))
            source[index : index + generator.randrange(9)] = generator.choices(b'{};()*/" \n\xff9k', k=2)
        for definition in scan_text(text := source.decode(errors="surrogateescape")).definitions:
            assert definition.scopes[-1].isidentifier()
            assert all(name in text for name in (*definition.scopes, *(definition.parameter_names or ())))


def test_fuzzed_debug_information_yields_only_requested_symbols():
    source = TYPES + 'extern "C" __global__ void k(Box box, const Box* p, Colour c, float r[][2]) {}'
    ptx = Program(source, "c++", {"arch": "sm_80", "debug": True}).compile("ptx").code.decode()
    assert parse_debug_type_infos(ptx, {"k"})["k"].names == ("box", "p", "c", "r")
    generator, valid_lines, outcomes = random.Random(2), ptx[ptx.index(".debug_abbrev") - 20 :].splitlines(), set()
    for _ in range(400):
        lines = valid_lines[:]
        for _ in range(generator.randrange(1, 3)):
            index = generator.randrange(len(lines))
            lines[index : index + generator.randrange(1, 3)] = [
                f".b{generator.choice([8, 8, 32])} {generator.randrange(256)}"
            ]
        outcomes.add(tuple(parse_debug_type_infos("\n".join(lines), {"k"})))
    assert outcomes == {(), ("k",)}


def test_types_from_a_symbol_equal_the_compilers_or_are_unknown():
    generator = random.Random(6)
    leaves = ["int", "T", "U", "Box", "n::m::S", "Two<T, N>", "Two<Box, -1>", "float2", "unsigned char"]
    dependent_leaves = ["typename Id<T>::type", "Two<U, N + 1>", "typename If<Id<T>::value, U>::type", "decltype(T())"]

    def generate_type():
        leaf = generator.choice(dependent_leaves if generator.random() < 0.15 else leaves)
        return generator.choice(["{}*", "const {}*", "{}* const*", "volatile {}*", "Id<{}>*", "{} (*)[3]"]).format(leaf)

    source = """namespace n::m { struct S {}; }
    template <class T> struct Id { using type = T; static const bool value = true; };
    template <bool, class T> struct If { using type = T; };"""
    for index in range(60):
        result_type = generator.choice(["void", "typename If<Id<T>::value, void>::type"])
        parameters = ", ".join([*(generate_type() for _ in range(7)), "const V*..."])
        source += f"template <class T, class U, int N, class... V> __global__ {result_type} k{index}({parameters}) {{}}"
    expressions = [f"k{index}<float, n::m::S, 2{', Box' * (index % 3)}>" for index in range(60)]
    known_count = 0
    for symbol, type_info in compile_type_infos(source, "ptx", expressions).items():
        layout = [(0, 8)] * len(type_info.ptx_types)
        for parameter, expected in zip(
            build_signature(symbol, layout, ParameterTypeInfo()).parameters, type_info.cxx_types, strict=True
        ):
            known_count += parameter.type == expected.name
            assert parameter.type == expected.name or (parameter.pointee or ("pointer",))[0] == "pointer", symbol
    assert known_count > 300


def test_mangled_name_provides_types():
    signature = build_signature(
        "_ZN2ns5saxpyIfEEvT_PKS1_PS1_m", [(0, 4), (8, 8), (16, 8), (24, 8)], ParameterTypeInfo()
    )
    assert str(signature) == "ns::saxpy<float>(float, const float*, float*, unsigned long)"
    assert [parameter.is_written for parameter in signature.parameters] == [False, False, True, False]


@pytest.mark.parametrize(
    ("mangled_type", "size", "ptx_type", "element", "pointee", "accepts_array"),
    [
        ("6uchar4", 4, "", ("uint", 1, 4), None, False),
        ("N4cuda3std3__47complexIdEE", 16, "", ("complex", 8, 2), None, False),
        ("PK11double4_32a", 8, ".u64", ("pointer", 8, 1), ("float", 8, 4), True),
        ("PKPf", 8, ".u64", ("pointer", 8, 1), ("pointer", 8, 1), True),
        ("Ph", 8, ".u64", ("pointer", 8, 1), None, True),
        ("m", 8, ".u64", ("uint", 8, 1), None, False),
        ("6Colour", 8, ".u64", ("integer", 8, 1), None, False),
        ("6Meters", 4, "", ("struct", 4, 1), None, False),
        ("6Meters", 4, None, ("opaque", 4, 1), None, False),
        ("IfEvN1AIT_E4typeE", 4, ".f32", ("float", 4, 1), None, False),
        ("IfEvN1AIT_E4typeE", 8, ".u64", ("integer", 8, 1), None, True),
        ("", 4, ".b32", ("opaque", 4, 1), None, False),
        ("f", 8, ".f32", ("opaque", 8, 1), None, True),
    ],
)
def test_most_specific_type_matching_driver_size_is_used(mangled_type, size, ptx_type, element, pointee, accepts_array):
    actual = build_parameter(mangled_type, size, ptx_type)
    assert (actual.element, actual.pointee, actual.accepts_array) == (element, pointee, accepts_array)


def test_deep_and_exponential_names_are_bounded():
    assert not parse_function_symbol("_Z1k" + "P" * 100_000 + "f").is_complete
    doubling = "".join(f"S_IS{np.base_repr(index, 36)}_S{np.base_repr(index, 36)}_E" for index in range(200))
    function = parse_function_symbol(f"_Z1k1AIiiE{doubling}")
    assert (function.is_complete, len(function.parameters)) == (True, 201)
    assert max(len(parameter.text) for parameter in function.parameters) < 5000


def test_ptx_parser_handles_comments_attributes_and_no_parameters():
    ptx = """
        // .entry commented(.param .u8 x)
        .file 1 "a .entry quoted(.param .u8 x)"
        .visible .entry a(/* first, */ .param .u64 .ptr .global .align 4 a0,\r\n .param .align 8 .b8 a1[16],
            .param .f32 a2)
        .maxntid 1, 1, 1 {} .entry none {} .func f(.param .u32 x) {}
    """
    assert parse_ptx_parameter_types(ptx) == {"a": (".u64", "", ".f32"), "none": ()}


def test_random_declarations_split_into_original_types():
    generator = random.Random(3)

    def generate_type(depth=0):
        shapes = [
            "int",
            "a::b",
            "{} const*",
            "T<{}, {}>",
            "{} (*)({})",
            "{} [3]",
            "(anonymous namespace)::S",
            "f()::{{lambda({})#1}}",
        ]
        shape = generator.choice(shapes[: 2 if depth > 3 else None])
        return shape.format(*(generate_type(depth + 1) for _ in range(2 * ("{}" in shape))))

    for _ in range(500):
        name, types = f"k<{generate_type()}>", tuple(generate_type() for _ in range(generator.randrange(5)))
        assert split_declaration(f"void {name}({', '.join(types)})") == (name, types)


def test_fuzzed_names_and_ptx_preserve_parameter_sizes():
    generator = random.Random(4)

    def corrupt_text(text):
        characters = list(text)
        for _ in range(generator.randrange(4)):
            index = generator.randrange(len(characters))
            characters[index : index + generator.randrange(3)] = generator.choices(
                'PKSIEDpJXLNTAFsr_0129()<>,[*/". \né', k=2
            )
        return "".join(characters)

    for _ in range(3000):
        ptx = parse_ptx_parameter_types(corrupt_text(".entry k(.param .f32 a, .param .u64 b) {}")).get("k", ())
        symbol = corrupt_text("_ZN2ns1kI3TwoIfLi3EEEEvfPKT_")
        parameters = build_signature(symbol, [(0, 4), (8, 8)], ParameterTypeInfo(ptx_types=ptx)).parameters
        assert [parameter.element.size * parameter.element.lanes for parameter in parameters] == [4, 8], (
            demangle_symbol(symbol)
        )


def test_parameter_without_type_is_opaque():
    assert build_parameter("", 12).element == Element("opaque", 12)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of the generator on a small example header."""

import random
from dataclasses import replace

import pytest
from cudagen import generate, variants
from cudagen.marshalling.classify import bind_library
from cudagen.model import Category, Name, format_declaration
from cudagen.spec import Spec

HEADER = """
#include <stddef.h>
#include <stdint.h>
#define TOY_WIDTH (2 * 4)
#define TOY_ALL (~0ull)
#define TOY_NONE ((toyHandle)-1 != 0 ? -1 : 0)
#define TOY_NAME "toy"
#define TOY_UNDEFINED 1
#undef TOY_UNDEFINED
#define toyOpen toyOpen_v2
typedef enum { TOY_OK, TOY_BAD = 1 << 4, TOY_NEXT } toyStatus;
typedef struct toyHandle_st *toyHandle;
typedef struct toyBox_st {
    char tag;
    union { int from; struct { double x; } point; };
    _Alignas(32) uint16_t sides[TOY_WIDTH - sizeof(int)];
} toyBox;
__attribute__((deprecated)) toyStatus toyOpen(toyHandle *out, const char *name, const toyBox *box);
toyStatus toySum(const toyBox *boxes, size_t count);
"""
SPEC = Spec("toy", "libtoy.so", [], ["toy.h"], "toyStatus", "TOY_BAD")
RULES = {"toySum": {"boxes": {"kind": "array", "count": "count"}}}
VARIANT = variants.VARIANTS["13.0"]


@pytest.fixture
def parse_header(tmp_path, monkeypatch):
    include_directory = tmp_path / "my héaders"
    include_directory.mkdir()
    monkeypatch.setattr(variants.Variant, "find_include_directories", lambda _: [include_directory])

    def write_and_parse(header=HEADER):
        (include_directory / "toy.h").write_text(header, encoding="utf-8")
        return generate.parse_library(SPEC, VARIANT)

    return write_and_parse


@pytest.mark.parametrize("header", [HEADER, "\ufeff" + HEADER.replace("\n", "\r\n")])
def test_offsets_sizes_and_constants_are_evaluated_by_compiler(parse_header, header):
    library = parse_header(header)
    box = library.get_definition(Name("toyBox"))
    assert [(member.name, member.offset) for member in box.members] == [
        ("tag", 0),
        ("from", 8),
        ("point", 8),
        ("sides", 32),
    ]
    assert (box.size, box.alignment, format_declaration(box.members[3].type)) == (64, 32, "uint16_t [4]")
    assert library.types["toyStatus"].members == {"TOY_OK": 0, "TOY_BAD": 16, "TOY_NEXT": 17}
    assert library.constants == {"TOY_WIDTH": 8, "TOY_ALL": 2**64 - 1, "TOY_NONE": -1}
    assert [(function.name, function.symbol) for function in library.functions] == [
        ("toyOpen", "toyOpen_v2"),
        ("toySum", "toySum"),
    ]
    assert library.get_category(Name("toyHandle")) is Category.SCALAR


def test_default_and_spec_rules_select_parameter_kinds(parse_header):
    bindings = bind_library(parse_header(), replace(SPEC, functions=RULES), VARIANT).functions
    assert [[parameter.kind for parameter in binding.parameters] for binding in bindings] == [
        ["output", "text", "reference"],
        ["array", "value"],
    ]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({}, r"toySum: const toyBox \*boxes requires a rule"),
        (RULES | {"toyMissing": {"x": {"kind": "value"}}}, r"the rule for x in \[toyMissing\] matches nothing"),
        ({"toySum": {"boxes": {"kind": "array", "count": "count", "since": "13.4"}}}, "boxes requires a rule"),
        ({"toySum": {"boxes": {"kind": "arary"}}}, "boxes requires a rule with a valid kind"),
        ({"toySum": {"boxes": {"kind": "array", "count": "n"}}}, "refers to n, which is not a parameter"),
    ],
)
def test_missing_or_invalid_rule_error_names_parameter(parse_header, rules, message):
    with pytest.raises(SystemExit, match=message):
        bind_library(parse_header(), replace(SPEC, functions=rules), VARIANT)


def test_random_declarators_round_trip(parse_header):
    rng = random.Random(1)
    declarations = []
    for index in range(200):
        declarator = f"t{index}"
        for _ in range(rng.randrange(4)):
            declarator = rng.choice(["*{}", "(*{})[3]", "(*{})(int, const char *)"]).format(declarator)
        declarations.append(f"{rng.choice(['', 'const '])}{rng.choice(['unsigned long', 'float'])} {declarator}")
    library = parse_header("".join(f"typedef {declaration};\n" for declaration in declarations))
    assert [format_declaration(alias.type, name) for name, alias in library.types.items()] == declarations


def test_unknown_variant_error_lists_valid_variants(monkeypatch):
    monkeypatch.setenv(variants.VARIANT_ENV_VAR, "11.8")
    with pytest.raises(SystemExit, match=r"12\.9, 13\.0"):
        variants.get_selected_variant()


def test_spec_with_exception_name_uses_snake_case_names(parse_header):
    header = HEADER + "toyStatus toyGetGPUUptime_v2(toyHandle hToy, int *upMs);"
    enums = {"Size": {"members": ["TOY_(WIDTH)", "TOY_ALL -> EVERYTHING"]}}
    spec = replace(SPEC, functions=RULES, prefix="toy|TOY", exception_name="ToyError", enums=enums)
    module_binding = bind_library(parse_header(header), spec, VARIANT)
    binding, layouts = module_binding.functions[-1], module_binding.context.layouts
    parameter_names = [parameter.name for parameter in binding.parameters]
    assert (binding.name, parameter_names) == ("get_gpu_uptime_v2", ["h_toy", "up_ms"])
    assert layouts.descriptors["Status"][1] == {"OK": 0, "BAD": 16, "NEXT": 17}
    assert layouts.descriptors["Size"][1] == {"WIDTH": 8, "EVERYTHING": 2**64 - 1}
    assert [member[0] for member in layouts.members["Box"]] == ["tag", "from_", "point", "sides"]
    with pytest.raises(SystemExit, match=r"TOY_\(DEPTH\) in \[enums\.Size\] matches nothing"):
        bind_library(parse_header(header), replace(spec, enums={"Size": {"members": ["TOY_(DEPTH)"]}}), VARIANT)

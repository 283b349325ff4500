# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests the PTX parser and the cubin reader on valid and fuzzed input.

CUDA_PYTHON_FUZZ multiplies the number of fuzz cases.
"""

import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as cu
from cuda.bindings._simulator import cubin
from cuda.bindings._simulator.ptx.parser import parse_ptx
from cuda.bindings._simulator.ptx.syntax import Address, FloatLiteral, Instruction, PtxError
from simulator import instructions
from simulator.harness import (
    PTX_HEADER,
    check_result,
    compile_source,
    create_context,
    enqueue_kernel,
    get_status_name,
    upload_array,
)

FUZZ_MULTIPLIER = int(os.environ.get("CUDA_PYTHON_FUZZ", "1"))
LANGUAGE_SOURCE = Path(__file__).with_name("kernels").joinpath("language.cu").read_text(encoding="utf-8")
SAMPLE_PTX = (
    PTX_HEADER
    + """
.global .align 4 .s32 grid[2][3] = {{1, -2}, {0x10, 010, 0b11}};
.const .f32 half = 0.5;
.global .u64 pointer = generic(grid)+4;
.extern .shared .align 16 .b8 dynamic[];
.extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);
.func (.param .b32 r) twice(.param .b32 a) {
    .reg .b32 %x; ld.param.b32 %x, [a]; add.s32 %x, %x, %x; st.param.b32 [r], %x; ret;
}
.visible .entry k(.param .u64 .ptr .global .align 16 p) .maxntid 64, 1, 1 {
    .reg .pred %p<2>; .reg .b32 %r<4>; .reg .b64 %rd<3>; .reg .f32 %f;
    .local .align 8 .b8 scratch[16]; .shared .b32 tile[64];
    ld.param.u64 %rd0, [p]; mov.u32 %r0, %tid.x; /* a comment; with { braces */
    .loc 1 2 3
    ld.global.v2.u32 {%r1, %r2}, [%rd0+8]; st.local.u32 [scratch+4], %r1; ld.const.f32 %f, [half];
    fma.rz.ftz.f32 %f, %f, 0f3F800000, -1.5; cvt.rni.s32.f32 %r3, %f;
    mov.u32 %r1, tile; mad.lo.s32 %r1, %r0, 4, %r1; st.shared.u32 [%r1], %r3; bar.sync 0;
    shfl.sync.down.b32 %r2|%p0, %r2, 1, 31, -1;
    { .param .b32 in; .param .b32 out; st.param.b32 [in], %r2; call.uni (out), twice, (in); ld.param.b32 %r2, [out]; }
    setp.lt.u32 %p1, %r0, 4; @!%p1 bra done;
    ld.global.u64 %rd1, [pointer]; atom.add.u32 %r3, [%rd1+-4], %r2; mov.b64 %rd2, {%r2, %r3}; st.u64 [%rd0], %rd2;
done: ret;
}
.file 1 "é.cu"
"""
)
TOKEN = re.compile(r"[%$]?\w+|\.\w+|\s+|.")
EDGE_CASE_TOKENS = [
    "0",
    "-1",
    "1",
    "3",
    "64",
    "4294967296",
    "0xFFFFFFFFFFFFFFFF",
    "1e999",
    "0f7FC00000",
    "_",
    "{",
    "}",
    "[",
    "]",
    "|",
    "!",
]


def mutate_text(text, generator, token_pool):
    """Delete, duplicate or replace some tokens. Most replacements keep the token class, so the text still parses."""
    tokens = TOKEN.findall(text)
    for _ in range(generator.choice([1, 1, 2, 4])):
        position = generator.choice([index for index, token in enumerate(tokens) if token.strip()])
        same_class_tokens = [
            token for token in token_pool if _classify_token(token) == _classify_token(tokens[position])
        ]
        options = [
            "",
            tokens[position] * 2,
            generator.choice(EDGE_CASE_TOKENS),
            generator.choice(token_pool),
            *generator.choices(same_class_tokens or token_pool, k=8),
        ]
        tokens[position] = generator.choice(options)
    return "".join(tokens)


def _classify_token(token):
    return "0" if token[0] in "-0123456789" else "a" if token[0].isalpha() else token[0]


def test_parser_reads_declarations_and_operands():
    module = parse_ptx(SAMPLE_PTX)
    assert (module.version, module.target) == ((8, 0), 90)
    assert (module.variables["grid"].size, module.variables["grid"].values) == (24, [1, -2, 0, 16, 8, 3])
    assert module.variables["half"].values == [FloatLiteral(0x3FE0000000000000, 64)]
    assert module.variables["pointer"].values == [Address("grid", 4)]
    kernel = module.functions["k"]
    assert (kernel.parameters[0].alignment, kernel.directives, kernel.files) == (
        8,
        {"maxntid": [64, 1, 1]},
        {1: "é.cu"},
    )
    (atomic,) = (
        item for item in kernel.iterate_statements() if isinstance(item, Instruction) and "atom" in item.opcode
    )
    assert atomic.operands == ["%r3", Address("%rd1", -4), "%r2"]


def test_parser_accepts_bom_and_crlf():
    module = parse_ptx("\ufeff" + SAMPLE_PTX.replace("\n", "\r\n"))
    assert (module.functions, module.variables) == (parse_ptx(SAMPLE_PTX).functions, parse_ptx(SAMPLE_PTX).variables)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (".entry k() { add.s32 %r0 %r1; }", "syntax error at line 4"),
        (".entry k() {", "syntax error"),
        (".entry k() " + "{" * 5000 + "}" * 5000, "nested more than 64 deep"),
        (".global .b8 x[4294967296][2];", "larger than"),
        (".global .b8 x[2] = {1, 2, 3};", "more initial values"),
        (".global .b8 x[4096][1000000] = {" + "{1}," * 4095 + "{1}};", "a nested initializer has more than"),
        ("/* " * 20_000, "syntax error"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_ptx_error_names_cause(text, message):
    with pytest.raises(PtxError, match=message):
        parse_ptx(PTX_HEADER + text)


def test_fuzzed_ptx_parses_or_raises_ptx_error():
    generator, accepted_count = random.Random(1), 0
    compiled_ptx = (
        compile_source('#define KERNEL extern "C" __global__ void\n' + LANGUAGE_SOURCE, "-lineinfo", target="PTX")
        .decode()
        .rstrip("\0")
    )
    token_pool = [*dict.fromkeys(TOKEN.findall(SAMPLE_PTX + compiled_ptx)), *EDGE_CASE_TOKENS, "\0", "é"]
    cases = [mutate_text(SAMPLE_PTX, generator, token_pool) for _ in range(1000 * FUZZ_MULTIPLIER)]
    cases += [mutate_text(compiled_ptx, generator, token_pool) for _ in range(10 * FUZZ_MULTIPLIER)] + [
        SAMPLE_PTX[:end] for end in range(0, len(SAMPLE_PTX), 7)
    ]
    for text in cases:
        try:
            parse_ptx(text)
            accepted_count += 1
        except PtxError:
            pass
    assert 0.1 < accepted_count / len(cases) < 0.9


@pytest.mark.gpu
@pytest.mark.usefixtures("simulated_context")
def test_fuzzed_kernels_cause_no_internal_error(capfd):
    generator, observed_statuses = random.Random(2), set()
    variants = [
        variant
        for group in instructions.EXACT.values()
        for pattern in group
        for variant in instructions.expand_pattern(pattern)
    ]
    token_pool = [*dict.fromkeys(TOKEN.findall(SAMPLE_PTX + " ".join(code for code, _ in variants))), *EDGE_CASE_TOKENS]
    for case in range(500 * FUZZ_MULTIPLIER):
        original = (
            SAMPLE_PTX if case % 2 else instructions.generate_module([generator.choice(variants)]).replace("k0", "k")
        )
        text = mutate_text(original, generator, [token for token in token_pool if token not in ("bra", "done")])
        context = create_context()
        result = loaded = cu.cuModuleLoadData(text.encode())
        if not result[0] and not (result := cu.cuModuleGetFunction(loaded[1], "k"))[0]:
            pointer = upload_array(np.zeros(4 * instructions.OPERAND_SET_COUNT, np.uint64))
            if not (result := enqueue_kernel(result[1], 1, 64, *[pointer] * 8))[0]:
                result = cu.cuCtxSynchronize()
        check_result(cu.cuCtxDestroy(context))
        assert get_status_name(result) != "UNKNOWN", text + capfd.readouterr().err
        capfd.readouterr()
        observed_statuses.add(get_status_name(result))
    assert observed_statuses >= {"SUCCESS", "INVALID_PTX", "NOT_SUPPORTED", "MISALIGNED_ADDRESS"}


def test_fuzzed_cubins_yield_ptx_or_raise_value_error():
    generator, units = random.Random(3), [SAMPLE_PTX.encode(), b"second"]
    image = cubin.embed_ptx(cubin.embed_ptx(compile_source("__global__ void k() {}"), [b"replaced"]), units)
    assert cubin.extract_ptx(cubin.create_reader(image)) == units
    rejected_count = 0
    for _ in range(3000 * FUZZ_MULTIPLIER):
        corrupted = bytearray(image[: generator.choice([len(image)] * 9 + [generator.randrange(len(image))]) + 1])
        corrupted[generator.choice([generator.randrange(64), -generator.randrange(900)]) % len(corrupted)] = (
            generator.randrange(256)
        )
        try:
            assert cubin.extract_ptx(cubin.create_reader(bytes(corrupted))) in (units, [], [b"replaced"])
        except ValueError:
            rejected_count += 1
    assert rejected_count > 300

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""PTX instruction variants, and kernels that apply them to edge-case and random operands."""

import itertools
import random
import re

import numpy as np
from simulator.harness import PTX_HEADER, check_result, driver, load_library, run_kernel

OPERAND_SET_COUNT = 4096
MODES = "{rn,rz,rm,rp}"
WORDS, INTEGERS = "{u32,s32,u64,s64}", "{u16,s16,u32,s32,u64,s64}"
ALL_INTEGERS = "{u8,s8,u16,s16,u32,s32,u64,s64}"
RELATIONS = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}"

# Braces enclose alternatives. The list after the colon has the types of the result and of each operand. T is the last
# type in the opcode, U is the type before it, W is T at twice the width, and n is a small count. `$0` is the result
# register.
EXACT = {
    "add": [f"{{add,sub}}.{INTEGERS}: T T T", "{add,sub}.sat.s32: T T T", "add.{u16x2,s16x2}: T T T"],
    "multiply": [
        f"mul.{{lo,hi}}.{INTEGERS}: T T T",
        "mul.wide.{u16,s16,u32,s32}: W T T",
        f"mad.{{lo,hi}}.{WORDS}: T T T T",
        "mad.wide.{u16,s32}: W T T W",
        "mad.hi.sat.s32: T T T T",
        "mul24.{lo,hi}.{u32,s32}: T T T",
        "mad24.{lo,hi}.{u32,s32}: T T T T",
    ],
    "carry": [
        "{add,sub}.cc.u32 $0,$1,$2; {addc,subc}.u32 $0,$0,$3: T T T T",
        "{add,sub}.cc.u64 $0,$1,$2; {addc,subc}.cc.u64 $0,$0,$3; addc.u64 $0,$0,0: T T T T",
        "mad.{lo,hi}.cc.u32 $0,$1,$2,$3; madc.{lo,hi}.u32 $0,$0,$1,$2: T T T T",
    ],
    "divide": [f"{{div,rem}}.{INTEGERS}: T T nonzero"],
    "select": [
        f"{{min,max}}.{INTEGERS}: T T T",
        "{min,max}.{u16x2,s16x2,relu.s32,relu.s16x2}: T T T",
        "{abs,neg}.{s16,s32,s64}: T T",
        "sad.{u32,s32,s64}: T T T T",
        "slct.b32.{s32,f32}: U U U T",
        "selp.{b16,f64}: T T T pred",
    ],
    "bits": [
        "{and,or,xor}.{b16,b32,b64,pred}: T T T",
        "{not,cnot}.{b16,b32,b64}: T T",
        "{popc,clz}.{b32,b64}: u32 T",
        "brev.{b32,b64}: T T",
        f"bfind{{,.shiftamt}}.{WORDS}: u32 T",
        "lop3.b32 $0,$1,$2,$3,{0x96,0xE8,0x1B}: T T T T",
        "prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}: T T T T",
        "and.b32 $2,$2,31; sub.s32 $3,$3,32; fns.b32 $0,$1,$2,$3: T T n n",
    ],
    "shift": [
        "shl.{b16,b32,b64}: T T n",
        f"shr.{INTEGERS}: T T n",
        "{shl.b32,shr.s32,shr.u64} $0,$1,$2: T T u32",
        "shf.{l,r}.{clamp,wrap}.b32: T T T n",
        f"bfe.{WORDS}: T T n n",
        "bfi.{b32,b64}: T T T n n",
        "bmsk.{clamp,wrap}.b32: T n n",
        "szext.{clamp,wrap}.{u32,s32}: T T n",
    ],
    "packed": [
        "{dp4a,dp2a.lo,dp2a.hi}.{u32,s32}.{u32,s32}: T U T T",
        "{vadd,vsub,vavrg,vabsdiff,vmin,vmax}{2,4}.{u32.u32.u32,s32.s32.s32}{,.sat,.add}: T T T T",
        "cvt.pack.sat.{u16,s16}.s32: u32 T T",
        "cvt.pack.sat.{u8,s8}.s32.b32: T s32 s32 T",
    ],
    "compare": [
        "setp.{eq,ne,lt,le,gt,ge}.{s16,u32,s64}: pred T T",
        "setp.{lo,ls,hi,hs}.u64: pred T T",
        f"setp.{RELATIONS}.{{f32,ftz.f32,f64,f16,bf16}}: pred T T",
        "setp.lt.{and,or,xor}.s32: pred T T pred",
        "setp.gt.and.f32 _|$0,$1,$2,!$3: pred T T pred",
        "set.{lt,geu}.{u32.f32,f32.f64,f16.f16,f16x2.f16x2,u32.f16x2,bf16x2.bf16x2,u32.bf16}: U T T",
        "testp.{finite,infinite,number,notanumber,normal,subnormal}.{f32,f64}: pred T",
    ],
    "single": [
        f"{{add,sub,mul}}.{MODES}{{,.ftz,.sat}}.f32: T T T",
        f"fma.{MODES}{{,.ftz,.sat}}.f32: T T T T",
        f"div.{MODES}{{,.ftz}}.f32: T T T",
        f"{{rcp,sqrt}}.{MODES}{{,.ftz}}.f32: T T",
        "{min,max}{,.ftz,.NaN,.xorsign.abs}.f32: T T T",
        "{abs,neg}{,.ftz}.f32: T T",
        "copysign.f32: T T T",
    ],
    "double": [
        f"{{add,sub,mul,div}}.{MODES}.f64: T T T",
        f"fma.{MODES}.f64: T T T T",
        f"{{rcp,sqrt}}.{MODES}.f64: T T",
        "{min,max,copysign}.f64: T T T",
        "{abs,neg}.f64: T T",
    ],
    "contraction": [
        f".reg .{type.replace('f16', 'b16')} %p, %q; {code.replace('T', type)}: T T T T"
        for type in ("f32", "f64", "f16")
        for code in (
            "mul.T %p,$1,$2; {add,sub}.T $0,%p,$3",
            "mul.T %p,$1,$2; {add,sub}.T $0,$3,%p",
            "mul.T %p,$1,$2; mul.T %q,$3,$3; {add,sub}.T $0,%p,%q",
            "mul.T %p,$1,$2; mul.T %q,$3,$3; {add,sub}.T $0,%q,%p",
            "mul.T %p,$1,$2; neg.T %q,%p; add.T $0,%q,$3",
            "mul.T %p,$1,$2; sub.T %q,%p,$3; sub.T $0,%q,%p",
            "mul.T %p,$1,$2; sub.T %q,%p,$3; mul.T $0,%q,%p",
            "mul.rn.T %p,$1,$2; sub.T $0,%p,$3",
            "mul.T %p,$1,$2; sub.rn.T $0,%p,$3",
            "mul.T %p,$1,$2; add.T $0,%p,%p",
        )
    ],
    "half": [
        "{add,sub,mul}.rn{.f16,.ftz.f16,.sat.f16,.f16x2,.bf16,.bf16x2}: T T T",
        "fma.rn{.f16,.ftz.f16,.sat.f16,.relu.f16,.f16x2,.bf16,.relu.bf16,.bf16x2}: T T T T",
        "{min,max}{,.NaN,.xorsign.abs}.{f16,f16x2,bf16}: T T T",
        "{abs,neg}.{f16,ftz.f16,f16x2,bf16,bf16x2}: T T",
    ],
    "integer_to_integer": [f"cvt.{ALL_INTEGERS}.{{s8,u16,s32,u64}}: U T", "cvt.sat.{u8,s8,u16,s32}.{u32,s64}: U T"],
    "float_to_integer": [
        f"cvt.{{rni,rzi}}.{ALL_INTEGERS}.{{f16,f32,f64}}: U T",
        "cvt.{rmi,rpi}.{s32,u64}.{f16,bf16,f32,f64}: U T",
        "cvt.rpi.ftz.s32.f32: U T",
    ],
    "integer_to_float": [f"cvt.{MODES}.{{f16,bf16,f32,f64}}.{{s16,u32,s32,u64,s64}}: U T", "cvt.rn.sat.f32.s32: U T"],
    "float_to_float": [
        f"cvt.{MODES}.{{f16.f32,f16.f64,bf16.f32,bf16.f64,f32.f64,ftz.f32.f64}}: U T",
        "cvt.{f32.f16,f64.f16,f32.bf16,f64.f32,ftz.f64.f32,sat.f32.f32,ftz.f32.f32,rn.f16.bf16,rn.bf16.f16}: U T",
        "cvt.{rni,rzi,rmi,rpi}.{f16.f16,bf16.bf16,f32.f32,f64.f64}: U T",
        "cvt.{rn,rz}{,.relu,.satfinite}.{f16x2,bf16x2}.f32: U T T",
        "cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32: U T T",
        "cvt.rn.f16x2.{e4m3x2,e5m2x2}: U T",
        "cvt.{rna,rn,rz}.tf32.f32: U T",
    ],
    "warp": [
        "shfl.sync.{up,down,bfly,idx}.b32 $0,$1,$2,{0,31,0x181F,0x1800,7},-1: T T n",
        "shfl.sync.{up,down}.b32 $1|$0,$1,$2,{0x1000,0x101F},-1: pred T n",
        "vote.sync.{all,any,uni}.pred $0,$1,-1: T T",
        "vote.sync.ballot.b32 $0,!$1,-1: T pred",
        "match.any.sync.{b32,b64} $0,$1,-1: u32 T",
        "match.all.sync.b32 $0,$1,-1: u32 T",
        "redux.sync.{add.u32,min.u32,max.u32,min.s32,max.s32,and.b32,or.b32,xor.b32} $0,$1,-1: T T",
        "mov.u32 $0,%{laneid,lanemask_lt,lanemask_le,lanemask_gt,lanemask_ge,lanemask_eq}: T",
    ],
    "atomic": [
        "st.global.b32 [%out],$1; atom.global.{add.u32,inc.u32,dec.u32,min.s32,max.u32,xor.b32,exch.b32} $1,[%out],$2;"
        " ld.global.b32 $0,[%out]: b32 b32 b32",
        "st.global.b64 [%out],$1; atom.cas.b64 $1,[%out],$2,$3; ld.global.b64 $0,[%out]: T T T T",
        "st.global.f32 [%out],$1; red.global.add.f32 [%out],$2; ld.global.f32 $0,[%out]: T T T",
        "st.global.f64 [%out],$1; red.global.add.f64 [%out],$2; ld.global.f64 $0,[%out]: T T T",
        "st.global.b32 [%out],$1; red.global.add.noftz.f16x2 [%out],$2; ld.global.b32 $0,[%out]: f16x2 f16x2 f16x2",
    ],
}

_TYPE = re.compile(r"\.((?:[busf]|bf|tf)\d+(?:x2)?|e\dm\dx2|pred)\b")
# The exponent and fraction widths of each floating-point type.
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "tf32": (8, 23), "f64": (11, 52)}


def expand_pattern(pattern):
    """Yield the code and the operand types of each alternative in `pattern`."""
    parts = re.split(r"\{(.*?)\}", pattern)
    for choice in itertools.product(*(part.split(",") if index % 2 else [part] for index, part in enumerate(parts))):
        code, _, type_names = "".join(choice).rpartition(": ")
        *_, previous, last = ["", *_TYPE.findall(code)]
        aliases = {"T": last, "U": previous, "W": f"{last[0]}{2 * get_bit_width(last)}", "nonzero": f"{last}!"}
        yield code, [aliases.get(type_name, type_name) for type_name in type_names.split()]


def get_bit_width(type):
    if type in ("pred", "n") or type.startswith("e"):
        return 16 if type.startswith("e") else 32
    return int(re.search(r"\d+", type)[0]) * (2 if "x2" in type else 1)


def _list_edge_values(type):
    if type in FLOATS:
        exponent, fraction = FLOATS[type]
        unit = 1 << fraction
        one, infinity = ((1 << exponent - 1) - 1) * unit, ((1 << exponent) - 1) * unit
        magnitudes = [0, 1, unit - 1, unit, one - unit, one - 1, one, one + 1, one + unit // 2, one + unit + unit // 4]
        magnitudes += [one + power * unit for power in (7, 15, 31, 32, 63, 64) if one + power * unit < infinity]
        magnitudes += [infinity - 1, infinity, infinity + unit // 2]
        return [size | sign for size in magnitudes for sign in (0, 1 << exponent + fraction)]
    bits = get_bit_width(type)
    magnitudes = [
        1,
        2,
        3,
        127,
        128,
        255,
        256,
        32767,
        32768,
        65504,
        65520,
        (1 << 23),
        (1 << 24) + 1,
        (1 << bits - 1) - 1,
    ]
    return [0, 1 << bits - 1, *(sign * size % (1 << bits) for size in magnitudes for sign in (1, -1))]


def generate_operands(type, position):
    """Return operand values as 64-bit words: all pairs of edge cases, then seeded random values."""
    generator = random.Random(f"{type} {position}")
    if type in ("pred", "n"):
        return [
            generator.getrandbits(1) if type == "pred" else generator.getrandbits(16) % 70
            for _ in range(OPERAND_SET_COUNT)
        ]
    if type.endswith("16x2"):
        low, high = generate_operands(type[:-2], position), generate_operands(type[:-2], position + 10)
        return [a | b << 16 for a, b in zip(low, high, strict=True)]
    base_type = type.rstrip("!")
    edges, bits = _list_edge_values(base_type), get_bit_width(base_type)
    stride = (1, len(edges), 7)[position % 3]
    values = [edges[index // stride % len(edges)] for index in range(len(edges) ** 2)]
    while len(values) < OPERAND_SET_COUNT:
        value = generator.getrandbits(bits)
        if base_type in FLOATS and len(values) % 4:
            # Use magnitudes near 1, so that operands interact, and short fractions, which produce rounding ties.
            exponent, fraction = FLOATS[base_type]
            power = (1 << exponent - 1) - 8 + generator.getrandbits(4)
            cleared_bits = generator.getrandbits(16) % fraction * (len(values) % 2)
            value = (
                value >> bits - 1 << bits - 1
                | power << fraction
                | value % (1 << fraction) >> cleared_bits << cleared_bits
            )
        elif base_type not in FLOATS and len(values) % 2:
            value >>= generator.getrandbits(16) % bits
        values.append(value)
    return [value or 1 for value in values] if type != base_type else values


def _generate_kernel(index, code, types):
    lines = []
    for position, type in enumerate(types):
        lines.append(f".reg .{'pred' if type == 'pred' else f'b{max(get_bit_width(type), 16)}'} %v{position};")
        address = f"[%in+{8 * OPERAND_SET_COUNT * (position - 1)}]"
        if position and type == "pred":
            lines.append(f"ld.global.u32 %i, {address}; setp.ne.u32 %v{position}, %i, 0;")
        elif position:
            lines.append(f"ld.global.b{get_bit_width(type)} %v{position}, {address};")
    code = code if "$" in code else f"{code} {','.join(f'${position}' for position in range(len(types)))}"
    lines.append(code.replace("$", "%v") + ";")
    if types[0] == "pred":
        lines.append("selp.u32 %i, 1, 0, %v0; st.global.u32 [%out], %i;")
    else:
        lines.append(f"st.global.b{get_bit_width(types[0])} [%out], %v0;")
    return f"""
        .visible .entry k{index}(.param .u64 inputs, .param .u64 outputs) {{
            .reg .b32 %i; .reg .b64 %in, %out;
            ld.param.u64 %in, [inputs]; ld.param.u64 %out, [outputs];
            mov.u32 %i, %tid.x; mad.wide.u32 %in, %i, 8, %in; mad.wide.u32 %out, %i, 8, %out;
            mov.u32 %i, %ctaid.x; mad.wide.u32 %in, %i, 2048, %in; mad.wide.u32 %out, %i, 2048, %out;
            {" ".join(lines)}
            ret;
        }}"""


def generate_module(variants):
    return PTX_HEADER.replace("8.0", "8.3") + "".join(
        _generate_kernel(index, *variant) for index, variant in enumerate(variants)
    )


def run_variants(variants, get_operands=generate_operands):
    """Run each variant, and yield its inputs and outputs as 64-bit words."""
    library, cached_operands = load_library(generate_module(variants)), {}
    for index, (_, types) in enumerate(variants):
        for key in enumerate(types[1:]):
            if key not in cached_operands:
                cached_operands[key] = np.array(get_operands(key[1], key[0]), np.uint64)
        inputs = np.array([cached_operands[key] for key in enumerate(types[1:])] or [[0]], np.uint64)
        outputs = np.zeros(OPERAND_SET_COUNT, np.uint64)
        run_kernel(
            check_result(driver.cuLibraryGetKernel(library, f"k{index}")),
            OPERAND_SET_COUNT // 256,
            256,
            inputs,
            outputs,
        )
        yield inputs, outputs


def canonicalize_nans(words, type):
    """Replace every NaN in `words` with one value, because NaN payloads are unspecified."""
    if (lane := type.removesuffix("x2")) not in FLOATS:
        return words
    exponent, fraction = FLOATS[lane]
    size = 1 + exponent + fraction
    lanes, magnitude = words.view(f"u{size // 8}"), (1 << size - 1) - 1
    return np.where(lanes & magnitude > magnitude >> fraction << fraction, magnitude, lanes).view(np.uint64)

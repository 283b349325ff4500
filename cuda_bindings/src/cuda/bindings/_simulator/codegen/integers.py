# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for integer arithmetic and bit manipulation. The emitted IR has no undefined behaviour for any operand."""

import functools
import operator

from ..ptx.syntax import PtxError
from .instruction import BIT_TYPES, INTEGER_TYPES, TYPES, InstructionContext, register_handler
from .ir import PRED, S32, S64, U32, U64, Type, Value, concatenate_bits

_WORD_TYPES = "u32 u64 s32 s64"


def _read_packed_lanes(op: InstructionContext, index: int) -> list[Value]:
    return op.read(index).split(TYPES[op.type_names[0].removesuffix("x2")])


def _add_with_carry(op: InstructionContext, a: Value, b: Value, subtract: bool = False) -> None:
    """Write `a + b` or `a - b` to the destination, with the carry-in and carry-out that the instruction specifies."""
    wide_type = Type("u", 2 * a.type.bits)
    # As in hardware, subtraction adds the complement, so carry means "no borrow". 128-bit division depends on this.
    carry = op.function.carry.load(PRED).to(wide_type) if op.name.endswith("c") else int(subtract)
    total = a.bits.to(wide_type) + (~b if subtract else b).bits.to(wide_type) + carry
    if op.consume_modifier("cc"):
        op.function.carry.store((total >> wide_type.bits // 2).to(PRED))
    op.write(total.to(op.type))


@register_handler("add sub addc subc", f"{INTEGER_TYPES} u16x2 s16x2")
def emit_add(op: InstructionContext) -> None:
    combine = operator.sub if op.name.startswith("sub") else operator.add
    if op.name.endswith("c") or "cc" in op.modifiers:
        _add_with_carry(op, op.read(1), op.read(2), combine is operator.sub)
    elif op.type == S32 and op.consume_modifier("sat"):
        op.write(combine(op.read(1).to(S64), op.read(2).to(S64)).saturate(S32))
    else:
        op.write(concatenate_bits([*map(combine, _read_packed_lanes(op, 1), _read_packed_lanes(op, 2))]))


@register_handler("mul mad madc", INTEGER_TYPES)
def emit_mul(op: InstructionContext) -> None:
    part, wide_type = op.require_modifier("lo hi wide"), op.type.with_width(2 * op.type.bits)
    a, b = op.read_sources(2)
    product = a * b if part == "lo" else a.to(wide_type) * b.to(wide_type)
    _write_product(op, (product >> op.type.bits).to(op.type) if part == "hi" else product)


@register_handler("mul24 mad24", "u32 s32")
def emit_mul24(op: InstructionContext) -> None:
    a, b = ((value << 8 >> 8).to(op.type.with_width(64)) for value in op.read_sources(2))
    _write_product(op, (a * b >> 16 * (op.require_modifier("lo hi") == "hi")).to(op.type))


def _write_product(op: InstructionContext, product: Value) -> None:
    if op.name.startswith("mul"):
        op.write(product)
    elif op.name == "madc" or "cc" in op.modifiers:
        _add_with_carry(op, product, op.read(3, product.type))
    elif product.type == S32 and op.consume_modifier("sat"):
        op.write((product.to(S64) + op.read(3, S32).to(S64)).saturate(S32))
    else:
        op.write(product + op.read(3, product.type))


@register_handler("div rem", INTEGER_TYPES)
def emit_div_rem(op: InstructionContext) -> None:
    a, b = op.read_sources(2)
    by_zero = b.equals(0)
    # The CPU traps on division by zero and on INT_MIN / -1. For the latter, dividing by 1 yields the wrapped result.
    would_trap = by_zero | (b.equals(-1) & a.equals(op.type.limits[0])) if op.type.kind == "s" else by_zero
    b = b.replace_where(would_trap, 1)
    op.write((a / b if op.name == "div" else a % b).replace_where(by_zero, -1))


@register_handler("abs neg", "s16 s32 s64")
def emit_abs_neg(op: InstructionContext) -> None:
    op.write(abs(op.read(1)) if op.name == "abs" else -op.read(1))


@register_handler("min max", f"{INTEGER_TYPES} u16x2 s16x2")
def emit_min_max(op: InstructionContext) -> None:
    results = [*map(Value.min if op.name == "min" else Value.max, _read_packed_lanes(op, 1), _read_packed_lanes(op, 2))]
    op.write(concatenate_bits([result.max(0) for result in results] if op.consume_modifier("relu") else results))


@register_handler("sad", INTEGER_TYPES)
def emit_sad(op: InstructionContext) -> None:
    a, b, c = op.read_sources(3)
    op.write(a.max(b) - a.min(b) + c)


@register_handler("dp4a dp2a", "u32 s32", arity=(2,))
def emit_dot_product(op: InstructionContext) -> None:
    left = op.read(1).split(op.type.with_width(8 if op.name == "dp4a" else 16))
    right = op.read(2).split(Type("s" if op.type_names[1] == "s32" else "u", 8))
    if op.name == "dp2a":
        right = right[:2] if op.require_modifier("lo hi") == "lo" else right[2:]
    op.write(sum((a.to(U32) * b.to(U32) for a, b in zip(left, right, strict=True)), op.read(3, U32)))


@register_handler("vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4", "u32 s32", (3,))
def emit_simd_video(op: InstructionContext) -> None:
    result_type, *source_types = (Type(name[0].replace("b", "u"), 32 // int(op.name[-1])) for name in op.type_names)
    left, right = (op.read(index, U32).split(source_type) for index, source_type in enumerate(source_types, 1))
    lanes = []
    for a, b in ((a.to(S32), b.to(S32)) for a, b in zip(left, right, strict=True)):
        total = a + b
        average = (total + (total >= 0).to(S32)) >> 1
        results = {"add": total, "sub": a - b, "avrg": average, "absdiff": abs(a - b), "min": a.min(b), "max": a.max(b)}
        lanes.append(results[op.name[1:-1]])
    addend = op.read(3, U32)
    if op.consume_modifier("add"):
        op.write(sum(lanes, addend))
    else:
        convert = Value.saturate if op.consume_modifier("sat") else Value.to
        op.write(concatenate_bits([convert(lane, result_type) for lane in lanes]))


@register_handler("and or xor", f"pred {BIT_TYPES}")
def emit_bitwise_logic(op: InstructionContext) -> None:
    op.write(op.read(1).apply_binary(op.name, op.read(2)))


@register_handler("not cnot", f"pred {BIT_TYPES}")
def emit_not(op: InstructionContext) -> None:
    op.write(~op.read(1) if op.name == "not" else op.read(1).equals(0).to(op.type))


@register_handler("lop3", "b32")
def emit_lop3(op: InstructionContext) -> None:
    table, sources = op.consume_operand(4), op.read_sources(3)
    if not isinstance(table, int):
        raise PtxError("the lookup table operand must be an integer constant")
    result = op.builder.create_constant(U32, 0)
    for row in (row for row in range(8) if table >> row & 1):
        result |= functools.reduce(operator.and_, (x if row & 4 >> index else ~x for index, x in enumerate(sources)))
    op.write(result)


def _shift_clamped(value: Value, count: Value, left: bool) -> Value:
    """Shift `value` by `count`, which may be greater than or equal to its bit width."""
    clamped_count = count.min(value.type.bits - 1)
    shifted = value << clamped_count if left else value >> clamped_count
    return shifted if value.type.kind == "s" and not left else shifted.replace_where(count >= value.type.bits, 0)


def _create_low_bit_mask(type: Type, count: Value) -> Value:
    return ~_shift_clamped(count.builder.create_constant(type, -1), count, left=True)


@register_handler("shl shr", f"{BIT_TYPES} {INTEGER_TYPES}")
def emit_shift(op: InstructionContext) -> None:
    op.write(_shift_clamped(op.read(1), op.read(2, U32), left=op.name == "shl"))


def _read_shift_counts(op: InstructionContext, *indices: int) -> list[Value]:
    clamp = op.require_modifier("clamp wrap") == "clamp"
    return [op.read(index, U32).min(32) if clamp else op.read(index, U32) & 31 for index in indices]


@register_handler("shf", "b32")
def emit_funnel_shift(op: InstructionContext) -> None:
    concatenated, (count,) = concatenate_bits(op.read_sources(2)), _read_shift_counts(op, 3)
    op.write((concatenated << count >> 32 if op.require_modifier("l r") == "l" else concatenated >> count).to(U32))


@register_handler("popc clz brev", "b32 b64")
def emit_bit_count(op: InstructionContext) -> None:
    a = op.read(1)
    if op.name == "brev":
        op.write(a.call_intrinsic("bitreverse"))
    else:
        op.write((a.call_intrinsic("ctpop") if op.name == "popc" else _count_leading_zeros(a)).to(U32))


def _count_leading_zeros(value: Value) -> Value:
    return value.call_intrinsic("ctlz", value.builder.create_constant(PRED, 0))


@register_handler("bfind", _WORD_TYPES)
def emit_bfind(op: InstructionContext) -> None:
    a = op.read(1)
    a = a.replace_where(a < 0, ~a)
    zeros = _count_leading_zeros(a).to(U32)
    op.write(
        (zeros if op.consume_modifier("shiftamt") else zeros.coerce(op.type.bits - 1) - zeros).replace_where(
            a.equals(0), -1
        )
    )


@register_handler("fns", "b32")
def emit_fns(op: InstructionContext) -> None:
    mask, base, offset = op.read(1), op.read(2) & 31, op.read(3, S32)
    is_descending = offset < 0
    remaining_bits = is_descending.select(mask.call_intrinsic("bitreverse") >> (base ^ 31), mask >> base)
    remaining_bits = remaining_bits.replace_where(offset.equals(0), remaining_bits & 1)
    bit_rank = abs(offset).bits
    for count in range(1, 33):
        remaining_bits = remaining_bits.replace_where(bit_rank > count, remaining_bits & remaining_bits - 1)
    distance = remaining_bits.call_intrinsic("cttz", op.builder.create_constant(PRED, 0))
    op.write(is_descending.select(base - distance, base + distance).replace_where(remaining_bits.equals(0), -1))


def _read_bit_field_range(op: InstructionContext, first_index: int) -> tuple[Value, Value]:
    """Read the position and length of a bit field. The 32-bit instructions use only the low byte of each."""
    position, length = (
        op.read(index, U32) & (255 if op.type.bits == 32 else -1) for index in (first_index, first_index + 1)
    )
    return position, length


@register_handler("bfe", _WORD_TYPES)
def emit_bfe(op: InstructionContext) -> None:
    position, length = _read_bit_field_range(op, 2)
    field, mask = _shift_clamped(op.read(1), position, left=False), _create_low_bit_mask(op.type, length)
    if op.type.kind == "s":
        negative = _shift_clamped(field, length - 1, left=False).to(PRED) & (length > 0)
        op.write(negative.select(field | ~mask, field & mask))
    else:
        op.write(field & mask)


@register_handler("bfi", "b32 b64")
def emit_bfi(op: InstructionContext) -> None:
    position, length = _read_bit_field_range(op, 3)
    mask = _shift_clamped(_create_low_bit_mask(op.type, length), position, left=True)
    op.write(op.read(2) & ~mask | _shift_clamped(op.read(1), position, left=True) & mask)


@register_handler("bmsk", "b32")
def emit_bmsk(op: InstructionContext) -> None:
    position, length = _read_shift_counts(op, 1, 2)
    op.write(_shift_clamped(_create_low_bit_mask(U32, length), position, left=True))


@register_handler("szext", "u32 s32")
def emit_szext(op: InstructionContext) -> None:
    (length,) = _read_shift_counts(op, 2)
    unused_bits = length.coerce(32) - length
    op.write(_shift_clamped(_shift_clamped(op.read(1), unused_bits, left=True), unused_bits, left=False))


# For each prmt mode, four 16-bit byte selectors, indexed by the low two bits of the selector operand.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


@register_handler("prmt", "b32")
def emit_prmt(op: InstructionContext) -> None:
    source, selector = concatenate_bits(op.read_sources(2)), op.read(3)
    if mode := op.consume_modifier(" ".join(_PERMUTATIONS)):
        selector = (op.builder.create_constant(U64, _PERMUTATIONS[mode]) >> (selector & 3) * 16).to(U32)
    result = []
    for nibble in (selector >> offset for offset in range(0, 16, 4)):
        byte = (source >> (nibble & 7) * 8).to(Type("s", 8))
        result.append(byte.replace_where((nibble >> 3).to(PRED), byte >> 7))
    op.write(concatenate_bits(result))

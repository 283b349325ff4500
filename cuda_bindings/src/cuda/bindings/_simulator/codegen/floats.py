# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for floating-point arithmetic and conversions. Approximate instructions are correctly rounded."""

import math
from collections.abc import Callable

from ..executor.rounding import FloatOperation, RoundingMode
from .contraction import allows_contraction
from .instruction import (
    FLOAT_TYPES,
    HALF_TYPES,
    INTEGER_TYPES,
    NARROW_FORMATS,
    TYPES,
    InstructionContext,
    register_handler,
)
from .ir import F32, F64, S64, U32, U64, Type, Value, concatenate_bits

_SMALLEST_NORMAL = {"f32": 2.0**-126, "f64": 2.0**-1022, "f16": 2.0**-14, "bf16": 2.0**-126}
_F32_FORMAT = 8, 23


def _flush_subnormal(value: Value, type_name: str) -> Value:
    zero = value.coerce(0.0).call_intrinsic("copysign", value)
    return value.replace_where(abs(value) < _SMALLEST_NORMAL.get(type_name.removesuffix("x2"), 0.0), zero)


def _widen_to_double(bits: Value, type_name: str) -> Value:
    return bits.builder.call(F64, "simulator.widen_float", bits.to(U32), *NARROW_FORMATS[type_name][:2])


def _narrow_to_format(
    value: Value, narrow_format: tuple[int, int], mode: RoundingMode, saturate_to_finite: bool = False
) -> Value:
    bits = value.builder.call(U32, "simulator.narrow_float", value.to(F64), *narrow_format, mode, saturate_to_finite)
    return bits.to(Type("u", 1 + sum(narrow_format)))


def unpack_lanes(value: Value, type_name: str, ftz: bool = False) -> list[Value]:
    """Split `value`, of the PTX type `type_name`, into lanes. Lanes of a narrow format are widened to double."""
    lanes = [value]
    if type_name in NARROW_FORMATS:
        lanes = [
            _widen_to_double(bits, type_name)
            for bits in value.split(Type("u", value.type.bits // NARROW_FORMATS[type_name].lane_count))
        ]
    return [_flush_subnormal(lane, type_name) for lane in lanes] if ftz else lanes


def pack_lanes(
    lanes: list[Value],
    type_name: str,
    mode: RoundingMode = RoundingMode.RN,
    ftz: bool = False,
    saturate_to_finite: bool = False,
) -> Value:
    """Round `lanes` to the PTX type `type_name` and pack them into one value."""
    if type_name in NARROW_FORMATS:
        narrow_format = NARROW_FORMATS[type_name]
        parts = [_narrow_to_format(lane, narrow_format[:2], mode, saturate_to_finite) for lane in lanes]
        if ftz:
            sign = 1 << narrow_format.exponent_bits + narrow_format.fraction_bits
            parts = [
                part.replace_where(part & sign - 1 < 1 << narrow_format.fraction_bits, part & sign) for part in parts
            ]
        return concatenate_bits(parts)
    (value,) = lanes
    if type_name == "f32":
        value = (
            value.to(F32)
            if mode == RoundingMode.RN or value.type == F32
            else _narrow_to_format(value, _F32_FORMAT, mode).view(F32)
        )
        # Use the GPU's canonical NaN. The CPU's has the sign bit set, which printf and signbit would expose.
        value = value.replace_where(value.is_nan(), value.builder.create_constant(U32, 0x7FFFFFFF).view(F32))
    return _flush_subnormal(value, type_name) if ftz else value


def _emit_software_rounding(operation: FloatOperation, mode: RoundingMode, *operands: Value) -> Value:
    builder = operands[0].builder
    doubles = [operand.to(F64) for operand in operands] + [builder.create_constant(F64, 0.0)] * (3 - len(operands))
    return builder.call(F64, "simulator.compute_rounded", operation, mode, *doubles)


def _consume_rounding_mode(op: InstructionContext) -> RoundingMode:
    return RoundingMode[(op.consume_modifier("rn rz rm rp") or "rn").upper()]


def _apply_clamp_modifier(op: InstructionContext, lanes: list[Value]) -> list[Value]:
    match op.consume_modifier("sat relu"):
        case "sat":
            return [(lane > 0.0).select(lane.min(1.0), 0.0) for lane in lanes]
        case "relu":
            return [lane.replace_where(lane <= 0.0, 0.0) for lane in lanes]
    return lanes


def _emit_per_lane(
    op: InstructionContext, sources: list[Value], compute: Callable[..., Value], mode: RoundingMode = RoundingMode.RN
) -> None:
    type_name, ftz = op.type_names[0], bool(op.consume_modifier("ftz"))
    lanes = [*map(compute, *(unpack_lanes(source, type_name, ftz) for source in sources))]
    op.write(pack_lanes(_apply_clamp_modifier(op, lanes), type_name, mode, ftz))


def _emit_rounded_operation(
    op: InstructionContext,
    sources: list[Value],
    operation: FloatOperation,
    native: Callable[..., Value],
    get_operands: Callable[..., tuple[Value, ...]] = lambda *inputs: inputs,
) -> None:
    """Emit `operation` with a single rounding, in the rounding mode of the instruction."""
    mode, lane_type = _consume_rounding_mode(op), op.type_names[0].removesuffix("x2")
    # Double rounding through double is harmless for half-precision add and mul, but not for fma.
    intermediate_mode = (
        RoundingMode.ODD
        if mode == RoundingMode.RN and lane_type in NARROW_FORMATS and operation == FloatOperation.FMA
        else mode
    )
    may_underflow = "ftz" in op.modifiers and operation in (FloatOperation.MUL, FloatOperation.FMA, FloatOperation.DIV)

    def evaluate(*values: Value) -> Value:
        return (
            native(*values)
            if intermediate_mode == RoundingMode.RN
            else _emit_software_rounding(operation, intermediate_mode, *values)
        )

    def compute(*inputs: Value) -> Value:
        values = get_operands(*inputs)
        result = evaluate(*values)
        if not may_underflow:
            return result
        # The GPU flushes a result that is below the normal range at full precision, even if rounding it as a subnormal
        # would produce the smallest normal number. Computing twice the result detects that case.
        doubled = evaluate(*(value if index == 1 else value + value for index, value in enumerate(values)))
        (doubled,) = unpack_lanes(pack_lanes([doubled], lane_type, mode), lane_type)
        return result.replace_where(abs(doubled) < 2 * _SMALLEST_NORMAL[lane_type], result * 0.0)

    _emit_per_lane(op, sources, compute, mode)


def _emit_fma_intrinsic(a: Value, b: Value, c: Value) -> Value:
    return a.call_intrinsic("fma", b, c)


def _flip_sign_bit(op: InstructionContext, value: Value) -> Value:
    sign = 0x8000_8000 if op.type_names[0].endswith("x2") else 1 << value.type.bits - 1
    return (value.bits ^ sign).view(value.type)


def _get_fusable_factors(op: InstructionContext, index: int) -> list[Value]:
    """Return the factors of the product in operand `index` if this instruction can fuse it, otherwise an empty list."""
    operand = op.consume_operand(index)
    product = op.function.fusable_products.get(operand) if isinstance(operand, str) else None
    return [*product[1:]] if product and product[0] == op.instruction.opcode.partition(".")[2] else []


def _record_fusable_product(op: InstructionContext, factors: list[Value]) -> None:
    function, target = op.function, op.consume_operand(0)
    is_fusable = (
        allows_contraction(op.instruction) and op.instruction.guard is None and not function.unit.layout.module.debug
    )
    if is_fusable and isinstance(target, str) and target not in function.unfusable_registers:
        function.fusable_products[target] = op.instruction.opcode.partition(".")[2], factors[0], factors[1]


@register_handler("add sub", FLOAT_TYPES)
def emit_add(op: InstructionContext) -> None:
    terms = [_get_fusable_factors(op, 1), _get_fusable_factors(op, 2)]
    fused_index = 0 if terms[0] else 1 if terms[1] else None
    terms = [terms[index] if index == fused_index else [op.read(index + 1)] for index in (0, 1)]
    if op.name == "sub":
        terms[1][0] = _flip_sign_bit(op, terms[1][0])
    if fused_index is None:
        _emit_rounded_operation(op, terms[0] + terms[1], FloatOperation.ADD, Value.__add__)
    else:
        _emit_rounded_operation(
            op, terms[fused_index] + terms[1 - fused_index], FloatOperation.FMA, _emit_fma_intrinsic
        )


@register_handler("mul", FLOAT_TYPES)
def emit_mul(op: InstructionContext) -> None:
    factors = op.read_sources(2)
    _emit_rounded_operation(op, factors, FloatOperation.MUL, Value.__mul__)
    _record_fusable_product(op, factors)


@register_handler("fma mad", FLOAT_TYPES)
def emit_fma(op: InstructionContext) -> None:
    _emit_rounded_operation(op, op.read_sources(3), FloatOperation.FMA, _emit_fma_intrinsic)


@register_handler("div", "f32 f64")
def emit_div(op: InstructionContext) -> None:
    if op.consume_modifier("approx full") == "approx":
        # The GPU multiplies by the reciprocal of the divisor, which is flushed to zero for a magnitude above 2**126.
        _emit_per_lane(op, op.read_sources(2), lambda a, b: a / b.replace_where(abs(b) > 2.0**126, b * math.inf))
    else:
        _emit_rounded_operation(op, op.read_sources(2), FloatOperation.DIV, Value.__truediv__)


def _emit_approximation(op: InstructionContext, function: Callable[[Value], Value]) -> None:
    if op.type == F64 and "ftz" in op.modifiers:
        # The .ftz.f64 forms use only the upper 32 bits. The math library depends on the lower 32 bits being zero.
        _emit_per_lane(op, op.read_sources(1), lambda a: _clear_low_32_bits(function(_clear_low_32_bits(a))))
    else:
        _emit_per_lane(op, op.read_sources(1), lambda a: function(a.to(F64)))


def _clear_low_32_bits(value: Value) -> Value:
    return (value.bits & -1 << 32).view(F64)


@register_handler("rcp", "f32 f64")
def emit_rcp(op: InstructionContext) -> None:
    if op.consume_modifier("approx"):
        _emit_approximation(op, lambda a: a.coerce(1.0) / a)
    else:
        _emit_rounded_operation(
            op, op.read_sources(1), FloatOperation.DIV, Value.__truediv__, lambda a: (a.coerce(1.0), a)
        )


@register_handler("sqrt", "f32 f64")
def emit_sqrt(op: InstructionContext) -> None:
    op.consume_modifier("approx")
    _emit_rounded_operation(op, op.read_sources(1), FloatOperation.SQRT, lambda a: a.call_intrinsic("sqrt"))


@register_handler("rsqrt", "f32 f64")
def emit_rsqrt(op: InstructionContext) -> None:
    op.require_modifier("approx")
    _emit_approximation(op, lambda a: a.coerce(1.0) / a.call_intrinsic("sqrt"))


@register_handler("sin cos lg2 ex2 tanh", f"f32 {HALF_TYPES}")
def emit_transcendental(op: InstructionContext) -> None:
    op.require_modifier("approx")
    _emit_approximation(op, lambda a: op.builder.call(F64, {"lg2": "log2", "ex2": "exp2"}.get(op.name, op.name), a))


@register_handler("abs neg", FLOAT_TYPES)
def emit_abs_neg(op: InstructionContext) -> None:
    factors = _get_fusable_factors(op, 1) if op.name == "neg" else []
    _emit_per_lane(op, op.read_sources(1), abs if op.name == "abs" else Value.__neg__)
    if factors:
        _record_fusable_product(op, [_flip_sign_bit(op, factors[0]), factors[1]])


@register_handler("copysign", "f32 f64")
def emit_copysign(op: InstructionContext) -> None:
    op.write(op.read(2).call_intrinsic("copysign", op.read(1)))


def select_min_or_max(a: Value, b: Value, is_min: bool) -> Value:
    """Return the minimum or maximum of `a` and `b`. -0 is less than +0, and a NaN operand is ignored."""
    result_if_equal = (a.bits | b.bits if is_min else a.bits & b.bits).view(a.type)
    return (a.min(b) if is_min else a.max(b)).replace_where(a.equals(b), result_if_equal).replace_where(a.is_nan(), b)


@register_handler("min max", FLOAT_TYPES)
def emit_min_max(op: InstructionContext) -> None:
    propagates_nan, compares_magnitudes = op.consume_modifier("NaN"), op.consume_modifier("xorsign")
    if compares_magnitudes:
        op.require_modifier("abs")

    def compute(a: Value, b: Value) -> Value:
        result = select_min_or_max(*((abs(a), abs(b)) if compares_magnitudes else (a, b)), is_min=op.name == "min")
        if compares_magnitudes:
            result = result.call_intrinsic("copysign", (a.bits ^ b.bits).view(a.type))
        return result.replace_where(a.compare("uno", b), math.nan) if propagates_nan else result

    _emit_per_lane(op, op.read_sources(2), compute)


@register_handler("testp", "f32 f64")
def emit_testp(op: InstructionContext) -> None:
    magnitude = abs(op.read(1))
    is_finite, is_subnormal = magnitude < math.inf, (magnitude < _SMALLEST_NORMAL[op.type_names[0]]) & (magnitude > 0.0)
    classes = {"finite": is_finite, "infinite": magnitude.equals(math.inf), "number": magnitude >= 0.0}
    classes |= {"notanumber": magnitude.is_nan(), "normal": is_finite & ~is_subnormal, "subnormal": is_subnormal}
    op.write(classes[op.require_modifier(" ".join(classes))])


_INTEGER_ROUNDING_INTRINSICS = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@register_handler("cvt", f"{INTEGER_TYPES} u8 s8", arity=(2, 3))
def emit_cvt_to_integer(op: InstructionContext) -> None:
    type_name, target = op.type_names[1], op.type
    source, saturate = op.read(1, TYPES[type_name]), op.consume_modifier("sat")
    if op.consume_modifier("pack"):
        parts = [op.read(index, TYPES[type_name]).saturate(target) for index in (2, 1)]
        op.write(
            concatenate_bits(parts)
            if target.bits == 16
            else concatenate_bits([concatenate_bits(parts), op.read(3, U32.with_width(16))])
        )
    elif type_name in ("f32", "f64", "f16", "bf16"):
        (value,) = unpack_lanes(source, type_name, bool(op.consume_modifier("ftz")))
        value = value.call_intrinsic(
            _INTEGER_ROUNDING_INTRINSICS[op.require_modifier(" ".join(_INTEGER_ROUNDING_INTRINSICS))]
        )
        result = op.builder.call(target, f"llvm.fpto{target.kind}i.sat.{target}.f{value.type.bits}", value)
        op.write(
            result.replace_where(value.is_nan(), 1 << target.bits - 1)
            if 64 in (source.type.bits, target.bits)
            else result
        )
    elif type_name[0] in "su":
        op.write(source.saturate(target) if saturate else source.to(target))
    else:
        op.raise_unsupported()


@register_handler("cvt", "tf32", arity=(2,))
def emit_cvt_to_tf32(op: InstructionContext) -> None:
    mode = RoundingMode[op.require_modifier("rna rn rz").upper()]
    saturate_to_finite = bool(op.consume_modifier("satfinite"))
    (value,) = _apply_clamp_modifier(op, [op.read(1, F32)])
    op.write(_narrow_to_format(value, (8, 10), mode, saturate_to_finite).to(U32) << 13)


@register_handler("cvt", f"{FLOAT_TYPES} e4m3x2 e5m2x2", arity=(2,))
def emit_cvt_to_float(op: InstructionContext) -> None:
    target, type_name = op.type_names
    ftz, mode, source = bool(op.consume_modifier("ftz")), _consume_rounding_mode(op), TYPES[type_name]
    if type_name[0] in "su":
        lanes = [_convert_integer_to_float(op.read(1, source), target, mode)]
    elif type_name in NARROW_FORMATS or source.kind == "f":
        sources = [op.read(index, source) for index in reversed(range(1, op.operand_count))]
        lanes = [lane for value in sources for lane in unpack_lanes(value, type_name, ftz and type_name == "f32")]
    else:
        lanes = []
    if len(lanes) != (NARROW_FORMATS[target].lane_count if target in NARROW_FORMATS else 1):
        op.raise_unsupported()
    if integer_rounding := op.consume_modifier(" ".join(_INTEGER_ROUNDING_INTRINSICS)):
        lanes = [lane.call_intrinsic(_INTEGER_ROUNDING_INTRINSICS[integer_rounding]) for lane in lanes]
    lanes = [lane.to(F64) if target == "f64" else lane for lane in _apply_clamp_modifier(op, lanes)]
    op.write(pack_lanes(lanes, target, mode, ftz and target == "f32", bool(op.consume_modifier("satfinite"))))


def _convert_integer_to_float(value: Value, target: str, mode: RoundingMode) -> Value:
    signed = value.type.kind == "s"
    if mode == RoundingMode.RN and target in ("f32", "f64"):
        return value.cast("sitofp" if signed else "uitofp", TYPES[target])
    operation = FloatOperation.FROM_SIGNED if signed else FloatOperation.FROM_UNSIGNED
    return _emit_software_rounding(
        operation, mode if target == "f64" else RoundingMode.ODD, value.to(S64 if signed else U64).view(F64)
    )

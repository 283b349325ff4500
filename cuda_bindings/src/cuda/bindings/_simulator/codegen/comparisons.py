# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for comparison, selection and move instructions."""

from .floats import unpack_lanes
from .instruction import (
    BIT_TYPES,
    FLOAT_TYPES,
    INTEGER_TYPES,
    NARROW_FORMATS,
    TYPES,
    InstructionContext,
    register_handler,
)
from .ir import PRED, Value, concatenate_bits

_ORDERED_RELATIONS = {name: name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_INTEGER_RELATIONS = _ORDERED_RELATIONS | {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_FLOAT_RELATIONS = (
    _ORDERED_RELATIONS | {f"{name}u": f"u{name}" for name in _ORDERED_RELATIONS} | {"num": "ord", "nan": "uno"}
)
_FLOAT_ONE_BITS = {"f32": 0x3F800000, "f16": 0x3C00, "bf16": 0x3F80}
_SCALAR_TYPES = f"{BIT_TYPES} {INTEGER_TYPES} f32 f64"


def _compare_lanes(op: InstructionContext, type_name: str) -> list[Value]:
    """Return the comparison result for each packed lane of operands 1 and 2, which have the type `type_name`."""
    is_float = type_name in NARROW_FORMATS or TYPES[type_name].kind == "f"
    relations = _FLOAT_RELATIONS if is_float else _INTEGER_RELATIONS
    relation = relations[op.require_modifier(" ".join(relations))]
    ftz = bool(op.consume_modifier("ftz")) if is_float else False
    left, right = (unpack_lanes(op.read(index, TYPES[type_name]), type_name, ftz) for index in (1, 2))
    return [a.compare(relation, b) for a, b in zip(left, right, strict=True)]


def _apply_boolean_operator(op: InstructionContext, results: list[Value]) -> list[Value]:
    if boolean_operator := op.consume_modifier("and or xor"):
        other = op.read(3, PRED)
        return [result.apply_binary(boolean_operator, other) for result in results]
    return results


@register_handler("setp", f"{BIT_TYPES} {INTEGER_TYPES} {FLOAT_TYPES}")
def emit_setp(op: InstructionContext) -> None:
    results = _compare_lanes(op, op.type_names[0])
    op.write(*_apply_boolean_operator(op, results if len(results) == 2 else [results[0], ~results[0]]))


@register_handler("set", "u16 s16 u32 s32 f32 f16 bf16 f16x2 bf16x2", arity=(2,))
def emit_set(op: InstructionContext) -> None:
    results = _apply_boolean_operator(op, _compare_lanes(op, op.type_names[1]))
    lane_type = op.type.unsigned.with_width(op.type.bits // len(results))
    true_value = op.builder.create_constant(lane_type, _FLOAT_ONE_BITS.get(op.type_names[0].removesuffix("x2"), -1))
    op.write(concatenate_bits([result.select(true_value, 0) for result in results]))


@register_handler("selp", _SCALAR_TYPES)
def emit_selp(op: InstructionContext) -> None:
    op.write(op.read(3, PRED).select(op.read(1), op.read(2)))


@register_handler("slct", _SCALAR_TYPES, arity=(2,))
def emit_slct(op: InstructionContext) -> None:
    type_name = op.type_names[1]
    selector = unpack_lanes(
        op.read(3, TYPES[type_name]), type_name, bool(op.consume_modifier("ftz")) if type_name == "f32" else False
    )[0]
    op.write((selector >= 0).select(op.read(1), op.read(2)))


@register_handler("mov", f"pred b128 {_SCALAR_TYPES}")
def emit_mov(op: InstructionContext) -> None:
    op.write(op.read(1))

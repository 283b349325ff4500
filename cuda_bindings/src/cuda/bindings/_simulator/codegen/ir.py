# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Builds LLVM IR as text. A value has its PTX type, so `a >> b` and `a < b` are signed if `a` is signed."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple


class Type(NamedTuple):
    kind: str  # "u" (unsigned or untyped bits), "s", "f" or "ptr"
    bits: int

    def __str__(self) -> str:
        if self.kind == "f":
            return "float" if self.bits == 32 else "double"
        return "ptr" if self.kind == "ptr" else f"i{self.bits}"

    def with_width(self, bits: int) -> Type:
        return Type(self.kind, bits)

    @property
    def unsigned(self) -> Type:
        return Type("u", self.bits)

    @property
    def limits(self) -> tuple[int, int]:
        low = -(1 << self.bits - 1) if self.kind == "s" else 0
        return low, low + (1 << self.bits) - 1


PRED, U8, U16, U32, U64 = (Type("u", bits) for bits in (1, 8, 16, 32, 64))
S32, S64, F32, F64, PTR = Type("s", 32), Type("s", 64), Type("f", 32), Type("f", 64), Type("ptr", 64)


@dataclass(frozen=True, slots=True, eq=False)
class Value:
    builder: IrBuilder
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def coerce(self, other: Value | float) -> Value:
        return other if isinstance(other, Value) else self.builder.create_constant(self.type, other)

    def apply_binary(self, operation: str, other: Value | float) -> Value:
        prefix = "f" if self.type.kind == "f" else ""
        return self.builder.emit_value(self.type, f"{prefix}{operation} {self}, {self.coerce(other).name}")

    def compare(self, relation: str, other: Value | float) -> Value:
        """`relation` is eq, ne, lt, le, gt or ge (false for a NaN), or, for floats, any LLVM fcmp predicate."""
        if self.type.kind == "f":
            test = "fcmp " + "o" * (len(relation) == 2)
        else:
            test = "icmp " + self.type.kind * (relation not in ("eq", "ne"))
        return self.builder.emit_value(PRED, f"{test}{relation} {self}, {self.coerce(other).name}")

    def __add__(self, other: Value | float) -> Value:
        if self.type == PTR:
            offset = other if isinstance(other, Value) else self.builder.create_constant(U64, other)
            return self.builder.emit_value(PTR, f"getelementptr i8, {self}, {offset}")
        return self.apply_binary("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.apply_binary("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self.apply_binary("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.apply_binary("div" if self.type.kind == "f" else f"{self.type.kind}div", other)

    def __mod__(self, other: Value | int) -> Value:
        return self.apply_binary(f"{self.type.kind}rem", other)

    def __and__(self, other: Value | int) -> Value:
        return self.apply_binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.apply_binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.apply_binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.builder.emit_value(self.type, f"fneg {self}") if self.type.kind == "f" else self.coerce(0) - self

    def __abs__(self) -> Value:
        return self.call_intrinsic("fabs") if self.type.kind == "f" else (self < 0).select(-self, self)

    def __lshift__(self, count: Value | int) -> Value:
        """Shift left. As for `>>`, the result is defined only if `count` is less than the bit width."""
        return self.apply_binary("shl", self.coerce(count).to(self.type))

    def __rshift__(self, count: Value | int) -> Value:
        return self.apply_binary("ashr" if self.type.kind == "s" else "lshr", self.coerce(count).to(self.type))

    def __lt__(self, other: Value | float) -> Value:
        return self.compare("lt", other)

    def __le__(self, other: Value | float) -> Value:
        return self.compare("le", other)

    def __gt__(self, other: Value | float) -> Value:
        return self.compare("gt", other)

    def __ge__(self, other: Value | float) -> Value:
        return self.compare("ge", other)

    def equals(self, other: Value | float) -> Value:
        return self.compare("eq", other)

    def is_nan(self) -> Value:
        return self.compare("uno", 0.0)

    def select(self, true_value: Value, false_value: Value | float) -> Value:
        return self.builder.emit_value(
            true_value.type, f"select {self}, {true_value}, {true_value.coerce(false_value)}"
        )

    def replace_where(self, condition: Value, other: Value | float) -> Value:
        return condition.select(self.coerce(other), self)

    def min(self, other: Value | float) -> Value:
        return self.replace_where(self > other, other)

    def max(self, other: Value | float) -> Value:
        return self.replace_where(self < other, other)

    def saturate(self, target: Type) -> Value:
        """Convert to the integer type `target`, clamping to its range."""
        (target_min, target_max), (source_min, source_max) = target.limits, self.type.limits
        value = self.max(target_min) if target_min > source_min else self
        return (value.min(target_max) if target_max < source_max else value).to(target)

    def to(self, target: Type) -> Value:
        """Convert between integer types or between float types, as a C cast does."""
        if target.bits == self.type.bits:
            return Value(self.builder, target, self.name)
        if self.type.kind == "f":
            cast = "fpext" if target.bits > self.type.bits else "fptrunc"
        else:
            cast = "trunc" if target.bits < self.type.bits else "sext" if self.type.kind == "s" else "zext"
        return self.cast(cast, target)

    def cast(self, opcode: str, target: Type) -> Value:
        return self.builder.emit_value(target, f"{opcode} {self} to {target}")

    def view(self, target: Type) -> Value:
        """Reinterpret the bits as `target`, which must have the same width."""
        return Value(self.builder, target, self.name) if str(target) == str(self.type) else self.cast("bitcast", target)

    @property
    def bits(self) -> Value:
        return self.view(self.type.unsigned)

    def split(self, part_type: Type) -> list[Value]:
        """Split the value into parts of type `part_type`, least significant first."""
        bits = self.bits
        parts = (bits >> offset if offset else bits for offset in range(0, self.type.bits, part_type.bits))
        return [part.to(part_type.unsigned).view(part_type) for part in parts]

    def call_intrinsic(self, name: str, *others: Value) -> Value:
        suffix = f"f{self.type.bits}" if self.type.kind == "f" else self.type
        return self.builder.call(self.type, f"llvm.{name}.{suffix}", self, *others)

    def load(self, type: Type) -> Value:
        return self.builder.emit_value(type, f"load {type}, {self}, align 1")

    def store(self, value: Value) -> None:
        self.builder.emit(f"store {value}, {self}, align 1")


def concatenate_bits(parts: list[Value]) -> Value:
    """Concatenate `parts`, least significant first. This is the inverse of `Value.split`."""
    width = parts[0].type.bits
    result_type = Type("u", width * len(parts))
    result = parts[0].bits.to(result_type)
    for index, part in enumerate(parts[1:], 1):
        result |= part.bits.to(result_type) << index * width
    return result


class IrBuilder:
    """Accumulates the body of one LLVM function."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        self.lines: list[str] = []
        self.block = "body"
        self.name_count = 0  # The number of SSA names created.
        self._block_start = 0

    def create_name(self) -> str:
        self.name_count += 1
        return f"v{self.name_count}"

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def emit_value(self, type: Type, expression: str) -> Value:
        name = "%" + self.create_name()
        self.lines.append(f"{name} = {expression}")
        return Value(self, type, name)

    def create_constant(self, type: Type, number: float) -> Value:
        if type.kind == "f":
            return Value(self, type, "0x" + struct.pack(">d", number).hex())
        return Value(self, type, str(int(number) % (1 << type.bits)))

    def call(self, result: Type | None, name: str, *arguments: Value | int) -> Value:
        """Emit a call of the external function `name`. A Python int argument is passed as i32."""
        values = [item if isinstance(item, Value) else self.create_constant(U32, item) for item in arguments]
        self.declarations[name] = f"declare {result or 'void'} @{name}({', '.join(str(item.type) for item in values)})"
        call = f"call {result or 'void'} @{name}({', '.join(map(str, values))})"
        if result:
            return self.emit_value(result, call)
        self.emit(call)
        return self.create_constant(PRED, 0)

    def start_block(self, label: str) -> None:
        self.emit(f"{label}:")
        self.block, self._block_start = label, len(self.lines)

    def split_long_block(self) -> None:
        """Start a new basic block if the current one is long: LLVM compile time is superlinear in block length."""
        if len(self.lines) - self._block_start > 400:
            self.branch_to_block(self.create_name())

    def branch_to_block(self, label: str) -> None:
        self.emit(f"br label %{label}")
        self.start_block(label)

    def terminate_block(self, terminator: str) -> None:
        """End the basic block with `terminator`. Subsequent code is unreachable until the next label."""
        self.emit(terminator)
        self.start_block(self.create_name())

    @contextmanager
    def emit_if(self, condition: Value, *, is_unlikely: bool = False) -> Iterator[None]:
        then_block, merge_block = self.create_name(), self.create_name()
        self.emit(f"br {condition}, label %{then_block}, label %{merge_block}" + ", !prof !0" * is_unlikely)
        self.start_block(then_block)
        yield
        self.branch_to_block(merge_block)

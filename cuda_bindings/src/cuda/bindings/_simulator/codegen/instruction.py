# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The instruction context that is passed to handlers, and the handler registry.

A handler must consume every modifier and operand. Otherwise the instruction is reported as unsupported, so an unknown
variant is never compiled with the semantics of another.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias

from ..ptx.syntax import DestinationPair, Instruction, Operand, PtxError, UnsupportedError
from .ir import F32, F64, PRED, U16, U32, Type, Value

if TYPE_CHECKING:
    from .function import FunctionCompiler


class NarrowFormat(NamedTuple):
    """A float format narrower than 32 bits, or a packed pair. Values are stored as bits and computed in double."""

    exponent_bits: int
    fraction_bits: int
    lane_count: int = 1


NARROW_FORMATS = {
    "f16": NarrowFormat(5, 10),
    "bf16": NarrowFormat(8, 7),
    "f16x2": NarrowFormat(5, 10, 2),
    "bf16x2": NarrowFormat(8, 7, 2),
}
NARROW_FORMATS |= {"e4m3x2": NarrowFormat(4, 3, 2), "e5m2x2": NarrowFormat(5, 2, 2)}

TYPES = {f"{kind}{bits}": Type(kind.replace("b", "u"), bits) for kind in "bus" for bits in (8, 16, 32, 64)}
TYPES |= {"b128": Type("u", 128), "pred": PRED, "f32": F32, "f64": F64, "tf32": U32, "u16x2": U32, "s16x2": U32}
TYPES |= {
    name: U16.with_width((1 + narrow_format.exponent_bits + narrow_format.fraction_bits) * narrow_format.lane_count)
    for name, narrow_format in NARROW_FORMATS.items()
}

BIT_TYPES = "b16 b32 b64"
INTEGER_TYPES = "u16 u32 u64 s16 s32 s64"
HALF_TYPES = "f16 f16x2 bf16 bf16x2"
FLOAT_TYPES = f"f32 f64 {HALF_TYPES}"


class InstructionContext:
    def __init__(self, function: FunctionCompiler, instruction: Instruction) -> None:
        self.function, self.builder, self.instruction = function, function.builder, instruction
        self.name, *words = instruction.opcode.split(".")
        self.type_names = [word for word in words if word in TYPES]
        self.modifiers = [word for word in words if word not in TYPES]
        self.operand_count = len(instruction.operands)
        self._unused_operands = set(range(self.operand_count))

    @property
    def type(self) -> Type:
        return TYPES[self.type_names[0]]

    def consume_modifier(self, choices: str) -> str:
        """Remove and return the first modifier that is in `choices`. Return "" if there is none."""
        for word in self.modifiers:
            if word in choices.split():
                self.modifiers.remove(word)
                return word
        return ""

    def require_modifier(self, choices: str) -> str:
        modifier = self.consume_modifier(choices)
        if not modifier:
            self.raise_unsupported()
        return modifier

    def ignore_modifiers(self, choices: str) -> None:
        while self.consume_modifier(choices):
            pass

    def raise_unsupported(self) -> NoReturn:
        raise UnsupportedError(f"the instruction {self.instruction.opcode}")

    def consume_operand(self, index: int) -> Operand:
        if index >= self.operand_count:
            raise PtxError(f"operand {index} is missing")
        self._unused_operands.discard(index)
        return self.instruction.operands[index]

    def read(self, index: int, type: Type | None = None) -> Value:
        return self.function.read_operand(self.consume_operand(index), type or self.type)

    def read_sources(self, count: int) -> list[Value]:
        return [self.read(index) for index in range(1, count + 1)]

    def write(self, value: Value, second: Value | None = None) -> None:
        """Write `value` to the destination. If the destination is `first|second`, also write `second`."""
        target = self.consume_operand(0)
        if isinstance(target, DestinationPair) and second:
            self.function.write_operand(target.second, second)
            target = target.first
        self.function.write_operand(target, value)

    def compile(self) -> None:
        for types, arity, handler in _HANDLERS.get(self.name, []):
            if len(self.type_names) in arity and (not self.type_names or self.type_names[0] in types):
                handler(self)
                if not self.modifiers and not self._unused_operands:
                    return
                break
        self.raise_unsupported()


Handler: TypeAlias = Callable[[InstructionContext], None]
_HANDLERS: dict[str, list[tuple[list[str], tuple[int, ...], Handler]]] = {}


def register_handler(names: str, types: str = "", arity: tuple[int, ...] = ()) -> Callable[[Handler], Handler]:
    """Register a handler for the mnemonics `names` whose first type is in `types`.

    `arity` lists the allowed numbers of type suffixes.
    """

    def register_function(handler: Handler) -> Handler:
        for name in names.split():
            _HANDLERS.setdefault(name, []).append((types.split(), arity or (1 if types else 0,), handler))
        return handler

    return register_function

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The syntax tree of a PTX module."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias


class PtxError(Exception):
    """The text is not valid PTX."""


class UnsupportedError(Exception):
    """The PTX may be valid, but it uses a feature that is not simulated."""


class FloatLiteral(NamedTuple):
    """A floating-point literal, stored as bits to preserve NaN payloads."""

    bits: int
    width: int


@dataclass(frozen=True, slots=True)
class Address:
    """`[base+offset]`, or `base+offset` where an address is taken."""

    base: str | None
    offset: int = 0


@dataclass(frozen=True, slots=True)
class NegatedPredicate:
    predicate: str


@dataclass(frozen=True, slots=True)
class DestinationPair:
    """`first|second`: two destinations."""

    first: Operand
    second: str


@dataclass(frozen=True, slots=True)
class MaskedAddress:
    """`0xFF00(address)` in an initializer: one byte of an address."""

    mask: int
    operand: Operand


# A list operand is a vector in braces, or the result list or argument list of a call.
Operand: TypeAlias = (
    "str | int | FloatLiteral | Address | NegatedPredicate | DestinationPair | MaskedAddress | list[Operand]"
)


@dataclass(slots=True)
class Instruction:
    opcode: str
    operands: list[Operand]
    guard: str | NegatedPredicate | None
    line: int


@dataclass(slots=True)
class Variable:
    name: str
    space: str
    type: str
    element_size: int
    alignment: int
    size: int
    linkage: str = ""
    managed: bool = False
    register_count: int | None = None  # N, in `%r<N>`
    values: list[Operand] = field(default_factory=list)


@dataclass(slots=True)
class Label:
    name: str


@dataclass(slots=True)
class BranchTargets:
    """The branch target table of `brx.idx`. The preceding label is its name."""

    labels: list[str]


Position: TypeAlias = tuple[int, int, int]  # file, line, column


@dataclass(slots=True)
class Location:
    position: Position
    inlined_at: Position | None


Statement: TypeAlias = "Instruction | Variable | Label | BranchTargets | Location | list[Statement]"


@dataclass(slots=True)
class Function:
    name: str
    is_kernel: bool
    linkage: str
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, list[int]]
    body: list[Statement] | None
    files: dict[int, str] = field(default_factory=dict)

    def iterate_statements(self) -> Iterator[Statement]:
        """Yield every statement of the body, including those in nested scopes."""
        return flatten_statements(self.body or [])


@dataclass(eq=False)
class Module:
    version: tuple[int, int]
    target: int
    functions: dict[str, Function]
    variables: dict[str, Variable]
    debug: bool = False


def flatten_statements(tree: list[Statement]) -> Iterator[Statement]:
    for item in tree:
        if isinstance(item, list):
            yield from flatten_statements(item)
        else:
            yield item


def iterate_names(operand: Operand) -> Iterator[str]:
    """Yield the names of the registers and symbols that `operand` references."""
    match operand:
        case str() as name:
            yield name
        case Address(str() as name):
            yield name
        case MaskedAddress(_, inner):
            yield from iterate_names(inner)
        case list():
            for item in operand:
                yield from iterate_names(item)


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def compute_offsets(variables: list[Variable]) -> tuple[list[int], int]:
    """Lay out `variables` consecutively, each at its alignment. Return their offsets and the total size."""
    offsets, end = [], 0
    for variable in variables:
        offsets.append(align_up(end, variable.alignment))
        end = offsets[-1] + variable.size
    return offsets, end

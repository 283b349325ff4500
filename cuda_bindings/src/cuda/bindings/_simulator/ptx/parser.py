# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Parses PTX text into a syntax tree. The code generator interprets the modifiers and operands of instructions."""

import functools
import math
import re
import struct
from dataclasses import replace
from typing import Any

import lark
from lark import Token

from .syntax import (
    Address,
    BranchTargets,
    DestinationPair,
    FloatLiteral,
    Function,
    Instruction,
    Label,
    Location,
    MaskedAddress,
    Module,
    NegatedPredicate,
    Operand,
    PtxError,
    Variable,
)

MAX_NESTING = 64
MAX_VARIABLE_SIZE = 1 << 32
MAX_PADDED_ELEMENTS = 1 << 24

_GRAMMAR = r"""
module: ".version" DECIMAL ".target" names [".address_size" INTEGER] _item*
_item: function | declaration | file | alias | _pragma
file: ".file" INTEGER STRING ("," INTEGER)*
alias: ".alias" NAME "," NAME ";"
_pragma: PRAGMA

function: [LINKAGE] KIND [parameters] NAME [parameters] directives (block | ";")
parameters: "(" (parameter ("," parameter)*)? ")"
parameter: SPACE qualifiers declarator
directives: (directive | _pragma)*
directive: WORD (INTEGER ("," INTEGER)*)?

declaration: [LINKAGE] SPACE qualifiers declarator ("," declarator)* ";"
qualifiers: (WORD | SPACE | INTEGER | ATTRIBUTE)+
declarator: NAME ["<" INTEGER ">"] dimensions ["=" operand]
dimensions: ("[" [INTEGER] "]")*

block: "{" _statement* "}"
_statement: instruction | label | declaration | block | location | targets | _pragma | _PROTOTYPE
instruction: ["@" predicate] NAME WORD* [operands] ";"
label: NAME ":"
location: LOCATION
targets: ".branchtargets" names ";"
names: NAME ("," NAME)*

operands: operand ("," operand)*
?operand: predicate | number | symbol | vector
    | (name | vector) "|" NAME -> pair
    | "[" operands "]" -> address
    | "(" [operands] ")" -> operand_list
    | INTEGER "(" operand ")" -> masked_address
vector: "{" [operands] "}" | NUMBERS -> numbers
?symbol: (name | generic) "+" number -> offset
    | (name | generic) negative -> offset
    | generic
generic: NAME "(" NAME ")"
?predicate: name | "!" NAME -> negated
name: NAME
?number: literal | negative
negative: "-" literal
literal: INTEGER | BITS | DECIMAL

LINKAGE.2: /\.(visible|extern|weak|common)\b/
KIND.2: /\.(entry|func)\b/
SPACE.2: /\.(reg|param|local|shared|global|const)\b/
ATTRIBUTE.2: /\.attribute\s*\([^;()]*(\([^;()]*\))?\s*\)/
LOCATION.2: /\.loc\s[^\n]*/
PRAGMA.2: /\.pragma\s[^;]*;/
_PROTOTYPE.2: /\.(callprototype|calltargets)\b[^;]*;/
WORD: /\.\w+(::\w+)*/
NAME: /[A-Za-z_$%][\w$]*(\.\w+(::\w+)*)*/
// An initializer can have a million elements, so a list of decimal integers is lexed as one token.
NUMBERS.2: /\{\s*+(?:(?:0|-?[1-9][0-9]{0,19}+),\s*+){8,}+(?:0|-?[1-9][0-9]{0,19}+)\s*+\}/
BITS.3: /0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}/
DECIMAL.2: /[0-9]{1,40}(\.[0-9]*([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)/
INTEGER: /(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})U?(?!\w)/
STRING: /"[^"\n]*"/

%ignore /(\s+|\/\/[^\n]*|\/\*(.|\n)*?\*\/|\.section\s[^{};]*\{[^}]*\})+/
"""

# Every PTX instruction mnemonic, including those that are not simulated.
_MNEMONICS = re.compile(
    r"""abs|activemask|addc?|alloca|and|applypriority|atom|bar|barrier|bfe|bfi|bfind|bmsk|bra|brev|brkpt|brx|call|clmad
    |clusterlaunchcontrol|clz|cnot|copysign|cos|cp|createpolicy|cvta?|discard|div|dp[24]a|elect|ex2|exit|fabric|fence
    |fma|fns|getctarank|griddepcontrol|isspacep|istypep|ldu?|ldmatrix|lg2|lop3|madc?|mad24|mapa|match|max|mbarrier
    |membar|min|mma|mov|movmatrix|mul|mul24|multimem|nanosleep|neg|not|or|pmevent|popc|prefetchu?|prmt|rcp|red|redux
    |rem|ret|rsqrt|sad|selp|setp?|setmaxnreg|shf|shfl|shl|shr|sin|slct|sqrt|st|stackrestore|stacksave|stmatrix|subc?
    |suld|suq|sured|sust|szext|tanh|tcgen05|tensormap|testp|tex|tld4|trap|txq|vote|wgmma|wmma|xor
    |v(absdiff|add|avrg|mad|max|min|set|shl|shr|sub)[24]?""",
    re.VERBOSE,
)
_TYPE_SIZES = {f"{kind}{bits}": bits // 8 for kind in "bsu" for bits in (8, 16, 32, 64)}
_TYPE_SIZES |= {"b128": 16, "f16": 2, "bf16": 2, "f16x2": 4, "bf16x2": 4, "f32": 4, "f64": 8, "pred": 1}
_TYPE_SIZES |= {"texref": 8, "samplerref": 8, "surfref": 8}


def parse_ptx(text: str) -> Module:
    """Parse one PTX module, or raise PtxError."""
    try:
        module: Any = _get_parser().parse(text.removeprefix("\ufeff"))
    except lark.UnexpectedInput as error:
        source_line = text.split("\n")[max(error.line, 1) - 1].strip()[:120]
        raise PtxError(f"syntax error at line {error.line} of the PTX: {source_line!r}") from None
    assert isinstance(module, Module)
    return module


@functools.cache
def _get_parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, start="module", parser="lalr", transformer=_SyntaxTreeBuilder(), g_regex_flags=re.ASCII)


def _parse_integer(token: str) -> int:
    digits = token.removesuffix("U")
    return int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)


class _NestedList(list[Any]):
    """A list that records and limits its nesting depth, so that recursion over the tree cannot overflow the stack."""

    def __init__(self, items: list[Any]) -> None:
        super().__init__(items)
        self.depth: int = 1 + max((item.depth for item in items if isinstance(item, _NestedList)), default=0)
        if self.depth > MAX_NESTING:
            raise PtxError(f"braces are nested more than {MAX_NESTING} deep")


class _Declaration(tuple[Variable, ...]):
    """The variables of one declaration. `_splice_declarations` inlines them into the parent node."""


def _splice_declarations(items: list[Any]) -> list[Any]:
    groups = (item if isinstance(item, _Declaration) else (item,) for item in items if not isinstance(item, Token))
    return [item for group in groups for item in group]


def _flatten_initializer(value: Operand, dimensions: list[int]) -> list[Operand]:
    """Return the elements of the initializer `value` in memory order, padding short inner rows with zeros."""
    if not isinstance(value, list):
        return [value]
    if isinstance(value, _NestedList) and value.depth == 1:
        return value
    elements: list[Operand] = []
    row_length = math.prod(dimensions[1:])
    for item in value:
        if isinstance(item, list) and len(value) * row_length > MAX_PADDED_ELEMENTS:
            raise PtxError(f"a nested initializer has more than {MAX_PADDED_ELEMENTS} elements")
        inner = _flatten_initializer(item, dimensions[1:])
        elements += inner + [0] * (row_length - len(inner) if isinstance(item, list) else 0)
    return elements


def _create_variable(space: str, qualifiers: list[Token], declarator: list[Any]) -> Variable:
    name, registers, dimensions, initializer = declarator
    words = [word[1:] for word in qualifiers if word.type == "WORD"]
    types = [word for word in words if word in _TYPE_SIZES]
    if len(types) != 1:
        raise PtxError(f"line {name.line}: {name} needs exactly one type")
    dimensions = dimensions + [int(word[1:]) for word in words if word in ("v2", "v4", "v8")]
    element_size = _TYPE_SIZES[types[0]]
    # After .ptr, an alignment applies to the pointee, not to the parameter.
    explicit_alignments = [_parse_integer(word) for word in qualifiers if word.type == "INTEGER" and "ptr" not in words]
    alignment = explicit_alignments[0] if explicit_alignments else element_size
    values = [] if initializer is None else _flatten_initializer(initializer, dimensions)
    size = element_size * (math.prod(dimensions) or len(values))
    if alignment.bit_count() != 1 or alignment > 1 << 16:
        raise PtxError(f"line {name.line}: the alignment of {name} is not a power of two up to 65536")
    if size > MAX_VARIABLE_SIZE:
        raise PtxError(f"line {name.line}: {name} is larger than {MAX_VARIABLE_SIZE} bytes")
    if len(values) * element_size > size:
        raise PtxError(f"line {name.line}: {name} has more initial values than elements")
    managed = any(".managed" in word for word in qualifiers)
    register_count = None if registers is None else _parse_integer(registers)
    return Variable(str(name), space[1:], types[0], element_size, alignment, size, "", managed, register_count, values)


class _SyntaxTreeBuilder(lark.Transformer[Token, Module]):
    """Builds the syntax tree. Lark calls the method that is named after a grammar rule when it reduces that rule."""

    def module(self, children: list[Any]) -> Module:
        version, targets, address_size, *declarations = children
        version_match = re.fullmatch(r"(\d+)\.(\d{1,3})", version)
        target_match = re.fullmatch(r"(?:sm|compute)_(\d{2,3})[af]?", targets[0])
        if not version_match or not target_match or address_size != "64":
            raise PtxError("the PTX must start with a .version, a .target sm_NN and .address_size 64")
        module = Module(
            (int(version_match[1]), int(version_match[2])), int(target_match[1]), {}, {}, "debug" in targets
        )
        files: dict[int, str] = {}
        aliases = {}
        for item in _splice_declarations(declarations):
            match item:
                case Variable():
                    module.variables[item.name] = item
                case Function() if item.body is not None or item.name not in module.functions:
                    item.files = files
                    module.functions[item.name] = item
                case (int() as number, path):
                    files[number] = path
                case (str() as alias, original):
                    aliases[alias] = original
        for alias, original in aliases.items():
            if original not in module.functions:
                raise PtxError(f"{alias} is an alias of {original}, which is not defined")
            module.functions[alias] = replace(module.functions[original], name=alias)
        return module

    def file(self, children: list[Token]) -> tuple[int, str]:
        return _parse_integer(children[0]), children[1][1:-1]

    def alias(self, children: list[Token]) -> tuple[str, str]:
        return str(children[0]), str(children[1])

    def function(self, children: list[Any]) -> Function:
        linkage, kind, results, name, parameters, directives, *body = children
        linkage = (linkage or ".")[1:]
        return Function(
            str(name), kind == ".entry", linkage, results or [], parameters or [], directives, *body or [None]
        )

    def parameter(self, children: list[Any]) -> Variable:
        return _create_variable(*children)

    def directives(self, children: list[Any]) -> dict[str, list[int]]:
        return dict(_splice_declarations(children))

    def directive(self, children: list[Token]) -> tuple[str, list[int]]:
        return children[0][1:], [*map(_parse_integer, children[1:])]

    def declaration(self, children: list[Any]) -> _Declaration:
        linkage, space, qualifiers, *declarators = children
        variables = (_create_variable(space, qualifiers, declarator) for declarator in declarators)
        return _Declaration(replace(variable, linkage=(linkage or ".")[1:]) for variable in variables)

    def dimensions(self, children: list[Token | None]) -> list[int]:
        if len(children) > MAX_NESTING:
            raise PtxError(f"an array has more than {MAX_NESTING} dimensions")
        return [_parse_integer(size or "0") for size in children]

    def block(self, children: list[Any]) -> _NestedList:
        return _NestedList(_splice_declarations(children))

    def instruction(self, children: list[Any]) -> Instruction:
        guard, *words, operands = children
        if not _MNEMONICS.fullmatch(words[0].partition(".")[0]):
            raise PtxError(f"line {words[0].line}: {words[0]} is not an instruction")
        return Instruction("".join(words), operands or [], guard, words[0].line)

    def label(self, children: list[Token]) -> Label:
        return Label(str(children[0]))

    def location(self, children: list[Token]) -> Location:
        matches = re.findall(r"(?:\.loc|inlined_at)\s+(\d{1,9})\s+(\d{1,9})\s+(\d{1,9})", children[0])
        positions = [(int(file), int(line), int(column)) for file, line, column in matches]
        if not positions:
            raise PtxError(f"line {children[0].line}: .loc needs a file, a line and a column")
        return Location(positions[0], positions[1] if len(positions) > 1 else None)

    def targets(self, children: list[list[str]]) -> BranchTargets:
        return BranchTargets(children[0])

    def names(self, children: list[Token]) -> list[str]:
        return [*map(str, children)]

    def pair(self, children: list[Any]) -> DestinationPair:
        if any(isinstance(item, DestinationPair | list) for item in children[0]):
            raise PtxError(f"line {children[1].line}: the operand before | must be a register or a vector of registers")
        return DestinationPair(children[0], str(children[1]))

    def address(self, children: list[list[Operand]]) -> Operand:
        match children[0]:
            case [Address() as address]:
                return address
            case [str() as base]:
                return Address(base)
            case [int() as offset]:
                return Address(None, offset)
        return _NestedList(children[0])  # A texture or tensor operand with its coordinates.

    def vector(self, children: list[list[Operand] | None]) -> _NestedList:
        return _NestedList(children[0] or [])

    def numbers(self, children: list[Token]) -> _NestedList:
        return _NestedList([*map(int, children[0][1:-1].split(","))])

    def masked_address(self, children: list[Any]) -> MaskedAddress:
        if not isinstance(children[1], str | int | Address):
            raise PtxError(f"line {children[0].line}: the operand of a mask must be an address or an integer")
        return MaskedAddress(_parse_integer(children[0]), children[1])

    def offset(self, children: list[Any]) -> Address:
        if not isinstance(children[1], int):
            raise PtxError(f"the offset from {children[0]} is not an integer")
        return Address(*children)

    def generic(self, children: list[Token]) -> str:
        if children[0] != "generic":
            raise PtxError(f"line {children[0].line}: {children[0]} is not an operator")
        return str(children[1])

    def negated(self, children: list[Token]) -> NegatedPredicate:
        return NegatedPredicate(str(children[0]))

    def name(self, children: list[Token]) -> str:
        return str(children[0])

    def negative(self, children: list[int | FloatLiteral]) -> int | FloatLiteral:
        value = children[0]
        return (
            FloatLiteral(value.bits ^ 1 << value.width - 1, value.width) if isinstance(value, FloatLiteral) else -value
        )

    def literal(self, children: list[Token]) -> int | FloatLiteral:
        token = children[0]
        if token.type == "INTEGER":
            return _parse_integer(token)
        if token.type == "BITS":
            return FloatLiteral(int(token[2:], 16), 4 * len(token[2:]))
        return FloatLiteral(int.from_bytes(struct.pack(">d", float(token))), 64)

    def operands(self, children: list[Any]) -> list[Any]:
        return children

    operand_list = vector
    parameters = qualifiers = declarator = operands

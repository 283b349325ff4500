# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Rewrites the PTX that NVRTC generates so that it accesses variables through a table of addresses."""

import os
import re
from collections.abc import Collection
from typing import NamedTuple

from cuda.core._launch.ptx_stores import COMMENT_OR_STRING

ADDRESS_TABLE = "cuda_core_variable_addresses"
IDENTIFIER = re.compile(r"(?<![\w$%.])[A-Za-z_$][\w$]*+")
VARIABLE = re.compile(
    r"^(?:\.(?:visible|weak|common) )?\.(?P<space>global|const) (?P<managed>\.attribute\(\.managed\) )?"
    r"\.align (?P<alignment>\d{1,9}) \.[a-z]+(?P<bits>\d{1,3}) (?P<name>[\w$]+)(?:\[(?P<count>\d{1,18})\])?"
    r"(?P<initializer> = [^;\n]*+)?;",
    re.M,
)
FUNCTION_HEADER = re.compile(
    r"^(?:\.(?:visible|weak) )?\.(?P<kind>entry|func)\s++(?:\.attribute\([^\n]*?\)\) )?(?:\([^()]*+\)\s*+)?"
    r"(?P<name>[\w$]++)[^{;]*+(?P<body>\{)?",
    re.M,
)
BRACE = re.compile(r'[{}]|"[^"\n]*"')
MOVE_SOURCE = re.compile(r"\bmov\.[bu]64\s++[\w%$]++,\s*+([\w$]++)")
# A scope delimiter, a local declaration, or an operand that consists of a symbol and an optional offset.
BODY_TOKEN = re.compile(
    r"(?P<brace>[{}])|(?<![\w$])\.(?:reg|param|local|shared)\b(?P<declaration>[^;]*+)"
    r"|(?<=[\[,])\s*+(?P<symbol>[A-Za-z_$][\w$]*+)(?:\s*+\+\s*+(?P<offset>-?\w++))?(?=\s*+[\];,])"
)
CONSTANT_SPACE = re.compile(r"(?:(?<![\w$])(?:(ld)|cvta|cvta\.to|isspacep)|^(?:\.\w+ )?)\.const\b", re.M)


class Variable(NamedTuple):
    """`span` is the location of the definition. `references` has the symbols whose addresses initialize it."""

    span: tuple[int, int]
    is_constant_space: bool
    is_managed: bool
    alignment: int
    size: int
    references: set[str]


class PtxModule:
    """The variables and function bodies of a PTX module, by symbol."""

    def __init__(self, ptx: bytes) -> None:
        self.text = text = COMMENT_OR_STRING.sub(lambda match: match[1] or " ", os.fsdecode(ptx.rstrip(b"\0")))
        self.variables = {
            match["name"]: Variable(
                match.span(),
                match["space"] == "const",
                bool(match["managed"]),
                int(match["alignment"]),
                int(match["bits"]) // 8 * int(match["count"] or 1),
                {*IDENTIFIER.findall(match["initializer"] or "")} - {"generic"},
            )
            for match in VARIABLE.finditer(text)
        }
        self.bodies: dict[str, tuple[int, int]] = {}
        self.device_functions: set[str] = set()
        end = 0
        while header := FUNCTION_HEADER.search(text, end):
            end = header.end()
            if header["body"]:
                end = self._find_closing_brace(end)
                self.bodies[header["name"]] = header.end(), end
                if header["kind"] == "func":
                    self.device_functions.add(header["name"])

    def _find_closing_brace(self, start: int) -> int:
        depth = 1
        for brace in BRACE.finditer(self.text, start):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if not depth:
                return brace.start()
        raise ValueError(f"The PTX function body at offset {start} has no closing brace.")

    def find_references(self, symbol: str) -> set[str]:
        """Return a superset of the symbols that the function or variable `symbol` refers to directly."""
        if symbol in self.variables:
            return self.variables[symbol].references
        return {*IDENTIFIER.findall(self.text, *self.bodies.get(symbol, (0, 0)))}

    def uses_function_pointers(self) -> bool:
        addresses = {*MOVE_SOURCE.findall(self.text)}.union(*(item.references for item in self.variables.values()))
        return ".callprototype" in self.text or not addresses.isdisjoint(self.device_functions)

    def redirect_variables(self, symbols: set[str]) -> tuple[str, list[str]]:
        """Return the PTX without the variables `symbols`, and those of them that it accesses, in ADDRESS_TABLE order.

        An initializer that contains the address of one of them is removed. Each binary has its own constant bank, so if
        any of them is a __constant__ variable, all __constant__ variables are accessed as global memory.
        """
        accessed = sorted(symbols & set[str]().union(*map(self.find_references, self.bodies)))
        indexes = {symbol: index for index, symbol in enumerate(accessed)}
        has_constants = any(self.variables[symbol].is_constant_space for symbol in accessed)
        convert_space = _convert_constant_space if has_constants else str
        edits = [
            (start, end, "" if symbol in symbols else convert_space(self.text[start:end].partition(" = ")[0]) + ";")
            for symbol, variable in self.variables.items()
            if symbol in symbols or not variable.references.isdisjoint(symbols)
            for start, end in [variable.span]
        ]
        edits += [
            (start, end, _redirect_operands(convert_space(self.text[start:end]), indexes))
            for start, end in self.bodies.values()
        ]
        parts: list[str] = []
        position = 0
        for start, end, replacement in sorted(edits):
            parts += convert_space(self.text[position:start]), replacement
            position = end
        text = "".join([*parts, _remove_debug_addresses(convert_space(self.text[position:]), symbols)])
        table = f"\n.visible .const .align 8 .u64 {ADDRESS_TABLE}[{len(accessed)}];"
        return text.replace("\n.address_size 64", f"\n.address_size 64{table}", 1), accessed


def _convert_constant_space(text: str) -> str:
    return CONSTANT_SPACE.sub(lambda match: match[0].replace(".const", ".global.nc" if match[1] else ".global"), text)


def _redirect_operands(body: str, indexes: dict[str, int]) -> str:
    """Replace each operand that names a variable in `indexes` with a register that is loaded at function entry."""
    # Inline assembly can declare a register with the name of a variable. This maps such a name to its scope depth.
    hidden_symbols: dict[str, int] = {}
    registers: dict[tuple[int, str], str] = {}
    depth = 0

    def replace_token(token: re.Match[str]) -> str:
        nonlocal depth, hidden_symbols
        if token["brace"]:
            depth += 1 if token["brace"] == "{" else -1
            hidden_symbols = {symbol: level for symbol, level in hidden_symbols.items() if level <= depth}
        elif token["declaration"]:
            for symbol in filter(indexes.__contains__, IDENTIFIER.findall(token["declaration"])):
                hidden_symbols.setdefault(symbol, depth)
        elif token["symbol"] in indexes and token["symbol"] not in hidden_symbols:
            key = indexes[token["symbol"]], token["offset"] or "0"
            return registers.setdefault(key, f"%cuda_core_address{len(registers)}")
        return token[0]

    body = BODY_TOKEN.sub(replace_token, body)
    prologue = [
        f"\n.reg .b64 {register};\nld.const.u64 {register}, [{ADDRESS_TABLE}+{8 * index}];"
        f"\nadd.s64 {register}, {register}, {offset};"
        for (index, offset), register in registers.items()
    ]
    return "".join([*prologue, body])


def _remove_debug_addresses(sections: str, symbols: Collection[str]) -> str:
    return re.sub(r"(?<=^\.b64 )[\w$]+", lambda match: "0" if match[0] in symbols else match[0], sections, flags=re.M)

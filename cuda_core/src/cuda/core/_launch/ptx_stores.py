# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Dataflow analysis of PTX that finds the parameters through which a kernel can store.

Many read-only pointers are not declared const, so the C++ type is not sufficient. The analysis builds a graph in which
an edge means "this value may be derived from that address". It ignores control flow, so it includes every store that
could execute. A pointer that is written to memory, as in a stack spill, may be the result of any 64-bit load.
"""

import re
from collections import defaultdict

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("[^"\n]*")', re.S)
FUNCTION = re.compile(
    r"\.(entry|func)\s*+(?:\(([^()]*+)\)\s*+)?([\w$%]++)\s*+(?:\(([^()]*+)\))?[^{};()]{0,1000}+([{;])"
)
# Only these instructions can move an address or store through one. An instruction starts a line or follows a label.
INSTRUCTION = re.compile(
    r"[\s;{}:](mov|cvta|add|sub|and|or|selp|mad|ldu?|st|atom|red|cp|multimem|wmma\.store|stmatrix|tensormap|call)"
    r"((?:\.[\w:]+)*+)\s([^;]*+)"
)
NAME = re.compile(r"(?<![\w$%.])[A-Za-z_$%][\w$]*+")
ADDRESS = re.compile(r"\[\s*+([\w$%]*+)")
CALL = re.compile(r"\s*+(?:\(([^()]*+)\)\s*+,\s*+)?([\w$%]++)\s*+(?:,\s*+\(([^()]*+)\))?")

# A register or a parameter, qualified by its function.
Value = tuple[str, str]
STORED, SPILLED = ("", "stored"), ("", "spilled")


def find_stored_parameters(ptx: str) -> dict[str, tuple[int, ...]]:
    """Return the indexes of the parameters that each kernel can store through."""
    text = COMMENT_OR_STRING.sub(" ", ptx)
    headers = list(FUNCTION.finditer(text))
    ends = [header.start() for header in headers[1:]] + [len(text)]
    definitions = {header[3]: header for header in headers if header[5] == "{"}
    sources: dict[Value, list[Value]] = defaultdict(list)
    for header, end in zip(headers, ends, strict=False):
        if header[5] == "{":
            add_function_edges(sources, header[3], text[header.end() - 1 : end], definitions)
    reachable, stack = {STORED}, [STORED]
    while stack:
        for value in sources.pop(stack.pop(), ()):
            if value not in reachable:
                reachable.add(value)
                stack.append(value)
    return {
        name: tuple(
            index for index, parameter in enumerate(list_parameters(header[4])) if (name, parameter) in reachable
        )
        for name, header in definitions.items()
        if header[1] == "entry"
    }


def list_parameters(declarations: str | None) -> list[str]:
    return [
        (NAME.findall(declaration) or [""])[-1]
        for declaration in (declarations or "").split(",")
        if declaration.strip()
    ]


def add_function_edges(
    sources: dict[Value, list[Value]], function: str, body: str, definitions: dict[str, re.Match[str]]
) -> None:
    # Every call site reuses the same argument and result names, so these are resolved in program order.
    arguments: dict[str, list[Value]] = defaultdict(list)
    results: dict[str, Value] = {}
    for opcode, suffix, operands in INSTRUCTION.findall(body):
        is_64_bit = "64" in suffix
        if opcode == "call":
            if call := CALL.match(operands):
                add_call_edges(sources, call, definitions.get(call[2]), arguments, results)
            arguments.clear()
        elif opcode in ("ld", "ldu"):
            if is_64_bit and (address := ADDRESS.search(operands)):
                source = results.get(address[1], (function, address[1])) if ".param" in suffix else SPILLED
                for name in NAME.findall(operands, 0, address.start()):
                    sources[function, name].append(source)
        elif address := ADDRESS.search(operands):
            values = [(function, name) for name in NAME.findall(operands, address.end())] if is_64_bit else []
            if ".param" in suffix:
                arguments[address[1]] += values
                sources[function, address[1]] += values
            elif ".prefetch" not in suffix and ".ld_reduce" not in suffix:
                sources[STORED].append((function, address[1]))
                if opcode in ("st", "atom"):
                    sources[SPILLED] += values
        elif is_64_bit or opcode == "mad":
            target, *inputs = operands.split(",")
            sources[function, target.strip()] += [(function, name) for name in list_address_inputs(opcode, inputs)]


def list_address_inputs(opcode: str, inputs: list[str]) -> list[str]:
    """Return the operands whose address the result of an arithmetic instruction may still point into."""
    if opcode == "and" and inputs and inputs[-1].strip().isdecimal() and len(inputs[-1].strip()) < 10:
        # A small mask extracts the alignment.
        return []
    if opcode in ("sub", "mad"):
        inputs = inputs[:1] if opcode == "sub" else inputs[2:]
    return NAME.findall(",".join(inputs))


def add_call_edges(
    sources: dict[Value, list[Value]],
    call: re.Match[str],
    callee: re.Match[str] | None,
    arguments: dict[str, list[Value]],
    results: dict[str, Value],
) -> None:
    actual_values = [arguments.get(name, []) for name in NAME.findall(call[3] or "")]
    if callee is None:
        # An external function, or an indirect call. printf() and assert() only read.
        if call[2] not in ("vprintf", "__assertfail"):
            sources[STORED] += [value for values in actual_values for value in values]
    else:
        for name, values in zip(list_parameters(callee[4]), actual_values, strict=False):
            sources[callee[3], name] += values
    result_names = list_parameters(callee[2]) if callee else []
    for index, name in enumerate(NAME.findall(call[1] or "")):
        results[name] = (call[2], result_names[index]) if index < len(result_names) else SPILLED

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reads the case files, and derives calls with invalid arguments from the valid ones.

Each line of `cases/*.txt` is a kind and Python statements, the last of which gives the result:

    value       must succeed on ours, unless differences.txt lists it
    call        as `value`; also repeated with each argument of the last call, and its receiver, made invalid
    properties  as `call`, and each public property of the result is compared
    error       must raise on at least one implementation

A name that is not defined is a fixture of fixtures.py or stubs.py, which is created once per case.
"""

import ast
from pathlib import Path
from typing import NamedTuple

CASE_DIRECTORY = Path(__file__).with_name("cases")
INVALID_ARGUMENTS = {int: ["-1", "2 ** 64", "1.5"], str: ["'unknown'"]}
CLOSABLE_FIXTURES = {
    *("stream", "event", "green_context", "buffer", "pinned", "managed", "virtual", "pool", "ipc_pool", "pinned_pool"),
    *("managed_pool", "program", "linker", "builder", "building", "built", "graph", "node", "array", "mipmap"),
    *("kernel_node", "memset_node", "memcpy_node", "host_node", "record_node", "wait_node", "child_node", "gl_buffer"),
}


class Case(NamedTuple):
    kind: str
    source: str


def read_cases(name):
    cases = {}
    for line in (CASE_DIRECTORY / f"{name}.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            kind, source = line.split(maxsplit=1)
            assert kind in ("value", "call", "properties", "error"), line
            statements = ast.parse(source).body
            cases[format_statements(statements)] = kind
            if kind in ("call", "properties"):
                for mutant in generate_mutants(statements):
                    cases.setdefault(mutant, "mutant")
    return [Case(kind, source) for source, kind in cases.items()]


def format_statements(statements):
    return "; ".join(map(ast.unparse, statements))


def get_invalid_arguments(argument):
    value_type = type(argument.value) if isinstance(argument, ast.Constant) else None
    return ["None", "object()", *INVALID_ARGUMENTS.get(value_type, ()), *get_closed_variants(argument)]


def get_closed_variants(node):
    return [f"closed({node.id})"] if isinstance(node, ast.Name) and node.id in CLOSABLE_FIXTURES else []


def generate_mutants(statements):
    """Yield the source of `statements` with one operand of the last call replaced."""
    call = statements[-1].value
    if not isinstance(call, ast.Call):
        return
    slots = [(call.args, index, get_invalid_arguments) for index in range(len(call.args))]
    slots += [(vars(keyword), "value", get_invalid_arguments) for keyword in call.keywords]
    if isinstance(call.func, ast.Attribute):
        slots.append((vars(call.func), "value", get_closed_variants))
    for container, key, get_replacements in slots:
        original = container[key]
        for replacement in get_replacements(original):
            container[key] = ast.parse(replacement, mode="eval").body
            yield format_statements(statements)
        container[key] = original

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Floating-point contraction: determines which multiplications can be fused into additions.

PTX allows the assembler to fuse a `mul` with an `add` or `sub` if neither has a rounding modifier. The simulator
follows the observed behaviour of ptxas: it fuses a product that has no other use, and the first of two products.
"""

from ..ptx.syntax import Function, Instruction, iterate_names


def allows_contraction(instruction: Instruction) -> bool:
    return not {"rn", "rz", "rm", "rp", "sat"} & {*instruction.opcode.split(".")}


def find_unfusable_registers(function: Function) -> set[str]:
    """Return the registers that are read by an instruction other than a contractible add, sub or neg."""
    unfusable: set[str] = set()
    negations = []
    for statement in function.iterate_statements():
        if not isinstance(statement, Instruction) or not statement.operands:
            continue
        mnemonic = statement.opcode.partition(".")[0]
        if mnemonic == "neg":
            negations.append([*iterate_names(statement.operands)])
        elif mnemonic not in ("add", "sub") or not allows_contraction(statement):
            unfusable.update(iterate_names(statement.operands[1:]))
    for result, *sources in filter(None, reversed(negations)):
        unfusable.update(sources * (result in unfusable))
    return unfusable

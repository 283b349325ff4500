# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compiles one PTX function to LLVM IR: its scopes, registers, labels and operands.

The LLVM signature is `i1 f(ptr thread, i64 frame)`, and the result is true if the thread has exited. Arguments and
results are passed in bounds-checked local memory at offset `frame`, so a call with the wrong signature is memory-safe.
"""

from __future__ import annotations

import re
import struct
from collections import ChainMap
from dataclasses import dataclass, field
from typing import NamedTuple

from ..executor.grid import AccessFlags, ThreadWord
from ..ptx.syntax import (
    Address,
    BranchTargets,
    FloatLiteral,
    Function,
    Instruction,
    Label,
    Location,
    NegatedPredicate,
    Operand,
    Position,
    PtxError,
    Statement,
    UnsupportedError,
    Variable,
)
from . import contraction, special_registers
from .instruction import InstructionContext
from .ir import PRED, PTR, U64, IrBuilder, Type, Value, concatenate_bits
from .layout import CODE_BASE_SYMBOL, FUNCTION_SPACING, PARAMETER_WINDOW, KernelLayout


class InstructionLocation(NamedTuple):
    """An instruction at which a thread can stop, with the information that a fault report needs."""

    function: Function
    opcode: str
    line: int
    source: tuple[str, ...]  # The inlining chain as "file:line" strings, innermost first.
    size: int
    access: AccessFlags | int


@dataclass
class CompilationUnit:
    """State that is shared by all functions compiled for one kernel."""

    layout: KernelLayout
    declarations: dict[str, str] = field(default_factory=dict)
    locations: list[InstructionLocation] = field(default_factory=list)
    # Maps the name of each constant that a launch supplies to its index.
    constants: dict[str, int] = field(default_factory=dict)
    call_frame_size: int = 0

    def __post_init__(self) -> None:
        self.function_indices = {name: index for index, name in enumerate(self.layout.module.functions)}


@dataclass
class BranchTarget:
    block: str
    is_emitted: bool = False
    table: list[str] = field(default_factory=list)


class FunctionCompiler:
    def __init__(self, unit: CompilationUnit, function: Function) -> None:
        self.unit, self.function = unit, function
        self.builder = IrBuilder(unit.declarations)
        self.frame = unit.layout.frames[function.name]
        self.thread = Value(self.builder, PTR, "%thread")
        self.frame_start = (
            self.builder.create_constant(U64, 0) if function.is_kernel else Value(self.builder, U64, "%frame")
        )
        self.variables: ChainMap[str, Variable] = ChainMap({}, unit.layout.module.variables)
        self.labels: ChainMap[str, BranchTarget] = ChainMap()
        self.registers: dict[tuple[int, str], tuple[Value, Type]] = {}
        self.instruction = Instruction("entry", [], None, 0)
        # Maps a register that holds a fusable product to the type and the two factors of that product.
        self.fusable_products: dict[str, tuple[str, Value, Value]] = {}
        self.unfusable_registers = contraction.find_unfusable_registers(function)
        self._carry = Variable("carry", "reg", "pred", 1, 1, 1)
        self._position: Position | None = None
        self._inlined_at: dict[Position, Position | None] = {}

    def compile(self) -> str:
        function, builder = self.function, self.builder
        for variable in function.results + function.parameters:
            if variable.space != "param" or variable.type.endswith("ref"):
                raise UnsupportedError(f"the .{variable.space} .{variable.type} parameter {variable.name}")
            self.variables[variable.name] = variable
        if function.is_kernel:
            self.get_thread_word_pointer(ThreadWord.LOCAL_TOP).store(self.frame_end)
        else:
            self.call_runtime("enter_function", None, self.add_location(), self.frame_end)
        if function.body is None:
            self.call_runtime("request_system_call", None, self.add_location())
        else:
            self._compile_scope(function.body)
        allocas = [f"{slot.name} = alloca {type}\nstore {type} 0, {slot}" for slot, type in self.registers.values()]
        signature = f"define i1 @f{self.unit.function_indices[function.name]}(ptr %thread, i64 %frame) nounwind {{"
        return "\n".join([signature, *allocas, "br label %body", "body:", *builder.lines, "ret i1 0", "}"])

    def _compile_scope(self, statements: list[Statement]) -> None:
        self.variables = self.variables.new_child()
        self.labels = self.labels.new_child()
        label = None
        for statement in statements:
            if isinstance(statement, Label):
                if statement.name in self.labels.maps[0]:
                    raise PtxError(f"the label {statement.name} is defined twice")
                label = self.labels[statement.name] = BranchTarget(self.builder.create_name())
            elif isinstance(statement, BranchTargets) and label:
                label.table = statement.labels
        for statement in statements:
            match statement:
                case Instruction():
                    self._compile_instruction(statement)
                case Label(name):
                    self.builder.branch_to_block(self.labels[name].block)
                    self.labels[name].is_emitted = True
                    self.fusable_products.clear()
                case Location(position, inlined_at):
                    self._position, self._inlined_at[position] = position, inlined_at
                case Variable(space="global" | "const"):
                    raise UnsupportedError(f"the .{statement.space} variable {statement.name} inside a function")
                case Variable():
                    self._invalidate_products(statement.name + "<>" * (statement.register_count is not None))
                    self.variables[statement.name + "<>" * (statement.register_count is not None)] = statement
                case list():
                    self._compile_scope(statement)
        for name in self.variables.maps[0]:
            self._invalidate_products(name)
        self.variables, self.labels = self.variables.parents, self.labels.parents

    def _invalidate_products(self, name: str) -> None:
        """Discard the fusable products of `name`, a register or register range that is entering or leaving scope."""
        self.fusable_products.pop(name, None)
        if name.endswith("<>"):
            self.fusable_products.clear()

    def _compile_instruction(self, instruction: Instruction) -> None:
        self.instruction = instruction
        self.builder.split_long_block()
        try:
            if instruction.guard is None:
                InstructionContext(self, instruction).compile()
            else:
                with self.builder.emit_if(self.read_operand(instruction.guard, PRED)):
                    InstructionContext(self, instruction).compile()
        except PtxError as error:
            raise PtxError(f"line {instruction.line} of the PTX, {instruction.opcode}: {error}") from None
        except UnsupportedError as error:
            ptx_line = f"line {instruction.line} of the PTX"
            raise UnsupportedError(f"{error} ({', '.join([*self._format_source_chain(), ptx_line])})") from None

    def _format_source_chain(self) -> tuple[str, ...]:
        chain: list[Position] = []
        position = self._position
        while position and position not in chain and len(chain) < 32:
            chain.append(position)
            position = self._inlined_at.get(position)
        return tuple(f"{self.function.files.get(file, '?')}:{line}" for file, line, _ in chain if line)

    def add_location(self, size: int = 0, access: int = 0) -> int:
        instruction = self.instruction
        self.unit.locations.append(
            InstructionLocation(
                self.function, instruction.opcode, instruction.line, self._format_source_chain(), size, access
            )
        )
        return len(self.unit.locations) - 1

    def call_runtime(self, name: str, result: Type | None, *arguments: Value | int) -> Value:
        """Emit a call of the executor function `name`, with the current thread as its first argument."""
        return self.builder.call(result, f"simulator.{name}", self.thread, *arguments)

    def get_thread_word_pointer(self, word: int) -> Value:
        return self.thread + 8 * word

    def load_thread_word(self, word: int, type: Type = U64) -> Value:
        return self.get_thread_word_pointer(word).load(type)

    def load_launch_constant(self, name: str) -> Value:
        slot = self.unit.constants.setdefault(name, len(self.unit.constants))
        return (self.load_thread_word(ThreadWord.CONSTANTS, PTR) + 8 * slot).load(U64)

    @property
    def frame_end(self) -> Value:
        return self.frame_start + self.frame.size

    def emit_yield_check(self) -> None:
        """Decrement the thread's loop budget and yield when it is exhausted, so that a loop cannot starve others."""
        remaining_budget = self.load_thread_word(ThreadWord.LOOP_BUDGET, Type("s", 64)) - 1
        self.get_thread_word_pointer(ThreadWord.LOOP_BUDGET).store(remaining_budget)
        with self.builder.emit_if(remaining_budget < 0, is_unlikely=True):
            self.call_runtime("yield_time_slice", None)

    def get_branch_target(self, operand: Operand) -> BranchTarget:
        if not isinstance(operand, str) or operand not in self.labels:
            raise PtxError(f"{operand} is not a label")
        return self.labels[operand]

    @property
    def carry(self) -> Value:
        """A pointer to the carry flag."""
        return self._get_register_slot(self._carry, "")[0]

    def _get_register_slot(self, variable: Variable, name: str) -> tuple[Value, Type]:
        key = id(variable), name
        if key not in self.registers:
            if variable.size != variable.element_size:
                raise UnsupportedError(f"the vector register {name}")
            type = PRED if variable.type == "pred" else Type("u", 8 * variable.size)
            self.registers[key] = Value(self.builder, PTR, f"%r{len(self.registers)}"), type
        return self.registers[key]

    def _find_register(self, name: str) -> tuple[Value, Type] | None:
        prefix = name.rstrip("0123456789")
        for scope in self.variables.maps:
            if variable := scope.get(name):
                return self._get_register_slot(variable, name) if variable.space == "reg" else None
            variable = scope.get(prefix + "<>")
            if (
                variable
                and 0 < len(name) - len(prefix) < 10
                and int(name[len(prefix) :]) < (variable.register_count or 0)
            ):
                return self._get_register_slot(variable, name)
        return None

    def find_variable(self, name: str | None) -> Variable | None:
        """Return the variable that `name` resolves to in the current scope, or None for a register."""
        return None if name is None or self._find_register(name) else self.variables.get(name)

    def is_kernel_parameter(self, variable: Variable) -> bool:
        return variable.space == "param" and id(variable) not in self.frame.offsets

    def get_variable_pointer(self, variable: Variable) -> Value:
        """Return a host pointer to `variable`, which is a parameter or a local variable."""
        if id(variable) in self.frame.offsets:
            return self.load_thread_word(ThreadWord.LOCAL, PTR) + self._get_variable_address(variable)
        return self.load_thread_word(ThreadWord.PARAMETERS, PTR) + self._get_parameter_offset(variable)

    def _get_parameter_offset(self, variable: Variable) -> int:
        layout = self.unit.layout
        for parameter, offset in zip(layout.kernel.parameters, layout.parameter_offsets, strict=True):
            if parameter is variable:
                return offset
        raise UnsupportedError(f"the .{variable.space} variable {variable.name} outside a function")

    def _get_variable_address(self, variable: Variable) -> Value:
        """Return the address of `variable` in its own state space."""
        if id(variable) in self.frame.offsets:
            return self.frame_start + self.frame.offsets[id(variable)]
        if variable.space == "shared":
            return self.builder.create_constant(U64, self.unit.layout.shared_offsets[id(variable)])
        if variable.space in ("param", "local"):
            return self.builder.create_constant(U64, PARAMETER_WINDOW + self._get_parameter_offset(variable))
        if variable.linkage == "extern":
            raise PtxError(f"{variable.name} is declared but not defined")
        if variable.type.endswith("ref"):
            raise UnsupportedError(f"the .{variable.type} {variable.name}")
        return self.load_launch_constant(variable.name)

    def read_symbol(self, name: str) -> Value:
        if register := self._find_register(name):
            return register[0].load(register[1])
        if name in self.variables:
            return self._get_variable_address(self.variables[name])
        if name in self.unit.function_indices:
            return self.load_launch_constant(CODE_BASE_SYMBOL) + FUNCTION_SPACING * self.unit.function_indices[name]
        if value := special_registers.read_special_register(self, name):
            return value
        if re.fullmatch(r"%([a-z_]{3,}|pm)\w*(\.\w)?", name):
            raise UnsupportedError(f"the register {name}")
        raise PtxError(f"{name} is not declared")

    def read_operand(self, operand: Operand, type: Type) -> Value:
        match operand:
            case str():
                return self.read_symbol(operand).to(type.unsigned).view(type)
            case int() if type.kind != "f":
                return self.builder.create_constant(type, operand)
            case FloatLiteral(bits, width) if width == type.bits:
                return self.builder.create_constant(type.unsigned, bits).view(type)
            case FloatLiteral(bits, width) if type.kind == "f":
                (number,) = struct.unpack(">f" if width == 32 else ">d", bits.to_bytes(width // 8))
                return self.builder.create_constant(Type("f", 64), number).to(type)
            case NegatedPredicate(name) if type == PRED:
                return ~self.read_operand(name, PRED)
            case Address(str() as name, offset):
                return (self.read_symbol(name).to(U64) + offset).to(type.unsigned).view(type)
            case list() if len(operand) in (1, 2, 4) and type.bits >= 8 * len(operand):
                return concatenate_bits(
                    [self.read_operand(part, Type("u", type.bits // len(operand))) for part in operand]
                ).view(type)
        raise PtxError(f"the operand {operand} cannot be read as {type.bits} bits")

    def write_operand(self, operand: Operand, value: Value) -> None:
        """Write `value` to the register `operand`, with sign or zero extension if the register is wider."""
        if isinstance(operand, list) and len(operand) in (1, 2, 4) and value.type.bits >= 8 * len(operand):
            for part, part_value in zip(operand, value.split(Type("u", value.type.bits // len(operand))), strict=True):
                self.write_operand(part, part_value)
        elif isinstance(operand, str) and (register := self._find_register(operand)):
            self.fusable_products.pop(operand, None)
            register[0].store((value.bits if value.type.kind == "f" else value).to(register[1]))
        elif operand != "_":
            raise PtxError(f"the destination {operand} is not a register")

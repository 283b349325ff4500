# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for control flow instructions: branches, calls, returns, exits and traps."""

from ..executor.grid import ThreadWord
from ..ptx.syntax import Operand, PtxError, Variable, compute_offsets
from .function import BranchTarget
from .instruction import InstructionContext, register_handler
from .ir import PRED, PTR, U32, U64, Value
from .layout import CODE_BASE_SYMBOL, FUNCTION_SPACING


def _emit_jump(op: InstructionContext, target: BranchTarget) -> None:
    if target.is_emitted:
        op.function.emit_yield_check()
    op.builder.terminate_block(f"br label %{target.block}")


def _emit_trap_call(op: InstructionContext) -> None:
    op.function.call_runtime("request_system_call", None, op.function.add_location())
    op.builder.terminate_block("ret i1 1")


@register_handler("bra")
def emit_bra(op: InstructionContext) -> None:
    op.consume_modifier("uni")
    _emit_jump(op, op.function.get_branch_target(op.consume_operand(0)))


@register_handler("brx")
def emit_brx(op: InstructionContext) -> None:
    op.ignore_modifiers("idx uni")
    index = op.read(0, U32)
    for case, label in enumerate(op.function.get_branch_target(op.consume_operand(1)).table):
        with op.builder.emit_if(index.equals(case)):
            _emit_jump(op, op.function.get_branch_target(label))
    _emit_trap_call(op)


@register_handler("ret exit")
def emit_return(op: InstructionContext) -> None:
    op.consume_modifier("uni")
    op.builder.terminate_block(f"ret i1 {int(op.name == 'exit')}")


@register_handler("trap brkpt")
def emit_trap(op: InstructionContext) -> None:
    _emit_trap_call(op)


def _resolve_call_parameters(op: InstructionContext, operands: list[Operand]) -> list[Variable]:
    variables = [op.function.find_variable(name) if isinstance(name, str) else None for name in operands]
    parameters = [item for item in variables if item and id(item) in op.function.frame.offsets]
    if len(parameters) != len(operands):
        op.raise_unsupported()
    return parameters


def _emit_memcpy(target: Value, source: Value, size: int) -> None:
    builder = target.builder
    builder.call(
        None,
        "llvm.memcpy.p0.p0.i64",
        target,
        source,
        builder.create_constant(U64, size),
        builder.create_constant(PRED, 0),
    )


@register_handler("call")
def emit_call(op: InstructionContext) -> None:
    op.consume_modifier("uni")
    function, builder, unit = op.function, op.builder, op.function.unit
    match [op.consume_operand(index) for index in range(op.operand_count)]:
        case [list() as result_operands, str() as name, *remaining_operands]:
            results = _resolve_call_parameters(op, result_operands)
        case [str() as name, *remaining_operands]:
            results = []
        case _:
            raise PtxError("the call has no function operand")
    arguments = (
        _resolve_call_parameters(op, remaining_operands[0])
        if remaining_operands and isinstance(remaining_operands[0], list)
        else []
    )
    callees = {callee.name: callee for callee in unit.layout.functions if not callee.is_kernel}
    if callee := callees.get(name):
        if [item.size for item in results + arguments] != [item.size for item in callee.results + callee.parameters]:
            raise PtxError(f"the call does not match the parameters of {name}")
        pointer = Value(builder, PTR, f"@f{unit.function_indices[name]}")
    elif name in unit.function_indices:
        op.raise_unsupported()
    else:
        code_offset = function.read_operand(name, U64) - function.load_launch_constant(CODE_BASE_SYMBOL)
        pointer = Value(builder, PTR, "null")
        for function_index in (unit.function_indices[callee_name] for callee_name in callees):
            pointer = code_offset.equals(FUNCTION_SPACING * function_index).select(
                Value(builder, PTR, f"@f{function_index}"), pointer
            )
        with builder.emit_if(builder.emit_value(PRED, f"icmp eq {pointer}, null"), is_unlikely=True):
            _emit_trap_call(op)

    offsets, size = compute_offsets(callee.results + callee.parameters if callee else results + arguments)
    unit.call_frame_size = max(unit.call_frame_size, size)
    frame_end = function.frame_end
    call_frame = function.load_thread_word(ThreadWord.LOCAL, PTR) + frame_end
    for variable, offset in zip(arguments, offsets[len(results) :], strict=True):
        _emit_memcpy(call_frame + offset, function.get_variable_pointer(variable), variable.size)
    with builder.emit_if(
        builder.emit_value(PRED, f"call i1 {pointer.name}(ptr %thread, {frame_end})"), is_unlikely=True
    ):
        builder.terminate_block("ret i1 1")
    function.get_thread_word_pointer(ThreadWord.LOCAL_TOP).store(frame_end)
    for variable, offset in zip(results, offsets, strict=False):
        _emit_memcpy(function.get_variable_pointer(variable), call_frame + offset, variable.size)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for synchronization and communication instructions: barriers, warp collectives and asynchronous copies."""

from ..executor.grid import CollectiveKind
from ..ptx.syntax import PtxError
from . import special_registers
from .instruction import InstructionContext, register_handler
from .ir import PRED, S32, U8, U32, U64, Value
from .memory import (
    SCOPES,
    consume_cache_hints,
    consume_state_space,
    emit_checked_access,
    emit_operand_pointer,
    read_address,
)

_MEMORY_ORDER_MODIFIERS = f"relaxed acquire release {SCOPES}"


def _emit_collective(
    op: InstructionContext, kind: CollectiveKind, value: Value, source: Value | int = 0
) -> list[Value]:
    """Emit a warp collective and return the low and high halves of its result. The last operand is the mask."""
    mask = op.read(max(op.operand_count - 1, 0), U32)
    return op.function.call_runtime(
        "execute_collective", U64, op.function.add_location(), kind, mask, value.to(U64), source
    ).split(U32)


@register_handler("bar barrier", "u32 pred", arity=(0, 1))
def emit_barrier(op: InstructionContext) -> None:
    function = op.function
    op.ignore_modifiers("aligned cta")
    if op.consume_modifier("warp"):
        op.require_modifier("sync")
        _emit_collective(op, CollectiveKind.SYNC, op.builder.create_constant(U32, 0))
    elif op.consume_modifier("cluster"):
        op.ignore_modifiers(_MEMORY_ORDER_MODIFIERS)
        if op.require_modifier("arrive wait") == "arrive":
            function.call_runtime("arrive_at_cluster_barrier", None)
        else:
            function.call_runtime("wait_at_cluster_barrier", None, function.add_location())
    else:
        kind = op.require_modifier("sync arrive red")
        is_reduction = kind == "red"
        expected = op.read(1 + is_reduction, U32) if op.operand_count == 2 + 2 * is_reduction else 0
        vote = op.read(max(op.operand_count - 1, 0), PRED).to(U32) if is_reduction else 0
        vote_counts = function.call_runtime(
            "arrive_at_barrier",
            U64,
            function.add_location(),
            op.read(is_reduction, U32),
            expected,
            vote,
            kind != "arrive",
        )
        if is_reduction:
            true_votes, participants = vote_counts.split(U32)
            results = {"popc": true_votes, "and": true_votes.equals(participants), "or": true_votes > 0}
            op.write(results[op.require_modifier("popc and or")])


@register_handler("activemask", "b32")
def emit_activemask(op: InstructionContext) -> None:
    op.write(op.function.call_runtime("get_active_mask", U32, op.function.add_location()))


@register_handler("shfl", "b32")
def emit_shfl(op: InstructionContext) -> None:
    op.require_modifier("sync")
    mode = op.require_modifier("up down bfly idx")
    lane = special_registers.read_lane_id(op.function)
    delta = op.read(2) & 31
    clamp_and_segment = op.read(3)
    segment = clamp_and_segment >> 8 & 31
    first_lane = lane & segment
    bound = (first_lane | clamp_and_segment & 31 & ~segment).to(S32)
    source_lanes = {
        "up": lane - delta,
        "down": lane + delta,
        "bfly": lane ^ delta,
        "idx": first_lane | delta & ~segment,
    }
    source = source_lanes[mode]
    valid = bound <= source if mode == "up" else bound >= source
    op.write(_emit_collective(op, CollectiveKind.SHUFFLE, op.read(1), valid.select(source, lane))[0], valid)


@register_handler("vote", "pred b32")
def emit_vote(op: InstructionContext) -> None:
    op.require_modifier("sync")
    true_votes, participants = _emit_collective(op, CollectiveKind.BALLOT, op.read(1, PRED))
    all_true = true_votes.equals(participants)
    results = {"ballot": true_votes, "any": true_votes > 0, "all": all_true, "uni": all_true | true_votes.equals(0)}
    op.write(results[op.require_modifier("ballot any all uni")])


@register_handler("match", "b32 b64")
def emit_match(op: InstructionContext) -> None:
    op.require_modifier("sync")
    matching_lanes, members = _emit_collective(op, CollectiveKind.MATCH, op.read(1))
    if op.require_modifier("any all") == "any":
        op.write(matching_lanes)
    else:
        op.write(matching_lanes.equals(members).select(members, 0), matching_lanes.equals(members))


@register_handler("redux", "u32 s32 b32")
def emit_redux(op: InstructionContext) -> None:
    op.require_modifier("sync")
    op.write(_emit_collective(op, CollectiveKind[op.require_modifier("add min max and or xor").upper()], op.read(1))[0])


@register_handler("elect")
def emit_elect(op: InstructionContext) -> None:
    op.require_modifier("sync")
    leader = _emit_collective(op, CollectiveKind.MIN, special_registers.read_lane_id(op.function))[0]
    op.write(leader, leader.equals(special_registers.read_lane_id(op.function)))


@register_handler("nanosleep", "u32")
def emit_nanosleep(op: InstructionContext) -> None:
    # The sleep duration is only an upper bound, so yielding once is valid.
    op.read(0)
    op.function.call_runtime("yield_thread", None, False)


# The mbarrier layout is opaque in PTX. The simulator stores the pending arrival count in bits 0-19, the expected
# arrival count in bits 20-39, the pending transaction bytes in bits 40-60, and the phase in bit 63.
_MBARRIER_COUNT_MASK = (1 << 20) - 1


def _update_mbarrier(
    pointer: Value, arrivals: Value | int = 0, transaction_bytes: Value | int = 0, is_drop: bool = False
) -> Value:
    """Apply `arrivals` and `transaction_bytes`, and flip the phase if nothing is pending. Return the previous state."""
    old = pointer.load(U64)
    expected = (old >> 20) - (arrivals if is_drop else 0) & _MBARRIER_COUNT_MASK
    pending = old - arrivals & _MBARRIER_COUNT_MASK
    pending_bytes = (old >> 40) + transaction_bytes & 2 * _MBARRIER_COUNT_MASK + 1
    phase = old >> 63
    complete = (pending | pending_bytes).equals(0)
    pointer.store(
        pending.replace_where(complete, expected)
        | expected << 20
        | pending_bytes << 40
        | (phase ^ complete.to(U64)) << 63
    )
    return old


@register_handler("mbarrier", "b64")
def emit_mbarrier(op: InstructionContext) -> None:
    op.ignore_modifiers(f"noComplete {_MEMORY_ORDER_MODIFIERS}")
    space = consume_state_space(op)
    action = op.require_modifier("init inval arrive arrive_drop expect_tx complete_tx test_wait try_wait pending_count")
    if action == "pending_count":
        op.write((op.read(1) & _MBARRIER_COUNT_MASK).to(U32))
    elif action.endswith("wait"):
        op.function.call_runtime("yield_thread", None, False)
        expected_phase = op.read(2, U32).to(U64) & 1 if op.consume_modifier("parity") else op.read(2) >> 63
        op.consume_operand(op.operand_count - 1)
        op.write(~(emit_operand_pointer(op, 1, space, 8, is_write=False).load(U64) >> 63).equals(expected_phase))
    elif action.startswith("arrive"):
        count = op.read(2, U32).to(U64) if op.operand_count > 2 else 1
        arrivals, transaction_bytes = (1, count) if op.consume_modifier("expect_tx") else (count, 0)
        op.write(
            _update_mbarrier(
                emit_operand_pointer(op, 1, space, 8, is_write=True),
                arrivals,
                transaction_bytes,
                action == "arrive_drop",
            )
        )
    elif action == "inval":
        emit_operand_pointer(op, 0, space, 8, is_write=True).store(op.builder.create_constant(U64, -1))
    else:
        pointer, count = emit_operand_pointer(op, 0, space, 8, is_write=True), op.read(1, U32).to(U64)
        if action == "init":
            pointer.store((count & _MBARRIER_COUNT_MASK) * (1 + (1 << 20)))
        else:
            _update_mbarrier(pointer, transaction_bytes=count if action == "expect_tx" else -count)


@register_handler("cp", "b64", arity=(0, 1))
def emit_cp_async(op: InstructionContext) -> None:
    """Copies complete synchronously in the simulator, so the commit and wait forms have no effect."""
    op.require_modifier("async")
    consume_cache_hints(op)
    bulk = op.consume_modifier("bulk")
    if op.consume_modifier("commit_group wait_group wait_all"):
        op.consume_modifier("read")
        for index in range(op.operand_count):
            op.consume_operand(index)
    elif op.consume_modifier("mbarrier"):
        op.require_modifier("arrive")
        _update_mbarrier(
            emit_operand_pointer(op, 0, consume_state_space(op), 8, is_write=True),
            int(bool(op.consume_modifier("noinc"))),
        )
    elif bulk:
        _emit_bulk_copy(op)
    else:
        _emit_non_bulk_copy(op)


def _emit_non_bulk_copy(op: InstructionContext) -> None:
    size, builder = op.consume_operand(2), op.builder
    if size not in (4, 8, 16) or not isinstance(size, int):
        raise PtxError(f"the copy size must be 4, 8 or 16, not {size}")
    target = emit_operand_pointer(op, 0, consume_state_space(op), size, is_write=True)
    source, space = read_address(op, op.consume_operand(1), consume_state_space(op))
    source_size = builder.create_constant(U32, size)
    if (op.operand_count > 3 and "L2::cache_hint" not in op.instruction.opcode) or op.operand_count > 4:
        size_operand = op.consume_operand(3)
        limit = op.function.read_symbol(size_operand) if isinstance(size_operand, str) else op.read(3, U32)
        source_size = source_size.replace_where(limit, 0) if limit.type == PRED else limit.to(U32)
    copy_type = U8.with_width(8 * size)
    target.store(builder.create_constant(copy_type, 0))
    with builder.emit_if(source_size >= size):
        target.store(emit_checked_access(op, source, space, size, is_write=False).load(copy_type))
    with builder.emit_if(source_size < size, is_unlikely=True):
        for offset in range(size - 1):
            with builder.emit_if(source_size > offset):
                (target + offset).store(emit_checked_access(op, source + offset, space, 1, is_write=False).load(U8))


def _emit_bulk_copy(op: InstructionContext) -> None:
    builder, chunk_type = op.builder, U8.with_width(128)
    uses_mbarrier = op.require_modifier("mbarrier::complete_tx::bytes bulk_group") != "bulk_group"
    target, target_space = read_address(op, op.consume_operand(0), consume_state_space(op))
    source, source_space = read_address(op, op.consume_operand(1), consume_state_space(op))
    size = op.read(2, U32).to(U64)
    entry_block = builder.block
    loop_block = builder.create_name()
    latch_block = builder.create_name()
    next_offset = builder.create_name()
    builder.branch_to_block(loop_block)
    offset = builder.emit_value(U64, f"phi i64 [0, %{entry_block}], [%{next_offset}, %{latch_block}]")
    with builder.emit_if(offset < size):
        data = emit_checked_access(op, source + offset, source_space, 16, is_write=False).load(chunk_type)
        emit_checked_access(op, target + offset, target_space, 16, is_write=True).store(data)
        builder.branch_to_block(latch_block)
        builder.emit(f"%{next_offset} = add {offset}, 16")
        builder.terminate_block(f"br label %{loop_block}")
    if uses_mbarrier:
        _update_mbarrier(emit_operand_pointer(op, 3, "shared", 8, is_write=True), transaction_bytes=-size)

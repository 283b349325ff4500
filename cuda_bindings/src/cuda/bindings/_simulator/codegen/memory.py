# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Handlers for loads, stores, atomics and address conversions. `emit_checked_access` validates each access."""

from ..executor.grid import LOCAL_WINDOW, RANK_SHIFT, SHARED_WINDOW, AccessFlags, ThreadWord
from ..ptx.syntax import Address, Operand, PtxError
from . import floats
from .instruction import BIT_TYPES, HALF_TYPES, INTEGER_TYPES, NARROW_FORMATS, InstructionContext, register_handler
from .ir import PTR, U32, U64, Type, Value
from .layout import PARAMETER_WINDOW

STATE_SPACES = "global shared shared::cta shared::cluster local const param param::entry param::func"
SCOPES = "cta cluster gpu sys"
CACHE_HINTS = (
    "ca cg cs lu cv wb wt nc weak L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate "
    "L2::evict_normal L2::evict_first L2::evict_last L2::64B L2::128B L2::256B"
)
_DATA_TYPES = f"b8 u8 s8 b128 f32 f64 {BIT_TYPES} {INTEGER_TYPES}"
_WINDOWS = {"shared": SHARED_WINDOW, "local": LOCAL_WINDOW}
_STATE_SPACE_ACCESS = {
    "": AccessFlags.IN_GLOBAL | AccessFlags.IN_SHARED | AccessFlags.IN_LOCAL,
    "shared": AccessFlags.IN_SHARED,
    "local": AccessFlags.IN_LOCAL,
}


def consume_state_space(op: InstructionContext) -> str:
    """Consume and return the state space modifier, or "" for a generic address."""
    return op.consume_modifier(STATE_SPACES).partition(":")[0]


def consume_cache_hints(op: InstructionContext) -> None:
    op.ignore_modifiers(CACHE_HINTS)
    if op.consume_modifier("L2::cache_hint"):
        op.consume_operand(op.operand_count - 1)


def read_address(op: InstructionContext, operand: Operand, space: str) -> tuple[Value, str]:
    """Return the address in a `[...]` operand and its state space, which defaults to that of the base variable."""
    if not isinstance(operand, Address):
        raise PtxError(f"expected an address in brackets, got {operand}")
    if variable := op.function.find_variable(operand.base):
        space = "local" if id(variable) in op.function.frame.offsets else space or variable.space
    address = op.function.read_operand(operand if operand.base else operand.offset, U64)
    return (address.to(U32).to(U64) if space in _WINDOWS else address), space


def emit_operand_pointer(op: InstructionContext, index: int, space: str, size: int, is_write: bool) -> Value:
    """Return a host pointer to the `size` bytes that operand `index` addresses."""
    operand = op.consume_operand(index)
    if isinstance(operand, Address) and (variable := op.function.find_variable(operand.base)):
        is_in_bounds = 0 <= operand.offset <= variable.size - size
        if (
            is_in_bounds
            and variable.space == space == "param"
            and not (is_write and op.function.is_kernel_parameter(variable))
        ):
            return op.function.get_variable_pointer(variable) + operand.offset
    return emit_checked_access(op, *read_address(op, operand, space), size, is_write)


def emit_checked_access(op: InstructionContext, address: Value, space: str, size: int, is_write: bool) -> Value:
    function, builder = op.function, op.builder
    access = _STATE_SPACE_ACCESS.get(space, AccessFlags.IN_GLOBAL) | AccessFlags.WRITES * is_write
    location_index = function.add_location(size, access)
    generic_address = address + _WINDOWS[space] if space in _WINDOWS else address
    if space == "local":
        is_cache_miss = (address + size > function.load_thread_word(ThreadWord.LOCAL_TOP)) | (address & size - 1 > 0)
        pointer = function.load_thread_word(ThreadWord.LOCAL, PTR) + address
    else:
        start, count, host = (
            (function.load_thread_word(ThreadWord.ACCESS_CACHE, PTR) + 24 * location_index + field_offset).load(U64)
            for field_offset in (0, 8, 16)
        )
        offset = generic_address - start
        # Rotation moves misaligned low bits to the top, so one comparison checks both bounds and the alignment.
        is_cache_miss = offset.call_intrinsic("fshr", offset, offset.coerce(size.bit_length() - 1)) >= count
        pointer = (
            function.load_thread_word(ThreadWord.SHARED, PTR) + host
            if space == "shared"
            else host.cast("inttoptr", PTR)
        )
        pointer += offset
    hit_block = builder.block
    with builder.emit_if(is_cache_miss, is_unlikely=True):
        translated_pointer = function.call_runtime(
            "translate_address", PTR, location_index, generic_address, size, access
        )
        miss_block = builder.block
    return builder.emit_value(
        PTR, f"phi ptr [{pointer.name}, %{hit_block}], [{translated_pointer.name}, %{miss_block}]"
    )


def _consume_vector_operand(op: InstructionContext, index: int) -> list[Operand]:
    operand = op.consume_operand(index)
    if not (vector := op.consume_modifier("v2 v4 v8")):
        return [operand]
    if not isinstance(operand, list) or len(operand) != int(vector[1]):
        raise PtxError(f"expected a vector of {vector[1]} elements")
    return operand


def _emit_element_pointers(op: InstructionContext, index: int, count: int, is_write: bool) -> list[Value]:
    """Consume the modifiers of a load or store, and return a host pointer to each of its `count` elements."""
    consume_cache_hints(op)
    op.ignore_modifiers(f"mmio {SCOPES}")
    if op.consume_modifier("volatile relaxed acquire release"):
        # Yield so that the lanes of a warp run in lockstep, as warp-synchronous code with volatile memory expects.
        op.function.call_runtime("yield_thread", None, is_write)
    size = op.type.bits // 8
    pointer = emit_operand_pointer(op, index, consume_state_space(op), size * count, is_write)
    return [pointer + size * position for position in range(count)]


@register_handler("ld ldu", _DATA_TYPES)
def emit_load(op: InstructionContext) -> None:
    targets = _consume_vector_operand(op, 0)
    for target, pointer in zip(targets, _emit_element_pointers(op, 1, len(targets), is_write=False), strict=True):
        op.function.write_operand(target, pointer.load(op.type))


@register_handler("st", _DATA_TYPES)
def emit_store(op: InstructionContext) -> None:
    sources = _consume_vector_operand(op, 1)
    for source, pointer in zip(sources, _emit_element_pointers(op, 0, len(sources), is_write=True), strict=True):
        pointer.store(op.function.read_operand(source, op.type))


@register_handler("atom red", f"b128 f32 f64 {BIT_TYPES} {INTEGER_TYPES} {HALF_TYPES}")
def emit_atomic(op: InstructionContext) -> None:
    # The load and store are atomic because one host thread runs all kernels and does not yield between them.
    op.ignore_modifiers(f"relaxed acquire release acq_rel noftz {SCOPES}")
    consume_cache_hints(op)
    operation = op.require_modifier("add inc dec min max and or xor exch cas")
    address_index = op.name == "atom"
    space = consume_state_space(op)
    sources = _consume_vector_operand(op, address_index + 1)
    target = op.consume_operand(0) if address_index else "_"
    results = target if isinstance(target, list) and len(sources) > 1 else [target] * len(sources)
    if len(results) != len(sources):
        raise PtxError("the destination and the source differ in length")
    size = op.type.bits // 8
    pointer = emit_operand_pointer(op, address_index, space, size * len(sources), is_write=True)
    for position, (result, source) in enumerate(zip(results, sources, strict=True)):
        element = pointer + size * position
        old = element.load(op.type)
        new = _compute_atomic_result(op, operation, space, old, op.function.read_operand(source, op.type))
        element.store(new)
        op.function.write_operand(result, old)
    if address_index and operation not in ("min", "max"):
        # An atomic that leaves memory unchanged may be a spin lock, so yield to the thread that holds the lock.
        with op.builder.emit_if(new.bits.equals(old.bits)):
            op.function.call_runtime("yield_thread", None, False)


def _compute_atomic_result(op: InstructionContext, operation: str, space: str, old: Value, value: Value) -> Value:
    name = op.type_names[0]
    if name in NARROW_FORMATS or op.type.kind == "f":
        if operation not in ("add", "min", "max"):
            op.raise_unsupported()
        ftz = name == "f32" and space != "shared"
        pairs = zip(floats.unpack_lanes(old, name, ftz), floats.unpack_lanes(value, name, ftz), strict=True)
        lanes = [a + b if operation == "add" else floats.select_min_or_max(a, b, operation == "min") for a, b in pairs]
        return floats.pack_lanes(lanes, name, ftz=ftz)
    match operation:
        case "inc":
            return (old + 1).replace_where(old >= value, 0)
        case "dec":
            return (old - 1).replace_where(old.equals(0) | (old > value), value)
        case "min":
            return old.min(value)
        case "max":
            return old.max(value)
        case "exch":
            return value
        case "cas":
            return old.replace_where(old.equals(value), op.read(3))
    return old.apply_binary(operation, value)


@register_handler("cvta", "u32 u64")
def emit_cvta(op: InstructionContext) -> None:
    window = _WINDOWS.get(op.require_modifier(STATE_SPACES).partition(":")[0], 0)
    address = op.read(1).to(U64)
    op.write((address - window if op.consume_modifier("to") else address + window).to(op.type))


@register_handler("isspacep")
def emit_isspacep(op: InstructionContext) -> None:
    space, address = op.require_modifier(STATE_SPACES), op.read(1, U64)
    windows = _WINDOWS | {"param": PARAMETER_WINDOW}
    in_window = {name: (address >> 32).equals(window >> 32) for name, window in windows.items()}
    if space == "global":
        op.write(~(in_window["shared"] | in_window["local"]))
    elif space in ("shared", "shared::cta"):
        op.write(
            in_window["shared"]
            & _get_cluster_rank(op, address).equals(op.function.load_thread_word(ThreadWord.RANK).to(U32))
        )
    elif (base_space := space.partition(":")[0]) in in_window:
        op.write(in_window[base_space])
    else:
        op.raise_unsupported()


def _get_cluster_rank(op: InstructionContext, address: Value) -> Value:
    tag = address.to(U32) >> RANK_SHIFT
    return (tag - 1).replace_where(tag.equals(0), op.function.load_thread_word(ThreadWord.RANK).to(U32))


@register_handler("getctarank", "u32 u64")
def emit_getctarank(op: InstructionContext) -> None:
    op.consume_modifier("shared::cluster")
    op.write(_get_cluster_rank(op, op.read(1)))


@register_handler("mapa", "u32 u64")
def emit_mapa(op: InstructionContext) -> None:
    op.consume_modifier("shared::cluster")
    rank = op.read(2, U32)
    tag = (rank.min(254) + 1).replace_where(rank.equals(op.function.load_thread_word(ThreadWord.RANK).to(U32)), 0)
    op.write(op.read(1) & ~(255 << RANK_SHIFT) | tag.to(Type("u", op.type.bits)) << RANK_SHIFT)


@register_handler("membar fence prefetch prefetchu applypriority griddepcontrol pmevent")
def emit_no_op(op: InstructionContext) -> None:
    """These have no effect: memory is sequentially consistent and uncached, and dependent grids run in sequence."""
    op.modifiers.clear()
    for index in range(op.operand_count):
        op.consume_operand(index)

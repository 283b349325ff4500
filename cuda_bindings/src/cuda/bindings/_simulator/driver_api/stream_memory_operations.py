# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Stream Memory Operations section of cuda.h."""

import ctypes
from collections.abc import Callable
from typing import Any

from ..model.commands import poll_until, run_action
from ..model.errors import raise_not_supported, raise_unless
from ..model.state import state
from ..model.stream import Stream
from .dispatch import export_as


def _create_value_accessor(stream: Stream, address: int, value_type: Any) -> Callable[[], Any]:
    if stream.capture:
        raise_not_supported("capturing a stream memory operation")
    raise_unless(not address % ctypes.sizeof(value_type))

    def get_value() -> Any:
        (allocation,) = state.address_space.iterate_allocations(address, ctypes.sizeof(value_type))
        return value_type.from_address(allocation.host_address + address - allocation.start)

    get_value()
    return get_value


def _define_memory_operations(bits: int, value_type: Any) -> None:
    @export_as(f"cuStreamWriteValue{bits}_v2")
    def write_value(stream: Stream, address: int, value: int, flags: int) -> None:
        raise_unless(flags <= 1)
        get_value = _create_value_accessor(stream, address, value_type)
        stream.enqueue(run_action(lambda: setattr(get_value(), "value", value)))

    @export_as(f"cuStreamWaitValue{bits}_v2")
    def wait_for_value(stream: Stream, address: int, value: int, flags: int) -> None:
        raise_unless(flags <= 3)
        get_value = _create_value_accessor(stream, address, value_type)

        def is_satisfied() -> object:
            current_value = get_value().value
            is_greater_or_equal = (current_value - value) % (1 << bits) < 1 << bits - 1
            return (
                is_greater_or_equal,
                current_value == value,
                current_value & value,
                ~(current_value | value) % (1 << bits),
            )[flags]

        stream.enqueue(poll_until(is_satisfied))


_define_memory_operations(32, ctypes.c_uint32)
_define_memory_operations(64, ctypes.c_uint64)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""PTX special registers, such as `%tid.x`, `%laneid` and `%clock64`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ..executor.grid import ThreadWord
from .ir import U32, U64, Value

if TYPE_CHECKING:
    from .function import FunctionCompiler

# Registers that have the same value in every thread. The launch supplies them as named constants.
_LAUNCH_CONSTANT_REGISTERS = re.compile(
    r"%((ntid|nctaid|nclusterid|cluster_nctaid)\.[xyz]|cluster_nctarank|is_explicit_cluster|nsmid|nwarpid|gridid"
    r"|envreg[12]|(dynamic|total)_smem_size|reserved_smem_offset_(begin|end|cap|0|1))"
)


def read_special_register(function: FunctionCompiler, name: str) -> Value | None:
    """Return the value of the special register `name`, or None if it is not simulated."""
    if _LAUNCH_CONSTANT_REGISTERS.fullmatch(name):
        return function.load_launch_constant(name)
    builder = function.builder
    match name.split("."):
        case ["%tid" | "%ctaid" | "%clusterid" | "%cluster_ctaid" as register, "x" | "y" | "z" as axis]:
            position = function.load_thread_word(
                (ThreadWord.TID if register == "%tid" else ThreadWord.CTAID) + "xyz".index(axis)
            )
            if "cluster" not in register:
                return position
            size = function.load_launch_constant(f"%cluster_nctaid.{axis}")
            return position / size if register == "%clusterid" else position % size
        case ["%cluster_ctarank"]:
            return function.load_thread_word(ThreadWord.RANK)
        case ["%laneid"]:
            return read_lane_id(function)
        case ["%warpid"]:
            return function.load_thread_word(ThreadWord.INDEX) >> 5
        case ["%smid"]:
            return function.load_thread_word(ThreadWord.CTAID) % function.load_launch_constant("%nsmid")
        case ["%lanemask_eq" | "%lanemask_lt" | "%lanemask_le" | "%lanemask_gt" | "%lanemask_ge"]:
            lane_bit = builder.create_constant(U32, 1) << read_lane_id(function)
            lower_lanes = lane_bit - 1
            return {
                "eq": lane_bit,
                "lt": lower_lanes,
                "le": lower_lanes | lane_bit,
                "gt": ~(lower_lanes | lane_bit),
                "ge": ~lower_lanes,
            }[name[-2:]]
        case ["%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo"]:
            return builder.call(U64, "simulator.get_nanoseconds")
        case ["%clock_hi" | "%globaltimer_hi"]:
            return builder.call(U64, "simulator.get_nanoseconds") >> 32
        case ["WARP_SZ"]:
            return builder.create_constant(U32, 32)
    return None


def read_lane_id(function: FunctionCompiler) -> Value:
    return function.load_thread_word(ThreadWord.INDEX).to(U32) & 31

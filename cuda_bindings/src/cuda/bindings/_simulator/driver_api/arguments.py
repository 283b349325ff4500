# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reads and writes the pointer arguments of driver functions."""

import ctypes
import itertools
from typing import TYPE_CHECKING, Any, TypeAlias

from ..model.errors import raise_unless
from ..model.graph import Edges, Node
from ..model.state import state

if TYPE_CHECKING:
    Pointer: TypeAlias = ctypes._Pointer[Any]
else:
    Pointer = ctypes._Pointer


EDGE_DATA_SIZE = 8  # sizeof(CUgraphEdgeData)
# Maps a `struct` format character, as used in PROTOTYPES, to its ctypes type.
SCALAR_TYPES: dict[str, Any] = {
    **{"b": ctypes.c_int8, "h": ctypes.c_int16, "i": ctypes.c_int32, "q": ctypes.c_int64, "f": ctypes.c_float},
    **{"B": ctypes.c_uint8, "H": ctypes.c_uint16, "I": ctypes.c_uint32, "Q": ctypes.c_uint64},
}


def read_array(array: "Pointer | None", count: int) -> list[int]:
    raise_unless(array or not count, detail="an array argument is NULL, but its count is not 0")
    return [*array[:count]] if array else []


def store_scalar(address: int, type_code: str, value: int) -> None:
    """Write `value` to a `void*` output parameter. `type_code` is its `struct` format character."""
    raise_unless(address, detail="the output pointer is NULL")
    SCALAR_TYPES[type_code].from_address(address).value = value


def store_string(address: int, size: int, text: str) -> None:
    raise_unless(address and size > 0)
    data = text.encode()[: size - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


def intern_c_string(text: bytes) -> int:
    """Return the address of a C string equal to `text` that is valid until the process exits."""
    return ctypes.cast(ctypes.c_char_p(state.interned_strings.setdefault(text, text)), ctypes.c_void_p).value or 0


def read_edges(nodes: Pointer | None, edge_data_address: int, count: int) -> Edges:
    edges = dict(
        zip(map(Node.from_handle, read_array(nodes, count)), read_edge_data(edge_data_address, count), strict=True)
    )
    raise_unless(len(edges) == count, detail="the dependency list contains a duplicate node")
    return edges


def read_edge_data(address: int, count: int) -> list[bytes]:
    data = ctypes.string_at(address, count * EDGE_DATA_SIZE) if address else b""
    return [data[index * EDGE_DATA_SIZE :][:EDGE_DATA_SIZE].rstrip(b"\0") for index in range(count)]


def read_batch_groups(first_indices: Pointer, group_count: int, count: int) -> list[range]:
    """Return the indices of each group in a batch of `count` operations. `first_indices` must ascend from 0."""
    bounds = [*read_array(first_indices, group_count), count]
    raise_unless(group_count and not bounds[0] and bounds == sorted(set(bounds)))
    return [range(start, stop) for start, stop in itertools.pairwise(bounds)]

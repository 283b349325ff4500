# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""copy_batch(), and the validation of the arguments of batch functions."""

from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core._memory.memcpy_batch cimport copy_allocations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cuda.core._memory.copy_options import CopyOptions

if TYPE_CHECKING:
    from cuda.core._stream import Stream

cdef object DEFAULT_OPTIONS = CopyOptions()


def copy_batch(
    stream: Stream,
    srcs: Sequence[Buffer],
    dsts: Sequence[Buffer],
    *,
    options: CopyOptions | Sequence[CopyOptions] | None = None,
) -> None:
    """Copy each buffer of `srcs` to the buffer at the same index of `dsts`, with the result of sequential copies.

    `options` is one CopyOptions for all copies, or a sequence with one per copy.
    """
    cdef tuple sources = get_allocations(srcs, "copy_batch"), targets = get_allocations(dsts, "copy_batch")
    if len(sources) != len(targets):
        raise ValueError(f"copy_batch: srcs length {len(sources)} does not match dsts length {len(targets)}")
    options = DEFAULT_OPTIONS if options is None else options
    copy_allocations(stream, sources, targets, broadcast_argument(options, len(sources), "copy_batch: options"))


cdef tuple get_allocations(object buffers, str operation):
    if not isinstance(buffers, (list, tuple)) and not isinstance(buffers, Sequence):
        raise TypeError(f"{operation}: expected a sequence of Buffers, not a {type(buffers).__name__}")
    if not buffers:
        raise ValueError(f"{operation}: empty buffers sequence")
    allocations = []
    for buffer in buffers:
        if not isinstance(buffer, Buffer):
            raise TypeError(f"{operation}: item {len(allocations)} is a {type(buffer).__name__}, not a Buffer")
        allocations.append(get_allocation(<Buffer>buffer))
    return tuple(allocations)


cdef list broadcast_argument(object value, Py_ssize_t count, str name):
    """Return a list of `count` values. `value` is a sequence of that length, or a single value to repeat."""
    if type(value) is CopyOptions or not isinstance(value, Sequence):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} length {len(value)} does not match the {count} buffers")
    return list(value)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Shape and stride arithmetic for StridedLayout. Most functions return a list with one (extent, stride) per axis."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

IntTuple: TypeAlias = tuple[int, ...]
Axes: TypeAlias = list[tuple[int, int]]


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise ValueError(f"Invalid axis: {axis} is out of range for {rank} dimensions")
    return axis % rank


def normalize_distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    normalized = [normalize_axis(axis, rank) for axis in axes]
    if len(set(normalized)) != len(normalized):
        raise ValueError(f"An axis appears multiple times in {axes}")
    return normalized


def normalize_strides(shape: IntTuple, strides: IntTuple) -> IntTuple:
    """Return `strides`, or all zeros if `shape` has no elements."""
    return (0,) * len(shape) if 0 in shape else strides


def normalize_permutation(axes: Sequence[int], rank: int) -> list[int]:
    if len(axes) != rank:
        raise ValueError(f"A permutation must list each of the {rank} axes once, but got {axes}")
    return normalize_distinct_axes(axes, rank)


def compute_dense_strides(shape: IntTuple, stride_order: str | IntTuple) -> IntTuple:
    rank = len(shape)
    if isinstance(stride_order, str):
        if stride_order not in ("C", "F"):
            raise ValueError(f"The stride_order must be 'C', 'F', or a permutation tuple, not {stride_order!r}")
        stride_order = tuple(range(rank))[:: 1 if stride_order == "C" else -1]
    strides, next_stride = [0] * rank, 1
    for axis in reversed(normalize_permutation(stride_order, rank)):
        strides[axis], next_stride = next_stride, next_stride * shape[axis]
    return normalize_strides(shape, tuple(strides))


def compute_stride_order(shape: IntTuple, strides: IntTuple) -> IntTuple:
    return tuple(sorted(range(len(shape)), key=lambda axis: (-abs(strides[axis]), -shape[axis])))


def is_unique(shape: IntTuple, strides: IntTuple) -> bool:
    max_offset = 0
    for axis in reversed(compute_stride_order(shape, strides)):
        if shape[axis] > 1 and abs(strides[axis]) <= max_offset:
            return 0 in shape
        max_offset += (shape[axis] - 1) * abs(strides[axis])
    return True


def permute_axes(shape: IntTuple, strides: IntTuple, axes: IntTuple) -> Axes:
    return [(shape[axis], strides[axis]) for axis in normalize_permutation(axes, len(shape))]


def compute_merge_mask(shape: IntTuple, strides: IntTuple) -> int:
    """Return a mask in which bit i is set if axis i can be merged into axis i - 1."""
    return sum(1 << axis for axis in range(1, len(shape)) if strides[axis - 1] == strides[axis] * shape[axis])


def flatten_axes(shape: IntTuple, strides: IntTuple, mask: int) -> Axes:
    axes: Axes = []
    mask = compute_merge_mask(shape, strides) & (mask or 0)
    for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
        axes.append((extent * (axes.pop()[0] if mask >> axis & 1 else 1), stride))
    return axes or [(1, 1)]


def squeeze_axes(shape: IntTuple, strides: IntTuple, _: None = None) -> Axes:
    return [(0, 0)] if 0 in shape else [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]


def unsqueeze_axes(shape: IntTuple, strides: IntTuple, new_axes: IntTuple) -> Axes:
    axes = list(zip(shape, strides, strict=True))
    for axis in sorted(normalize_distinct_axes(new_axes, len(shape) + len(new_axes))):
        axes.insert(axis, (1, math.prod(axes[axis]) if axis < len(axes) else axes[-1][1] if axes else 1))
    return axes


def reshape_axes(shape: IntTuple, strides: IntTuple, new_shape: IntTuple) -> Axes:
    volume, extents = math.prod(shape), [operator.index(extent) for extent in new_shape]
    if extents.count(-1) == 1 and (specified_volume := -math.prod(extents)) > 0:
        extents[extents.index(-1)] = volume // specified_volume
    if math.prod(extents) != volume or min(extents, default=0) < 0:
        raise ValueError(f"The original volume {volume} and that of the new shape {new_shape} must be equal")
    if not volume:
        return [(extent, 0) for extent in extents]
    squeezed = squeeze_axes(shape, strides)
    merged_axes = flatten_axes(tuple(axis[0] for axis in squeezed), tuple(axis[1] for axis in squeezed), -1)
    axes: Axes = []
    remaining_extent, stride = merged_axes.pop()
    for extent in reversed(extents):
        if remaining_extent == 1 and extent > 1:
            remaining_extent, stride = merged_axes.pop()
        if remaining_extent % extent:
            raise ValueError(f"Layout strides {strides} are incompatible with the new shape {new_shape}")
        axes.insert(0, (extent, stride))
        remaining_extent, stride = remaining_extent // extent, stride * extent
    return axes


def broadcast_axes(shape: IntTuple, strides: IntTuple, new_shape: IntTuple) -> Axes:
    added_rank = len(new_shape) - len(shape)
    if added_rank < 0 or any(old not in (1, new) for old, new in zip(shape, new_shape[added_rank:], strict=True)):
        raise ValueError(f"The shape {shape} cannot be broadcast to {new_shape}")
    existing_axes = [
        (new, stride if old == new else 0)
        for old, new, stride in zip(shape, new_shape[added_rank:], strides, strict=True)
    ]
    return [(extent, 0) for extent in new_shape[:added_rank]] + existing_axes


def slice_axes(shape: IntTuple, strides: IntTuple, slices: Any) -> tuple[IntTuple, IntTuple, int]:
    """Return the shape, the strides and the element offset that result from indexing with `slices`."""
    slices = slices if isinstance(slices, tuple) else (slices,)
    if len(slices) > len(shape):
        raise ValueError(f"There are {len(slices)} indices for {len(shape)} dimensions")
    extents, new_strides, offset = [], [], 0
    for axis, (index, extent, stride) in enumerate(zip(slices, shape, strides, strict=False)):
        if isinstance(index, slice):
            selected = range(extent)[index]
            extents.append(len(selected))
            new_strides.append(stride * selected.step)
            offset += stride * selected.start if selected else 0
        elif -extent <= operator.index(index) < extent:
            offset += stride * (operator.index(index) % extent)
        else:
            raise ValueError(f"Invalid index: {index} out of range for axis {axis} with extent {extent}")
    return (*extents, *shape[len(slices) :]), (*new_strides, *strides[len(slices) :]), offset


def repack_axis(
    layout: Any, strides: IntTuple, itemsize: int, address: int, axis: int, keep_dim: bool
) -> tuple[IntTuple, IntTuple, int]:
    """Return the shape, the strides and the slice offset of `layout` with elements of `itemsize` bytes."""
    axis, old_itemsize = normalize_axis(axis, layout.ndim), layout.itemsize
    if itemsize <= 0 or itemsize.bit_count() != 1:
        raise ValueError(f"itemsize must be a power of two, not {itemsize}")
    if strides[axis] != 1:
        raise ValueError(f"The axis {axis} stride must be 1, got {strides[axis]}.")
    if itemsize > old_itemsize and address % itemsize:
        raise ValueError(f"The data pointer ({address}) must be aligned to the packed itemsize ({itemsize}).")

    def rescale(element_count: int, name: str) -> int:
        if element_count * old_itemsize % itemsize:
            raise ValueError(
                f"The {name}, {element_count * old_itemsize} bytes, must be divisible by the new itemsize, {itemsize}"
            )
        return int(element_count * old_itemsize // itemsize)

    shape = list(layout.shape)
    shape[axis] = rescale(shape[axis], f"extent of axis {axis}")
    new_strides = [
        1 if index == axis else rescale(stride, f"stride of axis {index}") for index, stride in enumerate(strides)
    ]
    if shape[axis] == 1 and not keep_dim:
        del shape[axis], new_strides[axis]
    return tuple(shape), tuple(new_strides), rescale(layout.slice_offset, "slice offset")

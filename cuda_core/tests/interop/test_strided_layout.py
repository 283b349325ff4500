# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""_StridedLayout against NumPy, on seeded chains of transformations."""

import random

import numpy as np
import pytest
from cuda.core._layout import _StridedLayout


def compute_offsets(layout):
    """Return the offset of each element, computed from the shape, strides and slice offset of `layout`."""
    indices = np.indices(layout.shape)
    axis_offsets = (index * stride for index, stride in zip(indices, layout.strides, strict=True))
    return sum(axis_offsets, np.full(layout.shape, layout.slice_offset))


def apply_random_transform(rng, layout, array):
    operation = rng.choice(["slice", "slice", "permute", "squeeze", "unsqueeze", "broadcast", "reshape", "flatten"])
    if operation == "slice":
        slices = [slice(rng.choice([None, 1]), None, rng.choice([1, 2, -1])) for _ in array.shape]
        index = tuple(
            -1 if extent and rng.random() < 0.15 else item for extent, item in zip(array.shape, slices, strict=True)
        )
        return layout[index], array[(*index, ...)]
    if operation == "permute":
        order = tuple(rng.sample(range(array.ndim), array.ndim))
        return layout.permuted(order), array.transpose(order)
    if operation == "squeeze" and array.size:
        return layout.squeezed(), array.squeeze()
    if operation == "unsqueeze":
        axis = rng.randrange(-array.ndim - 1, array.ndim + 1)
        return layout.unsqueezed(axis), np.expand_dims(array, axis)
    if operation == "broadcast":
        shape = (2, *(3 if extent == 1 else extent for extent in array.shape))
        return layout.broadcast_to(shape), np.broadcast_to(array, shape)
    if operation == "reshape" and array.size:
        shape = (-1, rng.choice([n for n in (1, 2, 3, 4, 6) if array.size % n == 0]))
        try:
            reshaped = array.reshape(shape)
            is_view = np.shares_memory(reshaped, array)
            return layout.reshaped(shape), reshaped
        except ValueError:
            assert not is_view
    flat = layout.flattened()
    return flat, array.reshape(flat.shape)


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("seed", range(4))
def test_transformations_select_same_elements_as_numpy(seed):
    rng = random.Random(seed)
    for _ in range(100):
        shape = tuple(rng.randint(1, 4) for _ in range(rng.randint(1, 4)))
        layout, array = _StridedLayout.dense(shape, 8), np.arange(np.prod(shape)).reshape(shape)
        for _ in range(4):
            layout, array = apply_random_transform(rng, layout, array)
            assert (layout.shape, compute_offsets(layout).tolist()) == (array.shape, array.tolist())
            assert (layout.is_contiguous_c, layout.is_contiguous_f) == (array.flags["C"], array.flags["F"])
            if array.size:
                assert layout.offset_bounds == (array.min(), array.max())
                assert not layout.is_unique or len(np.unique(array)) == array.size


def test_dense_layout_follows_stride_order():
    layout = _StridedLayout.dense((2, 3, 4), 4, (2, 0, 1))
    assert (layout.strides, layout.stride_order, layout.is_dense) == ((3, 1, 6), (2, 0, 1), True)
    assert (layout[::-1].to_dense(), layout.to_dense("F").strides_in_bytes) == (layout, (4, 8, 24))
    assert (layout[1].required_size_in_bytes(), layout[1].is_dense) == (96, False)


def test_repacking_rescales_strides_and_offset():
    layout = _StridedLayout.dense((2, 3, 4), 4)
    assert (layout.repacked(1).strides, layout[1].repacked(8).slice_offset) == ((48, 16, 1), 6)
    assert layout.repacked(16, keep_dim=False) == _StridedLayout.dense((2, 3), 16)
    assert [layout.max_compatible_itemsize(data_ptr=address) for address in (0, 8, 4)] == [16, 8, 4]
    with pytest.raises(ValueError, match="stride must be 1"):
        layout.repacked(8, axis=0)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""StridedLayout: the mapping from the indices of an array to element offsets."""

cimport cython
from cpython.number cimport PyNumber_Index
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

import math

from cuda.core._interop import layout_transforms

cdef extern from *:
    bint multiply_overflows "__builtin_mul_overflow"(int64_t first, int64_t second, int64_t* product) noexcept


@cython.no_gc
@cython.freelist(8)
cdef class StridedLayout:
    """A shape and strides in elements (None means C-contiguous). The first element is at `slice_offset`."""

    def __init__(
        self, shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int, divide_strides: bool = False
    ) -> None:
        """If `divide_strides` is true, `strides` is in bytes and is divided by `itemsize`."""
        initialize_layout(self, shape, strides, itemsize, divide_strides)

    @classmethod
    def dense(cls, shape: tuple[int, ...], itemsize: int, stride_order: str | tuple[int, ...] = "C") -> StridedLayout:
        """Return a contiguous layout. `stride_order` is "C", "F", or the axes from largest to smallest stride."""
        cdef StridedLayout layout = StridedLayout(shape, None, itemsize)
        layout.strides = layout_transforms.compute_dense_strides(layout.shape, stride_order)
        return layout

    @classmethod
    def dense_like(cls, other: StridedLayout, stride_order: str | tuple[int, ...] = "K") -> StridedLayout:
        """Return dense() with the shape and itemsize of `other`. "K" selects the stride order of `other`."""
        return cls.dense(other.shape, other.itemsize, other.stride_order if stride_order == "K" else stride_order)

    def to_dense(self, stride_order: str | tuple[int, ...] = "K") -> StridedLayout:
        return StridedLayout.dense_like(self, stride_order)

    def reshaped(self, shape: tuple[int, ...]) -> StridedLayout:
        """Return a layout of the same elements, in C order, with the new `shape`. One extent may be -1."""
        return transform_layout(self, layout_transforms.reshape_axes, shape)

    def permuted(self, axis_order: tuple[int, ...]) -> StridedLayout:
        return transform_layout(self, layout_transforms.permute_axes, axis_order)

    def flattened(self, start_axis: int = 0, end_axis: int = -1, mask: int | None = None) -> StridedLayout:
        """Merge adjacent axes where possible, from `start_axis` to `end_axis` or as selected by `mask`.

        `mask` has the format of flattened_axis_mask().
        """
        if mask is None and self.shape:
            first = layout_transforms.normalize_axis(start_axis, self.ndim)
            last = layout_transforms.normalize_axis(end_axis, self.ndim)
            mask = sum([<object>1 << axis for axis in range(first + 1, last + 1)])
        return transform_layout(self, layout_transforms.flatten_axes, mask)

    def flattened_axis_mask(self) -> int:
        """Return a mask in which bit i is set if axis i can be merged into axis i - 1."""
        return layout_transforms.compute_merge_mask(self.shape, get_explicit_strides(self))

    def squeezed(self) -> StridedLayout:
        return transform_layout(self, layout_transforms.squeeze_axes, None)

    def unsqueezed(self, axis: int | tuple[int, ...]) -> StridedLayout:
        """Return a layout with a new axis of extent 1 at each index `axis` of the result."""
        return transform_layout(self, layout_transforms.unsqueeze_axes, axis if isinstance(axis, tuple) else (axis,))

    def broadcast_to(self, shape: tuple[int, ...]) -> StridedLayout:
        return transform_layout(self, layout_transforms.broadcast_axes, StridedLayout(shape, None, self.itemsize).shape)

    def sliced(self, slices: int | slice | tuple[int | slice, ...]) -> StridedLayout:
        shape, strides, offset = layout_transforms.slice_axes(self.shape, get_explicit_strides(self), slices)
        return create_layout(
            shape, layout_transforms.normalize_strides(shape, strides), self.itemsize, self.slice_offset + offset
        )

    def __getitem__(self, slices: int | slice | tuple[int | slice, ...]) -> StridedLayout:
        return self.sliced(slices)

    def repacked(self, itemsize: int, data_ptr: int = 0, axis: int = -1, keep_dim: bool = True) -> StridedLayout:
        """Return a layout of the same bytes with elements of `itemsize` bytes, merged or split along `axis`."""
        if itemsize == self.itemsize:
            return self
        shape, strides, offset = layout_transforms.repack_axis(
            self, get_explicit_strides(self), itemsize, data_ptr, axis, keep_dim
        )
        return create_layout(shape, strides, itemsize, offset)

    def max_compatible_itemsize(self, max_itemsize: int = 16, data_ptr: int = 0, axis: int = -1) -> int:
        """Return the largest itemsize, up to `max_itemsize`, that repacked() accepts."""
        if max_itemsize < self.itemsize or max_itemsize.bit_count() != 1:
            raise ValueError(f"max_itemsize must be a power of two >= {self.itemsize}, not {max_itemsize}")
        layout_transforms.normalize_axis(axis, self.ndim)
        while max_itemsize > self.itemsize:
            try:
                return self.repacked(max_itemsize, data_ptr, axis).itemsize
            except ValueError:
                max_itemsize //= 2
        return self.itemsize

    def required_size_in_bytes(self) -> int:
        """Return the number of bytes from offset 0 to the end of the element with the highest offset."""
        low, high = self.offset_bounds
        if low < 0:
            raise ValueError(f"{self} has elements at negative offsets, before the start of its memory")
        return (high + 1) * self.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

    @property
    def strides_in_bytes(self) -> tuple[int, ...] | None:
        return None if self.strides is None else tuple([stride * self.itemsize for stride in self.strides])

    @property
    def slice_offset_in_bytes(self) -> int:
        return self.slice_offset * self.itemsize

    @property
    def stride_order(self) -> tuple[int, ...]:
        """The axes, from the largest stride to the smallest."""
        return layout_transforms.compute_stride_order(self.shape, get_explicit_strides(self))

    @property
    def is_contiguous_c(self) -> bool:
        return is_contiguous_layout(self, True)

    @property
    def is_contiguous_f(self) -> bool:
        return is_contiguous_layout(self, False)

    @property
    def is_contiguous_any(self) -> bool:
        """Whether some permutation of the axes is C-contiguous."""
        return (
            is_contiguous_layout(self, True)
            or is_contiguous_layout(self, False)
            or is_contiguous_layout(self.permuted(self.stride_order), True)
        )

    @property
    def is_dense(self) -> bool:
        return self.slice_offset == 0 and self.is_contiguous_any

    @property
    def is_unique(self) -> bool:
        """True only if no two elements share an offset."""
        return layout_transforms.is_unique(self.shape, get_explicit_strides(self))

    @property
    def offset_bounds(self) -> tuple[int, int]:
        """The minimum and maximum element offsets, or (0, -1) if there are no elements."""
        if 0 in self.shape:
            return 0, -1
        low = high = self.slice_offset
        for extent, stride in zip(self.shape, get_explicit_strides(self)):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high

    @property
    def min_offset(self) -> int:
        return self.offset_bounds[0]

    @property
    def max_offset(self) -> int:
        return self.offset_bounds[1]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StridedLayout):
            return NotImplemented
        return (self.shape, self.strides, self.itemsize, self.slice_offset) == (
            other.shape, other.strides, other.itemsize, other.slice_offset
        )

    def __repr__(self) -> str:
        offset = f", _slice_offset={self.slice_offset}" if self.slice_offset else ""
        return f"StridedLayout(shape={self.shape}, strides={self.strides}, itemsize={self.itemsize}{offset})"


_StridedLayout = StridedLayout  # The name of this class in NVIDIA's package.


cdef StridedLayout create_layout(tuple shape, tuple strides, object itemsize, object offset):
    cdef StridedLayout layout = StridedLayout.__new__(StridedLayout)
    layout.shape, layout.strides, layout.itemsize, layout.slice_offset = shape, strides, itemsize, offset
    return layout


cdef StridedLayout transform_layout(StridedLayout layout, object transform, object argument):
    axes = transform(layout.shape, get_explicit_strides(layout), argument)
    shape, strides = tuple([axis[0] for axis in axes]), tuple([axis[1] for axis in axes])
    return create_layout(
        shape, layout_transforms.normalize_strides(shape, strides), layout.itemsize, layout.slice_offset
    )


cdef StridedLayout initialize_layout(
    StridedLayout layout, object shape, object strides, object itemsize, bint strides_are_bytes
):
    """Validate the arguments and initialize `layout` with them. If `layout` is None, return a new layout."""
    cdef int64_t size, extent, total_size, axis_size = 0
    cdef Py_ssize_t axis
    cdef bint is_too_large = False
    if layout is None:
        layout = StridedLayout.__new__(StridedLayout)
    layout.shape, layout.strides = to_int_tuple(shape), None
    layout.itemsize, layout.slice_offset = PyNumber_Index(itemsize), 0
    total_size = size = layout.itemsize
    if size <= 0:
        raise ValueError(f"itemsize must be positive, not {itemsize}")
    if strides is not None:
        layout.strides = to_element_strides(strides, size) if strides_are_bytes else to_int_tuple(strides)
        if len(layout.strides) != len(layout.shape):
            raise ValueError(f"Strides must have the same length as shape: {layout.strides}, {layout.shape}")
    for axis in range(len(layout.shape)):
        extent = layout.shape[axis]
        if extent < 0:
            raise ValueError(f"Extents must be non-negative, not {layout.shape}")
        is_too_large |= multiply_overflows(total_size, extent or 1, &total_size)
        if strides is not None:
            is_too_large |= multiply_overflows(extent, layout.strides[axis], &axis_size)
            is_too_large |= multiply_overflows(axis_size, size, &axis_size)
    if is_too_large:
        raise OverflowError(f"{layout} spans more than 2**63 bytes")
    return layout


cdef tuple to_int_tuple(object values):
    cdef tuple result = tuple(values)
    for value in result:
        if type(value) is not int:
            return tuple([PyNumber_Index(item) for item in result])
    return result


cdef tuple to_element_strides(object strides, int64_t itemsize):
    cdef int64_t stride
    cdef Py_ssize_t axis
    cdef tuple byte_strides = to_int_tuple(strides), element_strides = PyTuple_New(len(byte_strides))
    for axis in range(len(byte_strides)):
        stride = byte_strides[axis]
        if stride % itemsize:
            raise ValueError(f"strides must be divisible by itemsize, but strides={strides} and itemsize={itemsize}")
        element_stride = <object>(stride // itemsize)
        Py_INCREF(element_stride)
        PyTuple_SET_ITEM(element_strides, axis, element_stride)
    return element_strides


cdef tuple get_explicit_strides(StridedLayout layout):
    """Return the strides of `layout`, computing the C-contiguous strides if `layout.strides` is None."""
    if layout.strides is not None:
        return layout.strides
    strides, stride = [], 1
    for extent in reversed(layout.shape):
        strides.append(stride)
        stride *= extent
    return tuple(strides[::-1])


cdef bint is_contiguous_layout(StridedLayout layout, bint is_c_order) except -1:
    """Return whether `layout` is C-contiguous if `is_c_order`, or else whether it is Fortran-contiguous."""
    cdef Py_ssize_t index, axis, rank = len(layout.shape)
    cdef int64_t extent, expected_stride = 1
    cdef bint strides_match = True
    if is_c_order and layout.strides is None:
        return True
    cdef tuple strides = get_explicit_strides(layout)
    for index in range(rank):
        axis = rank - 1 - index if is_c_order else index
        extent = layout.shape[axis]
        strides_match &= extent == 1 or <int64_t>strides[axis] == expected_stride
        expected_stride *= extent
    return strides_match or expected_stride == 0

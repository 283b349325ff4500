# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tensor maps, which describe an array and its tiles to the Tensor Memory Accelerator (compute capability 9.0+)."""

from cpython.buffer cimport PyBuffer_FillInfo
from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t, uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport PyBufferProcs, read_small_int, set_type_buffer_procs
from cuda.core._interop.array_import cimport View, get_view_allocation
from cuda.core._layout cimport StridedLayout, get_explicit_strides
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.context_state cimport get_primary_context, pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.current_device cimport resolve_device_id

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from cuda.core._base.errors import convert_options, create_driver_error
from cuda.core._interop.numpy_dtypes import to_view_dtype
from cuda.core._memoryview import StridedMemoryView
from cuda.core._runtime import factories

if TYPE_CHECKING:
    from cuda.core._device import Device

cdef extern from *:
    """
    #define align_tensor_map(storage) ((void*)(((uintptr_t)(storage) + 127) & ~(uintptr_t)127))
    """
    void* align_tensor_map(char* storage) noexcept nogil

cdef enum:
    TENSOR_MAP_SIZE = 128
    MAX_RANK = 5
    MIN_IM2COL_RANK = 3

# The arguments that every cuTensorMapEncode function takes. Arrays are in the driver's order, innermost axis first.
cdef struct EncodingParameters:
    cy.CUtensorMapDataType data_type
    int rank
    void* address
    cy.cuuint64_t extents[MAX_RANK]
    cy.cuuint64_t strides[MAX_RANK]
    cy.cuuint32_t element_strides[MAX_RANK]
    cy.CUtensorMapInterleave interleave
    cy.CUtensorMapSwizzle swizzle
    cy.CUtensorMapL2promotion l2_promotion
    cy.CUtensorMapFloatOOBfill oob_fill


class TensorMapDataType(IntEnum):
    UINT8 = 0
    UINT16 = 1
    UINT32 = 2
    INT32 = 3
    UINT64 = 4
    INT64 = 5
    FLOAT16 = 6
    FLOAT32 = 7
    FLOAT64 = 8
    BFLOAT16 = 9
    FLOAT32_FTZ = 10
    TFLOAT32 = 11
    TFLOAT32_FTZ = 12


class TensorMapInterleave(IntEnum):
    NONE = 0
    INTERLEAVE_16B = 1
    INTERLEAVE_32B = 2


class TensorMapSwizzle(IntEnum):
    NONE = 0
    SWIZZLE_32B = 1
    SWIZZLE_64B = 2
    SWIZZLE_128B = 3


class TensorMapL2Promotion(IntEnum):
    NONE = 0
    L2_64B = 1
    L2_128B = 2
    L2_256B = 3


class TensorMapOOBFill(IntEnum):
    NONE = 0
    NAN_REQUEST_ZERO_FMA = 1


class TensorMapIm2ColWideMode(IntEnum):
    W = 0
    W128 = 1


cdef tuple ITEM_SIZES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)
cdef tuple MODE_OPTIONS = (
    ("interleave", TensorMapInterleave),
    ("swizzle", TensorMapSwizzle),
    ("l2_promotion", TensorMapL2Promotion),
    ("oob_fill", TensorMapOOBFill),
)
cdef tuple UNIT_STRIDES = tuple([(1,) * rank for rank in range(MAX_RANK + 1)])
cdef tuple CORNER_NAMES = ("pixel_box_lower_corner", "pixel_box_upper_corner")
# By the number of spatial axes: the corners of the pixel box lie in [-limit, limit).
cdef dict CORNER_LIMITS = {1: 32768, 2: 128, 3: 16}
cdef dict data_types = {}


@dataclass
class TensorMapDescriptorOptions:
    """`box_dim` is the tile shape and `element_strides` is the step along each axis, both in the array's axis order."""

    box_dim: tuple[int, ...]
    element_strides: tuple[int, ...] | None = None
    data_type: Any = None
    interleave: TensorMapInterleave = TensorMapInterleave.NONE
    swizzle: TensorMapSwizzle = TensorMapSwizzle.NONE
    l2_promotion: TensorMapL2Promotion = TensorMapL2Promotion.NONE
    oob_fill: TensorMapOOBFill = TensorMapOOBFill.NONE

    def __post_init__(self) -> None:
        self.box_dim = tuple(self.box_dim)
        self.element_strides = None if self.element_strides is None else tuple(self.element_strides)
        if self.data_type is not None and not isinstance(self.data_type, TensorMapDataType):
            self.data_type = to_view_dtype(self.data_type)
        for name, cls in MODE_OPTIONS:
            get_mode_value(getattr(self, name), name, cls)


cdef class TensorMapDescriptor:
    """A CUtensorMap from StridedMemoryView.as_tensor_map(). Pass it as a `const __grid_constant__` kernel argument."""

    # A CUtensorMap requires stricter alignment than a Python object has; align_tensor_map() locates it in `storage`.
    cdef char storage[2 * TENSOR_MAP_SIZE]
    cdef readonly Allocation _allocation
    cdef readonly bint _is_read_only  # whether a kernel must not store through the tensor map
    cdef StridedLayout layout
    cdef object dtype
    cdef str kind
    cdef tuple box  # the tile shape. For im2col, the numbers of pixels and channels.
    cdef int device_id, alignment

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise RuntimeError(
            "A TensorMapDescriptor cannot be constructed directly. Use StridedMemoryView.as_tensor_map()."
        )

    @classmethod
    def _from_tiled(
        cls, view: StridedMemoryView, box_dim: tuple[int, ...] | None = None, **keywords: Any
    ) -> TensorMapDescriptor:
        """Return view.as_tensor_map(box_dim, **keywords)."""
        return require_view(view).as_tensor_map(box_dim, **keywords)

    @classmethod
    def _from_im2col(
        cls,
        view: StridedMemoryView,
        pixel_box_lower_corner: tuple[int, ...],
        pixel_box_upper_corner: tuple[int, ...],
        channels_per_pixel: int,
        pixels_per_column: int,
        *,
        element_strides: tuple[int, ...] | None = None,
        data_type: Any = None,
        interleave: TensorMapInterleave = TensorMapInterleave.NONE,
        swizzle: TensorMapSwizzle = TensorMapSwizzle.NONE,
        l2_promotion: TensorMapL2Promotion = TensorMapL2Promotion.NONE,
        oob_fill: TensorMapOOBFill = TensorMapOOBFill.NONE,
    ) -> TensorMapDescriptor:
        """Return an im2col tensor map (cuTensorMapEncodeIm2col) of a view with the axes NWC, NHWC or NDHWC.

        Each corner has one offset for each spatial axis, in the view's axis order.
        """
        return create_im2col_map(
            view,
            (tuple(pixel_box_lower_corner), tuple(pixel_box_upper_corner)),
            channels_per_pixel,
            pixels_per_column,
            None,
            (None, element_strides, data_type, interleave, swizzle, l2_promotion, oob_fill),
        )

    @classmethod
    def _from_im2col_wide(
        cls,
        view: StridedMemoryView,
        pixel_box_lower_corner_width: int,
        pixel_box_upper_corner_width: int,
        channels_per_pixel: int,
        pixels_per_column: int,
        *,
        element_strides: tuple[int, ...] | None = None,
        data_type: Any = None,
        interleave: TensorMapInterleave = TensorMapInterleave.NONE,
        mode: TensorMapIm2ColWideMode = TensorMapIm2ColWideMode.W,
        swizzle: TensorMapSwizzle = TensorMapSwizzle.SWIZZLE_128B,
        l2_promotion: TensorMapL2Promotion = TensorMapL2Promotion.NONE,
        oob_fill: TensorMapOOBFill = TensorMapOOBFill.NONE,
    ) -> TensorMapDescriptor:
        """Return an im2col tensor map that loads along the W axis only (cuTensorMapEncodeIm2colWide)."""
        return create_im2col_map(
            view,
            ((pixel_box_lower_corner_width,), (pixel_box_upper_corner_width,)),
            channels_per_pixel,
            pixels_per_column,
            convert_mode(mode, TensorMapIm2ColWideMode),
            (None, element_strides, data_type, interleave, swizzle, l2_promotion, oob_fill),
        )

    def replace_address(self, tensor: object) -> None:
        """Set the address to that of `tensor`, which must have the same shape, strides and dtype.

        Kernels that were already launched continue to use the previous address.
        """
        view = tensor if isinstance(tensor, View) else StridedMemoryView.from_any_interface(tensor, -1)
        cdef StridedLayout layout = view._layout
        cdef uint64_t address = get_aligned_address(view, self.alignment)
        cdef Allocation allocation = get_view_allocation(<View>view)
        if 0 <= (<View>view).array.device_id != self.device_id:
            raise ValueError(
                f"the tensor map is for device {self.device_id}, but the array is on device {view.device_id}"
            )
        if (layout.shape, get_explicit_strides(layout), layout.itemsize) != (
            self.layout.shape, get_explicit_strides(self.layout), self.layout.itemsize
        ):
            raise ValueError(f"the tensor map describes {self.layout}, but the array has {layout}")
        cdef bint is_pushed = push_context_if_needed(get_primary_context(self.device_id))
        try:
            status = cy.cuTensorMapReplaceAddress(<cy.CUtensorMap*>align_tensor_map(self.storage), <void*>address)
        finally:
            pop_context_if_pushed(is_pushed)
        if status != cy.CUDA_SUCCESS:
            raise create_driver_error(status, "replacing the address of a tensor map")
        self._allocation, self._is_read_only = allocation, is_read_only_view(<View>view)

    @property
    def device(self) -> Device:
        return factories.Device(self.device_id)

    def __repr__(self) -> str:
        return f"<TensorMapDescriptor {self.kind} shape={self.layout.shape} box={self.box} dtype={self.dtype.name}>"


cdef int get_descriptor_buffer(object owner, Py_buffer* buffer, int flags) except -1:
    cdef void* tensor_map = align_tensor_map((<TensorMapDescriptor>owner).storage)
    return PyBuffer_FillInfo(buffer, owner, tensor_map, TENSOR_MAP_SIZE, 1, flags)


cdef PyBufferProcs buffer_slots
buffer_slots.bf_getbuffer = get_descriptor_buffer
set_type_buffer_procs(TensorMapDescriptor, &buffer_slots)


def create_tiled_map(view: Any, options: Any, keywords: tuple[Any, ...]) -> TensorMapDescriptor:
    """Encode a tiled tensor map of `view`. `keywords` has a value or None for each TensorMapDescriptorOptions field."""
    cdef EncodingParameters parameters
    cdef cy.cuuint32_t box[MAX_RANK]
    if options is not None:
        if any([value is not None for value in keywords]):
            raise TypeError("Specify either options or the individual tensor map arguments, not both")
        keywords = tuple(vars(convert_options(TensorMapDescriptorOptions, options)).values())
    if keywords[0] is None:
        raise TypeError("box_dim is required unless options is provided")
    cdef TensorMapDescriptor result = prepare_descriptor(<View?>view, keywords, 1, &parameters)
    result.kind, result.box = "tiled", tuple(keywords[0])
    read_axes(result.box, "box_dim", parameters.rank, 256, box)
    cdef size_t row_size = box[0] * <size_t>result.layout.itemsize
    cdef int swizzle = parameters.swizzle
    if not parameters.interleave and (row_size % 16 or (swizzle and row_size > 16U << swizzle)):
        limit = f", and at most the swizzle's {16 << swizzle}" if swizzle else ""
        raise ValueError(f"box_dim[-1] spans {row_size} bytes, but must span a multiple of 16{limit}")
    cdef bint is_pushed = push_context_if_needed(get_primary_context(result.device_id))
    try:
        status = cy.cuTensorMapEncodeTiled(
            <cy.CUtensorMap*>align_tensor_map(result.storage),
            parameters.data_type,
            parameters.rank,
            parameters.address,
            parameters.extents,
            parameters.strides,
            box,
            parameters.element_strides,
            parameters.interleave,
            parameters.swizzle,
            parameters.l2_promotion,
            parameters.oob_fill,
        )
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        raise create_encoding_error(status, result, "")
    return result


cdef TensorMapDescriptor create_im2col_map(
    object view,
    tuple corners,
    cy.cuuint32_t channel_count,
    cy.cuuint32_t pixel_count,
    object wide_mode,
    tuple keywords,
):
    """Encode an im2col tensor map, which is wide unless `wide_mode` is None. `corners` is (lower, upper)."""
    cdef EncodingParameters parameters
    cdef int offsets[2][MAX_RANK]
    cdef int index, axis
    modes = [convert_mode(value, option[1]) for value, option in zip(keywords[3:], MODE_OPTIONS, strict=True)]
    cdef TensorMapDescriptor result = prepare_descriptor(
        require_view(view), (*keywords[:3], *modes), MIN_IM2COL_RANK, &parameters
    )
    result.kind, result.box = "im2col" if wide_mode is None else "im2col_wide", (pixel_count, channel_count)
    cdef int axis_count = parameters.rank - 2 if wide_mode is None else 1
    for index in range(2):
        if len(corners[index]) != axis_count:
            raise ValueError(
                f"{CORNER_NAMES[index]} must have {axis_count} elements, one for each spatial axis, "
                f"not {len(corners[index])}"
            )
        for axis in range(axis_count):
            offsets[index][axis_count - 1 - axis] = PyNumber_Index(corners[index][axis])
    cdef bint is_pushed = push_context_if_needed(get_primary_context(result.device_id))
    try:
        if wide_mode is None:
            status = cy.cuTensorMapEncodeIm2col(
                <cy.CUtensorMap*>align_tensor_map(result.storage),
                parameters.data_type,
                parameters.rank,
                parameters.address,
                parameters.extents,
                parameters.strides,
                offsets[0],
                offsets[1],
                channel_count,
                pixel_count,
                parameters.element_strides,
                parameters.interleave,
                parameters.swizzle,
                parameters.l2_promotion,
                parameters.oob_fill,
            )
        else:
            status = cy.cuTensorMapEncodeIm2colWide(
                <cy.CUtensorMap*>align_tensor_map(result.storage),
                parameters.data_type,
                parameters.rank,
                parameters.address,
                parameters.extents,
                parameters.strides,
                offsets[0][0],
                offsets[1][0],
                channel_count,
                pixel_count,
                parameters.element_strides,
                parameters.interleave,
                <cy.CUtensorMapIm2ColWideMode><int>wide_mode,
                parameters.swizzle,
                parameters.l2_promotion,
                parameters.oob_fill,
            )
    finally:
        pop_context_if_pushed(is_pushed)
    if status != cy.CUDA_SUCCESS:
        raise create_encoding_error(status, result, describe_im2col_limit(result, corners, &parameters))
    return result


cdef TensorMapDescriptor prepare_descriptor(View view, tuple keywords, int min_rank, EncodingParameters* parameters):
    """Validate `view` and `keywords` other than box_dim, fill `parameters`, and return a descriptor to encode into."""
    cdef TensorMapDescriptor result = TensorMapDescriptor.__new__(TensorMapDescriptor)
    cdef StridedLayout layout = view._layout
    cdef int modes[4]
    cdef int index, rank = len(layout.shape)
    for index in range(4):
        mode = keywords[3 + index]
        modes[index] = 0 if mode is None else get_mode_value(mode, MODE_OPTIONS[index][0], MODE_OPTIONS[index][1])
    parameters.interleave, parameters.swizzle = <cy.CUtensorMapInterleave>modes[0], <cy.CUtensorMapSwizzle>modes[1]
    parameters.l2_promotion = <cy.CUtensorMapL2promotion>modes[2]
    parameters.oob_fill = <cy.CUtensorMapFloatOOBfill>modes[3]
    result.alignment = 32 if modes[0] == cy.CU_TENSOR_MAP_INTERLEAVE_32B else 16
    parameters.address, parameters.rank = <void*>get_aligned_address(view, result.alignment), rank
    if not min_rank <= rank <= MAX_RANK:
        raise ValueError(f"Tensor rank must be between {min_rank} and {MAX_RANK}, not {rank}")
    result.dtype, result.layout = resolve_data_type(keywords[2], view, layout), layout
    parameters.data_type = <cy.CUtensorMapDataType><int>result.dtype
    result.device_id = view.array.device_id if view.array.device_id >= 0 else resolve_device_id(None)
    element_strides = UNIT_STRIDES[rank] if keywords[1] is None else tuple(keywords[1])
    read_axes(element_strides, "element_strides", rank, 8, parameters.element_strides)
    read_layout(layout, result.alignment, parameters.extents, parameters.strides)
    result._allocation, result._is_read_only = get_view_allocation(view), is_read_only_view(view)
    return result


cdef object create_encoding_error(cy.CUresult status, TensorMapDescriptor descriptor, str exceeded_limit):
    remedy = exceeded_limit if status == cy.CUDA_ERROR_INVALID_VALUE else ""
    if status == cy.CUDA_ERROR_NOT_SUPPORTED:
        capability = "10.0" if descriptor.kind == "im2col_wide" else "9.0"
        remedy = f"This kind of tensor map requires compute capability {capability} or later."
    return create_driver_error(status, f"encoding {descriptor}", remedy)


cdef str describe_im2col_limit(TensorMapDescriptor descriptor, tuple corners, EncodingParameters* parameters):
    """Return a message that names the documented limit that an argument exceeds, or an empty string."""
    pixel_count, channel_count = descriptor.box
    limit = CORNER_LIMITS[len(corners[0])]
    for name, corner in zip(CORNER_NAMES, corners, strict=True):
        if min(corner) < -limit or max(corner) >= limit:
            return f"{name} is {corner}, but each offset must be in [{-limit}, {limit - 1}]."
    for extent, lower, upper in zip(descriptor.layout.shape[-2::-1], corners[0][::-1], corners[1][::-1], strict=False):
        if extent - lower + upper <= 0:
            return f"The corners {corners[0]} and {corners[1]} leave an empty pixel box."
    if not 1 <= channel_count <= 256:
        return f"channels_per_pixel is {channel_count}, but must be in [1, 256]."
    if not 1 <= pixel_count <= 1024:
        return f"pixels_per_column is {pixel_count}, but must be in [1, 1024]."
    row_size, swizzle_size = channel_count * descriptor.layout.itemsize, 16 << parameters.swizzle
    if parameters.swizzle and not parameters.interleave and row_size > swizzle_size:
        return f"channels_per_pixel spans {row_size} bytes, but must span at most the swizzle's {swizzle_size}."
    return ""


cdef View require_view(object view):
    if not isinstance(view, View):
        raise TypeError(f"view must be a StridedMemoryView, not {type(view).__name__}")
    return <View>view


cdef inline bint is_read_only_view(View view) noexcept:
    return view.array.is_read_only or view.array.is_immutable


cdef object convert_mode(object value, object cls):
    return value if type(value) is cls else cls(PyNumber_Index(value))


cdef int get_mode_value(object value, str name, object cls) except -1:
    if not isinstance(value, cls):
        raise TypeError(f"{name} must be a {cls.__name__}, not {type(value).__name__}")
    return value


cdef uint64_t get_aligned_address(object view, int alignment) except? 0:
    if (<View?>view).array.device_id < 0 and not view.is_device_accessible:
        raise ValueError("The tensor must be device-accessible. Copy it to the device.")
    cdef uint64_t address = (<View>view).array.address
    if address % alignment:
        raise ValueError(f"The tensor must be {alignment}-byte aligned, but it is at {address:#x}")
    return address


cdef object resolve_data_type(object data_type, object view, StridedLayout layout):
    if data_type is None or not isinstance(data_type, TensorMapDataType):
        dtype = view.dtype if data_type is None else to_view_dtype(data_type)
        if dtype is None:
            raise ValueError("the view has no dtype, so data_type is required")
        data_type = data_types.get(dtype)
        if data_type is None:
            name = dtype.name.upper()
            if name not in TensorMapDataType.__members__ or not dtype.isnative:
                raise ValueError(
                    f"A tensor map does not support dtype {dtype}. Pass an unsigned data_type of the same size."
                )
            data_type = data_types[dtype] = TensorMapDataType[name]
    if ITEM_SIZES[data_type] != layout.itemsize:
        raise ValueError(
            f"{data_type.name} has {ITEM_SIZES[data_type]} bytes, but the array's itemsize is {layout.itemsize}"
        )
    return data_type


cdef int read_axes(tuple values, str name, int rank, int max_value, cy.cuuint32_t* result) except -1:
    """Validate the per-axis `values`, and store them in `result` in the driver's order, innermost axis first."""
    cdef int axis
    cdef int64_t value = 0
    if len(values) != rank:
        raise ValueError(f"{name} must have {rank} elements, one for each axis, not {len(values)}")
    for axis in range(rank):
        if not read_small_int(PyNumber_Index(values[axis]), &value) or not 1 <= value <= max_value:
            raise ValueError(f"{name}[{axis}] must be in [1, {max_value}], not {values[axis]}")
        result[rank - 1 - axis] = value
    return 0


cdef int read_layout(StridedLayout layout, int alignment, cy.cuuint64_t* extents, cy.cuuint64_t* strides) except -1:
    cdef tuple element_strides = get_explicit_strides(layout)
    cdef int axis, last_axis = len(element_strides) - 1
    cdef int64_t stride
    if 0 in layout.shape or (element_strides[last_axis] != 1 and layout.shape[last_axis] != 1):
        raise ValueError(f"a tensor map requires a non-empty array whose last stride is 1, not {layout}")
    for axis in range(last_axis + 1):
        extents[last_axis - axis] = layout.shape[axis]
        if axis < last_axis:
            stride = <int64_t>element_strides[axis] * <int64_t>layout.itemsize
            if stride < 0 or stride % alignment:
                raise ValueError(f"axis {axis} has a stride of {stride} bytes, which must be a multiple of {alignment}")
            strides[last_axis - 1 - axis] = stride
    return 0

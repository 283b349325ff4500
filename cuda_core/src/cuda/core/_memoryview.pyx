# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""StridedMemoryView: a strided view of a Buffer or of another library's array."""

from cuda.core._base.dlpack cimport kDLCPU
from cuda.core._interop.array_import cimport get_view_allocation
from cuda.core._interop.dtype_info cimport NO_DLPACK_CODE, DtypeInfo, get_dtype_info
from cuda.core._interop.view_export cimport export_view
from cuda.core._interop.view_import cimport (
    StridedView,
    apply_layout,
    get_layout,
    parse_stream_ptr,
    read_any_interface,
    read_buffer,
    read_cuda_interface,
    read_dlpack,
    read_host_interface,
)
from cuda.core._layout cimport StridedLayout, initialize_layout, is_contiguous_layout
from cuda.core._memory.buffer cimport Buffer, copy_bytes
from cuda.core._memory.dlpack_export cimport check_export_arguments
from cuda.core._runtime.allocation cimport Allocation, require_valid_allocation
from cuda.core._runtime.context_state cimport pop_context_if_pushed, push_context_if_needed
from cuda.core._runtime.ordering cimport record_implicit_use, wait_for_pending_uses
from cuda.core._runtime.stream_state cimport StreamState, is_capturing
from cuda.core._stream cimport bind_stream, wrap_stream_state

import math
import warnings
from typing import TYPE_CHECKING, Any

from cuda.core._interop.dlpack_exchange import create_exchange_capsule
from cuda.core._interop.numpy_dtypes import dtype_from_dlpack
from cuda.core._base.errors import MissingProtocolError
from cuda.core._runtime import factories

if TYPE_CHECKING:
    import numpy as np

    from cuda.core._stream import Stream
    from cuda.core._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions

# The dtype for each DLPack (code, bits, lanes), packed into one integer.
cdef dict dtypes = {}


cdef class StridedMemoryView(StridedView):
    """The address, shape, strides and dtype of an array. The view retains the array.

    `stream_ptr` is the stream that will use the memory; it is made to wait for the producer's stream. -1 disables this
    ordering. `stream_ptr` is ignored for host memory.
    """

    __dlpack_c_exchange_api__ = create_exchange_capsule(StridedMemoryView)
    # An earlier name of the attribute, which NVIDIA's package also has.
    __c_dlpack_exchange_api__ = __dlpack_c_exchange_api__

    def __init__(self, obj: object = None, stream_ptr: int | None = None) -> None:
        warnings.warn(
            "Constructing a StridedMemoryView directly is deprecated. Use from_any_interface().",
            DeprecationWarning,
            stacklevel=1,
        )
        if obj is not None:
            read_any_interface(self, obj, parse_stream_ptr(stream_ptr))

    @classmethod
    def from_dlpack(cls, obj: object, stream_ptr: int | None = None) -> StridedMemoryView:
        cdef StridedMemoryView view = create_view(cls)
        if not read_dlpack(view, obj, parse_stream_ptr(stream_ptr)):
            raise MissingProtocolError(f"a {type(obj).__name__} does not support DLPack")
        return view

    @classmethod
    def from_cuda_array_interface(cls, obj: object, stream_ptr: int | None = None) -> StridedMemoryView:
        return read_cuda_interface(create_view(cls), obj, parse_stream_ptr(stream_ptr))

    @classmethod
    def from_array_interface(cls, obj: object) -> StridedMemoryView:
        """Create a view of host memory from NumPy's `__array_interface__`."""
        return read_host_interface(create_view(cls), obj)

    @classmethod
    def from_any_interface(cls, obj: object, stream_ptr: int | None = None) -> StridedMemoryView:
        """Create a view through DLPack if `obj` supports it, or else through the CUDA array interface."""
        return read_any_interface(create_view(cls), obj, parse_stream_ptr(stream_ptr))

    @classmethod
    def from_buffer(
        cls,
        buffer: Buffer,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None = None,
        *,
        itemsize: int | None = None,
        dtype: Any = None,
        is_readonly: bool = False,
    ) -> StridedMemoryView:
        """Create a view of `buffer`, with `strides` in elements. The view retains the memory if `buffer` is closed.

        The exception is a Buffer of a user-defined MemoryResource, whose close() invalidates its views.
        """
        cdef StridedMemoryView view = create_view(cls)
        if not isinstance(buffer, Buffer):
            raise TypeError(f"buffer must be a Buffer, not {type(buffer).__name__}")
        if dtype is None and itemsize is None:
            raise ValueError("Either itemsize or dtype must be specified")
        cdef DtypeInfo dtype_info = None if dtype is None else get_dtype_info(dtype, True)
        itemsize = dtype_info.size if itemsize is None else itemsize
        read_buffer(view, <Buffer>buffer, initialize_layout(None, shape, strides, itemsize, False))
        view.array.is_read_only = is_readonly
        return apply_layout(view, view.layout, dtype_info)

    def view(self, layout: StridedLayout | None = None, dtype: Any = None) -> StridedMemoryView:
        """Return a view of the same memory with another `layout` or `dtype`.

        The slice offset of `layout` is relative to the address of the original view.
        """
        if layout is None and dtype is None:
            return self
        cdef StridedMemoryView view = create_view(type(self))
        view.array, view.base, view.base_layout = self.array, self.base, self.base_layout
        view.allocation = get_view_allocation(self)
        view.exporting_obj, view.device_type, view.ordinal = self.exporting_obj, self.device_type, self.ordinal
        dtype = self.dtype if dtype is None else dtype
        dtype_info = None if dtype is None else get_dtype_info(dtype, True)
        return apply_layout(view, get_layout(self) if layout is None else <StridedLayout?>layout, dtype_info)

    def as_tensor_map(
        self,
        box_dim: tuple[int, ...] | None = None,
        *,
        options: TensorMapDescriptorOptions | None = None,
        element_strides: tuple[int, ...] | None = None,
        data_type: Any = None,
        interleave: Any = None,
        swizzle: Any = None,
        l2_promotion: Any = None,
        oob_fill: Any = None,
    ) -> TensorMapDescriptor:
        """Return a tiled tensor map, configured by `options` or by keywords that name its fields."""
        global create_tiled_map
        if create_tiled_map is None:
            from cuda.core import _tensor_map

            create_tiled_map = _tensor_map.create_tiled_map
        keywords = box_dim, element_strides, data_type, interleave, swizzle, l2_promotion, oob_fill
        return create_tiled_map(self, options, keywords)

    def copy_from(
        self, other: StridedMemoryView, stream: Stream, allocator: object = None, blocking: bool | None = None
    ) -> None:
        """Copy `other` into this view. Both must have the same shape and dtype and be contiguous in the same order.

        The copy is asynchronous unless `blocking` is true, which is the default if either view is in host memory.
        """
        copy_view(self, <StridedMemoryView?>other, stream, blocking, False)

    def copy_to(
        self,
        other: StridedMemoryView,
        stream: Stream | None = None,
        allocator: object = None,
        blocking: bool | None = None,
    ) -> None:
        """Like other.copy_from(self). If `stream` is None, use the default stream, after pending uses of both views."""
        cdef bint is_implicit = stream is None
        copy_view(
            <StridedMemoryView?>other,
            self,
            factories.Device().default_stream if is_implicit else stream,
            blocking,
            is_implicit,
        )

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Export the view. The consumer's `stream` waits for the producer and for the recorded uses of the view."""
        if copy or dl_device is not None:
            check_export_arguments(self.__dlpack_device__(), dl_device, copy)
        return export_view(self, max_version, stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device_type, self.ordinal

    @property
    def ptr(self) -> int:
        """The address of the first element."""
        if self.allocation is not None:
            require_valid_allocation(self.allocation)
        return self.array.address

    @property
    def shape(self) -> tuple[int, ...]:
        return get_layout(self).shape

    @property
    def strides(self) -> tuple[int, ...] | None:
        """The strides in elements, or None for a C-contiguous layout."""
        return get_layout(self).strides

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(get_layout(self).shape)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """The element type, or None for a view of a Buffer that was created without a dtype."""
        if self.cached_dtype is None and self.code != NO_DLPACK_CODE and self.layout is not None:
            key = self.code << 24 | self.bits << 16 | self.lanes
            dtype = dtypes.get(key)
            if dtype is None:
                dtype = dtypes.setdefault(key, dtype_from_dlpack(self.code, self.bits, self.lanes))
            self.cached_dtype = dtype
        return self.cached_dtype

    @property
    def device_id(self) -> int:
        """The device ordinal, or -1 for host memory that is not device-accessible."""
        return self.ordinal if self.device_type > kDLCPU else -1

    @property
    def is_device_accessible(self) -> bool:
        return self.device_type > kDLCPU

    @property
    def readonly(self) -> bool:
        return self.array.is_read_only != 0

    @property
    def _layout(self) -> StridedLayout:
        return get_layout(self)

    def __repr__(self) -> str:
        if self.layout is None:
            return "<StridedMemoryView uninitialized>"
        return (
            f"<StridedMemoryView ptr={self.array.address:#x} shape={self.shape} strides={self.strides} "
            f"dtype={format_dtype(self)} device_id={self.device_id} readonly={self.readonly}>"
        )


cdef object create_tiled_map = None  # imported on first use


cdef inline StridedMemoryView create_view(object cls):
    return StridedMemoryView.__new__(StridedMemoryView) if cls is StridedMemoryView else cls.__new__(cls)


cdef str format_dtype(StridedMemoryView view):
    try:
        return str(view.dtype)
    except NotImplementedError:
        return f"DLPack code {view.code}, {view.lanes} x {view.bits} bits"


cdef int copy_view(
    StridedMemoryView target, StridedMemoryView source, object stream, object blocking, bint is_implicit
) except -1:
    cdef StridedLayout target_layout = get_layout(target), source_layout = get_layout(source)
    cdef StreamState stream_state
    if (target_layout.shape, target_layout.itemsize, target.dtype) != (
        source_layout.shape, source_layout.itemsize, source.dtype
    ):
        raise ValueError(f"a copy requires the same shape and dtype: cannot copy {source} to {target}")
    if target.array.is_read_only:
        raise ValueError(f"the destination is read-only: {target}")
    if target.array.is_immutable:
        raise ValueError(f"the destination is a view of a JAX array, which is immutable: {target}")
    if not (
        target_layout.is_contiguous_any
        and is_contiguous_layout(source_layout.permuted(target_layout.stride_order), True)
    ):
        raise NotImplementedError(
            f"a copy requires views that are contiguous in the same order: cannot copy {source_layout} to "
            f"{target_layout}"
        )
    stream_state = bind_stream(stream, max(target.device_id, source.device_id, 0))
    cdef Allocation target_allocation = get_view_allocation(target), source_allocation = get_view_allocation(source)
    cdef size_t target_offset = target.array.address - target_allocation.address
    cdef size_t source_offset = source.array.address - source_allocation.address
    if is_implicit:
        wait_for_pending_uses(stream_state, target_allocation)
        wait_for_pending_uses(stream_state, source_allocation)
    copy_bytes(stream_state, target_allocation, source_allocation, target_offset, source_offset, source.array.size)
    if is_implicit and not is_capturing(stream_state):
        record_implicit_use(target_allocation, stream_state, stream_state.submitted_sequence)
        record_implicit_use(source_allocation, stream_state, stream_state.submitted_sequence)
    if target_allocation.is_view and target_allocation.adapter is not None:
        target_allocation.adapter.mark_written([target_allocation.framework_array])
    if blocking or (blocking is None and kDLCPU in (target.device_type, source.device_type)):
        # A default stream refers to the current context.
        is_pushed = push_context_if_needed(stream_state.context)
        try:
            wrap_stream_state(stream_state).sync()
        finally:
            pop_context_if_pushed(is_pushed)
    return 0

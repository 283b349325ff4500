# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Initialization of a StridedMemoryView from DLPack, an array interface or a Buffer."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

cimport cuda.bindings.cydriver as cy
from cuda.core._base.dlpack cimport (
    DLPACK_FLAG_BITMASK_READ_ONLY,
    DLTensor,
    kDLCPU,
    kDLCUDA,
    kDLCUDAHost,
    kDLCUDAManaged,
)
from cuda.core._interop.array_import cimport (
    ArrayAdapter,
    ImportedDLPackTensor,
    Interface,
    check_dlpack_version,
    describe_element,
    find_array_reader,
    get_view_allocation,
    import_dlpack,
    is_extension_dtype,
    read_tensor,
)
from cuda.core._interop.dtype_info cimport NO_DLPACK_CODE, get_dtype_info
from cuda.core._layout cimport create_layout, initialize_layout, is_contiguous_layout, to_element_strides
from cuda.core._memory.buffer cimport get_allocation
from cuda.core._runtime.current_device cimport resolve_device_id
from cuda.core._runtime.process cimport check_status, ensure_driver_initialized
from cuda.core._runtime.stream_state cimport get_foreign_stream_state, order_handle_after, resolve_foreign_stream

import numpy as np

from cuda.core._interop.argument_errors import ArgumentError
from cuda.core._interop.numpy_dtypes import to_view_dtype

cdef extern from *:
    """
    /* The leading fields of PyArrayObject, whose layout is part of NumPy's C ABI. */
    typedef struct {
        PyObject_HEAD
        char* data;
        int ndim;
        int64_t *shape, *strides;
        PyObject *base, *dtype;
        int flags;
    } NumPyArray;
    """
    ctypedef struct NumPyArray:
        char* data
        int ndim
        int64_t* shape
        int64_t* strides
        PyObject* base
        PyObject* dtype
        int flags

cdef object ndarray = np.ndarray
cdef dict dtypes_by_typestr = {}
cdef enum:
    NO_STREAM_ORDERING = -1
    STREAM_UNSPECIFIED = -2
    NUMPY_WRITEABLE = 0x400
    MIN_CUDA_INTERFACE_VERSION = 2
    MIN_NUMPY_INTERFACE_VERSION = 3


cdef class StridedView(View):
    """The fields of StridedMemoryView, which the functions of this module initialize."""


def raise_unsupported_array_error(obj: object) -> None:
    raise BufferError(
        f"a {type(obj).__name__} does not support any data exchange protocol: DLPack or the CUDA array interface"
    )


cdef object convert_argument_error(object error):
    return error.builtin_type(f"the array {error}")


cdef int64_t parse_stream_ptr(object stream) except? -3:
    if stream is None:
        return STREAM_UNSPECIFIED
    if type(stream) is not int:
        stream = stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else int(stream)
    if stream < -1:
        raise ValueError(f"stream_ptr must be a stream handle or -1, not {stream}")
    return stream or cy.CU_STREAM_LEGACY


cdef int require_stream(int64_t stream) except -1:
    if stream == STREAM_UNSPECIFIED:
        raise BufferError("stream_ptr=None is ambiguous for device memory. Pass the stream that will use it, or -1.")
    return 0


cdef int wait_for_producer_stream(int64_t stream, size_t producer, int device_id) except -1:
    """Make `stream` wait for `producer`, unless exactly one of the two streams is capturing."""
    if stream == NO_STREAM_ORDERING or <size_t>stream == resolve_foreign_stream(producer):
        return 0
    return order_handle_after(<cy.CUstream><size_t>stream, get_foreign_stream_state(producer, device_id))


cdef StridedView read_any_interface(StridedView view, object obj, int64_t stream):
    if read_dlpack(view, obj, stream):
        return view
    interface = getattr(obj, "__cuda_array_interface__", None)
    if interface is None:
        raise_unsupported_array_error(obj)
    return read_cuda_interface_fields(view, obj, interface, stream)


cdef bint read_dlpack(StridedView view, object obj, int64_t stream) except -1:
    """Initialize `view` from `obj`, or return False if `obj` does not support DLPack.

    Arrays of NumPy and of frameworks with an adapter are read directly, with the same result as through a capsule.
    """
    if type(obj) is ndarray and read_numpy(view, obj):
        return True
    try:
        return read_dlpack_producer(view, obj, stream)
    except ArgumentError as error:
        raise convert_argument_error(error) from None


cdef inline bint read_dlpack_producer(StridedView view, object obj, int64_t stream) except -1:
    cdef ArrayAdapter adapter = find_array_reader(obj)
    if adapter is not None:
        read_with_adapter(view, obj, adapter)
        if view.device_type == kDLCUDA and stream != NO_STREAM_ORDERING:
            require_stream(stream)
            wait_for_producer_stream(stream, adapter.get_current_stream(view.ordinal), view.ordinal)
        elif view.device_type == kDLCUDAHost and stream >= 0 and adapter.is_active():
            device_id = resolve_device_id(None)
            wait_for_producer_stream(stream, adapter.get_current_stream(device_id), device_id)
    elif isinstance(obj, ndarray) and is_extension_dtype(obj.dtype):
        # NumPy exports only its own dtypes.
        read_capsule(view, obj.view(f"u{obj.itemsize}"), stream)
        view.exporting_obj = obj
        set_dtype(view, get_dtype_info(obj.dtype, True))
    elif hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__"):
        read_capsule(view, obj, stream)
    else:
        return False
    return True


cdef bint read_numpy(StridedView view, object obj) except -1:
    cdef NumPyArray* array = <NumPyArray*><void*>obj
    cdef int axis
    # Only the object that owns the memory can report whether it is pinned, so use DLPack if that is not an ndarray.
    if array.base != NULL and (type(<object>array.base) is not ndarray or (<NumPyArray*>array.base).base != NULL):
        return False
    cdef DtypeInfo dtype_info = get_dtype_info(<object>array.dtype, False)
    if dtype_info.code == NO_DLPACK_CODE:
        return False
    for axis in range(array.ndim):
        if array.strides[axis] % dtype_info.size:
            return False
    strides = to_scaled_tuple(array.strides, array.ndim, dtype_info.size) if array.ndim else None
    view.layout = create_layout(to_scaled_tuple(array.shape, array.ndim, 1), strides, dtype_info.size, 0)
    view.array.address, view.array.is_read_only = <uint64_t>array.data, not array.flags & NUMPY_WRITEABLE
    set_dtype(view, dtype_info)
    finish_external_view(view, obj, kDLCPU, 0)
    return True


cdef tuple to_scaled_tuple(int64_t* values, int count, int64_t divisor):
    """Return the first `count` of `values`, each divided by `divisor`."""
    cdef tuple result = PyTuple_New(count)
    cdef object value
    cdef int index
    for index in range(count):
        value = values[index] if divisor == 1 else values[index] // divisor
        Py_INCREF(value)
        PyTuple_SET_ITEM(result, index, value)
    return result


cdef int read_with_adapter(StridedView view, object obj, ArrayAdapter adapter) except -1:
    cdef DLTensor tensor
    cdef DtypeInfo dtype_info
    dtype = adapter.read_array(obj, &view.array, &tensor)
    if adapter.fills_tensor:
        set_from_tensor(view, obj, &tensor)
        if tensor.device.device_type != kDLCUDA and view.array.address and obj.is_pinned():
            view.device_type = kDLCUDAHost
        return 0
    dtype_info = get_dtype_info(dtype, True)
    view.layout = create_layout(obj.shape, to_element_strides(obj.strides, dtype_info.size) or None, dtype_info.size, 0)
    set_dtype(view, dtype_info)
    finish_external_view(view, obj, kDLCUDA, view.array.device_id)
    return 0


cdef int read_capsule(StridedView view, object obj, int64_t stream) except -1:
    device_type = obj.__dlpack_device__()[0]
    cdef bint is_on_host = device_type == kDLCPU or device_type == kDLCUDAHost
    if not is_on_host:
        if device_type != kDLCUDA and device_type != kDLCUDAManaged:
            raise BufferError(
                f"the array has DLPack device type {device_type}, which is neither a host nor a CUDA device type"
            )
        require_stream(stream)
    cdef ImportedDLPackTensor imported = import_dlpack(obj, None if is_on_host else <object>stream)
    read_tensor(imported.tensor, &view.array)
    view.array.is_read_only, view.array.is_immutable = imported.is_read_only, imported.is_immutable
    set_from_tensor(view, obj, imported.tensor)
    view.holder = imported
    if device_type == kDLCUDAHost:
        view.device_type = kDLCUDAHost
    # Share the Allocation of `obj`, so that uses of the view are recorded as uses of `obj`.
    if isinstance(obj, Buffer):
        view.allocation = get_allocation(<Buffer>obj)
    elif isinstance(obj, View):
        view.allocation = get_view_allocation(<View>obj)
    return 0


cdef ImportedDLPackTensor read_managed_tensor(StridedView view, DLManagedTensorVersioned* managed):
    """Initialize `view` from `managed`. Return the view's holder, which does not own `managed` yet."""
    cdef ImportedDLPackTensor imported = ImportedDLPackTensor.__new__(ImportedDLPackTensor)
    try:
        check_dlpack_version(managed)
        read_tensor(&managed.dl_tensor, &view.array)
    except ArgumentError as error:
        raise convert_argument_error(error) from None
    set_from_tensor(view, None, &managed.dl_tensor)
    view.holder, view.array.is_read_only = imported, managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY
    return imported


cdef int set_from_tensor(StridedView view, object obj, DLTensor* tensor) except -1:
    cdef tuple strides = None
    cdef int element_bits = tensor.dtype.bits * tensor.dtype.lanes
    if element_bits % 8 or element_bits == 0:
        raise BufferError(
            f"the array's elements have {element_bits} bits, but a view requires a multiple of 8"
        )
    if tensor.strides != NULL and tensor.ndim:
        strides = to_scaled_tuple(tensor.strides, tensor.ndim, 1)
    view.layout = view.base_layout = create_layout(
        to_scaled_tuple(tensor.shape, tensor.ndim, 1), strides, element_bits // 8, 0
    )
    view.code, view.bits, view.lanes, view.cached_dtype = tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes, None
    view.exporting_obj, view.holder, view.allocation, view.base = obj, obj, None, view.array.address
    view.device_type, view.ordinal = tensor.device.device_type, tensor.device.device_id
    return 0


cdef inline bint is_torch_tensor(object obj) except -1:
    """torch's array interfaces omit the stream, the negative and conjugate bits and some dtypes."""
    cdef ArrayAdapter adapter = find_array_reader(obj)
    return adapter is not None and adapter.fills_tensor


cdef Interface read_interface(StridedView view, object obj, object fields, int min_version):
    cdef Interface interface
    try:
        interface = Interface(fields, obj)
    except ArgumentError as error:
        raise convert_argument_error(error) from None
    if interface.version < min_version:
        raise BufferError(
            f"the array interface has version {interface.version}, but version {min_version} or later is required"
        )
    if interface.is_masked:
        raise BufferError("a masked array cannot be viewed: the view would lose the mask")
    dtype = interface.extension_dtype
    if dtype is None:
        dtype = dtypes_by_typestr.get(interface.typestr)
    if dtype is None:
        dtype = dtypes_by_typestr[interface.typestr] = to_view_dtype(interface.typestr)
    cdef DtypeInfo dtype_info = get_dtype_info(dtype, True)
    view.layout = initialize_layout(None, interface.shape, interface.strides, dtype_info.size, True)
    view.array.address, view.array.is_read_only = interface.address, interface.is_read_only
    set_dtype(view, dtype_info)
    return interface


cdef StridedView read_host_interface(StridedView view, object obj):
    if is_torch_tensor(obj):
        return read_any_interface(view, obj, NO_STREAM_ORDERING)
    read_interface(view, obj, obj.__array_interface__, MIN_NUMPY_INTERFACE_VERSION)
    return finish_external_view(view, obj, kDLCPU, 0)


cdef StridedView read_cuda_interface(StridedView view, object obj, int64_t stream):
    if is_torch_tensor(obj):
        return read_any_interface(view, obj, stream)
    return read_cuda_interface_fields(view, obj, obj.__cuda_array_interface__, stream)


cdef StridedView read_cuda_interface_fields(StridedView view, object obj, object fields, int64_t stream):
    cdef Interface interface = read_interface(view, obj, fields, MIN_CUDA_INTERFACE_VERSION)
    cdef int ordinal = 0
    require_stream(stream)
    ensure_driver_initialized()
    if interface.address == 0:
        ordinal = resolve_device_id(None)
    else:
        with nogil:
            status = cy.cuPointerGetAttribute(&ordinal, cy.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, view.array.address)
        check_status(status, "querying the device of an array")
    if interface.stream is not None:
        wait_for_producer_stream(stream, interface.stream, ordinal)
    return finish_external_view(view, obj, kDLCUDA, ordinal)


cdef int read_buffer(StridedView view, Buffer buffer, StridedLayout layout) except -1:
    view.allocation, view.layout, view.exporting_obj = get_allocation(buffer), layout, buffer
    view.base = view.allocation.address
    # The view may outlive the Buffer, so destroying the Buffer must not add a free node to a capture.
    view.allocation.capture_id = 0
    if view.allocation.device_id >= 0:
        view.device_type, view.ordinal = kDLCUDA, view.allocation.device_id
    else:
        view.device_type, view.ordinal = buffer.__dlpack_device__()
    view.array.device_id = view.ordinal if view.device_type == kDLCUDA else -1
    return 0


cdef StridedView finish_external_view(StridedView view, object obj, int device_type, int ordinal):
    """Complete a `view` of the external array `obj`. Its address, layout and dtype must already be set."""
    view.exporting_obj, view.holder, view.allocation = obj, obj, None
    view.base, view.base_layout = view.array.address, view.layout
    view.device_type, view.ordinal = device_type, ordinal
    view.array.device_id = ordinal if device_type == kDLCUDA else -1
    return update_array_info(view)


cdef StridedView update_array_info(StridedView view):
    view.array.size, view.array.is_contiguous = view.layout.itemsize, is_contiguous_layout(view.layout, True)
    for extent in view.layout.shape:
        view.array.size *= <uint64_t>extent
    return view


cdef StridedView apply_layout(StridedView view, StridedLayout layout, DtypeInfo dtype_info):
    cdef int64_t size = layout.itemsize
    if dtype_info is not None and dtype_info.size != size:
        raise ValueError(f"itemsize ({size}) does not match dtype.itemsize ({dtype_info.size})")
    view.layout, view.array.address = layout, view.base + <int64_t>layout.slice_offset * size
    set_dtype(view, dtype_info)
    update_array_info(view)
    if view.base_layout is None and layout.strides is None and view.array.size <= view.allocation.size:
        return view
    if view.array.size:
        start, end = (0, view.allocation.size) if view.base_layout is None else get_byte_range(view.base_layout)
        low, high = get_byte_range(layout)
        if low < start or high > end:
            raise ValueError(f"{layout} spans bytes {low} to {high}, but the memory spans bytes {start} to {end}")
    return view


cdef tuple get_byte_range(StridedLayout layout):
    low, high = layout.offset_bounds
    return low * layout.itemsize, (high + 1) * layout.itemsize


cdef int set_dtype(StridedView view, DtypeInfo dtype_info) except -1:
    cdef int size = view.layout.itemsize
    view.cached_dtype = None if dtype_info is None else dtype_info.dtype
    view.code = NO_DLPACK_CODE if dtype_info is None else dtype_info.code
    view.bits, view.lanes = 8 * size, 1
    return describe_element(&view.array, view.code, size)

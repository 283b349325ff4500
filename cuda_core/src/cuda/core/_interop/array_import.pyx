# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reads other libraries' arrays: through a framework's adapter, DLPack, the CUDA array interface or a host buffer.

A device array of torch or CuPy is ordered like one of their own operations: after the work in their current stream,
and before what follows there. Their allocators reuse memory in that order, so the array is not retained. Any other
array is retained until the kernel is complete.
"""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_SetName
from libc.stdint cimport int64_t

from cuda.core._base.dlpack cimport (
    DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_READ_ONLY,
    DLManagedTensor,
    DLManagedTensorVersioned,
    kDLCPU,
    kDLCUDA,
    kDLCUDAHost,
    kDLCUDAManaged,
)
from cuda.core._interop.element_type cimport BOOL, FLOAT, FLOAT8_E8M0FNU, INT, OPAQUE, UINT, parse_buffer_format
from cuda.core._runtime.allocation cimport UNKNOWN_DEVICE, create_allocation, require_valid_allocation, set_owner
from cuda.core._runtime.deferred_release cimport PendingRelease, create_retention
from cuda.core._runtime.ordering cimport add_framework_stream, add_producer_stream
from cuda.core._runtime.stream_state cimport is_capturing

import math
import sys

from cuda.core._interop.argument_errors import ArgumentBufferError, ArgumentValueError

# By NumPy's character for a kind of dtype.
cdef dict TYPE_KINDS = {"i": INT, "u": UINT, "f": FLOAT, "c": COMPLEX, "b": BOOL}
# The type strings that NumPy derives for the dtypes of ml_dtypes.
cdef frozenset EXTENSION_TYPESTRS = frozenset(["<V1", "|V1", "<V2", "|V2", "<V4", "|V4", "<f1", "|f1", "<c4"])
cdef tuple MAX_DLPACK_VERSION = (1, 3)
cdef dict modules = sys.modules

cdef enum:
    # Small arrays share a record. A large one has its own, by which the queue recognizes it in other launches.
    MAX_SHARED_RETENTION_BYTES = 1 << 20


cdef class ArrayAdapter(FrameworkAdapter):
    cdef object read_array(self, object value, ArrayInfo* array, DLTensor* tensor):
        """Fill `array`. With `fills_tensor`, also fill `tensor` and return what keeps it valid; else the dtype."""
        raise NotImplementedError

    cdef object export_capsule(self, object value, object stream):
        """Return a DLPack capsule, with `stream` ordered after the array's producer."""
        return export_capsule(value, stream)


cdef inline bint is_numpy_array(object value) except -1:
    numpy = modules.get("numpy")
    return numpy is not None and isinstance(value, getattr(numpy, "ndarray", ()))


cdef object export_capsule(object value, object stream):
    # NumPy accepts no stream, even for an array in managed memory.
    if stream is not None and is_numpy_array(value):
        stream = None
    try:
        return value.__dlpack__(stream=stream, max_version=MAX_DLPACK_VERSION)
    except TypeError:
        return value.__dlpack__(stream=stream)


@cython.no_gc
@cython.freelist(4)
cdef class ExternalArrayArguments:
    """The other libraries' arrays in one launch in `stream`."""


cdef class ImportedDLPackTensor:
    """The tensor of a consumed DLPack capsule."""

    def __dealloc__(self):
        cdef DLManagedTensor* plain = <DLManagedTensor*>self.managed
        cdef DLManagedTensorVersioned* versioned = <DLManagedTensorVersioned*>self.managed
        if self.is_versioned:
            if versioned.deleter != NULL:
                versioned.deleter(versioned)
        elif plain != NULL and plain.deleter != NULL:
            plain.deleter(plain)


cdef class Interface:
    """The `fields` of the CUDA array interface of `array`, or of NumPy's array interface."""

    def __cinit__(self, fields, array):
        try:
            self.shape, self.typestr, data = tuple(fields["shape"]), fields["typestr"], fields["data"]
        except KeyError as error:
            raise ArgumentBufferError(f"has an array interface with no {error}") from None
        self.address, self.is_read_only = data[0] or 0, data[1]
        self.strides, self.stream = fields.get("strides"), fields.get("stream")
        self.version, self.is_masked = fields.get("version", 0), fields.get("mask") is not None
        if self.typestr in EXTENSION_TYPESTRS and is_extension_dtype(dtype := getattr(array, "dtype", None)):
            self.extension_dtype = dtype


cdef class View:
    """The base class of StridedMemoryView, for launches. `holder` keeps the memory alive, unless `allocation` does."""


cdef Allocation get_view_allocation(View view):
    """Return the view's Allocation, which is created when core first submits work on the view or exports it."""
    cdef Allocation allocation
    if view.allocation is None:
        if has_null_address(&view.array):
            raise ValueError(f"the view's array {describe_null_address(&view.array)}")
        allocation = create_allocation(view.array.address, view.array.size, UNKNOWN_DEVICE)
        set_owner(allocation, view.holder, view.exporting_obj)
        allocation.is_view = True
        with cython.critical_section(view):
            if view.allocation is None:
                view.allocation = allocation
    return require_valid_allocation(view.allocation)


cdef inline bint has_null_address(ArrayInfo* array) noexcept:
    return array.address == 0 and array.size != 0


cdef str describe_null_address(ArrayInfo* array):
    return (
        f"has a size of {array.size} bytes but a null address, as a DTensor, a FakeTensor or a tensor with freed "
        "storage does. Pass an array that has memory, such as DTensor.to_local()."
    )


cdef int read_framework_array(
    ArrayAdapter adapter, object value, ArrayInfo* array, ExternalArrayArguments arguments
) except -1:
    cdef DLTensor tensor
    adapter.read_array(value, array, &tensor)
    if has_null_address(array):
        raise ArgumentValueError(describe_null_address(array))
    arguments.arrays.append(value)
    if array.device_id < 0:
        # The allocator of pinned memory observes only the framework's own copies.
        retain_array(arguments, value, array)
    if adapter is not arguments.last_adapter or array.device_id != arguments.last_device_id:
        arguments.last_adapter, arguments.last_device_id = adapter, array.device_id
        arguments.producers = add_framework_stream(arguments.producers, arguments.stream, adapter, array.device_id)
    return 0


cdef int add_written_array(ExternalArrayArguments arguments, FrameworkAdapter adapter, object value) except -1:
    if not adapter.tracks_writes:
        return 0
    if arguments.written_arrays is None:
        arguments.written_arrays, arguments.writing_adapter = [value], adapter
    else:
        arguments.written_arrays.append(value)
    return 0


cdef bint read_other(object value, ArrayInfo* array, ExternalArrayArguments arguments) except -1:
    """Read an array that no adapter reads directly. Return False if `value` is not an array."""
    has_dlpack = not is_numpy_array(value) and hasattr(value, "__dlpack__")
    if has_dlpack and value.__dlpack_device__()[0] not in (kDLCPU, kDLCUDAHost):
        read_dlpack(value, -1 if is_capturing(arguments.stream) else <size_t>arguments.stream.handle, array, arguments)
    elif has_dlpack and find_adapter(value) is not None:
        read_dlpack(value, None, array, arguments)
    elif (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        read_interface(Interface(interface, value), array, arguments)
        retain_array(arguments, value, array)
    elif PyObject_CheckBuffer(value):
        read_host_buffer(value, array, arguments)
    elif has_dlpack:
        read_dlpack(value, None, array, arguments)
    else:
        return False
    if has_null_address(array):
        raise ArgumentValueError(describe_null_address(array))
    arguments.arrays.append(value)
    return True


cdef int read_dlpack(object value, object stream, ArrayInfo* array, ExternalArrayArguments arguments) except -1:
    cdef ImportedDLPackTensor imported = import_dlpack(value, stream)
    read_tensor(imported.tensor, array)
    # A kernel's writes to a copy would be lost.
    array.is_read_only = imported.is_read_only or imported.is_copy
    array.is_immutable = imported.is_immutable
    return retain_array(arguments, imported, array)


cdef ImportedDLPackTensor import_dlpack(object value, object stream):
    """The producer orders `stream` after its own work."""
    cdef ImportedDLPackTensor imported = ImportedDLPackTensor.__new__(ImportedDLPackTensor)
    cdef DLManagedTensorVersioned* managed
    cdef ArrayAdapter adapter = <ArrayAdapter>find_adapter(value)
    capsule = export_capsule(value, stream) if adapter is None else adapter.export_capsule(value, stream)
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        managed = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
        check_dlpack_version(managed)
        PyCapsule_SetName(capsule, "used_dltensor_versioned")
        imported.managed, imported.tensor, imported.is_versioned = managed, &managed.dl_tensor, True
        imported.is_read_only = managed.flags & DLPACK_FLAG_BITMASK_READ_ONLY
        imported.is_copy = managed.flags & DLPACK_FLAG_BITMASK_IS_COPIED
    elif PyCapsule_IsValid(capsule, "dltensor"):
        imported.managed = PyCapsule_GetPointer(capsule, "dltensor")
        imported.tensor = &(<DLManagedTensor*>imported.managed).dl_tensor
        PyCapsule_SetName(capsule, "used_dltensor")
    else:
        raise ArgumentBufferError(f"returned {capsule!r} from __dlpack__, which is not an unused DLPack capsule")
    if adapter is not None:
        imported.is_immutable = adapter.has_immutable_arrays
    elif isinstance(value, View):
        imported.is_immutable = (<View>value).array.is_immutable
    return imported


cdef int check_dlpack_version(DLManagedTensorVersioned* managed) except -1:
    if managed.version.major != 1:
        raise ArgumentBufferError(
            f"has DLPack version {managed.version.major}.{managed.version.minor}, but only 1.x can be read"
        )
    return 0


cdef int read_tensor(DLTensor* tensor, ArrayInfo* array) except -1:
    cdef int64_t count = 1
    cdef int axis
    if tensor.device.device_type not in (kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged):
        raise ArgumentValueError(f"is on a device of DLPack type {tensor.device.device_type}, which is not CUDA's")
    if tensor.ndim < 0 or (tensor.ndim and tensor.shape == NULL):
        raise ArgumentBufferError(f"has a DLPack tensor of {tensor.ndim} dimensions with no valid shape")
    array.is_contiguous, array.is_immutable = True, False
    for axis in range(tensor.ndim - 1, -1, -1):
        if tensor.shape[axis] < 0:
            raise ArgumentBufferError(f"has a DLPack tensor with the extent {tensor.shape[axis]}")
        if tensor.strides != NULL and tensor.shape[axis] > 1 and tensor.strides[axis] != count:
            array.is_contiguous = False
        count *= tensor.shape[axis]
    array.is_contiguous |= count == 0
    array.address = <uint64_t>tensor.data + tensor.byte_offset
    array.size = (count * tensor.dtype.bits * tensor.dtype.lanes + 7) // 8
    array.device_id = tensor.device.device_id if tensor.device.device_type == kDLCUDA else -1
    return describe_element(array, tensor.dtype.code, (tensor.dtype.bits + 7) // 8)


cdef int describe_element(ArrayInfo* array, int code, int size) noexcept:
    """`code` is a DLDataTypeCode."""
    return set_element(array, <ElementKind>code if 0 <= code <= FLOAT8_E8M0FNU else OPAQUE, size)


cdef int describe_dtype(ArrayInfo* array, object dtype) except -1:
    from cuda.core._interop.numpy_dtypes import get_dlpack_code

    return describe_element(array, get_dlpack_code(dtype), dtype.itemsize)


cdef int read_interface(Interface interface, ArrayInfo* array, ExternalArrayArguments arguments) except -1:
    shape, typestr, strides = interface.shape, interface.typestr, interface.strides
    if interface.is_masked:
        raise ArgumentValueError("is a masked array, and a kernel would ignore the mask")
    itemsize = int(typestr[2:].partition("[")[0])
    set_element(array, OPAQUE if typestr[0] == ">" else <ElementKind><int>TYPE_KINDS.get(typestr[1], OPAQUE), itemsize)
    if interface.extension_dtype is not None:
        describe_dtype(array, interface.extension_dtype)
    array.address, array.is_read_only, array.is_immutable = interface.address, interface.is_read_only, False
    array.size, array.device_id, array.is_contiguous = math.prod(shape) * itemsize, -1, True
    if strides is not None and array.size:
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
            array.is_contiguous &= length == 1 or stride == math.prod(shape[axis + 1:]) * itemsize
    if interface.stream is not None:
        device_id = arguments.stream.context.device_id
        arguments.producers = add_producer_stream(
            arguments.producers, arguments.stream, None, interface.stream, device_id
        )
    return 0


cdef int read_host_buffer(object value, ArrayInfo* array, ExternalArrayArguments arguments) except -1:
    try:
        view = memoryview(value)
    except ValueError:
        # The buffer protocol has no format for some NumPy dtypes, such as those of ml_dtypes.
        if not is_numpy_array(value):
            raise
        view = memoryview(value.view(f"V{value.itemsize}"))
        describe_dtype(array, value.dtype)
    else:
        set_element(array, parse_buffer_format(view.format.encode()), view.itemsize)
    array.address, array.size, array.device_id = <uint64_t>PyMemoryView_GET_BUFFER(view).buf, view.nbytes, -1
    array.is_contiguous, array.is_read_only, array.is_immutable = view.c_contiguous, view.readonly, False
    return retain_array(arguments, view, array)


cdef int retain_array(ExternalArrayArguments arguments, object holder, ArrayInfo* array) except -1:
    cdef PendingRelease first
    if arguments.retentions is None:
        arguments.retentions = [create_retention(holder, array.address, array.size)]
        return 0
    first = <PendingRelease>arguments.retentions[0]
    if first.size + array.size < MAX_SHARED_RETENTION_BYTES:
        first.owner, first.size = (first.owner, holder), first.size + array.size
    else:
        arguments.retentions.append(create_retention(holder, array.address, array.size))
    return 0

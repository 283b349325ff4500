# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from libc.stdint cimport uint64_t

from cuda.core._base.dlpack cimport DLManagedTensorVersioned, DLTensor
from cuda.core._interop.element_type cimport COMPLEX, ElementKind, ElementType
from cuda.core._runtime.allocation cimport Allocation
from cuda.core._runtime.framework_adapter cimport FrameworkAdapter, find_adapter
from cuda.core._runtime.stream_state cimport StreamState

cdef struct ArrayInfo:
    uint64_t address
    uint64_t size  # in bytes
    ElementType element
    int device_id  # -1 where the producer does not say that it is on a device
    bint is_contiguous
    bint is_read_only
    bint is_immutable  # its framework forbids writes, although DLPack does not mark it as read-only

cdef class ArrayAdapter(FrameworkAdapter):
    cdef bint reads_arrays  # whether read_array() is implemented
    cdef bint fills_tensor  # whether it describes the layout in its DLTensor
    cdef bint has_immutable_arrays

    cdef object read_array(self, object value, ArrayInfo* array, DLTensor* tensor)
    cdef object export_capsule(self, object value, object stream)

cdef class ExternalArrayArguments:
    cdef StreamState stream
    cdef list producers
    cdef list arrays
    cdef list retentions  # a PendingRelease for each array that must outlive the kernel
    cdef list written_arrays  # of `writing_adapter`
    cdef FrameworkAdapter writing_adapter
    cdef ArrayAdapter last_adapter  # whose current stream on `last_device_id` is already accounted for
    cdef int last_device_id

cdef class ImportedDLPackTensor:
    cdef void* managed
    cdef bint is_versioned
    cdef bint is_read_only
    cdef bint is_copy
    cdef bint is_immutable
    cdef DLTensor* tensor

cdef class Interface:
    cdef tuple shape
    cdef object strides  # in bytes, or None
    cdef str typestr
    cdef object extension_dtype  # the dtype if `typestr` cannot identify it, or None
    cdef uint64_t address
    cdef object stream
    cdef int version
    cdef bint is_read_only
    cdef bint is_masked

cdef class View:
    cdef ArrayInfo array
    cdef object holder
    cdef readonly object exporting_obj
    cdef Allocation allocation

cdef int read_framework_array(
    ArrayAdapter adapter, object value, ArrayInfo* array, ExternalArrayArguments arguments
) except -1
cdef bint read_other(object value, ArrayInfo* array, ExternalArrayArguments arguments) except -1
cdef int add_written_array(ExternalArrayArguments arguments, FrameworkAdapter adapter, object value) except -1
cdef ImportedDLPackTensor import_dlpack(object value, object stream)
cdef int check_dlpack_version(DLManagedTensorVersioned* managed) except -1
cdef int read_tensor(DLTensor* tensor, ArrayInfo* array) except -1
cdef int describe_element(ArrayInfo* array, int code, int size) noexcept
cdef Allocation get_view_allocation(View view)


cdef inline ArrayAdapter find_array_reader(object value):
    """Return the adapter that reads `value` without a protocol, or None."""
    cdef ArrayAdapter adapter = <ArrayAdapter>find_adapter(value)
    return adapter if adapter is not None and adapter.reads_arrays else None


cdef inline bint is_extension_dtype(object dtype) except -1:
    """Whether `dtype` is a NumPy dtype that another package defines, such as ml_dtypes.bfloat16."""
    return getattr(dtype, "isbuiltin", None) == 2


cdef inline int set_element(ArrayInfo* array, ElementKind kind, int size) noexcept:
    array.element = ElementType(kind, size // 2, 2) if kind == COMPLEX else ElementType(kind, size, 1)
    return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reads the properties of a torch.Tensor that DLPack omits.

A launch reads them for every tensor, so they come from functions that libtorch exports. The Python methods, which are
used if a function is missing, release the GIL and dispatch to `__torch_function__`.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t

import ctypes
import sys

# `tensor` points to an at::Tensor, whose only member is a pointer to its TensorImpl.
ctypedef uint8_t (*TensorPredicate)(void* tensor) noexcept
ctypedef int32_t (*TensorIntegerGetter)(void* tensor, int64_t* result) noexcept

cdef enum:
    NOT_SEARCHED = -1
    NOT_FOUND = 0

cdef TensorPredicate native_is_neg = NULL, native_is_conj = NULL
cdef TensorIntegerGetter native_get_storage_offset = NULL
# The offset of the at::Tensor in a torch.Tensor, which depends on the version of torch.
cdef Py_ssize_t member_offset = NOT_SEARCHED


cdef size_t find_function(object library, str symbol) except? 0:
    return ctypes.cast(getattr(library, symbol, None), ctypes.c_void_p).value or 0


cdef bint load_native_functions(object library) except -1:
    global native_is_neg, native_is_conj, native_get_storage_offset
    # at::native::is_neg and at::native::is_conj.
    native_is_neg = <TensorPredicate>find_function(library, "_ZN2at6native6is_negERKNS_6TensorE")
    native_is_conj = <TensorPredicate>find_function(library, "_ZN2at6native7is_conjERKNS_6TensorE")
    native_get_storage_offset = <TensorIntegerGetter>find_function(library, "aoti_torch_get_storage_offset")
    return native_is_neg != NULL and native_is_conj != NULL and native_get_storage_offset != NULL


cdef Py_ssize_t find_member_offset(object tensor) except -1:
    cdef Py_ssize_t offset
    torch_extension = sys.modules["torch"]._C
    if not load_native_functions(ctypes.CDLL(torch_extension.__file__)):
        return NOT_FOUND
    with torch_extension.DisableTorchFunction():
        implementation_address = tensor._cdata
    for offset in range(sizeof(PyObject), torch_extension._TensorBase.__basicsize__, sizeof(void*)):
        if (<size_t*>(<char*><PyObject*>tensor + offset))[0] == implementation_address:
            return offset
    return NOT_FOUND


cdef inline void* get_native_tensor(object tensor) except? NULL:
    """Return the at::Tensor in `tensor`, or null if libtorch's functions are not available."""
    global member_offset
    if member_offset == NOT_SEARCHED:
        member_offset = find_member_offset(tensor)
    if member_offset == NOT_FOUND:
        return NULL
    return <char*><PyObject*>tensor + member_offset


cdef bint is_negated_or_conjugated(object tensor, bint is_complex) except -1:
    """Whether the values of `tensor` differ from those in its memory."""
    cdef void* native_tensor = get_native_tensor(tensor)
    if native_tensor == NULL:
        return tensor.is_neg() or (is_complex and tensor.is_conj())
    return native_is_neg(native_tensor) or (is_complex and native_is_conj(native_tensor))


cdef int64_t get_storage_offset(object tensor) except? -1:
    """Return the offset of `tensor` in its storage, in elements."""
    cdef void* native_tensor = get_native_tensor(tensor)
    cdef int64_t offset = 0
    if native_tensor == NULL or native_get_storage_offset(native_tensor, &offset) != 0:
        return tensor.storage_offset()
    return offset

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The rules of torch 2.3 and later.

Its caching allocator reuses device memory in the order of the current stream, also during a CUDA graph capture. It
never destroys the streams that it creates. Autograd detects in-place modification through each tensor's version.
"""

from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._base.dlpack cimport DLManagedTensor, DLPackExchangeAPI, DLTensor, kDLCUDA
from cuda.core._interop.array_import cimport ArrayAdapter, ArrayInfo, read_tensor
from cuda.core._interop.element_type cimport COMPLEX
from cuda.core._interop.torch_metadata cimport get_storage_offset, is_negated_or_conjugated
from cuda.core._runtime.stream_state cimport StreamState, bind_context, borrow_stream, register_stream

import contextlib
from typing import Any

from cuda.core._interop.argument_errors import ArgumentValueError

# By handle. The stream registry holds only weak references.
cdef dict owned_streams = {}
# The handles that were last seen as an ExternalStream. Asking torch takes as long as a launch.
cdef set external_handles = set()

cdef enum:
    MAX_EXTERNAL_HANDLES = 256
    MAX_STORAGE_OFFSET_BITS = 44  # 16 TiB, which most addresses exceed


cdef class TorchAdapter(ArrayAdapter):
    cdef object torch
    cdef DLPackExchangeAPI* api  # null if torch has no DLPack exchange table
    cdef object increment_versions  # None if torch increments one tensor's version at a time
    cdef bint is_initialized

    def __init__(self, torch: Any, array_class: type) -> None:
        self.torch, self.array_class = torch, array_class
        self.has_current_stream = self.tracks_writes = self.reads_arrays = self.fills_tensor = True
        table = getattr(array_class, "__dlpack_c_exchange_api__", None)
        if table is not None:
            self.api = <DLPackExchangeAPI*>PyCapsule_GetPointer(table, "dlpack_exchange_api")
            if self.api.header.version.major != 1 or self.api.dltensor_from_py_object_no_sync == NULL:
                self.api = NULL
        # The function behind torch.autograd.graph.increment_version(). In older versions it takes one tensor.
        with contextlib.suppress(AttributeError, RuntimeError, TypeError):
            torch._C._increment_version(())
            self.increment_versions = torch._C._increment_version

    cdef object get_tensor(self, object value, DLTensor* tensor):
        """Returns the capsule that `tensor` points into, if any."""
        if self.api != NULL:
            self.api.dltensor_from_py_object_no_sync(<PyObject*>value, tensor)
            return None
        # Unlike Tensor.__dlpack__, this inserts no stream dependency and accepts a tensor that requires a gradient.
        capsule = self.torch.utils.dlpack.to_dlpack(value)
        tensor[0] = (<DLManagedTensor*>PyCapsule_GetPointer(capsule, "dltensor")).dl_tensor
        return capsule

    cdef object read_array(self, object value, ArrayInfo* array, DLTensor* tensor):
        capsule = self.get_tensor(value, tensor)
        read_tensor(tensor, array)
        array.is_read_only = False
        # A tensor with no memory reports its storage offset, in bytes, as its address.
        if array.address >> MAX_STORAGE_OFFSET_BITS == 0:
            if array.address == <uint64_t>get_storage_offset(value) * (tensor.dtype.bits * tensor.dtype.lanes // 8):
                array.address = 0
        if is_negated_or_conjugated(value, array.element.kind == COMPLEX):
            raise ArgumentValueError(
                "is a lazily conjugated or negated tensor. Call resolve_conj() and resolve_neg() on it."
            )
        return capsule

    cdef int get_device_id(self, object array) except -2:
        cdef DLTensor tensor
        if self.api != NULL:
            try:
                self.api.dltensor_from_py_object_no_sync(<PyObject*>array, &tensor)
                return tensor.device.device_id if tensor.device.device_type == kDLCUDA else -1
            except (BufferError, RuntimeError):
                # DLPack cannot describe a sparse or quantized tensor, which may still own a Buffer.
                pass
        return array.get_device() if array.is_cuda else -1

    cdef bint is_active(self) except -1:
        # is_initialized() takes about 200 ns, and returns False while `_initialized` is False.
        if not self.is_initialized and getattr(self.torch.cuda, "_initialized", True):
            self.is_initialized = self.torch.cuda.is_initialized()
        return self.is_initialized

    cdef size_t get_current_stream(self, int device_id) except? 0:
        cdef void* stream = NULL
        if self.api == NULL:
            return self.torch.cuda.current_stream(device_id).cuda_stream
        self.api.current_work_stream(kDLCUDA, device_id, &stream)
        return <size_t>stream

    cdef StreamState register_current_stream(self, size_t handle, int device_id):
        cdef StreamState stream = bind_context(borrow_stream(<cy.CUstream>handle, None), device_id)
        if handle in external_handles:
            return stream
        # The ID of an ExternalStream, which torch only borrows, is its handle.
        if self.torch.cuda.current_stream(device_id).stream_id == handle:
            if len(external_handles) >= MAX_EXTERNAL_HANDLES:
                external_handles.clear()
            external_handles.add(handle)
        else:
            stream.allows_lazy_event_record, owned_streams[handle] = True, stream
            register_stream(stream)
        return stream

    cdef int mark_written(self, list arrays) except -1:
        if self.increment_versions is not None:
            self.increment_versions(arrays)
            return 0
        for array in arrays:
            if not array.is_inference():
                self.torch.autograd.graph.increment_version(array)
        return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The rules of JAX 0.4.30 and later.

It has no current stream that other libraries can use. An array is imported through DLPack and retained until the work
on it is complete, which also prevents JAX from donating its memory. Arrays are immutable: JAX shares their memory
between results, and does not order its own reads after another library's writes.
"""

cimport cuda.bindings.cydriver as cy
from cuda.core._base.dlpack cimport kDLCUDA
from cuda.core._interop.array_import cimport ArrayAdapter
from cuda.core._runtime.process cimport ensure_driver_initialized, enter_relaxed_capture_mode, restore_capture_mode
from cuda.core._runtime.stream_state cimport is_handle_capturing

from typing import Any


cdef class JaxAdapter(ArrayAdapter):
    def __init__(self, jax: Any, array_class: type) -> None:
        self.array_class, self.has_immutable_arrays = array_class, True

    cdef int get_device_id(self, object array) except -2:
        device_type, device_id = array.__dlpack_device__()
        return device_id if device_type == kDLCUDA else -1

    cdef object export_capsule(self, object value, object stream):
        if stream is None or (stream != -1 and not is_stream_capturing(stream)):
            return ArrayAdapter.export_capsule(self, value, stream)
        # JAX takes -1 for a handle, and a capture cannot wait for JAX's stream. With None, it waits on the host.
        cdef cy.CUstreamCaptureMode mode = enter_relaxed_capture_mode()
        try:
            return ArrayAdapter.export_capsule(self, value, None)
        finally:
            restore_capture_mode(mode)


cdef bint is_stream_capturing(size_t handle) except -1:
    ensure_driver_initialized()
    with nogil:
        result = is_handle_capturing(<cy.CUstream>handle)
    return result

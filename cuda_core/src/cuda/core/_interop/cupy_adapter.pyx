# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The rules of CuPy 12 and later.

Its memory pool reuses memory in the order of the current stream. A cupy.cuda.Stream owns its handle.
"""

from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._base.cpython cimport read_descriptor
from cuda.core._base.dlpack cimport DLTensor
from cuda.core._interop.array_import cimport ArrayAdapter, ArrayInfo, describe_element
from cuda.core._interop.dtype_info cimport DtypeInfo, get_dtype_info
from cuda.core._runtime.stream_state cimport StreamState, bind_context, borrow_stream, register_stream

import operator
from typing import Any

cdef enum:
    DATA, DTYPE, SIZE, IS_CONTIGUOUS, POINTER_ADDRESS, POINTER_DEVICE_ID


cdef object find_descriptor(object cls, str name):
    descriptor = getattr(cls, name, None)
    return descriptor if hasattr(type(descriptor), "__get__") else property(operator.attrgetter(name))


cdef inline object read_attribute(tuple descriptors, int index, object instance):
    return read_descriptor(<object>PyTuple_GET_ITEM(descriptors, index), instance)


cdef class CupyAdapter(ArrayAdapter):
    cdef object cuda
    cdef object get_stream
    cdef bint takes_device_id  # `get_stream` does not in CuPy 12
    cdef bint has_device
    cdef tuple descriptors

    def __init__(self, cupy: Any, array_class: type) -> None:
        self.cuda, self.array_class, self.get_stream = cupy.cuda, array_class, cupy.cuda.get_current_stream
        self.has_current_stream = self.reads_arrays = True
        self.takes_device_id = self.has_device = True
        try:
            self.get_stream(0)
        except TypeError:
            self.takes_device_id = False
        except RuntimeError:
            # CuPy finds no GPU, as when core runs on the simulated device.
            self.has_device = False
        self.descriptors = (
            *[find_descriptor(array_class, name) for name in ("data", "dtype", "size", "_c_contiguous")],
            *[find_descriptor(cupy.cuda.MemoryPointer, name) for name in ("ptr", "device_id")],
        )

    cdef object read_array(self, object value, ArrayInfo* array, DLTensor* tensor):
        cdef tuple descriptors = self.descriptors
        memory, dtype = read_attribute(descriptors, DATA, value), read_attribute(descriptors, DTYPE, value)
        cdef DtypeInfo dtype_info = get_dtype_info(dtype, False)
        array.size = dtype_info.size * <uint64_t>read_attribute(descriptors, SIZE, value)
        array.is_contiguous = read_attribute(descriptors, IS_CONTIGUOUS, value)
        array.is_read_only = array.is_immutable = False
        array.address = read_attribute(descriptors, POINTER_ADDRESS, memory)
        array.device_id = read_attribute(descriptors, POINTER_DEVICE_ID, memory)
        describe_element(array, dtype_info.code, dtype_info.size)
        return dtype

    cdef int get_device_id(self, object array) except -2:
        return read_attribute(self.descriptors, POINTER_DEVICE_ID, read_attribute(self.descriptors, DATA, array))

    cdef bint is_active(self) except -1:
        # Reading CuPy's current stream creates no context.
        return self.has_device

    cdef object get_stream_object(self, int device_id):
        if self.takes_device_id:
            return self.get_stream(device_id)
        if self.cuda.runtime.getDevice() == device_id:
            return self.get_stream()
        with self.cuda.Device(device_id):
            return self.get_stream()

    cdef size_t get_current_stream(self, int device_id) except? 0:
        return self.get_stream_object(device_id).ptr

    cdef StreamState register_current_stream(self, size_t handle, int device_id):
        owner = self.get_stream_object(device_id)
        cdef StreamState stream = bind_context(borrow_stream(<cy.CUstream>handle, owner), device_id)
        # An ExternalStream does not keep its handle valid.
        if type(owner) is self.cuda.Stream:
            stream.allows_lazy_event_record = True
            register_stream(stream)
        return stream

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""ParamHolder, at the private path of NVIDIA's cuda.core, for callers that launch a kernel through another API."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from cuda.core._interop.element_type cimport BOOL, FLOAT, INT, NOT_SCALAR, OPAQUE, POINTER, UINT, ElementType
from cuda.core._launch.scalar_conversion cimport ScalarTypeInfo, convert_scalar, get_scalar_type
from cuda.core._memory.buffer cimport Buffer, get_allocation
from cuda.core.graph._condition cimport GraphCondition

from collections.abc import Sequence

from cuda.bindings import driver
from cuda.core._interop.argument_errors import ArgumentError
from cuda.core._tensor_map import TensorMapDescriptor

cdef enum:
    SLOT_SIZE = 128  # of the largest argument, a CUtensorMap


cdef class ParamHolder:
    """Packs `kernel_args` into the `kernelParams` array of cuLaunchKernel, which is valid while this object lives.

    There is no signature to convert to, so an int is passed as an int64_t and a float as a double. The holder retains
    the memory of its Buffers, but the caller must keep it alive until the kernel is complete.
    """

    cdef char* storage
    cdef list retained_objects

    def __cinit__(self, kernel_args: Sequence[object]):
        cdef Py_ssize_t index, count = len(kernel_args)
        cdef char* slot
        if count == 0:
            return
        self.storage, self.retained_objects = <char*>PyMem_Calloc(count, sizeof(void*) + SLOT_SIZE), []
        if self.storage == NULL:
            raise MemoryError
        for index in range(count):
            slot = self.storage + count * sizeof(void*) + index * SLOT_SIZE
            (<char**>self.storage)[index] = slot
            try:
                self.retained_objects.append(pack_untyped_argument(kernel_args[index], slot))
            except ArgumentError as error:
                raise error.builtin_type(f"kernel_args[{index}] {error}") from None

    def __dealloc__(self):
        PyMem_Free(self.storage)

    @property
    def ptr(self) -> int:
        """The address of the array of pointers to the arguments, or 0 if there is no argument."""
        return <size_t>self.storage


cdef object pack_untyped_argument(object value, char* slot):
    """Write `value` to `slot`, and return the object that owns any memory that it points to."""
    if isinstance(value, Buffer):
        allocation = get_allocation(<Buffer>value)
        convert_scalar(allocation.address, ElementType(POINTER, 8, 1), slot)
        return allocation
    convert_scalar(value, infer_element_type(value), slot)
    return value


cdef ElementType infer_element_type(object value) except *:
    cdef ScalarTypeInfo scalar_type = get_scalar_type(value)
    if scalar_type.kind != NOT_SCALAR and scalar_type.size <= SLOT_SIZE:
        return ElementType(scalar_type.kind, scalar_type.size, 1)
    if isinstance(value, bool):
        return ElementType(BOOL, 1, 1)
    if isinstance(value, int):
        return ElementType(INT, 8, 1)
    if isinstance(value, (float, complex)):
        return ElementType(FLOAT, 8, 2 if isinstance(value, complex) else 1)
    if isinstance(value, (GraphCondition, driver.CUgraphConditionalHandle)):
        return ElementType(UINT, 8, 1)
    if isinstance(value, TensorMapDescriptor):
        return ElementType(OPAQUE, SLOT_SIZE, 1)
    raise TypeError(
        "an item of kernel_args must be a number, a NumPy or ctypes scalar, a Buffer, a GraphCondition or a "
        f"TensorMapDescriptor, not {type(value).__name__}"
    )

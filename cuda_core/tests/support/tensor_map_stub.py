# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Replaces the driver's tensor map encoders with stubs that record their arguments. Import it before cuda.core.

Both cuda.core and NVIDIA's core call the driver through the capsules of cuda.bindings.cydriver.
"""

import ctypes
from ctypes import POINTER, c_int, c_uint64, c_void_p

from cuda.bindings import cydriver

calls = []
# The CUresult that the stubs return.
status = c_int(0)
get_capsule_name = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
create_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
retained_objects = []


def install_stub(name, parameter_types, read_arguments):
    @ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_void_p, POINTER(c_uint64), POINTER(c_uint64), *parameter_types)
    def record_call(_, data_type, rank, address, extents, strides, *arguments):
        calls.append([address, name, data_type, extents[:rank], strides[: rank - 1], *read_arguments(rank, *arguments)])
        return status.value

    original = cydriver.__pyx_capi__[name]
    retained_objects.append((original, record_call))
    cydriver.__pyx_capi__[name] = create_capsule(ctypes.cast(record_call, c_void_p), get_capsule_name(original), None)


install_stub(
    "cuTensorMapEncodeTiled",
    [POINTER(c_int), POINTER(c_int), *[c_int] * 4],
    lambda rank, box, steps, *modes: [box[:rank], steps[:rank], modes],
)
install_stub(
    "cuTensorMapEncodeIm2col",
    [POINTER(c_int), POINTER(c_int), c_int, c_int, POINTER(c_int), *[c_int] * 4],
    lambda rank, lower, upper, channels, pixels, steps, *modes: (
        [lower[: rank - 2], upper[: rank - 2], channels, pixels, steps[:rank], modes]
    ),
)
install_stub(
    "cuTensorMapEncodeIm2colWide",
    [*[c_int] * 4, POINTER(c_int), *[c_int] * 5],
    lambda rank, lower, upper, channels, pixels, steps, *modes: [lower, upper, channels, pixels, steps[:rank], modes],
)

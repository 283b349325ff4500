# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cpython.object cimport PyObject

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.argument_packer cimport PackedArguments
from cuda.core._launch.config cimport LaunchConfig
from cuda.core._launch.kernel cimport Kernel
from cuda.core._runtime.stream_state cimport StreamState

cdef class GraphArrays:
    cdef list arrays
    cdef list retentions

cdef int launch_in_stream(
    StreamState stream, LaunchConfig config, Kernel kernel, PyObject** values, Py_ssize_t count, bint is_implicit
) except -1
cdef int retain_launch_arguments(
    list retained, Kernel kernel, PackedArguments* packed, int device_id, bint includes_foreign
) except -1

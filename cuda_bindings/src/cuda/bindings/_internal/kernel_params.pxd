# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings._internal.memory cimport Scratch

cdef void* to_kernel_params(object value, Scratch* scratch, const char* argument_label) except? NULL

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef tuple get_allocations(object buffers, str operation)
cdef list broadcast_argument(object value, Py_ssize_t count, str name)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef dict define_types(dict namespace, const unsigned char* table, Py_ssize_t size, dict constructors)

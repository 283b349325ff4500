# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.core.graph._hierarchy cimport NodeTarget

cdef list get_adjacent_states(NodeTarget node, bint is_outgoing, bytearray edge_data)

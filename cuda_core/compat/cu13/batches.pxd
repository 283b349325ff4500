# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

from cuda.bindings.cydriver cimport cuMemAdvise, cuMemcpyBatchAsync, cuMemPrefetchAsync

cdef enum:
    HAS_BATCH_API = 1

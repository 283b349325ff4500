# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# CUDA 12 has no batch functions with the CUDA 13 signatures. If HAS_BATCH_API is 0, callers submit operations
# individually.
cimport cuda.bindings.cydriver as cy
from cuda.bindings.cydriver cimport cuMemAdvise_v2 as cuMemAdvise
from cuda.bindings.cydriver cimport cuMemPrefetchAsync_v2 as cuMemPrefetchAsync

cdef enum:
    HAS_BATCH_API = 0


cdef inline cy.CUresult cuMemcpyBatchAsync(
    cy.CUdeviceptr* targets,
    cy.CUdeviceptr* sources,
    size_t* sizes,
    size_t count,
    cy.CUmemcpyAttributes* attributes,
    size_t* attribute_indices,
    size_t attribute_count,
    cy.CUstream stream,
) noexcept nogil:
    return cy.CUDA_ERROR_NOT_SUPPORTED

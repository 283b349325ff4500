# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy

cdef int fill_texture_desc(object options, bint is_integer, cy.CUDA_TEXTURE_DESC* texture_desc) except -1
cdef int check_unnormalized_address_modes(cy.CUDA_TEXTURE_DESC* texture_desc, int rank) except -1

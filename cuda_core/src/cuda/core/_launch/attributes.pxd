# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy

cdef class KernelView:
    cdef object kernel  # the Kernel, which keeps `handle` valid
    cdef cy.CUkernel handle
    cdef int device_id  # -1 for the current device

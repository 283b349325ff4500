# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.config cimport LaunchConfig
from cuda.core.graph._hierarchy cimport NodeTarget

cdef int set_kernel_attributes(cy.CUgraphNode node, LaunchConfig config) except -1
cdef int check_attributes_unchanged(NodeTarget target, LaunchConfig config, bint is_exec_update) except -1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.stream_state cimport StreamState

# By capture ID: the list of retained objects of each capture that a GraphBuilder began.
cdef dict core_captures

cdef cy.CUuserObject attach_user_object(cy.CUgraph graph, object objects) except NULL
cdef int detach_user_object(cy.CUgraph graph, cy.CUuserObject user_object) except -1
cdef list find_core_capture(StreamState stream)
cdef int retain_in_foreign_capture(StreamState stream, object objects) except -1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.argument_packer cimport ArgumentPacker
from cuda.core._runtime.process cimport Resource

cdef class Library(Resource):
    cdef cy.CUlibrary library
    cdef size_t code_size
    cdef public bint is_handle_exported
    cdef object context_initializer  # None, or called with the library and a ContextState before each use in it

cdef class Kernel:
    cdef cy.CUkernel kernel
    cdef Library library
    cdef object type_info
    cdef ArgumentPacker packer
    cdef dict shared_memory_limits
    cdef object cached_attributes
    cdef object cached_occupancy
    cdef object __weakref__

cdef ArgumentPacker get_argument_packer(Kernel kernel)
cdef int ensure_shared_memory_limit(Kernel kernel, size_t size, int device_id) except -1


cdef inline int initialize_library(Kernel kernel, object context) except -1:
    if kernel.library is not None and kernel.library.context_initializer is not None:
        kernel.library.context_initializer(kernel.library, context)
    return 0

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

cdef class FunctionTable:
    cdef void** slots
    cdef readonly str library
    cdef bytes symbol_specs
    cdef list symbols
    cdef object provider

    @staticmethod
    cdef FunctionTable from_slots(void** slots, str library, bytes symbol_specs)
    cdef list ensure_loaded(self)
    cdef void* resolve_slot(self, int index) except NULL

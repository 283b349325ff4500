# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The table through which a binary accesses the variables of other binaries."""

from libc.stdint cimport uint64_t

cimport cuda.bindings.cydriver as cy
from cuda.core._launch.kernel cimport Library
from cuda.core._runtime.context_state cimport (
    ContextState,
    get_current_context,
    get_primary_context,
    pop_context_if_pushed,
    push_context_if_needed,
)
from cuda.core._runtime.process cimport check_status, enter_relaxed_capture_mode, restore_capture_mode
from cuda.core._runtime.stream_state cimport get_release_stream

import struct
from typing import TYPE_CHECKING

from cuda.core._launch.signature import demangle_symbol

if TYPE_CHECKING:
    from cuda.core._jit.ptx_variables import Variable


cdef class AddressTable:
    """The `context_initializer` of a Library that defines the array `symbol`. It keeps the owning libraries loaded.

    Each of `entries` has the library that owns a variable, its symbol there, and its expected layout.
    """

    cdef str symbol
    cdef list entries
    cdef set initialized_context_ids

    def __init__(self, symbol: str, entries: list[tuple[Library, str, Variable]]) -> None:
        self.symbol, self.entries, self.initialized_context_ids = symbol, entries, set()

    def attach(self, library: Library, device_id: int) -> None:
        """Become the initializer of `library`, and fill its table on the device `device_id`."""
        cdef ContextState context = get_current_context()
        if context is None or context.device_id != device_id:
            context = get_primary_context(device_id)
        (<Library?>library).context_initializer = self
        self(library, context)

    def __call__(self, library: Library, context: object) -> None:
        cdef ContextState state = <ContextState?>context
        if state.id in self.initialized_context_ids:
            return
        cdef bint is_pushed = push_context_if_needed(state)
        try:
            capture_mode = enter_relaxed_capture_mode()
            try:
                self.write_addresses(library, state)
            finally:
                restore_capture_mode(capture_mode)
        finally:
            pop_context_if_pushed(is_pushed)
        self.initialized_context_ids.add(state.id)

    cdef int write_addresses(self, Library library, ContextState context) except -1:
        addresses = []
        for owner, symbol, variable in self.entries:
            address, size = find_variable(owner, symbol, variable.is_managed)
            if size != variable.size or address % variable.alignment:
                raise ValueError(
                    f"The variable {demangle_symbol(symbol)} has {size} bytes at {address:#x}, but the instantiation "
                    f"expects {variable.size} bytes aligned to {variable.alignment}. If a header has changed, create "
                    "a new Module."
                )
            addresses.append(address)
        cdef bytes table = struct.pack(f"{len(addresses)}Q", *addresses)
        cdef const char* source = table
        cdef size_t table_size = len(table)
        cdef cy.CUdeviceptr destination = find_variable(library, self.symbol, False)[0]
        # The private stream is never captured, and does not wait for the user's work.
        cdef cy.CUstream stream = get_release_stream(context).handle
        with nogil:
            status = cy.cuMemcpyHtoDAsync(destination, source, table_size, stream)
            if status == cy.CUDA_SUCCESS:
                status = cy.cuStreamSynchronize(stream)
        return check_status(status, "writing the addresses of a module's variables")


cdef tuple find_variable(Library library, str symbol, bint is_managed):
    """Return the address and size of a variable in the current context."""
    cdef bytes encoded_symbol = symbol.encode()
    cdef const char* name = encoded_symbol
    cdef cy.CUdeviceptr address = 0
    cdef size_t size = 0
    with nogil:
        if is_managed:
            status = cy.cuLibraryGetManaged(&address, &size, library.library, name)
        else:
            status = cy.cuLibraryGetGlobal(&address, &size, library.library, name)
    check_status(status, f"looking up the variable {demangle_symbol(symbol)}")
    return <uint64_t>address, size

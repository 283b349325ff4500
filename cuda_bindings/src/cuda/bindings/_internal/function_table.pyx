# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The function table of a library, which is filled at the first call, and the `dlopen` wrappers."""

from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen, dlsym

from libc.stdint cimport uint64_t

ctypedef int (*GetProcAddress)(const char*, void**, int, uint64_t, int*) noexcept nogil

DRIVER_FILE = "libcuda.so.1"


cdef class FunctionTable:
    @staticmethod
    cdef FunctionTable from_slots(void** slots, str library, bytes symbol_specs):
        """Wrap the C array `slots`. `symbol_specs` has one `symbol:version:per_thread_version` entry per slot."""
        cdef FunctionTable table = FunctionTable.__new__(FunctionTable)
        table.slots, table.library, table.symbol_specs = slots, library, symbol_specs
        return table

    def set_provider(self, provider):
        """Fill the table from a SymbolProvider. If `provider` is None, the next call reloads the library."""
        entries = [entry.split(":") for entry in self.symbol_specs.decode().split()]
        resolved_addresses = [
            provider.resolve_symbol(name, int(version), int(per_thread_version)) if provider else 0
            for name, version, per_thread_version in entries
        ]
        for index, address in enumerate(resolved_addresses):
            self.slots[<size_t>index] = <void*><size_t>address
        self.provider = provider
        self.symbols = [entry[0] for entry in entries] if provider else None

    def get_addresses(self):
        """Return the address of each symbol by `"__" + symbol`. The address is 0 if the library lacks the symbol."""
        return {f"__{symbol}": <size_t>self.slots[<size_t>index] for index, symbol in enumerate(self.ensure_loaded())}

    def get_address(self, key):
        return self.get_addresses()[key]

    cdef list ensure_loaded(self):
        if self.symbols is None:
            from cuda.bindings._internal import libraries

            with libraries.LOAD_LOCK:
                if self.symbols is None:
                    self.set_provider(libraries.load_library(self.library))
        return self.symbols

    cdef void* resolve_slot(self, int index) except NULL:
        symbols = self.ensure_loaded()
        if self.slots[index] == NULL:
            self.slots[index] = <void*><size_t>self.provider.resolve_missing_symbol(symbols[index])
        return self.slots[index]


def open_library(bytes path):
    cdef const char* name = path
    cdef void* handle
    with nogil:
        handle = dlopen(name, RTLD_NOW | RTLD_LOCAL)
    if handle == NULL:
        raise OSError(dlerror().decode(errors="replace"))
    return <size_t>handle


def find_symbol(size_t handle, str symbol):
    return <size_t>dlsym(<void*>handle, symbol.encode())


def get_proc_address(size_t function, str name, int version, uint64_t flags):
    cdef void* address = NULL
    cdef int query_result = 0
    cdef int status = (<GetProcAddress>function)(name.encode(), &address, version, flags, &query_result)
    return <size_t>address if status == 0 else 0

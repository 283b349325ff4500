# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""C++ name demangling through libstdc++'s __cxa_demangle."""

from posix.dlfcn cimport RTLD_LOCAL, RTLD_NOW, dlerror, dlopen, dlsym

from libc.stdlib cimport free

ctypedef char* (*Demangler)(const char*, char*, size_t*, int*) noexcept nogil

cdef Demangler cxa_demangle = NULL


def try_demangle(symbol: str) -> str | None:
    """Return the demangled form of `symbol`, or None if it is not a valid mangled name."""
    global cxa_demangle
    cdef int status = 0
    cdef void* runtime
    if cxa_demangle == NULL:
        runtime = dlopen("libstdc++.so.6", RTLD_NOW | RTLD_LOCAL)
        if runtime == NULL:
            raise OSError(
                f"Reading a kernel's signature requires the C++ runtime. Install libstdc++6: {dlerror().decode()}"
            )
        cxa_demangle = <Demangler>dlsym(runtime, "__cxa_demangle")
    cdef char* text = cxa_demangle(symbol.encode(), NULL, NULL, &status)
    try:
        return None if text == NULL else text.decode(errors="replace")
    finally:
        free(text)

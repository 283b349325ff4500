# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The interface through which core follows a framework's stream and allocator rules. `_interop` implements it."""

cimport cuda.bindings.cydriver as cy
from cuda.core._runtime.stream_state cimport find_registered_stream, get_foreign_stream_state, is_default_stream

import sys

from cuda.core._runtime import factories

cdef enum:
    MAX_CACHED_CLASSES = 256

# By the name of a framework's module: the name of its array class.
cdef dict ARRAY_CLASS_NAMES = {"torch": "Tensor", "cupy": "ndarray", "jax": "Array"}
cdef tuple STREAM_FRAMEWORKS = ("torch", "cupy")
# For each of those, the adapter of its base array class.
cdef list default_adapters = [None, None]
cdef dict modules = sys.modules
# By class: its adapter, which is never removed, or None.
cdef dict adapters = {}


cdef class FrameworkAdapter:
    """The rules for one array class. The methods other than get_device_id() require `has_current_stream`."""

    cdef int get_device_id(self, object array) except -2:
        """Returns -1 for host memory."""
        raise NotImplementedError

    cdef bint is_active(self) except -1:
        """Whether the framework has initialized CUDA. Core never causes it to."""
        raise NotImplementedError

    cdef size_t get_current_stream(self, int device_id) except? 0:
        raise NotImplementedError

    cdef StreamState register_current_stream(self, size_t handle, int device_id):
        """Return the state of the current stream, `handle`, and register it if its lifetime can be guaranteed."""
        raise NotImplementedError

    cdef int mark_written(self, list arrays) except -1:
        """Tell the framework that a kernel or a copy has modified `arrays`."""
        return 0


cdef FrameworkAdapter find_adapter(object value):
    """Returns None unless `value` is an array of torch, CuPy or JAX."""
    adapter = adapters.get(type(value), adapters)
    return create_adapter(type(value)) if adapter is adapters else <FrameworkAdapter>adapter


cdef FrameworkAdapter create_adapter(object cls):
    for name, class_name in ARRAY_CLASS_NAMES.items():
        base = getattr(modules.get(name), class_name, None)
        if isinstance(base, type) and issubclass(cls, base):
            adapter = getattr(factories, f"{name.title()}Adapter")(modules[name], cls)
            return adapters.setdefault(cls, adapter)
    if len(adapters) < MAX_CACHED_CLASSES:
        adapters[cls] = None
    return None


cdef list get_active_adapters():
    """Return the adapters of the imported frameworks that have a current stream, with torch's first."""
    cdef FrameworkAdapter adapter
    cdef Py_ssize_t index
    cdef list result = []
    for index in range(len(STREAM_FRAMEWORKS)):
        adapter = <FrameworkAdapter>default_adapters[index]
        if adapter is None and (name := STREAM_FRAMEWORKS[index]) in modules:
            # The module may be in the middle of its import.
            if (cls := getattr(modules[name], ARRAY_CLASS_NAMES[name], None)) is not None:
                adapter = default_adapters[index] = create_adapter(cls)
        if adapter is not None and adapter.is_active():
            result.append(adapter)
    return result


cdef StreamState get_framework_stream_state(FrameworkAdapter adapter, size_t handle, int device_id):
    """`handle` is the result of adapter.get_current_stream(device_id)."""
    if is_default_stream(<cy.CUstream>handle):
        return get_foreign_stream_state(handle, device_id)
    cdef StreamState stream = find_registered_stream(<cy.CUstream>handle)
    return adapter.register_current_stream(handle, device_id) if stream is None else stream

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The compiled getters of this package's properties. Most NVML queries are faster than a Python function call."""

from cuda.core._base.cpython cimport is_descriptor, read_descriptor

from collections.abc import Callable
from typing import Any


cdef class NvmlState:
    """`_arguments` identify an object in NVML calls, and `_record` is a struct that NVML returned."""

    cdef public tuple _arguments
    cdef public object _record


cdef class Snapshot(NvmlState):
    def __init__(self, record: Any) -> None:
        self._record = record


def create_getter(
    nvml_function: Callable[..., Any], convert: Callable[[Any], Any], extra_arguments: tuple[int, ...]
) -> Callable[[Any], Any]:
    """Return a property getter that calls `nvml_function` with the object's arguments and `extra_arguments`."""

    def get_value(nvml_object):
        arguments = (<NvmlState?>nvml_object)._arguments
        return convert(nvml_function(arguments[0]) if len(arguments) == 1 else nvml_function(*arguments))

    def get_value_with_extra_arguments(nvml_object):
        return convert(nvml_function(*((<NvmlState?>nvml_object)._arguments + extra_arguments)))

    return get_value_with_extra_arguments if extra_arguments else get_value


cdef class StructFieldDescriptor:
    """Reads a struct field of a Snapshot, without the getter call and the attribute lookup of a property."""

    cdef str name
    cdef object convert
    cdef tuple cached_descriptor  # a struct class, and its descriptor for the field

    def __init__(self, name: str, convert: Callable[[Any], Any]) -> None:
        self.name, self.convert, self.cached_descriptor = name, convert, (None, None)

    def __get__(self, snapshot: object, owner: object) -> Any:
        if snapshot is None:
            return self
        record = (<NvmlState?>snapshot)._record
        cdef tuple cached_descriptor = self.cached_descriptor
        if cached_descriptor[0] is not type(record):
            cached_descriptor = self.cached_descriptor = type(record), getattr(type(record), self.name, None)
        descriptor = cached_descriptor[1]
        if not is_descriptor(descriptor):
            return self.convert(getattr(record, self.name))
        value = read_descriptor(descriptor, record)
        return value if type(value) is self.convert else self.convert(value)

    def __set__(self, snapshot: object, value: object) -> None:
        raise AttributeError(f"{type(snapshot).__name__} is a read-only snapshot of an NVML query result.")

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Base classes, and the descriptors that map a property to an NVML function or to a struct field."""

import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from cuda.core.system._library import get_nvml_function
from cuda.core.system._readers import NvmlState, Snapshot, StructFieldDescriptor, create_getter

T = TypeVar("T")


class TypedDescriptor(Generic[T]):
    """Declares the value type of a descriptor for static type checkers."""

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
        @overload
        def __get__(self, instance: object, owner: type | None = None, /) -> T: ...
        def __get__(self, instance: object, owner: type | None = None, /) -> Self | T: ...


class NvmlProperty(TypedDescriptor[T], property):
    def __init__(self, fget: Any = None, fset: Any = None, fdel: Any = None, doc: str | None = None) -> None:
        super().__init__(fget, fset, fdel, doc)
        # Python 3.11 would otherwise report the docstring of the subclass instead of `doc`.
        self.__doc__ = doc


class NvmlObject(NvmlState):
    """An object that NVML can query. `_arguments` identify it: a device handle, then any fan, link or clock index."""

    __slots__ = ()
    _arguments: Any

    def __init__(self, *arguments: int) -> None:
        self._arguments = arguments


def define_property(
    function_name: str, convert: Callable[[Any], T], doc: str, *extra_arguments: int, setter: str = ""
) -> NvmlProperty[T]:
    """Return a property that calls NVML on every access. `extra_arguments` follow the object's own arguments."""
    get_function, set_function = get_nvml_function(function_name), get_nvml_function(setter)
    return NvmlProperty(
        create_getter(get_function, convert, extra_arguments),
        (lambda self, value: set_function(*self._arguments, operator.index(value))) if setter else None,
        doc=doc,
    )


class Record(Snapshot):
    """The result of one NVML query."""

    __slots__ = ()
    _record: Any

    def __repr__(self) -> str:
        names = [name for name in dir(type(self)) if isinstance(getattr(type(self), name), Field)]
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


class Field(TypedDescriptor[T], StructFieldDescriptor):  # type: ignore[misc]
    """A struct field of a Record."""


def define_field(name: str, convert: Callable[[Any], T], doc: str) -> Field[T]:
    descriptor = Field[T](name, convert)
    descriptor.__doc__ = doc
    return descriptor


class RecordList(Generic[T]):
    """A read-only sequence of records."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = list(items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> T:
        return self._items[index]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._items})"

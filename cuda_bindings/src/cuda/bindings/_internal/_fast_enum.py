# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Integer enums that are cheaper to define than `enum.IntEnum`, and whose members convert to C as plain ints."""

from types import MappingProxyType

# `typing` is not imported at run time, because it would double the import time of the bindings.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, Self, TypeVar

    Member = TypeVar("Member")


class FastEnumMetaclass(type):
    """Converts each `NAME = value` or `NAME = (value, doc)` in a class body to an enum member."""

    __members__: "MappingProxyType[str, Any]"
    __singletons__: "dict[int, Any]"

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: "dict[str, Any]") -> "FastEnumMetaclass":
        # NVIDIA's cuda.core builds an error message from a member's __doc__, which must be a str.
        cls = super().__new__(mcs, name, bases, {"__doc__": ""} | namespace)
        members: dict[str, Any] = {}
        cls.__members__ = MappingProxyType(members)
        singletons: dict[int, Any] = {}
        cls.__singletons__ = singletons
        new_int: Any = int.__new__
        for key, value in namespace.items():
            doc = None
            if type(value) is not int:
                if type(value) is tuple and len(value) == 2:
                    value, doc = value
                if not isinstance(value, int):
                    continue
            if key[0] != "_" or key[:2] != "__":
                if (member := singletons.get(value)) is None:
                    member = singletons[value] = new_int(cls, value)
                    member.__dict__ = {"name": key, "value": +value}
                    if doc is not None:
                        member.__doc__ = doc
                members[key] = member
                setattr(cls, key, member)
        return cls

    def __call__(cls: "type[Member]", value: int) -> "Member":
        try:
            return cls.__singletons__[value]  # type: ignore[attr-defined, no-any-return]
        except KeyError:
            raise ValueError(f"{value!r} is not a valid {cls.__name__}") from None

    def __getitem__(cls: "type[Member]", name: str) -> "Member":
        return cls.__members__[name]  # type: ignore[attr-defined, no-any-return]

    def __iter__(cls: "type[Member]") -> "Iterator[Member]":
        return iter(cls.__singletons__.values())  # type: ignore[attr-defined, no-any-return]

    def __len__(cls) -> int:
        return len(cls.__singletons__)

    def __bool__(cls) -> bool:
        return True

    def __contains__(cls, value: object) -> bool:
        return isinstance(value, int) and value in cls.__singletons__

    def __repr__(cls) -> str:
        return f"<enum {cls.__name__!r}>"


class StatusDocDescriptor:
    """Descriptor for `__doc__` of a status: the library's description, or None if the library cannot be loaded."""

    def __init__(self, get_description: "Callable[[int], tuple[int, bytes | None]]") -> None:
        self.get_description = get_description

    def __get__(self, member: int | None, cls: type) -> str | None:
        try:
            text = None if member is None else self.get_description(member)[1]
        except RuntimeError:
            return None
        return text.decode() if text else None


class FastEnum(int, metaclass=FastEnumMetaclass):
    name: str
    value: int

    @classmethod
    def _set_description_source(cls, get_description: "Callable[[int], tuple[int, bytes | None]]") -> None:
        cls.__doc__ = StatusDocDescriptor(get_description)  # type: ignore[assignment]

    @classmethod
    def _from_c(cls, value: int) -> "Self":
        """Return the member for `value`. OR-ed flags and unknown values get a new member named `UNKNOWN_<value>`."""
        if (member := cls.__singletons__.get(value)) is None:
            member = int.__new__(cls, value)
            member.name, member.value = f"UNKNOWN_{value}", value
        return member

    def __reduce_ex__(self, protocol: object) -> "tuple[Any, ...]":
        return (type(self) if self.value in type(self) else self._from_c), (self.value,)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}.{self.name}: {self.value}>"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The host as a memory location."""

from typing import ClassVar


class Host:
    """Host memory on any NUMA node, on a specific node, or on the calling thread's node. Instances are interned."""

    __slots__ = ("__weakref__", "_is_numa_current", "_numa_id")
    _instances: ClassVar[dict[tuple[int | None, bool], "Host"]] = {}
    _numa_id: int | None
    _is_numa_current: bool

    def __new__(cls, numa_id: int | None = None, *, is_numa_current: bool = False) -> "Host":
        if numa_id is not None and (isinstance(numa_id, bool) or not isinstance(numa_id, int) or numa_id < 0):
            raise ValueError(f"numa_id must be a non-negative int, got {numa_id!r}")
        key = numa_id, bool(is_numa_current)
        if key not in cls._instances:
            if numa_id is not None and is_numa_current:
                raise ValueError("numa_id and is_numa_current are mutually exclusive")
            host = super().__new__(cls)
            host._numa_id, host._is_numa_current = key
            cls._instances.setdefault(key, host)
        return cls._instances[key]

    @classmethod
    def numa_current(cls) -> "Host":
        """Return the location that resolves, at each use, to the NUMA node closest to the calling thread."""
        return cls(is_numa_current=True)

    @property
    def numa_id(self) -> int | None:
        return self._numa_id

    @property
    def is_numa_current(self) -> bool:
        return self._is_numa_current

    def __reduce__(self) -> tuple[object, ...]:
        # The pickle format is a call to a public constructor.
        return (Host.numa_current, ()) if self._is_numa_current else (Host, (self._numa_id,))

    def __repr__(self) -> str:
        if self._is_numa_current:
            return "Host.numa_current()"
        return "Host()" if self._numa_id is None else f"Host(numa_id={self._numa_id})"

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Opaque handles. A handle value is never reused, so a stale handle is an error and never aliases another object."""

from __future__ import annotations

from typing import ClassVar, Self

from .errors import DriverError
from .state import state

_HANDLE_BASE = 0x1E00_0000_0000


class Handle:
    """An object that callers refer to by an opaque handle."""

    # The status for a handle that does not refer to a live object of this class.
    invalid_status: ClassVar[str] = "INVALID_HANDLE"

    def __init__(self) -> None:
        self.id = next(state.handle_ids)
        self.handle = _HANDLE_BASE + 16 * self.id
        state.handles[self.handle] = self

    def __index__(self) -> int:
        return self.handle

    @classmethod
    def from_handle(cls, handle: int) -> Self:
        instance = state.handles.get(handle)
        if not isinstance(instance, cls):
            raise DriverError(cls.invalid_status, f"{handle:#x} is not a valid {cls.__name__} handle")
        return instance

    @classmethod
    def list_live(cls) -> list[Self]:
        return [instance for instance in state.handles.values() if isinstance(instance, cls)]

    @property
    def is_live(self) -> bool:
        return self.handle in state.handles

    def renew_id(self) -> None:
        self.id = next(state.handle_ids)

    def unregister(self) -> None:
        state.handles.pop(self.handle, None)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A decorator that defers creating the StridedMemoryView of an argument until its stream is known."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from cuda.core._interop.view_import import raise_unsupported_array_error
from cuda.core._memoryview import StridedMemoryView

T = TypeVar("T")


class _StridedMemoryViewProxy:
    """Wraps an array argument. The function calls view() with the stream that will use the array."""

    __slots__ = ("has_dlpack", "obj")

    def __init__(self, obj: object) -> None:
        self.obj, self.has_dlpack = obj, hasattr(obj, "__dlpack__") and hasattr(obj, "__dlpack_device__")
        if not self.has_dlpack and not hasattr(obj, "__cuda_array_interface__"):
            raise_unsupported_array_error(obj)

    def view(self, stream_ptr: int | None = None) -> StridedMemoryView:
        return StridedMemoryView.from_any_interface(self.obj, stream_ptr)


def args_viewable_as_strided_memory(arg_indices: tuple[int, ...]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Return a decorator that wraps the positional arguments at `arg_indices` in proxies.

    The view(stream_ptr) method of a proxy returns a StridedMemoryView of the argument.
    """
    indices = tuple(arg_indices)

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> T:
            wrapped_args = list(args)
            for index in indices:
                wrapped_args[index] = _StridedMemoryViewProxy(wrapped_args[index])
            return function(*wrapped_args, **kwargs)

        return wrapper

    return decorate

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Exception classes of the snake-case modules, whose functions raise instead of returning a status."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ClassVar, SupportsInt

    from cuda.bindings._internal._fast_enum import FastEnum


class StatusError(Exception):
    """A library call failed. `status` is its status code, and `cuda_error` the driver's error code or None."""

    _statuses: "ClassVar[type[FastEnum]]"
    _get_description: "ClassVar[Callable[[int], str] | None]"

    def __init__(self, status: "SupportsInt", cu_err: "SupportsInt | None" = None) -> None:
        self.status = int(status)
        self.cuda_error = None if cu_err is None else int(cu_err)
        message = f"{self._statuses._from_c(self.status).name} ({self.status})"
        if get_description := type(self)._get_description:
            message += f": {get_description(self.status)}"
        if self.cuda_error:
            from cuda.bindings.driver import CUresult

            message += f"; the driver returned {CUresult._from_c(self.cuda_error).name} ({self.cuda_error})"
        super().__init__(message)

    def __reduce__(self) -> "tuple[Any, ...]":
        # Unpickling bypasses `__init__`, because the library that describes the status may not be installed.
        return _restore, (type(self), self.args), self.__dict__


def _restore(cls: type[StatusError], args: tuple[object, ...]) -> StatusError:
    """Unpickle a StatusError. Stored pickles reference this function by name."""
    return cls.__new__(cls, *args)


def define_exception_classes(
    namespace: "dict[str, Any]",
    name: str,
    statuses: "type[FastEnum]",
    description_function: str,
    subclasses: dict[int, list[str]],
) -> "Callable[..., StatusError]":
    """Add the exception class `name` and its `subclasses` to `namespace`. Return a factory that takes a status."""
    common_attributes = {"__module__": namespace["__name__"], "__doc__": StatusError.__doc__}
    members = {"_statuses": statuses, "_get_description": namespace.get(description_function)}
    base = namespace[name] = type(name, (StatusError,), common_attributes | members)
    classes = {status: type(names[0], (base,), common_attributes) for status, names in subclasses.items()}
    namespace.update({alias: classes[status] for status, names in subclasses.items() for alias in names})

    # Caches messages that depend only on the status, because a polling loop raises the same error repeatedly.
    arguments_by_status: dict[int, tuple[str]] = {}

    def create_exception(status: int, cuda_error: int | None = None) -> StatusError:
        cls: type[StatusError] = classes.get(status, base)
        if cuda_error is None and status in arguments_by_status:
            error = cls.__new__(cls, *arguments_by_status[status])
            error.status, error.cuda_error = status, None
            return error
        error = cls(status, cuda_error)
        if not description_function and cuda_error is None:
            arguments_by_status[status] = error.args
        return error

    return create_exception


def add_outputs(error: StatusError, **outputs: object) -> StatusError:
    """Store the `outputs` that describe a failure as attributes of `error`, and return it."""
    vars(error).update(outputs)
    return error


def create_exception_from_count(create_exception: "Callable[..., StatusError]", count: int, errno: int) -> StatusError:
    """Return the exception for a negative byte `count`, which is a negated status, or -1 with `errno` set."""
    import os

    if count != -1:
        return create_exception(-count)
    error = create_exception(errno)
    error.args = (f"[Errno {errno}] {os.strerror(errno)}",)
    return error

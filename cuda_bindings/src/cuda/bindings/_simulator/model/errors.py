# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The exceptions that fail a simulated driver call."""

from __future__ import annotations

import contextlib
import os
import traceback
from typing import NoReturn

from cuda.bindings import driver


class DriverError(Exception):
    """Fails a driver call with the status CUDA_ERROR_<name>. cuGetErrorString appends `detail` to its message."""

    def __init__(self, name: str = "INVALID_VALUE", detail: str = "") -> None:
        super().__init__(name, detail)
        self.status = int(getattr(driver.CUresult, f"CUDA_ERROR_{name}"))
        self.name, self.detail = name, detail

    def print_report(self) -> DriverError:
        """Write the error to stderr, because most callers display only the status name. Return `self`."""
        write_to_descriptor(
            2, f"Simulated CUDA device: CUDA_ERROR_{self.name}: {self.detail}\n".encode(errors="replace")
        )
        return self


class InterruptedBySignal(BaseException):
    """Wraps an exception that a signal handler raised during a synchronization. It is the `__cause__`."""


def raise_unless(condition: object, name: str = "INVALID_VALUE", detail: str = "") -> None:
    """Raise `DriverError(name, detail)` if `condition` is false."""
    if not condition:
        raise DriverError(name, detail)


def raise_not_supported(feature: str) -> NoReturn:
    raise DriverError("NOT_SUPPORTED", f"{feature} is not simulated")


def write_to_descriptor(descriptor: int, text: bytes) -> None:
    """Write `text` to `descriptor`, bypassing `sys.stdout`, which may be an object that calls the driver."""
    with contextlib.suppress(OSError), os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(text)


def report_internal_error() -> DriverError:
    return DriverError("UNKNOWN", f"internal error in the simulator:\n{traceback.format_exc()}").print_report()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Error Handling section of cuda.h."""

from cuda.bindings import driver

from ..model.state import state
from ..model.structs import get_enum_name
from .arguments import Pointer, intern_c_string
from .dispatch import export_function


def _get_status_name(value: int, result: Pointer) -> str:
    """Return the name of the CUresult `value`. If it is invalid, set the output to NULL and raise."""
    result[0] = 0
    get_enum_name(driver.CUresult, value)
    return driver.CUresult(value).name


@export_function
def cuGetErrorName(status: int, result: Pointer) -> None:
    result[0] = intern_c_string(_get_status_name(status, result).encode())


@export_function
def cuGetErrorString(status: int, result: Pointer) -> None:
    text = (
        _get_status_name(status, result).removeprefix("CUDA_ERROR_").replace("_", " ").lower() if status else "no error"
    )
    if (last_error := state.thread.last_error) and last_error.status == status and last_error.detail:
        text += f": {last_error.detail}"
    result[0] = intern_c_string(text.encode(errors="replace"))

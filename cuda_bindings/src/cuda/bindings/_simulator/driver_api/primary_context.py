# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Primary Context Management section of cuda.h."""

from ..model.context import (
    Context,
    get_primary_context,
    release_primary_context,
    retain_primary_context,
    validate_context_flags,
)
from ..model.device import Device
from .dispatch import export_function


@export_function
def cuDevicePrimaryCtxRetain(device: Device) -> Context:
    return retain_primary_context(device)


@export_function
def cuDevicePrimaryCtxRelease_v2(device: Device) -> None:
    release_primary_context(device)


@export_function
def cuDevicePrimaryCtxReset_v2(device: Device) -> None:
    get_primary_context(device).reset()


@export_function
def cuDevicePrimaryCtxSetFlags_v2(device: Device, flags: int) -> None:
    get_primary_context(device).flags = validate_context_flags(flags)


@export_function
def cuDevicePrimaryCtxGetState(device: Device) -> tuple[int, bool]:
    return get_primary_context(device).flags, get_primary_context(device).is_active

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Initialization and Version Management sections of cuda.h."""

import os
import re

from cuda.bindings import driver

from ..model.device import MAX_DEVICES, Device, get_visible_devices
from ..model.errors import DriverError, raise_unless
from ..model.state import state
from .dispatch import export_function


@export_function
def cuInit(flags: int) -> None:
    raise_unless(not flags)
    if not state.devices:
        count = os.environ.get("CUDA_PYTHON_SIMULATE_DEVICES", "").strip() or "1"
        if not re.fullmatch(r"[0-9]{1,2}", count) or int(count) > MAX_DEVICES:
            message = f"CUDA_PYTHON_SIMULATE_DEVICES is {count!r}, not an integer from 0 to {MAX_DEVICES}"
            raise DriverError(detail=message).print_report()
        state.devices.extend(Device(*indices) for indices in enumerate(get_visible_devices(int(count))))
        raise_unless(
            state.devices, "NO_DEVICE", "CUDA_PYTHON_SIMULATE_DEVICES is 0, or CUDA_VISIBLE_DEVICES selects no device"
        )
        state.is_initialized = True
        state.lock.record_owner_process()


@export_function
def cuDriverGetVersion() -> int:
    return driver.CUDA_VERSION

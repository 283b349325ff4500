# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Comparison of the driver's CUDA version with that of the bindings."""

import warnings
from functools import cache

from cuda.bindings._internal.environment import envvar_bool

DISABLE_WARNING_ENV_VAR = "CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING"


@cache
def warn_if_cuda_major_version_mismatch() -> None:
    """Warn once if the driver supports an older major CUDA version than the bindings were built for."""
    if envvar_bool(DISABLE_WARNING_ENV_VAR):
        return
    from cuda.bindings import driver

    status, driver_version = driver.cuDriverGetVersion()
    if status:
        raise RuntimeError(f"cuDriverGetVersion failed with {status.name}")
    bindings_major, driver_major = driver.CUDA_VERSION // 1000, driver_version // 1000
    if driver_major < bindings_major:
        warnings.warn(
            f"cuda-bindings is for CUDA {bindings_major}, but the NVIDIA driver supports only CUDA {driver_major}. "
            f"Upgrade the driver, or install cuda-bindings for CUDA {driver_major}. "
            f"Set {DISABLE_WARNING_ENV_VAR}=1 to disable this warning.",
            stacklevel=2,
        )

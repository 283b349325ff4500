# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Information about the system and its GPUs, from NVML. It needs no CUDA context and ignores CUDA_VISIBLE_DEVICES."""

from cuda.core.system import exceptions
from cuda.core.system import typing as typing
from cuda.core.system._components import NvlinkInfo
from cuda.core.system._device import Device, get_p2p_status, get_topology_common_ancestor
from cuda.core.system._events import register_events
from cuda.core.system._machine import (
    get_driver_branch,
    get_kernel_mode_driver_version,
    get_num_devices,
    get_nvml_version,
    get_process_name,
    get_user_mode_driver_version,
)
from cuda.core.system.exceptions import *  # noqa: F403

# Every supported version of cuda-bindings includes NVML.
CUDA_BINDINGS_NVML_IS_COMPATIBLE = True

__all__ = [
    "CUDA_BINDINGS_NVML_IS_COMPATIBLE",
    "Device",
    "NvlinkInfo",
    "get_driver_branch",
    "get_kernel_mode_driver_version",
    "get_num_devices",
    "get_nvml_version",
    "get_p2p_status",
    "get_process_name",
    "get_topology_common_ancestor",
    "get_user_mode_driver_version",
    "register_events",
]
__all__ += exceptions.__all__

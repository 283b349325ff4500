# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The simulated device: the CUDA driver API on the CPU. The loader imports it when CUDA_PYTHON_SIMULATE is set.

Each layer imports only from the layers that are listed before it:

    ptx, cubin    parse PTX, and embed it in a cubin
    toolchain     wraps NVRTC and nvJitLink, so that their cubins embed PTX
    executor      schedules device threads and checks their memory accesses
    codegen       compiles PTX to host machine code
    model         contexts, streams, memory and graphs, all reachable from `model.state.state`
    driver_api    the cu* functions
"""

from .driver_api import get_entry_point
from .toolchain import get_toolchain_entry_point

__all__ = ["get_entry_point", "get_toolchain_entry_point"]

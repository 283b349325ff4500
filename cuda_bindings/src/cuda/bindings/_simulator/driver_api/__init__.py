# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The cu* functions, with one module or package per section of cuda.h. Importing a module registers its functions."""

from . import (  # noqa: F401
    context,
    device,
    entry_point_access,
    error_handling,
    event,
    execution_control,
    graph,
    green_context,
    initialization,
    library,
    memory,
    module,
    occupancy,
    peer_access,
    primary_context,
    profiler,
    stream,
    stream_memory_operations,
    stream_ordered_allocator,
    surface_object,
    texture_object,
    unified_addressing,
    virtual_memory,
)
from .dispatch import get_entry_point

__all__ = ["get_entry_point"]

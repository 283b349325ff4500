# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Profiler Control section of cuda.h."""

from .dispatch import export_as


@export_as("cuProfilerStart cuProfilerStop")
def start_or_stop_profiler() -> None:
    """Do nothing, like the real driver when no profiler is attached."""

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Graph Management section of cuda.h."""

from . import (  # noqa: F401
    execution,
    nodes,
    topology,
    user_objects,
)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Green contexts. Their resources are validated and reported, but do not restrict kernel execution."""

from __future__ import annotations

from typing import Any

from .context import Context, retain_primary_context
from .device import Device
from .handle import Handle


class ResourceDescriptor(Handle):
    def __init__(self, resources: dict[int, Any]) -> None:
        super().__init__()
        self.resources = resources


class GreenContext(Context):
    """A green context. One handle serves as both the CUgreenCtx and the CUcontext."""

    def __init__(self, device: Device, resources: dict[int, Any]) -> None:
        super().__init__(device)
        self.resources = resources
        # A green context shares memory with the primary context and the other green contexts of its device.
        self.primary_context = retain_primary_context(device)
        for other in [self.primary_context, *GreenContext.list_live()]:
            if other.device is device:
                self.peers.add(other)
                other.peers.add(self)

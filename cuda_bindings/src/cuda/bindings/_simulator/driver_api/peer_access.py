# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The Peer Context Memory Access section of cuda.h."""

from ..model.context import Context, get_current_context
from ..model.device import Device
from ..model.errors import raise_unless
from .dispatch import export_function


@export_function
def cuDeviceCanAccessPeer(device: Device, peer: Device) -> bool:
    return device is not peer


@export_function
def cuDeviceGetP2PAttribute(attribute: str, source: Device, target: Device) -> bool:
    raise_unless(source is not target, "INVALID_DEVICE")
    return attribute == "ACCESS_SUPPORTED"


@export_function
def cuCtxEnablePeerAccess(peer: Context, flags: int) -> None:
    context = get_current_context()
    raise_unless(not flags)
    raise_unless(peer.device is not context.device, "PEER_ACCESS_UNSUPPORTED")
    raise_unless(peer not in context.peers, "PEER_ACCESS_ALREADY_ENABLED")
    context.peers.add(peer.check_usable())


@export_function
def cuCtxDisablePeerAccess(peer: Context) -> None:
    raise_unless(peer in get_current_context().peers, "PEER_ACCESS_NOT_ENABLED")
    get_current_context().peers.remove(peer)

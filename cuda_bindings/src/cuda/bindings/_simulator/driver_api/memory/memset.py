# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Memory Management: memsets."""

from ...model.address_space import DEVICE_ADDRESSES
from ...model.memset import MemsetTask
from ...model.stream import Stream, get_default_stream
from ..dispatch import export_as


def _define_memsets(bits: int) -> None:
    @export_as(f"cuMemsetD2D{bits}Async")
    def memset_2d_async(address: int, pitch: int, value: int, width: int, height: int, stream: Stream) -> None:
        memset = MemsetTask(address, pitch, value, bits // 8, width, height)
        if width and height:
            # The real driver does not validate the address of a captured memset.
            stream.submit(memset if stream.capture else memset.validate())

    @export_as(f"cuMemsetD2D{bits}_v2")
    def memset_2d(address: int, pitch: int, value: int, width: int, height: int) -> None:
        stream = get_default_stream()
        stream.check_can_submit()
        memset_2d_async(address, pitch, value, width, height, stream)
        if address not in DEVICE_ADDRESSES:
            stream.synchronize()

    @export_as(f"cuMemsetD{bits}Async")
    def memset_async(address: int, value: int, count: int, stream: Stream) -> None:
        memset_2d_async(address, 0, value, count, 1, stream)

    @export_as(f"cuMemsetD{bits}_v2")
    def memset_sync(address: int, value: int, count: int) -> None:
        memset_2d(address, 0, value, count, 1)


for _bits in (8, 16, 32):
    _define_memsets(_bits)

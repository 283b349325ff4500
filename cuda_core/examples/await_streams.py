# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Serve concurrent requests from one thread: each request creates a stream and awaits it."""

import asyncio
import sys

import numpy as np
from cuda.core import Device, Kernel, LaunchConfig, LegacyPinnedMemoryResource, Program, launch

SOURCE = """
extern "C" __global__ void collatz(unsigned long long n, int* steps) {
    for (*steps = 0; n != 1; ++*steps) n = n % 2 ? 3 * n + 1 : n / 2;
}
"""
EXPECTED_STEP_COUNTS = {27: 111, 97: 118, 871: 178, 6171: 261}


async def handle_request(device: Device, kernel: Kernel, start: int) -> int:
    stream, result = device.create_stream(), LegacyPinnedMemoryResource().allocate(4)
    launch(stream, LaunchConfig(grid=1, block=1), kernel, start, result)
    await stream
    return int(np.from_dlpack(result).view(np.int32)[0])


async def main() -> None:
    device = Device()
    device.set_current()
    kernel = Program(SOURCE, "c++").compile("cubin").get_kernel("collatz")
    step_counts = await asyncio.gather(*[handle_request(device, kernel, start) for start in EXPECTED_STEP_COUNTS])
    print(f"The Collatz sequences from {[*EXPECTED_STEP_COUNTS]} take {step_counts} steps.")
    if step_counts != [*EXPECTED_STEP_COUNTS.values()]:
        sys.exit(f"Expected the step counts {[*EXPECTED_STEP_COUNTS.values()]}.")


if __name__ == "__main__":
    asyncio.run(main())

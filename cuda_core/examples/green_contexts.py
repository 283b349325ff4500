# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Reserve SMs for a latency-sensitive stream with green contexts, so that batch work cannot occupy them."""

import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, Program, launch

SOURCE = 'extern "C" __global__ void count_threads(int* total) { atomicAdd(total, 1); }'


def main() -> None:
    device = Device()
    device.set_current()
    kernel = Program(SOURCE, "c++").compile("cubin").get_kernel("count_threads")
    device_sms = device.resources.sm
    (reserved_sms,), remaining_sms = device_sms.split({"count": device_sms.min_partition_size})

    total_sm_count = 0
    for name, partition, block_count in [("batch", remaining_sms, 64), ("latency-sensitive", reserved_sms, 2)]:
        stream = device.create_context({"resources": [partition]}).create_stream()
        total = LegacyPinnedMemoryResource().allocate(4)
        total.fill(0, stream=stream)
        launch(stream, LaunchConfig(grid=block_count, block=32), kernel, total)
        stream.sync()
        thread_count, sm_count = np.from_dlpack(total).view(np.int32)[0], stream.resources.sm.sm_count
        print(f"The {name} stream ran {thread_count} threads on {sm_count} SMs.")
        if thread_count != 32 * block_count:
            sys.exit(f"Expected {32 * block_count} threads.")
        total_sm_count += sm_count
    if total_sm_count != device_sms.sm_count:
        sys.exit(f"The partitions have {total_sm_count} SMs, but the device has {device_sms.sm_count}.")


if __name__ == "__main__":
    main()

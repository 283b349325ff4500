# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Count primes on two Dask workers. The client compiles once, and the ObjectCode is pickled with each task."""

import os
import sys

import numpy as np
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, ObjectCode, Program, launch
from distributed import Client, LocalCluster

SOURCE = """
extern "C" __global__ void count_primes(int start, int stop, int* prime_count) {
    int n = start + blockIdx.x * blockDim.x + threadIdx.x;
    if (n < 2 || n >= stop) return;
    for (int factor = 2; factor * factor <= n; ++factor)
        if (n % factor == 0) return;
    atomicAdd(prime_count, 1);
}
"""
LIMIT, EXPECTED_PRIME_COUNT = 100_000, 9592


def count_primes(code: ObjectCode, start: int, stop: int) -> tuple[int, int]:
    device = Device()
    device.set_current()
    stream, prime_count = device.create_stream(), LegacyPinnedMemoryResource().allocate(4)
    prime_count.fill(0, stream=stream)
    config = LaunchConfig(grid=(stop - start + 255) // 256, block=256)
    launch(stream, config, code.get_kernel("count_primes"), start, stop, prime_count)
    stream.sync()
    return os.getpid(), int(np.from_dlpack(prime_count).view(np.int32)[0])


def main() -> None:
    # With an explicit `arch`, a client without a GPU can also compile.
    code = Program(SOURCE, "c++", {"arch": f"sm_{Device().arch}"}).compile("cubin")
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", scheduler_kwargs=scheduler_options
        ) as cluster,
        Client(cluster) as client,
    ):
        assignments = zip(client.nthreads(), [(0, LIMIT // 2), (LIMIT // 2, LIMIT)], strict=True)
        futures = [client.submit(count_primes, code, *bounds, workers=worker) for worker, bounds in assignments]
        counts = dict(client.gather(futures))

    print(f"Processes {[*counts]} found {[*counts.values()]} primes below {LIMIT}.")
    if len(counts) != 2 or sum(counts.values()) != EXPECTED_PRIME_COUNT:
        sys.exit(f"Expected two processes and a total of {EXPECTED_PRIME_COUNT} primes.")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Share device memory and compiled code with another process over IPC. That process modifies the memory in place."""

import multiprocessing

import numpy as np
from cuda.core import Buffer, Device, DeviceMemoryResource, LaunchConfig, ObjectCode, Program, launch
from cuda.core.utils import StridedMemoryView

SOURCE = 'extern "C" __global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }'


def run_worker(buffer: Buffer, code: ObjectCode) -> None:
    stream = Device(buffer.device_id).create_stream()
    launch(stream, LaunchConfig(grid=1, block=8), code.get_kernel("square"), buffer)
    stream.sync()
    buffer.close()


def main() -> None:
    device = Device()
    device.set_current()
    stream, values = device.create_stream(), np.arange(8, dtype="int32")
    buffer = DeviceMemoryResource(device, {"ipc_enabled": True}).allocate(values.nbytes, stream=stream)
    host_view = StridedMemoryView.from_dlpack(values)
    device_view = StridedMemoryView.from_buffer(buffer, (8,), dtype="int32")
    device_view.copy_from(host_view, stream)

    code = Program(SOURCE, "c++").compile("cubin")
    worker = multiprocessing.get_context("spawn").Process(target=run_worker, args=(buffer, code))
    worker.start()
    worker.join()

    device_view.copy_to(host_view, stream)
    np.testing.assert_array_equal(values, np.arange(8) ** 2)
    print(f"Process {worker.pid} squared the values: {values}")


if __name__ == "__main__":
    main()

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Read this source file directly into device memory with cuFile."""

import os

from cuda.bindings import cufile, runtime

file_descriptor = os.open(__file__, os.O_RDONLY | os.O_DIRECT)
size = os.fstat(file_descriptor).st_size
status, memory = runtime.cudaMalloc(size)
if status:
    raise RuntimeError(status.name)

cufile.driver_open()
descriptor = cufile.Descr(type=cufile.FileHandleType.OPAQUE_FD)
descriptor.handle.fd = file_descriptor
handle = cufile.handle_register(descriptor)
print(f"read {cufile.read(handle, memory, size, 0, 0)} of {size} bytes")

cufile.handle_deregister(handle)
cufile.driver_close()
runtime.cudaFree(memory)
os.close(file_descriptor)

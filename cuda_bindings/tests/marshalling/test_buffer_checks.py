# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A buffer must be as long as the call needs, and writable if CUDA writes it."""

import ctypes
import mmap

import numpy as np
import pytest
from cuda.bindings import cufile, driver, nvrtc, runtime
from cuda.bindings._v2 import driver as v2_driver

# Calls that need 64 bytes: (library, a function of the buffer, whether CUDA writes the buffer).
CALLS = {
    "cuMemHostRegister": ("driver", lambda buffer: driver.cuMemHostRegister(buffer, 64, 0), False),
    "cuMemcpyDtoH": ("driver", lambda buffer: driver.cuMemcpyDtoH(buffer, 1, 64), True),
    "cuMemcpyAtoHAsync": ("driver", lambda buffer: driver.cuMemcpyAtoHAsync(buffer, 1, 0, 64, 0), True),
    "mem_host_register_v2": ("driver", lambda buffer: v2_driver.mem_host_register_v2(buffer, 64, 0), False),
    "memcpy_dtoh_v2": ("driver", lambda buffer: v2_driver.memcpy_dtoh_v2(buffer, 1, 64), True),
    "cudaMemcpy": ("runtime", lambda buffer: runtime.cudaMemcpy(buffer, 1, 64, 2), True),
    "cudaMemset": ("runtime", lambda buffer: runtime.cudaMemset(buffer, 0, 64), True),
    "cudaMemsetAsync": ("runtime", lambda buffer: runtime.cudaMemsetAsync(buffer, 0, 64, 0), True),
    "cudaMemset2D": ("runtime", lambda buffer: runtime.cudaMemset2D(buffer, 24, 0, 16, 3), True),
    "cudaMemset2DAsync": ("runtime", lambda buffer: runtime.cudaMemset2DAsync(buffer, 24, 0, 16, 3, 0), True),
    "cudaMemcpyPeer dst": ("runtime", lambda buffer: runtime.cudaMemcpyPeer(buffer, 0, 1, 1, 64), True),
    "cudaMemcpyPeerAsync src": ("runtime", lambda buffer: runtime.cudaMemcpyPeerAsync(1, 0, buffer, 1, 64, 0), False),
    "cudaMemRangeGetAttribute": ("runtime", lambda buffer: runtime.cudaMemRangeGetAttribute(4, 1, buffer, 64), False),
    "cudaStreamAttachMemAsync": ("runtime", lambda buffer: runtime.cudaStreamAttachMemAsync(0, buffer, 64, 0), False),
}
READ_ONLY_BUFFERS = {
    "ndarray": lambda: np.frombuffer(bytes(64), "u1"),
    "memoryview": lambda: memoryview(bytearray(64)).toreadonly(),
    "mmap": lambda: mmap.mmap(-1, 64, prot=mmap.PROT_READ),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("create_buffer", [bytearray, bytes, lambda size: np.zeros(size, "u1")])
def test_buffer_must_hold_the_byte_count(install_recorder, name, create_buffer):
    library, call, _ = CALLS[name]
    recorder = install_recorder(library)
    with pytest.raises(ValueError, match="has 63 bytes, but the call needs 64"):
        call(create_buffer(63))
    assert recorder.calls == []
    call(create_buffer(64))
    assert len(recorder.calls) == 1


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("buffer_kind", READ_ONLY_BUFFERS)
def test_read_only_buffer_is_valid_only_as_an_input(install_recorder, name, buffer_kind):
    library, call, is_written = CALLS[name]
    recorder = install_recorder(library)
    if is_written:
        with pytest.raises(ValueError, match="is read-only"):
            call(READ_ONLY_BUFFERS[buffer_kind]())
    else:
        call(READ_ONLY_BUFFERS[buffer_kind]())
    assert len(recorder.calls) == (not is_written)


@pytest.mark.parametrize(
    ("cls", "member"),
    [
        (driver.CUDA_MEMCPY2D, "dstHost"),
        (driver.CUDA_MEMCPY3D_PEER, "dstHost"),
        (runtime.cudaMemsetParams, "dst"),
        (v2_driver.MemCpy3d_v2, "dst_host"),
    ],
)
def test_destination_member_rejects_a_read_only_buffer(cls, member):
    struct, writable_array = cls(), np.zeros(8)
    setattr(struct, member, writable_array)
    with pytest.raises(ValueError, match=f"{member} is read-only"):
        setattr(struct, member, READ_ONLY_BUFFERS["ndarray"]())
    assert getattr(struct, member) == writable_array.ctypes.data


def test_compiler_output_and_log_buffers_must_be_writable(install_recorder):
    install_recorder("driver")
    install_recorder("nvrtc")
    buffer = READ_ONLY_BUFFERS["ndarray"]()
    with pytest.raises(ValueError, match="'ptx' is read-only"):
        nvrtc.nvrtcGetPTX(1, buffer)
    with pytest.raises(ValueError, match="CU_JIT_ERROR_LOG_BUFFER is read-only"):
        driver.cuLinkCreate(1, [driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER], [buffer])


@pytest.mark.parametrize("create_events", [cufile.IOEvents, lambda count: np.zeros(count, cufile.io_events_dtype)])
def test_event_array_must_hold_the_count_that_the_count_pointer_specifies(install_recorder, create_events):
    recorder = install_recorder("cufile")
    with pytest.raises(ValueError, match="'iocbp' has 48 bytes, but the call needs 72"):
        cufile.batch_io_get_status(1, 0, ctypes.c_uint(3), create_events(2), 0)
    cufile.batch_io_get_status(1, 0, ctypes.c_uint(3), create_events(3), 0)
    assert len(recorder.calls) == 1

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""GraphicsResource, tested with a headless EGL context."""

import ctypes
from ctypes import byref, c_int, c_ssize_t, c_uint, c_void_p

import numpy as np
import pytest
from cuda.core import CUDAError, GraphicsResource, LaunchConfig, launch
from cuda.core.utils import StridedMemoryView

needs_gl = pytest.mark.cuda_hardware("OpenGL is not simulated")
ARRAY_BUFFER, DYNAMIC_DRAW, TEXTURE_2D, RGBA8 = 0x8892, 0x88E8, 0x0DE1, 0x8058
PLATFORM_DEVICE, OPENGL_API = 0x313F, 0x30A2


@pytest.fixture(scope="module")
def gl():
    """Return a function that calls an OpenGL or EGL function by name."""
    try:
        get_proc_address = ctypes.CDLL("libEGL.so.1").eglGetProcAddress
    except OSError:
        pytest.skip("libEGL is not installed")
    get_proc_address.restype = c_void_p

    def call_gl(name, *arguments):
        return c_void_p(
            ctypes.CFUNCTYPE(c_void_p, *[c_void_p] * len(arguments))(get_proc_address(name.encode()))(*arguments)
        )

    egl_device, count = c_void_p(), c_int()
    if get_proc_address(b"eglQueryDevicesEXT"):
        call_gl("eglQueryDevicesEXT", 1, byref(egl_device), byref(count))
    if not count.value:
        pytest.skip("EGL reports no device")
    display = call_gl("eglGetPlatformDisplayEXT", PLATFORM_DEVICE, egl_device, None)
    call_gl("eglInitialize", display, None, None)
    call_gl("eglBindAPI", OPENGL_API)
    call_gl("eglMakeCurrent", display, None, None, call_gl("eglCreateContext", display, None, None, None))
    if b"NVIDIA" not in ctypes.string_at(call_gl("glGetString", 0x1F00).value or ctypes.c_char_p(b"")):
        pytest.skip("EGL's first device is not an NVIDIA GPU")
    return call_gl


@pytest.fixture
def vertex_buffer(gl):
    name = c_uint()
    gl("glGenBuffers", 1, byref(name))
    gl("glBindBuffer", ARRAY_BUFFER, name.value)
    gl("glBufferData", ARRAY_BUFFER, c_ssize_t(4).value, b"abcd", DYNAMIC_DRAW)
    return name.value


def read_gl_buffer(gl):
    data = ctypes.create_string_buffer(4)
    gl("glGetBufferSubData", ARRAY_BUFFER, 0, 4, data)
    return data.raw


def test_unknown_register_flag_is_named_in_error():
    with pytest.raises(ValueError, match="'read_write'"):
        GraphicsResource.from_gl_buffer(1, flags=("read_only", "read_write"))


@pytest.mark.gpu
@needs_gl
def test_cuda_and_opengl_read_each_others_writes(gl, vertex_buffer, stream, read_buffer):
    with GraphicsResource.from_gl_buffer(vertex_buffer, stream=stream) as buffer:
        assert read_buffer(buffer, "u1", stream)[:4] == [*b"abcd"]
        buffer.fill(ord("x"), stream=stream)
    assert (read_gl_buffer(gl), buffer.is_closed) == (b"xxxx", True)


@pytest.mark.gpu
@needs_gl
def test_mapped_state_of_resource_matches_buffer(vertex_buffer, stream):
    resource = GraphicsResource.from_gl_buffer(vertex_buffer, flags="write_discard")
    with resource.map(stream=stream):
        assert resource.is_mapped
        with pytest.raises(RuntimeError, match="already mapped"):
            resource.map(stream=stream)
    with pytest.raises(RuntimeError, match="not mapped"):
        resource.unmap()
    buffer = resource.map(stream=stream)
    resource.close()
    assert (buffer.is_closed, resource.is_mapped, resource.is_closed, resource.handle) == (True, False, True, 0)


@pytest.mark.gpu
@needs_gl
@pytest.mark.differs_from_nvidia
def test_unmapping_waits_for_work_in_other_streams(gl, vertex_buffer, device, stream, delay_stream):
    other_stream = device.create_stream()
    with GraphicsResource.from_gl_buffer(vertex_buffer) as resource:
        with resource.map(stream=stream) as buffer:
            other_stream.wait(stream)
            delay_stream(other_stream)
            buffer.fill(np.uint8(ord("y")), stream=other_stream)
        assert read_gl_buffer(gl) == b"yyyy"


@pytest.mark.gpu
@needs_gl
@pytest.mark.differs_from_nvidia
def test_view_raises_while_memory_is_unmapped(gl, vertex_buffer, stream, compile_kernel):
    kernel, config = compile_kernel('extern "C" __global__ void k(char* x) { ++*x; }'), LaunchConfig(grid=1, block=1)
    with GraphicsResource.from_gl_buffer(vertex_buffer) as resource:
        with resource.map(stream=stream) as buffer:
            view, address = StridedMemoryView.from_buffer(buffer, (4,), dtype="i1"), buffer.handle
            launch(stream, config, kernel, view)
        for operation in (
            lambda: launch(stream, config, kernel, view),
            view.__dlpack__,
            lambda: view.copy_to(view, stream),
        ):
            with pytest.raises(RuntimeError, match="unmapped"):
                operation()
        with resource.map(stream=stream) as buffer:
            assert buffer.handle == address
            launch(stream, config, kernel, view)
    assert read_gl_buffer(gl) == b"cbcd"


@pytest.mark.gpu
@needs_gl
@pytest.mark.differs_from_nvidia
def test_unmapping_waits_for_stream_of_live_tensor(gl, vertex_buffer, device, stream, delay_stream):
    torch = pytest.importorskip("torch")
    with (
        torch.cuda.stream(torch.cuda.Stream()),
        GraphicsResource.from_gl_buffer(vertex_buffer, stream=stream) as buffer,
    ):
        tensor = torch.from_dlpack(buffer)
        tensor.fill_(0)
        delay_stream(device.create_stream(torch.cuda.current_stream()))
        tensor.fill_(ord("z"))
    assert read_gl_buffer(gl) == b"zzzz"


@pytest.mark.gpu
@needs_gl
@pytest.mark.differs_from_nvidia
def test_image_registers_but_cannot_be_mapped_as_buffer(gl, stream):
    name = c_uint()
    gl("glGenTextures", 1, byref(name))
    gl("glBindTexture", TEXTURE_2D, name.value)
    gl("glTexStorage2D", TEXTURE_2D, 1, RGBA8, 4, 4)
    with GraphicsResource.from_gl_image(name.value, TEXTURE_2D) as resource:
        with pytest.raises(CUDAError, match="NOT_MAPPED_AS_POINTER"):
            resource.map(stream=stream)
        assert (resource.handle != 0, resource.is_mapped) == (True, False)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Arrays, textures and surfaces."""

import gc
import random
import time
import weakref

import numpy as np
import pytest
from cuda.bindings import driver
from cuda.core import Buffer, CUDAError, LaunchConfig, launch
from cuda.core.graph import GraphDefinition
from cuda.core.texture import (
    MipmappedArrayOptions,
    OpaqueArray,
    OpaqueArrayOptions,
    ResourceDescriptor,
    TextureObjectOptions,
)
from cuda.core.typing import ArrayFormatType

gpu = pytest.mark.gpu
requires_texture_hardware = pytest.mark.cuda_hardware("simulated kernels cannot read textures")
SINGLE_THREAD = LaunchConfig(grid=1, block=1)
SOURCE = """
extern "C" __global__ void sample_2d(cudaTextureObject_t t, float x, float y, float* out) {
    *out = tex2D<float>(t, x, y);
}
extern "C" __global__ void fetch_1d(cudaTextureObject_t t, int x, int* out) { *out = tex1Dfetch<int>(t, x); }
extern "C" __global__ void sample_level(cudaTextureObject_t t, float l, float* out) {
    *out = tex2DLod<float>(t, .5, .5, l);
}
extern "C" __global__ void write_surface(cudaSurfaceObject_t s) {
    surf2Dwrite(threadIdx.x + 10.f * threadIdx.y, s, 4 * threadIdx.x, threadIdx.y);
}
"""
IMAGE = np.array([[0, 10, 20, 30], [100, 110, 120, 130]], "f4")


def create_filled_array(device, stream, data, **options):
    array = device.create_opaque_array(OpaqueArrayOptions(data.shape[::-1], data.dtype, 1, **options))
    array.copy_from(data, stream=stream)
    return array


@pytest.fixture
def sample(compile_kernel, stream, allocate_pinned):
    def run(name, texture, *coordinates, dtype="f4"):
        output, view = allocate_pinned(dtype)
        launch(
            stream,
            SINGLE_THREAD,
            compile_kernel(SOURCE, name),
            np.uint64(texture.handle),
            *np.array(coordinates, dtype),
            output,
        )
        stream.sync()
        return view[0]

    return run


@pytest.mark.parametrize("format_value", ["float16", np.float16, np.dtype("f2"), ArrayFormatType.FLOAT16])
def test_format_accepts_name_or_numpy_type(format_value):
    assert OpaqueArrayOptions([4, 2], format_value, 1) == OpaqueArrayOptions((4, 2), ArrayFormatType.FLOAT16, 1)


@pytest.mark.parametrize(
    "fields",
    [
        ((4,), "float64", 1),
        ((4,), "uint8", 3),
        ((4,), "uint8", True),
        ((4, 0), "uint8", 1),
        ((1, 1, 1, 1), "uint8", 1),
        ((4,), np.dtype(">f4"), 1),
    ],
)
def test_invalid_array_options_raise(fields):
    with pytest.raises(ValueError, match=r"format|num_channels|shape"):
        OpaqueArrayOptions(*fields)


def test_descriptor_must_fit_its_buffer():
    buffer, element_layout = Buffer.from_handle(4096, 64), {"format": "float32", "num_channels": 2}
    descriptor = ResourceDescriptor.from_linear(buffer, **element_layout)
    assert (descriptor.kind, descriptor.size_bytes, descriptor.width, descriptor.source) == ("linear", 64, None, buffer)
    for size in (0, 12, 72):
        with pytest.raises(ValueError, match="size_bytes"):
            ResourceDescriptor.from_linear(buffer, size_bytes=size, **element_layout)
    for width, height in [(5, 2), (4, 3), (0, 1)]:
        with pytest.raises(ValueError, match=r"pitch_bytes|width"):
            ResourceDescriptor.from_pitch2d(buffer, width=width, height=height, pitch_bytes=32, **element_layout)
    with pytest.raises(RuntimeError):
        OpaqueArray()


@gpu
@pytest.mark.parametrize("seed", range(12))
def test_array_copy_round_trips(device, stream, allocate_pinned, seed):
    rng = random.Random(seed)
    shape = tuple(rng.randint(1, 9) for _ in range(seed % 3 + 1))
    format, channels = rng.choice([*ArrayFormatType]), rng.choice([1, 2, 4])
    with device.create_opaque_array(OpaqueArrayOptions(shape, format, channels)) as array:
        assert array.size_bytes == np.empty((*shape, channels), str(format)).nbytes
        data, staging_buffer = rng.randbytes(array.size_bytes), device.allocate(array.size_bytes, stream=stream)
        array.copy_from(data, stream=stream)
        assert array.copy_to(staging_buffer, stream=stream) is staging_buffer
        array.copy_from(bytes(len(data)), stream=stream)
        array.copy_from(staging_buffer, stream=stream)
        actual = array.copy_to(bytearray(len(data)), stream=stream)
        stream.sync()
    assert (actual, array.is_closed, array.handle) == (data, True, 0)


@gpu
def test_copy_rejects_small_strided_or_read_only_memory(device, stream):
    array = create_filled_array(device, stream, IMAGE)
    for call in (
        lambda: array.copy_from(IMAGE[0], stream=stream),
        lambda: array.copy_from(np.zeros((2, 8), "f4")[:, ::2], stream=stream),
        lambda: array.copy_to(bytes(32), stream=stream),
        lambda: array.copy_to(device.allocate(31, stream=stream), stream=stream),
    ):
        with pytest.raises((ValueError, TypeError, BufferError)):
            call()


@gpu
def test_mipmap_level_outlives_its_parent(device, stream):
    parent = device.create_mipmapped_array(MipmappedArrayOptions((8, 2), "uint8", 1, 4))
    assert [parent.get_level(index).shape for index in range(4)] == [(8, 2), (4, 1), (2, 1), (1, 1)]
    with pytest.raises(ValueError, match="level"):
        parent.get_level(4)
    level = parent.get_level(1)
    parent.close()
    level.copy_from(b"abcd", stream=stream)
    actual = level.copy_to(bytearray(4), stream=stream)
    stream.sync()
    assert actual == b"abcd"


@gpu
@pytest.mark.differs_from_nvidia
def test_device_limit_errors_name_the_limit(device, stream):
    with pytest.raises(ValueError, match="from 1 to 4"):
        device.create_mipmapped_array(MipmappedArrayOptions((8, 2), "uint8", 1, 5))
    with pytest.raises(CUDAError, match=r"shape \(1048576, 2\).*maximum shape on this device is \(\d{5,}, 65536\)"):
        device.create_opaque_array(OpaqueArrayOptions((2**20, 2), "uint8", 1))
    pitched_layout = {"format": "uint8", "num_channels": 1, "width": 4, "height": 2, "pitch_bytes": 4}
    with pytest.raises(CUDAError, match="pitch_bytes must be a multiple of 32"):
        device.create_texture_object(
            resource=ResourceDescriptor.from_pitch2d(device.allocate(8, stream=stream), **pitched_layout)
        )


@gpu
def test_surface_requires_load_store_array(device, stream):
    read_only_resource = ResourceDescriptor.from_opaque_array(create_filled_array(device, stream, IMAGE))
    linear = ResourceDescriptor.from_linear(device.allocate(4, stream=stream), format="int32", num_channels=1)
    assert read_only_resource.kind == "array"
    for resource, message in [(read_only_resource, "is_surface_load_store"), (linear, "array-backed")]:
        with pytest.raises(ValueError, match=message):
            device.create_surface_object(resource=resource)


@gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("retained_by", ["running work", "a capture"])
def test_released_texture_retains_memory_for_pending_work(device, stream, delay_stream, retained_by):
    class Owner:
        buffer = device.allocate(512, stream=stream)

    owner = Owner()
    owner_ref, memory = weakref.ref(owner), Buffer.from_handle(owner.buffer.handle, 512, owner=owner)
    texture = device.create_texture_object(
        resource=ResourceDescriptor.from_linear(memory, format="int8", num_channels=1)
    )
    if retained_by == "a capture":
        driver.cuStreamBeginCapture(stream.handle, 0)
    delay_stream(stream, 0.2)
    del owner, memory, texture
    if retained_by == "a capture":
        status, graph = driver.cuStreamEndCapture(stream.handle)
        stream.sync()
        assert (status, owner_ref() is None) == (0, False)
        driver.cuGraphDestroy(graph)
    else:
        assert owner_ref() is not None
        stream.sync()
        gc.collect()
        assert owner_ref() is None


@gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("scenario", ["defined", "captured", "captured in a struct"])
def test_graph_retains_textures_passed_to_its_kernels(device, stream, compile_kernel, scenario):
    class Owner:
        buffer = device.allocate(512, stream=stream)

    owner = Owner()
    owner_ref, memory = weakref.ref(owner), Buffer.from_handle(owner.buffer.handle, 512, owner=owner)
    resource = ResourceDescriptor.from_linear(memory, format="int8", num_channels=1)
    texture = device.create_texture_object(resource=resource)
    parameter_type = "Pair" if "struct" in scenario else "cudaTextureObject_t"
    kernel = compile_kernel(
        f'struct Pair {{ double x; cudaTextureObject_t t; }}; extern "C" __global__ void k({parameter_type}) {{}}'
    )
    argument = np.array((1, texture.handle), "f8,u8")[()] if "struct" in scenario else texture.handle
    if scenario == "defined":
        source_graph = GraphDefinition()
        source_graph.launch(SINGLE_THREAD, kernel, argument)
        graph = source_graph.instantiate()
    else:
        source_graph = stream.create_graph_builder().begin_building()
        launch(source_graph, SINGLE_THREAD, kernel, argument)
        graph = source_graph.end_building().complete()
    del owner, memory, resource, texture, source_graph
    device.sync()
    gc.collect()
    assert owner_ref() is not None
    graph.close()
    for _ in range(500):  # The driver releases user objects on its own thread.
        device.sync()
        if owner_ref() is None:
            break
        time.sleep(0.01)
    assert owner_ref() is None


@gpu
@requires_texture_hardware
@pytest.mark.parametrize(
    ("options", "x", "y", "expected"),
    [
        ({}, 2.9, 1.2, 120),
        ({}, 9, -3, 30),
        ({"filter_mode": "linear"}, 2, 1, 65),
        ({"address_mode": "border", "border_color": (7, 0, 0, 0)}, 9, 0, 7),
        ({"address_mode": "wrap", "normalized_coords": True}, 1.375, 0.25, 10),
        ({"address_mode": ("mirror", "clamp"), "normalized_coords": True}, 1.375, 1.9, 120),
    ],
)
def test_sampling_follows_texture_options(device, stream, sample, options, x, y, expected):
    array = create_filled_array(device, stream, IMAGE)
    resource = ResourceDescriptor.from_opaque_array(array)
    texture = device.create_texture_object(resource=resource, options=TextureObjectOptions(**options))
    array.close()
    assert sample("sample_2d", texture, x, y) == expected


@gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    ("modes", "message"), [("wrap", '"wrap" on axis 0'), (("clamp", "mirror"), '"mirror" on axis 1')]
)
def test_repeating_address_mode_requires_normalized_coords(device, stream, modes, message):
    resource = ResourceDescriptor.from_opaque_array(create_filled_array(device, stream, IMAGE))
    with pytest.raises(ValueError, match=f"{message} requires normalized_coords"):
        device.create_texture_object(resource=resource, options=TextureObjectOptions(address_mode=modes))


@gpu
def test_address_mode_of_missing_axis_is_ignored(device, stream):
    resource = ResourceDescriptor.from_opaque_array(create_filled_array(device, stream, IMAGE[0]))
    options = TextureObjectOptions(address_mode=("clamp", "wrap"))
    assert device.create_texture_object(resource=resource, options=options).handle


@gpu
@requires_texture_hardware
@pytest.mark.differs_from_nvidia
def test_graph_launch_retains_texture_whose_handle_is_in_memory(
    device, stream, compile_kernel, allocate_pinned, delay_stream
):
    source = 'extern "C" __global__ void k(cudaTextureObject_t* t, float* out) { *out = tex2D<float>(*t, 2, 1); }'
    (table, handles), (output, view) = allocate_pinned("u8"), allocate_pinned("f4")
    graph = GraphDefinition().launch(SINGLE_THREAD, compile_kernel(source), table, output).graph.instantiate()
    texture = device.create_texture_object(
        resource=ResourceDescriptor.from_opaque_array(create_filled_array(device, stream, IMAGE))
    )
    handles[0] = texture.handle
    delay_stream(stream, 0.2)
    graph.launch(stream)
    del texture
    zeros = ResourceDescriptor.from_opaque_array(create_filled_array(device, device.create_stream(), 0 * IMAGE))
    next_texture = device.create_texture_object(resource=zeros)
    stream.sync()
    assert (view[0], next_texture.handle != handles[0]) == (120, True)


@gpu
@requires_texture_hardware
def test_normalized_read_mode_scales_bytes(device, stream, sample):
    resource = ResourceDescriptor.from_opaque_array(create_filled_array(device, stream, np.array([[51, 255]], "u1")))
    texture = device.create_texture_object(
        resource=resource, options=TextureObjectOptions(read_mode="normalized_float")
    )
    assert sample("sample_2d", texture, 0, 0) == pytest.approx(0.2)


@gpu
@requires_texture_hardware
def test_textures_read_linear_and_pitched_buffers(device, stream, allocate_pinned, sample):
    host, view = allocate_pinned("f4", 16)
    view[:] = np.arange(16)
    buffer = host.copy_to(device.allocate(64, stream=stream), stream=stream)
    pitched_resource = ResourceDescriptor.from_pitch2d(
        buffer, format="float32", num_channels=1, width=4, height=2, pitch_bytes=32
    )
    linear_resource = ResourceDescriptor.from_linear(buffer, format="int32", num_channels=1)
    textures = [device.create_texture_object(resource=resource) for resource in (pitched_resource, linear_resource)]
    buffer.close()
    assert sample("sample_2d", textures[0], 2, 1) == 10
    assert sample("fetch_1d", textures[1], 5, dtype="i4") == view.view("i4")[5]


@gpu
@requires_texture_hardware
def test_mipmap_levels_are_interpolated(device, stream, sample):
    mipmap = device.create_mipmapped_array(MipmappedArrayOptions((2, 2), "float32", 1, 2))
    mipmap.get_level(0).copy_from(np.full(4, 10, "f4"), stream=stream)
    mipmap.get_level(1).copy_from(np.full(1, 30, "f4"), stream=stream)
    options = TextureObjectOptions(normalized_coords=True, mipmap_filter_mode="linear", max_mipmap_level_clamp=1)
    texture = device.create_texture_object(resource=ResourceDescriptor.from_mipmapped_array(mipmap), options=options)
    assert [sample("sample_level", texture, level) for level in (0, 0.5, 1)] == [10, 20, 30]
    assert texture.resource.kind == "mipmapped_array"


@gpu
@requires_texture_hardware
def test_kernel_writes_through_surface(device, stream, compile_kernel):
    array = create_filled_array(device, stream, IMAGE, is_surface_load_store=True)
    with device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(array)) as surface:
        launch(
            stream,
            LaunchConfig(grid=1, block=(4, 2)),
            compile_kernel(SOURCE, "write_surface"),
            np.uint64(surface.handle),
        )
        actual = array.copy_to(np.empty_like(IMAGE), stream=stream)
        stream.sync()
    assert actual.tolist() == [[0, 1, 2, 3], [10, 11, 12, 13]]

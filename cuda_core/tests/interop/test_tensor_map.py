# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""TensorMapDescriptor: tile loads, lifetime and argument validation."""

import math
import weakref

import numpy as np
import pytest
from cuda.core import Buffer, LaunchConfig, TensorMapDescriptor, TensorMapDescriptorOptions, launch
from cuda.core._tensor_map import TensorMapSwizzle
from cuda.core.utils import StridedMemoryView

pytestmark = pytest.mark.gpu

TILE_LOAD_SOURCE = r"""
struct alignas(64) Map { unsigned long long opaque[16]; };
extern "C" __global__ void k(const __grid_constant__ Map map, float* out) {
    __shared__ alignas(128) float tile[8];
    __shared__ unsigned long long barrier;
    unsigned tile_address = __cvta_generic_to_shared(tile);
    unsigned barrier_address = __cvta_generic_to_shared(&barrier), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier_address) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 32;" :: "r"(barrier_address) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4}], [%2];"
                 :: "r"(tile_address), "l"(&map), "r"(barrier_address), "r"(4), "r"(1) : "memory");
    for (int i = 0; i < 1000 && !done; i++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier_address) : "memory");
    for (int i = 0; i < 8; i++) out[i] = tile[i];
}
"""
IM2COL_LOAD_SOURCE = r"""
struct alignas(64) Map { unsigned long long opaque[16]; };
extern "C" __global__ void k(const __grid_constant__ Map map, float* out) {
    __shared__ alignas(128) float tile[32];
    __shared__ unsigned long long barrier;
    unsigned tile_address = __cvta_generic_to_shared(tile);
    unsigned barrier_address = __cvta_generic_to_shared(&barrier), done = 0;
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" :: "r"(barrier_address) : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" :: "r"(barrier_address) : "memory");
    // The first pixel is at c = 0, w = -1, h = 0, n = 0. The filter offsets are w = 0, h = 1.
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4, %3, %3}], [%2], {%5, %6};"
                 :: "r"(tile_address), "l"(&map), "r"(barrier_address), "r"(0), "r"(-1),
                    "h"((unsigned short)0), "h"((unsigned short)1) : "memory");
    for (int i = 0; i < 1000 && !done; i++)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier_address) : "memory");
    for (int i = 0; i < 32; i++) out[i] = tile[i];
}
"""


def create_matrix_view(device, stream, shape=(4, 8), strides=None, dtype="f4"):
    return StridedMemoryView.from_buffer(device.allocate(1024, stream=stream), shape, strides, dtype=np.dtype(dtype))


@pytest.mark.cuda_hardware("the simulated device has no tensor memory accelerator")
def test_kernel_loads_tile_described_by_tensor_map(compile_kernel, device, stream, allocate_pinned):
    if device.compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    views, (host, values), (out, tile) = (
        [create_matrix_view(device, stream) for _ in range(2)],
        allocate_pinned("f4", 256),
        allocate_pinned("f4", 8),
    )
    tensor_map = views[0].as_tensor_map(options=TensorMapDescriptorOptions((2, 4)))
    for start, view in zip((0, 100), views, strict=True):
        values[:] = np.arange(256) + start
        view.exporting_obj.copy_from(host, stream=stream)
        if start:
            tensor_map.replace_address(view)
        launch(stream, LaunchConfig(grid=1, block=1), compile_kernel(TILE_LOAD_SOURCE), tensor_map, out)
        stream.sync()
        assert tile.tolist() == values[:32].reshape(4, 8)[1:3, 4:].ravel().tolist()
    assert tensor_map.device == device


@pytest.mark.cuda_hardware("the simulated device has no tensor memory accelerator")
def test_kernel_loads_pixels_described_by_im2col_map(compile_kernel, device, stream, allocate_pinned):
    if device.compute_capability < (9, 0):
        pytest.skip("needs compute capability 9.0")
    shape = (1024, 3, 4, 4)  # NHWC
    (host, values), (out, tile) = allocate_pinned("f4", math.prod(shape)), allocate_pinned("f4", 32)
    values[:] = np.arange(1, values.size + 1)
    buffer = host.copy_to(device.allocate(host.size, stream=stream), stream=stream)
    view = StridedMemoryView.from_buffer(buffer, shape, dtype=np.dtype("f4"))
    # A 2 x 3 filter with padding 1 along W has 2 x 4 positions in each image.
    tensor_map = TensorMapDescriptor._from_im2col(view, (0, -1), (-1, -1), 4, 8)
    launch(stream, LaunchConfig(grid=1, block=1), compile_kernel(IM2COL_LOAD_SOURCE), tensor_map, out)
    stream.sync()
    padded_image = np.pad(values.reshape(shape)[0], ((0, 0), (1, 1), (0, 0)))
    assert tile.tolist() == padded_image[1:3, :4].ravel().tolist()


@pytest.mark.differs_from_nvidia
@pytest.mark.cuda_hardware("the simulated device has no tensor memory accelerator")
def test_launch_retains_array_of_deleted_tensor_map(compile_kernel, device, stream, delay_stream):
    class Owner:
        buffer = device.allocate(1024, stream=stream)

    owner, kernel = (
        Owner(),
        compile_kernel('struct alignas(64) Map { char bytes[128]; }; extern "C" __global__ void k(Map) {}'),
    )
    owner_ref, memory = weakref.ref(owner), Buffer.from_handle(owner.buffer.handle, 1024, owner=owner)
    tensor_map = StridedMemoryView.from_buffer(memory, (4, 8), dtype="f4").as_tensor_map((2, 4))
    launch(stream, LaunchConfig(grid=1, block=1), kernel, tensor_map)
    delay_stream(stream, 0.5)
    launch(stream, LaunchConfig(grid=1, block=1), kernel, tensor_map)
    del owner, memory, tensor_map
    assert owner_ref() is not None
    stream.sync()
    assert owner_ref() is None


@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize(
    ("array", "arguments", "error", "message"),
    [
        ({}, {}, TypeError, "box_dim is required"),
        ({}, {"box_dim": (2, 4), "options": {"box_dim": (2, 4)}}, TypeError, "not both"),
        ({}, {"box_dim": (2, 4), "swizzle": 1}, TypeError, "must be a TensorMapSwizzle"),
        ({}, {"box_dim": (4,)}, ValueError, "must have 2 elements"),
        ({}, {"box_dim": (257, 4)}, ValueError, r"box_dim\[0\] must be in \[1, 256\]"),
        ({}, {"box_dim": (2, 3)}, ValueError, "12 bytes"),
        ({}, {"box_dim": (2, 16), "swizzle": TensorMapSwizzle.SWIZZLE_32B}, ValueError, "swizzle's 32"),
        ({}, {"box_dim": (2, 4), "data_type": "f8"}, ValueError, "FLOAT64 has 8 bytes"),
        ({"dtype": "c8"}, {"box_dim": (2, 4)}, ValueError, "does not support dtype complex64"),
        ({"strides": (1, 4)}, {"box_dim": (2, 4)}, ValueError, "last stride is 1"),
        ({"strides": (9, 1)}, {"box_dim": (2, 4)}, ValueError, "stride of 36 bytes"),
        ({"shape": (1,) * 6}, {"box_dim": (1,) * 6}, ValueError, "rank"),
    ],
)
def test_unsupported_configuration_is_named_in_error(device, stream, array, arguments, error, message):
    with pytest.raises(error, match=message):
        create_matrix_view(device, stream, **array).as_tensor_map(**arguments)

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

# Needs a real GPU: simulated kernels cannot read textures

"""Downsample an image by 2 with bilinear texture filtering, which averages four pixels in one fetch."""

import sys

import numpy as np
from cuda.core import Device, LaunchConfig, Program, launch
from cuda.core.texture import OpaqueArrayOptions, ResourceDescriptor, TextureObjectOptions

SOURCE = """
extern "C" __global__ void downsample(cudaTextureObject_t source, cudaSurfaceObject_t destination) {
    int x = threadIdx.x, y = blockIdx.x;
    surf2Dwrite(tex2D<float>(source, 2 * x + 1, 2 * y + 1), destination, x * sizeof(float), y);
}
"""


def main() -> None:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    kernel = Program(SOURCE, "c++").compile("cubin").get_kernel("downsample")
    image = np.random.default_rng(0).random((480, 640), np.float32)

    # The shape of an opaque array is (width, height).
    source = device.create_opaque_array(OpaqueArrayOptions((640, 480), "float32", 1))
    destination = device.create_opaque_array(OpaqueArrayOptions((320, 240), "float32", 1, is_surface_load_store=True))
    texture = device.create_texture_object(
        resource=ResourceDescriptor.from_opaque_array(source), options=TextureObjectOptions(filter_mode="linear")
    )
    surface = device.create_surface_object(resource=ResourceDescriptor.from_opaque_array(destination))

    source.copy_from(image, stream=stream)
    launch(stream, LaunchConfig(grid=240, block=320), kernel, texture.handle, surface.handle)
    result = destination.copy_to(np.empty((240, 320), np.float32), stream=stream)
    stream.sync()

    error = np.abs(result - image.reshape(240, 2, 320, 2).mean((1, 3))).max()
    print(f"Downsampled {source.shape} to {destination.shape}. The largest difference from NumPy is {error:.1e}.")
    if not error < 1e-6:
        sys.exit("The difference exceeds the tolerance of 1e-6.")


if __name__ == "__main__":
    main()

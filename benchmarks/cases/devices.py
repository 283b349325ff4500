# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Device properties, CUDA arrays and texture objects."""

import numpy as np

from ..harness.case import BenchmarkCase, BenchmarkSuite, Namespace


def prepare_suite() -> Namespace:
    from cuda import core

    device = core.Device()
    device.set_current()
    stream = device.create_stream()
    return {"core": core, "device": device, "stream": stream, "event": stream.record()}


def prepare_textures(namespace: Namespace) -> Namespace:
    from cuda.core import texture

    device, layout = namespace["device"], texture.OpaqueArrayOptions((16, 16), "float32", 1)
    array = device.create_opaque_array(layout)
    return {
        "layout": layout,
        "array": array,
        "resource": texture.ResourceDescriptor.from_opaque_array(array),
        "options": texture.TextureObjectOptions(filter_mode="linear"),
        "memory": device.allocate(1024, stream=namespace["stream"]),
        "host": np.zeros((16, 16), "f4"),
    }


ARRAY_C_BASELINE = """
    CUarray handle; CUDA_ARRAY3D_DESCRIPTOR shape = {16, 16, 0, CU_AD_FORMAT_FLOAT, 1}
    --- cuArray3DCreate(&handle, &shape); cuArrayDestroy(handle)
"""
COPY_C_BASELINE = """
    CUDA_MEMCPY3D copy_params = {{.dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = (CUarray)array, .srcPitch = 64,
                                 .srcHeight = 16, .WidthInBytes = 64, .Height = 16, .Depth = 1, {}}}
    --- cuMemcpy3DAsync(&copy_params, stream)
"""
TEXTURE_C_BASELINE = """
    CUtexObject handle; CUDA_RESOURCE_DESC resource_desc = {CU_RESOURCE_TYPE_ARRAY, {{(CUarray)array}}};
    CUDA_TEXTURE_DESC texture_desc = {{1, 1, 1}, CU_TR_FILTER_MODE_LINEAR}
    --- cuTexObjectCreate(&handle, &resource_desc, &texture_desc, 0); cuTexObjectDestroy(handle)
"""
CASES = [
    BenchmarkCase("compute capability", "device.compute_capability"),
    BenchmarkCase("device architecture", "device.arch"),
    BenchmarkCase("device context", "device.context"),
    BenchmarkCase("default stream", "device.default_stream"),
    BenchmarkCase("a stream's device", "stream.device"),
    BenchmarkCase("an event's handle", "event.handle"),
    BenchmarkCase(
        "array create and destroy", "device.create_opaque_array(layout).close()", ARRAY_C_BASELINE, prepare_textures
    ),
    BenchmarkCase(
        "copy a buffer to an array",
        "array.copy_from(memory, stream=stream)",
        COPY_C_BASELINE.format(".srcMemoryType = CU_MEMORYTYPE_DEVICE, .srcDevice = memory"),
        prepare_textures,
    ),
    BenchmarkCase(
        "copy the host to an array",
        "array.copy_from(host, stream=stream)",
        COPY_C_BASELINE.format(".srcMemoryType = CU_MEMORYTYPE_HOST, .srcHost = host"),
        prepare_textures,
    ),
    BenchmarkCase(
        "texture create and destroy",
        "device.create_texture_object(resource=resource, options=options).close()",
        TEXTURE_C_BASELINE,
        prepare_textures,
    ),
]

SUITE = BenchmarkSuite("core", prepare_suite, CASES, teardown="stream.sync()")

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""NumPy arrays with the dtypes of ml_dtypes, which neither the buffer protocol nor NumPy's DLPack export supports."""

import types

import numpy as np
import pytest
from cuda import core
from cuda.core import LaunchConfig, launch
from cuda.core.utils import StridedMemoryView

ml_dtypes = pytest.importorskip("ml_dtypes")
pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]

FOUR_THREADS = LaunchConfig(grid=1, block=4)
DTYPE_NAMES = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float4_e2m1fn", "int4"]
WIDEN_SOURCE = """
#include <cuda_bf16.h>
extern "C" __global__ void k(const __nv_bfloat16* x, float* y) { y[threadIdx.x] = __bfloat162float(x[threadIdx.x]); }
"""
COPY_SOURCE = 'extern "C" __global__ void k(const void* x, char* y) { y[threadIdx.x] = ((const char*)x)[threadIdx.x]; }'


def wrap_in_interface(array):
    return types.SimpleNamespace(__cuda_array_interface__=array.__array_interface__, dtype=array.dtype, array=array)


WRAPPERS = {
    "array": lambda array: array,
    "interface": wrap_in_interface,
    "DLPack view": StridedMemoryView.from_dlpack,
    "array interface view": StridedMemoryView.from_array_interface,
    "CUDA interface view": lambda array: StridedMemoryView.from_cuda_array_interface(wrap_in_interface(array), -1),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_bfloat16_array_is_passed_with_its_type(compile_kernel, stream, allocate_pinned, wrapper):
    (_, x), (_, y), wrap = allocate_pinned(ml_dtypes.bfloat16, 4), allocate_pinned("f4", 4), WRAPPERS[wrapper]
    x[:] = [1.5, -2, 2.0**100, 0.25]
    launch(stream, FOUR_THREADS, compile_kernel(WIDEN_SOURCE), wrap(x), y)
    stream.sync()
    assert y.tolist() == [1.5, -2, 2.0**100, 0.25]
    with pytest.raises(TypeError, match="bfloat16 array"):
        launch(stream, FOUR_THREADS, compile_kernel(WIDEN_SOURCE), wrap(x), wrap(x))
    with pytest.raises(ValueError, match="not C-contiguous"):
        launch(stream, FOUR_THREADS, compile_kernel(WIDEN_SOURCE), wrap(x[::2]), y)


@pytest.mark.parametrize("dtype", [*DTYPE_NAMES, [("a", ml_dtypes.bfloat16), ("b", "u2")]], ids=str)
def test_bytes_of_any_extension_dtype_are_passed(device, allocate_pinned, dtype):
    (_, source), (_, target) = allocate_pinned("u1", 4), allocate_pinned("u1", 4)
    source[:] = [1, 2, 3, 4]
    core.Module(COPY_SOURCE)["k"](source.view(dtype), target, grid=1, block=4)
    device.sync()
    assert target.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("name", DTYPE_NAMES)
@pytest.mark.parametrize("wrapper", [name for name in WRAPPERS if "view" in name])
def test_view_has_the_extension_dtype(allocate_pinned, wrapper, name):
    array = allocate_pinned(name, 12)[1].reshape(3, 4)[1:, ::2]
    view = WRAPPERS[wrapper](array)
    assert (view.ptr, view.shape, view.strides, view.dtype) == (array.ctypes.data, (2, 2), (4, 2), np.dtype(name))


@pytest.mark.parametrize("name", DTYPE_NAMES[:3])
def test_torch_reads_view_of_extension_dtype(name):
    torch = pytest.importorskip("torch")
    array = np.frombuffer(bytearray(np.array([0.5, -3], name).tobytes()), name)
    tensor = torch.from_dlpack(StridedMemoryView.from_dlpack(array))
    assert (tensor.dtype, tensor.float().tolist()) == (getattr(torch, name), [0.5, -3])


def test_buffer_is_filled_with_bfloat16_scalar(stream, allocate_pinned):
    buffer, values = allocate_pinned(ml_dtypes.bfloat16, 4)
    buffer.fill(ml_dtypes.bfloat16(1.5), stream=stream)
    stream.sync()
    assert values.tolist() == [1.5] * 4

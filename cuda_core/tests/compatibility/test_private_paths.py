# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Private paths of NVIDIA's packages that numba-cuda, cuda-cccl and other third-party packages import."""

import ctypes
import pkgutil
import weakref

import numpy as np
import pytest
from cuda import core
from cuda.bindings import driver
from cuda.core.utils import StridedMemoryView

pytestmark = pytest.mark.differs_from_nvidia


@pytest.mark.parametrize(
    ("private_path", "public_path"),
    [
        ("cuda.core._utils.cuda_utils:CUDAError", "cuda.core:CUDAError"),
        ("cuda.core._utils.cuda_utils:NVRTCError", "cuda.core:NVRTCError"),
        ("cuda.core._context:ContextOptions", "cuda.core:ContextOptions"),
        ("cuda.core._device_resources:SMResourceOptions", "cuda.core:SMResourceOptions"),
        ("cuda.core._module:ObjectCode", "cuda.core:ObjectCode"),
        ("cuda.core._tensor_map:TensorMapDescriptor", "cuda.core:TensorMapDescriptor"),
        ("cuda.core._tensor_map:TensorMapDescriptorOptions", "cuda.core:TensorMapDescriptorOptions"),
        ("cuda.core._device:ComputeCapability", "cuda.core._utils.cuda_utils:ComputeCapability"),
    ],
)
def test_private_path_resolves_to_the_public_object(private_path, public_path):
    assert pkgutil.resolve_name(private_path) is pkgutil.resolve_name(public_path)


def test_handle_return_unpacks_outputs():
    from cuda.core._utils.cuda_utils import handle_return

    success = driver.CUresult.CUDA_SUCCESS
    assert [handle_return((success, *outputs)) for outputs in ((), (1,), (1, 2))] == [None, 1, (1, 2)]


@pytest.mark.gpu
def test_handle_return_raises_cuda_error_for_a_failure(device):
    from cuda.core._utils.cuda_utils import handle_return

    with pytest.raises(core.CUDAError, match="CUDA_ERROR_INVALID_DEVICE"):
        handle_return(driver.cuDeviceGet(1000))


@pytest.mark.parametrize(
    ("enum", "member", "driver_name"),
    [
        ("TensorMapDataType", "FLOAT32", "CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_FLOAT32"),
        ("TensorMapInterleave", "NONE", "CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE"),
        ("TensorMapSwizzle", "SWIZZLE_64B", "CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_64B"),
        ("TensorMapL2Promotion", "NONE", "CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE"),
        ("TensorMapOOBFill", "NONE", "CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE"),
    ],
)
def test_tensor_map_enum_has_the_drivers_value(enum, member, driver_name):
    actual = pkgutil.resolve_name(f"cuda.core._tensor_map:{enum}.{member}")
    assert actual == int(pkgutil.resolve_name(f"cuda.bindings.driver:{driver_name}"))


def test_view_has_a_strided_layout():
    from cuda.core._layout import _StridedLayout

    layout = StridedMemoryView.from_array_interface(np.zeros((2, 6), "f4")[:, ::2])._layout
    assert isinstance(layout, _StridedLayout)
    assert (layout.shape, layout.strides_in_bytes, layout.itemsize) == ((2, 3), (24, 8), 4)


def test_reduce_helper_restores_nvidias_object_code_pickle():
    from cuda.core._module import ObjectCode

    code = ObjectCode._reduce_helper(b".version 8.0", "ptx", "name", {"kernel": b"_Z6kernelv"})
    assert (code.code, code.code_type, code.name) == (b".version 8.0", "ptx", "name")
    assert code.symbol_mapping == {"kernel": b"_Z6kernelv"}


def test_bindings_internals_that_nvidias_core_and_numba_import():
    from cuda.bindings._internal import _fast_enum, nvjitlink, utils

    assert issubclass(driver.CUresult, _fast_enum.FastEnum)
    assert issubclass(utils.NotSupportedError, RuntimeError)
    address = nvjitlink._inspect_function_pointer("__nvJitLinkVersion")
    assert address == nvjitlink._inspect_function_pointers()["__nvJitLinkVersion"] != 0


@pytest.mark.gpu
def test_param_holder_supplies_the_arguments_of_a_driver_launch(compile_kernel, stream, allocate_pinned):
    from cuda.core._kernel_arg_handler import ParamHolder

    kernel = compile_kernel(
        'extern "C" __global__ void k(double* out, long long a, double b, bool c, short d, float e, double2 f) {'
        "out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e; out[5] = f.y; }"
    )
    buffer, values = allocate_pinned("f8", 6)
    holder = ParamHolder([buffer, -(2**40), 0.5, True, ctypes.c_short(-3), np.float32(1.5), 1 + 2j])
    status = driver.cuLaunchKernel(int(kernel.handle), 1, 1, 1, 1, 1, 1, 0, stream.handle, holder.ptr, 0)[0]
    stream.sync()
    assert (int(status), values.tolist()) == (0, [-(2**40), 0.5, 1, -3, 1.5, 2])


def test_param_holder_retains_the_memory_of_a_buffer():
    from cuda.core._kernel_arg_handler import ParamHolder

    owner = np.zeros(8, "u1")
    holder, owner_ref = ParamHolder([core.Buffer.from_handle(owner.ctypes.data, 8, owner=owner)]), weakref.ref(owner)
    del owner
    assert owner_ref() is not None
    del holder
    assert owner_ref() is None

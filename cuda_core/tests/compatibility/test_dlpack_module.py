# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The private module cuda.core._dlpack. nvshmem4py refuses to create CuTe tensors unless it can import it."""

import types

import numpy as np
import pytest
from cuda.core import _dlpack


def test_device_types_have_the_values_of_dlpack():
    expected = {"kDLCPU": 1, "kDLCUDA": 2, "kDLCUDAHost": 3, "kDLCUDAManaged": 13}
    assert {member.name: member for member in _dlpack.DLDeviceType} == expected


@pytest.mark.gpu
def test_buffers_are_classified(device, stream, allocate_pinned):
    buffers = device.allocate(4, stream=stream), allocate_pinned("u1")[0]
    assert [_dlpack.classify_dl_device(buffer) for buffer in buffers] == [(2, 0), (3, 0)]


@pytest.mark.gpu
@pytest.mark.parametrize(("is_versioned", "name"), [(False, "dltensor"), (True, "dltensor_versioned")])
def test_capsule_holds_the_bytes_of_the_buffer(allocate_pinned, is_versioned, name):
    buffer, values = allocate_pinned("i1", 3)
    values[:] = [1, -2, 3]
    capsule = _dlpack.make_py_capsule(buffer, is_versioned)
    assert f'"{name}"' in repr(capsule)
    assert np.from_dlpack(types.SimpleNamespace(__dlpack__=lambda **options: capsule)).tolist() == [1, -2, 3]

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A Module finds a kernel by any name that C++ would resolve."""

import pytest
from cuda import core

pytestmark = [pytest.mark.gpu, pytest.mark.differs_from_nvidia]
KERNEL = "__global__ void k(float* out, float value) { *out = value; }"


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("namespace a { inline namespace v1 { @ } }", "a::k"),
        ("namespace a { inline namespace v1 { @ } }", "a::v1::k"),
        ("namespace { @ }", "k"),
        ("namespace a { namespace { @ } }", "a::k"),
        ('namespace a { extern "C" @ }', "a::k"),
        ("namespace a { @ } namespace b = a;", "b::k"),
    ],
)
def test_kernel_is_found_by_its_cxx_name(allocate_pinned, stream, source, name):
    out, view = allocate_pinned("f4")
    core.Module(source.replace("@", KERNEL))[name](out, 3, grid=1, block=1, stream=stream)
    stream.sync()
    assert view[0] == 3


def test_name_that_cxx_cannot_resolve_lists_the_kernels(device):
    with pytest.raises(core.CUDAError, match=r"Available kernels.*a::b::k"):
        core.Module("namespace a::b { @ }".replace("@", KERNEL))["a::k"]

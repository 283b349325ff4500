# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The arguments that tensor maps pass to the driver, recorded by stubs on the simulated device."""

import json
import os
from pathlib import Path

import pytest
from cuda.bindings import driver

pytestmark = pytest.mark.differs_from_nvidia

PRELUDE = f"""
    import json, random, sys
    sys.path.insert(0, {str(Path(__file__).parents[1])!r})
    from support import tensor_map_stub as stub
    import numpy as np
    import cuda.core
    from cuda.core import Device, TensorMapDescriptor
    from cuda.core._tensor_map import TensorMapIm2ColWideMode, TensorMapInterleave, TensorMapL2Promotion
    from cuda.core._tensor_map import TensorMapOOBFill, TensorMapSwizzle
    from cuda.core.utils import StridedMemoryView

    device = Device()
    device.set_current()
    stream = device.create_stream()
    buffer = device.allocate(1 << 22, stream=stream)
    from_im2col, from_im2col_wide = TensorMapDescriptor._from_im2col, TensorMapDescriptor._from_im2col_wide

    def create_view(*shape, strides=None, dtype="f4"):
        return StridedMemoryView.from_buffer(buffer, shape, strides, dtype=np.dtype(dtype))

    def print_calls():
        assert all(call[0] == int(buffer.handle) for call in stub.calls)
        print(json.dumps([cuda.core.__version__, [call[1:] for call in stub.calls]]))

    def print_error(function, *arguments, **keywords):
        try:
            function(*arguments, **keywords)
        except Exception as error:
            print(type(error).__name__, str(error).replace("\\n", " "))
        else:
            print("no error")
"""
FIXED_CALLS = """
    swizzle, promotion, fill = TensorMapSwizzle(2), TensorMapL2Promotion(3), TensorMapOOBFill(1)
    modes = {"swizzle": swizzle, "l2_promotion": promotion, "oob_fill": fill}
    TensorMapDescriptor._from_tiled(create_view(3, 8, strides=(12, 1)), (2, 4), element_strides=(2, 1), **modes)
    from_im2col(create_view(2, 5, 6, 8), (-1, -2), (3, 4), 8, 16, element_strides=(1, 2, 3, 1), **modes)
    from_im2col_wide(create_view(2, 6, 16, dtype="f2"), -1, 2, 16, 32, mode=TensorMapIm2ColWideMode.W128)
    print_calls()
"""
RANDOM_CALLS = """
    generator = random.Random(15)
    for _ in range(200):
        rank = generator.randint(3, 5)
        shape = [generator.randint(2, 5) for _ in range(rank - 1)] + [generator.choice([32, 64])]
        view = create_view(*shape, dtype=generator.choice(["u1", "f2", "f4", "i4", "f8"]))
        lower, upper = ([generator.randint(-16, 15) for _ in range(rank - 2)] for _ in range(2))
        counts = generator.randint(1, 256), generator.randint(1, 1024)
        keywords = {
            "element_strides": tuple(generator.randint(1, 8) for _ in range(rank)),
            "interleave": TensorMapInterleave(generator.randrange(3)),
            "swizzle": TensorMapSwizzle(generator.randrange(4)),
            "l2_promotion": generator.randrange(4),
            "oob_fill": TensorMapOOBFill(generator.randrange(2)),
        }
        keywords = {name: value for name, value in keywords.items() if generator.randrange(2)}
        if generator.randrange(2):
            from_im2col(view, lower, upper, *counts, **keywords)
        else:
            from_im2col_wide(view, lower[0], upper[0], *counts, mode=generator.randrange(2), **keywords)
    print_calls()
"""
# The driver rejects each call that reaches it, with CUDA_ERROR_INVALID_VALUE.
INVALID_CALLS = {
    "create_view(6, 8), (), (), 8, 16": "ValueError Tensor rank must be between 3 and 5, not 2",
    "create_view(2, 6, 8), (0, 0), (0,), 8, 16": "ValueError pixel_box_lower_corner must have 1 elements",
    "create_view(2, 6, 6, 8), (0, 0), (0,), 8, 16": "ValueError pixel_box_upper_corner must have 2 elements",
    "buffer, (0,), (0,), 8, 16": "TypeError view must be a StridedMemoryView, not Buffer",
    "create_view(2, 6, 8), (0.5,), (0,), 8, 16": "TypeError 'float'",
    "create_view(2, 6, 8), (0,), (0,), -1, 16": "OverflowError",
    "create_view(2, 6, 6, 8), (0, -129), (0, 0), 8, 16": "lower_corner is (0, -129), but each offset must be in [-128,",
    "create_view(2, 9, 3, 8), (0, 1), (0, -2), 8, 16": "empty pixel box",
    "create_view(2, 6, 8), (0,), (0,), 257, 16": "channels_per_pixel is 257",
    "create_view(2, 6, 8), (0,), (0,), 8, 1025": "pixels_per_column is 1025",
    "create_view(2, 6, 16), (0,), (0,), 16, 16, swizzle=1": "spans 64 bytes, but must span at most the swizzle's 32",
}
# The simulated device cannot load TMA instructions, so these kernels treat the tensor map as a pointer.
READ_ONLY_ARRAYS = """
    from cuda.core import LaunchConfig, Program
    from cuda.core.graph import GraphDefinition

    source = '''
    struct alignas(64) Map { int* words[16]; };
    extern "C" __global__ void load(Map map, int* out) { *out = *map.words[0]; }
    extern "C" __global__ void store(Map map, int* out) { *map.words[0] = *out; }
    '''
    code = Program(source, "c++").compile("cubin")
    read_only = StridedMemoryView.from_buffer(buffer, (8,), dtype="f4", is_readonly=True)
    for view, name in [(read_only, "store"), (read_only, "load"), (create_view(8), "store")]:
        tensor_map = view.as_tensor_map((4,))
        print_error(GraphDefinition().launch, LaunchConfig(grid=1, block=1), code.get_kernel(name), tensor_map, 0)
"""


@pytest.fixture
def simulate(run_python):
    pytest.importorskip("lark", reason="needs cuda-bindings[simulator]")
    return lambda code, **variables: run_python(PRELUDE + code, CUDA_PYTHON_SIMULATE="1", **variables)


def test_driver_receives_axes_innermost_first(simulate):
    float16, float32 = 6, 7
    assert json.loads(simulate(FIXED_CALLS))[1] == [
        ["cuTensorMapEncodeTiled", float32, [8, 3], [48], [4, 2], [1, 2], [0, 2, 3, 1]],
        [
            "cuTensorMapEncodeIm2col",
            float32,
            [8, 6, 5, 2],
            [32, 192, 960],
            [-2, -1],
            [4, 3],
            8,
            16,
            [1, 3, 2, 1],
            [0, 2, 3, 1],
        ],
        ["cuTensorMapEncodeIm2colWide", float16, [16, 6, 2], [32, 192], -1, 2, 16, 32, [1, 1, 1], [0, 1, 3, 0, 0]],
    ]


@pytest.mark.skipif(driver.CUDA_VERSION < 13000, reason="NVIDIA's core does not support these maps on CUDA 12")
def test_im2col_arguments_equal_nvidias(simulate, tmp_path):
    if not (reference_directory := os.environ.get("CUDA_PYTHON_REFERENCE_NEWEST")):
        pytest.skip("NVIDIA's packages are not installed: run the tests through nox, which fetches them")
    # NVIDIA's core alone, on our bindings and their simulated device.
    (tmp_path / "cuda").mkdir()
    (tmp_path / "cuda/core").symlink_to(Path(reference_directory, "cuda/core"))
    reference_version, expected = json.loads(simulate(RANDOM_CALLS, PYTHONPATH=str(tmp_path)))
    version, actual = json.loads(simulate(RANDOM_CALLS))
    assert (len(actual), "independent" in version, "independent" in reference_version) == (200, True, False)
    assert actual == expected


def test_im2col_error_names_the_invalid_argument(simulate):
    code = "    stub.status.value = 1\n" + "".join(f"    print_error(from_im2col, {call})\n" for call in INVALID_CALLS)
    for line, expected in zip(simulate(code).splitlines(), INVALID_CALLS.values(), strict=True):
        assert expected in line


def test_store_through_tensor_map_of_read_only_array_is_rejected(simulate):
    rejected, *accepted = simulate(READ_ONLY_ARRAYS).splitlines()
    assert "argument 1 is a tensor map of a read-only array" in rejected
    assert accepted == ["no error"] * 2

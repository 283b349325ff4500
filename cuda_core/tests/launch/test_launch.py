# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Launch dimensions, attributes and limits."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from cuda.bindings import driver
from cuda.core import CUDAError, LaunchConfig, ObjectCode, Program, launch

SHAPE = """extern "C" __global__ void k(int* out) {
    out[0] = gridDim.x; out[1] = gridDim.y; out[2] = gridDim.z;
    out[3] = blockDim.x; out[4] = blockDim.y; out[5] = blockDim.z;
}"""
SHARED = 'extern "C" __global__ void k(int* out, int n) { extern __shared__ volatile int s[]; s[n] = 9; *out = s[n]; }'


def test_config_pads_dimensions_compares_and_is_mutable():
    config = LaunchConfig(grid=(2, 3), block=4)
    assert (config.grid, config.block, config.cluster, config.shmem_size) == ((2, 3, 1), (4, 1, 1), None, 0)
    assert {config} == {LaunchConfig((2, 3, 1), None, (4,))}
    config.shmem_size = 16
    assert config != LaunchConfig(grid=(2, 3), block=4)
    with pytest.raises(TypeError):
        pickle.dumps(config)


TOO_LARGE = [pytest.param(size, marks=pytest.mark.differs_from_nvidia) for size in (2**32, 2**70)]


@pytest.mark.parametrize("size", [None, 0, -1, 1.0, [1], (1, 0), (1, 1, 1, 1), (1, "2"), *TOO_LARGE])
def test_invalid_dimensions_are_rejected(size):
    with pytest.raises(ValueError, match=r"LaunchConfig\.grid"):
        LaunchConfig(grid=size, block=1)


@pytest.mark.gpu
def test_kernel_receives_launch_dimensions(compile_kernel, stream, allocate_pinned):
    out, view = allocate_pinned("i4", 6)
    launch(stream, LaunchConfig(grid=(2, 3, 4), block=(5, 6, 7), priority=-1), compile_kernel(SHAPE), out)
    stream.sync()
    assert view.tolist() == [2, 3, 4, 5, 6, 7]


@pytest.mark.gpu
def test_grid_is_in_clusters_when_cluster_is_set(compile_kernel, device, stream, allocate_pinned):
    if not device.properties.cluster_launch:
        pytest.skip("the device does not support clusters")
    out, view = allocate_pinned("i4", 6)
    launch(stream, LaunchConfig(grid=3, cluster=2, block=1), compile_kernel(SHAPE), out)
    stream.sync()
    assert view[0] == 6


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("config", "error", "message"),
    [
        ({"grid": 1, "block": 2048}, CUDAError, "2048 threads, but the limit is 1024"),
        ({"grid": 1, "block": (1, 1, 128)}, CUDAError, "block's z size is 128, but the limit is 64"),
        ({"grid": (1, 70000), "block": 1}, CUDAError, "grid's y size is 70000, but the limit is 65535"),
        ({"grid": 1, "block": 1, "shmem_size": 10**7}, CUDAError, r"10000000 bytes .* The limit on device 0 is \d+"),
        (
            {"grid": 10**6, "block": 32, "is_cooperative": True},
            ValueError,
            r"cooperative launch, which is \d+ blocks",
        ),
    ],
)
@pytest.mark.differs_from_nvidia
def test_exceeded_limit_is_reported_with_its_value(compile_kernel, stream, config, error, message):
    with pytest.raises(error, match=message):
        launch(stream, LaunchConfig(**config), compile_kernel(SHAPE), None)


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_launch_opts_in_to_large_dynamic_shared_memory(compile_kernel, stream, allocate_pinned):
    out, view = allocate_pinned("i4")
    launch(stream, LaunchConfig(grid=1, block=1, shmem_size=64_000), compile_kernel(SHARED), out, 15_999)
    stream.sync()
    assert view[0] == 9


@pytest.mark.gpu
def test_unknown_kernel_error_lists_available_kernels(compile_kernel):
    with pytest.raises(CUDAError, match=r"'saxpi'.*_Z5otheri \(other\(int\)\), saxpy"):
        compile_kernel('extern "C" __global__ void saxpy() {} __global__ void other(int) {}', "saxpi")


@pytest.mark.gpu
def test_launch_accepts_foreign_and_default_streams(compile_kernel, device, stream, allocate_pinned):
    class ForeignStream:
        def __cuda_stream__(self):
            return stream.__cuda_stream__()

    out, view = allocate_pinned("i4", 6)
    with pytest.warns(DeprecationWarning, match="foreign.stream"):
        launch(ForeignStream(), LaunchConfig(grid=2, block=1), compile_kernel(SHAPE), out)
    stream.sync()
    assert view[0] == 2
    launch(device.default_stream, LaunchConfig(grid=3, block=1), compile_kernel(SHAPE), out)
    launch(
        stream=stream, config=LaunchConfig(grid=1, block=1), kernel=compile_kernel('extern "C" __global__ void k() {}')
    )
    device.sync()
    assert view[0] == 3
    for invalid_stream in (None, 0):
        with pytest.raises(TypeError, match=r"(?i)stream"):
            launch(invalid_stream, LaunchConfig(grid=1, block=1), compile_kernel(SHAPE), out)


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_cubin_loads_from_path(device, stream, allocate_pinned, tmp_path):
    file = tmp_path / "my kérnel.cubin"
    file.write_bytes(Program(SHAPE, "c++").compile("cubin").code)
    out, view = allocate_pinned("i4", 6)
    launch(stream, LaunchConfig(grid=5, block=1), ObjectCode.from_cubin(file).get_kernel("k"), out)
    stream.sync()
    assert view[0] == 5


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
def test_thread_without_context_launches_in_stream_context(
    compile_kernel, device, stream, allocate_pinned, read_buffer
):
    kernel, out = compile_kernel(SHAPE), device.allocate(24, stream=stream)
    host, view = allocate_pinned("i4", 6)
    launch(stream, LaunchConfig(grid=1, block=1), kernel, out)

    def launch_without_context():
        launch(stream, LaunchConfig(grid=2, block=1, shmem_size=60000), kernel, out)
        launch(stream, LaunchConfig(grid=3, block=1), kernel, view)
        with pytest.raises(CUDAError, match="limit is 1024"):
            launch(stream, LaunchConfig(grid=1, block=2048), kernel, host)
        return int(driver.cuCtxGetCurrent()[1])

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(launch_without_context).result() == 0
    assert (read_buffer(out, "i4", stream)[0], view[0]) == (2, 3)

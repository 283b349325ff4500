# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Tests of third-party packages with these bindings, on a GPU.

`./nox -s clients` puts NVIDIA's cuda-core first on the path.
"""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from cuda.bindings import runtime

SAXPY = """
extern "C" __device__ float scale(float);
extern "C" __global__ void saxpy(const float* x, float* y) { y[threadIdx.x] += scale(x[threadIdx.x]); }
"""
SCALE = 'extern "C" __device__ float scale(float x) { return 2 * x; }'
CACHED_KERNEL_PROGRAM = """
import numpy
from cuda import core
from numba import cuda

@cuda.jit(cache=True)
def add(x):
    x[0] += 2

x = cuda.to_device(numpy.array([5]))
add[1, 1](x)
print("independent" in core.__version__, sum(add.stats.cache_hits.values()), x.copy_to_host()[0])
"""
WORKER_COUNT = max(len(os.sched_getaffinity(0)) - 1, 1)
NUMBA_SUITE = ["numba.cuda.tests.cudadrv", "numba.cuda.tests.cudapy"]


def test_nvidias_core_compiles_links_launches_and_replays_a_graph() -> None:
    from cuda import core

    assert core.__version__ == "1.3.1"
    device = core.Device()
    device.set_current()
    stream, arch = device.create_stream(), f"sm_{device.arch}"
    options = core.ProgramOptions(arch=arch, link_time_optimization=True)
    object_codes = [core.Program(source, "c++", options).compile("ltoir") for source in (SAXPY, SCALE)]
    linker = core.Linker(*object_codes, options=core.LinkerOptions(arch=arch, link_time_optimization=True))
    kernel = linker.link("cubin").get_kernel("saxpy")
    buffers = [core.LegacyPinnedMemoryResource().allocate(32 * 4) for _ in range(2)]
    x, y = (np.from_dlpack(buffer).view("f4") for buffer in buffers)
    x[:], y[:] = range(32), 1

    config = core.LaunchConfig(grid=1, block=32)
    core.launch(stream, config, kernel, *buffers)
    builder = stream.create_graph_builder().begin_building()
    core.launch(builder, config, kernel, *buffers)
    builder.end_building().complete().launch(stream)
    stream.sync()
    assert y.tolist() == [1 + 4 * n for n in range(32)]


def test_nvidias_core_reads_nvml_and_describes_a_status() -> None:
    from cuda import core
    from cuda.core import system

    device, system_device = core.Device(), system.Device(index=0)
    assert (system_device.name, system_device.cuda_compute_capability) == (
        device.name,
        tuple(device.compute_capability),
    )
    assert system_device.memory_info.total > 2**30
    limit = system_device.get_field_values([system.typing.FieldId.DEV_POWER_CURRENT_LIMIT])[0]
    assert 10_000 < limit.value < 5_000_000
    device.set_current()
    with pytest.raises(Exception, match=r"CUDA_ERROR_OUT_OF_MEMORY.*out of memory"):
        device.allocate(2**45, stream=device.default_stream)


def test_torch_graph_is_read_and_extended_through_the_runtime() -> None:
    import torch

    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        x *= 3
    raw_graph = graph.raw_cuda_graph()
    _, nodes, count = runtime.cudaGraphGetNodes(raw_graph, 1)
    assert (count, runtime.cudaGraphNodeGetType(nodes[0])[1].name) == (1, "cudaGraphNodeTypeKernel")
    memset_params = runtime.cudaMemsetParams(dst=x.data_ptr(), elementSize=4, width=2, height=1)
    assert runtime.cudaGraphAddMemsetNode(raw_graph, nodes, 1, memset_params)[0] == 0
    # The last error of the statically linked runtime must not affect torch's runtime.
    assert runtime.cudaSetDevice(999)[0]
    graph.replay()
    assert (x + 1).tolist() == [1, 1, 4, 4, 4, 4, 4, 4]


def test_cupy_compiles_copies_and_captures(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    import cupy

    x, y = cupy.arange(32, dtype="f4"), cupy.ones(32, "f4")
    kernel = cupy.RawKernel(SCALE + SAXPY, "saxpy")
    kernel((1,), (32,), (x, y))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        kernel((1,), (32,), (x, y))
        stream.end_capture().launch(stream)
        assert y.get().tolist() == [1 + 4 * n for n in range(32)]
    assert cupy.cuda.runtime.getDeviceProperties(0)["name"] == runtime.cudaGetDeviceProperties(0)[1].name


def test_core_loads_kernels_that_numba_cached_with_nvidias_packages(tmp_path: Path) -> None:
    (tmp_path / "cached.py").write_text(CACHED_KERNEL_PROGRAM, "utf-8")
    support_directory, outputs = str(Path(__file__).with_name("numba_support")), []
    for search_path in ([os.environ["CUDA_PYTHON_REFERENCE_NEWEST"]], []):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([support_directory, *search_path])}
        outputs.append(subprocess.check_output([sys.executable, "cached.py"], cwd=tmp_path, env=environment).split())
    assert outputs == [[b"False", b"0", b"7"], [b"True", b"1", b"7"]]


def run_numba(directory: Path, search_path: str, selection: str, worker_count: int = WORKER_COUNT) -> dict[str, str]:
    """Run numba-cuda's tests that match `selection`. Return each outcome: passed, failure, error or skipped."""
    report, alias = directory / "report.xml", directory / "alias/cuda/tests"
    # pytest imports these modules as `cuda.tests`, so their subprocesses must find them under that name.
    if not alias.exists():
        alias.parent.mkdir(parents=True)
        alias.symlink_to(str(metadata.distribution("numba-cuda").locate_file("numba_cuda/numba/cuda/tests")))
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", f"--numprocesses={worker_count}"]
    command += ["--timeout=180", "--import-mode=importlib", "-p", "numba_plugin", f"--junitxml={report}"]
    # `directory` may be inside this repository, whose pytest configuration must not apply.
    command += [
        "-c",
        os.devnull,
        f"--rootdir={directory}",
        "--noconftest",
        "-p",
        "no:benchmark",
        "-p",
        "no:cuda_simulate",
    ]
    report.unlink(missing_ok=True)
    path = os.pathsep.join(
        filter(None, [str(Path(__file__).with_name("numba_support")), search_path, str(directory / "alias")])
    )
    environment = os.environ | {"PYTHONPATH": path}
    subprocess.run([*command, "--pyargs", *NUMBA_SUITE, "-k", selection], cwd=directory, env=environment, check=False)
    return {
        f"{case.get('classname')}.{case.get('name')}": next(
            (child.tag for child in case if child.tag in ("failure", "error", "skipped")), "passed"
        )
        for case in ElementTree.parse(report).iter("testcase")
    }


@pytest.fixture(params=["nvidia_core", "own_core"])
def core_search_path(request: pytest.FixtureRequest) -> str:
    """Return the PYTHONPATH entry that selects NVIDIA's cuda.core or this project's."""
    return os.environ["PYTHONPATH"] if request.param == "nvidia_core" else ""


def test_numba_passes_its_ipc_tests(tmp_path: Path, core_search_path: str) -> None:
    outcomes = run_numba(tmp_path, core_search_path, "test_ipc.py", min(WORKER_COUNT, 4))
    assert {*outcomes.values()} - {"skipped"} == {"passed"}, outcomes


def test_numba_passes_every_test_that_passes_with_nvidias_packages(
    tmp_path: Path, core_search_path: str, capsys: pytest.CaptureFixture[str]
) -> None:
    def get_passing_tests(search_path: str, names: set[str]) -> set[str]:
        selection = " or ".join({name.rpartition(".")[2].partition("[")[0] for name in names})
        outcomes = run_numba(tmp_path, search_path, f"({selection}) and not managed") if names else {}
        return {name for name in names if outcomes[name] == "passed"}

    all_outcomes = run_numba(tmp_path, core_search_path, "not managed and not test_ipc.py")
    not_passed = {name for name, outcome in all_outcomes.items() if outcome != "passed"}
    passed_on_reference = get_passing_tests(os.environ["CUDA_PYTHON_REFERENCE_NEWEST"], not_passed)
    # Some tests depend on execution order, so rerun the same subset that passed with NVIDIA's packages.
    regressions = passed_on_reference - get_passing_tests(core_search_path, passed_on_reference)
    with capsys.disabled():
        print(f"\nnumba-cuda: {len(all_outcomes) - len(not_passed)} of {len(all_outcomes)} passed")
        print("Failed:", sorted(name for name in not_passed if all_outcomes[name] != "skipped"))
        print(
            "Passed in a subset run with NVIDIA's packages:", sorted(passed_on_reference), "Regressions:", regressions
        )
    assert (len(all_outcomes) > 1800, regressions) == (True, set())

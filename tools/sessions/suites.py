# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The pytest paths of the sessions that run only part of the test suite."""


def _get_core_test_paths(directory: str, *names: str) -> list[str]:
    return [f"cuda_core/tests/{directory}/test_{name}.py" for name in names]


_LIFETIME_TESTS = [
    *_get_core_test_paths("runtime", "deferred_release", "stream_ordering"),
    *_get_core_test_paths("memory", "memory_lifetime"),
    *_get_core_test_paths("graph", "graph_lifetime"),
]
STRESS_TESTS = _get_core_test_paths("stress", "stateful")
_IPC_TESTS = _get_core_test_paths("memory", "ipc_lifetime")
_MEMORY_TESTS = [
    *_get_core_test_paths("memory", "buffer", "memory_resources"),
    *_get_core_test_paths("interop", "strided_memory_view"),
]
_GRAPH_TESTS = _get_core_test_paths("graph", "graph_capture", "graph_definition")
_LAUNCH_TESTS = _get_core_test_paths("launch", "launch", "scalar_arguments", "array_arguments", "host_launch")

FREE_THREADED_TESTS = [
    *STRESS_TESTS,
    *_LIFETIME_TESTS,
    *_IPC_TESTS,
    "cuda_bindings/tests/loading/test_free_threading.py",
]
MEMCHECK_TESTS = [*_MEMORY_TESTS, *_LIFETIME_TESTS, *_GRAPH_TESTS]
ASAN_CORE_TESTS = [*MEMCHECK_TESTS, *_LAUNCH_TESTS, *_IPC_TESTS]
ASAN_BINDINGS_TESTS = ["cuda_bindings/tests", "--ignore=cuda_bindings/tests/simulator"]

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Fixtures for numba-cuda's tests, which replace the conftest.py that its wheel omits."""

import pytest


def pytest_configure() -> None:
    from numba import cuda

    if "numba_cuda" not in cuda.__file__:
        raise pytest.UsageError(f"{cuda.__file__} is numba's own CUDA target, which does not use cuda.bindings")


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    request.cls._dump_failed_filechecks = False


@pytest.fixture(autouse=True)
def _extend_ipc_timeout(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    """The IPC tests allow a subprocess 4 s to import numba and compile, which is too short under load."""
    if hasattr(request.module, "FUTURE_TIMEOUT"):
        monkeypatch.setattr(request.module, "FUTURE_TIMEOUT", 60)

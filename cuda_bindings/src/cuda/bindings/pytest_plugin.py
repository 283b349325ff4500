# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""A pytest plugin: `--cuda-simulate` runs tests on the simulated device, and skips those marked `cuda_hardware`.

pytest loads the plugin wherever this package is installed, so it must not import the driver or have any other effect
unless the option is set.
"""

from __future__ import annotations

import os

import pytest
from cuda.bindings._internal.environment import envvar_bool

_SIMULATE_ENV_VAR = "CUDA_PYTHON_SIMULATE"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--cuda-simulate", action="store_true", help="run CUDA on a device simulated on the CPU")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # This hook runs before any conftest.py can make the first driver call. Subprocesses inherit the variable.
    if early_config.known_args_namespace.cuda_simulate:
        patch = pytest.MonkeyPatch()
        patch.setenv(_SIMULATE_ENV_VAR, "1")
        early_config.add_cleanup(patch.undo)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "cuda_hardware(reason): needs a real GPU; skipped on the simulated device")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    if _is_simulator_enabled():
        terminalreporter.write_line("CUDA ran on the simulated device, not on a GPU.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if marker := item.get_closest_marker("cuda_hardware"):
        reason = marker.args[0] if marker.args else marker.kwargs.get("reason")
        if not reason:
            pytest.fail('cuda_hardware requires a reason: @pytest.mark.cuda_hardware("reason")', pytrace=False)
        if _is_simulator_enabled():
            pytest.skip(f"needs a real GPU: {reason}")


def _is_simulator_enabled() -> bool:
    return _SIMULATE_ENV_VAR in os.environ and envvar_bool(_SIMULATE_ENV_VAR)

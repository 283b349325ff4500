# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

import gc
from contextlib import ExitStack

import pytest
from bindings_support.recorder import MANIFESTS, Recorder


@pytest.fixture
def install_recorder():
    """Return a function that replaces a library with its recorder until the test ends."""
    if not MANIFESTS:
        pytest.skip("no recorder: run the tests through nox, which builds it")

    with ExitStack() as stack:
        yield lambda name, **options: stack.enter_context(Recorder(name).install(**options))


@pytest.fixture
def driver_recorder(install_recorder):
    """Replace the driver with its recorder."""
    return install_recorder("driver")


@pytest.fixture(scope="module", autouse=True)
def _collect_garbage_before_module():
    # Otherwise a finalizer of an earlier test's object could call the recorder instead of the real driver.
    gc.collect()

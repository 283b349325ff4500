# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The benchmark cases. Each public module defines a `SUITE` that runs unchanged on our packages and on NVIDIA's."""

import importlib
import pkgutil

from ..harness.case import BenchmarkCase, BenchmarkSuite


def load_suites() -> list[BenchmarkSuite]:
    modules = [module for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return [_load_suite(f"{__name__}.{module.name}") for module in modules]


def _load_suite(module_name: str) -> BenchmarkSuite:
    """Return the module's `SUITE`. If the import fails, return a suite whose only case reports that error."""
    try:
        suite: BenchmarkSuite = importlib.import_module(module_name).SUITE
    except Exception:
        cases = [BenchmarkCase("import", "pass")]
        return BenchmarkSuite(module_name, lambda: vars(importlib.import_module(module_name)), cases, needs_gpu=False)
    return suite

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""NVML initialization and function lookup."""

import functools
import os
from collections.abc import Callable
from typing import Any

from cuda.bindings import nvml


@functools.cache
def ensure_nvml_initialized() -> None:
    nvml.init_v2()


os.register_at_fork(after_in_child=ensure_nvml_initialized.cache_clear)


def get_nvml_function(name: str) -> Callable[..., Any]:
    def raise_missing_function_error(*arguments: object) -> None:
        raise RuntimeError(f"nvml.{name} is not available in the bindings for CUDA 12. Install cuda-bindings 13.")

    return getattr(nvml, name, raise_missing_function_error)

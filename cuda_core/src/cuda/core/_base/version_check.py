# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Rejects bindings for another CUDA major version, before a compiled module fails on a function's signature."""

from cuda.core._version import __version__ as __version__

CUDA_MAJOR = __version__.partition("+independent.cu")[2].partition(".")[0]

try:
    from cuda.bindings import __version__ as bindings_version
except ModuleNotFoundError as error:
    raise ImportError(
        f"cuda.core needs cuda-bindings {CUDA_MAJOR}.x. Install it, or cuda-core's cu{CUDA_MAJOR} extra."
    ) from error

if bindings_version.partition(".")[0] != CUDA_MAJOR:
    raise ImportError(
        f"This cuda.core was built for CUDA {CUDA_MAJOR}, but cuda-bindings is {bindings_version}. "
        "Install both for the same CUDA major version: CUDA_PYTHON_VARIANT selects it at build time."
    )

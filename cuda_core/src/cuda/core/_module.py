# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The module path that NVIDIA's ObjectCode pickles refer to. numba-cuda's disk cache contains such pickles."""

from cuda.core._program.object_code import ObjectCode

__all__ = ["ObjectCode"]

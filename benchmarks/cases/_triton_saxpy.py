# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The saxpy case as a Triton kernel. It has no annotations, because Triton interprets them as its own types."""

# ruff: noqa: ANN001, ANN202
# mypy: ignore-errors

import triton
import triton.language as tl


@triton.jit
def compute_saxpy(a, x, y, out):
    index = tl.arange(0, 128)
    tl.store(out + index, a * tl.load(x + index) + tl.load(y + index))

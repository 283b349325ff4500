# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Benchmarks of call overhead, compared with C and with NVIDIA's packages. docs/performance.md describes the method.

Imports go one way: the entry points in this directory import `cases` and `harness`, and `cases` imports `harness`.
"""

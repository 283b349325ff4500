# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Timing, process management and reporting.

The harness also runs on NVIDIA's packages and on wheels of older commits, so it uses only their public API.
"""

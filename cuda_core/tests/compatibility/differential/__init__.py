# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Runs the same calls on NVIDIA's cuda.core and on ours. See test_differential.py."""

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compares the simulated device with numba's CUDA simulator: python -m benchmarks.simulator"""

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Executes compiled kernels: thread scheduling, synchronization, address translation and runtime functions."""

# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Buffers, memory resources, copies and inter-process sharing of memory."""

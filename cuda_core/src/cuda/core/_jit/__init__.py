# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The high-level interface that compiles source and calls its kernels: Module and Function."""

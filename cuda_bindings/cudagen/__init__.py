# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The generator: parses the CUDA headers into a model and emits Cython from it. Both packages run it at build time."""

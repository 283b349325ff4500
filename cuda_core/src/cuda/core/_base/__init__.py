# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The lowest layer: errors, lazy imports, and the interfaces to CPython and DLPack."""

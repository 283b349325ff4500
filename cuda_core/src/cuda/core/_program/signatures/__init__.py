# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Extraction of kernel parameter types at compile time, and their storage in cubins."""

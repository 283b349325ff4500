# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Compilation and linking: options, programs, backends, the compile cache and ObjectCode."""

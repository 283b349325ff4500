# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Kernel launches: signatures, argument packing, launch configurations and occupancy."""

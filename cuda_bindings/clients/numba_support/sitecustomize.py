# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Restores `numpy.row_stack`, which NumPy 2.5 removed and numba-cuda 0.30 uses, in every subprocess."""

import numpy

vars(numpy).setdefault("row_stack", numpy.vstack)

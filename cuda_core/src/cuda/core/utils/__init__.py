# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Strided views, batched copies and prefetches, and program caches. Each name is imported on first use."""

from cuda.core._base import lazy_import as _lazy_import

_lazy_import.install_lazy_exports(globals())
